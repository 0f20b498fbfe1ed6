"""The hyperbolic tangent, and the normal distribution function."""

import math
from typing import Any

import mpmath

from tailrace.cores.operators.exp2 import power_error, power_of_two, reach
from tailrace.cores.operators.saturating import magnitude_and_tail, odd_saturating, reaches
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import either, places_for
from tailrace.cores.tables.uniform import approximate


def tanh(x: Unpacked) -> Unpacked:
    """Faithful tanh(x): below 1 it is x times a table of tanh(x)/x, and from there on a table alone."""
    tail = math.ceil((x.format.precision + 1) * math.log(2) / 2)  # 1 - tanh(x) is below 2 exp(-2x)
    return odd_saturating(x, _tanh_factor, least=0.76, tail=tail)


def ndtr(x: Unpacked) -> Unpacked:
    """Faithful Φ(x) down its whole tail, as 2 to the power of a table of log₂ Φ(x)."""
    format = x.format
    # Φ(-x) is below exp(-x²/2)/2. It underflows to the left, and rounds to 1 to the right.
    left, right = (
        math.ceil(math.sqrt(2 * math.log(2) * (bits - 1))) for bits in (reach(format), format.precision)
    )
    slope = (left + 1) / math.log(2)
    places = places_for(power_error(format) / 4 / slope)
    magnitude, is_huge = magnitude_and_tail(x, max(left, right), places)
    is_zero = x.sign & (is_huge | reaches(magnitude, left))
    is_one = ~x.sign & (is_huge | reaches(magnitude, right))
    argument = magnitude.complement(x.sign).within(-left, right)
    logarithm = approximate(_log2_ndtr, argument, power_error(format) - math.ldexp(slope, -places))
    return power_of_two(format, either(is_one, 0, logarithm), is_zero=is_zero, is_nan=x.is_nan)


def _tanh_factor(x: Any) -> Any:
    return mpmath.tanh(x) / min(x, 1) if x else 1


def _log2_ndtr(x: Any) -> Any:
    return mpmath.log(mpmath.ncdf(x), 2)
