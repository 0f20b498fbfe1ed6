"""Host programs on a board."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack, closing
from os import PathLike, fspath
from typing import Any, Self

import numpy as np

from tailrace.boards.line import Line
from tailrace.boards.simulated import simulated_board
from tailrace.boards.top import BAUD, design_of, fingerprint
from tailrace.cores.errors import InputError, TailraceError
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Hardware, Host, Job
from tailrace.hw.programs.program import Program
from tailrace.hw.settings import whole
from tailrace.hw.shells.board import bank_bytes
from tailrace.hw.shells.frames import Fault
from tailrace.hw.shells.records import IS_WRITE
from tailrace.sim.device import PATIENCE
from tailrace.sim.host import Settings
from tailrace.sim.program import Ports

SIMULATED = "simulated"
"""As a port, it stands for the board's own Verilog under Verilator."""


def run(hardware: Hardware, /, *args: Any, port: str | PathLike[str], baud: int = BAUD, **kwargs: Any) -> Any:
    """Run on a board that holds the hardware's bitstream. Arguments and results are its `model`'s.

    `port` is the board's serial port, such as "/dev/ttyUSB0", or "simulated".
    """
    with BoardHost(hardware, fspath(port), baud) as host:
        return host.call(*args, **kwargs)


class BoardHost(Host):
    """Use it in a `with` statement, which checks that the board holds this very hardware, and resets it."""

    def __init__(self, hardware: Hardware, port: str, baud: int = BAUD) -> None:
        if isinstance(hardware, Program):
            raise InputError(
                f"no board holds the memory of a program; use tr.simulate, or {hardware.name}'s launch with "
                "a host of your own"
            )
        if not isinstance(hardware, Hardware):
            raise InputError(
                f"{hardware!r} is not compiled; pass what tr.compile, a pattern or tr.design returns"
            )
        super().__init__(hardware)
        self._design, self._port, self._baud = design_of(hardware), port, whole("baud", baud, 300, 12_000_000)
        self._ports, self._settings = Ports.of(self._design.verilog), Settings(self._design.address_map)
        self._received: dict[str, list[Words]] = defaultdict(list)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            port = (
                stack.enter_context(simulated_board(self._design)) if self._port == SIMULATED else self._port
            )
            self._line = stack.enter_context(closing(Line(port, self._baud)))
            self._line.exchange(begins=True)
            if self._line.latest.fingerprint != fingerprint(self._design):
                raise TailraceError(
                    f"the board on {port} does not hold this {self.hardware.name}, "
                    f"for {self.hardware.part} at {self.hardware.mhz:g} MHz; "
                    "build and load it with the same options and version of tailrace"
                )
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def start(self, engine: str, job: Job) -> None:
        routed = self.hardware.route(engine, job)
        writes = self._ports.pairs(self._settings.writes(routed)).view(np.uint8)
        self._line.unsent += np.insert(writes, 0, IS_WRITE, axis=1).tobytes()
        self._line.unsent += np.roll(self._ports.records(routed.words, routed.last), 1, axis=1).tobytes()

    def wait(self, running: Mapping[str, Job]) -> dict[str, Words]:
        line, size = self._line, self._ports.out_bytes
        patience = PATIENCE + max(2 * (len(job.words) + job.work) + job.silence for job in running.values())
        moved = None
        while not (
            ended := [e for e, job in running.items() if sum(map(len, self._received[e])) >= job.replies]
        ):
            before = line.latest.received, line.latest.used, len(line.unread)
            line.exchange()
            self._check(Fault(line.latest.faults))
            if moved is None or before != (line.latest.received, line.latest.used, len(line.unread)):
                moved = line.latest.cycle
            elif line.latest.cycle - moved > patience + self.hardware.mhz * 1e5:
                raise TailraceError(
                    f"the design on {line.name} is stuck: no word moved for {patience:,} cycles"
                )
            whole_bytes = len(line.unread) // size * size
            words = np.frombuffer(bytes(line.unread[:whole_bytes]), np.uint8).reshape(-1, size)
            del line.unread[:whole_bytes]
            for engine, own in self.hardware.sort(words).items():
                self._received[engine].append(own)
        return {engine: np.concatenate(self._received.pop(engine)) for engine in ended}

    def _check(self, faults: Fault) -> None:
        if Fault.BEYOND_MEMORY in faults:
            raise InputError(
                f"the input needs more than the {bank_bytes(self.hardware) >> 10} KiB that a board has "
                "for each bank of memory; give a smaller one"
            )
        if faults:
            raise TailraceError(f"the design on {self._line.name} refused a write to its settings")
