"""What is to be integrated, and every check of it. All checks come before any work."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tailrace import InputError
from tailrace.designs.slater import hydrogen
from tailrace.designs.slater.mesh import MOST_POINTS, TUPLE, Array, Basis, Indices
from tailrace.designs.slater.tables import Table, sweep_table
from tailrace.kit import Format

COLUMNS = ("i1", "i2", "i3", "i4", "lambda")
MOST_ORBITALS = 1 << 16
MOST_SAMPLES = 1 << 26
MOST_ORDER = 1000
MOST_ANGULAR = 50

Locate: TypeAlias = Callable[[int], str]
"""Says where a row came from, for a message."""


@dataclass(frozen=True)
class Problem:
    """`angular` is each orbital's l, where it is known."""

    basis: Basis
    angular: Indices | None = None

    @classmethod
    def built_in(cls, radius: float) -> "Problem":
        """Hydrogen in a box."""
        check_radius(radius)
        if radius > hydrogen.MOST_RADIUS:
            raise InputError(
                f"the built-in basis takes a radius of up to {hydrogen.MOST_RADIUS:g}, not {radius:g}, since "
                "its mesh must resolve the 1s orbital; give your own orbitals for a larger box"
            )
        return cls(Basis(hydrogen.box_orbitals(radius), radius), hydrogen.ANGULAR)

    @classmethod
    def of(cls, orbitals: NDArray[Any], radius: float, source: str = "orbitals") -> "Problem":
        """Checks and builds a problem from one orbital in each row. `source` names the array in messages."""
        check_radius(radius)
        check_size(orbitals, source)
        count, points = np.atleast_2d(orbitals).shape
        if count > MOST_ORBITALS or points > MOST_POINTS:
            raise InputError(
                f"{source} has {count:,} functions of {points:,} points; the limits are {MOST_ORBITALS:,} "
                f"functions and {MOST_POINTS - 1:,} points"
            )
        if points < 3 or points % 2 == 0:
            raise InputError(
                f"{source} has {count:,} functions of {points:,} points, but Simpson's rule needs an odd "
                "number of points, at least 3; an even count often means that r = 0 is missing"
            )
        values = np.array(orbitals, np.float64, ndmin=2, order="C")
        for row, point in np.argwhere(~np.isfinite(values))[:1]:
            raise InputError(
                f"{source}: orbital {row} is {values[row, point]} at point {point}; it must be finite"
            )
        if not values[0].any() and not starts_at_zero(values).all():
            raise InputError(
                f"{source} is zero along its first row, so its functions are columns; transpose it"
            )
        return cls(Basis(values, float(radius)))

    def with_angular(self, angular: Array, locate: Locate, source: str = "angular") -> "Problem":
        """A copy of the problem with each orbital's angular momentum l."""
        if angular.shape != (count := len(self.basis.orbitals),):
            raise InputError(f"{source} has {angular.size:,} values of l, but there are {count:,} orbitals")
        for row in np.flatnonzero(~_is_whole(angular, MOST_ANGULAR))[:1]:
            raise InputError(
                f"{locate(row)}: l is {angular[row]:g}, not a whole number from 0 to {MOST_ANGULAR}"
            )
        return Problem(self.basis, angular.astype(np.int64))


class Inspector:
    """Passes the tuples that can be integrated in that format. `tables` has those of their λs."""

    def __init__(self, problem: Problem, format: Format | None) -> None:
        self._problem, self._format = problem, format
        self.tables: dict[int, Table] = {}

    def __call__(self, rows: NDArray[Any], locate: Locate) -> Indices:
        """The rows as integers. It names the first that is at fault."""
        count, angular = len(self._problem.basis.orbitals), self._problem.angular

        def refuse(row: int, why: str) -> InputError:
            return InputError(
                f"{locate(row)}: in the tuple {' '.join(f'{x:.15g}' for x in rows[row])}, {why}"
            )

        for row, column in np.argwhere(~_is_whole(rows, np.array([count - 1] * TUPLE + [MOST_ORDER])))[:1]:
            if not np.isfinite(rows[row, column]):
                raise refuse(row, f"{COLUMNS[column]} is not finite")
            if column == TUPLE:
                raise refuse(row, f"lambda is not a whole number from 0 to {MOST_ORDER:,}")
            raise refuse(
                row,
                f"the index {COLUMNS[column]} is out of range: orbitals count from 0 to {count - 1}",
            )
        tuples = rows.astype(np.int64)
        if angular is not None:
            highest = angular[tuples[:, 1]] + angular[tuples[:, 3]]
            for row in np.flatnonzero(tuples[:, TUPLE] > highest)[:1]:
                raise refuse(row, f"lambda is above l2 + l4 = {highest[row]}, which breaks the rule at r = 0")
        for row in np.sort(np.unique(tuples[:, TUPLE], return_index=True)[1]):
            if not self._fits(int(tuples[row, TUPLE])):
                raise refuse(
                    row,
                    f"lambda overflows the format {self._format or 'of factored'} on this mesh; "
                    "choose the architecture f1 and a format with more exponent bits, such as e11m31",
                )
        self._check_results(tuples, refuse)
        return tuples

    def _fits(self, order: int) -> bool:
        if order not in self.tables:
            try:
                self.tables[order] = sweep_table(self._problem.basis, order, self._format)
            except OverflowError:
                return False
        return True

    def _check_results(self, tuples: Indices, refuse: Callable[[int, str], InputError]) -> None:
        basis = self._problem.basis
        # An integral is at most 2 radius times the product of the four peaks.
        room = np.finfo(np.float64).maxexp - math.frexp(basis.radius)[1] - 2
        if TUPLE * basis.exponents.max() > room:
            for row in np.flatnonzero(basis.exponents[tuples[:, :TUPLE]].sum(axis=1) > room)[:1]:
                raise refuse(
                    row, "the orbitals are so large that the integral may overflow binary64; scale them"
                )


def starts_at_zero(functions: Array) -> NDArray[np.bool_]:
    """Flags the rows that start at zero, to within the noise of a numerical solution."""
    return np.asarray(~(np.abs(functions[:, 0]) > 1e-6 * np.abs(functions).max(axis=1)))


def check_size(orbitals: NDArray[Any], source: str) -> None:
    if orbitals.dtype.kind not in "iuf" or orbitals.ndim not in (1, 2) or not orbitals.size:
        raise InputError(
            f"{source} must be real numbers, with a function in each row, "
            f"not {orbitals.dtype} of the shape {orbitals.shape}"
        )
    if orbitals.size > MOST_SAMPLES:
        raise InputError(f"{source} has more than the limit of {MOST_SAMPLES:,} values")


def _is_whole(values: NDArray[Any], greatest: Indices | int) -> NDArray[np.bool_]:
    """Flags the values that are integers from 0 to `greatest`."""
    inside = (values >= 0) & (values <= greatest)
    return np.asarray(inside if values.dtype.kind in "iu" else inside & (np.floor(values) == values))


def check_radius(radius: float) -> None:
    if not isinstance(radius, Real) or not 1e-30 <= float(radius) <= 1e30:
        raise InputError(f"the radius is a positive number from 1e-30 to 1e30, not {radius!r}")
