"""The ways in which a loop nest can run: its fastest axis, its lanes, and how often a turn starts.

The memory system moves one line a cycle, so the axis that walks along lines goes innermost. A sum along that
axis keeps several partial sums to hide the adder's latency, and adds them up as it goes. A sum along another
axis, as in a matrix product, is *interleaved*: a tile of independent sums takes turns at the adder.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count

from amaranth.utils import ceil_log2

from tailrace.cores.graph.storage import Area
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.programs.choices import Choice, Resource, area_of, port_resources
from tailrace.hw.programs.device.ports import ADDRESS_BITS, LoadPort, StorePort
from tailrace.hw.programs.heap import ALIGNMENT
from tailrace.hw.programs.image import MARGIN
from tailrace.hw.programs.ir.statements import Axis, Load
from tailrace.hw.programs.ir.values import Integer, Value, postorder
from tailrace.hw.programs.loops.arrangement import Arrangement, step_of
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.loops.gathers import gathers
from tailrace.hw.programs.loops.lanes import unrolled
from tailrace.hw.programs.loops.space import Space, collapsed, padded
from tailrace.hw.programs.schedule.operators import Catalog, Operator, normalized
from tailrace.hw.programs.schedule.timetable import latency
from tailrace.hw.programs.target import Target

# The order of a sum follows from these, never from the part, so that it can be reproducible.
NOMINAL_DRAM = Dram(banks=1)
NOMINAL_CACHE_BYTES = 256 << 10
NOMINAL_LATENCY = 8
LONGEST_TILE = 30
# More lanes must gain this much, or they are not worth their area.
LEAST_GAIN = 1.1
# Beyond the operators, for each bit of a turn's ports and for each bit of an operand of a unit: the shared
# multiplexers and the delay lines.
PORT_LUTS, OPERAND_LUTS = 0.5, 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class Option(Choice):
    """An arrangement with what one run of it takes. `summed` is the space whose sums are in its order."""

    arrangement: Arrangement
    summed: Space

    @property
    def singles(self) -> int:
        """Its ports that take one element."""
        return sum(group is None for group in self.arrangement.ports.values())


def options(space: Space, target: Target, limit: Area) -> list[Option]:
    """From the smallest to the fastest: shorter intervals, and then more lanes, while they fit the limit."""
    nest = _Nest(collapsed(_sorted(space, target.estimates)), target)
    found: list[Option] = []
    for candidate in nest.options(1, nest.intervals()):
        found = [
            *(x for x in found if not (candidate.units <= x.units and candidate.cycles <= x.cycles)),
            candidate,
        ]

    def widen(lanes: int) -> bool:
        """Adds the options with that many lanes, if any fits and gains."""
        best = found[-1]
        if lanes > 1 and not (nest.allows(lanes) and (nest.lane_area * lanes).fits(limit * 2)):
            return False
        for wider in nest.options(lanes, [1], has_windows=True):
            is_vector = wider.singles <= best.singles
            if is_vector and wider.area.fits(limit) and LEAST_GAIN * wider.cycles < found[-1].cycles:
                found.append(wider)
        return found[-1] is not best

    if nest.has_gathers:
        widen(1)
    lanes = next(1 << k for k in count() if not widen(2 << k))
    # Where twice as many are too large, or gain nothing, fewer may still do.
    if lanes > 1:
        any(widen(lanes * quarters // 4) for quarters in (7, 6, 5) if lanes * quarters % 4 == 0)
    return found


class _Nest:
    def __init__(self, space: Space, target: Target) -> None:
        self._space, self._target = space, target
        self._interleaves = _interleaves(space, target)
        self._across = self._interleaves or not space.inner
        self._axis = (space.outer if self._across else space.inner)[-1]
        is_exact = all(isinstance(reduction.result.type, Integer) for reduction in space.reductions)
        self._is_fixed = target.reproducible and not is_exact
        self._recurrence = _recurrence(space, target.catalog) + 1
        self._each = _operators(target.catalog, space, space.values())
        self._combining = _operators(target.catalog, space, (x.combined for x in space.reductions))
        self.has_gathers = bool(gathers(space, self._axis.index))
        self.lane_area = area_of(self._each)

    def intervals(self) -> list[int]:
        """Those at which the count of some kind of unit changes, longest first."""
        counts = [n + 3 * self._combining[kind] for kind, n in self._each.items() if kind.is_unit]
        return sorted({1} | {-(-n // share) for n in counts for share in range(1, n + 1)}, reverse=True)

    def allows(self, lanes: int) -> bool:
        """Whether there is work for that many, and those beyond an array's end stay within memory."""
        if not (self._across or (self._space.reductions and not self._is_fixed)):
            return False
        if lanes > self._target.most_lanes:
            return False
        places = self._space.positions.items()
        moves = [
            (place.stride(self._axis.index).constant or 0) * x.array.element_bytes for x, place in places
        ]
        is_inside = all(-ALIGNMENT <= lanes * move <= MARGIN // 2 for move in moves)
        return is_inside and lanes <= self._target.estimates.count(self._axis.count)

    def options(self, lanes: int, intervals: Iterable[int], *, has_windows: bool = False) -> Iterator[Option]:
        space = unrolled(self._space, lanes, across=self._across)
        operators = _operators(self._target.catalog, space, space.values())
        for interval in intervals:
            arrangement = Arrangement(
                space, self._target, self._axis.count, lanes, interval=interval, has_windows=has_windows
            )
            distance = -(-self._recurrence // interval)
            if self._interleaves:
                yield self._option(_tiled(arrangement, distance), operators)
                # A row that is too short to hide the adder's latency needs partial sums as well.
                turns = -(-self._target.estimates.count(self._axis.count) // lanes)
                if space.reductions and not self._is_fixed and lanes > 1 and LEAST_GAIN * turns < distance:
                    ways = 1 << ceil_log2(-(-distance // max(turns, 2)))
                    yield self._option(
                        _tiled(replace(arrangement, ways=ways), -(-distance // ways)), operators
                    )
            elif space.reductions:
                ways = NOMINAL_LATENCY if self._is_fixed else 1 << ceil_log2(distance)
                yield self._option(replace(arrangement, ways=ways), operators)
            else:
                yield self._option(arrangement, operators)

    def _option(self, arrangement: Arrangement, operators: Counter[Operator]) -> Option:
        space, memory, interval = arrangement.space, self._target.memory, arrangement.interval
        trees = ceil_log2(arrangement.ways) * (arrangement.lanes if self._across else 1)
        operators = operators + Counter({kind: trees * n for kind, n in self._combining.items()})
        units = Counter[Resource]({kind: -(-n // interval) for kind, n in operators.items() if kind.is_unit})
        own = area_of({kind: n for kind, n in operators.items() if not kind.is_unit})
        operands = sum(n * kind.operand_bits for kind, n in operators.items() if kind.is_unit)
        bits = 0
        for access, group in arrangement.ports.items():
            size, walk = access.array.element_bytes, arrangement.walk(access)
            bits += (width := 8 * size * (group.length if group else 1))
            port = (
                LoadPort(width, size if walk.straddles else width // 8, memory.depth, *walk)
                if isinstance(access, Load)
                else StorePort(width, memory.lut_ram_depth, size if walk.straddles else None)
            )
            units += port_resources(port, memory)
        for batch in arrangement.gathers:
            size = batch[0].array.element_bytes
            bits += (8 * size + ADDRESS_BITS) * len(batch)
            units += port_resources(LoadPort(8 * size, size, memory.depth, False, lanes=len(batch)), memory)
        return Option(
            arrangement=arrangement,
            summed=self._space if self._across else padded(space, arrangement.lead),
            cycles=arrangement.cycles(self._target.estimates),
            units=units,
            own=own + Area(luts=PORT_LUTS * bits + OPERAND_LUTS * operands),
            is_wide=arrangement.lanes > 1 or bool(arrangement.gathers),
        )


def _tiled(arrangement: Arrangement, least: int) -> Arrangement:
    """With the tile that wastes fewest turns, of those that leave that many between two of one sum."""
    probe = replace(arrangement, tile=1)
    turns, idle = -(-probe.target.estimates.count(probe.length) // probe.lanes), probe.lead
    tiles = range(max(least - idle, 2), max(LONGEST_TILE - idle, 2 * least) + 1)
    return replace(probe, tile=min(tiles, key=lambda tile: (-(-turns // tile) * (tile + idle), -tile)))


def _sorted(space: Space, estimates: Estimates) -> Space:
    """With the axes that move least through memory last."""

    def movement(axis: Axis) -> tuple[float, float]:
        hot, cold = (
            sum(
                step_of(space, s, axis.index, estimates, NOMINAL_DRAM.word_bytes)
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
    nominal = replace(
        target, memory=replace(target.memory, dram=NOMINAL_DRAM, cache_bytes=NOMINAL_CACHE_BYTES)
    )
    along = Arrangement(space, nominal, space.inner[-1].count)
    across = _tiled(replace(along, length=space.outer[-1].count), NOMINAL_LATENCY)
    is_slow = any(not isinstance(carried.current.type, Integer) for carried in space.carried)
    # A loop has no lanes along itself; anything else is worth up to four.
    least = NOMINAL_LATENCY if is_slow else 1 / 4 if space.reductions else 1
    one, other = across.pace(target.estimates), along.pace(target.estimates)
    return max(one.lines, one.turns / 4) < max(other.lines, other.turns * least)


def _recurrence(space: Space, catalog: Catalog) -> int:
    """Cycles from reading the variables of the inner axes to writing them."""
    sources = [*(r.left for r in space.reductions), *(c.current for c in space.carried)]
    return latency(
        catalog, sources, [*(r.combined for r in space.reductions), *(c.next for c in space.carried)]
    )


def _operators(catalog: Catalog, space: Space, roots: Iterable[Value]) -> Counter[Operator]:
    """How many operations of each kind a turn needs for these values."""
    varying = (x for x in postorder(roots) if x.operands and not space.varying.isdisjoint(x.symbols))
    return Counter(catalog[normalized(value)] for value in varying)
