"""The one place where results are normalised and rounded, and where they overflow or underflow."""

import math

from tailrace.cores.formats import Float
from tailrace.cores.graph.bits import leading_zeros, normalize, shifted_out
from tailrace.cores.graph.word import Operand, Word, add, join, select
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled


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
) -> Unpacked:
    """±magnitude × 2^exponent, rounded to nearest even. NaN overrides infinity, and that zero.

    The magnitude's range says how far it may need normalising. To stand for an inexact value, its
    lowest bit must be a sticky one, two or more places below the last that is kept.
    """
    graph, magnitude = magnitude.word.graph, _shortened(magnitude, format.precision + 2)
    width = max(magnitude.word.width, format.precision + 2)
    padding = width - magnitude.word.width
    top_field = graph.word(exponent) + (magnitude.word.width - 1 - magnitude.places + format.bias)
    align = _align_subnormal if format.subnormals else _align_normal
    significand, field, is_empty = align(magnitude.word << padding, width, top_field)

    last = width - format.precision
    goes_up = significand[last - 1] & (significand[last] | significand[: last - 1].any())
    rounded = add(join(field, significand[last : width - 1], format.fraction_bits), 0, goes_up)
    field, fraction = rounded >> format.fraction_bits, rounded[: format.fraction_bits]

    is_nan, is_zero = graph.word(is_nan), is_zero | is_empty
    is_inf = ~is_nan & (is_inf | ~is_zero & (field > 2 * format.bias))
    underflows = ~rounded.any() if format.subnormals else field < 1
    return Unpacked(
        format=format,
        sign=graph.word(sign),
        field=field.within(0 if format.subnormals else 1, 2 * format.bias),
        fraction=fraction,
        is_zero=~is_nan & ~is_inf & (is_zero | underflows),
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


def _align_normal(word: Word, width: int, top_field: Word) -> tuple[Word, Word, Word]:
    """The word with its leading one on top, the exponent field to match, and whether it is zero."""
    significand = normalize(word, width)
    return significand, top_field - leading_zeros(word, width), ~significand[width - 1]


def _align_subnormal(word: Word, width: int, top_field: Word) -> tuple[Word, Word, Word]:
    """Likewise, but a number below the normal range is aligned to its bottom and has the field zero."""
    if top_field.least >= 1:  # as in a sum: it is enough to stop shifting left in time
        zeros = leading_zeros(word, width)
        is_normal = zeros < top_field
        distance = select(is_normal, zeros, top_field - 1).within(0, zeros.greatest)
        field = select(is_normal, top_field - zeros, 0).within(0, top_field.greatest)
        return (word << distance)[:width], field, ~word.any()
    significand, field, is_empty = _align_normal(word, width, top_field)
    is_normal = field >= 1
    distance = select(is_normal, 0, 1 - field).within(0, 1 - field.least)
    significand = significand >> distance | shifted_out(significand, distance)
    return significand, select(is_normal, field, 0).within(0, max(field.greatest, 0)), is_empty
