"""Choose how a loop nest runs: its fastest axis, its lanes, and how often a turn starts.

The memory system moves one line a cycle, so the axis that walks along lines goes innermost. A sum along that
axis keeps several partial sums to hide the adder's latency, and adds them up as it goes. A sum along another
axis, as in a matrix product, is *interleaved*: a tile of independent sums takes turns at the adder.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from amaranth.utils import ceil_log2

from tailrace.cores.graph.storage import Area
from tailrace.hw.programs.ir.statements import Axis, Load, Store
from tailrace.hw.programs.ir.values import FALSE, Integer, Value, postorder
from tailrace.hw.programs.loops.estimates import SMALL_VECTOR, Estimates
from tailrace.hw.programs.loops.space import Space, collapsed, unrolled
from tailrace.hw.programs.loops.vectors import Group, groups
from tailrace.hw.programs.schedule.modulo import unit_counts
from tailrace.hw.programs.schedule.operators import Catalog, normalized
from tailrace.hw.programs.schedule.timetable import latency

# The order of a sum follows from these, never from the part, so that it can be reproducible.
NOMINAL_LINE_BYTES = 64
NOMINAL_LATENCY = 8
LONGEST_TILE = 30
# More lanes must gain this much, or they are not worth their area.
LEAST_GAIN = 1.15
# What a lane costs besides its units, for each bit that it loads or stores.
LUTS_A_LANE_BIT = 6


@dataclass(frozen=True, kw_only=True)
class Target:
    """What loops are arranged for. `allowance` is the area for one pipeline's units and lanes."""

    catalog: Catalog
    estimates: Estimates
    line_bytes: int
    allowance: Area
    reproducible: bool


