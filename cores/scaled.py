"""Real numbers as words with a binary point: the working type of function evaluation."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from tailrace.cores.graph.bits import lookup
from tailrace.cores.graph.cost import Span, tile
from tailrace.cores.graph.word import Word, add, select
from tailrace.cores.parts import ULTRASCALE_PLUS

# Choices that change a result's bits cannot depend on the part, so all are made for this family.
REFERENCE_FAMILY = ULTRASCALE_PLUS
_ROW_BITS = REFERENCE_FAMILY.multiplier[1] - 1
_DIGIT_BITS = REFERENCE_FAMILY.lut_inputs - 1


@dataclass(frozen=True)
class Scaled:
    """word × 2^-places. Sums and products are exact."""

    word: Word
    places: int

    @property
    def magnitude(self) -> float:
        """The greatest absolute value that it can take."""
        return math.ldexp(max(-self.word.least, self.word.greatest), -self.places)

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


def places_for(error: float) -> int:
    """The fewest places whose unit is at most `error`."""
    return 1 - math.frexp(error)[1]


def shifted(x: Scaled, exponent: Word, *, largest: int, places: int, is_zero: Word | int = 0) -> Scaled:
    """x × 2^exponent, rounded down to `places`, for unsigned x. It is junk above the `largest` exponent."""
    largest = min(largest, exponent.greatest)
    at_largest = x.scale(largest).units(places)
    distance = (largest - exponent).within(0, max(largest - exponent.least, 0))
    shifted_away = (1 << at_largest.width.bit_length()) - 1
    return Scaled(at_largest >> (distance | -x.word.graph.word(is_zero) & shifted_away), places)


def truncated_product(a: Scaled, b: Scaled, error: float) -> Scaled:
    """a × b within `error`, without the partial products that cannot matter.

    `a` is cut into rows of a DSP's height, and each row sees only as much of `b` as it needs.
    A quarter of the error goes to the tail of `a`, a quarter to the rows' low bits, and what
    those leave to the tails of `b`.
    """
    if not a.magnitude or not b.magnitude:
        return Scaled(a.word.graph.word(0), 0)
    spare = error
    if (kept := places_for(error / 4 / b.magnitude)) < a.places:
        a, spare = a.truncate(kept), spare - math.ldexp(b.magnitude, -kept)
    starts = [
        max(0, start) for start in range(a.word.width - a.word.signed - _ROW_BITS, -_ROW_BITS, -_ROW_BITS)
    ]
    starts = starts or [0]
    # A carry into every second adder centres the errors of rounding down.
    roundings = math.ceil(len(starts) / 2)
    places = places_for(error / 4 / roundings)
    spare -= math.ldexp(roundings, -places)
    total, rest = a.word.graph.word(0), a.word
    for number, start in enumerate(starts):
        row, rest = Scaled(rest >> start, a.places - start), rest[:start]
        factor = b
        if row.magnitude and (kept := places_for(spare / (len(starts) - number) / row.magnitude)) < b.places:
            factor, spare = b.truncate(kept), spare - math.ldexp(row.magnitude, -kept)
        total = add(total, (row * factor).units(places), number % 2)
    return Scaled(total, places)


def truncated_product_area(width: int) -> float:
    """Roughly what `truncated_product` costs when both factors matter to that many bits."""
    rows = (
        (Span(0, min(rest, _ROW_BITS), False), Span(0, rest, True)) for rest in range(width, 0, -_ROW_BITS)
    )
    return sum(tile(*row, REFERENCE_FAMILY).area for row in rows)


def constant_product(x: Scaled, constant: Fraction, error: float) -> Scaled:
    """x × constant within `error`, as a sum of rounded multiples: a small table for each digit of x."""
    starts = range(0, max(x.word.width, 1), _DIGIT_BITS)
    places = places_for(2 * error / len(starts))
    total = x.word.graph.word(0)
    for start in starts:
        width = min(_DIGIT_BITS, x.word.width - start)
        sign = 1 << width - 1 if x.word.signed and start == starts[-1] else 0
        weight = constant * Fraction(2) ** (start - x.places + places)
        multiples = [round(((digit ^ sign) - sign) * weight) for digit in range(1 << width)]
        total += lookup(x.word[start : start + width], multiples)
    return Scaled(total, places)


def _align(a: Scaled, b: Scaled | int) -> tuple[Word, Word, int]:
    b = b if isinstance(b, Scaled) else Scaled(a.word.graph.word(b), 0)
    places = max(a.places, b.places)
    return a.units(places), b.units(places), places
