"""A floating-point number between operators, and its way to and from a bit pattern."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from tailrace.cores.formats import Float
from tailrace.cores.graph.bits import leading_zeros, normalize
from tailrace.cores.graph.word import Graph, Word, join, select
from tailrace.cores.scaled import Scaled


@dataclass(frozen=True, kw_only=True)
class Unpacked:
    """The IEEE 754 fields, and a flag for each kind of special value.

    At most one flag is set. With a flag set, `field` and `fraction` are junk, and so is the sign of
    a NaN: no operator spends logic on clearing them.
    """

    format: Float
    sign: Word
    field: Word  # the biased exponent; zero only in a subnormal number
    fraction: Word
    is_zero: Word
    is_inf: Word
    is_nan: Word

    @property
    def graph(self) -> Graph:
        """The graph that its words belong to."""
        return self.sign.graph

    @property
    def is_negative(self) -> Word:
        """Whether it is below zero, provided that it is a number."""
        return self.sign & ~self.is_zero

    def as_stored(self) -> tuple[Scaled, Word]:
        """The significand and unbiased exponent. A subnormal number's significand is below 1."""
        is_normal = self.field.any() | (not self.format.subnormals)
        places = self.format.fraction_bits
        significand = Scaled(join(is_normal, self.fraction, places), places)
        return significand, (self.field | ~is_normal).within(1, 2 * self.format.bias) - self.format.bias

    def normalized(self) -> tuple[Scaled, Word]:
        """The significand, in [1, 2), and the unbiased exponent."""
        significand, exponent = self.as_stored()
        fraction = normalize(significand.word, self.format.precision)[: self.format.fraction_bits]
        word = join(self.graph.word(1), fraction, self.format.fraction_bits)
        zeros = leading_zeros(significand.word, self.format.precision)
        return Scaled(word, significand.places), exponent - zeros


def unpack(bits: Word, format: Float) -> Unpacked:
    """Read a bit pattern."""
    fraction, field = bits[: format.fraction_bits], bits[format.fraction_bits : format.width - 1]
    is_special = field.equals(2 * format.bias + 1)
    return Unpacked(
        format=format,
        sign=bits[format.width - 1],
        field=field.within(0 if format.subnormals else 1, 2 * format.bias),
        fraction=fraction,
        is_zero=~field.any() & (~fraction.any() if format.subnormals else 1),
        is_inf=is_special & ~fraction.any(),
        is_nan=is_special & fraction.any(),
    )


def within(x: Unpacked, least: float, greatest: float) -> Unpacked:
    """The promise of a range. It rules out NaN if it is finite, and a minus sign if it is not below zero."""
    format, no = x.format, x.graph.word(0)
    ends = np.abs(format.decode(format.encode([least, greatest])))
    if not np.isfinite(ends).all():
        return x
    low, high = (int(format.encode(end)) >> format.fraction_bits for end in (ends.min(), ends.max()))
    has_zero = least <= 0 <= greatest or not ends.min()
    field = x.field.within(max(0 if has_zero else low, x.field.least), max(high, x.field.least))
    sign, is_zero = no if least >= 0 else x.sign, x.is_zero if has_zero else no
    return replace(x, sign=sign, field=field, is_zero=is_zero, is_inf=no, is_nan=no)


def constant(graph: Graph, value: float, format: Float) -> Unpacked:
    """The value, rounded to the format."""
    return unpack(graph.word(int(format.encode(value))), format)


def pack(x: Unpacked) -> Word:
    """The bit pattern. Every NaN becomes the positive quiet one."""
    format = x.format
    is_special = x.is_inf | x.is_nan
    field = select(is_special, 2 * format.bias + 1, select(x.is_zero, 0, x.field))
    fraction = select(is_special | x.is_zero, 0, x.fraction) | x.is_nan << format.fraction_bits - 1
    return join(join(x.sign & ~x.is_nan, field, format.exponent_bits), fraction, format.fraction_bits)


def where(condition: Word, if_true: Unpacked, if_false: Unpacked) -> Unpacked:
    """One of two numbers of the same format."""
    chosen = {
        name: select(condition, getattr(if_true, name), getattr(if_false, name))
        for name in ("sign", "field", "fraction", "is_zero", "is_inf", "is_nan")
    }
    # The fields of a constant zero or infinity are junk, so they need no multiplexer.
    for special, other in ((if_true, if_false), (if_false, if_true)):
        if (special.is_zero | special.is_inf | special.is_nan).constant:
            chosen |= {"field": other.field, "fraction": other.fraction}
    return Unpacked(format=if_true.format, **chosen)


def negative(x: Unpacked) -> Unpacked:
    """-x."""
    return replace(x, sign=~x.sign)


def absolute(x: Unpacked) -> Unpacked:
    """|x|."""
    return replace(x, sign=x.graph.word(0))


def copysign(x: Unpacked, y: Unpacked) -> Unpacked:
    """|x| with the sign of y. A NaN counts as positive."""
    return replace(x, sign=y.sign & ~y.is_nan)