@dataclass(frozen=True, eq=False)
class Arrangement:
    """A space, already unrolled to its `lanes`, whose turns are at least `interval` cycles apart.

    With a `tile`, so many turns of the last outer axis run inside the inner axes. `ways` is the fold's.
    """

    space: Space
    target: Target
    length: int  # of the fastest axis before it was unrolled, as estimated
    lanes: int = 1
    tile: int = 0
    ways: int = 1
    interval: int = 1

    @property
    def fastest(self) -> Axis:
        """The axis that changes with every turn."""
        return (self.space.outer if self.tile or not self.space.inner else self.space.inner)[-1]

    @property
    def turns(self) -> int:
        """Along that axis, as estimated."""
        return -(-self.length // self.lanes)

    @cached_property
    def groups(self) -> list[Group]:
        """The accesses that go as vectors."""
        # Idle turns between rows would delay a loop's variables, or change the order of a sum.
        space = self.space
        may_straddle = (
            bool(self.tile) or not space.inner or (bool(space.reductions) and len(space.inner) == 1)
        )
        return groups(space, self.fastest.index, self.target.line_bytes, may_straddle=may_straddle)

    @property
    def lead(self) -> int:
        """Turns at the start of each row in which only loads happen."""
        return max((group.reach for group in self.groups if isinstance(group.first, Load)), default=0)

    @property
    def lag(self) -> int:
        """Turns at its end in which only stores do."""
        return max((group.reach for group in self.groups if isinstance(group.first, Store)), default=0)

    @cached_property
    def singles(self) -> list[Load | Store]:
        """The accesses that are in no group."""
        grouped = {access for group in self.groups for access in group.members.values()}
        return [access for access in self.space.positions if access not in grouped]

    def step(self, access: Load | Store, line_bytes: int) -> float:
        """The share of a line by which the access moves each turn; all of one if it jumps."""
        return _step(self.space, access, self.fastest.index, self.target.estimates, line_bytes)

    def traffic(self, line_bytes: int) -> float:
        """Lines of memory that a turn asks for, on average."""
        row = self.tile or self.turns
        firsts = [*self.singles, *(group.first for group in self.groups)]
        return sum(min(self.step(access, line_bytes) + 1 / row, 1) for access in firsts)

    def efficiency(self) -> float:
        """The share of lanes that do work, over all turns."""
        row = self.tile or self.turns
        return self.length / self.lanes / (math.ceil(self.turns / row) * (row + self.lead + self.lag))

    def rate(self) -> float:
        """Points a cycle."""
        return self.lanes * self.efficiency() / max(self.interval, self.traffic(self.target.line_bytes))


def arrange(space: Space, target: Target, *, is_hot: bool) -> tuple[Arrangement, Space]:
    """The arrangement, and the space whose sums are in its order. Only a hot loop gets lanes."""
    space = collapsed(_sorted(space, target.estimates))
    interleaves = _interleaves(space, target)
    across = interleaves or not space.inner
    length = target.estimates.count((space.outer if across else space.inner)[-1].count)
    is_exact = all(isinstance(reduction.result.type, Integer) for reduction in space.reductions)
    is_fixed = target.reproducible and not is_exact
    cycles = _recurrence(space, target.catalog)
    units = unit_counts(target.catalog, _computed(space))

    def area(lanes: int, interval: int) -> Area:
        shared = sum((kind.area * -(-count * lanes // interval) for kind, count in units.items()), Area())
        bits = sum(access.array.element.width for access in space.positions)
        return shared + Area(luts=LUTS_A_LANE_BIT * bits * (lanes - 1))

    def candidate(lanes: int, interval: int) -> Arrangement:
        plain = Arrangement(unrolled(space, lanes, across=across), target, length, lanes, interval=interval)
        distance = -(-(cycles + 1) // interval)
        if interleaves:
            return _tiled(plain, distance)
        if space.reductions:
            return replace(plain, ways=NOMINAL_LATENCY if is_fixed else 1 << ceil_log2(distance))
        return plain

    longest = max(units.values(), default=1)
    best = candidate(1, next((k for k in range(1, longest) if area(1, k).fits(target.allowance)), longest))
    ports, lanes = len(best.singles) + len(best.groups), 2
    may_unroll = is_hot and (across or (bool(space.reductions) and not is_fixed))
    while may_unroll and lanes <= length and area(lanes, 1).fits(target.allowance):
        wider = candidate(lanes, 1)
        if len(wider.singles) + len(wider.groups) > ports or wider.rate() < LEAST_GAIN * best.rate():
            break
        best, lanes = wider, 2 * lanes
    return best, space if across else best.space


def _tiled(arrangement: Arrangement, least: int) -> Arrangement:
    """With the tile that wastes fewest turns, of those that leave that many between two of one sum."""
    probe = replace(arrangement, tile=1)
    count, idle = probe.turns, probe.lead + probe.lag
    tiles = range(max(least - idle, 2), max(LONGEST_TILE - idle, least) + 1)
    return replace(probe, tile=min(tiles, key=lambda tile: (-(-count // tile) * (tile + idle), -tile)))


def _step(space: Space, access: Load | Store, index: Value, estimates: Estimates, line_bytes: int) -> float:
    place = space.positions[access]
    stride = estimates.number(place.stride(index))
    if stride is None or place.irregular is not FALSE:
        return 1.0
    # A row that is short in the example may be long in another call.
    is_row = place.stride(index).constant is None and abs(stride) > SMALL_VECTOR
    return 1.0 if is_row else min(abs(stride) * access.array.element_bytes / line_bytes, 1.0)


def _sorted(space: Space, estimates: Estimates) -> Space:
    """With the axes that move least through memory last."""

    def movement(axis: Axis) -> tuple[float, float]:
        hot, cold = (
            sum(
                _step(space, s, axis.index, estimates, NOMINAL_LINE_BYTES)
                for s in part
                if s in space.positions
            )
            for part in (space.body, space.before + space.after)
        )
        return -hot, -cold

    inner = tuple(sorted(space.inner, key=movement)) if space.reductions else space.inner
    return replace(space, outer=tuple(sorted(space.outer, key=movement)), inner=inner)


def _interleaves(space: Space, target: Target) -> bool:
    """Whether independent sums, or runs of a loop, should take turns."""
    if not (space.outer and space.inner):
        return False
    nominal = replace(target, line_bytes=NOMINAL_LINE_BYTES)
    along = Arrangement(space, nominal, target.estimates.count(space.inner[-1].count))
    across = _tiled(replace(along, length=target.estimates.count(space.outer[-1].count)), NOMINAL_LATENCY)
    is_slow = any(not isinstance(carried.current.type, Integer) for carried in space.carried)
    # A loop has no lanes along itself; anything else is worth up to four.
    least = NOMINAL_LATENCY if is_slow else 1 / 4 if space.reductions else 1
    speed = across.efficiency() / max(across.traffic(NOMINAL_LINE_BYTES), 1 / 4)
    return speed > along.efficiency() / max(along.traffic(NOMINAL_LINE_BYTES), least)


def _recurrence(space: Space, catalog: Catalog) -> int:
    """Cycles from reading the variables of the inner axes to writing them."""
    sources = [*(r.left for r in space.reductions), *(c.current for c in space.carried)]
    return latency(
        catalog, sources, [*(r.combined for r in space.reductions), *(c.next for c in space.carried)]
    )


def _computed(space: Space) -> list[Value]:
    """The values that each point computes."""
    values = [normalized(x) for x in postorder(space.values()) if x.operands]
    return [value for value in values if not space.varying.isdisjoint(value.symbols)]
