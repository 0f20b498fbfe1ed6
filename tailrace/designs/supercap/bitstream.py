"""A preset's program, around its engines."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from tailrace import Program, program
from tailrace.designs.supercap import programs, resident, shares
from tailrace.designs.supercap.electrodes import Electrodes, HostSolver
from tailrace.designs.supercap.ewald_sum import EngineWork, EwaldSum
from tailrace.designs.supercap.preconditioner import NEIGHBOURS
from tailrace.designs.supercap.presets import Preset
from tailrace.designs.supercap.solver import Preconditioner, Problem
from tailrace.designs.supercap.system import System
from tailrace.kit.chains import Script, ScriptFormat, budget_beside, chain_block, write_script

_TYPICAL_STEPS = 30


class Bitstream:
    """The `engines` of a preset, and its `program`, with the host functions of its kind of solver."""

    def __init__(self, preset: Preset) -> None:
        self.preset, self.engines = preset, preset.engines()
        self.solves = preset.solver == "device"

    @cached_property
    def program(self) -> Program:
        preset, block = self.preset, chain_block(self.engines, is_indexed=self.solves)
        budget = budget_beside(block, preset.budget)
        options: dict[str, Any] = {"part": preset.part, "mhz": preset.mhz, "budget": budget}
        scripts = [write_script(ScriptFormat(engine, self.solves), []) for engine in self.engines.values()]
        if self.solves:
            compiled = program(programs.whole_solve(block), *_example(scripts, preset.capacity), **options)
            return compiled.with_host(resident.prepare, resident.finish)
        compiled = program(programs.share_of_product(block), scripts, [0] * len(scripts), 0, **options)
        return compiled.with_host(shares.prepare, shares.finish)

    def electrodes(
        self, system: System, call: Callable[..., Any], *, preconditioned: bool = True
    ) -> Electrodes:
        """The solver for that system on one device, whose program `call` runs."""
        if self.solves:
            return resident.DeviceSolver(system, self.engines, call, preconditioned=preconditioned)
        device = shares.Device(self.engines, call)
        operator = shares.SharedOperator(system, self.preset.architecture, [device])
        return HostSolver(system, operator, preconditioned=preconditioned)


def _example(scripts: list[Script], atoms: int) -> tuple[Any, ...]:
    """Arguments whose sizes tune the schedule, for that many atoms."""
    indices = np.zeros((2, atoms * (NEIGHBOURS + 1)), np.int32)
    inverse = Preconditioner(indices.astype(np.int16), indices, np.zeros((2, atoms + 1), np.int32))
    near, far = (EngineWork(script, 2, 1.0) for script in scripts)
    problem = Problem(np.zeros(atoms), np.zeros(atoms), 1.0, np.zeros(atoms), atoms, 0.0, _TYPICAL_STEPS)
    return EwaldSum(near, far, np.zeros(atoms), atoms, 0, 0), problem, inverse
