"""The ways in which a loop nest can run: its fastest axis, its lanes, and how often a turn starts.

The memory system moves one line a cycle, so the axis that walks along lines goes innermost. A sum along that
axis keeps several partial sums to hide the adder's latency, and adds them up as it goes. A sum along another
axis, as in a matrix product, is *interleaved*: a tile of independent sums takes turns at the adder.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from amaranth.utils import ceil_log2

from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.storage import memory as ram
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.programs.choices import Choice, Resource, area_of, port_resources
from tailrace.hw.programs.device.ports import ADDRESS_BITS, LoadPort, StorePort
from tailrace.hw.programs.heap import ALIGNMENT
from tailrace.hw.programs.image import MARGIN
from tailrace.hw.programs.ir.statements import Axis, Load, Store
from tailrace.hw.programs.ir.values import FALSE, TRUE, Integer, Value, postorder
from tailrace.hw.programs.loops.arrangement import Arrangement, Order, step_of
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.loops.gathers import gathers
from tailrace.hw.programs.loops.lanes import unrolled
from tailrace.hw.programs.loops.space import Space, collapsed, padded
from tailrace.hw.programs.loops.tables import table_loads, table_resources
from tailrace.hw.programs.loops.transposed import block_side, row_walks, transposed, with_inner_loop
from tailrace.hw.programs.loops.vectors import WIDEST_GAP
from tailrace.hw.programs.schedule.operators import LONGEST_CHAIN, Catalog, Operator, normalized
from tailrace.hw.programs.schedule.timetable import latency
from tailrace.hw.programs.target import Target

# The order of a sum follows from these, never from the part, so that it can be reproducible.
NOMINAL_DRAM = Dram(banks=1)
NOMINAL_CACHE_BYTES = 256 << 10
NOMINAL_LATENCY = 8
LONGEST_TILE = 30
# A tile whose rows take RAM is at most this much longer than its recurrence, which shared units lengthen.
LONGEST_TILE_RATIO, SHARING_SLACK = 1.3, 1.15
DIVIDER_HANDICAP = 1.02
# The lanes for which one unit may serve, at a guess.
MOST_SHARING = 8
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
    """The smallest first, and then faster ones: shorter intervals, and more lanes while they fit."""
    nest = _Nest(collapsed(_sorted(space, target.estimates)), target, limit)
    found: list[Option] = []
    for candidate in nest.options(1, nest.intervals()):
        found = [
            *(x for x in found if not (candidate.units <= x.units and candidate.cycles <= x.cycles)),
            candidate,
        ]
    found += nest.widened(found[-1])
    for other in other_nests(space, target, limit):
        rivals = list(found)
        found += [
            x
            for x in other.from_one_lane()
            if all(LEAST_GAIN * x.cycles < y.cycles for y in rivals if y.area.luts <= x.area.luts)
        ]
    return found


def other_nests(space: Space, target: Target, limit: Area) -> Iterator["_Nest"]:
    """The arrangements that suit only some spaces."""
    if not space.outer or space.stop is not FALSE or space.has_ended is not FALSE:
        return
    space = collapsed(_sorted(space, target.estimates))
    index, is_loop = (space.inner or space.outer)[-1].index, bool(space.inner) and not space.reductions
    order = Order.ALONG_ROWS if is_loop and _walks_along_rows(space) else Order.STREAMED
    if order is Order.ALONG_ROWS:
        yield _Nest(space, target, limit, order)
    # Lanes across sums, and the order of a reproducible sum, follow from `_interleaves` alone.
    is_in_order = order is Order.ALONG_ROWS or not (is_loop or _interleaves(space, target))
    if is_in_order and table_loads(space, index):
        yield _Nest(space, target, limit, order, has_tables=True)
    if row_walks(nested := with_inner_loop(space)):
        yield _Nest(nested, target, limit, Order.TRANSPOSED)


def _walks_along_rows(space: Space) -> bool:
    """Whether an inner loop runs along a row of its own, and never stores to one element twice."""
    row, column = space.outer[-1].index, space.inner[0].index
    places = {x: place for x, place in space.positions.items() if x in space.body}
    walks = {
        x
        for x, place in places.items()
        if place.stride(column).constant and space.is_steady(place.irregular, column)
    }
    own = (x for x in walks if places[x].stride(row) is not FALSE or places[x].irregular is not FALSE)
    return any(own) and all(x in walks for x in places if isinstance(x, Store))


class _Nest:
    """One order of a space, with any number of lanes."""

    def __init__(
        self,
        space: Space,
        target: Target,
        limit: Area,
        order: Order = Order.STREAMED,
        has_tables: bool = False,
    ) -> None:
        self._space, self._target, self._limit = space, target, limit
        self.order, self.has_tables = order, has_tables
        self._interleaves = order is not Order.STREAMED or _interleaves(space, target)
        self._across = order is not Order.ALONG_ROWS and (self._interleaves or not space.inner)
        self._axis = (space.outer if self._across else space.inner)[-1]
        self._is_exact = all(isinstance(reduction.result.type, Integer) for reduction in space.reductions)
        self._is_fixed = target.reproducible and not self._is_exact
        self._recurrence = _recurrence(space, target.catalog) + 1
        self._each = _operators(target.catalog, space, space.values())
        self._combining = _operators(target.catalog, space, (x.combined for x in space.reductions))
        # Lanes share the addresses of a table's rows and, where a turn takes several cycles, units.
        addresses = (place.irregular for place in space.positions.values() if has_tables)
        own = self._each - _operators(target.catalog, space, addresses)
        sharing = 1 if order is Order.STREAMED else MOST_SHARING
        self._lane_area = area_of({kind: n / sharing if kind.is_unit else n for kind, n in own.items()})

    def intervals(self) -> list[int]:
        """Those at which the count of some kind of unit changes, longest first."""
        counts = [n + 3 * self._combining[kind] for kind, n in self._each.items() if kind.is_unit]
        return sorted({1} | {-(-n // share) for n in counts for share in range(1, n + 1)}, reverse=True)

    def from_one_lane(self) -> list[Option]:
        """Each is faster than the one before."""
        narrow = (x for lanes in (1, 2) if self._allows(lanes) for x in self.options(lanes, [1]))
        first = next((x for x in narrow if x.area.fits(self._limit)), None)
        return [first, *self.widened(first)] if first else []

    def widened(self, narrow: Option) -> list[Option]:
        """Those with more lanes that fit, and gain over the one before."""
        found, count = [narrow], self._target.estimates.count(self._axis.count)

        def widen(lanes: int) -> bool:
            """Adds the options with that many lanes, if any fits and gains."""
            best = found[-1]
            if not self._allows(lanes):
                return False
            for wider in self.options(lanes, [1], has_windows=self.order is Order.STREAMED):
                gains = wider.singles <= best.singles and LEAST_GAIN * wider.cycles < found[-1].cycles
                if (gains or lanes <= self._target.least_lanes) and wider.area.fits(self._limit):
                    found.append(wider)
            return found[-1] is not best

        if self.order is Order.TRANSPOSED:
            # A block also has the rows beside those of the lanes.
            spare = next(k for k in range(1, 64) if block_side(self._space, 64 - k + 1) == 64) - 1
            for side in (1 << k for k in range(1, 7)):
                if side - spare > narrow.arrangement.lanes:
                    widen(side - spare)
            return found[1:]
        lanes = narrow.arrangement.lanes
        if self.order is Order.STREAMED and gathers(self._space, self._axis.index):
            widen(1)
        while widen(2 * lanes):
            lanes *= 2
        # Where twice as many are too large, or gain nothing, fewer may still do.
        if self.has_tables:  # whose words have any width, so that a row may divide evenly
            even = (-(-count // turns) for turns in range(-(-count // (2 * lanes)), -(-count // lanes)))
            any(map(widen, dict.fromkeys(x for x in even if x >= LEAST_GAIN * lanes)))
        elif lanes > 1:
            any(widen(lanes * quarters // 4) for quarters in (7, 6, 5) if lanes * quarters % 4 == 0)
        return found[1:]

    def _allows(self, lanes: int) -> bool:
        """Whether there is work and room for that many, and those beyond an array's end stay in memory."""
        space, target = self._space, self._target
        if lanes > 1 and not (self._across or self._interleaves or (space.reductions and not self._is_fixed)):
            return False
        if self.order is Order.TRANSPOSED:
            size = max(access.array.element_bytes for access in row_walks(space))
            if not 1 < block_side(space, lanes) <= target.memory.line_bytes // size:
                return False
        moves = [
            (place.stride(self._axis.index).constant or 0) * x.array.element_bytes
            for x, place in space.positions.items()
            if self.order is not Order.TRANSPOSED
            or abs(place.stride(self._axis.index).constant or 0) <= WIDEST_GAP
        ]
        is_inside = all(-ALIGNMENT <= lanes * move <= MARGIN // 2 for move in moves)
        has_room = (self._lane_area * lanes).fits(self._limit * (1 if self.has_tables else 2))
        return (
            is_inside
            and has_room
            and lanes <= min(target.estimates.count(self._axis.count), target.most_lanes)
        )

    def options(self, lanes: int, intervals: Iterable[int], *, has_windows: bool = False) -> Iterator[Option]:
        if self.order is Order.TRANSPOSED:
            space = transposed(self._space, lanes)
        else:
            space = unrolled(self._space, lanes, across=self._across)
        operators = _operators(self._target.catalog, space, space.values())
        length = (self._space.outer[-1] if self._interleaves else self._axis).count
        base = Arrangement(
            space,
            self._target,
            length,
            lanes,
            order=self.order,
            has_tables=self.has_tables,
            limit=self._limit,
        )
        if self.order is not Order.STREAMED:
            yield from (self._option(x, operators) for x in self._paced(base))
            return
        for interval in intervals:
            arrangement = replace(base, interval=interval, has_windows=has_windows)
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

    def _paced(self, arrangement: Arrangement) -> Iterator[Arrangement]:
        """At the longest interval that memory and the recurrence leave free, with a tile to suit.

        A longer interval takes fewer units, and fewer rows in flight.
        """
        target, is_along = self._target, self.order is Order.ALONG_ROWS
        cycles = _longest_cycle(arrangement.space if is_along else self._space, target.catalog) + 2 - is_along
        turns = math.ceil(arrangement.turns(target.estimates))
        pace = replace(arrangement, tile=turns).pace(target.estimates)
        optional = sum(arrangement.switch(access) is not TRUE for access in arrangement.ports)
        free = max((pace.lines / pace.turns - optional) / target.memory.dram.rate, cycles / turns, 1)
        interval = min(math.floor(free), arrangement.lanes)
        slack = 1 if interval == 1 else SHARING_SLACK
        least = math.ceil(slack * cycles / interval) if self._space.carried else 1
        tiles = [*range(least, math.ceil(LONGEST_TILE_RATIO * least) + 1)]
        tiles.append(1 << ceil_log2(least))  # which takes no divider
        tile = min(tiles, key=lambda x: -(-turns // x) * x * (1 if x.bit_count() == 1 else DIVIDER_HANDICAP))
        yield replace(arrangement, interval=interval, tile=tile)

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
        depths = {group.table: words for group, words in arrangement.tables.items()}
        units += table_resources(list(arrangement.tables), depths, memory)
        is_plain = self.order is Order.STREAMED and not self.has_tables and not arrangement.gathers
        return Option(
            arrangement=arrangement,
            summed=self._space if self._across or self._is_exact else padded(space, arrangement.lead),
            cycles=arrangement.cycles(self._target.estimates),
            units=units,
            own=own + Area(luts=PORT_LUTS * bits + OPERAND_LUTS * operands) + _delays(arrangement),
            is_wide=arrangement.lanes > 1 or not is_plain,
        )


def _delays(arrangement: Arrangement) -> Area:
    """The RAM in which elements wait: for the lanes before theirs along a row, or to be transposed."""
    space, tile, family = arrangement.space, arrangement.tile, arrangement.target.memory.family
    if arrangement.order is Order.STREAMED:
        return Area()
    rings = Counter((c.distance * tile, c.current.type.width) for c in space.carried)
    total = sum((ram(*shape, family, is_clocked=False) * n for shape, n in rings.items()), Area())
    if arrangement.order is Order.ALONG_ROWS and arrangement.lanes > 1:
        widths = Counter(x.array.element.width for x in space.body if isinstance(x, Load | Store))
        total = sum((ram(max(tile // 2, 1), width, family) * (n / 2) for width, n in widths.items()), total)
    return total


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


def _longest_cycle(space: Space, catalog: Catalog) -> int:
    """The same for a loop, but only from each variable to those that it follows from."""
    variables, longest = {c.current: c for c in space.carried}, 0
    for current in variables:
        sources, pending = {current}, [current]
        while pending:
            found = variables[pending.pop()].next.symbols.intersection(variables) - sources
            sources |= found
            pending += found
        longest = max(longest, latency(catalog, [current], (variables[x].next for x in sources)))
    return longest


def _operators(catalog: Catalog, space: Space, roots: Iterable[Value]) -> Counter[Operator]:
    """How many operations of each kind a turn needs for these values."""
    varying = (x for x in postorder(roots) if x.operands and not space.varying.isdisjoint(x.symbols))
    found = Counter[Operator]()
    for value in varying:
        if value.op == "linear" and len(value.operands) > LONGEST_CHAIN:  # a tree of adders
            found[catalog[value.operands[-1] + value.operands[-2]]] += len(value.operands)
        else:
            found[catalog[normalized(value)]] += 1
    return found
