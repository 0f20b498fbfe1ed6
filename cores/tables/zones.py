"""Where a table's segments lie, and the logic that finds an input's segment and its position in it.

A zone is a run of equal segments. An input's zone follows from its octave, which is nearly free,
and from the number of thresholds that it has passed. So one zone gives uniform segments, a zone for
each octave gives logarithmic ones, and thresholds serve jumps, kinks and singular points off zero.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from operator import or_

from tailrace.cores.graph.bits import leading_zeros, lookup
from tailrace.cores.graph.word import Word, join, select
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled
from tailrace.cores.tables.cells import MOST_SEGMENTS, Cell, Profile
from tailrace.cores.tables.grid import TWO, Grid, Piece

# A threshold takes about the LUTs of this many rows of a table.
THRESHOLD_ROWS = 16


@dataclass(frozen=True)
class Zone:
    """A cell, divided into segments 2^level long."""

    cell: Cell
    level: int

    @property
    def depth(self) -> int:
        """How often the cell is halved."""
        return self.cell.level - self.level

    @property
    def profile(self) -> Profile:
        """The worst of its segments."""
        return self.cell.profile(self.depth)

    @cached_property
    def numbers(self) -> range:
        """Each segment's start, in lengths."""
        piece = self.cell.piece
        return range(math.floor(piece.first / TWO**self.level), math.floor(piece.last / TWO**self.level) + 1)


def divide(roots: Sequence[Cell], serves: Callable[[Profile, int], bool]) -> list[Zone] | None:
    """The cheapest zones whose segments all serve, given their profile and level; None if they are many."""
    depths: dict[Cell, int] = {}
    too_deep = MOST_SEGMENTS.bit_length()

    def depth_for(cell: Cell) -> int:
        if cell not in depths:
            depth = 0
            while depth < too_deep and not (cell.is_point or serves(cell.profile(depth), cell.level - depth)):
                if not cell.is_regular:
                    depth = 1 + max(map(depth_for, cell.children))
                    break
                depth += 1
            depths[cell] = depth
        return depths[cell]

    def cheapest(cell: Cell) -> tuple[float, list[Zone]]:
        zone = Zone(cell, cell.level - depth_for(cell))
        rows = zone.numbers.stop - zone.numbers.start
        if cell.is_regular and zone.depth == too_deep:
            return math.inf, []
        is_free = cell.number in (0, -1)  # its halves differ in octave
        if rows <= (1 if is_free else THRESHOLD_ROWS):
            return rows, [zone]
        if cell.is_regular and not is_free and len(set(map(depth_for, cell.children))) == 1:
            return rows, [zone]
        costs, parts = zip(*map(cheapest, cell.children), strict=True)
        cost = sum(costs) + (0 if is_free else THRESHOLD_ROWS * (len(parts) - 1))
        if rows <= cost < math.inf:
            return rows, [zone]
        return cost, [zone for part in parts for zone in part]

    total, zones = 0.0, []
    for cost, part in map(cheapest, roots):
        if (total := total + cost) >= 2 * MOST_SEGMENTS:
            return None
        zones += part
    return zones


