"""The degree and segments of least area for a family of curves."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.graph.cost import block_ram_area, table_area
from tailrace.cores.graph.truncation import Factor, truncation
from tailrace.cores.graph.word import width_of
from tailrace.cores.parts import Family
from tailrace.cores.scaled import REFERENCE_FAMILY, places_for
from tailrace.cores.tables.cells import MOST_SEGMENTS, Cell, Profile
from tailrace.cores.tables.chebyshev import GUARD_BITS, Series
from tailrace.cores.tables.curve import Curve, Reals
from tailrace.cores.tables.grid import Grid, floor_log2
from tailrace.cores.tables.horner import Polynomials
from tailrace.cores.tables.zones import Layout, Zone, divide, served

HIGHEST_DEGREE = 8
# The shares of the error that may go to cutting the series. More makes the arithmetic too wide to pay.
CUT_SHARES = (0.8, 0.5, 0.2)
SLACK_SHARE = 1 / 64
# The share that goes to dropping the position's low bits.
POSITION_SHARE = 1 / 64
# Segments are shortened until the area is this many times the least so far.
PATIENCE = 1.15
FINALISTS = 16
_ROUGH_AREA = attrgetter("rough_area")


class Room(NamedTuple):
    """What a table leaves for other functions."""

    headroom: float  # how many times the error of cutting their series may be
    growth: float  # how many times as large their values and coefficients may be
    fewest_segments: int
    memory_area: Callable[[int, int, Family], float]
    most_segments: int = MOST_SEGMENTS

    def granted(self, segments: int) -> "Room":
        """With memory set aside for that many segments, which then counts for nothing."""
        return self._replace(memory_area=lambda *_: 0.0, most_segments=segments)


CONSTANT = Room(1, 1, 1, table_area)
# Synthesis puts all but the smallest writable memories into block RAM.
FOR_A_FAMILY = Room(1.25, 1.5, 1, block_ram_area)
# One function shows neither how hard others will be, nor where.
FOR_THE_UNKNOWN = Room(8, 8, 128, block_ram_area)


@dataclass(frozen=True, eq=False)
class Plan:
    """Polynomials on a layout, within `error` for any curve that the room allows for."""

    layout: Layout
    degree: int
    error: float
    room: Room

    @cached_property
    def profile(self) -> Profile:
        """The worst of its segments."""
        return Profile.worst([zone.profile for zone in self.layout.zones])

    @property
    def cut_error(self) -> float:
        """What cutting the series may cost. The profile is in binary64, so it gets a little slack."""
        return self.room.headroom * float(self.profile.errors[self.degree]) + SLACK_SHARE * self.error

    @property
    def is_feasible(self) -> bool:
        """Whether the table is small enough, and leaves some error for the arithmetic."""
        return (
            self.layout.rows <= self.room.most_segments
            and self.cut_error <= (CUT_SHARES[0] + SLACK_SHARE) * self.error
        )

    def polynomials(self, series: Series) -> Polynomials:
        """The arithmetic for series that are already cut."""
        return Polynomials(series, self.degree, self.error * (1 - POSITION_SHARE) - self.cut_error)

    def position_bits(self, slope: float) -> int:
        """The bits of the position that matter to polynomials no steeper than that."""
        grid, zones = self.layout.grid, self.layout.zones
        available = max(zone.level - grid.level(zone.cell.piece.first) for zone in zones)
        return max(min(available, 1 + places_for(POSITION_SHARE * self.error / max(slope, self.error))), 1)

    @cached_property
    def rough_area(self) -> float:
        """An estimate in LUTs, from the size of each term alone."""
        unit = (self.error - self.cut_error) / (self.degree + 1) / 3
        widths = [int(size / unit).bit_length() + 1 for size in self._sizes]
        return self._area_around(widths) + sum(_product_area(width - 2) + width for width in widths[1:])

    def area(self) -> float:
        """A slower and closer estimate, from the products that it would take."""
        places = places_for(self.error) + GUARD_BITS
        terms = np.array([*(int(math.ldexp(size, places)) for size in self._sizes), 0], dtype=object)
        polynomials = self.polynomials(Series(np.stack([terms, -terms]), places))
        widths = [width_of(min(column), max(column)) for column in polynomials.coefficients]
        return self._area_around(widths) + polynomials.area(depth=0)

    @property
    def _sizes(self) -> Reals:
        return self.room.growth * self.profile.sizes[: self.degree + 1]

    def _area_around(self, widths: Sequence[int]) -> float:
        """All but the arithmetic."""
        memory = self.room.memory_area(self.layout.rows, sum(widths), REFERENCE_FAMILY)
        return memory + self.layout.area(self.position_bits(float(self._sizes[1:].sum())))


@cache
def _product_area(width: int) -> float:
    """Two factors that both matter to that many bits."""
    bits = max(width, 1) + 8
    factor = Factor(-1 << bits, (1 << bits) - 1, bits)
    return truncation(factor, factor, 2.0 ** (9 - bits), REFERENCE_FAMILY).area


def search(curves: Sequence[Curve], grid: Grid, error: float, room: Room) -> Plan:
    """The plan of least estimated area."""
    curve = curves[0]
    pieces, points = served(grid, curve.domain, [x for member in curves for x in member.breaks])
    if not pieces:
        raise InputError(f"the domain {curve.domain} holds no value of {grid.format}; use another format")
    roots = Cell.roots(curves, grid, pieces)
    length = Fraction(curve.domain[1]) - Fraction(curve.domain[0])
    longest = floor_log2(length / room.fewest_segments) + 1

    def plans(degree: int, share: float) -> Iterator[Plan]:
        """Ever shorter segments, whose smaller swings make the coefficients and products narrower."""
        swing = math.inf

        def serves(profile: Profile, level: int) -> bool:
            is_close = room.headroom * profile.errors[degree] <= share * error
            return bool(level <= longest and is_close and profile.sizes[1 : degree + 1].sum() <= swing)

        while zones := divide(roots, serves):
            uniform = [Zone(root, min(zone.level for zone in zones)) for root in roots]
            options = [Plan(Layout(grid, each, points), degree, error, room) for each in (zones, uniform)]
            if not (feasible := [plan for plan in options if plan.is_feasible]):
                return
            yield min(feasible, key=_ROUGH_AREA)
            swing = max(zone.profile.sizes[1 : degree + 1].sum() for zone in zones) / math.sqrt(2)
            if swing <= error:
                return

    found: list[Plan] = []
    for degree in range(HIGHEST_DEGREE + 1):
        for share in CUT_SHARES:
            least = math.inf
            for plan in plans(degree, share):
                found.append(plan)
                if plan.rough_area > PATIENCE * (least := min(least, plan.rough_area)):
                    break
        found.sort(key=_ROUGH_AREA)
        if found and degree >= found[0].degree + 2:
            break
    if not found:
        raise curve.refusal(
            _hardest(roots),
            f"the bound takes over {room.most_segments} segments; narrow the domain or loosen the bound",
        )
    return min(found[:FINALISTS], key=Plan.area)


def _hardest(cells: Sequence[Cell]) -> Fraction:
    """An input where polynomials do worst."""
    for _ in range(MOST_SEGMENTS.bit_length()):
        cell = max(cells, key=lambda cell: cell.profile(0).errors[HIGHEST_DEGREE])
        cells = cell.children
    return cell.piece.ends[0]
