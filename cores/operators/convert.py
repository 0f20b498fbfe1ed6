"""Correctly rounded casts between any two formats."""

from collections.abc import Iterable

from tailrace.cores.errors import InputError
from tailrace.cores.formats import FRACTION_BITS, Fixed, Float, Format
from tailrace.cores.graph.bits import shifted_out
from tailrace.cores.graph.word import join, select
from tailrace.cores.operators import fixed, rounding
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled


def cast(x: Unpacked | Scaled, format: Format) -> Unpacked | Scaled:
    """x in that format."""
    if isinstance(format, Fixed):
        return fixed.fit(fixed.trimmed(x), format) if isinstance(x, Scaled) else to_fixed(x, format)
    return to_float(x, format) if isinstance(x, Scaled) else rounding.cast(x, format)


def to_float(x: Scaled, format: Float) -> Unpacked:
    """The nearest float. Zero is positive."""
    x = fixed.trimmed(x)
    return rounding.round_to(format, fixed.absolute(x), sign=x.word < 0, is_zero=~x.word.any())


def to_fixed(x: Unpacked, format: Fixed) -> Scaled:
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
    magnitude = join(at_largest >> distance, shifted_out(at_largest, distance), 1)
    magnitude = select(is_void | is_huge & wraps, 0, magnitude)
    result = fixed.fit(fixed.negated_if(x.sign, Scaled(magnitude, places + 1)), format)
    return fixed.saturate_if(x.is_inf | ~is_void & is_huge & (not wraps), x.sign, result, format)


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
