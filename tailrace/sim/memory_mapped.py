"""A program's Verilog with its banks of memory, driven as any host would: registers, start, and done.

The simulator runs memory_mapped.v. A request to it is three big-endian 64-bit numbers: a `_Command` and:

- LOAD: a bank's size in words, and a count of records that follow, each an index and a line. All else is 0.
- CONDITIONS: whether the banks are serial, and 0; then the chance of a stall, the seed, the numbers of the
  first bank's read word and write response that fail, and the banks' bases from the last to the first.
- WRITE: an address and a word. READ: an address. RUN: 0, and the cycles for which to poll the done bit.
  Each is answered, little-endian, by the response or the word, any fault, and the run's cycles so far.
- DUMP is answered by counts of the words moved, of regions and of the lines in use, by three counts for each
  region, and by those lines.
"""

import enum
import math
import struct
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from rich.console import Console

from tailrace.cores.errors import CycleLimitError, InputError, TailraceError
from tailrace.hw.fabric.address_map import BUS_BITS
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.registers import BASES, REPORTS
from tailrace.hw.programs.image import joined, striped
from tailrace.hw.shells.control import DONE, START
from tailrace.netlist import Verilog
from tailrace.sim.device import PATIENCE
from tailrace.sim.harness import BANK, Bench, bank_module, describe_fault, instance
from tailrace.sim.pipes import Pipes
from tailrace.sim.program import check_simulator

_NEVER = (1 << 64) - 1
_FIRST_STRETCH, _STRETCH_SECONDS = 1_000, 0.2
_BYTES_BUILT_A_SECOND = 60_000
"""Of Verilog, by Verilator and the C++ compiler with `long_run`, on two cores."""
_OPTIMIZED_BUILD = 3
"""How many times as long that takes as a build without."""


class _Command(enum.IntEnum):
    LOAD = 0
    DUMP = 1
    WRITE = 2
    READ = 3
    RUN = 4
    CONDITIONS = 5


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """How the memory behaves, within AXI's rules.

    In each cycle each of its steps waits with the chance `stalls`, drawn from `seed`. If it `is_serial`, it
    serves one burst at a time. The read word and the write response of those numbers, from 0, get SLVERR.
    """

    stalls: float = 0
    seed: int = 0
    is_serial: bool = False
    failing_read: int | None = None
    failing_write: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.stalls < 1:
            raise InputError(f"the chance of a stall is at least 0 and below 1, not {self.stalls}")


IDEAL = Conditions()


