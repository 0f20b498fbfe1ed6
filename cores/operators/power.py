"""Constant powers with a half in the exponent, such as 1/√x."""

from functools import cache

import mpmath

from tailrace.cores.graph.word import join
from tailrace.cores.operators.rounding import faithful_error, round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled
from tailrace.cores.tables.chebyshev import Function
from tailrace.cores.tables.uniform import approximate


def half_power(x: Unpacked, halves: int) -> Unpacked:
    """Faithful x^(halves/2) for odd `halves`, from one table over two binades.

    Either zero gives +0 or +∞, as `pow` does. Every negative number gives NaN, as `sqrt` does.
    """
    significand, exponent = x.normalized()
    places = significand.places
    least, greatest = sorted((1.0, 2.0**halves))
    argument = Scaled(join(exponent[0], significand.word[:places], places), places)
    value = approximate(_half_power(halves), argument, 0.99 * faithful_error(x.format) * least)
    vanishes, diverges = (x.is_zero, x.is_inf) if halves > 0 else (x.is_inf, x.is_zero)
    return round_to(
        x.format,
        value.within(0.8 * least, 1.2 * greatest),
        (exponent >> 1) * halves,
        is_zero=vanishes,
        is_inf=diverges,
        is_nan=x.is_nan | x.is_negative,
    )


@cache
def _half_power(halves: int) -> Function:
    """Its argument is the fraction, plus one where the exponent is odd."""
    return lambda t: mpmath.sqrt(1 + t if t < 1 else 2 * t) ** halves
