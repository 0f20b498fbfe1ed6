"""Piecewise polynomials in hardware: tables of coefficients, and Horner's rule in fixed point.

The error has three parts. Cutting the series at the degree takes what it takes. Of the rest, up to
a third goes to rounding the coefficients, and the remainder to truncating the products. The
position u is at most 1 in magnitude, so no later step amplifies an earlier one's error.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from tailrace.cores.graph.bits import lookup
from tailrace.cores.graph.cost import table_area
from tailrace.cores.graph.truncation import Factor, truncation
from tailrace.cores.graph.word import Word, width_of
from tailrace.cores.scaled import REFERENCE_FAMILY, Scaled, places_for, truncated_product
from tailrace.cores.tables.chebyshev import Series, rounding_gain

# A series that leaves less than this share of the error makes the arithmetic too wide to pay.
LEAST_SPARE = 0.15


@dataclass(frozen=True, eq=False)
class Polynomials:
    """A series cut at a degree, to be evaluated within `error` of the function that it was fitted to."""

    series: Series
    degree: int
    error: float

    @cached_property
    def spare(self) -> float:
        """The error left for rounding."""
        return self.error - float(self.series.errors(self.degree).max())

    @property
    def is_feasible(self) -> bool:
        """Whether the degree is high enough."""
        return self.spare >= LEAST_SPARE * self.error

    @cached_property
    def places(self) -> list[int]:
        """The places of each power's coefficient."""
        share = self.spare / 3 / (self.degree + 1) if self.degree else self.spare
        return [places_for(2 * share * rounding_gain(power)) for power in range(self.degree + 1)]

    @cached_property
    def coefficients(self) -> list[list[int]]:
        """For each power, each segment's coefficient."""
        return self.series.powers(self.places)

    def area(self, depth: int) -> float:
        """Roughly its cost with tables of that depth, if the fitted segments are typical of them."""
        columns = [Factor(min(c), max(c), at) for c, at in zip(self.coefficients, self.places, strict=True)]
        widths = [column.span.width for column in columns]
        area = sum(_bank_area(depth, [widths[power] for power in bank]) for bank in _banks(depth, widths))
        for column, error in zip(columns[:0:-1], self._product_errors, strict=True):
            if column.magnitude:
                places = max(places_for(error / column.magnitude), 0) + 8  # more than any product keeps
                position = Factor(-1 << places, (1 << places) - 1, places)
                area += truncation(column, position, error, REFERENCE_FAMILY).area
        return area + sum(widths[:-1])

    def evaluate(self, segment: Word, position: Scaled) -> Scaled:
        """The polynomial of that segment, at a position from -1 to 1."""
        return self.horner(_read(segment, self.coefficients), position)

    def horner(self, coefficients: Sequence[Word], position: Scaled) -> Scaled:
        """The polynomial with these coefficients, in units of their `places`."""
        *lower, total = map(Scaled, coefficients, self.places)
        for coefficient, error in zip(reversed(lower), self._product_errors, strict=True):
            total = coefficient + truncated_product(total, position, error)
        return total

    @property
    def _product_errors(self) -> list[float]:
        """The error of each step. A bit saves more in a longer product, so later steps get more."""
        rounding = sum(math.ldexp(0.5, -places) / rounding_gain(k) for k, places in enumerate(self.places))
        shares = range(1, self.degree + 1)
        return [(self.spare - rounding) * share / sum(shares) for share in shares]


def _bank_area(depth: int, widths: Sequence[int]) -> float:
    return table_area(depth, sum(widths), REFERENCE_FAMILY)


def _banks(depth: int, widths: Sequence[int]) -> list[list[int]]:
    """Powers that share a table. Each has its own, read just in time, unless sharing saves a block RAM."""
    banks: list[list[int]] = []
    for power in reversed(range(len(widths))):
        held = [widths[other] for other in banks[-1]] if banks else []
        apart = _bank_area(depth, held) + _bank_area(depth, [widths[power]])
        if held and _bank_area(depth, [*held, widths[power]]) < apart:
            banks[-1].append(power)
        else:
            banks.append([power])
    return banks


def _read(segment: Word, columns: Sequence[Sequence[int]]) -> list[Word]:
    bounds = [(min(column), max(column)) for column in columns]
    widths = [width_of(*bound) for bound in bounds]
    words: dict[int, Word] = {}
    for bank in _banks(len(columns[0]), widths):
        starts = dict(zip(bank, accumulate([0, *(widths[power] for power in bank)]), strict=False))
        rows = range(len(columns[0]))
        entries = [sum(columns[k][row] % (1 << widths[k]) << starts[k] for k in bank) for row in rows]
        entry = lookup(segment, entries)
        words |= {power: (entry >> start).within(*bounds[power]) for power, start in starts.items()}
    return [words[power] for power in range(len(columns))]
