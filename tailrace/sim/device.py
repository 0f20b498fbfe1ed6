"""A simulated design as a host program sees it: streams of words, register writes and a cycle counter."""

import contextlib
from collections import deque
from collections.abc import Iterator, Sequence
from importlib import resources
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tailrace.cores.errors import InputError, TailraceError
from tailrace.hw.fabric.address_map import Write
from tailrace.hw.fabric.packing import Flags, Words
from tailrace.netlist import Verilog
from tailrace.sim import icarus, verilator
from tailrace.sim.pipes import CHUNK, Command, Pipes, Reply, Status, Stop
from tailrace.sim.program import Ports, Program, check_simulator
from tailrace.tools.toolchain import require

PATIENCE = 100_000
"""Cycles without a word moving, after which a design counts as stuck."""


class Device:
    """Runs the Verilog of an `AxiTop`, fresh from reset. Use it in a `with` statement.

    The clock stands still between calls, and the output is never stalled while the streams run. A failure or
    an interrupt ends the simulation for good. `long_run` makes Verilator's program about five times
    faster, and its build slower. Cycle counts are the same for every simulator and setting.
    """

    def __init__(self, verilog: Verilog, simulator: str = "verilator", *, long_run: bool = False) -> None:
        check_simulator(simulator)
        self._ports = Ports.of(verilog)
        self._program = _build(verilog, self._ports, simulator, long_run)
        self._pipes: Pipes | None = None
        self._queue: deque[Words] = deque()  # chunks that the simulator has yet to get
        self._offered = self._waiting = 0  # words in its buffer, and those not yet accepted
        self._unread = np.zeros((0, self._ports.out_bytes + 1), np.uint8)  # came out before a write
        self._first_input: int | None = None
        self._latest_output = 0

    def __enter__(self) -> Self:
        self._pipes = Pipes(self._program)
        return self

    def __exit__(self, *_: object) -> None:
        if self._pipes is not None:
            self._pipes.close()
            self._pipes = None

    @property
    def cycles(self) -> int:
        """Cycles from the first input word accepted to the latest output word, both included."""
        return 0 if self._first_input is None else max(0, self._latest_output - self._first_input + 1)

    def send(self, words: Words, last: ArrayLike = True) -> None:
        """Queues words, to be offered back to back. `last` is every word's tlast, or just the final one's."""
        records = self._ports.records(words, last)
        self._queue.extend(records[start : start + CHUNK] for start in range(0, len(records), CHUNK))

    def write(self, writes: Sequence[Write], *, patience: int = PATIENCE) -> None:
        """Makes AXI4-Lite writes, in order, once the design has accepted every word sent before.

        Results that are still on their way see the new values: receive them first.
        """
        pairs = self._ports.pairs(writes)
        if not len(pairs):
            return
        with self._running() as pipes:
            early = [self._unread]
            while self._waiting or self._queue:
                early.append(self._run(pipes, CHUNK, Stop.WHEN_DRAINED, patience))
            self._unread = np.concatenate(early)
            pipes.request(Command.WRITE, len(pairs), patience=patience, body=pairs.tobytes())
            reply = pipes.reply()
            if reply.status != Status.DONE:
                answer = "an error response" if reply.status == Status.REFUSED else "no response"
                raise TailraceError(f"the write to address {pairs[reply.done, 0]:#x} got {answer}")

    def receive(self, count: int, *, patience: int = PATIENCE) -> tuple[Words, Flags]:
        """Runs until there are `count` words since the previous call, and gives them with their tlast."""
        if count < 0:
            raise InputError(f"cannot receive {count} words")
        parts = [self._take_unread(count)]
        with self._running() as pipes:
            while count := count - len(parts[-1]):
                parts.append(self._run(pipes, min(count, CHUNK), Stop.NEVER, patience))
        records = np.concatenate(parts)
        return records[:, :-1], records[:, -1].astype(np.bool_)

    def drain(self, *, quiet: int) -> Words:
        """Runs until every word has been accepted, and then none has come out for so many cycles."""
        parts = [self._take_unread(len(self._unread))]
        with self._running() as pipes:
            while len(parts) == 1 or len(parts[-1]) == CHUNK or self._waiting or self._queue:
                parts.append(self._run(pipes, CHUNK, Stop.NEVER, quiet, may_rest=True))
        return np.concatenate([part[:, :-1] for part in parts])

    def _take_unread(self, count: int) -> Words:
        taken, self._unread = self._unread[:count], self._unread[count:]
        return taken

    @contextlib.contextmanager
    def _running(self) -> Iterator[Pipes]:
        if self._pipes is None:
            raise TailraceError("the device is not running: it is outside its `with` statement, or it failed")
        try:
            yield self._pipes
        except BaseException:
            self.__exit__()
            raise

    def _run(self, pipes: Pipes, limit: int, stops: Stop, patience: int, *, may_rest: bool = False) -> Words:
        """Up to `limit` output records. There are fewer at a stop, or when the next chunk is due."""
        if self._queue and not self._waiting:
            chunk = self._queue.popleft()
            self._offered = len(chunk)
            pipes.request(Command.OFFER, len(chunk), body=chunk.tobytes())
        if self._queue:
            stops |= Stop.WHEN_DRAINED
        pipes.request(Command.RUN, limit, stops=stops, patience=patience)
        reply = pipes.reply()
        size = self._ports.out_bytes + 1
        records = np.frombuffer(pipes.read(reply.done * size), np.uint8).reshape(-1, size)
        self._note(reply)
        if reply.status == Status.STUCK and (reply.waiting or not may_rest):
            unsent = reply.waiting + sum(map(len, self._queue))
            raise TailraceError(
                f"the design is stuck: no word moved for {patience:,} cycles, with {unsent:,} left to send"
            )
        if reply.status == Status.UNKNOWN:
            raise TailraceError("the design drives X on a handshake or on a valid output word")
        return records

    def _note(self, reply: Reply) -> None:
        self._waiting, self._latest_output = reply.waiting, reply.latest_output
        if self._first_input is None and reply.waiting < self._offered:
            self._first_input = reply.first_input


def _build(verilog: Verilog, ports: Ports, simulator: str, long_run: bool) -> Program:
    defines = {"CHUNK": CHUNK, "IN_BYTES": ports.in_bytes, "OUT_BYTES": ports.out_bytes}
    if ports.address_bits:
        defines["ADDRESS_BITS"] = ports.address_bits
    sources = resources.files("tailrace.sim")
    if simulator == "icarus":
        bench = (sources / "device.v").read_text(encoding="utf-8")
        compiled = icarus.build(
            verilog, bench=bench, roots=["device$bench"], defines={"TOP": verilog.top, **defines}
        )
        return Program(simulator, require("vvp"), ("-n", compiled))
    main = "".join(f"#define {name} {value}\n" for name, value in defines.items())
    main += (sources / "device.cpp").read_text(encoding="utf-8")
    recipe = verilator.Recipe(main, options=("+define+TAILRACE_SKIP_IDLE",), optimize=long_run)
    return Program(simulator, verilator.build(verilog, recipe))
