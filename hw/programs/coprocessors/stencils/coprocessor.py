"""The sizes of coprocessor that a stencil can have, with their predicted area and cycles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import islice

from amaranth.lib import wiring

from tailrace.cores.graph.distance import crossing_stages, read_latency
from tailrace.cores.graph.storage import Area, memory
from tailrace.cores.graph.timing import Timing
from tailrace.hw.fabric.area import queue
from tailrace.hw.programs.coprocessors.router.coprocessor import Router
from tailrace.hw.programs.coprocessors.stencils.chains import Chain, Steps, Variant
from tailrace.hw.programs.coprocessors.stencils.engine import StencilEngine
from tailrace.hw.programs.coprocessors.stencils.form import Stencil
from tailrace.hw.programs.coprocessors.stencils.plan import (
    LEAD,
    StencilPlan,
    chain_latency,
    memory_ports,
    result_depth,
)
from tailrace.hw.programs.coprocessors.stencils.step import word_width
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
from tailrace.hw.programs.loops.estimates import GROWTH, Estimates
from tailrace.hw.programs.passes.effects import symbols_in
from tailrace.hw.programs.target import FixedChain, Target

LONGEST_CHAIN = 128
_TOY = 15
_SHARE = 0.85
"""Of the memories and DSPs that are left, so that the engine and the cache have some."""
_AMPLE_LUTS = 0.5
"""A size that takes less than this share of the LUTs has no need of DSPs for its adders."""
_ADDRESS_DSPS = 24
"""In a size that the user fixes, these are left for addresses and for the sequencer."""
_BLOCK_RAM_SHARE = 0.6
"""Of the part's. In a size that the user fixes, further line buffers go into UltraRAM."""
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
        """The user's own size, or else those that no smaller one of their sort matches."""
        sizes = StencilSizes(self, target)
        if target.chain:
            return [sizes.fixed(target.chain)]
        options, fewest = [], {False: math.inf, True: math.inf}
        for option, _ in sorted(sizes.fitting(calls[0], limit), key=lambda pair: pair[1]):
            cycles = sum(option.cycles(call, target.estimates) for call in calls)
            if cycles * _LEAST_GAIN < min(fewest[False], fewest[option.spends_dsps]):
                options.append(option)
                fewest[option.spends_dsps] = cycles
        return options


