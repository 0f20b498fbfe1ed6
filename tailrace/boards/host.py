"""A user's inputs through a board."""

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

    def __enter__(self) -> Self:
        self.device = self._resources.enter_context(self._opening)
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def run(self, job: Job) -> Words:
        self.device.write_registers(self._ports.pairs(self._settings.writes(job)).tolist())
        records = self._ports.records(job.words, job.last)
        self.device.send(records[:, :-1], records[:, -1] != 0)
        pieces: list[Words] = []
        while not pieces or sum(map(len, pieces)) < job.replies:  # one poll gives an empty array its width
            self.device.poll(PATIENCE + job.patience + self.hardware.mhz * 1e5)
            pieces.append(self.device.take_outputs())
        return np.concatenate(pieces)
