"""Sine and cosine. Both come from one reduced angle and one pair of tables, which a kernel shares."""

import math
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import mpmath

from tailrace.cores.formats import Float
from tailrace.cores.graph.bits import leading_zeros, lookup, normalize
from tailrace.cores.graph.word import Word, clamp, join, select
from tailrace.cores.operators.rounding import faithful_error, round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled, either, places_for, shifted, truncated_product
from tailrace.cores.tables.chebyshev import exact
from tailrace.cores.tables.uniform import approximate

# Up to this exponent an angle is under half a quarter turn. Smaller ones are reduced as if they had
# it and scaled afterwards, which keeps their relative accuracy.
SMALL_EXPONENT = -2


class Reduced(NamedTuple):
    """|x| = quadrant ± offset × 2^exponent quarter turns, modulo whole turns. The offset is below 1/2."""

    quadrant: Word
    is_before: Word
    offset: Scaled
    exponent: Word


def sin(x: Unpacked) -> Unpacked:
    """Faithful sin(x), for every finite x. An infinity gives NaN."""
    angle = _reduce(x)
    return _sine(x, angle, angle.quadrant, sign=x.sign, is_zero=x.is_zero)


def cos(x: Unpacked) -> Unpacked:
    """Faithful cos(x), for every finite x. An infinity gives NaN."""
    angle, never = _reduce(x), x.graph.word(0)
    return _sine(x, angle, angle.quadrant + 1, sign=never, is_zero=never)


def _sine(x: Unpacked, angle: Reduced, quadrant: Word, *, sign: Word, is_zero: Word) -> Unpacked:
    """The sine of the angle, moved to that quadrant."""
    # Shares of the error. Sine: 0.25 for the reduction, 0.13 for the significand's truncation, 0.06 for
    # the table's argument, 0.3 for the table and 0.2 for the product. Cosine: 0.05, 0.2 for the
    # argument and 0.7 for the table. The tables' values are at least √2 and √½.
    error = faithful_error(x.format)
    places, offset = places_for(error / 8), angle.offset
    argument = shifted(offset, angle.exponent, largest=0, places=places, is_zero=x.is_zero)
    width = offset.places - 1
    normalized = Scaled(normalize(offset.word, width)[: width - 1], width - 1).units(places)
    significand = Scaled(join(x.graph.word(1), normalized, places), places)
    ratio = approximate(_sine_ratio, argument, 0.3 * math.sqrt(2) * error).within(1.3, 1.7)
    sine = truncated_product(ratio, significand, 0.2 * math.sqrt(2) * error).within(1.2, 3.5)
    cosine = approximate(_cosine, argument, 0.7 * math.sqrt(0.5) * error).within(0.6, 1.1)
    is_odd = quadrant[0]
    return round_to(
        x.format,
        either(is_odd, cosine, sine),
        select(is_odd, 0, angle.exponent - leading_zeros(offset.word, width) - 2),
        sign=sign ^ quadrant[1] ^ (angle.is_before & ~is_odd),
        is_zero=is_zero,
        is_nan=x.is_nan | x.is_inf,
    )


def _sine_ratio(offset: Any) -> Any:
    return mpmath.sincpi(offset / 2) * mpmath.pi / 2


def _cosine(offset: Any) -> Any:
    return mpmath.cospi(offset / 2)


def _reduce(x: Unpacked) -> Reduced:
    """Payne and Hanek's method: multiply by only those bits of 2/π that matter at this exponent."""
    format = x.format
    significand, exponent = x.normalized()
    error = (
        faithful_error(format) * _closest_approach(format) / 12
    )  # for the table, the product and the complement
    window_places = places_for(error) + format.precision - 1
    windows = [round(window * 2**window_places) % (4 << window_places) for window in _windows(format)]
    is_small = x.is_zero | (exponent < SMALL_EXPONENT)
    index = select(is_small, 0, exponent - SMALL_EXPONENT).within(0, len(windows) - 1)
    turns = truncated_product(
        Scaled(significand.word, 0), Scaled(lookup(index, windows), window_places), error
    )
    is_before = turns.word[turns.places - 1]
    return Reduced(
        quadrant=(turns.word[turns.places : turns.places + 2] + is_before)[:2],
        is_before=is_before,
        offset=Scaled(turns.complement(is_before).word[: turns.places - 1], turns.places),
        exponent=clamp(exponent - SMALL_EXPONENT, min(exponent.least - SMALL_EXPONENT, 0), 0),
    )


@cache
def _windows(format: Float) -> list[Fraction]:
    """For each exponent, the quarter turns in one unit of the significand's last place, modulo 4."""
    two_over_pi = exact(lambda: 2 / mpmath.pi, format.bias + 4 * format.precision + 64)
    exponents = range(SMALL_EXPONENT, format.bias + 1)
    windows = (two_over_pi * Fraction(2) ** (exponent - format.fraction_bits) % 4 for exponent in exponents)
    unit = 1 << 4 * format.precision + 64
    return [Fraction(round(window * unit), unit) for window in windows]


@cache
def _closest_approach(format: Float) -> float:
    """How near any number of the format comes to a whole quarter turn other than zero.

    No significand does better than the best fraction whose denominator could be one.
    """
    distances = [Fraction(1, 8)]
    for window in _windows(format)[-SMALL_EXPONENT:]:
        best = window.limit_denominator(1 << format.precision)
        distances.append(abs(window - best) * best.denominator)
    return float(min(distances))
