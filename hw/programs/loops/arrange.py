"""The ways in which a loop nest can run: its fastest axis, its lanes, and how often a turn starts.

The memory system moves one line a cycle, so the axis that walks along lines goes innermost. A sum along that
axis keeps several partial sums to hide the adder's latency, and adds them up as it goes. A sum along another
axis, as in a matrix product, is *interleaved*: a tile of independent sums takes turns at the adder.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from amaranth.utils import ceil_log2

from tailrace.cores.graph.storage import Area
from tailrace.hw.programs.ir.statements import Axis, Load, Store
from tailrace.hw.programs.ir.values import Integer, Value, postorder
from tailrace.hw.programs.loops.estimates import SMALL_VECTOR, Estimates
from tailrace.hw.programs.loops.space import Space, collapsed, padded, unrolled
from tailrace.hw.programs.loops.vectors import Group, groups
from tailrace.hw.programs.schedule.modulo import unit_counts
from tailrace.hw.programs.schedule.operators import Catalog, Operator, normalized
from tailrace.hw.programs.schedule.timetable import latency
from tailrace.hw.programs.target import Target

# The order of a sum follows from these, never from the part, so that it can be reproducible.
NOMINAL_LINE_BYTES = 64
NOMINAL_LATENCY = 8
LONGEST_TILE = 30
# A store that data switches on and off is taken to happen this often.
SELECTED_SHARE = 1 / 4
# A load that moves by more of a line each turn gains nothing from a port that keeps lines.
LONGEST_COALESCED_STEP = 1 / 2
# More lanes must gain this much, or they are not worth their area.
LEAST_GAIN = 1.15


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
        # Idle turns between rows would delay a loop's variables, and they change the order of a sum.
        space, is_free = self.space, len(self.space.inner) == 1 or not self.target.reproducible
        may_straddle = bool(self.tile) or not space.inner or (bool(space.reductions) and is_free)
        return groups(space, self.fastest.index, self.target.memory.line_bytes, may_straddle=may_straddle)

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

    @property
    def ports(self) -> int:
        """That it has to memory."""
        return len(self.singles) + len(self.groups)

    def step(self, access: Load | Store, line_bytes: int) -> float:
        """The share of a line by which the access moves each turn; all of one if it jumps."""
        return _step(self.space, access, self.fastest.index, self.target.estimates, line_bytes)

    def traffic(self, line_bytes: int) -> float:
        """Lines of memory that a turn asks for, on average."""
        row = self.tile or self.turns
        firsts = [*self.singles, *(group.first for group in self.groups)]
        return sum(min(self.step(x, line_bytes) + 1 / row, self._share(x, line_bytes)) for x in firsts)

    def _share(self, access: Load | Store, line_bytes: int) -> float:
        """Of the turns in which it can ask for a line. A load that is not coalesced always does."""
        space = self.space
        if isinstance(access, Load) and self.step(access, line_bytes) > LONGEST_COALESCED_STEP:
            return 1
        if self.tile and access in space.after:
            return 1 / math.prod(self.target.estimates.count(axis.count) for axis in space.inner)
        loaded = (s.result for s in space.statements if isinstance(s, Load))
        return SELECTED_SHARE if isinstance(access, Store) and access.when.symbols.intersection(loaded) else 1

    def efficiency(self) -> float:
        """The share of lanes that do work, over all turns."""
        row = self.tile or self.turns
        return self.length / self.lanes / (math.ceil(self.turns / row) * (row + self.lead + self.lag))

    def rate(self) -> float:
        """Points a cycle."""
        return (
            self.lanes * self.efficiency() / max(self.interval, self.traffic(self.target.memory.line_bytes))
        )


@dataclass(frozen=True, eq=False)
class Option:
    """An arrangement with what it takes: `cycles` a point, shared units, and `bits` to and from memory.

    `summed` is the space whose sums are in its order.
    """

    arrangement: Arrangement
    summed: Space
    cycles: float
    units: Counter[Operator]
    bits: int


def options(space: Space, target: Target, limit: Area) -> list[Option]:
    """From the smallest to the fastest: shorter intervals, and then more lanes, whose units fit the limit."""
    space = collapsed(_sorted(space, target.estimates))
    interleaves = _interleaves(space, target)
    across = interleaves or not space.inner
    length = target.estimates.count((space.outer if across else space.inner)[-1].count)
    is_exact = all(isinstance(reduction.result.type, Integer) for reduction in space.reductions)
    is_fixed = target.reproducible and not is_exact
    recurrence = _recurrence(space, target.catalog) + 1
    each = _units(target.catalog, space, space.values())
    combining = _units(target.catalog, space, (reduction.combined for reduction in space.reductions))

    def option(lanes: int, interval: int) -> Option:
        arrangement = Arrangement(
            unrolled(space, lanes, across=across), target, length, lanes, interval=interval
        )
        distance, units = -(-recurrence // interval), Counter({kind: lanes * n for kind, n in each.items()})
        if interleaves:
            arrangement = _tiled(arrangement, distance)
        elif space.reductions:
            arrangement = replace(arrangement, ways=NOMINAL_LATENCY if is_fixed else 1 << ceil_log2(distance))
            units += {kind: n * ceil_log2(arrangement.ways) for kind, n in combining.items()}
        units = Counter({kind: -(-n // interval) for kind, n in units.items()})
        bits = lanes * sum(access.array.element.width for access in space.positions)
        summed = space if across else padded(arrangement.space, arrangement.lead + arrangement.lag)
        return Option(arrangement, summed, 1 / arrangement.rate(), units, bits)

    counts = [n + 3 * combining[kind] for kind, n in each.items()]
    intervals = {1} | {-(-n // share) for n in counts for share in range(1, n + 1)}
    found: list[Option] = []
    for candidate in (option(1, interval) for interval in sorted(intervals, reverse=True)):
        found = [*(x for x in found if not candidate.units <= x.units), candidate]
    while across or (space.reductions and not is_fixed):
        best = found[-1].arrangement
        if 2 * best.lanes > length or not (area_of(each) * 2 * best.lanes).fits(limit):
            break
        wider = option(2 * best.lanes, 1)
        if wider.arrangement.ports > best.ports or LEAST_GAIN * wider.cycles > found[-1].cycles:
            break
        found.append(wider)
    return found


def area_of(units: Mapping[Operator, int]) -> Area:
    """Of so many of each kind."""
    return sum((kind.area * count for kind, count in units.items()), Area())


def _tiled(arrangement: Arrangement, least: int) -> Arrangement:
    """With the tile that wastes fewest turns, of those that leave that many between two of one sum."""
    probe = replace(arrangement, tile=1)
    count, idle = probe.turns, probe.lead + probe.lag
    tiles = range(max(least - idle, 2), max(LONGEST_TILE - idle, least) + 1)
    return replace(probe, tile=min(tiles, key=lambda tile: (-(-count // tile) * (tile + idle), -tile)))


def _step(space: Space, access: Load | Store, index: Value, estimates: Estimates, line_bytes: int) -> float:
    place = space.positions[access]
    stride = estimates.number(place.stride(index))
    # np.roll and np.pad choose among regular indices, where a gather's come from memory.
    slope = estimates.slope(place.irregular, index, space.outer + space.inner)
    if stride is None or slope is None:
        return 1.0
    # A row that is short in the example may be long in another call.
    is_row = (slope or place.stride(index).constant is None) and abs(stride + slope) > SMALL_VECTOR
    return 1.0 if is_row else min(abs(stride + slope) * access.array.element_bytes / line_bytes, 1.0)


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
    dram = replace(target.memory.dram, banks=1, word_bytes=NOMINAL_LINE_BYTES)
    nominal = replace(target, memory=replace(target.memory, dram=dram))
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


def _units(catalog: Catalog, space: Space, roots: Iterable[Value]) -> Counter[Operator]:
    """How many operations of each kind each point needs for these values."""
    varying = (x for x in postorder(roots) if x.operands and not space.varying.isdisjoint(x.symbols))
    return unit_counts(catalog, list(map(normalized, varying)))
