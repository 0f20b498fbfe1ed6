"""The host's side of a solve, wherever the solver runs: its start, its failures, and many frames."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array

from tailrace import TailraceError
from tailrace.designs.supercap.preconditioner import FEWEST_ATOMS, inverse_factor, preconditioner_of
from tailrace.designs.supercap.solver import Preconditioner, Problem, conjugate_gradient, peak
from tailrace.designs.supercap.system import Array, System


@dataclass(frozen=True, eq=False)
class Solution:
    """`residual` is the root mean square, to compare with the system's tolerance."""

    charges: Array
    steps: int
    residual: float


class Activity(NamedTuple):
    """The pairs that a kernel's lanes have evaluated, and the cycles for which its engine was busy."""

    pairs: int = 0
    cycles: int = 0


class Electrodes(ABC):
    """Solves A Q = Ψ − φ for frames with this system's electrodes, each from the charges of the last."""

    def __init__(self, system: System, *, preconditioned: bool = True) -> None:
        self.system, self._charges = system, np.zeros(system.atoms)
        self._is_preconditioned = preconditioned and system.atoms >= FEWEST_ATOMS

    @abstractmethod
    def multiply(self, charges: Array) -> Array:
        """A·Q, self term included, for charges of a size that the solver might give."""

    @abstractmethod
    def potential(self, frame: System) -> Array:
        """φ, the potential of the frame's point charges."""

    @abstractmethod
    def iterate(self, problem: Problem) -> tuple[Array, int, float]:
        """The charges, the steps and the squared residual that `conjugate_gradient` gives."""

    def product(self, charges: Array) -> Array:
        """A·Q for charges of any size, or a TailraceError if that is not finite."""
        exponent = math.frexp(np.abs(charges).max())[1]
        with np.errstate(over="ignore"):
            return _finite(np.ldexp(self.multiply(np.ldexp(charges, -exponent)), exponent), "the product A·Q")

    def solve(self, frame: System) -> Solution:
        """The charges, under the frame's neutrality, or a TailraceError."""
        charges, steps, squared = self.iterate(problem := self.problem(frame))
        size = math.sqrt(squared / frame.atoms)
        if not math.isfinite(size):
            raise TailraceError(
                f"conjugate gradient broke down in step {steps}; "
                "check the potentials and widths, and switch charge_neutrality on"
            )
        if squared >= problem.goal:
            raise TailraceError(
                f"conjugate gradient did not converge in {steps} steps: the residual is {size:.2g} and "
                f"the tolerance {frame.tolerance:g}; raise the step limit or the tolerance of "
                "electrode_charges"
            )
        self._charges = charges.copy()
        return Solution(charges, steps, size)

    def problem(self, frame: System) -> Problem:
        """Under neutrality, the charges start with the right total, and a common potential has no effect."""
        potentials, charges, evenly = (
            frame.potentials.astype(np.float64),
            self._charges,
            np.zeros(frame.atoms),
        )
        if len(frame.point_charges):
            potentials -= _finite(self.potential(frame), "the electrolyte's potential")
        if (wanted := frame.total_charge) is not None:
            evenly += 1 / frame.atoms
            charges = charges + (wanted - charges.sum()) * evenly
            for _ in range(2):  # a large common potential leaves a mean of rounding errors
                potentials -= potentials.mean()
        largest, goal = (
            float(peak(charges)) * charges.any(),
            max(frame.tolerance**2 * frame.atoms, math.ulp(0)),
        )
        return Problem(potentials, charges, float(largest), evenly, frame.atoms, goal, frame.step_limit)

    def factor(self) -> csr_array | None:
        """The preconditioner's, which depends only on where the electrode atoms are."""
        return inverse_factor(self.system) if self._is_preconditioned else None


class Operator(Protocol):
    """The electrostatics of one set of electrodes. Both methods give a potential at each electrode atom."""

    def product(self, charges: Array) -> Array:
        """A·Q, self term included. Q has any scale, so the error must be relative to Q."""

    def potential(self, frame: System) -> Array:
        """φ, the potential of the frame's point charges."""


class HostSolver(Electrodes):
    """Runs the solver in NumPy, around an operator. `on_product` is called after each."""

    def __init__(
        self,
        system: System,
        operator: Operator,
        *,
        preconditioned: bool = True,
        on_product: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(system, preconditioned=preconditioned)
        self.operator, self._on_product = operator, on_product

    @cached_property
    def _inverse(self) -> Preconditioner:
        return preconditioner_of(self.factor(), self.system.atoms)

    def multiply(self, charges: Array) -> Array:
        image = self.operator.product(charges)
        self._on_product()
        return _finite(image, "the product A·Q")

    def potential(self, frame: System) -> Array:
        return self.operator.potential(frame)

    def iterate(self, problem: Problem) -> tuple[Array, int, float]:
        def multiply(charges: Array, largest: float) -> tuple[Array, float]:
            return (image := self.multiply(charges)), peak(image)

        with np.errstate(all="ignore"):
            charges, _, steps, squared = conjugate_gradient(multiply, problem, self._inverse)
        return charges, steps, squared


def solve_frames(
    frames: Iterable[System], electrodes_of: Callable[[System], Electrodes]
) -> Iterator[Solution]:
    """Each frame's solution. Where the electrodes change, it starts anew."""
    electrodes = None
    for frame in frames:
        if electrodes is None or not frame.has_electrodes_of(electrodes.system):
            electrodes = electrodes_of(frame)
        yield electrodes.solve(frame)


def _finite(values: Array, what: str) -> Array:
    """The values, or a TailraceError that names the first atom whose is not finite."""
    if (bad := np.flatnonzero(~np.isfinite(values))).size:
        raise TailraceError(
            f"{what} is {values[bad[0]]} at electrode atom {bad[0] + 1}; "
            "check the input's units, or choose a format with more range"
        )
    return values
