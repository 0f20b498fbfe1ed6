"""Real numbers as words with a binary point: the working type of function evaluation."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from tailrace.cores.families import ULTRASCALE_PLUS
from tailrace.cores.graph.bits import digits, lookup
from tailrace.cores.graph.truncation import Factor, truncation
from tailrace.cores.graph.truncation import places_for as places_for
from tailrace.cores.graph.word import Word, add, select

# Choices that change a result's bits cannot depend on the part, so all are made for this family.
REFERENCE_FAMILY = ULTRASCALE_PLUS


@dataclass(frozen=True)
class Scaled:
    """word × 2^-places. Sums and products are exact."""

    word: Word
    places: int

    @property
    def magnitude(self) -> float:
        """The greatest absolute value that it can take."""
        return self.factor.magnitude

    @property
    def factor(self) -> Factor:
        """Its range, as a multiplier's cost depends on it."""
        return Factor(self.word.least, self.word.greatest, self.places)

    def units(self, places: int) -> Word:
        """The value in units of 2^-places, rounded down."""
        return self.word << places - self.places

    def truncate(self, places: int) -> Scaled:
        """Round down to at most that many places."""
        return self if places >= self.places else Scaled(self.units(places), places)

    def scale(self, exponent: int) -> Scaled:
        """Multiply by 2^exponent."""
        return Scaled(self.word, self.places - exponent)

    def within(self, least: float, limit: float) -> Scaled:
        """Promise that least <= value < limit whenever it matters."""
        unit = Fraction(2) ** self.places
        bounds = math.ceil(Fraction(least) * unit), math.ceil(Fraction(limit) * unit) - 1
        return Scaled(self.word.within(*bounds), self.places)

    def complement(self, condition: Word) -> Scaled:
        """Negate if the condition holds, without a carry: the result is then one unit too low."""
        return Scaled(self.word ^ -condition, self.places)

    def __add__(self, other: Scaled | int) -> Scaled:
        a, b, places = _align(self, other)
        return Scaled(a + b, places)

    def __sub__(self, other: Scaled | int) -> Scaled:
        a, b, places = _align(self, other)
        return Scaled(a - b, places)

    def __mul__(self, other: Scaled) -> Scaled:
        return Scaled(self.word * other.word, self.places + other.places)


def either(condition: Word, if_true: Scaled | int, if_false: Scaled) -> Scaled:
    """One of two values."""
    b, a, places = _align(if_false, if_true)
    return Scaled(select(condition, a, b), places)


def shifted(x: Scaled, exponent: Word, *, largest: int, places: int, is_zero: Word | int = 0) -> Scaled:
    """x × 2^exponent, rounded down to `places`, for unsigned x. It is junk above the `largest` exponent."""
    largest = min(largest, exponent.greatest)
    at_largest = x.scale(largest).units(places)
    distance = (largest - exponent).within(0, max(largest - exponent.least, 0))
    shifted_away = x.word.graph.word(is_zero) << at_largest.width.bit_length()
    return Scaled(at_largest >> (distance | shifted_away), places)


def truncated_product(a: Scaled, b: Scaled, error: float) -> Scaled:
    """a × b within `error`, without the partial products that cannot matter."""
    if not a.magnitude or not b.magnitude:
        return Scaled(a.word.graph.word(0), 0)
    plan = truncation(a.factor, b.factor, error, REFERENCE_FAMILY)
    rest, other = (b, a) if plan.cuts_second else (a, b)
    terms = []
    for places, other_places in plan.rows:
        terms.append((rest.truncate(places) * other.truncate(other_places)).units(plan.places))
        rest = Scaled(rest.word[: rest.places - places], rest.places)
    total = terms.pop()
    for number, term in enumerate(reversed(terms), 1):  # the smallest first, which keeps the adders short
        total = add(term, total, number % 2)
    return Scaled(total, plan.places)


def constant_product(x: Scaled, constant: Fraction, error: float) -> Scaled:
    """x × constant within `error`, as a sum of rounded multiples: a small table for each digit of x."""
    parts = digits(x.word, REFERENCE_FAMILY.lut_inputs, REFERENCE_FAMILY.lut_inputs - 1)
    places = places_for(2 * error / len(parts))
    total = x.word.graph.word(0)
    for start, index, values in parts:
        weight = constant * Fraction(2) ** (start - x.places + places)
        total += lookup(index, [round(value * weight) for value in values])
    return Scaled(total, places)


def _align(a: Scaled, b: Scaled | int) -> tuple[Word, Word, int]:
    b = b if isinstance(b, Scaled) else Scaled(a.word.graph.word(b), 0)
    places = max(a.places, b.places)
    return a.units(places), b.units(places), places
