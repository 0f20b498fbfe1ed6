"""The hyperbolic tangent, and the normal distribution function."""

import math
from typing import Any

import mpmath

from tailrace.cores.graph.word import Word, select
from tailrace.cores.operators.exp import power_error, power_of_two
from tailrace.cores.operators.exp2 import reach
from tailrace.cores.operators.rounding import faithful_error, round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled, either, places_for, shifted, truncated_product
from tailrace.cores.tables.uniform import approximate


def tanh(x: Unpacked) -> Unpacked:
    """Faithful tanh(x): below 1 it is x times a table of tanh(x)/x, and from there on a table alone."""
    significand, exponent = x.normalized()
    # The table's value is at least 0.76, and its slope at most 0.42. Truncating the argument then
    # takes 0.07 of the error, the table 0.6 and the product 0.3.
    error = faithful_error(x.format)
    tail = math.ceil((x.format.precision + 1) * math.log(2) / 2)  # 1 - tanh(x) is below 2 exp(-2x)
    magnitude, in_tail = _magnitude(x, tail, places_for(error / 8))
    factor = approximate(_tanh_factor, magnitude.within(0, tail), 0.6 * 0.76 * error)
    is_small = (exponent < 0) & ~x.is_inf
    product = truncated_product(
        factor.within(0.6, 1.25), either(~is_small, 1, significand), 0.3 * 0.76 * error
    )
    return round_to(
        x.format,
        either(in_tail, 1, product.within(0.6, 2.5)),
        select(is_small, exponent, 0).within(min(exponent.least, 0), 0),
        sign=x.sign,
        is_zero=x.is_zero,
        is_nan=x.is_nan,
    )


def ndtr(x: Unpacked) -> Unpacked:
    """Faithful Φ(x) down its whole tail, as 2 to the power of a table of log₂ Φ(x)."""
    format = x.format
    # Φ(-x) is below exp(-x²/2)/2. It underflows to the left, and rounds to 1 to the right.
    left, right = (
        math.ceil(math.sqrt(2 * math.log(2) * (bits - 1))) for bits in (reach(format), format.precision)
    )
    slope = (left + 1) / math.log(2)
    places = places_for(power_error(format) / 4 / slope)
    magnitude, is_huge = _magnitude(x, max(left, right), places)
    is_zero = x.sign & (is_huge | (magnitude.units(0) >= left))
    is_one = ~x.sign & (is_huge | (magnitude.units(0) >= right))
    argument = magnitude.complement(x.sign).within(-left, right)
    logarithm = approximate(_log2_ndtr, argument, power_error(format) - math.ldexp(slope, -places))
    return power_of_two(format, either(is_one, 0, logarithm), is_zero=is_zero, is_nan=x.is_nan)


def _tanh_factor(x: Any) -> Any:
    return mpmath.tanh(x) / min(x, 1) if x else 1


def _log2_ndtr(x: Any) -> Any:
    return mpmath.log(mpmath.ncdf(x), 2)


def _magnitude(x: Unpacked, tail: int, places: int) -> tuple[Scaled, Word]:
    """|x| in fixed point, and whether it is in the tail, where that is junk."""
    significand, exponent = x.normalized()
    largest = (tail - 1).bit_length() - 1
    magnitude = shifted(significand, exponent, largest=largest, places=places, is_zero=x.is_zero)
    return magnitude, x.is_inf | ~x.is_zero & (exponent > largest) | (magnitude.units(0) >= tail)
