"""The design `supercap`: a call for a system's charges, for a trajectory's, or for one product."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailrace import InputError
from tailrace.designs import Check
from tailrace.designs.supercap.bitstream import Bitstream
from tailrace.designs.supercap.electrodes import HostSolver, solve_frames
from tailrace.designs.supercap.example import example as whole_example
from tailrace.designs.supercap.reference import GoldenOperator
from tailrace.designs.supercap.system import Array, System, check_frames
from tailrace.kit import real_array

# In the example's solve, a float's last place grows by at most this much.
_GROWTH = 2.0**9
_FIXED_POINT_BOUND = 1e-6


def compute(
    bitstream: Bitstream, call: Callable[..., Any], system: System | Sequence[System], apply: ArrayLike | None
) -> Array:
    """The charges of a system's electrode atoms or, with `apply`, the one product A·Q.

    Several systems are the frames of a trajectory, and give a row of charges each.
    """
    if not isinstance(system, System):
        check_frames(system, applies=apply is not None)
        solutions = solve_frames(system, partial(bitstream.electrodes, call=call))
        return np.array([solution.charges for solution in solutions])
    if apply is None:
        return bitstream.electrodes(system, call).solve(system).charges
    charges = real_array(apply)
    if charges.shape != (system.atoms,) or not np.isfinite(charges).all():
        raise InputError(f"apply must be {system.atoms} finite charges, one for each electrode atom")
    return bitstream.electrodes(system, call).product(charges)


def tiny_system() -> System:
    """A few of the example's atoms, with few modes: small enough for cocotb."""
    whole, kept = whole_example(), np.arange(0, 72, 24)
    return replace(
        whole,
        ewald=replace(whole.ewald, mode_tolerance=0.3),
        positions=whole.positions[kept] + np.random.default_rng(0).uniform(-1, 1, (len(kept), 3)),
        widths=whole.widths[kept],
        potentials=whole.potentials[kept],
        electrodes=whole.electrodes[kept],
    )


def check_tiny_system(charges: Array, precision: int | None) -> list[Check]:
    """Its charges against binary64's, for a float of that precision or else for fixed point."""
    system = tiny_system()
    golden = HostSolver(system, GoldenOperator(system)).solve(system).charges
    bound = max(_FIXED_POINT_BOUND, _GROWTH * 2.0**-precision if precision else 0)
    return [Check("the charges", float(np.abs(charges - golden).max() / np.abs(golden).max()), bound)]
