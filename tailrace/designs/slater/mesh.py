"""The mesh as the device sees it, and the rule's factors on it.

A *sweep* takes a step for each position of the padded mesh, outward and inward at once. Arrays that follow
the sweeps have these two directions as their first axis.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]

HALF_WORD = 4
WORD = 2 * HALF_WORD
"""Samples in a word of memory: half of them from one side of the mesh, and their mirror images."""
MOST_POINTS = 1 << 15


@dataclass(frozen=True)
class Padding:
    """`points` with at least one zero at each end, in a whole number of `rows` of `row_words` words."""

    points: int
    row_words: int = 1

    @property
    def rows(self) -> int:
        return math.ceil((self.points + 2) / (WORD * self.row_words))

    @property
    def words(self) -> int:
        return self.rows * self.row_words

    @property
    def steps(self) -> int:
        return WORD * self.words

    def to_words(self, samples: NDArray[Any]) -> NDArray[Any]:
        """[orbitals, points] as [orbitals, words, WORD]."""
        padded = np.zeros((len(samples), self.steps), samples.dtype)
        padded[:, 1 : self.points + 1] = samples
        return padded[:, positions(self.words)]

    def to_steps(self, factors: NDArray[Any], *, lag: int = 0) -> NDArray[Any]:
        """[direction, point] as [direction, step], `lag` steps after the sweep has reached each point."""
        padded = np.zeros((2, self.steps), factors.dtype)
        for direction, first in enumerate([1, self.steps - 1 - self.points]):
            padded[direction, first + lag : first + lag + self.points] = factors[direction]
        return padded


def positions(words: int) -> NDArray[np.int64]:
    """[word, element]: its place on the padded mesh. Words go from the centre out, and elements ascend."""
    upper = HALF_WORD * words + np.arange(HALF_WORD * words).reshape(words, HALF_WORD)
    return np.hstack([WORD * words - 1 - upper[:, ::-1], upper])


class Factors(NamedTuple):
    """For one λ, an integral is 2^exponent Σ u1 u3 `outer` C, where C is Simpson's sum of u2 u4 `inner`.

    C leaves out the rule's h/3. Points are in the order of each sweep.
    """

    inner: Array
    outer: Array
    exponent: int
    heaviest: float  # the outer rule's largest weight, 4h/3

    @classmethod
    def of(cls, points: int, radius: float, order: int) -> "Factors":
        """The factors for λ = `order`. Powers beyond binary64 are infinite; the inverse is 0 at r = 0."""
        r, third = np.linspace(0, radius, points), radius / (points - 1) / 3
        weights = np.where(np.arange(points) % 2, 1, 0.5)
        weights[[0, -1]] = 0.25
        with np.errstate(over="ignore"):
            power, inverse = r**order, np.append(0, r[1:] ** -(order + 1.0))
        root, half_exponent = math.frexp(2 * third)
        outer = root**2 * weights * np.array([inverse, power[::-1]])
        return cls(np.array([power, inverse[::-1]]), outer, 2 * half_exponent, 4 * third)

    def sum_bounds(self, envelope: Array) -> Array:
        """The most that |C| can be, if |u| is within the envelope."""
        f = self.inner * np.array([envelope, envelope[::-1]]) ** 2
        sums = np.zeros_like(f)
        sums[:, 1] = (5 * f[:, 0] + 8 * f[:, 1] + f[:, 2]) / 4
        sums[:, 2:] = f[:, :-2] + 4 * f[:, 1:-1] + f[:, 2:]
        for parity in 0, 1:
            sums[:, parity::2] = sums[:, parity::2].cumsum(axis=1)
        return np.asarray(sums)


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
