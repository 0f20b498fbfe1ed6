"""Comparisons, as in IEEE 754: a NaN is unordered, and the two zeros are equal."""

from tailrace.cores.graph.word import Word, join, select
from tailrace.cores.operators.unpacked import Unpacked


def is_smaller(a: Unpacked, b: Unpacked) -> Word:
    """|a| < |b|, provided that both are numbers."""
    return ~a.is_inf & ~b.is_zero & (a.is_zero | b.is_inf | (_fields(a) < _fields(b)))


def equal(a: Unpacked, b: Unpacked) -> Word:
    """a == b."""
    return _are_numbers(a, b) & (a.is_zero & b.is_zero | a.sign.equals(b.sign) & _same_magnitude(a, b))


def less(a: Unpacked, b: Unpacked) -> Word:
    """a < b."""
    is_larger = ~is_smaller(a, b) & ~_same_magnitude(a, b)
    is_less = select(a.is_negative, ~b.is_negative | is_larger, ~b.is_negative & is_smaller(a, b))
    return _are_numbers(a, b) & is_less


def less_equal(a: Unpacked, b: Unpacked) -> Word:
    """a <= b."""
    return _are_numbers(a, b) & ~less(b, a)


def _fields(x: Unpacked) -> Word:
    return join(x.field, x.fraction, x.format.fraction_bits)


def _are_numbers(a: Unpacked, b: Unpacked) -> Word:
    return ~a.is_nan & ~b.is_nan


def _same_magnitude(a: Unpacked, b: Unpacked) -> Word:
    same_kind = a.is_zero.equals(b.is_zero) & a.is_inf.equals(b.is_inf)
    return same_kind & (a.is_zero | a.is_inf | _fields(a).equals(_fields(b)))
