"""A smooth function of a fixed-point argument, on equal segments chosen for least area."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.scaled import Scaled, places_for
from tailrace.cores.tables.chebyshev import Function, Segment, Series
from tailrace.cores.tables.horner import Polynomials

MOST_SEGMENTS = 4096
# Candidates are ranked on this many segments. The winner is then fitted and judged on all.
SAMPLED_SEGMENTS = 9


def approximate(function: Function, x: Scaled, error: float) -> Scaled:
    """function(x) within `error`, over the range of x.

    The function must be smooth between whole numbers, a little beyond that range too. Designs are
    remembered by function, so pass the same object each time.
    """
    grid, polynomials = _design(function, x.word.least, x.word.greatest, x.places, error)
    segment = (x.word >> grid.position_bits) - grid.numbers.start
    if not grid.position_bits:
        return polynomials.evaluate(segment, Scaled(x.word.graph.word(0), 0))
    from_centre = (x.word[: grid.position_bits] ^ 1 << grid.position_bits - 1).wrap(grid.position_bits)
    return polynomials.evaluate(segment, Scaled(from_centre, grid.position_bits - 1))


@dataclass(frozen=True)
class _Grid:
    """Segments of 2^position_bits consecutive arguments, numbered by the arguments' other bits."""

    numbers: range
    position_bits: int
    places: int

    def segment(self, number: int) -> Segment:
        length = Fraction(2) ** (self.position_bits - self.places)
        radius = length / 2 if self.position_bits else Fraction(0)
        return Segment(number * length + radius, radius)


@lru_cache(maxsize=256)
def _design(
    function: Function, least: int, greatest: int, places: int, error: float
) -> tuple[_Grid, Polynomials]:
    candidates = sorted(_candidates(function, least, greatest, places, error), key=lambda found: found[0])
    for _, grid, degree in candidates:
        series = Series.fit(function, [grid.segment(number) for number in grid.numbers], degree, error)
        if (polynomials := Polynomials(series, degree, error)).is_feasible:
            return grid, polynomials
    raise InputError(
        f"no table of up to {MOST_SEGMENTS} segments reaches {places_for(error)} bits; use a narrower format"
    )


def _candidates(
    function: Function, least: int, greatest: int, places: int, error: float
) -> Iterator[tuple[float, _Grid, int]]:
    """For each length of segment, the least degree that serves on a sample, with its area."""
    highest = 2 + math.ceil(places_for(error) / 9)
    for position_bits in range(min(max(places, 0), (greatest - least).bit_length()), -1, -1):
        grid = _Grid(range(least >> position_bits, (greatest >> position_bits) + 1), position_bits, places)
        if len(grid.numbers) > MOST_SEGMENTS:
            return
        sample = np.unique(np.linspace(0, len(grid.numbers) - 1, SAMPLED_SEGMENTS).astype(int))
        series = Series.fit(function, [grid.segment(grid.numbers[at]) for at in sample], highest, error)
        for degree in range(highest + 1):
            if (polynomials := Polynomials(series, degree, error)).is_feasible:
                yield polynomials.area(len(grid.numbers)), grid, degree
                break
