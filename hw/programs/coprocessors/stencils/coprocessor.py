"""The sizes of coprocessor that a stencil can have, with their predicted area and cycles."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

from amaranth.lib import wiring
from amaranth.utils import ceil_log2

from tailrace.cores.graph.storage import Area, memory
from tailrace.cores.graph.timing import Timing
from tailrace.hw.fabric.area import queue
from tailrace.hw.programs.coprocessors.router.coprocessor import Router
from tailrace.hw.programs.coprocessors.stencils.engine import StencilEngine
from tailrace.hw.programs.coprocessors.stencils.form import Stencil
from tailrace.hw.programs.coprocessors.stencils.formulas import Registers
from tailrace.hw.programs.coprocessors.stencils.lanes import CellUpdate
from tailrace.hw.programs.coprocessors.stencils.plan import LEAD, StencilPlan, memory_ports, result_depth
from tailrace.hw.programs.coprocessors.stencils.step import StepPlan, word_width
from tailrace.hw.programs.coprocessors.stencils.tiling import (
    BLOCK_DEPTH,
    MOST_STRIP_STEPS,
    Size,
    Tiling,
    tiled_axes,
)
from tailrace.hw.programs.device.area import memory_area
from tailrace.hw.programs.device.ports import EnginePorts
from tailrace.hw.programs.heap import ALIGNMENT
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import substituted, values_in
from tailrace.hw.programs.ir.statements import Block
from tailrace.hw.programs.ir.values import FALSE, TRUE, Value, as_value
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.passes.effects import symbols_in
from tailrace.hw.programs.target import Target

LONGEST_CHAIN = 128
GROWTH = 3
"""If there is room, the line buffers hold a grid that is so many times as long each way as the example."""
_TOY = 15
_MEMORY_SHARE = 0.85
"""Of the block RAMs that are left, so that the engine and the cache have some."""
_LEAST_GAIN = 1.01
"""A larger size is on offer only if it is so much faster."""
_CONTROL = Area(luts=900, ffs=900)
"""The counters of the reader and the writer."""
_LANE_MASK = Area(luts=3, ffs=4)
_FENCE_CYCLES = 24
_ROUND_PASSES = (1, 2, 4, 8, 16)
_BUS_SHARE = 0.9
"""Of the lines a cycle that the memory system moves when loads and stores mix."""


class StencilKind:
    """The `kind` of one stencil's `Offload`, whose `work` has a value for each of the `symbols`."""

    def __init__(self, stencil: Stencil) -> None:
        self.stencil = stencil
        stages = [value for stage in stencil.stages for value in stage.values()]
        named = [stencil.count, stencil.extents, stencil.sources, stencil.states, stages, stencil.strip]
        named += [list(stencil.generated.values()), list(stencil.tables.values())]
        own = {*stencil.taps, *stencil.coordinates, stencil.step}
        self.symbols = tuple(sorted(symbols_in(values_in(named)) - own, key=lambda symbol: symbol.rank))

    def __repr__(self) -> str:
        return "stencil"

    def bound(self, call: Offload, values: Sequence[Value]) -> tuple[Value, ...]:
        """Values of the stencil, in the call's terms."""
        return substituted(tuple(values), dict(zip(self.symbols, call.work, strict=True)))

    def options(self, calls: Sequence[Offload], target: Target, limit: Area) -> list["StencilCoprocessor"]:
        """The sizes that no smaller one matches."""
        ranked = sorted(StencilSizes(self, target).fitting(calls[0], limit), key=lambda pair: pair[1])
        options, fewest = [], math.inf
        for option, _ in ranked:
            cycles = sum(option.cycles(call, target.estimates) for call in calls)
            if cycles * _LEAST_GAIN < fewest:
                options.append(option)
                fewest = cycles
        return options


