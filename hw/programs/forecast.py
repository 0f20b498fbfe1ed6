"""Predict a run's cycles, and its floating-point operations, from the schedule and the sizes alone."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tailrace.hw.programs.ir.rewrite import blocks_of, values_in
from tailrace.hw.programs.ir.statements import Array, Block, Carried, If, Load, Store
from tailrace.hw.programs.ir.values import FALSE, Integer, Line, Value
from tailrace.hw.programs.link import Linked
from tailrace.hw.programs.loops.estimates import TYPICAL_COUNT, Sizes
from tailrace.hw.programs.machine.design import Design
from tailrace.hw.programs.machine.steps import (
    Branch,
    Call,
    Compute,
    Fence,
    Pipeline,
    Read,
    Repeat,
    Step,
)
from tailrace.hw.programs.passes.effects import axes_of, effects, own_values
from tailrace.hw.programs.passes.facts import slope
from tailrace.hw.programs.passes.pipelines import costs_of

# The turns of a loop that are looked at, by its depth. A longer loop is sampled.
_SAMPLES = (24, 6, 3)
# Cycles of control: around a stage of a pipeline, for a fence with and without stores to wait for, and
# around the whole run.
_STAGE, _FENCE, _STORES, _ENDS = 4, 2, 9, 16


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """The `cycles` of a whole run, and the cycles and operations of each line.

    If it `is_guess`, data decides some count, branch or gather. Such a loop is taken to turn `TYPICAL_COUNT`
    times, and such a gather to have locality.
    `copied_bytes` are those of the arrays that the host loads and fetches, unless it does so during the run.
    """

    cycles: int
    copied_bytes: int
    is_guess: bool
    line_cycles: Counter[Line | None]
    line_operations: Counter[Line | None]


def forecast(design: Design, linked: Linked, sizes: Sizes) -> Forecast:
    """Of a run with those integers in its registers."""
    memory_bytes = _bytes(linked.inputs, sizes)
    run = _Run(design, is_cached=memory_bytes <= design.memory.cache_bytes)
    run.steps(design.steps, sizes, 1, 0)
    cycles = sum(run.cycles.values()) + design.memory.dram.latency + _ENDS
    return Forecast(
        cycles=round(cycles),
        copied_bytes=memory_bytes + _bytes(linked.results, sizes),
        is_guess=run.is_guess,
        line_cycles=run.cycles,
        line_operations=run.operations,
    )


def _bytes(values: Sequence[Value | Array], sizes: Sizes) -> int:
    return sum(x.element_bytes * math.prod(map(sizes.count, x.shape)) for x in values if isinstance(x, Array))


class _Run:
    """A `weight` is how often something happens, and `depth` counts the sequencer's loops around it.

    A step's loads are taken to miss the cache the first time, and later to hit if the arguments fit in it.
    """

    def __init__(self, design: Design, *, is_cached: bool) -> None:
        self._design, self._is_cached, self.is_guess = design, is_cached, False
        self._seen: set[Step] = set()
        arrays = (x.array for each in design.pipelines for x in each.loop.arrangement.space.positions)
        self._accesses = Counter(array.memory for array in arrays)
        self._indices: list[Value] = []  # of the sequencer's loops around the step
        self.cycles: Counter[Line | None] = Counter()
        self.operations: Counter[Line | None] = Counter()

    def steps(self, steps: Sequence[Step], sizes: Sizes, weight: float, depth: int) -> Sizes:
        """Gives what is known after them."""
        memory, before = self._design.memory, None
        for step in steps:
            misses = 1 if not self._is_cached else 0 if step in self._seen else 1 / weight
            if isinstance(step, Pipeline) and self._loads_new_rows(step):
                misses = 1
            own: float = 1
            wait = memory.hit_latency + misses * memory.miss_penalty
            self._seen.add(step)
            match step:
                case Compute():
                    own = step.cycles
                case Read():
                    own = wait + len(step.loads) + 3
                case Fence():
                    own = _FENCE + _STORES * (not isinstance(before, Pipeline) or _stores(before))
                case Pipeline():
                    own = self._pipeline(step, sizes, weight, wait)
                case Call():
                    call = step.invoke.original.call
                    own = step.invoke.coprocessor.cycles(call, sizes) + 2
                    self._add(self.operations, step, weight * self._count(call.body, sizes))
                case Branch():
                    own, sizes = 2, self._branch(step, sizes, weight, depth)
                case Repeat():
                    self._indices.append(step.source.index)
                    sizes = self._repeat(step, sizes, weight, depth)
                    self._indices.pop()
            self._add(self.cycles, step, weight * own)
            before = step
        return sizes

    def _loads_new_rows(self, step: Pipeline) -> bool:
        """Whether each turn of the loop around it takes a new row of an array that nothing else uses."""
        starts = [
            place.start
            for x, place in step.loop.arrangement.space.positions.items()
            if isinstance(x, Load) and self._accesses[x.array.memory] == 1
        ]
        return len(self._indices) == 1 and any(slope(start, self._indices[0]) is None for start in starts)

    def _add(self, totals: Counter[Line | None], step: Step, amount: float) -> None:
        totals[step.origin] += amount  # type: ignore[assignment]

    def _turns(self, count: Value | None, sizes: Sizes) -> int:
        number = None if count is None else sizes.number(count)
        if number is None or number >= 2**63:
            self.is_guess = True
            return TYPICAL_COUNT
        return max(number, 0)

    def _pipeline(self, step: Pipeline, sizes: Sizes, weight: float, wait: float) -> float:
        arrangement, timing, memory = step.loop.arrangement, step.schedule, self._design.memory
        space = arrangement.space
        points = math.prod(self._turns(axis.count, sizes) for axis in space.outer + space.inner)
        self.is_guess |= space.stop is not FALSE or space.has_ended is not FALSE or bool(arrangement.gathers)
        self._add(self.operations, step, weight * points * _operations(step))
        self.is_guess |= arrangement.outgrows_tables(sizes)
        ports, port_of = self._design.shared_ports.loads, self._design.port_of  # the last fills the tables
        latency = sum(
            stage.last
            + _STAGE
            + max(
                (wait + memory.port_latency(ports[port_of.get(x, -1)]) for x in stage.stage.requests),
                default=0,
            )
            for stage in timing.stages
        )
        return arrangement.cycles(sizes, timing.interval) - timing.interval + latency

    def _branch(self, step: Branch, sizes: Sizes, weight: float, depth: int) -> Sizes:
        """Where data decides, the longer branch is taken."""
        truth = sizes.number(step.condition)
        self.is_guess |= truth is None
        is_true = len(step.then) >= len(step.otherwise) if truth is None else truth
        sizes = sizes.given({step.condition: int(is_true)})  # which later values may select by
        inside = self.steps(step.then if is_true else step.otherwise, sizes, weight, depth)
        merged = {m.result: m.if_true if is_true else m.if_false for m in step.merges}
        return sizes.given(_numbers(merged, inside))

    def _repeat(self, step: Repeat, sizes: Sizes, weight: float, depth: int) -> Sizes:
        loop, variables = step.source, step.source.carried
        known = _numbers({c.current: c.initial for c in variables}, sizes)
        count = None if loop.count is None else sizes.number(loop.count)
        if count is None or count <= _samples(depth) or loop.stop is not FALSE:
            # Turn by turn, for as long as that says when the loop ends.
            for turn in range(_samples(depth) if count is None else min(count, _samples(depth))):
                inside = self.steps(step.body, sizes.given({**known, loop.index: turn}), weight, depth + 1)
                self._add(self.cycles, step, weight)
                known = _numbers({c.current: c.next for c in variables}, inside) or known
                if (stops := inside.number(loop.stop)) or turn + 1 == count:
                    return sizes.given(_finals(variables, known))
                self.is_guess |= stops is None
            done = _samples(depth) if count != 0 else 0
        else:
            done = 0
        turns = self._turns(loop.count, sizes) - done
        for turn, share in _sampled(turns, _samples(depth)):
            self.steps(step.body, sizes.given({**known, loop.index: done + turn}), weight * share, depth + 1)
        self._add(self.cycles, step, weight * turns)
        return sizes.given(_finals(variables, known))

    def _count(self, block: Block, sizes: Sizes) -> float:
        """The operations in the body of a coprocessor's call."""
        total = 0.0
        for statement in block:
            if isinstance(statement, If):
                is_false = sizes.number(statement.condition) == 0
                total += self._count(statement.otherwise if is_false else statement.then, sizes)
            elif axes := axes_of(statement):
                inner = [x for own in blocks_of(statement) for x in own]
                stored = [x.value for x in inner if isinstance(x, Store)]
                varying = effects(statement).defines - frozenset().union(
                    *(effects(x).defines for x in inner if blocks_of(x))
                )
                each = len(costs_of([*own_values(statement), *stored], varying))
                (index, count), others = axes[0], math.prod(self._turns(x.count, sizes) for x in axes[1:])
                for turn, share in _sampled(self._turns(count, sizes), _SAMPLES[-1]):
                    inside = self._count(tuple(inner), sizes.given({index: turn}))
                    total += share * others * (each + inside)
        return total


def _samples(depth: int) -> int:
    return _SAMPLES[min(depth, len(_SAMPLES) - 1)]


def _sampled(count: int, samples: int) -> Iterator[tuple[int, float]]:
    """Some of that many turns, each with the number that it stands for."""
    samples = min(samples, count)
    return ((int((k + 0.5) * count / samples), count / samples) for k in range(samples))


def _numbers(values: dict[Value, Value], sizes: Sizes) -> dict[Value, int | None]:
    return {x: sizes.number(value) for x, value in values.items() if isinstance(x.type, Integer)}


def _finals(variables: Sequence[Carried], known: dict[Value, int | None]) -> dict[Value, int | None]:
    return {carried.final: known.get(carried.current) for carried in variables}


def _stores(pipeline: Pipeline) -> bool:
    return bool(pipeline.schedule.stages[-1].stage.stores)


def _operations(pipeline: Pipeline) -> int:
    """Of a turn, without those that only its first or last turns need."""
    space = pipeline.loop.arrangement.space
    often = values_in((space.body, space.reductions, space.carried) if space.inner else space.after)
    return len(costs_of(often, frozenset(space.varying)))
