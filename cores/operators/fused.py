"""Sums and products that are neither normalised nor rounded in between.

The idea is Langhammer's, "Floating Point Datapath Synthesis for FPGAs". A value's exponent is that of its
largest term, whatever has cancelled, so 2^exponent is at most its *size*: the same expression with absolute
values. Each operation keeps `GUARD_BITS` more places than the format below that, and so errs by at most
half the format's epsilon times its size. Products leave out the partial products that cannot matter.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from tailrace.cores.formats import Fixed, Float
from tailrace.cores.graph import word
from tailrace.cores.graph.shifters import shift_pairs
from tailrace.cores.graph.word import Word, choose, join, select
from tailrace.cores.operators import convert, fixed
from tailrace.cores.operators.rounding import round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled, either, truncated_product

GUARD_BITS = 2
# A significand gains integer bits with each operation. Beyond this many, it is cheaper to normalise it.
MOST_INTEGER_BITS = 8


@dataclass(frozen=True, kw_only=True)
class Unnormalized:
    """±significand × 2^exponent. At most one flag is set, and then both are junk.

    The significand is not negative. It may also be zero without the flag, where terms have cancelled.
    """

    format: Float
    sign: Word
    significand: Scaled
    exponent: Word
    is_zero: Word
    is_inf: Word
    is_nan: Word

    @classmethod
    def of(cls, x: Unpacked | Unnormalized) -> Unnormalized:
        """An operand. Its exponent is unbounded even if it is normalised here."""
        if isinstance(x, Unnormalized):
            if x.significand.magnitude < 1 << MOST_INTEGER_BITS:
                return x
            wide = Float(max(x.format.exponent_bits, x.exponent.signed_width + 1), x.places)
            return replace(cls.of(replace(x, format=wide).rounded()), format=x.format)
        significand, exponent = x.normalized()
        flags = {"is_zero": x.is_zero, "is_inf": x.is_inf, "is_nan": x.is_nan}
        return cls(format=x.format, sign=x.sign, significand=significand, exponent=exponent, **flags)

    @property
    def places(self) -> int:
        """Of the result of an operation on it."""
        return self.format.fraction_bits + GUARD_BITS

    def as_stored(self) -> tuple[Scaled, Word]:
        """As `Unpacked.as_stored`."""
        return self.significand, self.exponent

    def rounded(self) -> Unpacked:
        """The nearest number of its format. Ties go away from zero."""
        return round_to(
            self.format,
            self.significand,
            self.exponent,
            sign=self.sign,
            is_zero=self.is_zero,
            is_inf=self.is_inf,
            is_nan=self.is_nan,
            ties_to_even=False,
        )


def from_fixed(x: Scaled, format: Float) -> Unpacked | Unnormalized:
    """A positive number whose range spans a few octaves at most needs no shifter."""
    x, graph = fixed.trimmed(x), x.word.graph
    leading = (
        x.word.least + (x.word.least >> 8)
    ).bit_length() - 1  # a table may dip just below a power of two
    if x.word.least <= 0 or x.word.width - leading > MOST_INTEGER_BITS // 2:
        return convert.to_float(x, format)
    no, significand = graph.word(0), Scaled(x.word, leading).truncate(format.fraction_bits + GUARD_BITS)
    exponent = graph.word(leading - x.places)
    return Unnormalized(
        format=format, sign=no, significand=significand, exponent=exponent, is_zero=no, is_inf=no, is_nan=no
    )


def to_fixed(x: Unnormalized, format: Fixed) -> Scaled:
    """Rounded once, as `convert.to_fixed` does."""
    if format.overflow == "saturate" and not x.significand.word.least:
        return convert.to_fixed(x.rounded(), format)  # a large exponent does not prove that it saturates
    return convert.to_fixed(x, format)


def multiply(a: Unnormalized, b: Unnormalized) -> Unnormalized:
    """a × b. Zero times infinity is NaN."""
    error, (x, y) = math.ldexp(1, -a.places), (a.significand, b.significand)
    product = truncated_product(x, y, error)
    least = math.ldexp(x.word.least * y.word.least, -x.places - y.places) - error
    is_nan = a.is_nan | b.is_nan | a.is_inf & _vanishes(b) | b.is_inf & _vanishes(a)
    return Unnormalized(
        format=a.format,
        sign=a.sign ^ b.sign,
        significand=product.within(max(least, 0), x.magnitude * y.magnitude + error),
        exponent=a.exponent + b.exponent,
        is_zero=(_vanishes(a) | _vanishes(b)) & ~is_nan,  # a truncated product of zero may not be zero
        is_inf=(a.is_inf | b.is_inf) & ~is_nan,
        is_nan=is_nan,
    )


def add(a: Unnormalized, b: Unnormalized) -> Unnormalized:
    """a + b. Opposite infinities give NaN."""
    difference, has_zero = a.exponent - b.exponent, a.is_zero | b.is_zero
    swap = ~b.is_zero & (a.is_zero | (difference < 0))
    # The complement of a negative difference is one short, so that operand starts one place lower.
    distance = (difference ^ -(difference < 0)).within(0, max(difference.greatest, ~difference.least, 0))
    options = [x.units(a.places) >> odd for x in (b.significand, a.significand.scale(-1)) for odd in (0, 1)]
    addend = choose(join(swap, distance[0], 1), options)
    aligned = shift_pairs(addend, distance >> 1 | has_zero << addend.width.bit_length()).word

    # Without a carry, a difference is rounded down as a sum is. With one, a near one is exact.
    subtracts, is_near = a.sign ^ b.sign, has_zero | (distance < GUARD_BITS)
    large = either(swap, b.significand, a.significand).units(a.places)
    total = word.add(aligned ^ -subtracts, large, subtracts & is_near)
    is_reversed = total < 0
    magnitude = word.add(total ^ -is_reversed, 0, is_reversed)
    is_nan, is_inf = a.is_nan | b.is_nan | a.is_inf & b.is_inf & subtracts, a.is_inf | b.is_inf
    return Unnormalized(
        format=a.format,
        sign=select(a.is_inf, a.sign, select(b.is_inf, b.sign, select(swap, b.sign, a.sign) ^ is_reversed)),
        significand=Scaled(magnitude.within(max(total.least, 0), total.greatest), a.places),
        exponent=select(swap, b.exponent, a.exponent),
        is_zero=a.is_zero & b.is_zero,
        is_inf=is_inf & ~is_nan,
        is_nan=is_nan,
    )


def subtract(a: Unnormalized, b: Unnormalized) -> Unnormalized:
    """a - b."""
    return add(a, negative(b))


def negative(x: Unnormalized) -> Unnormalized:
    """-x."""
    return replace(x, sign=~x.sign)


def absolute(x: Unnormalized) -> Unnormalized:
    """|x|."""
    return replace(x, sign=x.sign.graph.word(0))


def where(condition: Word, if_true: Unnormalized, if_false: Unnormalized) -> Unnormalized:
    """One of two numbers of the same format."""
    chosen = {
        name: select(condition, getattr(if_true, name), getattr(if_false, name))
        for name in ("sign", "exponent", "is_zero", "is_inf", "is_nan")
    }
    significand = either(condition, if_true.significand, if_false.significand)
    return Unnormalized(format=if_true.format, significand=significand, **chosen)


def _vanishes(x: Unnormalized) -> Word:
    return x.is_zero | ~x.is_inf & ~x.significand.word.any()
