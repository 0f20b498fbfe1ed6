"""One way in which a loop nest can run, and how long it then takes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tailrace.hw.programs.ir.statements import Axis, Load, Store
from tailrace.hw.programs.ir.values import FALSE, Value
from tailrace.hw.programs.loops.estimates import SMALL_VECTOR, Estimates
from tailrace.hw.programs.loops.gathers import MISS_SHARE, gathers
from tailrace.hw.programs.loops.space import Space
from tailrace.hw.programs.loops.vectors import Group, groups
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


@dataclass(frozen=True, eq=False)
class Arrangement:
    """A space, unrolled to `lanes` along an axis of `length` points, with turns at least `interval` apart.

    With a `tile`, that many turns of the last outer axis run inside the inner axes. `ways` is the fold's.
    A *row* is the turns of a tile, or else of the fastest axis. If it `has_windows`, the loads that data
    scatters over one array share a port with lanes.
    """

    space: Space
    target: Target
    length: Value
    lanes: int = 1
    tile: int = 0
    ways: int = 1
    interval: int = 1
    has_windows: bool = False

    @property
    def fastest(self) -> Axis:
        """The axis that changes with every turn."""
        return (self.space.outer if self.tile or not self.space.inner else self.space.inner)[-1]

    @property
    def slower(self) -> list[Axis]:
        """The other axes. The last changes from row to row."""
        return [axis for axis in self.space.outer + self.space.inner if axis is not self.fastest]

    @cached_property
    def groups(self) -> list[Group]:
        """The accesses that go as vectors."""
        # Idle turns between rows would delay a loop's variables, and they change the order of a sum.
        space, is_free = self.space, len(self.space.inner) == 1 or not self.target.reproducible
        may_lead = bool(self.tile) or not space.inner or (bool(space.reductions) and is_free)
        return groups(space, self.fastest.index, self.target.memory.line_bytes, may_lead=may_lead)

    @cached_property
    def gathers(self) -> list[tuple[Load, ...]]:
        """The loads of each port with lanes."""
        return gathers(self.space, self.fastest.index) if self.has_windows else []

    @property
    def lead(self) -> int:
        """Turns at the start of each row in which only loads happen."""
        return max((group.reach for group in self.groups), default=0)

    @cached_property
    def ports(self) -> dict[Load | Store, Group | None]:
        """An access for each other port to memory, with the group that it is the first of."""
        grouped = {access for group in self.groups for access in group.members.values()}
        grouped.update(*self.gathers)
        singles = dict.fromkeys(access for access in self.space.positions if access not in grouped)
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

    def pace(self, estimates: Estimates) -> Pace:
        """At those sizes."""
        turns = estimates.count(self.length) / self.lanes
        tiles = math.ceil(math.ceil(turns) / self.tile) if self.tile else 1
        rows = tiles * math.prod(estimates.count(axis.count) for axis in self.slower)
        row = (self.tile or math.ceil(turns)) + self.lead
        lines, steps = 0.0, float(row)
        for access in self.ports:
            own, jump = self._lines(access, turns / tiles, row, estimates)
            lines += own
            steps = max(steps, row + jump * self.walk(access).straddles)
        for batch in self.gathers:
            misses = MISS_SHARE * len(batch)
            lines, steps = lines + row * misses, max(steps, row * (misses + (1 - MISS_SHARE) ** len(batch)))
        return Pace(rows * row, rows * lines, rows * steps)

    def cycles(self, estimates: Estimates, interval: int = 1) -> float:
        """Of one run, without filling and draining, if a recurrence allows no less than that interval."""
        pace = self.pace(estimates)
        return max(
            pace.turns * max(self.interval, interval), pace.lines / self.target.memory.dram.rate, pace.steps
        )

    def _lines(
        self, access: Load | Store, turns: float, row: int, estimates: Estimates
    ) -> tuple[float, float]:
        """Those that a port moves in a row of that many full turns, and the chance that the row jumps."""
        space, walk, step = self.space, self.walk(access), self._step(access)
        if isinstance(access, Load) and not walk.coalesces:
            return row, 0
        share = 1.0
        if self._is_rare(access):
            inner = space.inner if self.tile else space.inner[:-1]
            share /= math.prod(estimates.count(axis.count) for axis in inner)
        elif isinstance(access, Store) and access.when.symbols & space.loaded:
            share = SELECTED_SHARE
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
        if group := self.ports[access]:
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
