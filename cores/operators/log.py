"""Logarithms. A short reciprocal r from a table leaves z = r × significand - 1 small and exact, so

    log x = exponent × log 2 - log r + z + z × w(z),    where w(z) = log(1 + z)/z - 1.

Next to x = 1 the first two terms vanish. There the factor z is replaced by x - 1, normalised, which
keeps the relative accuracy without making anything wider.
"""

import math
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import mpmath

from tailrace.cores.errors import InputError
from tailrace.cores.formats import FRACTION_BITS, Float
from tailrace.cores.graph.bits import leading_zeros, lookup, normalize
from tailrace.cores.graph.word import Word, add, join, select
from tailrace.cores.operators import add as addition
from tailrace.cores.operators.rounding import cast, faithful_error, round_to
from tailrace.cores.operators.unpacked import Unpacked, constant
from tailrace.cores.scaled import Scaled, constant_product, either, places_for, truncated_product
from tailrace.cores.tables.chebyshev import Function, exact
from tailrace.cores.tables.uniform import approximate


class Logarithm(NamedTuple):
    """±magnitude × 2^exponent. It is junk for the logarithm of 1."""

    is_negative: Word
    magnitude: Scaled
    exponent: Word


def log(x: Unpacked, base: int | None = None) -> Unpacked:
    """Faithful logarithm, natural without a base. Either zero gives -∞, and a negative number NaN."""
    result = logarithm(x, base, faithful_error(x.format))
    return round_to(
        x.format,
        result.magnitude,
        result.exponent,
        sign=x.is_zero | ~x.is_inf & result.is_negative,
        is_zero=has_unit_magnitude(x),
        is_inf=x.is_zero | x.is_inf,
        is_nan=x.is_nan | x.is_negative,
    )


def log1p(x: Unpacked) -> Unpacked:
    """Faithful log(1 + x)."""
    format, error = x.format, faithful_error(x.format)
    # Rounding the sum takes 1/8 of the error of the least logarithm that depends on it directly.
    places = format.precision + _index_bits(error) + 4
    if places not in FRACTION_BITS:
        raise InputError(f"log1p cannot be built in {format}; use a narrower format")
    wide = Float(max(format.exponent_bits, (places + 2).bit_length() + 1), places)
    total = addition.add(cast(x, wide), constant(x.graph, 1, wide))
    result = _logarithm(total, x.normalized(), None, error, 7 / 8)
    return round_to(
        format,
        result.magnitude,
        result.exponent,
        sign=x.sign,
        is_zero=x.is_zero,
        is_inf=total.is_zero | x.is_inf,
        is_nan=x.is_nan | total.is_negative,
    )


def logarithm(x: Unpacked, base: int | None, error: float) -> Logarithm:
    """The logarithm of a finite |x| other than zero, within that relative error."""
    significand, _ = x.normalized()
    # Next to 1 only the fraction's low bits vary. Below 1 they count down from 2, in units half as large.
    width = max(significand.places - _index_bits(error), 0) + 1
    is_below = significand.word[significand.places - 1]
    distance = add(significand.word ^ -is_below, 0, is_below)[:width]
    normalized = Scaled(join(x.graph.word(1), normalize(distance, width)[: width - 1], width - 1), width - 1)
    exponent = width - 1 - significand.places - leading_zeros(distance, width) - is_below
    return _logarithm(x, (normalized, exponent), base, error, 1)


def has_unit_magnitude(x: Unpacked) -> Word:
    """Whether it is 1 or -1."""
    return x.field.equals(x.format.bias) & ~x.fraction.any() & ~(x.is_zero | x.is_inf | x.is_nan)


def _logarithm(
    x: Unpacked, from_one: tuple[Scaled, Word], base: int | None, error: float, share: float
) -> Logarithm:
    """Within that share of the error, given the significand and exponent of |x - 1| for an x next to 1."""
    significand, exponent = x.normalized()
    bits = _index_bits(error)
    index = significand.units(bits)[:bits]
    reciprocals, least, limit = _reciprocals(bits)
    z = (significand * Scaled(lookup(index, reciprocals), bits + 1) - 1).within(least, limit)
    is_high = index[bits - 1]
    whole = exponent + is_high
    is_near = ~whole.any() & ~(index ^ -is_high)[:bits].any()
    factor = either(is_near, from_one[0].scale(-bits - 1), z)

    # No result is below `smallest`, and the factor is at most twice that. Shares of its error: 0.4 for
    # the table, 0.13 for the table's argument, 0.25 for the product, and 0.2 for the four other terms.
    unit = 1 / math.log(base or math.e)
    smallest = unit * 2.0 ** (-bits - 1) * (1 - 2.0 ** (-bits - 1))
    allowed = share * error * smallest
    argument = z.truncate(places_for(0.13 * allowed * 2**bits / (unit * 0.5 / (1 + least) ** 2)))
    correction = approximate(_correction(base), argument, 0.4 * allowed * 2**bits)
    places = places_for(allowed / 20)
    log_two, log_e = (_log(number, base, places + 16) for number in (Fraction(2), None))
    offsets = [
        round(-_log(Fraction(reciprocal, 1 << bits + (at < 1 << bits - 1)), base, places + 8) * 2**places)
        for at, reciprocal in enumerate(reciprocals)
    ]
    total = (
        constant_product(Scaled(whole, 0), log_two, allowed / 20)
        + Scaled(lookup(index, offsets), places)
        + (constant_product(factor, log_e, allowed / 20) if base else factor.truncate(places))
        + truncated_product(correction, factor, allowed / 4)
    )
    is_negative = exponent < 0
    greatest = (max(-exponent.least, exponent.greatest) + 2) * float(log_two)
    return Logarithm(
        is_negative,
        total.complement(is_negative & ~is_near).within(smallest * (1 - error), greatest),
        select(is_near, from_one[1] + (bits + 1), 0),
    )


def _index_bits(error: float) -> int:
    """How many bits of the significand choose its reciprocal."""
    return min(max(places_for(error) // 3, 2), 7)


@cache
def _reciprocals(bits: int) -> tuple[list[int], float, float]:
    """One for each index, with bits + 1 places, and the range of z. The first is 1 and the last 1/2."""
    count = 1 << bits
    inner = [round(2 * count / (1 + (at + 0.5) / count)) for at in range(1, count - 1)]
    reciprocals = [2 * count, *inner, count]
    ends = [r * (count + at + end) / (2 * count**2) - 1 for at, r in enumerate(reciprocals) for end in (0, 1)]
    return reciprocals, min(ends), max(ends)


@cache
def _correction(base: int | None) -> Function:
    return lambda z: (mpmath.log1p(z) / z - 1 if z else 0) / _natural(base)


def _log(number: Fraction | None, base: int | None, bits: int) -> Fraction:
    """The logarithm of a number, or of e."""
    return exact(lambda: _natural(number) / _natural(base), bits)


def _natural(number: Fraction | int | None) -> Any:
    return mpmath.log(mpmath.mpf(number.numerator) / number.denominator) if number else mpmath.mpf(1)
