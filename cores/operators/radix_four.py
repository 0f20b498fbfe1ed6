"""Quotients and roots of significands, two bits for each adder: SRT recurrences with digits from -2 to 2.

After each step, the result so far is within 2/3 of its last place. In units of the next place, what is
missing is then t = y / d with |t| <= 8/3, where y is the shifted remainder and d the divisor. Any digit
within 2/3 of t keeps that so. A digit of 1 may thus take over from 0 anywhere from |y| = d/3 to 2d/3, and
one of 2 from 4d/3 to 5d/3, which leaves room to decide on six bits of y and a rough d.

Remainders are not redundant. So the sign of each says exactly whether the result so far is too large, and
every pair of its bits is final one step after its digit.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tailrace.cores.graph.bits import lookup
from tailrace.cores.graph.word import Word, add, choose, join, select
from tailrace.cores.scaled import Scaled

# Leading bits of the fraction that give a rough divisor, and a first root with ROOT_PLACES.
DIVISOR_BITS, RADICAND_BITS, ROOT_PLACES = 3, 5, 4


class _Thresholds(NamedTuple):
    """The |y|, in quarters, from which the digit is 1 and from which it is 2."""

    one: Word
    two: Word


def quotient(dividend: Scaled, divisor: Scaled, places: int) -> tuple[Scaled, Word]:
    """dividend / divisor, rounded down to at least that many places, and whether that is inexact.

    The divisor and the quotient lie in [1, 2).
    """
    working = max(dividend.places, divisor.places, 2)
    y, d = dividend.units(working), divisor.units(working)
    size = 2.0**-DIVISOR_BITS
    ranges = [(1 + k * size, 1 + (k + 1) * size) for k in range(1 << DIVISOR_BITS)]
    thresholds = _thresholds(divisor.units(DIVISOR_BITS)[:DIVISOR_BITS], ranges)

    is_two = _at_least(y >> working - 2, thresholds.two)
    remainder = (y - select(is_two, d << 1, d)).wrap(working + 2)
    result, steps = y.graph.word(1), math.ceil(places / 2)
    for _ in range(steps):
        y = remainder << 2
        remainder, bits = _step(y, y >> working - 2, thresholds, d, d << 1, working + 2)
        result = join(result, bits, 2)
    return Scaled(result, 2 * steps), remainder.any()


def root(significand: Scaled, is_doubled: Word, places: int) -> tuple[Scaled, Word]:
    """√(significand × 2^is_doubled), likewise, for a significand in [1, 2) with no more places than that.

    A root r with the approximation s leaves the remainder (r - s)(r + s), so (r + s)/2 acts as the divisor.
    That is within a third of a last place of r.
    """
    size, unit = 2.0**-RADICAND_BITS, 2.0**-ROOT_PLACES
    ends = [
        (math.sqrt(factor * (1 + k * size)), math.sqrt(factor * (1 + (k + 1) * size)))
        for factor in (1, 2)
        for k in range(1 << RADICAND_BITS)
    ]
    firsts = [round((low + high) / 2 / unit) for low, high in ends]
    assert all(abs(end / unit - s) <= 2 / 3 for s, pair in zip(firsts, ends, strict=True) for end in pair)
    index = join(is_doubled, significand.units(RADICAND_BITS)[:RADICAND_BITS], RADICAND_BITS)
    thresholds = _thresholds(index, [(low - unit / 3, high + unit / 3) for low, high in ends])

    radicand = Scaled(significand.word << is_doubled, significand.places)
    known = ROOT_PLACES
    squares = lookup(index, [-s * s % (1 << known + 3) for s in firsts])
    remainder = (radicand.units(2 * known) + squares).wrap(known + 3)
    first = lookup(index, [s % (1 << known) for s in firsts]) - (remainder < 0)
    result = join(index.graph.word(1), first[:known], known)
    while known < places:
        # With s = result + is_over, a digit q takes q (8 s + q) from the remainder.
        is_over = remainder < 0
        once, twice = join(result, select(is_over, 7, 1), 3), join(result, select(is_over, 12, 4), 4)
        y = join(remainder, radicand.units(2 * known + 4)[:4], 4)
        remainder, bits = _step(y, remainder >> known - 3, thresholds, once, twice, known + 5)
        result, known = join(result, bits, 2), known + 2
    return Scaled(result, known), remainder.any()


def _thresholds(index: Word, divisors: Sequence[tuple[float, float]]) -> _Thresholds:
    """For a divisor within the range that the index picks."""
    ones, twos = ([math.ceil(4 * thirds * high / 3) for _, high in divisors] for thirds in (1, 4))
    for one, two, (low, _) in zip(ones, twos, divisors, strict=True):
        assert one in (2, 3) and 3 * one <= 4 * 2 * low and 3 * two <= 4 * 5 * low
    return _Thresholds(
        join(index.graph.word(1), lookup(index, [x - 2 for x in ones]), 1), lookup(index, twos)
    )


def _step(
    y: Word, quarters: Word, thresholds: _Thresholds, once: Word, twice: Word, width: int
) -> tuple[Word, Word]:
    """The next remainder, and the next two bits of the result. `quarters` is y, rounded down."""
    is_negative = y < 0
    magnitude = (quarters ^ -is_negative)[:5]
    is_two, is_one = _at_least(magnitude, thresholds.two), _at_least(magnitude[:4], thresholds.one)
    multiple = choose(join(is_two, is_one, 1), [0, once, twice, twice])
    remainder = add(y, multiple ^ -~is_negative, ~is_negative).wrap(width)
    # The digit less one if it took too much, modulo 4.
    is_odd, is_over = is_one & ~is_two, remainder < 0
    high = (is_two | is_odd & is_negative) ^ (is_over & ~is_odd)
    return remainder, join(high, is_odd ^ is_over, 1)


def _at_least(x: Word, y: Word) -> Word:
    """x >= y by gates, which for a few bits are smaller and faster than a carry chain."""
    holds = x.graph.word(1)
    for at in range(max(x.width, y.width)):
        holds = select(y[at], x[at] & holds, x[at] | holds)
    return holds
