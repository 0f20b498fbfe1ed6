"""Addition and subtraction."""

from tailrace.cores.formats import Float
from tailrace.cores.graph import word
from tailrace.cores.graph.bits import normalize, shifted_out
from tailrace.cores.operators.compare import is_smaller
from tailrace.cores.operators.rounding import round_to
from tailrace.cores.operators.unpacked import Unpacked, negative, where
from tailrace.cores.scaled import Scaled

# With exponents two or more apart, at most one leading bit cancels. One guard bit takes its place
# and one decides the rounding. With exponents closer than that, the two hold the sum exactly.
GUARD_BITS = 2


def add(a: Unpacked, b: Unpacked, out: Float | None = None) -> Unpacked:
    """Correctly rounded a + b, in a format no more precise than theirs. Opposite infinities give NaN."""
    swap = is_smaller(a, b)
    large, small = where(swap, b, a), where(swap, a, b)
    (large_significand, exponent), (small_significand, small_exponent) = large.as_stored(), small.as_stored()
    places = large_significand.places + GUARD_BITS
    addend = small_significand.units(places)

    # A zero is shifted out whole, and leaves no sticky bit.
    distance = (exponent - small_exponent).within(0, 2 * a.format.bias - 1)
    has_zero = a.is_zero | b.is_zero
    distance |= has_zero << addend.width.bit_length()
    aligned = word.join(addend >> distance, shifted_out(addend, distance) & ~has_zero, 1)

    subtracts = a.sign ^ b.sign
    total = word.add(large_significand.units(places + 1), aligned ^ -subtracts, subtracts)
    magnitude = Scaled(total[: places + 3], places + 1)
    is_inf = a.is_inf | b.is_inf
    # Without subnormals, rounding normalises the sum anyway, and its top bit then says whether it is zero.
    out, width = out or a.format, places + 3
    remains = magnitude.word.any() if out.subnormals else normalize(magnitude.word, width)[width - 1]
    cancels = ~is_inf & (a.is_zero & b.is_zero | ~remains)
    return round_to(
        out,
        magnitude,
        exponent,
        sign=large.sign & ~(subtracts & cancels),
        is_zero=a.is_zero & b.is_zero,
        is_inf=is_inf,
        is_nan=a.is_nan | b.is_nan | (a.is_inf & b.is_inf & subtracts),
    )


def subtract(a: Unpacked, b: Unpacked) -> Unpacked:
    """Correctly rounded a - b."""
    return add(a, negative(b))
