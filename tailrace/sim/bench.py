"""The cocotb bench for any `AxiTop`. It runs inside the simulator, which `runner.py` starts.

It reads job.json and writes outcome.json in the working folder. A word is one integer there, with tlast above
its bytes. The module imports nothing from tailrace, so that a simulation starts quickly.
"""

import itertools
import json
import logging
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import RisingEdge, SimTimeoutError, with_timeout

PERIOD_NS = 10
QUIET_CYCLES = 64
"""The fewest idle cycles after which the bench takes a design to have nothing more to do."""
WARM_UP_CYCLES = 1000
"""The most cycles to wait for a stalled output word, before the reset in flight."""
PAUSES = 0.3
"""The chance of a pause in each cycle, on a channel of AXI4-Lite."""


class BreachError(Exception):
    """The design violated the protocol."""


class Pace(NamedTuple):
    """The chance of a gap on the input and of a stall on the output, in each cycle."""

    gaps: float
    stalls: float


FULL_RATE = Pace(0, 0)
BACKED_UP = Pace(0, 1)
PACES = (FULL_RATE, Pace(0.7, 0), Pace(0, 0.7), Pace(0.3, 0.3))


class Bench:
    def __init__(self, dut: Any, *, seed: int, patience: int) -> None:
        self.dut = dut
        self.random = random.Random(seed)
        self.patience = patience
        self.edge = RisingEdge(dut.aclk)
        self.in_bits, self.out_bits = len(dut.s_axis_tdata), len(dut.m_axis_tdata)
        self.paces = itertools.cycle(PACES)
        self.offered: int | None = None  # the input word that waits to be accepted
        self.stalled: int | None = None  # the output word that was shown and not taken
        self.longest_silence = 0
        self.manager: Any = None

    async def start(self) -> None:
        self.dut.aresetn.value = 0
        logging.getLogger(f"cocotb.{self.dut._name}").setLevel(logging.WARNING)
        if hasattr(self.dut, "s_axil_awvalid"):
            from cocotbext.axi import AxiLiteBus, AxiLiteMaster  # slow to load

            self.manager = AxiLiteMaster(AxiLiteBus.from_prefix(self.dut, "s_axil"), self.dut.aclk)
        Clock(self.dut.aclk, PERIOD_NS, "ns", impl="gpi").start(start_high=False)
        await self.reset()

    def _pauses(self) -> Iterator[bool]:
        return (self.random.random() < PAUSES for _ in itertools.count())

    async def reset(self) -> None:
        """One cycle of reset, the shortest there is."""
        self.offered = self.stalled = None
        self._drive(ready=False)
        self.dut.aresetn.value = 0
        await self.edge
        for name in "s_axis_tready", "m_axis_tvalid":
            if self._read(name):
                raise BreachError(f"{name} is high during reset")
        self.dut.aresetn.value = 1

    async def reset_in_flight(self, words: list[int]) -> None:
        """Resets the design with words in flight and its output stalled. None of them may show afterwards."""
        supply = itertools.cycle(words)
        for _ in range(WARM_UP_CYCLES):
            if self.offered is None:
                self.offered = next(supply, None)
            await self.cycle(ready=False)
            if self.stalled is not None:
                break
        await self.reset()

    async def write(self, writes: list[list[int]]) -> None:
        """Makes the writes in order and overlapped, with gaps and stalls on every channel."""
        if not writes:
            return
        self._drive(ready=False)
        port = self.manager.write_if
        channels = port.aw_channel, port.w_channel, port.b_channel
        for channel in channels:
            channel.set_pause_generator(self._pauses())
        tasks = [
            cocotb.start_soon(port.write(address, word.to_bytes(4, "little"))) for address, word in writes
        ]
        for (address, _), task in zip(writes, tasks, strict=True):
            try:
                response = await with_timeout(task, self.patience * PERIOD_NS, "ns")
            except SimTimeoutError:
                raise BreachError(f"the write to address {address:#x} got no response") from None
            if response.resp:
                raise BreachError(f"the write to address {address:#x} got an error response")
        for channel in channels:
            channel.clear_pause_generator()

    async def exchange(self, words: list[int], count: int) -> list[int]:
        """Sends `words` and receives `count`.

        After a short start the output stalls until everything has backed up. The other paces then alternate.
        """
        received: list[int] = []
        sent = silence = 0
        stretch = max(4, (len(words) + count) // 10)
        paces: Iterator[Pace] = itertools.chain([BACKED_UP], self.paces)
        pace, moves_left = PACES[-1], min(stretch, 16)
        while sent < len(words) or len(received) < count:
            if self.offered is None and sent < len(words) and self.random.random() >= pace.gaps:
                self.offered = words[sent]
            accepted, word = await self.cycle(ready=self.random.random() >= pace.stalls)
            sent += accepted
            if word is not None:
                received.append(word)
                if len(received) > count:
                    raise BreachError(f"more than the {count} words expected came out")
            moves = accepted + (word is not None)
            silence = 0 if moves else silence + 1
            moves_left -= moves

            if pace == BACKED_UP:
                # Behind a blocked input, an engine may still be making every word that is due.
                if silence >= QUIET_CYCLES + count - len(received):
                    pace, moves_left, silence = next(paces), 2 * stretch, 0
                continue
            self.longest_silence = max(self.longest_silence, silence)
            if silence >= self.patience:
                raise BreachError(
                    f"no word moved for {silence:,} cycles, with {sent} of {len(words)} sent "
                    f"and {len(received)} of {count} received"
                )
            if moves_left <= 0:
                pace, moves_left = next(paces), stretch
        return received

    async def expect_silence(self) -> None:
        for _ in range(QUIET_CYCLES + self.longest_silence):
            _, word = await self.cycle(ready=True)
            if word is not None:
                raise BreachError("a word came out after the last one expected")

    async def cycle(self, *, ready: bool) -> tuple[bool, int | None]:
        """Gives whether the offered word was accepted, and the word that came out, if any."""
        self._drive(ready=ready)
        await self.edge
        accepted = bool(self._read("s_axis_tready")) and self.offered is not None
        if accepted:
            self.offered = None
        shown = None
        if self._read("m_axis_tvalid"):
            shown = self._read("m_axis_tdata") | self._read("m_axis_tlast") << self.out_bits
        if self.stalled not in (None, shown):
            raise BreachError(
                f"{'m_axis_tvalid fell' if shown is None else 'the output changed'} while stalled"
            )
        self.stalled = None if ready else shown
        return accepted, shown if ready else None

    def _drive(self, *, ready: bool) -> None:
        word = self.random.getrandbits(self.in_bits + 1) if self.offered is None else self.offered
        last, data = divmod(word, 1 << self.in_bits)
        self.dut.s_axis_tvalid.value = self.offered is not None
        self.dut.s_axis_tdata.value = data
        self.dut.s_axis_tlast.value = last
        self.dut.m_axis_tready.value = ready

    def _read(self, name: str) -> int:
        bits = str(getattr(self.dut, name).value)
        try:
            return int(bits, 2)
        except ValueError:
            raise BreachError(f"{name} holds X or Z") from None


@cocotb.test()
async def run_job(dut: Any) -> None:
    job = json.loads(Path("job.json").read_text(encoding="utf-8"))
    steps = [([int(word, 16) for word in step["words"]], step) for step in job["steps"]]
    bench = Bench(dut, seed=job["seed"], patience=job["patience"])
    received: list[list[str]] = []
    breach = None
    try:
        await bench.start()
        await bench.reset_in_flight(next((words for words, _ in steps if words), []))
        for words, step in steps:
            await bench.write(step["writes"])
            received.append([hex(word) for word in await bench.exchange(words, step["count"])])
        await bench.expect_silence()
    except BreachError as error:
        breach = f"{error} (at {get_sim_time('ns'):.0f} ns, in step {min(len(received) + 1, len(steps))})"
    outcome = {"received": received, "breach": breach}
    Path("outcome.json").write_text(json.dumps(outcome), encoding="utf-8")
