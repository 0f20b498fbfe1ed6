"""The exponential's relatives: 2^x, as a whole power of two times a table on [0, 1), and e^x - 1."""

import math
from dataclasses import replace
from functools import cache
from typing import Any

import mpmath

from tailrace.cores.formats import Float
from tailrace.cores.graph.word import Operand, select
from tailrace.cores.operators.rounding import carry_over, faithful_error, round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled, constant_product, either, places_for, shifted, truncated_product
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
        format,
        significand,
        y.units(0) + carry,
        sign=sign,
        is_zero=is_zero,
        is_inf=is_inf,
        is_nan=is_nan,
        ties_to_even=False,
    )


def reach(format: Float) -> int:
    """From this magnitude of y on, 2^y overflows or underflows."""
    return format.bias + 1 + format.fraction_bits * format.subnormals


def exp2(x: Unpacked) -> Unpacked:
    """Faithful 2^x."""
    format = x.format
    significand, exponent = x.as_stored()
    largest = (reach(format) - 1).bit_length() - 1
    # The shift and the complement each lose up to one unit, in opposite directions.
    places = places_for(power_error(format))
    y = shifted(significand, exponent, largest=largest, places=places, is_zero=x.is_zero).complement(x.sign)
    is_huge = x.is_inf | ~x.is_zero & (exponent > largest)
    return power_of_two(format, y, is_zero=is_huge & x.sign, is_inf=is_huge & ~x.sign, is_nan=x.is_nan)


def whole_power(n: Scaled, format: Float) -> Unpacked:
    """2^n for a whole number n, which is only an exponent."""
    return round_to(format, Scaled(n.word.graph.word(1), 0), n.units(0))


def frexp(x: Unpacked) -> tuple[Unpacked, Scaled]:
    """A mantissa from 1/2 to 1, and a whole exponent. Zero, infinity and NaN stay, with exponent 0."""
    (significand, exponent), format = x.normalized(), x.format
    field, fraction = x.graph.word(format.bias - 1), significand.word[: format.fraction_bits]
    whole = select(x.is_zero | x.is_inf | x.is_nan, 0, exponent + 1)
    return replace(x, field=field, fraction=fraction), Scaled(whole, 0)


def expm1(x: Unpacked) -> Unpacked:
    """Faithful e^x - 1, as 2^n (1 + q) - 1. Here x log₂e = n + t, |t| <= 1/2, and q is t times a table.

    Below |x| = 1/4 the result is q itself, and t keeps its exponent apart.
    """
    format = x.format
    significand, exponent = x.normalized()
    # From 2^(largest + 1) on, the result overflows or rounds to -1.
    largest = math.ceil(math.log2(max(format.bias + 1, format.precision + 2) * math.log(2))) - 1
    # An error in q counts up to five times in the result. Shares of it: 0.25 for t, 0.3 for the table,
    # 0.25 for the product and 0.13 for the last shift.
    error = faithful_error(format) / 5
    places = places_for(error / 8)
    log2_e = exact(lambda: 1 / mpmath.ln2, places + largest + 24)
    product = constant_product(significand, log2_e, math.ldexp(error / 8, -largest))
    y = shifted(product, exponent, largest=largest, places=places).complement(x.sign)
    n, t = y.units(0) + y.word[places - 1], Scaled(y.word.wrap(places), places)
    is_small, is_huge = ~x.is_inf & (exponent < -2), x.is_inf | (exponent > largest)
    factor = either(is_small, product.scale(-3).truncate(places + 1), t)
    q = truncated_product(approximate(_growth, t, 0.6 * error), factor, error / 4)

    power, one = (q + 1).within(0.6, 1.5), Scaled(x.graph.word(1), 0)
    scale = select(x.sign, n, -n).within(-max(-n.least, n.greatest), 0)
    lesser = shifted(either(x.sign, power, one), scale, largest=0, places=places, is_zero=is_huge)
    return round_to(
        format,
        either(is_small, q, either(x.sign, one, power) - lesser).within(0.09, 1.7),
        select(is_small, exponent + 3, select(x.sign, 0, n)),
        sign=x.sign,
        is_zero=x.is_zero,
        is_inf=is_huge & ~x.sign & ~x.is_zero,
        is_nan=x.is_nan,
        ties_to_even=False,
    )


def _growth(t: Any) -> Any:
    return mpmath.expm1(t * mpmath.ln2) / t if t else +mpmath.ln2


@cache
def _raised_power(precision: int) -> Function:
    return lambda t: mpmath.exp(t * mpmath.ln2) + mpmath.ldexp(1, -precision)
