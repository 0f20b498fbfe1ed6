"""Addition and subtraction."""

from tailrace.cores.formats import Float
from tailrace.cores.graph.bits import add_aligned
from tailrace.cores.graph.word import join, select
from tailrace.cores.operators.compare import is_smaller
from tailrace.cores.operators.rounding import round_to
from tailrace.cores.operators.unpacked import Unpacked, negative
from tailrace.cores.scaled import Scaled, either

# With exponents two or more apart, at most one leading bit cancels. One guard bit takes its place
# and one decides the rounding. With exponents closer than that, the two hold the sum exactly.
GUARD_BITS = 2


def add(a: Unpacked, b: Unpacked, out: Float | None = None) -> Unpacked:
    """Correctly rounded a + b, in a format no more precise than theirs. Opposite infinities give NaN."""
    swap = is_smaller(a, b)
    (a_significand, a_exponent), (b_significand, b_exponent) = a.as_stored(), b.as_stored()
    exponent, small_exponent = select(swap, b_exponent, a_exponent), select(swap, a_exponent, b_exponent)
    distance = (exponent - small_exponent).within(0, 2 * a.format.bias - 1)
    # The distance's lowest bit need not wait for the comparison.
    is_odd = (a_exponent + a.format.bias)[0] ^ (b_exponent + a.format.bias)[0]
    large, small = either(swap, b_significand, a_significand), either(swap, a_significand, b_significand)
    subtracts, has_zero = a.sign ^ b.sign, a.is_zero | b.is_zero
    total = add_aligned(
        large.word, small.word, join(distance >> 1, is_odd, 1), subtracts, has_zero, GUARD_BITS
    )
    places = large.places + GUARD_BITS
    is_empty = a.is_zero & b.is_zero
    return round_to(
        out or a.format,
        Scaled(total[: places + 3], places + 1),
        exponent,
        sign=select(swap, b.sign, a.sign) & ~(subtracts & is_empty),
        empty_sign=a.sign & b.sign,
        is_zero=is_empty,
        is_inf=a.is_inf | b.is_inf,
        is_nan=a.is_nan | b.is_nan | (a.is_inf & b.is_inf & subtracts),
    )


def subtract(a: Unpacked, b: Unpacked) -> Unpacked:
    """Correctly rounded a - b."""
    return add(a, negative(b))
