"""Conjugate gradient for the electrode charges, around whatever computes the products."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tailrace.cores.errors import TailraceError
from tailrace.designs.supercap.system import Array, System


class Operator(Protocol):
    """The electrostatics of one system. Both methods give a potential at each electrode atom."""

    def product(self, charges: Array) -> Array:
        """A·Q, self term included. Q shrinks with the residual, so the error must be relative to Q."""

    def potential(self) -> Array:
        """φ, the potential of the point charges."""


@dataclass(frozen=True)
class Step:
    """Where the solve stands after a step."""

    number: int
    residual: float  # root mean square, to compare with the system's tolerance
    progress: float  # the share of the residual's decades that is done; never falls, and ends at 1


@dataclass(frozen=True, eq=False)
class Solution:
    charges: Array
    steps: int
    residual: float


def product(operator: Operator, charges: Array) -> Array:
    """A·Q, or a TailraceError if it is not finite."""
    return _finite(operator.product(charges), "the product A·Q")


def solve(system: System, operator: Operator, on_step: Callable[[Step], None] | None = None) -> Solution:
    """Solve A Q = Ψ − φ, under the system's neutrality, or raise TailraceError.

    Each step takes one product, and a non-zero total charge takes one more at the start. The residual is
    updated and never recomputed, so it reaches tolerances far below the rounding error of the products.
    """

    def project(vector: Array) -> Array:
        return vector if system.neutrality == "none" else vector - vector.mean()

    charges = np.zeros(system.atoms)
    residual = system.potentials.copy()
    if len(system.point_charges):
        residual -= _finite(operator.potential(), "the electrolyte's potential")
    if total := system.total_charge:
        charges += total / system.atoms
        residual -= product(operator, charges)
    # Removing a large common potential leaves a mean of rounding errors, which no step could reduce.
    direction = residual = project(project(residual))

    steps = 0
    size = first = least = _root_mean_square(residual)
    while not size < system.tolerance:
        if steps == system.step_limit:
            raise TailraceError(
                f"conjugate gradient did not converge in {steps} steps: the residual is {size:.2g} and the "
                f"tolerance {system.tolerance:g}; raise the step limit or the tolerance of electrode_charges"
            )
        steps += 1
        image = project(product(operator, direction))
        # In 2D, A has a negative eigenvalue, so negative curvature is no fault.
        curvature = _dot(direction, image)
        if not 0 < abs(curvature) < math.inf:
            raise TailraceError(
                f"conjugate gradient broke down in step {steps}, where the curvature is {curvature:g}; "
                "check the potentials and widths, and switch charge_neutrality on"
            )
        length = _dot(residual, residual) / curvature
        charges += length * direction
        residual = project(residual - length * image)
        previous, size = size, _root_mean_square(residual)
        direction = residual + (size / previous) ** 2 * direction

        least = min(least, size)
        if on_step:
            done = least <= system.tolerance
            progress = 1.0 if done else math.log(first / least) / math.log(first / system.tolerance)
            on_step(Step(steps, size, progress))
    return Solution(charges, steps, size)


def _dot(a: Array, b: Array) -> float:
    """Not by BLAS, whose bits depend on its number of threads, which mpiexec changes."""
    return float(np.sum(a * b))


def _root_mean_square(vector: Array) -> float:
    return math.sqrt(_dot(vector, vector) / len(vector))


def _finite(values: Array, what: str) -> Array:
    if (bad := np.flatnonzero(~np.isfinite(values))).size:
        raise TailraceError(
            f"{what} is {values[bad[0]]} at electrode atom {bad[0] + 1}; "
            "check the input's units, or choose a format with more range"
        )
    return values
