"""One way in which a loop nest can run, and how long it then takes."""

import math
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from tailrace.cores.graph.storage import Area
from tailrace.hw.programs.ir.statements import Axis, Load, Store
from tailrace.hw.programs.ir.values import FALSE, TRUE, Value, substitute
from tailrace.hw.programs.loops.estimates import SMALL_VECTOR, Estimates
from tailrace.hw.programs.loops.gathers import gathers
from tailrace.hw.programs.loops.space import Space
from tailrace.hw.programs.loops.tables import TableGroup, fitting_depths, table_groups, table_words
from tailrace.hw.programs.loops.vectors import Group, groups, scattered_groups
from tailrace.hw.programs.passes.facts import conjunction, conjuncts
from tailrace.hw.programs.target import Target

# A store that data switches on and off is taken to happen this often.
SELECTED_SHARE = 1 / 4
# As shares of a line each turn: a single load that moves by more than the first gains nothing from a port
# that coalesces, and one that moves by no more than the second is not worth keeping lines for.
LONGEST_COALESCED_STEP, LONGEST_REFETCHED_STEP = 1 / 2, 1 / 8


class Walk(NamedTuple):
    """How an access, or a group, goes through memory; see `LoadPort`."""

    coalesces: bool = False
    straddles: bool = False
    repeats: bool = False


class Pace(NamedTuple):
    """One run of a pipeline: its turns, the lines that it moves, and the steps of its busiest port."""

    turns: float
    lines: float
    steps: float


class Order(Enum):
    """Where the vectors of a pipeline lie."""

    STREAMED = auto()  # one after another, along the fastest axis
    ALONG_ROWS = auto()  # along the inner loop, for one row of the tile after another
    TRANSPOSED = auto()  # some along the fastest axis, and some across it; see `transposed`


