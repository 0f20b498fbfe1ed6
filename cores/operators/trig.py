"""Sine and cosine. Both come from one reduced angle and one pair of tables, which a kernel shares."""

import math
from functools import cache

import mpmath

from tailrace.cores.graph.bits import leading_zeros, normalize
from tailrace.cores.graph.word import join, select
from tailrace.cores.operators.quadrant import reduce_angle
from tailrace.cores.operators.rounding import faithful_error, round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled, either, places_for, shifted, truncated_product
from tailrace.cores.tables.chebyshev import Function
from tailrace.cores.tables.uniform import approximate


def sin(x: Unpacked, bound: float = math.inf) -> Unpacked:
    """Faithful sin(x) for every finite |x| up to `bound`. From the next power of two on it is NaN."""
    return _sine(x, bound, is_cosine=False)


def cos(x: Unpacked, bound: float = math.inf) -> Unpacked:
    """Faithful cos(x) for every finite |x| up to `bound`. From the next power of two on it is NaN."""
    return _sine(x, bound, is_cosine=True)


def _sine(x: Unpacked, bound: float, *, is_cosine: bool) -> Unpacked:
    # Shares of the error. Sine: 0.25 for the reduction, 0.13 for the significand's truncation, 0.09 for
    # the table's argument, 0.3 for the table and 0.2 for the product. Cosine: 0.05, 0.28 for the
    # argument and 0.65 for the table. The tables' values are at least √2 and 0.68.
    error, exponent = faithful_error(x.format), x.normalized()[1]
    largest = min(exponent.greatest, math.frexp(bound)[1] - 1) if bound < math.inf else exponent.greatest
    angle = reduce_angle(x, largest, error / 4)
    places, offset = places_for(error / 8), angle.offset
    sine_ratio, cosine_of, limit = _tables(angle.in_quarter_turns)
    argument = shifted(offset, angle.exponent, largest=0, places=places, is_zero=x.is_zero).within(0, limit)
    width = offset.places - 1
    normalized = Scaled(normalize(offset.word, width)[: width - 1], width - 1).units(places)
    significand = Scaled(join(x.graph.word(1), normalized, places), places)
    ratio = approximate(sine_ratio, argument, 0.3 * math.sqrt(2) * error).within(1.3, 2.1)
    sine = truncated_product(ratio, significand, 0.2 * math.sqrt(2) * error).within(1.2, 4.2)
    cosine = approximate(cosine_of, argument, 0.65 * 0.68 * error).within(0.6, 1.1)
    quadrant = angle.quadrant + is_cosine
    is_odd = quadrant[0]
    return round_to(
        x.format,
        either(is_odd, cosine, sine),
        select(is_odd, 0, angle.exponent - leading_zeros(offset.word, width) - 2),
        sign=x.sign & (not is_cosine) ^ quadrant[1] ^ (angle.is_before & ~is_odd),
        is_zero=x.is_zero & (not is_cosine),
        is_nan=x.is_nan | x.is_inf | ~x.is_zero & (exponent > largest),
        ties_to_even=False,
    )


@cache
def _tables(in_quarter_turns: bool) -> tuple[Function, Function, float]:
    """Sine over offset, and cosine, as functions of the offset; and the limit of that."""
    if in_quarter_turns:
        return lambda t: mpmath.sincpi(t / 2) * mpmath.pi / 2, lambda t: mpmath.cospi(t / 2), 0.5
    return lambda t: 2 * mpmath.sinc(2 * t), lambda t: mpmath.cos(2 * t), 13 / 32
