"""A floating-point adder's two shifts, as multiplications by a power of two in one DSP each.

The power is a one-hot word on the multiplier's short port, which has room for 17 shifts. One multiplexer
before the long port adds a coarse shift, and so doubles that range.
"""

from tailrace.cores.families import Family
from tailrace.cores.graph.bits import lookup
from tailrace.cores.graph.dsp import SHIFTER
from tailrace.cores.graph.shifters import alternatives
from tailrace.cores.graph.word import Op, Word, add, choose, join, select

# A narrower shifter takes hardly more LUTs than its one-hot word would.
NARROWEST = 11
# The multiplier takes the low bits of a distance, and the multiplexer the one above them.
_FINE_BITS = 4
_FINE = 1 << _FINE_BITS
_GROUP = 4  # bits that are searched for a leading one together


def can_align(width: int, guard: int, family: Family) -> bool:
    """Whether an addend of that width fits a DSP, and a coarse shift leaves its sticky bit low enough."""
    return NARROWEST <= width < family.multiplier[0] and width + guard < 2 * _FINE - guard


def add_aligned(a: Word, b: Word, distance: Word, subtracts: Word, is_absent: Word, guard: int) -> Word:
    """See `bits.add_aligned`. The power of two carries the sign, and is zero for an absent addend."""
    farthest = b.width + guard  # from here on only the sticky bit is left
    coarse = max(farthest - _FINE, 0)
    bits = _FINE_BITS + (farthest + 2 > _FINE)
    # The distance, saturated at the last code but one. The last code stands for an absent addend.
    upper = select((distance >> bits).any() | is_absent, (1 << bits - 1) - 1, distance[1:bits])
    code = join(upper, is_absent | distance[0] & ~upper.equals((1 << bits - 1) - 1), 1)

    index, options = alternatives(b)
    moved = [x for option in options for x in (option, _jammed(option, coarse))]
    addend = choose(join(index, code[_FINE_BITS], 1), moved)
    longest = farthest - coarse
    shifts = [min(k, farthest) - coarse * (k >= _FINE) for k in range((1 << bits) - 1)]
    powers = [*(1 << longest - shift for shift in shifts), 0]
    power = lookup(join(subtracts, code, bits), [*powers, *(-x for x in powers)])
    return add(_jammed(_product(addend, power), longest - guard - 1), a << guard + 1)


def can_normalize(width: int, most_zeros: int, family: Family) -> bool:
    """Whether a word of that width fits a DSP, which need not see its top bit."""
    return NARROWEST <= most_zeros < 2 * _FINE and width - 1 <= family.multiplier[0]


def normalize(x: Word, width: int) -> tuple[Word, Word]:
    """The normalised word and its count of leading zeros."""
    is_far = ~(x >> width - _FINE).any() if width > _FINE else x.graph.word(0)
    near = select(is_far, (x << _FINE)[:width], x)
    top, is_empty, is_leading = (near << _FINE >> width)[:_FINE], x.graph.word(1), list[Word]()
    for start in reversed(range(0, _FINE, _GROUP)):
        group = top[start : start + _GROUP]
        is_leading += (is_empty & group[k] & ~(group >> k + 1).any() for k in reversed(range(_GROUP)))
        is_empty &= ~group.any()
    count = is_far
    for bit in reversed(range(_FINE_BITS)):
        count = join(count, _joined([x for k, x in enumerate(is_leading) if k >> bit & 1]).any(), 1)
    # Only the product's low bits are read, so the factor can be signed, which saves a bit of the port.
    shifted = _product(near.wrap(width - 1), _joined(is_leading))
    return join(~is_empty, shifted[: width - 1], width - 1), count


def _jammed(x: Word, places: int) -> Word:
    """x >> places, with every lost one gathered in its lowest bit."""
    return join(x >> places + 1, x[: places + 1].any(), 1)


def _joined(bits: list[Word]) -> Word:
    """The word with these bits, the lowest first."""
    word = bits[0].graph.word(0)
    for bit in reversed(bits):
        word = join(word, bit, 1)
    return word


def _product(a: Word, b: Word) -> Word:
    """In one DSP as it is, without the folding of `*`."""
    corners = [x * y for x in (a.least, a.greatest) for y in (b.least, b.greatest)]
    return a.graph.make(Op.MULTIPLY, (a, b), min(corners), max(corners), SHIFTER)
