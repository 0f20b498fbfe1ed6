"""The design `supercap`: its hardware with its host program."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from tailrace.cores.errors import InputError
from tailrace.cores.formats import real_array
from tailrace.designs import Check
from tailrace.designs.supercap import solver
from tailrace.designs.supercap.accelerator import Accelerator
from tailrace.designs.supercap.example import example
from tailrace.designs.supercap.presets import PRESETS, Preset
from tailrace.designs.supercap.reference import GoldenOperator
from tailrace.designs.supercap.system import Array, System, check_frames
from tailrace.hw.hardware import Host
from tailrace.hw.hardware.assembly import Assembly
from tailrace.sim.devices import Devices

__all__ = ["PRESETS", "Supercap", "check"]


class Supercap(Assembly):
    """Computes the charges of a system's electrode atoms or, with `apply`, the one product A·Q.

    Several systems are the frames of a trajectory, and give a row of charges each.
    """

    def __init__(self, preset: Preset) -> None:
        super().__init__("supercap", preset.engines())
        self.preset = preset

    def compute(
        self, host: Host, system: System | Sequence[System], /, *, apply: ArrayLike | None = None
    ) -> Array:
        devices = Devices([self], {0: host})
        accelerator = partial(Accelerator, architecture=self.preset.architecture, devices=devices)
        if not isinstance(system, System):
            check_frames(system, applies=apply is not None)
            return np.array([solution.charges for solution in solver.solve_frames(system, accelerator)])
        if apply is None:
            return solver.solve(system, accelerator(system)).charges
        charges = real_array(apply)
        if charges.shape != (system.atoms,) or not np.isfinite(charges).all():
            raise InputError(f"apply must be {system.atoms} finite charges, one for each electrode atom")
        return solver.product(accelerator(system), charges)


def check(host: Host) -> list[Check]:
    """The right-hand side and two products, on a few of the example's atoms and with few modes."""
    hardware, whole, kept = host.hardware, example(), np.arange(0, 72, 7)
    assert isinstance(hardware, Supercap)
    system = replace(
        whole,
        ewald=replace(whole.ewald, mode_tolerance=0.3),
        positions=whole.positions[kept] + np.random.default_rng(0).uniform(-1, 1, (len(kept), 3)),
        widths=whole.widths[kept],
        potentials=whole.potentials[kept],
        electrodes=whole.electrodes[kept],
    )
    operators = (
        Accelerator(system, hardware.preset.architecture, Devices([hardware], {0: host})),
        GoldenOperator(system),
    )
    results = {"right-hand side": [operator.potential(system) for operator in operators]}
    for name, charges in ("first product", np.cos(kept)), ("second product", 1e-9 * np.sin(kept)):
        results[name] = [operator.product(charges) for operator in operators]
    bound = max(2e-7, 2.0 ** (7 - hardware.preset.format.precision))
    return [
        Check(name, float(np.abs(ours - golden).max() / np.abs(golden).max()), bound)
        for name, (ours, golden) in results.items()
    ]