class Usage(NamedTuple):
    """Bytes are those of the whole words that crossed the bus."""

    cycles: int
    bytes_read: int
    bytes_written: int


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The banks after a run, and what the device counted: from the start to the last write's response.

    `regions` has the share of each, up to the highest that ran. `errors` is the register of that name.
    """

    banks: list[bytes]
    cycles: int
    bytes_read: int
    bytes_written: int
    regions: list[Usage]
    errors: int


class StoppedError(CycleLimitError):
    """A run was ended by `max_cycles`, in that `region`."""

    def __init__(self, max_cycles: int, region: int) -> None:
        super().__init__(f"the program had not ended after max_cycles={max_cycles:,}")
        self.region = region


class MappedDevice:
    """Runs the Verilog of a `ProgramTop`, any number of times after one reset. Use it in a `with` statement.

    A failure or an interrupt ends the simulation for good. `long_run` makes Verilator's program faster, and
    its build slower. Cycle counts are the same for every simulator and setting.
    """

    def __init__(
        self, verilog: Verilog, plan: MemoryPlan, simulator: str = "verilator", *, long_run: bool = False
    ) -> None:
        check_simulator(simulator)
        self._dram, self._line_bytes, self._moved = plan.dram, plan.line_bytes, 0
        self._program = _bench(verilog, plan).build(simulator, long_run=long_run)

    def __enter__(self) -> Self:
        self._pipes = Pipes(self._program)
        return self

    def __exit__(self, *_: object) -> None:
        self._pipes.close()

    def run(
        self,
        banks: Sequence[bytes],
        registers: Mapping[int, int],
        *,
        conditions: Conditions = IDEAL,
        max_cycles: int | None = None,
        on_progress: Callable[[int], None] = lambda cycles: None,
    ) -> Outcome:
        """Loads the banks, writes the registers, starts the device and waits for its done bit.

        An access beyond a bank's end is an error. `on_progress` is told the cycles a few times a second.
        """
        if max_cycles is not None and max_cycles < 1:
            raise InputError(f"max_cycles is at least 1, not {max_cycles}")
        if len(banks) != self._dram.banks or len(set(map(len, banks))) != 1:
            raise InputError(f"give {self._dram.banks} banks of one size")
        self._load(banks)
        addresses = (base.addresses for base in BASES[: len(banks)])
        self._set(
            conditions,
            [registers.get(low, 0) | registers.get(high, 0) << BUS_BITS for low, high in addresses],
        )
        for address, word in (*registers.items(), (0, START)):
            if self._ask(_Command.WRITE, address, word)[0]:
                raise TailraceError(f"the write to address {address:#x} got an error response")
        self._wait(max_cycles, on_progress)
        return self._outcome(len(banks[0]))

    def report(self, name: str) -> int:
        """The value of one of the registers that tell of the latest run."""
        (register,) = (each for each in REPORTS if each.name == name)
        return sum(self._ask(_Command.READ, a)[0] << BUS_BITS * k for k, a in enumerate(register.addresses))

    def _request(self, command: _Command, first: int = 0, second: int = 0, body: bytes = b"") -> None:
        self._pipes.write(struct.pack(">3Q", command, first, second) + body)

    def _ask(self, command: _Command, first: int, second: int = 0) -> tuple[int, int]:
        """The answer, and the run's cycles."""
        self._request(command, first, second)
        answer, fault, cycles = struct.unpack("<3Q", self._pipes.read(24))
        if fault:
            raise TailraceError(describe_fault(fault, bank=0))
        return answer, cycles

    def _load(self, banks: Sequence[bytes]) -> None:
        whole = [bytes(bank) + bytes(-len(bank) % self._dram.word_bytes) for bank in banks]
        words = joined(whole, self._dram).reshape(-1, self._line_bytes)
        indices = np.flatnonzero(words.any(axis=1))
        records = np.hstack([indices.astype(">u8")[:, np.newaxis].view(np.uint8), words[indices, ::-1]])
        self._request(_Command.LOAD, len(words), len(indices), records.tobytes())

    def _set(self, conditions: Conditions, bases: Sequence[int]) -> None:
        seed = int(np.random.SeedSequence(conditions.seed).generate_state(1, np.uint64)[0]) | 1
        failing = (_NEVER if k is None else k for k in (conditions.failing_read, conditions.failing_write))
        body = struct.pack(
            f">{4 + len(bases)}Q", round(conditions.stalls * 2**32), seed, *failing, *bases[::-1]
        )
        self._request(_Command.CONDITIONS, conditions.is_serial, 0, body)

    def _wait(self, max_cycles: int | None, on_progress: Callable[[int], None]) -> None:
        stretch, cycles, limit = _FIRST_STRETCH, 0, max_cycles or _NEVER
        while True:
            began = time.monotonic()
            word, cycles = self._ask(_Command.RUN, 0, min(stretch, limit + 1 - cycles))
            if cycles > limit:
                raise StoppedError(limit, self.report("region"))
            if word & DONE:
                return
            if self.report("quiet_cycles") > PATIENCE:
                raise TailraceError(
                    f"the design is stuck in region {self.report('region')}: "
                    f"nothing has moved for {PATIENCE:,} cycles"
                )
            on_progress(cycles)
            stretch *= 2 if time.monotonic() - began < _STRETCH_SECONDS / 2 else 1

    def _outcome(self, size: int) -> Outcome:
        cycles, read, written, errors = map(self.report, ("cycles", "lines_read", "lines_written", "errors"))
        self._request(_Command.DUMP)
        moved, count, used = struct.unpack("<3Q", self._pipes.read(24))
        shares = np.frombuffer(self._pipes.read(24 * count), "<u8").reshape(-1, 3).tolist()
        banks = striped(np.frombuffer(self._pipes.read(used * self._line_bytes), np.uint8), self._dram)
        if moved - self._moved != (counted := len(banks) * (read + written)):
            raise TailraceError(f"the device counted {counted} words, but {moved - self._moved} moved")
        self._moved, each = moved, self._line_bytes
        return Outcome(
            banks=[bank[:size].ljust(size, b"\0") for bank in banks],
            cycles=cycles,
            bytes_read=each * read,
            bytes_written=each * written,
            regions=[Usage(own, each * fetched, each * stored) for own, fetched, stored in shares],
            errors=errors,
        )


