"""Floating-point remainders, for operands however far apart.

With significands m and n, and exponents that differ by d >= 0, the remainder is m × 2^d mod n in units
of n's last place. Long division takes an adder for each of the d steps, so for a long exponent 2^d mod n
is found first: from a table if n is constant, and otherwise by squaring.
"""

from dataclasses import replace

from tailrace.cores.graph.bits import lookup, shifted_out
from tailrace.cores.graph.word import Word, clamp, select
from tailrace.cores.operators import unpacked
from tailrace.cores.operators.integer import unsigned_divmod
from tailrace.cores.operators.rounding import round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled

# As in an adder: a guard, a round and a sticky bit.
GUARD_BITS = 3
# Beyond a shift of this many times the precision, a squaring saves more adders than it takes.
LONGEST_SHIFT = 3


def fmod(a: Unpacked, b: Unpacked) -> Unpacked:
    """The exact remainder that has the sign of a. It is NaN if a is infinite or b is zero."""
    return _remainder(a, b, a.sign)


def remainder(a: Unpacked, b: Unpacked) -> Unpacked:
    """Correctly rounded a % b, which has the sign of b. It is NaN if a is infinite or b is zero."""
    return _remainder(a, b, b.sign)


def _remainder(a: Unpacked, b: Unpacked, sign: Word) -> Unpacked:
    (dividend, a_exponent), (divisor, b_exponent) = a.normalized(), b.normalized()
    gap = a_exponent - b_exponent
    is_smaller = b.is_inf | (gap < 0)
    rest = _shifted_modulo(dividend.word, gap.within(0, max(gap.greatest, 0)), divisor.word)
    is_zero = a.is_zero | ~is_smaller & ~rest.any()
    is_nan = a.is_nan | b.is_nan | a.is_inf | b.is_zero
    # With the other sign than a's, the result is what the remainder lacks of |b|.
    flips = (sign ^ a.sign) & ~is_zero
    magnitude = Scaled(rest, divisor.places)
    if flips.constant != 0:
        guarded = dividend.word << GUARD_BITS
        distance = clamp(-gap, 0, guarded.width)
        aligned = guarded >> distance | shifted_out(guarded, distance)
        lack = (divisor.word << GUARD_BITS) - select(is_smaller, aligned, rest << GUARD_BITS)
        word = select(flips, lack.within(0, divisor.word.greatest << GUARD_BITS), rest << GUARD_BITS)
        magnitude = Scaled(word, divisor.places + GUARD_BITS)
    result = round_to(
        a.format, magnitude, b_exponent, sign=sign, is_zero=is_zero, is_inf=b.is_inf & flips, is_nan=is_nan
    )
    return unpacked.where(is_smaller & ~flips & ~is_nan, replace(a, sign=sign), result)


def _shifted_modulo(x: Word, distance: Word, modulus: Word) -> Word:
    """(x << distance) % modulus."""
    if modulus.constant is not None and modulus.constant.bit_count() == 1:
        bits = modulus.width - 1
        return select(distance < bits, x[:bits] << distance.within(0, bits - 1), 0)[:bits]
    if distance.greatest <= (1 if modulus.constant else LONGEST_SHIFT) * modulus.width:
        return unsigned_divmod(x << distance, modulus)[1]
    if modulus.constant is None:
        return unsigned_divmod(x * _power_of_two(distance, modulus), modulus)[1]
    powers = [pow(2, k, modulus.constant) for k in range(distance.greatest + 1)]
    return unsigned_divmod(x * lookup(distance, powers), modulus)[1]


def _power_of_two(exponent: Word, modulus: Word) -> Word:
    """2^exponent % modulus."""
    if exponent.greatest <= LONGEST_SHIFT * modulus.width:
        return unsigned_divmod(exponent.graph.word(1) << exponent, modulus)[1]
    root = _power_of_two(exponent >> 1, modulus)
    return unsigned_divmod(root * root << exponent[0], modulus)[1]
