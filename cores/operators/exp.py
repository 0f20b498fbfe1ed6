"""The exponential, as 2^(x log₂e): a whole power of two times a table of 2^t on [0, 1)."""

import math
from functools import cache

import mpmath

from tailrace.cores.formats import Float
from tailrace.cores.graph.word import Operand
from tailrace.cores.operators.rounding import carry_over, round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled, constant_product, places_for, shifted
from tailrace.cores.tables.chebyshev import Function, exact
from tailrace.cores.tables.uniform import approximate

# The significand 2^t must be within half a unit in its last place. The table takes this share.
TABLE_SHARE = 0.6


def power_error(format: Float) -> float:
    """The error that `power_of_two` tolerates in its argument. The slope of 2^t is below 2 ln 2."""
    return (1 - TABLE_SHARE) * math.ldexp(1, -format.precision) / (2 * math.log(2)) * (1 - 2**-4)


def power_of_two(
    format: Float,
    y: Scaled,
    *,
    sign: Operand = 0,
    is_zero: Operand = 0,
    is_inf: Operand = 0,
    is_nan: Operand = 0,
) -> Unpacked:
    """Faithful ±2^y, for a y within `power_error` of the exact one."""
    # The table holds half a unit more, so truncating its value rounds it.
    raised = approximate(
        _raised_power(format.precision),
        Scaled(y.word[: y.places], y.places),
        TABLE_SHARE * 2.0**-format.precision,
    )
    significand, carry = carry_over(raised.units(format.fraction_bits), format.fraction_bits)
    return round_to(
        format, significand, y.units(0) + carry, sign=sign, is_zero=is_zero, is_inf=is_inf, is_nan=is_nan
    )


def exp(x: Unpacked) -> Unpacked:
    """Faithful e^x."""
    format = x.format
    significand, exponent = x.as_stored()
    # From 2^(largest + 1) on, the result overflows or underflows.
    reach = format.bias + 1 + format.fraction_bits * format.subnormals
    largest = min(math.ceil(math.log2(reach * math.log(2))) - 1, format.bias)
    # The shift and the complement each lose less than one unit, in opposite directions.
    places = places_for(power_error(format) / 2)
    product_error = math.ldexp(power_error(format) - 2.0**-places, -largest)
    log2_e = exact(lambda: 1 / mpmath.ln2, places + largest + 24)
    product = constant_product(significand, log2_e, product_error)
    y = shifted(product, exponent, largest=largest, places=places, is_zero=x.is_zero).complement(x.sign)
    is_huge = x.is_inf | ~x.is_zero & (exponent > largest)
    return power_of_two(format, y, is_zero=is_huge & x.sign, is_inf=is_huge & ~x.sign, is_nan=x.is_nan)


@cache
def _raised_power(precision: int) -> Function:
    return lambda t: mpmath.exp(t * mpmath.ln2) + mpmath.ldexp(1, -precision)
