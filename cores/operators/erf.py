"""The error function and its complement."""

import math
from typing import Any

import mpmath

from tailrace.cores.graph.word import Word, select
from tailrace.cores.operators.exp import power_error, power_of_two
from tailrace.cores.operators.rounding import faithful_error, round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled, either, places_for, shifted, truncated_product
from tailrace.cores.tables.uniform import approximate

# A tail starts at a multiple of 2^-TAIL_PLACES, so that testing for it takes few bits.
TAIL_PLACES = 3


def erf(x: Unpacked) -> Unpacked:
    """Faithful erf(x): below 1 it is x times a table of erf(x)/x, and from there on a table alone."""
    format = x.format
    significand, exponent = x.normalized()
    # The table's value is at least 0.84, and its slope at most 0.43. Truncating the argument then
    # takes 0.07 of the error, the table 0.6 and the product 0.3.
    error = faithful_error(format)
    tail = _tail_start(format.precision)
    magnitude, in_tail = _magnitude(x, tail, places_for(error / 8))
    factor = approximate(_erf_factor, magnitude.within(0, tail), 0.6 * 0.84 * error)
    is_small = (exponent < 0) & ~x.is_inf
    product = truncated_product(
        factor.within(0.7, 1.25), either(~is_small, 1, significand), 0.3 * 0.84 * error
    )
    return round_to(
        format,
        either(in_tail, 1, product.within(0.7, 2.5)),
        select(is_small, exponent, 0).within(exponent.least, 0),
        sign=x.sign,
        is_zero=x.is_zero,
        is_nan=x.is_nan,
    )


def erfc(x: Unpacked) -> Unpacked:
    """Faithful erfc(x) down its whole tail, as 2 to the power of a table of log₂ erfc(x)."""
    format = x.format
    left_tail = _tail_start(format.precision)  # where it rounds to 2
    right_tail = _tail_start(format.bias + format.fraction_bits * format.subnormals)  # where it underflows
    slope = (2 * right_tail + 1.5) / math.log(2)
    places = places_for(power_error(format) / 4 / slope)
    magnitude, is_huge = _magnitude(x, max(left_tail, right_tail), places)
    is_two = x.sign & (is_huge | _reaches(magnitude, left_tail))
    is_zero = ~x.sign & (is_huge | _reaches(magnitude, right_tail))
    argument = magnitude.complement(x.sign).within(-left_tail, right_tail)
    logarithm = approximate(_log2_erfc, argument, power_error(format) - math.ldexp(slope, -places))
    return power_of_two(format, either(is_two, 1, logarithm), is_zero=is_zero, is_nan=x.is_nan)


def _erf_factor(x: Any) -> Any:
    return mpmath.erf(x) / min(x, 1) if x else 2 / mpmath.sqrt(mpmath.pi)


def _log2_erfc(x: Any) -> Any:
    return mpmath.log(mpmath.erfc(x), 2)


def _tail_start(bits: int) -> float:
    """The first step from which erfc stays below 2^-bits. It is below exp(-x²) everywhere."""
    step = 2.0**-TAIL_PLACES
    start = math.ceil(math.sqrt(bits * math.log(2)) / step) * step
    while _log2_erfc(start - step) < -bits:
        start -= step
    return start


def _magnitude(x: Unpacked, tail: float, places: int) -> tuple[Scaled, Word]:
    """|x| in fixed point, and whether it is in the tail, where that is junk."""
    significand, exponent = x.normalized()
    largest = math.ceil(math.log2(tail)) - 1
    magnitude = shifted(significand, exponent, largest=largest, places=places, is_zero=x.is_zero)
    return magnitude, x.is_inf | ~x.is_zero & (exponent > largest) | _reaches(magnitude, tail)


def _reaches(magnitude: Scaled, tail: float) -> Word:
    return magnitude.units(TAIL_PLACES) >= round(math.ldexp(tail, TAIL_PLACES))