class StencilSizes:
    """What all sizes of one stencil share on one part: the lanes, and the cost of the addresses."""

    def __init__(self, kind: StencilKind, target: Target) -> None:
        self.timing, self._estimates, self.router = target.catalog.timing, target.estimates, Router(target)
        self.kind, self.steps, self.memory = kind, _steps(kind, self.timing), target.memory
        self.stencil, self._tiled = self.steps.stencil, tiled_axes(kind.stencil)

    def tiling(self, size: Size, numbers: Sequence[int] | None = None, *, is_part: bool = False) -> Tiling:
        """For any grid, or for one with these extents and this number of steps, which may be part of one."""
        stencil = self.stencil
        if numbers is None:
            return Tiling(stencil, size, self._tiled, stencil.extents, stencil.count, stencil.strip)
        rows, *others, count = map(as_value, numbers)
        extent, strip = (3 * rows, (rows, 2 * rows)) if is_part else (rows, None)
        return Tiling(stencil, size, self._tiled, [extent, *others], count, strip)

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

    def fixed(self, asked: FixedChain) -> "StencilCoprocessor":
        """Of the user's own size."""
        lanes = min(asked.lanes, self._most_lanes)
        size = self._capacities(lanes, asked.steps, math.ceil(asked.width / lanes))[0]
        tiling = self.tiling(size)
        chain = self.steps.with_dsps(tiling, asked.dsps - _ADDRESS_DSPS)
        if self.timing.part.urams:
            chain = self.steps.within_brams(tiling, chain, _BLOCK_RAM_SHARE * self.timing.part.brams)
        return StencilCoprocessor(self, size, chain)

    def fitting(self, call: Offload, limit: Area) -> Iterator[tuple["StencilCoprocessor", float]]:
        """Those that fit and waste least on the example, each with its LUTs, ports included."""
        *extents, steps = self.numbers(call, self._estimates)
        cells = math.prod(GROWTH * extents[axis] for axis in self._tiled)
        for lanes in _even_shares(extents[-1], self._most_lanes):
            ports = memory_area(memory_ports(self.stencil, Size(lanes, 1, 0), self.memory), self.memory)
            room = replace(limit, luts=limit.luts - ports.luts, brams=_SHARE * limit.brams)
            room = replace(room, urams=_SHARE * limit.urams)
            for chain in _even_shares(steps, LONGEST_CHAIN):
                sizes = self._capacities(lanes, chain, math.ceil(cells / lanes))
                if not (options := list(self._deepest(sizes, room))):
                    break
                yield from ((option, option.area.luts + ports.luts) for option in options)

    def _deepest(self, sizes: Sequence[Size], room: Area) -> Iterator["StencilCoprocessor"]:
        """The first size that fits as it is, and where LUTs are short, the first that does with DSPs."""
        plain = (StencilCoprocessor(self, size) for size in sizes)
        if option := next((each for each in plain if each.area.fits(room)), None):
            yield option
        if not option or option.area.luts > _AMPLE_LUTS * room.luts:
            chain = self.steps.with_dsps(self.tiling(sizes[0]), _SHARE * room.dsps)
            lean = (StencilCoprocessor(self, size, chain) for size in sizes)
            yield from islice((each for each in lean if each.spends_dsps and each.area.fits(room)), 1)

    @property
    def _most_lanes(self) -> int:
        widest = max(source.array.element_bytes for source in self.stencil.sources)
        word_bytes = min(self.memory.line_bytes, ALIGNMENT if self.stencil.is_periodic[-1] else math.inf)
        return max(int(word_bytes) // widest, 1)

    def _capacities(self, lanes: int, chain: int, words: int) -> list[Size]:
        """From one that holds so many words, down to the least that holds the halos."""
        sizes = [self._sized(lanes, chain, BLOCK_DEPTH)]
        while not self.tiling(sizes[0], [1] * (self.stencil.rank + 1)).is_possible:
            sizes = [self._sized(lanes, chain, 2 * sizes[0].capacity)]
        while sizes[0].capacity < words:
            sizes.insert(0, self._sized(lanes, chain, 2 * sizes[0].capacity))
        return sizes

    def _sized(self, lanes: int, chain: int, capacity: int) -> Size:
        """With the registers that its slowest line buffer needs, beside the RAM's own and the window's."""
        tiling, stages = self.tiling(Size(lanes, chain, capacity)), self.steps.plan(lanes, Variant()).stages
        latencies = (read_latency(*shape, self.timing) for stage in stages for shape in stage.buffers(tiling))
        return Size(lanes, chain, capacity, max(latencies, default=2) - 2)

    @cached_property
    def addressing(self) -> tuple[Area, Area, int]:
        """The area of the reader's and the writer's formulas, what each lane adds, and their latency."""
        stencil, plan = self.stencil, StencilCoprocessor(self, Size(2, 2, 16 * BLOCK_DEPTH)).plan
        masks = [field for field in stencil.generated if not field.is_uniform]
        each_lane = _LANE_MASK * (len(masks) + len(stencil.states))
        if any(field.type.width > 1 for field in masks):
            each_lane += plan.reading.area * 0.5
        return plan.reading.area + plan.writing.area, each_lane, plan.reading.latency + plan.store_latency


class StencilCoprocessor:
    """One size, by default with a plain chain; see `protocol.Coprocessor`."""

    name = "stencil"

    def __init__(self, sizes: StencilSizes, size: Size, chain: Chain | None = None) -> None:
        self.size, self.kind, self._sizes = size, sizes.kind, sizes
        self._chain = chain or (Variant(),) * size.chain
        self.steps = [sizes.steps.plan(size.lanes, variant) for variant in self._chain]
        self.spends_dsps = any(variant.dsp_shifters for variant in self._chain)

    def __repr__(self) -> str:
        return "<stencil of {} lanes, {} steps and {} words a line>".format(*self.size)

    @cached_property
    def area(self) -> Area:
        sizes, lanes, step = self._sizes, self.size.lanes, self.steps[0]
        stencil, family = sizes.stencil, sizes.timing.family
        total = self._chain_area + Area(ffs=2 * self.crossings * step.width)
        formulas, each_lane, _ = sizes.addressing
        results = sum(word_width(state.source.field, lanes) for state in stencil.states)
        masks = 3 + sum(word_width(field, lanes) for field in stencil.generated)
        total += memory(result_depth(self.steps, self.crossings), results, family) + Area(
            ffs=results + step.width
        )
        total += queue(sizes.memory.depth, masks, family) + queue(2, masks, family)
        return total + formulas + each_lane * lanes + _CONTROL

    @property
    def ports(self) -> EnginePorts:
        return self.plan.ports

    def arguments(self, call: Offload) -> Sequence[Value]:
        return self._sizes.kind.bound(call, list(self.plan.registers.symbols))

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
        # A halo comes from one neighbour. Round a ring, the two halos must not meet either.
        stencil = self._sizes.stencil
        reach = sum(stencil.reach[0]) if stencil.is_periodic[0] else max(stencil.reach[0])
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
        sizes, step, plan, steps = self._sizes, self.steps[0], self._sizes.memory, numbers[-1]
        tiling = sizes.tiling(self.size, numbers, is_part=is_part)
        words = 1
        for total, span, stride, *_ in ([_number(value) for value in cut[:3]] for cut in tiling.cuts):
            words *= span * (1 + math.ceil((total - span) / stride) if total > span else 1)
        passes = max(math.ceil(steps / _number(tiling.chain)), 1 if tiling.is_one_pass is TRUE else 2)

        pace = max(1, bytes_a_cycle(sizes.stencil, self.size.lanes) / plan.line_bytes)
        stream = self.size.chain + words * pace
        lag = sum(_number(stage.lag(tiling)) for stage in step.stages)
        trip = (
            self.size.chain * lag
            + chain_latency(self.steps, self.crossings)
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
        return StencilEngine(self.plan)

    @cached_property
    def plan(self) -> StencilPlan:
        sizes = self._sizes
        tiling, registers = sizes.tiling(self.size), sizes.steps.registers
        return StencilPlan(self.steps, self.crossings, tiling, registers, sizes.timing, sizes.memory)

    @cached_property
    def crossings(self) -> int:
        """Registers between the dies that the chain spans."""
        return crossing_stages(self._chain_area, self._sizes.timing)

    @cached_property
    def _chain_area(self) -> Area:
        return self._sizes.steps.area(self._sizes.tiling(self.size), self._chain)


def bytes_a_cycle(stencil: Stencil, lanes: int) -> float:
    """The bandwidth of memory with which so many lanes take a word in every cycle."""
    moved = [*stencil.sources, *(state.source for state in stencil.states)]
    return lanes * sum(x.array.element_bytes for x in moved if not x.field.is_uniform) / _BUS_SHARE


@lru_cache(maxsize=16)
def _steps(kind: StencilKind, timing: Timing) -> Steps:
    return Steps(kind.stencil, kind.symbols, timing)


def _even_shares(total: int, most: int) -> list[int]:
    """The least numbers, up to `most`, that take each count of turns to cover the total."""
    return list(
        {math.ceil(total / share): share for share in range(max(min(total, most), 1), 0, -1)}.values()
    )[::-1]


def _number(value: Value) -> int:
    assert value.constant is not None
    return value.constant