class StencilSizes:
    """What all sizes of one stencil share on one part: the lanes, and the cost of the addresses."""

    def __init__(self, kind: StencilKind, target: Target) -> None:
        self.kind, self.stencil, self.memory = kind, kind.stencil, target.memory
        self.timing, self._estimates, self.router = target.catalog.timing, target.estimates, Router(target)
        self._tiled, self._steps = tiled_axes(kind.stencil), dict[int, StepPlan]()
        self.registers, self._lanes = _lanes(kind, self.timing)

    def step(self, lanes: int) -> StepPlan:
        """So many lanes wide."""
        if lanes not in self._steps:
            self._steps[lanes] = StepPlan(self.stencil, self._lanes, lanes)
        return self._steps[lanes]

    def tiling(self, size: Size, numbers: Sequence[int] | None = None, *, is_part: bool = False) -> Tiling:
        """For any grid, or for one with these extents and this number of steps, which may be part of one."""
        stencil = self.stencil
        if numbers is None:
            return Tiling(stencil, size, self._tiled, stencil.extents, stencil.count, stencil.strip)
        rows, *others, count = map(as_value, numbers)
        extent, strip = (3 * rows, (rows, 2 * rows)) if is_part else (rows, None)
        return Tiling(stencil, size, self._tiled, [extent, *others], count, strip)

    def plan(self, size: Size) -> StencilPlan:
        """Of that size."""
        return StencilPlan(self.step(size.lanes), self.tiling(size), self.registers, self.timing, self.memory)

    def numbers(self, call: Offload, estimates: Estimates) -> list[int]:
        """The extents, or a strip's, and the steps. A grid is short each way, even if it is no toy."""
        stencil = self.stencil
        rows = stencil.strip[1] - stencil.strip[0] if stencil.strip else stencil.extents[0]
        values = self.kind.bound(call, (rows, *stencil.extents[1:], stencil.count))
        numbers = [estimates.number(value) or 0 for value in values]
        return [n if _TOY < n < 2**63 else estimates.count(x) for n, x in zip(numbers, values, strict=True)]

    def is_part(self, call: Offload, estimates: Estimates) -> bool:
        """Whether the call is for a strip that is less than the grid."""
        stencil = self.stencil
        is_less = stencil.strip[1] - stencil.strip[0] < stencil.extents[0] if stencil.strip else FALSE
        return bool(estimates.number(*self.kind.bound(call, [is_less])))

    def fitting(self, call: Offload, limit: Area) -> Iterator[tuple["StencilCoprocessor", float]]:
        """Those that fit and waste least on the example, each with its LUTs, ports included."""
        *extents, steps = self.numbers(call, self._estimates)
        widest = max(source.array.element_bytes for source in self.stencil.sources)
        word_bytes = min(self.memory.line_bytes, ALIGNMENT if self.stencil.is_periodic[-1] else math.inf)
        for lanes in _even_shares(extents[-1], int(word_bytes) // widest):
            ports = memory_area(memory_ports(self.stencil, Size(lanes, 1, 0), self.memory), self.memory)
            room = limit + Area(luts=-ports.luts)
            room += Area(brams=(_MEMORY_SHARE - 1) * limit.brams, urams=(_MEMORY_SHARE - 1) * limit.urams)
            for chain in _even_shares(steps, LONGEST_CHAIN):
                options = (StencilCoprocessor(self, size) for size in self._capacities(lanes, chain, extents))
                option = next((option for option in options if option.area.fits(room)), None)
                if option is None:
                    break
                yield option, option.area.luts + ports.luts

    def _capacities(self, lanes: int, chain: int, extents: Sequence[int]) -> list[Size]:
        """From the most that is wanted, down to the least that holds the halos."""
        cells = math.prod(GROWTH * extents[axis] for axis in self._tiled)
        wanted = max(1 << ceil_log2(math.ceil(cells / lanes)), BLOCK_DEPTH)
        size = Size(lanes, chain, BLOCK_DEPTH)
        while not self.tiling(size, [*extents, 1]).is_possible:
            size = size._replace(capacity=2 * size.capacity)
        doublings = max(ceil_log2(wanted) - ceil_log2(size.capacity), 0)
        return [size._replace(capacity=size.capacity << k) for k in reversed(range(doublings + 1))]

    @cached_property
    def addressing(self) -> tuple[Area, Area, int]:
        """The area of the reader's and the writer's formulas, what each lane adds, and their latency."""
        stencil, plan = self.stencil, self.plan(Size(2, 2, 16 * BLOCK_DEPTH))
        masks = [field for field in stencil.generated if not field.is_uniform]
        each_lane = _LANE_MASK * (len(masks) + len(stencil.states))
        if any(field.type.width > 1 for field in masks):
            each_lane += plan.reading.area * 0.5
        return plan.reading.area + plan.writing.area, each_lane, plan.reading.latency + plan.store_latency


class StencilCoprocessor:
    """One size; see `protocol.Coprocessor`."""

    name = "stencil"

    def __init__(self, sizes: StencilSizes, size: Size) -> None:
        self.size, self.kind, self._sizes, self._step = size, sizes.kind, sizes, sizes.step(size.lanes)

    def __repr__(self) -> str:
        return "<stencil of {} lanes, {} steps and {} words a line>".format(*self.size)

    @cached_property
    def area(self) -> Area:
        sizes, (lanes, chain, _), step = self._sizes, self.size, self._step
        stencil, tiling, family = sizes.stencil, sizes.tiling(self.size), sizes.timing.family
        total = sum((stage.area(tiling, family) for stage in step.stages), Area()) * chain
        formulas, each_lane, _ = sizes.addressing
        results = sum(word_width(state.source.field, lanes) for state in stencil.states)
        masks = 3 + sum(word_width(field, lanes) for field in stencil.generated)
        total += memory(result_depth(step, self.size), results, family) + Area(ffs=results + step.width)
        total += queue(sizes.memory.depth, masks, family) + queue(2, masks, family)
        return total + formulas + each_lane * lanes + _CONTROL

    @property
    def ports(self) -> EnginePorts:
        return self._plan.ports

    def arguments(self, call: Offload) -> Sequence[Value]:
        return self._sizes.kind.bound(call, list(self._plan.registers.symbols))

    def cycles(self, call: Offload, estimates: Estimates) -> float:
        """A strip's call with more steps than a round stands for all its rounds, with their exchanges."""
        *extents, steps = numbers = self._sizes.numbers(call, estimates)
        if not self._sizes.is_part(call, estimates):
            return self._cycles(numbers, is_part=False)
        own = self.round_steps(numbers)
        rounds = math.ceil(steps / own)
        return rounds * self._cycles([*extents, own], is_part=True) + (rounds - 1) * self._exchange(
            extents, own
        )

    def round_steps(self, numbers: Sequence[int]) -> int:
        """The steps between two exchanges of halos, for a strip with these extents and steps in all.

        More passes a round hide more of the cables' latency, but each has deeper halos to update.
        """
        *extents, steps = numbers
        reach = sum(self._sizes.stencil.reach[0])
        most = max(min(steps, MOST_STRIP_STEPS, extents[0] // reach if reach else steps), 1)

        def cycles(own: int) -> float:
            each = self._cycles([*extents, own], is_part=True) + self._exchange(extents, own)
            return math.ceil(steps / own) * each

        return min(sorted({min(passes * self.size.chain, most) for passes in _ROUND_PASSES}), key=cycles)

    def _exchange(self, extents: Sequence[int], steps: int) -> float:
        stencil = self._sizes.stencil
        cells = steps * max(stencil.reach[0]) * math.prod(extents[1:])
        size = sum(cells * state.source.array.element_bytes for state in stencil.states)
        return self._sizes.router.transfer_cycles(size, 1, 1) if size else 0

    def _cycles(self, numbers: Sequence[int], *, is_part: bool) -> float:
        sizes, step, plan, steps = self._sizes, self._step, self._sizes.memory, numbers[-1]
        tiling = sizes.tiling(self.size, numbers, is_part=is_part)
        words = 1
        for total, span, stride, *_ in ([_number(value) for value in cut[:3]] for cut in tiling.cuts):
            words *= span * (1 + math.ceil((total - span) / stride) if total > span else 1)
        passes = max(math.ceil(steps / _number(tiling.chain)), 1 if tiling.is_one_pass is TRUE else 2)

        moved = [*sizes.stencil.sources, *(state.source for state in sizes.stencil.states)]
        cell_bytes = sum(source.array.element_bytes for source in moved if not source.field.is_uniform)
        pace = max(1, self.size.lanes * cell_bytes / (_BUS_SHARE * plan.line_bytes))
        stream = self.size.chain + words * pace
        lag = sum(_number(stage.lag(tiling)) for stage in step.stages)
        trip = (
            self.size.chain * (lag + step.latency)
            + sizes.addressing[2]
            + plan.dram.latency
            + plan.hit_latency
        )
        ahead = max(stream - trip, min(words, LEAD) * pace) if tiling.is_in_order is TRUE else words * pace
        period = trip + ahead + _FENCE_CYCLES * max(words * pace / ahead, 1)
        return (passes - 1) * period + stream + trip

    def ordered(self, call: Offload) -> Block:
        return call.body

    def component(self) -> wiring.Component:
        return StencilEngine(self._plan)

    @cached_property
    def _plan(self) -> StencilPlan:
        return self._sizes.plan(self.size)


@lru_cache(maxsize=16)
def _lanes(kind: StencilKind, timing: Timing) -> tuple[Registers, list[tuple[CellUpdate, CellUpdate]]]:
    """Each stage's lane, with a twin that all equal ones share, and the registers that they read."""
    registers = Registers(kind.symbols)
    lanes = [CellUpdate(stage, registers, timing) for stage in kind.stencil.stages]
    twins = {lane.structure: lane for lane in lanes}
    return registers, [(lane, twins[lane.structure]) for lane in lanes]


def _even_shares(total: int, most: int) -> list[int]:
    """The least numbers, up to `most`, that take each count of turns to cover the total."""
    return list(
        {math.ceil(total / share): share for share in range(max(min(total, most), 1), 0, -1)}.values()
    )[::-1]


def _number(value: Value) -> int:
    assert value.constant is not None
    return value.constant
