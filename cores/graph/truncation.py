"""Which partial products a multiplier may leave out, for the least area within an error.

One factor is cut into rows of a DSP's height, and each row sees only as much of the other as it
needs. Three things share the error: the tail of the first factor, the tail of the second in each
row, and the rows' low bits. A bit more or less can cost a DSP, so the shares are searched.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise, product
from typing import NamedTuple

from tailrace.cores.families import Family
from tailrace.cores.graph.cost import Span, tile
from tailrace.cores.graph.word import width_of


class Factor(NamedTuple):
    """A number from least × 2^-places to greatest × 2^-places."""

    least: int
    greatest: int
    places: int

    @property
    def magnitude(self) -> float:
        """The greatest absolute value that it can take."""
        return math.ldexp(max(-self.least, self.greatest), -self.places)

    @property
    def span(self) -> Span:
        """All its bits."""
        return Span(0, width_of(self.least, self.greatest), self.least < 0)

    def truncate(self, places: int) -> "Factor":
        """Rounded down to at most that many places."""
        lost = max(self.places - places, 0)
        return Factor(self.least >> lost, self.greatest >> lost, self.places - lost)


class Row(NamedTuple):
    """The bits of the cut factor below the row above, down to `places`, times the other to `other_places`."""

    places: int
    other_places: int


class Truncation(NamedTuple):
    """Rows, the highest first, whose products are rounded down to `places` and added."""

    area: float
    places: int
    cuts_second: bool
    rows: tuple[Row, ...]


def places_for(error: float) -> int:
    """The fewest places whose unit is at most `error`."""
    return 1 - math.frexp(error)[1]


@lru_cache(maxsize=4096)
def truncation(a: Factor, b: Factor, error: float, family: Family) -> Truncation:
    """The cheapest way to a × b within `error`. Neither factor is always zero."""
    return min([*_truncations(a, b, error, family, False), *_truncations(b, a, error, family, True)])


def _truncations(
    whole: Factor, other: Factor, error: float, family: Family, cuts_second: bool
) -> Iterator[Truncation]:
    for (cut, tail_error), guard_bits in product(_tails(whole, other.magnitude, error, 4), range(3)):
        rows = _rows(cut, family.multiplier[1] - 1)
        roundings = math.ceil(len(rows) / 2)  # a carry into every second adder centres them
        places = places_for(error / roundings) + guard_bits
        spare = error - tail_error - math.ldexp(roundings, -places)
        adders = sum(max(places - places_for(row.magnitude * other.magnitude), 0) for row in rows[:-1])
        rounded = max(places - places_for(whole.magnitude * other.magnitude), 0)  # what the next step reads
        # For each area that the rows so far can have, the most error that they leave.
        front: list[tuple[float, float, tuple[Row, ...]]] = [(adders + rounded / 2, 0.0, ())]
        for row in rows:
            choices = [
                (tile(row.span, kept.span, family).area, lost, Row(row.places, kept.places))
                for kept, lost in _tails(other, row.magnitude, error, 3 + len(rows).bit_length())
            ]
            extended = sorted(
                (area + more, used + lost, (*chosen, choice))
                for area, used, chosen in front
                for more, lost, choice in choices
                if used + lost <= spare
            )
            front = []
            for option in extended:
                if not front or option[1] < front[-1][1]:
                    front.append(option)
        yield from (Truncation(area, places, cuts_second, chosen) for area, _, chosen in front[:1])


def _tails(x: Factor, weight: float, error: float, count: int) -> Iterator[tuple[Factor, float]]:
    """The `count` shortest forms of x that keep x × weight within `error`, and what each loses."""
    fewest = places_for(error / weight) if weight else x.places
    for places in range(min(fewest, x.places), min(fewest + count, x.places + 1)):
        yield x.truncate(places), math.ldexp(weight, -places) if places < x.places else 0.0


def _rows(x: Factor, height: int) -> list[Factor]:
    starts = [max(start, 0) for start in range(x.span.width - x.span.signed - height, -height, -height)] or [
        0
    ]
    lower = [Factor(0, (1 << stop - start) - 1, x.places - start) for stop, start in pairwise(starts)]
    return [x.truncate(x.places - starts[0]), *lower]
