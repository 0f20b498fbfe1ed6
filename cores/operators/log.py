"""Logarithms. A short reciprocal r from a table leaves z = r × significand - 1 small and exact, so

    log x = exponent × log 2 - log r + z + z × w(z),    where w(z) = log(1 + z)/z - 1.

Next to x = 1 the first two terms vanish. There z is x - 1, and as a factor it is normalised, which
keeps the relative accuracy without making anything wider.
"""

import math
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import mpmath

from tailrace.cores.errors import InputError
from tailrace.cores.formats import FRACTION_BITS, Float
from tailrace.cores.graph.bits import lookup
from tailrace.cores.graph.word import Word, add, join, select
from tailrace.cores.operators import add as addition
from tailrace.cores.operators.rounding import cast, faithful_error, round_to
from tailrace.cores.operators.shifts import normalize_up_to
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
        ties_to_even=False,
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
        ties_to_even=False,
    )


def logarithm(x: Unpacked, base: int | None, error: float) -> Logarithm:
    """The logarithm of a finite |x| other than zero, within that relative error."""
    return _logarithm(x, None, base, error, 1)


def has_unit_magnitude(x: Unpacked) -> Word:
    """Whether it is 1 or -1."""
    return x.field.equals(x.format.bias) & ~x.fraction.any() & ~(x.is_zero | x.is_inf | x.is_nan)


def _logarithm(
    x: Unpacked, from_one: tuple[Scaled, Word] | None, base: int | None, error: float, share: float
) -> Logarithm:
    """Within that share of the error. For a rounded x, `from_one` is |x - 1|: significand and exponent."""
    significand, exponent = x.normalized()
    bits = _index_bits(error)
    index = significand.units(bits)[:bits]
    reciprocals, least, limit, leverage = _reciprocals(bits)
    shortfall = Scaled(lookup(index, [r - reciprocals[0] for r in reciprocals]), bits + 1)  # a bit narrower
    z = (significand - 1 + significand * shortfall).within(least, limit)
    is_high, is_negative = index[bits - 1], exponent < 0
    whole = add(exponent ^ -is_negative, 0, is_high ^ is_negative)  # |exponent + is_high|
    whole = whole.within(0, max(-exponent.least, exponent.greatest + 1))
    is_near = ~whole.any() & ~(index ^ -is_high)[:bits].any()
    if from_one:
        factor = either(is_near, from_one[0].scale(-bits - 1), z)
        scale, flips = select(is_near, from_one[1] + (bits + 1), 0), is_negative & ~is_near
    else:
        factor, count = _normalized_if(is_near, z, lowest=bits)
        scale, flips = -count, is_negative

    # No result is below `smallest`. What the roundings to `places` leave of its error goes to the product
    # (0.35) and to w (0.65), whose error is multiplied by the factor.
    unit = 1 / math.log(base or math.e)
    smallest = unit * 2.0 ** (-bits - 1) * (1 - 2.0 ** (-bits - 1))
    places = places_for(share * error * smallest / 7)
    is_factor_exact = not base and factor.places <= places
    spare = share * error - math.ldexp(0.5 if is_factor_exact else 1.5, -places) / smallest
    correction = _correction(z, base, 0.65 * spare * unit / leverage)
    log_two, log_e = (_log(number, base, places + 16) for number in (Fraction(2), None))
    offsets = [
        round(-_log(Fraction(reciprocal, 1 << bits + (at < 1 << bits - 1)), base, places + 8) * 2**places)
        for at, reciprocal in enumerate(reciprocals)
    ]
    linear = constant_product(factor, log_e, 2.0**-places) if base else factor.truncate(places)
    product = truncated_product(correction, factor, 0.35 * spare * smallest)
    rest = Scaled(lookup(index, offsets), places) + (linear + product)

    # With a whole part, the result is at least log(4/3), which leaves that part far more error.
    multiple = constant_product(Scaled(whole, 0), log_two, share * error * unit * (0.28 - z.magnitude))
    places = max(multiple.places, rest.places)
    total = Scaled(add(multiple.units(places), rest.units(places) ^ -flips, flips), places)
    greatest = (whole.greatest + 1) * float(log_two)
    return Logarithm(is_negative, total.within(smallest * (1 - error), greatest), scale)


def _normalized_if(condition: Word, z: Scaled, *, lowest: int) -> tuple[Scaled, Word]:
    """A signed z, shifted left as far as its width allows, and by how much. It has no ones below `lowest`."""
    width, sign = max(z.word.signed_width - 1, 1), z.word < 0
    limit, most = condition << 2 * width.bit_length(), max(width - lowest, 0)
    shifted, count = normalize_up_to(z.word[:width], width, limit, most=most, kept=width, sign=sign)
    return Scaled(join(-sign, shifted.word, width), z.places), count


def _index_bits(error: float) -> int:
    """How many bits of the significand choose its reciprocal."""
    return min(max(places_for(error) // 3, 2), 7)


@cache
def _reciprocals(bits: int) -> tuple[list[int], float, float, float]:
    """One for each index, with bits + 1 places; the range of z; and a bound on |z / log x|.

    The first is 1 and the last 1/2.
    """
    count = 1 << bits
    inner = [round(2 * count / (1 + (at + 0.5) / count)) for at in range(1, count - 1)]
    reciprocals = [2 * count, *inner, count]
    ends = [r * (count + at + end) / (2 * count**2) - 1 for at, r in enumerate(reciprocals) for end in (0, 1)]
    ratios = [1 + 0.5 / count]
    for at in range(1, count - 1):
        nearest = 1 + at / count if 2 * at < count else (1 + (at + 1) / count) / 2  # the x that is nearest 1
        ratios += [abs(z / math.log(nearest)) for z in ends[2 * at : 2 * at + 2]]
    return reciprocals, min(ends), max(ends), max(ratios)


def _correction(z: Scaled, base: int | None, error: float) -> Scaled:
    """w(z) in units of the base's logarithm. A quarter of the error goes to cutting z.

    In natural units its first term, -z/2, is only wiring, and the rest needs a shorter table.
    """
    slope = 0.5 / (1 + math.ldexp(z.word.least, -z.places)) ** 2 / math.log(base or math.e)
    argument = z.truncate(places_for(error / 4 / slope))
    if base:
        return approximate(_w(base), argument, 0.75 * error)
    # The rest's slope is below 2 |z|.
    rest = approximate(_beyond_linear, z.truncate(places_for(0.1 * error / z.magnitude / 2)), 0.65 * error)
    return rest - argument.scale(-1)


@cache
def _w(base: int | None) -> Function:
    return lambda z: (mpmath.log1p(z) / z - 1 if z else 0) / _natural(base)


def _beyond_linear(z: Any) -> Any:
    return _w(None)(z) + z / 2


def _log(number: Fraction | None, base: int | None, bits: int) -> Fraction:
    """The logarithm of a number, or of e."""
    return exact(lambda: _natural(number) / _natural(base), bits)


def _natural(number: Fraction | int | None) -> Any:
    return mpmath.log(mpmath.mpf(number.numerator) / number.denominator) if number else mpmath.mpf(1)
