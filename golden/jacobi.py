"""Jacobi steps on a grid whose outer ring is fixed, in NumPy's own arithmetic."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Grid: TypeAlias = NDArray[np.floating[Any]]

# So many cells at a time stay in the processor's cache.
_CHUNK = 1 << 15


@dataclass(frozen=True)
class Floating:
    """One of NumPy's floats. Without `subnormals`, what rounds below the normal ones is a signed zero."""

    dtype: type[np.floating[Any]] = np.float64
    subnormals: bool = True

    def rounded(self, values: ArrayLike) -> Grid:
        # Twice the value is normal wherever the question arises, so it rounds as with an unbounded exponent.
        doubled = (2 * np.asarray(values, np.float64)).astype(self.dtype)
        return self._flushed(np.array(values, self.dtype), doubled, 2)

    def mean(self, first: Grid, *others: Grid) -> Grid:
        total = first
        for other in others:
            total = total + other
            total = self._flushed(total, total, 1)
        return self._flushed(total * self.dtype(0.25), total, 4)

    def _flushed(self, values: Grid, multiples: Grid, factor: int) -> Grid:
        if not self.subnormals:
            values[np.abs(multiples) < factor * np.finfo(self.dtype).smallest_normal] *= 0
        return values


@dataclass(frozen=True)
class FixedPoint:
    """Multiples of 2**-places, of at most 51 bits, so that float64 adds four of them exactly."""

    places: int
    rounding: np.ufunc = np.rint

    def rounded(self, values: ArrayLike) -> Grid:
        unit = 2.0**-self.places
        multiples: Grid = self.rounding(np.asarray(values, np.float64) / unit)
        return multiples * unit + 0.0  # which has no negative zero

    def mean(self, first: Grid, *others: Grid) -> Grid:
        return self.rounded(sum(others, first) * 0.25)


Arithmetic: TypeAlias = Floating | FixedPoint


def jacobi(grid: ArrayLike, steps: int, arithmetic: Arithmetic) -> Grid:
    """Each inner cell becomes (below + above + left + right) / 4, added in that order."""
    with np.errstate(all="ignore"):
        u = arithmetic.rounded(grid)
        following, height = u.copy(), max(1, _CHUNK // u.shape[1])
        for _ in range(steps):
            for top in range(0, len(u) - 2, height):
                band = u[top : top + height + 2]
                following[top + 1 : top + len(band) - 1, 1:-1] = arithmetic.mean(
                    band[2:, 1:-1], band[:-2, 1:-1], band[1:-1, :-2], band[1:-1, 2:]
                )
            u, following = following, u
    return u


def fixed_points(shape: tuple[int, int]) -> dict[str, Grid]:
    """Grids that a step leaves as they are, by their formulas."""
    i, j = np.indices(shape, dtype=np.float64)
    return {"1": np.ones(shape), "i": i, "j": j, "ij": i * j, "i² − j²": i * i - j * j}


def mode(shape: tuple[int, int], p: int, q: int) -> tuple[Grid, float]:
    """A product of sines with p and q half waves inside a ring of zeros, and what a step multiplies it by."""
    down, across = (np.pi * waves / (cells - 1) for waves, cells in zip((p, q), shape, strict=True))
    inner = np.outer(np.sin(down * np.arange(1, shape[0] - 1)), np.sin(across * np.arange(1, shape[1] - 1)))
    return np.pad(inner, 1), float(np.cos(down) + np.cos(across)) / 2
