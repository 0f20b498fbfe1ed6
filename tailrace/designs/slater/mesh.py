"""Orbitals on a mesh, and the weights of Simpson's rule on it.

A *sweep* goes along the mesh, outward or inward. Arrays that follow the sweeps have these two directions as
their first axis, and the points in each one's own order.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]

MOST_POINTS = 1 << 15
TUPLE = 4
"""Orbitals in an integral."""


class Rule(NamedTuple):
    """For one λ, an integral is `unit` × Σ u1 u3 `outer` C, summed over both directions.

    C is Simpson's cumulative sum of B = u2 u4 times a power of r. At point i it is C[i - 2], plus the four
    `weights` times B[i - 2] to B[i + 1]. Only the first odd point, which has the parabola through the first
    three, needs the last of those.
    """

    weights: Array  # [direction, point, 4]
    outer: Array  # [direction, point]
    unit: float
    heaviest: float  # the outer rule's largest weight, 4h/3

    @classmethod
    def of(cls, points: int, radius: float, order: int) -> "Rule":
        """For λ = `order`. Powers beyond binary64 are infinite; the inverse is 0 at r = 0."""
        # In this unit of length, the powers at the two ends are as far from 1.
        step, middle = radius / (points - 1), math.sqrt(points - 1)
        r = np.arange(points) / middle
        power, inverse = r**order, np.append(0, r[1:] ** -(order + 1.0))
        simpson = np.where(np.arange(points) % 2, 4.0, 2.0)
        simpson[[0, -1]] = 1
        panels = np.tile([1.0, 4, 1, 0], (points, 1))
        panels[:2] = [0, 0, 0, 0], [0, 5 / 4, 2, -1 / 4]
        weights = panels * _neighbours(np.array([power, inverse[::-1]]))
        return cls(weights, simpson * np.array([inverse, power[::-1]]), step / middle / 9, 4 * step / 3)

    def sum_bounds(self, densities: Array) -> Array:
        """The most that |C| can be, if |B| is within those."""
        sums = (np.abs(self.weights) * _neighbours(np.array([densities, densities[::-1]]))).sum(axis=2)
        for parity in 0, 1:
            sums[:, parity::2] = sums[:, parity::2].cumsum(axis=1)
        return np.asarray(sums)


def _neighbours(x: Array) -> Array:
    """[direction, point, 4]: from two points before each to one after it."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (2, 1)]), 4, axis=1)


@dataclass(frozen=True)
class Basis:
    """Orbitals on an even mesh from 0 to the radius, one a row."""

    orbitals: Array
    radius: float

    @property
    def points(self) -> int:
        return int(self.orbitals.shape[1])

    @cached_property
    def exponents(self) -> NDArray[np.int64]:
        """The power of two that brings each orbital's peak just below 1, with room for rounding."""
        significands, exponents = np.frexp(np.abs(self.orbitals).max(axis=1))
        return np.asarray(exponents + (significands > 1 - 2**-8), np.int64)

    @cached_property
    def scaled(self) -> Array:
        """The orbitals as the device holds them, each scaled by its power of two."""
        return np.asarray(np.ldexp(self.orbitals, -self.exponents[:, np.newaxis]))

    @cached_property
    def envelope(self) -> Array:
        """The largest magnitude of any scaled orbital, at each point."""
        return np.asarray(np.abs(self.scaled).max(axis=0))
