"""The error function and its complement."""

import math
from typing import Any

import mpmath

from tailrace.cores.operators.exp2 import power_error, power_of_two
from tailrace.cores.operators.saturating import TAIL_PLACES, magnitude_and_tail, odd_saturating, reaches
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import either, places_for
from tailrace.cores.tables.uniform import approximate


def erf(x: Unpacked) -> Unpacked:
    """Faithful erf(x): below 1 it is x times a table of erf(x)/x, and from there on a table alone."""
    return odd_saturating(x, _erf_factor, least=0.84, tail=_tail_start(x.format.precision))


def erfc(x: Unpacked) -> Unpacked:
    """Faithful erfc(x) down its whole tail, as 2 to the power of a table of log₂ erfc(x)."""
    format = x.format
    left_tail = _tail_start(format.precision)  # where it rounds to 2
    right_tail = _tail_start(format.bias + format.fraction_bits * format.subnormals)  # where it underflows
    slope = (2 * right_tail + 1.5) / math.log(2)
    places = places_for(power_error(format) / 4 / slope)
    magnitude, is_huge = magnitude_and_tail(x, max(left_tail, right_tail), places)
    is_two = x.sign & (is_huge | reaches(magnitude, left_tail))
    is_zero = ~x.sign & (is_huge | reaches(magnitude, right_tail))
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
