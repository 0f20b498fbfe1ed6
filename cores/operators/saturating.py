"""What the functions that level off have in common: beyond some magnitude, in the tail, they are constant."""

import math

from tailrace.cores.graph.word import Word, select
from tailrace.cores.operators.rounding import faithful_error, round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled, either, places_for, shifted, truncated_product
from tailrace.cores.tables.chebyshev import Function
from tailrace.cores.tables.uniform import approximate

# A tail starts at a multiple of 2^-TAIL_PLACES, so that testing for it takes few bits.
TAIL_PLACES = 3


def odd_saturating(x: Unpacked, factor: Function, *, least: float, tail: float) -> Unpacked:
    """Faithful f(x), for an odd f that rounds to 1 in the tail. `factor` is f(x) / min(x, 1).

    The factor lies between `least`, which exceeds 0.75, and 1.2, and its slope is at most 0.43. Truncating
    its argument then takes 0.07 of the error, the table 0.6 and the product 0.3.
    """
    significand, exponent = x.normalized()
    error = faithful_error(x.format)
    magnitude, in_tail = magnitude_and_tail(x, tail, places_for(error / 8))
    value = approximate(factor, magnitude.within(0, tail), 0.6 * least * error)
    is_small = (exponent < 0) & ~x.is_inf
    product = truncated_product(
        value.within(0.6, 1.25), either(~is_small, 1, significand), 0.3 * least * error
    )
    return round_to(
        x.format,
        either(in_tail, 1, product.within(0.6, 2.5)),
        select(is_small, exponent, 0).within(min(exponent.least, 0), 0),
        sign=x.sign,
        is_zero=x.is_zero,
        is_nan=x.is_nan,
        ties_to_even=False,
    )


def magnitude_and_tail(x: Unpacked, tail: float, places: int) -> tuple[Scaled, Word]:
    """|x| in fixed point, and whether it is in the tail, where that is junk."""
    significand, exponent = x.normalized()
    largest = math.ceil(math.log2(tail)) - 1
    magnitude = shifted(significand, exponent, largest=largest, places=places, is_zero=x.is_zero)
    return magnitude, x.is_inf | ~x.is_zero & (exponent > largest) | reaches(magnitude, tail)


def reaches(magnitude: Scaled, tail: float) -> Word:
    """Whether it is in the tail that starts there."""
    return magnitude.units(TAIL_PLACES) >= round(math.ldexp(tail, TAIL_PLACES))
