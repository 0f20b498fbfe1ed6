"""A user's inputs through a board."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from tailrace.boards.programs import run_program
from tailrace.boards.session import open_device
from tailrace.boards.top import BAUD, Compiled, design_of
from tailrace.export import Build
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Hardware, Host, Job
from tailrace.hw.programs.program import Program
from tailrace.sim.device import PATIENCE
from tailrace.sim.host import Settings
from tailrace.sim.program import Ports

_SHARED_MEMORY_SLOWDOWN = 64  # at most, against a bank for each master that moves a word in each cycle


def run_on_board(
    hardware: Compiled, args: tuple[Any, ...], kwargs: dict[str, Any], *, port: str, baud: int
) -> Any:
    """Runs a call on a board that holds the hardware's bitstream, and returns what `model` would."""
    if isinstance(hardware, Program):
        return run_program(hardware, args, kwargs, port=port, baud=baud)[0]
    with BoardHost(hardware, port, baud) as host:
        return host.call(*args, **kwargs)


class BoardHost(Host):
    """Use it in a `with` statement, which checks that the board holds this very hardware, and resets it."""

    def __init__(self, hardware: Hardware, port: str, baud: int = BAUD) -> None:
        design = design_of(hardware)
        assert isinstance(design, Build)
        super().__init__(hardware)
        self._opening, self._resources = open_device(design, port, baud), ExitStack()
        self._ports, self._settings = Ports.of(design.verilog), Settings(design.address_map)
        self._received: dict[str, list[Words]] = defaultdict(list)

    def __enter__(self) -> Self:
        self.device = self._resources.enter_context(self._opening)
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def start(self, engine: str, job: Job) -> None:
        routed = self.hardware.route(engine, job)
        for bank, data in job.banks.contents().items() if job.banks else ():
            if len(data) > self.device.memory.bank_bytes:
                raise self.device.too_large()
            self.device.write_memory(bank * self.device.memory.bank_bytes, data)
        self.device.write_registers(self._ports.pairs(self._settings.writes(routed)).tolist())
        records = self._ports.records(routed.words, routed.last)
        self.device.send(records[:, :-1], records[:, -1] != 0)

    def wait(self, running: Mapping[str, Job]) -> dict[str, Words]:
        work = max(2 * (len(job.words) + job.work) + job.silence for job in running.values())
        slowdown = _SHARED_MEMORY_SLOWDOWN if self.hardware.memory else 1
        while not (ended := [engine for engine, job in running.items() if self._has_ended(engine, job)]):
            self.device.poll(PATIENCE + slowdown * work + self.hardware.mhz * 1e5)
            for engine, words in self.hardware.sort(self.device.take_outputs()).items():
                self._received[engine].append(words)
        replies = {engine: np.concatenate(self._received.pop(engine)) for engine in ended}
        for engine, words in replies.items():
            if use := running[engine].banks:
                share = self.device.memory.bank_bytes
                use.collect(
                    [self.device.read_memory(k * share + at, size) for k, at, size in use.extents(words)]
                )
        return replies

    def _has_ended(self, engine: str, job: Job) -> bool:
        """A job without replies ends after one poll, which gives its empty array of words."""
        return bool(pieces := self._received[engine]) and sum(map(len, pieces)) >= job.replies
