"""Correctly rounded casts between any two formats."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING

from tailrace.cores.errors import InputError
from tailrace.cores.formats import FRACTION_BITS, Fixed, Float, Format
from tailrace.cores.graph.bits import shifted_out
from tailrace.cores.graph.word import Word, join, select
from tailrace.cores.operators import fixed, rounding
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled

if TYPE_CHECKING:
    from tailrace.cores.operators.fused import Unnormalized

_FINE_BITS = 4


def cast(x: Unpacked | Scaled, format: Format) -> Unpacked | Scaled:
    """x in that format."""
    if isinstance(format, Fixed):
        return fixed.fit(fixed.trimmed(x), format) if isinstance(x, Scaled) else to_fixed(x, format)
    return to_float(x, format) if isinstance(x, Scaled) else rounding.cast(x, format)


def to_float(x: Scaled, format: Float) -> Unpacked:
    """The nearest float. Zero is positive."""
    x = fixed.trimmed(x)
    return rounding.round_to(format, fixed.absolute(x), sign=x.word < 0, is_zero=~x.word.any())


def to_fixed(x: Unpacked | Unnormalized, format: Fixed) -> Scaled:
    """With the format's rounding and overflow. An infinity always saturates, and NaN gives zero."""
    significand, exponent = x.as_stored()
    wraps = format.overflow == "wrap"
    # Above this exponent, a number saturates, or wraps to zero.
    largest = format.integer_bits - 1 + (significand.places if wraps else -format.signed)
    largest = min(max(largest, 1 - x.format.bias), exponent.greatest)
    places = max(format.fraction_bits + 1, significand.places - largest)
    at_largest = significand.scale(largest).units(places)
    distance = (largest - exponent).within(0, max(largest - exponent.least, 0))
    is_void, is_huge = x.is_zero | x.is_nan, exponent > largest
    is_empty = is_void | is_huge & wraps
    if wraps:
        moved = _placed(at_largest, distance, is_empty)
        magnitude = join(moved, shifted_out(at_largest, distance) & ~is_empty, 1)
    else:
        magnitude = select(is_empty, 0, join(at_largest >> distance, shifted_out(at_largest, distance), 1))
    result = fixed.fit(fixed.negated_if(x.sign, Scaled(magnitude, places + 1)), format)
    return fixed.saturate_if(x.is_inf | ~is_void & is_huge & (not wraps), x.sign, result, format)


def _placed(x: Word, distance: Word, is_empty: Word) -> Word:
    """x >> distance, or zero, for a few bits at the top of a long word.

    After the shift's fine levels, at most three of them can reach any one place, so one LUT does the rest.
    """
    near, far = x >> distance[:_FINE_BITS], distance >> _FINE_BITS
    steps = range(min(far.greatest, x.width >> _FINE_BITS) + 1)
    return reduce(or_, (near >> (k << _FINE_BITS) & -(far.equals(k) & ~is_empty) for k in steps))


def enclosing_float(format: Fixed, operands: Iterable[Scaled]) -> Float:
    """A float that holds these operands and every value of the format.

    A result that is faithful in it stays faithful when it is cast to the format, however that rounds.
    """
    sizes = [(format.width - format.signed, format.fraction_bits)]
    sizes += [(max(-x.word.least - 1, x.word.greatest).bit_length(), x.places) for x in operands]
    precision = max(bits for bits, _ in sizes)
    bias = max(max(bits - places, places + 1) for bits, places in sizes)
    if precision - 1 > FRACTION_BITS[-1]:
        raise InputError(f"no function can be built in {format}; cast its argument to a narrower format")
    return Float(max(bias.bit_length() + 1, 3), max(precision - 1, 2))
