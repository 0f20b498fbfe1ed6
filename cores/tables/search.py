"""The degree and segments of least area for a family of curves."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import count

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.graph.cost import Span, table_area, tile
from tailrace.cores.graph.word import Graph, Op
from tailrace.cores.scaled import REFERENCE_FAMILY, Scaled, places_for
from tailrace.cores.tables.cells import MOST_SEGMENTS, Cell, Profile
from tailrace.cores.tables.chebyshev import GUARD_BITS, Series
from tailrace.cores.tables.curve import Curve
from tailrace.cores.tables.grid import Grid, floor_log2
from tailrace.cores.tables.horner import Polynomials
from tailrace.cores.tables.zones import Layout, Zone, divide, served

HIGHEST_DEGREE = 8
# The shares of the error that may go to cutting the series. More makes the arithmetic too wide to pay.
CUT_SHARES = (0.8, 0.5, 0.2)
# The share that goes to dropping the position's low bits.
POSITION_SHARE = 1 / 64


@dataclass(frozen=True, eq=False)
class Plan:
    """Polynomials on a layout, within `error` for any curve up to `headroom` times as hard as those seen."""

    layout: Layout
    degree: int
    error: float
    headroom: float

    @cached_property
    def profile(self) -> Profile:
        """The worst of its segments."""
        return Profile.worst([zone.cell.profile(zone.depth) for zone in self.layout.zones])

    @property
    def cut_error(self) -> float:
        """What cutting the series may cost."""
        return max(self.headroom * float(self.profile.errors[self.degree]), self.error / 16)

    def polynomials(self, series: Series) -> Polynomials:
        """The arithmetic for series that are already cut."""
        return Polynomials(series, self.degree, self.error * (1 - POSITION_SHARE) - self.cut_error)

    def position_bits(self, slope: float) -> int:
        """The bits of the position that matter to polynomials no steeper than that."""
        grid, zones = self.layout.grid, self.layout.zones
        available = max(zone.level - grid.level(zone.cell.piece.first) for zone in zones)
        return max(min(available, 1 + places_for(POSITION_SHARE * self.error / max(slope, self.error))), 1)

    @cached_property
    def area(self) -> float:
        """An estimate in LUTs, from the words of its arithmetic."""
        sizes = self.headroom * self.profile.sizes[: self.degree + 1]
        places = places_for(self.error) + GUARD_BITS
        terms = [int(math.ldexp(size, places)) for size in sizes]
        extremes = np.array([[*terms, 0], [*(-term for term in terms), 0]], dtype=object)
        polynomials, graph = self.polynomials(Series(extremes, places)), Graph()
        bits = self.position_bits(float(sizes[1:].sum()))
        coefficients = [graph.state(min(column), max(column)) for column in polynomials.coefficients]
        polynomials.horner(coefficients, Scaled(graph.input(bits).wrap(bits), bits - 1))
        area = self.layout.area(bits)
        area += table_area(self.layout.rows, sum(word.width for word in coefficients), REFERENCE_FAMILY)
        for word in graph.words:
            if word.op is Op.MULTIPLY:
                a, b = (Span(0, factor.width, factor.signed) for factor in word.operands)
                area += tile(a, b, REFERENCE_FAMILY).area
            elif word.op is Op.ADD:
                area += word.width
        return area


def search(curves: Sequence[Curve], grid: Grid, error: float, headroom: float, fewest: int) -> Plan:
    """The plan of least estimated area, with no segment longer than the domain over `fewest`."""
    curve = curves[0]
    pieces, points = served(grid, curve.domain, [x for member in curves for x in member.breaks])
    if not pieces:
        raise InputError(f"the domain {curve.domain} holds no value of {grid.format}; use another format")
    roots = Cell.roots(curves, grid, pieces)
    longest = floor_log2(Fraction(curve.domain[1]) - Fraction(curve.domain[0])) + 2 - fewest.bit_length()

    def layouts(degree: int, cut_error: float) -> Iterator[list[Layout]]:
        """Ever shorter segments, whose smaller swings make the coefficients and products narrower."""
        swing = math.inf

        def serves(profile: Profile, level: int) -> bool:
            is_close = headroom * profile.errors[degree] <= cut_error
            return bool(level <= longest and is_close and profile.sizes[1 : degree + 1].sum() <= swing)

        while zones := divide(roots, serves):
            level = min(zone.level for zone in zones if not zone.cell.is_point or len(zones) == 1)
            options = Layout(grid, zones, points), Layout(grid, [Zone(root, level) for root in roots], points)
            if options[0].rows > MOST_SEGMENTS:
                return
            yield [layout for layout in options if layout.rows <= MOST_SEGMENTS]
            reached = max(zone.cell.profile(zone.depth).sizes[1 : degree + 1].sum() for zone in zones)
            if reached <= error:
                return
            swing = reached / math.sqrt(2)

    best: Plan | None = None
    for degree in range(HIGHEST_DEGREE, -1, -1):
        for share in CUT_SHARES:
            least, misses = math.inf, count(1)
            for options in layouts(degree, share * error):
                plans = [Plan(layout, degree, error, headroom) for layout in options]
                plans = [plan for plan in plans if plan.cut_error <= CUT_SHARES[0] * error]
                if not plans:
                    break
                plan = min(plans, key=lambda plan: plan.area)
                if best is None or plan.area < best.area:
                    best = plan
                least = min(least, plan.area)
                if plan.area > 1.2 * best.area and plan.area > least and next(misses) > 1:
                    break
    if best is None:
        raise curve.refusal(
            _hardest(roots),
            f"the bound takes over {MOST_SEGMENTS} segments; narrow the domain or loosen the bound",
        )
    return best


def _hardest(cells: Sequence[Cell]) -> Fraction:
    """An input where polynomials do worst."""
    for _ in range(MOST_SEGMENTS.bit_length()):
        cell = max(cells, key=lambda cell: cell.profile(0).errors[HIGHEST_DEGREE])
        cells = cell.children
    return cell.piece.ends[0]