@dataclass(frozen=True, eq=False)
class Arrangement:
    """A space, unrolled to `lanes`, with turns at least `interval` apart.

    With a `tile`, that many turns of the last outer axis run inside the inner axes. `ways` is the fold's.
    A *row* is the turns of a tile, or else of the fastest axis, which has `length` points.

    If it `has_windows`, the loads that data scatters over one array share a port with lanes. If it
    `has_tables`, the rows that data chooses come through table ports, as deep as the `limit` allows.
    """

    space: Space
    target: Target
    length: Value
    lanes: int = 1
    tile: int = 0
    ways: int = 1
    interval: int = 1
    order: Order = Order.STREAMED
    has_windows: bool = False
    has_tables: bool = False
    limit: Area = field(default_factory=Area)

    @property
    def fastest(self) -> Axis:
        """The axis that changes with every turn."""
        return (self.space.outer if self.tile or not self.space.inner else self.space.inner)[-1]

    @property
    def slower(self) -> list[Axis]:
        """The other axes. The last changes from row to row."""
        return [axis for axis in self.space.outer + self.space.inner if axis is not self.fastest]

    @property
    def row_axis(self) -> Axis:
        """The axis along which a table's rows are read."""
        return self.space.inner[-1] if self.order is Order.ALONG_ROWS else self.fastest

    @cached_property
    def tables(self) -> dict[TableGroup, int]:
        """The loads of each table port, with the words that it keeps."""
        space, axis, memory = self.space, self.row_axis, self.target.memory
        found = table_groups(space, axis.index, memory.line_bytes) if self.has_tables else []
        words = {group: table_words(space, group, axis, self.target.estimates) for group in found}
        depths = fitting_depths(words, memory, self.limit)
        return {group: depths[group.table] for group in found}

    @cached_property
    def groups(self) -> list[Group]:
        """The accesses that go as vectors, through ports to the cache."""
        if self.has_tables or self.order is not Order.STREAMED:
            return scattered_groups(
                self.space, self._cached, self.fastest.index, self.target.memory.line_bytes
            )
        # Idle turns between rows would delay a loop's variables, and they change the order of a sum.
        space, is_free = self.space, len(self.space.inner) == 1 or not self.target.reproducible
        may_lead = bool(self.tile) or not space.inner or (bool(space.reductions) and is_free)
        return groups(space, self.fastest.index, self.target.memory.line_bytes, may_lead=may_lead)

    @cached_property
    def gathers(self) -> list[tuple[Load, ...]]:
        """The loads of each port with lanes."""
        return gathers(self.space, self.fastest.index) if self.has_windows else []

    @cached_property
    def _cached(self) -> list[Load | Store]:
        tabled = {load for group in self.tables for load in group.members.values()}
        return [access for access in self.space.positions if access not in tabled]

    @property
    def lead(self) -> int:
        """Turns at the start of each row in which only loads happen."""
        return max((group.reach for group in self.groups), default=0)

    @cached_property
    def ports(self) -> dict[Load | Store, Group | None]:
        """An access for each other port to the cache, with the group that it is the first of."""
        grouped = {access for group in self.groups for access in group.members.values()}
        grouped.update(*self.gathers)
        singles = dict.fromkeys(access for access in self._cached if access not in grouped)
        return singles | {group.first: group for group in self.groups}

    def walk(self, access: Load | Store) -> Walk:
        """Of one of the `ports`, or of a gather."""
        if access not in self.ports:
            return Walk()
        group, place, step = self.ports[access], self.space.positions[access], self._step(access)
        coalesces = group is not None or step <= LONGEST_COALESCED_STEP
        is_steady = place.irregular is FALSE and all(place.stride(x.index) is FALSE for x in self.slower[-1:])
        is_often = isinstance(access, Load) and bool(self.slower) and not self._is_rare(access)
        repeats = coalesces and is_steady and is_often and step > LONGEST_REFETCHED_STEP
        return Walk(coalesces, group is not None and group.straddles, repeats)

    def switch(self, access: Load | Store) -> Value:
        """The part of its condition that is the same in all turns."""
        return conjunction(x for x in conjuncts(access.when) if self.space.varying.isdisjoint(x.symbols))

    def turns(self, estimates: Estimates) -> float:
        """Of the fastest axis."""
        return estimates.count(self.length) / (1 if self.order is Order.ALONG_ROWS else self.lanes)

    def pace(self, estimates: Estimates) -> Pace:
        """At those sizes."""
        turns = self.turns(estimates)
        tiles = math.ceil(math.ceil(turns) / self.tile) if self.tile else 1
        rows = tiles * math.prod(estimates.count(axis.count) for axis in self.slower)
        row = (self.tile or math.ceil(turns)) + self.lead
        lines, steps = 0.0, float(row)
        for access in self.ports:
            own, jump = self._lines(access, turns / tiles, row, estimates)
            lines += own
            group = self.ports[access] if self.order is not Order.STREAMED else None
            straddles = self._spanned(group, estimates) - 1 if group else self.walk(access).straddles
            steps = max(steps, row + jump * straddles)
        fetched = self._table_lines(rows * turns / tiles, estimates)
        return Pace(rows * row, rows * lines + fetched, rows * steps)

    def outgrows_tables(self, estimates: Estimates) -> bool:
        """Whether some table is larger than its port, so that the order of the data decides the misses."""
        return any(self._words(group, estimates) > depth for group, depth in self.tables.items())

    def cycles(self, estimates: Estimates, interval: int = 1) -> float:
        """Of one run, without filling and draining, if a recurrence allows no less than that interval."""
        pace = self.pace(estimates)
        return max(
            pace.turns * max(self.interval, interval), pace.lines / self.target.memory.dram.rate, pace.steps
        )

    def _words(self, group: TableGroup, estimates: Estimates) -> float:
        return table_words(self.space, group, self.row_axis, estimates)

    def _table_lines(self, turns: float, estimates: Estimates) -> float:
        """Each port fetches each word of its table once. The ports of a table that is too large share it."""
        line_bytes, sharing, total = self.target.memory.line_bytes, Counter(x.table for x in self.tables), 0.0
        for group, depth in self.tables.items():
            words = self._words(group, estimates)
            fetched = min(words if words <= depth else words / sharing[group.table], turns / group.turns)
            total += fetched * (
                math.ceil(group.bytes / line_bytes) + (self.tile > 0 or group.turns == 1) * 0.5
            )
        return total

    def _spanned(self, group: Group, estimates: Estimates) -> float:
        """The lines that one of its vectors touches, on average."""
        place, size, line_bytes = (
            group.position,
            group.first.array.element_bytes,
            self.target.memory.line_bytes,
        )
        ones = {axis.index: TRUE for axis in self.space.inner}
        parts = (place.start, substitute(place.irregular, ones), *place.strides.values())
        numbers = (1 if (number := estimates.number(x)) is None else number for x in parts)
        alignment = math.gcd(line_bytes, size * math.gcd(*numbers))
        return 1 + (math.ceil(size * group.length / alignment) - 1) * alignment / line_bytes

    def _lines(
        self, access: Load | Store, turns: float, row: int, estimates: Estimates
    ) -> tuple[float, float]:
        """Those that a port moves in a row of that many full turns, and the chance that the row jumps."""
        space, walk, step = self.space, self.walk(access), self._step(access)
        if isinstance(access, Load) and not walk.coalesces:
            return row, 0
        if self.order is not Order.STREAMED and estimates.number(self.switch(access)) == 0:
            return 0, 0
        share = 1.0
        if self._is_rare(access):
            inner = space.inner if self.tile else space.inner[:-1]
            share /= math.prod(estimates.count(axis.count) for axis in inner)
        elif isinstance(access, Store) and access.when.symbols & space.loaded:
            share = SELECTED_SHARE
        if step >= 1 and self.order is not Order.STREAMED and (group := self.ports[access]):
            return share * turns * self._spanned(group, estimates), 0
        lines, jump = turns * step, 1.0
        if (stride := self._stride(access, self.fastest, estimates)) is not None and self.slower:
            onwards = self._stride(access, self.slower[-1], estimates)
            gap, size = (
                (onwards or 0) - turns * stride,
                access.array.element_bytes / self.target.memory.line_bytes,
            )
            if onwards and -stride < gap < 0:  # the last turn reaches into the next row
                lines, jump = onwards * size, 0
            elif onwards is not None:
                jump = min(abs(gap) * size, 1)
        if walk.repeats and lines < self.target.memory.kept_lines:
            return (lines + jump) / estimates.count(self.slower[-1].count), jump
        return share * (lines + jump if walk.coalesces else min(lines + jump, turns)), share * jump

    def _is_rare(self, access: Load | Store) -> bool:
        """Whether it happens at only the first, or only the last, point of the inner axes."""
        space = self.space
        return bool(space.inner) and (access in space.after or (access in space.before and space.only_begins))

    def _step(self, access: Load | Store) -> float:
        line_bytes = self.target.memory.line_bytes
        if (group := self.ports[access]) and group.step:
            size = access.array.element_bytes / line_bytes
            return min(abs(group.step) * size, 1 + group.straddles * group.length * size)
        return step_of(self.space, access, self.fastest.index, self.target.estimates, line_bytes)

    def _stride(self, access: Load | Store, axis: Axis, estimates: Estimates) -> int | None:
        place = self.space.positions[access]
        return estimates.number(place.stride(axis.index)) if place.irregular is FALSE else None


def step_of(space: Space, access: Load | Store, index: Value, estimates: Estimates, line_bytes: int) -> float:
    """The share of a line by which the access moves with that index; all of one if it jumps."""
    place = space.positions[access]
    stride = estimates.number(place.stride(index))
    # np.roll and np.pad choose among regular indices, where a gather's come from memory.
    is_steady = space.is_steady(place.irregular, index)
    slope = 0 if is_steady else estimates.slope(place.irregular, index, space.outer + space.inner)
    if stride is None or slope is None:
        return 1.0
    # A row that is short in the example may be long in another call.
    is_row = (slope or place.stride(index).constant is None) and abs(stride + slope) > SMALL_VECTOR
    return 1.0 if is_row else min(abs(stride + slope) * access.array.element_bytes / line_bytes, 1.0)
