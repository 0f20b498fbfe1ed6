"""The one place where results are normalised and rounded, and where they overflow or underflow."""

import math
from typing import NamedTuple

from tailrace.cores.formats import Float
from tailrace.cores.graph.bits import leading_zeros, normalize
from tailrace.cores.graph.word import Operand, Word, add, join, select
from tailrace.cores.operators.shifts import normalize_up_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled


class _Rounded(NamedTuple):
    """The exponent field joined to the fraction, whether the magnitude was zero, and whether it is now."""

    fields: Word
    is_empty: Word
    vanishes: Word


def faithful_error(format: Float) -> float:
    """A relative error that is under half a unit in the last place, wherever in its binade a value lies."""
    return math.ldexp(1, -format.precision - 1)


def round_to(
    format: Float,
    magnitude: Scaled,
    exponent: Operand = 0,
    *,
    sign: Operand = 0,
    is_zero: Operand = 0,
    is_inf: Operand = 0,
    is_nan: Operand = 0,
    empty_sign: Word | None = None,
    most_zeros: int | None = None,
    ties_to_even: bool = True,
) -> Unpacked:
    """±magnitude × 2^exponent, rounded to nearest even. NaN overrides infinity, and that zero.

    The magnitude's range says how far it may need normalising. `most_zeros` promises less: with more leading
    zeros than that, the result is subnormal, and needs no further shift. To stand for an inexact value, the
    lowest bit must be a sticky one, two or more places below the last that is kept. `empty_sign` replaces
    `sign` where the magnitude is zero and `is_inf` is clear. An approximation can do without `ties_to_even`,
    and then needs no bit below the one that decides the rounding.
    """
    graph, magnitude = magnitude.word.graph, _shortened(magnitude, format.precision + 2)
    width = max(magnitude.word.width, format.precision + 2)
    word = magnitude.word << width - magnitude.word.width
    top_field = graph.word(exponent) + (magnitude.word.width - 1 - magnitude.places + format.bias)
    zeros = leading_zeros(word, width).greatest
    if format.subnormals and top_field.least - zeros < 1:
        zeros = zeros if most_zeros is None else most_zeros
        rounded = _round_subnormal(format, word, width, top_field, zeros, ties_to_even)
    else:
        rounded = _round_normal(format, word, width, top_field, ties_to_even)

    field, is_nan = rounded.fields >> format.fraction_bits, graph.word(is_nan)
    if empty_sign is not None:
        sign = select(rounded.is_empty & ~graph.word(is_inf), empty_sign, sign)
    is_zero |= rounded.vanishes
    is_inf = ~is_nan & (is_inf | ~is_zero & (field > 2 * format.bias))
    return Unpacked(
        format=format,
        sign=graph.word(sign),
        field=field.within(0 if format.subnormals else 1, 2 * format.bias),
        fraction=rounded.fields[: format.fraction_bits],
        is_zero=~is_nan & ~is_inf & is_zero,
        is_inf=is_inf,
        is_nan=is_nan,
    )


def cast(x: Unpacked, format: Float) -> Unpacked:
    """x in another format, correctly rounded."""
    if format == x.format:
        return x
    significand, exponent = x.as_stored()
    return round_to(
        format, significand, exponent, sign=x.sign, is_zero=x.is_zero, is_inf=x.is_inf, is_nan=x.is_nan
    )


def carry_over(significand: Word, places: int) -> tuple[Scaled, Word]:
    """A significand from 1 to 2 inclusive, as one below 2 and a carry. It needs no shifter."""
    below_two = join(significand.graph.word(1), significand[:places], places)
    return Scaled(below_two, places), significand[places + 1]


def _shortened(magnitude: Scaled, width: int) -> Scaled:
    """At least `width` significant bits, the last of them sticky, so that no shifter has to move more."""
    word = magnitude.word
    lowest = word.least.bit_length() - width
    if lowest <= 0:
        return magnitude
    return Scaled(join(word >> lowest + 1, word[: lowest + 1].any(), 1), magnitude.places - lowest)


def _round_normal(format: Float, word: Word, width: int, top_field: Word, ties_to_even: bool) -> _Rounded:
    """With an unbounded exponent. `top_field` is the exponent field that goes with the word's top bit."""
    significand, last = normalize(word, width), width - format.precision
    goes_up = significand[last - 1] & (significand[last] | significand[: last - 1].any() | (not ties_to_even))
    zeros = leading_zeros(word, width)
    ones = (1 << zeros.width) - 1  # a complement this short leaves the adder's upper bits without logic
    field = (top_field - ones + (zeros ^ ones)).within(top_field.least - zeros.greatest, top_field.greatest)
    fields = add(join(field, significand[last : width - 1], format.fraction_bits), 0, goes_up)
    is_empty = ~significand[width - 1]
    return _Rounded(fields, is_empty, is_empty | (fields >> format.fraction_bits < 1))


def _round_subnormal(
    format: Float, word: Word, width: int, top_field: Word, most_zeros: int, ties_to_even: bool
) -> _Rounded:
    """Likewise, but normalising stops at the least exponent.

    One shifter serves both ways: with zeros above the word, to stop early is to shift right. A word that
    needs more than `precision` of them is under half the least subnormal number.
    """
    headroom = min(max(1 - top_field.least, 0), format.precision)
    room = top_field + (headroom - 1)
    limit = room.within(0, max(room.greatest, 0))
    (significand, sticky), count = normalize_up_to(
        word, width + headroom, limit, most=headroom + most_zeros, kept=format.precision + 1
    )
    goes_up = significand[0] & (significand[1] | sticky | (not ties_to_even))
    # The leading one, if there is one, adds itself to the field.
    below_field = (limit - count).within(0, max(top_field.greatest - 1, 0))
    unrounded = join(below_field, significand[1 : format.precision], format.fraction_bits)
    fields = add(unrounded, significand[format.precision] << format.fraction_bits, goes_up)
    is_tiny = ~(significand >> 1).any()
    return _Rounded(fields, is_tiny & ~significand[0] & ~sticky, is_tiny & ~goes_up | (room < 0))
