"""Shifts by a run-time distance, as levels of four-way multiplexers: one LUT for each bit of each level."""

from collections.abc import Iterator
from typing import NamedTuple

from tailrace.cores.graph.word import Op, Word, add, choose, join, select

# A shifter's level is a multiplexer of four: two bits of the distance.
LEVEL_BITS = 2


class Shifted(NamedTuple):
    """The bits that are kept, and whether a one was lost below them."""

    word: Word
    sticky: Word


def shift_left(x: Word, distance: Word, width: int) -> Word:
    """The low `width` bits of x << distance."""
    for start, digit in _levels(_saturate(distance, width)):
        x = choose(digit, [(x << (count << start))[:width] for count in range(1 << digit.width)])
    return x


def shift_right(x: Word, distance: Word) -> Shifted:
    """x >> distance."""
    lost = x.graph.word(0)
    for start, digit in _levels(_saturate(distance, x.width)):
        counts = [count << start for count in range(1 << digit.width)]
        dropped = [x.graph.word(0)]
        for count in counts[:-1]:
            dropped.append(dropped[-1] | x[count : count + (1 << start)].any())
        lost |= choose(digit, dropped)
        x = choose(digit, [x >> count for count in counts])
    return Shifted(x, lost)


def shift_pairs(x: Word, pairs: Word) -> Shifted:
    """x >> 2 × pairs. The coarsest level is last, since it leaves room in its LUTs for what follows."""
    bits = min(((x.width + 1) // 2).bit_length(), pairs.width)
    # A few bits may outlast the greatest shift of whole levels. They alone then pass through another.
    tail_width = x.width - 2 * ((1 << bits - 1) - 1) if bits % 2 and bits > 1 else x.width
    has_tail = 3 * tail_width < x.width
    bits -= has_tail
    is_beyond, sticky = (pairs >> bits).any(), x.graph.word(0)
    near = select(is_beyond, (1 << bits) - 1, pairs[:bits])
    for start in range(0, bits, 2):
        digit, step = near[start : start + 2], 2 << start
        lost = [x.graph.word(0)]
        for count in range((1 << digit.width) - 1):
            lost.append(lost[-1] | x[count * step : (count + 1) * step].any())
        sticky |= choose(digit, lost)
        x = choose(digit, [x >> count * step for count in range(len(lost))])
    if has_tail:
        tail = shift_pairs(x[:tail_width] >> 2, join((pairs >> bits + 1).any(), pairs[:bits], bits))
        sticky |= is_beyond & (x[:2].any() | tail.sticky)
        x = join(x >> tail_width, select(is_beyond, tail.word, x[:tail_width]), tail_width)
    return Shifted(x, sticky)


def add_aligned(a: Word, b: Word, distance: Word, subtracts: Word, is_absent: Word, guard: int) -> Word:
    """See `bits.add_aligned`."""
    index, options = alternatives(b)
    halved = [option << guard >> odd for option in options for odd in (0, 1)]
    addend = choose(join(index, distance[0], 1), halved)
    shifted, sticky = shift_pairs(addend, distance >> 1 | is_absent << addend.width.bit_length())
    aligned = join(shifted, sticky & ~is_absent, 1)
    # The other operand comes second, so that a multiplexer before it can share the adder's LUTs.
    return add(aligned ^ -subtracts, a << guard + 1, subtracts)


def normalize(x: Word, width: int, most_zeros: int) -> tuple[Word, Word]:
    """The normalised word and its count of leading zeros, found a digit at a time."""
    count = x.graph.word(0)
    for start in reversed(range(0, most_zeros.bit_length(), LEVEL_BITS)):
        size = 1 << start
        digits = min(1 << LEVEL_BITS, (most_zeros >> start) + 1)
        # Whether the first, second and third group of `size` bits are empty, as far as the digit can go.
        empty = [~(x << 4 * size)[width + (3 - k) * size : width + (4 - k) * size].any() for k in range(3)]
        first, second, third = (flag if k + 1 < digits else x.graph.word(0) for k, flag in enumerate(empty))
        digit = join(first & second, first & (~second | third), 1)
        x = choose(digit, [(x << k * size)[:width] for k in range(digits)])
        count = join(count, digit, LEVEL_BITS)
    return x, count


def alternatives(x: Word) -> tuple[Word, list[Word]]:
    """An index and the words that it chooses x from. A choice of two can share a level with a shift."""
    if x.op is Op.CHOOSE and x.operands[0].is_bit:
        return x.operands[0], list(x.operands[1:])
    return x.graph.word(0), [x]


def _saturate(distance: Word, width: int) -> Word:
    """A distance with no more bits than it takes to shift a whole word away."""
    bits = width.bit_length()
    spare = ((1 << bits) - width).bit_length() - 1  # with the bits above these set, it is far enough
    high = select((distance >> bits).any(), (1 << bits - spare) - 1, distance[spare:bits])
    return join(high, distance[:spare], spare)


def _levels(distance: Word) -> Iterator[tuple[int, Word]]:
    """Each level's lowest bit and its digit of the distance, the finest first.

    The coarsest level has the fewest inputs, which leaves room in its LUTs for the logic that follows.
    """
    for start in range(0, distance.width, LEVEL_BITS):
        yield start, distance[start : start + LEVEL_BITS]
