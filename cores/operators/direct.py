"""Smooth functions of a fixed-point number, straight from one table, where its range is short enough."""

import math
from dataclasses import replace
from typing import NamedTuple

import mpmath

from tailrace.cores.formats import Fixed
from tailrace.cores.graph.word import clamp
from tailrace.cores.operators.fixed import fit
from tailrace.cores.scaled import Scaled
from tailrace.cores.tables.chebyshev import Function
from tailrace.cores.tables.uniform import approximate

# Beyond these, a floating-point operator between two casts is the smaller.
WIDEST_FORMAT = 32
LONGEST_RANGE = 32
MOST_INTEGER_BITS = 16


class Smooth(NamedTuple):
    """A function, and the limits that it approaches monotonically at -∞ and +∞, if it has any."""

    function: Function
    left: float = math.nan
    right: float = math.nan


SMOOTH = {
    "sin": Smooth(mpmath.sin),
    "cos": Smooth(mpmath.cos),
    "exp": Smooth(mpmath.exp, 0, math.inf),
    "exp2": Smooth(lambda x: mpmath.power(2, x), 0, math.inf),
    "expm1": Smooth(mpmath.expm1, -1, math.inf),
    "tanh": Smooth(mpmath.tanh, -1, 1),
    "erf": Smooth(mpmath.erf, -1, 1),
    "erfc": Smooth(mpmath.erfc, 2, 0),
    "ndtr": Smooth(mpmath.ncdf, 0, 1),
}


def tabulated(smooth: Smooth, x: Scaled, format: Fixed) -> Scaled | None:
    """The faithful result, saturated; or None if a table would not pay."""
    if format.width > WIDEST_FORMAT or format.integer_bits > MOST_INTEGER_BITS:
        return None
    places = max(format.fraction_bits, x.places)
    word = x.units(places)
    least = _settled(smooth.function, smooth.left, -1, format) << places
    greatest = _settled(smooth.function, smooth.right, 1, format) << places
    word = clamp(word, least, greatest)
    if word.greatest - word.least >= LONGEST_RANGE << places:
        return None
    # With 1/8 of the last place for settling, a limit is met exactly.
    value = approximate(smooth.function, Scaled(word, places), math.ldexp(0.37, -format.fraction_bits))
    half = Scaled(word.graph.word(1), format.fraction_bits + 1)
    return fit(value + half, replace(format, rounding="floor", overflow="saturate"))


def _settled(function: Function, limit: float, step: int, format: Fixed) -> int:
    """The first whole number in this direction from which the result stays the same."""
    ulp, ceiling = math.ldexp(1, -format.fraction_bits), math.ldexp(format.limits[1], -format.fraction_bits)
    with mpmath.workprec(2 * WIDEST_FORMAT):
        for x in range(0, step * LONGEST_RANGE, step):
            if abs(function(x) - limit) < ulp / 8 or (limit == math.inf and function(x) > ceiling):
                return x
    return step << MOST_INTEGER_BITS