def run(
    verilog: Verilog,
    plan: MemoryPlan,
    banks: Sequence[bytes],
    registers: Mapping[int, int],
    *,
    simulator: str = "verilator",
    long_run: bool | None = None,
    conditions: Conditions = IDEAL,
    max_cycles: int | None = None,
    expected_cycles: int = 0,
) -> Outcome:
    """One run on a new `MappedDevice`, with its progress on a terminal.

    By default it begins on the simulator that is quick to build. It begins again on the faster one once what
    is left of it would take longer than that one's build: going by `expected_cycles`, or else taking what is
    left to be as long as what is done.
    """
    check_simulator(simulator)
    if long_run is None and simulator == "verilator" and _bench(verilog, plan).is_built(long_run=True):
        long_run = True
    may_change = long_run is None and simulator == "verilator"

    def attempt(long_run: bool, patience: float) -> Outcome:
        status.update("building the simulator")
        began = time.monotonic()
        with MappedDevice(verilog, plan, simulator, long_run=long_run) as device:
            patience = max(patience, _OPTIMIZED_BUILD * (time.monotonic() - began))
            first: list[tuple[float, int]] = []  # the time and the cycles, once memory is loaded

            def show(cycles: int) -> None:
                status.update(f"simulating: {cycles:,} cycles")
                first[:] = first or [(time.monotonic(), cycles)]
                seconds, done = time.monotonic() - first[0][0], cycles - first[0][1]
                left = expected_cycles - cycles if cycles < expected_cycles else done
                if seconds > patience / 10 and seconds * left > patience * done:
                    raise TimeoutError

            return device.run(
                banks, registers, conditions=conditions, max_cycles=max_cycles, on_progress=show
            )

    with Console(stderr=True).status("") as status:
        if may_change:
            with suppress(TimeoutError):
                return attempt(False, len(verilog.text) / _BYTES_BUILT_A_SECOND)
        return attempt(may_change or bool(long_run), math.inf)


def _bench(verilog: Verilog, plan: MemoryPlan) -> Bench:
    widths, dram = {port.name: port.width for port in verilog.ports}, plan.dram
    lite = ("awvalid", "awready", "wdata", "wvalid", "wready", "bresp", "bvalid", "arvalid", "arready")
    wires = {port.name: f"{port.width}'d0" for port in verilog.ports if port.direction == "input"}
    wires |= {name: name for name in ("aclk", "aresetn")}
    wires |= {f"s_axil_{name}": name for name in (*lite, "rdata", "rvalid")}
    wires |= {f"s_axil_{name}": f"address[{widths['s_axil_awaddr'] - 1}:0]" for name in ("awaddr", "araddr")}
    wires |= {"s_axil_wstrb": "4'hf", "s_axil_bready": "1'b1", "s_axil_rready": "1'b1"}
    names = [channel + name for channel, own in BANK.items() for name in (*own, "valid", "ready")]
    lines, checks, banks = [], [], range(dram.banks)
    for k in banks:
        bus = {name: f"m_axi_{k}_{name}" for name in names}
        wires |= {name: name for name in bus.values()}
        bus_lines = [f"wire [{widths[name] - 1}:0] {name};" for name in bus.values()]
        bus |= {name: f"{bus[name]} - bases[{64 * k}+:64]" for name in ("araddr", "awaddr")}
        served = bus | {"clock": "aclk", "is_serial": "is_serial", "stalls": f"stalls[{6 * k}+:6]"}
        served |= {"errors": "2'd0" if k else "errors", "moved": f"moved[{k}]", "fault": f"fault_{k}"}
        lines += [*bus_lines, f"wire [63:0] fault_{k};", instance(f"{bank_module(dram)} bank_{k}", served)]
        checks += [
            f"if ({bus[f'{x}valid']}) check({bus[f'{x}addr']}, {bus[f'{x}len']});" for x in ("ar", "aw")
        ]
        checks.append(f"if (fault_{k} != 0) fault = fault_{k};")
    words = (
        f"bank_{k}.words[record[BITS+:64]] = record[{k * dram.word_bits}+:{dram.word_bits}];" for k in banks
    )
    macros = {
        "WORD_BYTES": dram.word_bytes,
        "BANKS": dram.banks,
        "INSTANCES": " \\\n".join([*lines, instance(f"{verilog.top} top", wires)]),
        "CHECK_BANKS": " ".join(checks),
        "EMPTY_BANKS": " ".join(f"bank_{k}.words.delete();" for k in banks),
        "STORE_RECORD": " ".join(words),
        "LOADED_LINE": "{" + ", ".join(f"bank_{k}.load(index)" for k in reversed(banks)) + "}",
        "MOVED": " + ".join(f"moved[{k}]" for k in banks),
    }
    return Bench(verilog, "mapped$bench", ["dram.v", "memory_mapped.v"], macros)
