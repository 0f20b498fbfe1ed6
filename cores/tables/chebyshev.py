"""Chebyshev series of a function on many segments, in exact integer arithmetic."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple, Self, TypeAlias

import mpmath
import numpy as np
from numpy.polynomial.chebyshev import poly2cheb
from numpy.typing import NDArray

from tailrace.cores.scaled import places_for

# From an mpmath number to another, at mpmath's working precision.
Function: TypeAlias = Callable[[Any], Any]

# Bits kept below the error that a series is fitted for, and allowed for above the binary point.
GUARD_BITS = 24
# Terms fitted beyond a polynomial's degree. Their size is the measure of its error.
EXTRA_TERMS = 3


class Segment(NamedTuple):
    """The arguments centre + radius × u, for u from -1 to 1."""

    centre: Fraction
    radius: Fraction


def exact(constant: Callable[[], Any], bits: int) -> Fraction:
    """An mpmath expression to at least that many significant bits."""
    with mpmath.workprec(bits + GUARD_BITS):
        value = mpmath.mpf(constant())
        exponent = bits - mpmath.frexp(value)[1]
        return int(mpmath.nint(mpmath.ldexp(value, exponent))) / Fraction(2) ** int(exponent)


@dataclass(frozen=True, eq=False)
class Series:
    """Σ terms[segment, k] × 2^-places × T_k(u). The terms are Python integers."""

    terms: NDArray[Any]
    places: int

    @classmethod
    def fit(cls, function: Function, segments: Sequence[Segment], degree: int, error: float) -> Self:
        """Interpolate at Chebyshev nodes, finely enough to judge any degree up to this at that error."""
        places = max(places_for(error), 0) + GUARD_BITS
        count = degree + 1 + EXTRA_TERMS
        with mpmath.workprec(places + 2 * GUARD_BITS):
            nodes, transform = _nodes_and_transform(count, mpmath.mp.prec)
            values = [
                [int(mpmath.ldexp(function(centre + radius * node), places)) for node in nodes]
                for centre, radius in (map(_mpf, segment) for segment in segments)
            ]
            return cls(np.array(values, dtype=object).dot(transform) >> mpmath.mp.prec, places)

    def magnitudes(self) -> NDArray[np.float64]:
        """The absolute value of each term."""
        return np.asarray(np.ldexp(np.abs(self.terms).astype(np.float64), -self.places))

    def errors(self, degree: int) -> NDArray[np.float64]:
        """Each segment's error when cut at that degree. The last term stands in for all beyond it."""
        tail = self.magnitudes()[:, degree + 1 :]
        return np.asarray(tail.sum(axis=1) + tail[:, -1] + math.ldexp(self.terms.shape[1], 2 - self.places))

    def powers(self, places: Sequence[int]) -> list[list[int]]:
        """For each power of u, each segment's coefficient, rounded to the given places.

        The lower powers make up for most of a higher one's rounding: see `rounding_gain`.
        """
        rest = self.terms[:, : len(places)].copy()
        columns = []
        for power in reversed(range(len(places))):
            gain = rounding_gain(power)
            unit = 1 << max(self.places - places[power], 0)
            rounded = (rest[:, power] * gain + unit // 2) // unit
            as_series = [round(weight * gain) for weight in poly2cheb([0] * power + [1])]
            rest[:, : power + 1] -= np.outer(rounded * unit, np.array(as_series, dtype=object)) // gain
            columns.append([int(entry) << max(places[power] - self.places, 0) for entry in rounded])
        return columns[::-1]


def rounding_gain(power: int) -> int:
    """T_k leads with this multiple of u^k, so an error in that coefficient counts so many times less."""
    return 1 << max(power - 1, 0)


def _mpf(value: Fraction) -> Any:
    return mpmath.mpf(value.numerator) / value.denominator


@cache
def _nodes_and_transform(count: int, bits: int) -> tuple[list[Any], NDArray[Any]]:
    angles = [mpmath.pi * (2 * node + 1) / (2 * count) for node in range(count)]
    weights = [
        [int(mpmath.ldexp(mpmath.cos(k * angle) * (2 if k else 1) / count, bits)) for k in range(count)]
        for angle in angles
    ]
    return [mpmath.cos(angle) for angle in angles], np.array(weights, dtype=object)
