"""Preconditioned conjugate gradient for the electrode charges, around whatever computes the products."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array, eye_array

from tailrace.cores.errors import TailraceError
from tailrace.designs.supercap.preconditioner import FEWEST_ATOMS, inverse_factor
from tailrace.designs.supercap.system import Array, System


class Operator(Protocol):
    """The electrostatics of one set of electrodes. Both methods give a potential at each electrode atom."""

    def product(self, charges: Array) -> Array:
        """A·Q, self term included. Q shrinks with the residual, so the error must be relative to Q."""

    def potential(self, frame: System) -> Array:
        """φ, the potential of the frame's point charges."""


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


class Solver:
    """Solves A Q = Ψ − φ for frames with this system's electrodes, each from the charges of the last."""

    def __init__(self, system: System, operator: Operator, *, preconditioned: bool = True) -> None:
        self.system, self._operator = system, operator
        self._preconditioned = preconditioned and system.atoms >= FEWEST_ATOMS
        self._charges = np.zeros(system.atoms)

    def solve(self, frame: System, on_step: Callable[[Step], None] | None = None) -> Solution:
        """The charges, under the frame's neutrality, or a TailraceError.

        Each step takes one product, and charges that do not start at zero take one more. The residual is
        updated and never recomputed, so it reaches tolerances far below the rounding error of the products.
        """
        is_neutral = frame.neutrality != "none"

        def project(vector: Array) -> Array:
            return vector - vector.mean() if is_neutral else vector

        charges, residual = self._charges.copy(), frame.potentials.copy()
        if len(frame.point_charges):
            residual -= _finite(self._operator.potential(frame), "the electrolyte's potential")
        if (total := frame.total_charge) is not None:
            charges += (total - charges.sum()) / frame.atoms
        if charges.any():
            residual -= product(self._operator, charges)
        # Removing a large common potential leaves a mean of rounding errors, which no step could reduce.
        residual = project(project(residual))

        steps, direction, energy = 0, np.zeros(frame.atoms), math.inf
        size = first = least = _root_mean_square(residual)
        while not size < frame.tolerance:
            if steps == frame.step_limit:
                raise TailraceError(
                    f"conjugate gradient did not converge in {steps} steps: the residual is {size:.2g} and "
                    f"the tolerance {frame.tolerance:g}; raise the step limit or the tolerance of "
                    "electrode_charges"
                )
            steps += 1
            estimate = self._inverse(residual)
            if is_neutral:
                estimate -= estimate.sum() * self._unit_charge
            previous, energy = energy, _dot(residual, estimate)
            direction = estimate + energy / previous * direction
            image = project(product(self._operator, direction))
            # In 2D, A has a negative eigenvalue, so negative curvature is no fault.
            curvature = _dot(direction, image)
            if not 0 < abs(curvature) < math.inf:
                raise TailraceError(
                    f"conjugate gradient broke down in step {steps}, where the curvature is {curvature:g}; "
                    "check the potentials and widths, and switch charge_neutrality on"
                )
            charges += energy / curvature * direction
            residual = project(residual - energy / curvature * image)

            least = min(least, size := _root_mean_square(residual))
            if on_step:
                done = least <= frame.tolerance
                progress = 1.0 if done else math.log(first / least) / math.log(first / frame.tolerance)
                on_step(Step(steps, size, progress))
        self._charges = charges.copy()
        return Solution(charges, steps, size)

    @cached_property
    def _factor(self) -> csr_array:
        if self._preconditioned:
            return inverse_factor(self.system)
        return eye_array(self.system.atoms, format="csr")

    def _inverse(self, potential: Array) -> Array:
        """Roughly the charges that raise that potential."""
        return np.asarray(self._factor.T @ (self._factor @ potential))

    @cached_property
    def _unit_charge(self) -> Array:
        """Roughly how a total charge of 1 spreads if all atoms have the same potential."""
        charges = self._inverse(np.ones(self.system.atoms))
        return np.asarray(charges / charges.sum())


def solve(system: System, operator: Operator, on_step: Callable[[Step], None] | None = None) -> Solution:
    """The solution of a single frame."""
    return Solver(system, operator).solve(system, on_step)


def solve_frames(
    frames: Iterable[System],
    operator_for: Callable[[System], Operator],
    on_step: Callable[[Step], None] | None = None,
) -> Iterator[Solution]:
    """Each frame's solution. Where the electrodes change, it starts anew."""
    solver = None
    for frame in frames:
        if solver is None or not frame.has_electrodes_of(solver.system):
            solver = Solver(frame, operator_for(frame))
        yield solver.solve(frame, on_step)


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
