"""The length and the angle of a point in the plane. Both start from its larger and smaller coordinate."""

import math
from typing import Any

import mpmath

from tailrace.cores.graph.bits import lookup
from tailrace.cores.graph.word import Word, join, select
from tailrace.cores.operators.compare import is_smaller
from tailrace.cores.operators.power import inverse
from tailrace.cores.operators.rounding import faithful_error, round_to
from tailrace.cores.operators.unpacked import Unpacked, where
from tailrace.cores.scaled import Scaled, either, places_for, shifted, truncated_product
from tailrace.cores.tables.chebyshev import exact
from tailrace.cores.tables.uniform import approximate


def hypot(a: Unpacked, b: Unpacked) -> Unpacked:
    """Faithful √(a² + b²), which overflows and underflows only if the result does. ∞ overrides NaN."""
    _, large, small = _ordered(a, b)
    (significand, exponent), (lesser, lesser_exponent) = large.normalized(), small.normalized()
    # The sum is at least 1, and half of its relative error reaches the root. Shares of the error:
    # 0.07 for the shift, 0.15 for each square, 0.07 for the table's argument and 0.55 for the table.
    error = faithful_error(a.format)
    places = places_for(error / 8)
    scale = _at_most_zero(lesser_exponent - exponent)
    lesser = shifted(lesser, scale, largest=0, places=places, is_zero=small.is_zero)
    squares = [truncated_product(x, x, 0.3 * error) for x in (significand, lesser)]
    # The table starts at 1, so a sum that rounding left just below that counts as 1.
    total = (squares[0] + squares[1]).truncate(places)
    is_high, is_low = total.units(0) >= 4, total.units(0) < 1
    argument = either(is_low, 1, either(is_high, total.scale(-2), total)).truncate(places).within(1, 4)
    is_inf = a.is_inf | b.is_inf
    return round_to(
        a.format,
        approximate(mpmath.sqrt, argument, 0.55 * error).within(0.8, 2.4),
        exponent + is_high,
        is_zero=large.is_zero,
        is_inf=is_inf,
        is_nan=~is_inf & (a.is_nan | b.is_nan),
        ties_to_even=False,
    )


def arctan2(y: Unpacked, x: Unpacked) -> Unpacked:
    """Faithful angle of the point (x, y), from -π to π. Zeros and infinities give what C99 says.

    It is a multiple of π/2, plus or minus q times a table of arctan(q)/q, where q is at most 1.
    """
    is_steep, large, small = _ordered(x, y)
    (divisor, divisor_exponent), (dividend, dividend_exponent) = large.normalized(), small.normalized()
    # The ratio is at least 1/2 and the table's value at least π/4. Shares of the error: 0.25 for the
    # reciprocal, 0.15 for each product, 0.25 for the table and 0.2 for the truncations and the constant.
    error = faithful_error(x.format)
    places = places_for(error / 24)
    ratio = truncated_product(inverse(divisor, 0.25 * error), dividend, 0.15 * 0.5 * error).within(0.4, 2.2)
    scale, vanishes = _at_most_zero(dividend_exponent - divisor_exponent), small.is_zero | large.is_inf
    q = shifted(ratio, scale, largest=0, places=places, is_zero=vanishes)
    # Rounding can take q just beyond 1, where the table ends.
    argument = Scaled((q.word | -q.word[places])[:places], places)
    slope = approximate(_arctan_factor, argument, 0.25 * math.pi / 4 * error).within(0.7, 1.1)
    # Next to the positive x axis the angle can be tiny, so it keeps its exponent apart.
    is_flat = ~is_steep & ~x.sign & ~small.is_inf
    factor = either(is_flat, ratio.truncate(places), q)
    angle = truncated_product(slope, factor, 0.15 * 0.5 * math.pi / 4 * error)

    pi = exact(lambda: mpmath.pi, places + 8)
    axes = [round(pi * eighths / 4 * 2**places) for eighths in (0, 4, 2, 2, 1, 3)]
    axis = Scaled(lookup(join(small.is_inf, join(is_steep, x.sign, 1), 2), axes), places)
    return round_to(
        x.format,
        (axis + angle.complement(is_steep ^ x.sign)).within(0.3, 3.6),
        select(is_flat, scale, 0),
        sign=y.sign,
        is_zero=is_flat & vanishes,
        is_nan=x.is_nan | y.is_nan,
        ties_to_even=False,
    )


def _ordered(a: Unpacked, b: Unpacked) -> tuple[Word, Unpacked, Unpacked]:
    """Whether b has the greater magnitude, then the greater and the lesser."""
    swap = is_smaller(a, b)
    return swap, where(swap, b, a), where(swap, a, b)


def _at_most_zero(exponent: Word) -> Word:
    return exponent.within(min(exponent.least, 0), 0)


def _arctan_factor(q: Any) -> Any:
    return mpmath.atan(q) / q if q else 1