@dataclass(frozen=True, eq=False)
class Layout:
    """Ascending zones. Their segments are a table's first rows, and the inputs in `points` follow."""

    grid: Grid
    zones: Sequence[Zone]
    points: dict[str, Fraction]  # for inputs "below" and "above" the zones, and for a float's "zero"

    @cached_property
    def starts(self) -> list[int]:
        """Each zone's first row, and then that of the points."""
        return list(accumulate((zone.numbers.stop - zone.numbers.start for zone in self.zones), initial=0))

    @property
    def rows(self) -> int:
        """The table's depth."""
        return self.starts[-1] + len(self.points)

    @property
    def row_bits(self) -> int:
        """The width of a row's number."""
        return (self.rows - 1).bit_length()

    @cached_property
    def offsets(self) -> list[int]:
        """For each zone, what turns a segment's number into its row."""
        pairs = zip(self.starts, self.zones, strict=False)
        return [(start - zone.numbers.start) % (1 << self.row_bits) for start, zone in pairs]

    @cached_property
    def spans(self) -> list[list[Fraction]]:
        """Each zone's least and greatest input."""
        return [sorted(zone.cell.piece.ends) for zone in self.zones]

    @cached_property
    def thresholds(self) -> list[Fraction]:
        """The first input of each zone that its octave does not tell from the one before."""
        kinds = zip(self.spans, (zone.level for zone in self.zones), self.offsets, strict=True)
        return [
            above[0]
            for (below, *old), (above, *new) in pairwise(kinds)
            if old != new
            and (below[1] < 0, self.grid.octave(below[1])) == (above[0] < 0, self.grid.octave(above[0]))
        ]

    @cached_property
    def shifts(self) -> tuple[int, int]:
        """The least and the greatest exponent of an input, counted in its segment's lengths."""
        shifts = [self.grid.exponent(x) - zone.level for zone in self.zones for x in zone.cell.piece.ends]
        return min(shifts), max(shifts)

    def area(self, position_bits: int) -> float:
        """Roughly the LUTs that `locate` takes."""
        distances = min(self.shifts[1] - self.shifts[0], position_bits + self.row_bits)
        shifter = (position_bits + self.row_bits) * math.ceil(distances.bit_length() / 2)
        is_uniform = len({zone.level for zone in self.zones}) == 1
        decoder = 0 if is_uniform else 30 + len(self.zones) / 4
        return shifter + decoder + 25 * len(self.thresholds).bit_length() + len(self.thresholds)

    def locate(self, x: Unpacked | Scaled, position_bits: int) -> tuple[Word, Scaled]:
        """The row of x, and its position from -1 to 1, rounded down to that many bits."""
        levels = [zone.level for zone in self.zones]
        if isinstance(x, Scaled):
            rank = x.word
            bits = x.word[: max(max(levels) + x.places + self.row_bits, 0)]
            significand, exponent = Scaled(bits, x.places), rank.graph.word(0)
        else:
            rank = join(x.field, x.fraction, x.format.fraction_bits) ^ -x.sign
            significand, exponent = x.as_stored()
        zone, zone_numbers = self._zone(x, rank)
        least, greatest = self.shifts
        distance = lookup(zone, [greatest + levels[number] for number in zone_numbers]) - exponent
        shifted = significand.scale(greatest).units(position_bits) >> distance.within(0, greatest - least)
        offset = lookup(zone, [self.offsets[number] for number in zone_numbers])
        row = ((shifted >> position_bits) + offset)[: self.row_bits]
        for number, condition in enumerate(self._conditions(x, rank), self.starts[-1]):
            row = select(condition, number, row)
        position = (shifted[:position_bits] ^ 1 << position_bits - 1).wrap(position_bits)
        return row.within(0, self.rows - 1), Scaled(position, position_bits - 1)

    def _conditions(self, x: Unpacked | Scaled, rank: Word) -> list[Word]:
        """When each of the points' rows is taken."""
        first, last = self.grid.rank(self.spans[0][0]), self.grid.rank(self.spans[-1][1])
        conditions = {"below": ~_reaches(rank, [first]), "above": _reaches(rank, [last + 1])}
        if isinstance(x, Unpacked):
            is_number = ~x.is_zero & ~x.is_inf
            conditions = {name: is_number & holds for name, holds in conditions.items()}
            conditions["below"] |= x.is_inf & x.sign
            conditions["above"] |= x.is_inf & ~x.sign
            at_zero = "zero" if "zero" in self.points else "below" if self.points["below"] >= 0 else "above"
            conditions[at_zero] = conditions.get(at_zero, 0) | x.is_zero
        return [conditions[name] for name in self.points]

    def _zone(self, x: Unpacked | Scaled, rank: Word) -> tuple[Word, list[int]]:
        """A code that grows with x, and the zone of each code."""
        grid, (first, _), (_, last) = self.grid, self.spans[0], self.spans[-1]
        # All octaves below the innermost boundary count as one.
        outer = [
            max(grid.octave(a), grid.octave(b)) for (_, a), (b, _) in pairwise(self.spans) if a >= 0 or b < 0
        ]
        highest = max(grid.octave(first), grid.octave(last))
        lowest = min(outer, default=highest + 1) - 1
        if isinstance(x, Scaled):
            sign = x.word < 0
            upper = (x.word ^ -sign)[lowest + 1 + x.places : highest + 1 + x.places]
            width = highest - lowest + 1
            octave = width - 1 - leading_zeros(join(upper, 1, 1), width)
        else:
            sign, exponent = x.sign, x.as_stored()[1]
            octave = select(exponent < lowest, 0, (exponent - lowest).within(0, highest - lowest))
        if first >= 0 or last < 0:
            sign = rank.graph.word(last < 0)

        def code(value: Fraction) -> int:
            steps = max(grid.octave(value) - lowest, 0)
            return (~steps if value < 0 else steps) + sum(threshold <= value for threshold in self.thresholds)

        numbers: list[int] = []
        for number, (_, end) in enumerate(self.spans):
            numbers += [number] * (code(end) - code(first) + 1 - len(numbers))
        passed = _count_reached(rank, [grid.rank(threshold) for threshold in self.thresholds])
        return ((octave ^ -sign) + passed - code(first)).within(0, len(numbers) - 1), numbers


def served(
    grid: Grid, domain: tuple[float, float], breaks: list[Fraction]
) -> tuple[list[Piece], dict[str, Fraction]]:
    """The inputs that need segments, and the points of a `Layout` that stand for all others."""
    low, high = first, last = Fraction(domain[0]), Fraction(domain[1])
    points = {}
    if low > grid.limits[0] or not grid.is_fixed:
        points["below"], first = low, grid.after(low) if not grid.is_fixed else low
    if high <= grid.limits[1] or not grid.is_fixed:
        points["above"], last = high, grid.before(high)
    if low < 0 < high and not grid.is_fixed:
        points["zero"] = Fraction(0)
    return grid.pieces(first, last, breaks), points


def _reaches(rank: Word, thresholds: Sequence[int], index: Word | None = None) -> Word:
    """rank >= thresholds[index], without a look at the low bits that are zero in them all."""
    ones = reduce(or_, thresholds) or 1
    zeros = (ones & -ones).bit_length() - 1
    index = rank.graph.word(0) if index is None else index
    return rank >> zeros >= lookup(index, [threshold >> zeros for threshold in thresholds])


def _count_reached(rank: Word, thresholds: Sequence[int]) -> Word:
    """How many of the ascending thresholds are at most the rank, by binary search."""
    count = rank.graph.word(0)
    for bit in reversed(range(len(thresholds).bit_length())):
        candidates = thresholds[(1 << bit) - 1 :: 2 << bit]
        count = join(count, (count < len(candidates)) & _reaches(rank, candidates, count), 1)
    return count
