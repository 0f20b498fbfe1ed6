"""Reduce an angle to its quadrant and an offset, which keeps its relative accuracy however small."""

import math
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import mpmath

from tailrace.cores.formats import Float
from tailrace.cores.graph.bits import lookup
from tailrace.cores.graph.word import Word, clamp, select
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled, constant_product, places_for, truncated_product
from tailrace.cores.tables.chebyshev import exact

# Up to this exponent an angle is under half a quarter turn. Smaller ones are reduced as if they had
# it and scaled afterwards.
SMALL_EXPONENT = -2
# Up to this exponent, subtracting a multiple of π/2 is cheaper than multiplying by 2/π.
LARGEST_SUBTRACTED_EXPONENT = 30


class Reduced(NamedTuple):
    """|x| = quadrant quarter turns ± offset × 2^exponent units, modulo whole turns.

    The unit is a quarter turn or two radians. Either way the offset is below 1/2.
    """

    quadrant: Word
    is_before: Word
    offset: Scaled
    exponent: Word
    in_quarter_turns: bool


def reduce_angle(x: Unpacked, largest: int, error: float) -> Reduced:
    """For exponents up to `largest`, with that relative error in the offset."""
    significand, exponent = x.normalized()
    largest = max(largest, SMALL_EXPONENT)
    is_small = x.is_zero | (exponent < SMALL_EXPONENT)
    index = select(is_small, 0, exponent - SMALL_EXPONENT).within(0, largest - SMALL_EXPONENT)
    scale = clamp(exponent - SMALL_EXPONENT, min(exponent.least - SMALL_EXPONENT, 0), 0)
    error *= _closest_approach(x.format, largest)
    if largest > LARGEST_SUBTRACTED_EXPONENT:
        return Reduced(*_multiply(significand, index, _windows(x.format, largest), error), scale, True)
    angle = Scaled(significand.word << index, significand.places - SMALL_EXPONENT)
    return Reduced(*_subtract(angle, error * math.pi / 2), scale, False)


def _subtract(angle: Scaled, error: float) -> tuple[Word, Word, Scaled]:
    """Cody and Waite's method: estimate the quarter turns to 1/64, and subtract them in radians."""
    bits = places_for(error) + angle.word.width
    estimate = constant_product(angle.truncate(7), exact(lambda: 2 / mpmath.pi, bits), 2**-7)
    count = ((estimate.units(1) + 1) >> 1).within(0, round(angle.magnitude * 2 / math.pi + 2**-6))
    rest = angle - constant_product(Scaled(count, 0), exact(lambda: mpmath.pi / 2, bits), error / 2)
    places = max(rest.places, places_for(error / 2))
    word = rest.units(places).wrap(places + 1)
    is_before = word < 0
    return count[:2], is_before, Scaled((word ^ -is_before)[:places], places + 1)


def _multiply(
    significand: Scaled, index: Word, windows: list[Fraction], error: float
) -> tuple[Word, Word, Scaled]:
    """Payne and Hanek's method: multiply by only those bits of 2/π that matter at this exponent."""
    share = error / 3  # for the table, the product and the complement
    places = places_for(share) + significand.places
    entries = [round(window * 2**places) % (4 << places) for window in windows]
    turns = truncated_product(Scaled(significand.word, 0), Scaled(lookup(index, entries), places), share)
    is_before = turns.word[turns.places - 1]
    quadrant = (turns.word[turns.places : turns.places + 2] + is_before)[:2]
    return quadrant, is_before, Scaled(turns.complement(is_before).word[: turns.places - 1], turns.places)


@cache
def _windows(format: Float, largest: int) -> list[Fraction]:
    """For each exponent, the quarter turns in one unit of the significand's last place, modulo 4."""
    two_over_pi = exact(lambda: 2 / mpmath.pi, largest + 4 * format.precision + 64)
    exponents = range(SMALL_EXPONENT, largest + 1)
    windows = (two_over_pi * Fraction(2) ** (exponent - format.fraction_bits) % 4 for exponent in exponents)
    unit = 1 << 4 * format.precision + 64
    return [Fraction(round(window * unit), unit) for window in windows]


@cache
def _closest_approach(format: Float, largest: int) -> float:
    """How near, in quarter turns, such a number comes to a whole quarter turn other than zero.

    No significand does better than the best fraction whose denominator could be one.
    """
    distances = [Fraction(1, 8)]
    for window in _windows(format, largest)[-SMALL_EXPONENT:]:
        best = window.limit_denominator(1 << format.precision)
        distances.append(abs(window - best) * best.denominator)
    return float(min(distances))
