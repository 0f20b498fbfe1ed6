"""The design `slater`: its hardware with its host program."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Float, real_array
from tailrace.designs import Check
from tailrace.designs.slater import hydrogen
from tailrace.designs.slater.accelerator import Accelerator
from tailrace.designs.slater.hardware import SlaterHardware
from tailrace.designs.slater.mesh import Array
from tailrace.designs.slater.presets import PRESETS, configure
from tailrace.designs.slater.problem import COLUMNS, Inspector, Problem
from tailrace.golden.slater import integrals
from tailrace.hw.hardware import Host

__all__ = ["PRESETS", "Slater", "build", "check"]

EXAMPLE = np.array(
    [(0, 0, 0, 0, 0), (0, 1, 1, 0, 0), (0, 20, 20, 0, 1), (20, 20, 20, 20, 2), (4, 45, 69, 22, 3)]
)
"""Tuples of the built-in basis: F0(1s,1s), G0(1s,2s), G1(1s,2p), F2(2p,2p), and one of four orbitals."""


class Slater(SlaterHardware):
    """Computes the Slater integral of each row (i1, i2, i3, i4, λ), by default over the built-in basis."""

    def compute(
        self,
        host: Host,
        /,
        tuples: ArrayLike = EXAMPLE,
        *,
        orbitals: ArrayLike | None = None,
        radius: float = hydrogen.RADIUS,
        angular: ArrayLike | None = None,
    ) -> Array:
        problem = Problem.built_in(radius) if orbitals is None else Problem.of(real_array(orbitals), radius)
        if angular is not None:
            problem = problem.with_angular(real_array(angular), lambda row: f"angular[{row}]")
        rows = real_array(tuples)
        if rows.shape[-1:] != (len(COLUMNS),):
            raise InputError(f"a tuple is {', '.join(COLUMNS)}, but the tuples have the shape {rows.shape}")
        checked = Inspector(problem, self.machine)(
            rows.reshape(-1, len(COLUMNS)), lambda row: f"tuples[{row}]"
        )
        return Accelerator(self, problem.basis, {0: host})(checked).reshape(rows.shape[:-1])


def build(preset: str = "small", **options: Any) -> Slater:
    """The preset's hardware, as `configure` changes it."""
    return Slater(configure(preset, **options))


def check(host: Host) -> list[Check]:
    """Integrals of two λs over four functions on a coarse mesh. Some of them share their Y."""
    hardware = host.hardware
    assert isinstance(hardware, Slater)
    r = np.linspace(0, 6, min(21, hardware.preset.sizes.points - 1 | 1))
    orbitals = np.array([r * np.exp(-r), r * np.cos(r) / 9, r**2 * np.exp(-r), np.sin(2 * r) ** 2])
    tuples = np.array(
        [(0, 0, 0, 0, 0), (1, 2, 3, 0, 1), (2, 1, 0, 3, 0), (3, 0, 3, 2, 1), (1, 0, 2, 0, 0), (2, 3, 2, 2, 0)]
    )
    ours, golden = hardware.compute(host, tuples, orbitals=orbitals, radius=6), integrals(orbitals, 6, tuples)
    sample = hardware.machine.arithmetic.sample
    bits = min(sample.precision if isinstance(sample, Float) else sample.width - 4, 48)
    return [Check("integrals", float(np.abs(ours - golden).max() / np.abs(golden).max()), 2.0 ** (4 - bits))]
