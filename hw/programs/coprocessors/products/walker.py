"""A nest of loops as a chain of counters, which gives a point of the innermost loop in every cycle."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from amaranth import hdl
from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream

from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import Timing
from tailrace.hw.fabric.area import queue
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit
from tailrace.hw.fabric.streams import Register, through
from tailrace.hw.programs.coprocessors.products.formulas import (
    Formula,
    Signals,
    by_rank,
    fields,
    separate,
    width_of,
    widths_of,
)
from tailrace.hw.programs.ir.values import FALSE, TRUE, Integer, Value
from tailrace.hw.programs.passes.effects import symbols_in

QUEUE_DEPTH = 16
"""The turns that wait at each loop. So far may one walker run ahead of another that has the same source."""


class Level(NamedTuple):
    """Defines `index` from `start`, in steps, while it is below `stop`; but there is always one turn.

    It also defines `is_last`. The loop is left out unless `when` holds.
    """

    index: Value  # type: ignore[assignment]
    is_last: Value
    stop: Value
    start: Value = FALSE
    step: int = 1
    when: Value = TRUE


class Points(NamedTuple):
    """A stream, with the pattern of each of its values."""

    valid: hdl.Value
    ready: hdl.Value
    signals: Signals


class Walker:
    """Runs the loops for each point of the `inputs`, and gives the `outputs` wherever `when` holds.

    Each part of a value is computed at the outermost loop that knows its symbols. The `requests` are given
    as soon as they are computed, and the outputs wait in a queue, so that at most `depth` are under way.
    """

    def __init__(
        self,
        inputs: Sequence[Value],
        levels: Sequence[Level],
        outputs: Sequence[Value],
        timing: Timing,
        *,
        when: Value = TRUE,
        requests: Sequence[Value] = (),
        depth: int = QUEUE_DEPTH,
    ) -> None:
        self._levels, self._depth, self._timing = levels, depth, timing
        self._outputs, self._requests = tuple(dict.fromkeys(outputs)), tuple(requests)
        # Each stage has a condition, and then what it gives. A loop's gives its start, and a distance that
        # is negative in its last turn.
        stages = [(x.when, x.start, x.stop - x.start - x.step - 1) for x in levels]
        later = [x for stage in stages for x in stage] + [when, *self._outputs, *requests]
        self._formulas: list[Formula] = []
        self._carried: list[tuple[Value, ...]] = []
        known = set(inputs)
        for at, level in enumerate(levels):
            inner = {x for each in levels[at:] for x in (each.index, each.is_last)}
            rest, parts = separate(later[3:], functools.partial(_is_outer, known, inner))
            distance = Integer(min(later[2].range.least, -level.step), later[2].range.greatest)
            widths = [1, level.index.type.width, distance.width, *widths_of(parts)]
            self._add([*later[:3], *parts.values()], widths, known)
            self._carried.append(tuple(parts))
            later, known = list(rest), {*parts, level.index, level.is_last}
        self._add(later, [1, *widths_of((*self._outputs, *requests))], known)

    def _add(self, values: Sequence[Value], widths: Sequence[int], known: set[Value]) -> None:
        self._formulas.append(Formula(by_rank(symbols_in(values) & known), values, widths, self._timing))

    @property
    def parameters(self) -> set[Value]:
        """The symbols that must hold still."""
        return {x for formula in self._formulas for x in formula.parameters}

    @property
    def latency(self) -> int:
        """From an input to its first request."""
        return sum(formula.latency + 2 for formula in self._formulas) - 2

    @functools.cached_property
    def area(self) -> Area:
        """As predicted."""
        family, total = self._timing.family, sum((x.area for x in self._formulas), Area())
        for formula in self._formulas[:-1]:
            width, counters = sum(formula.widths[1:]), sum(formula.widths[1:3])
            total += queue(QUEUE_DEPTH, width, family) + Area(luts=2 * counters, ffs=width)
        width = width_of(self._outputs)
        return total + queue(self._depth - 1, width, family) + Area(ffs=width)

    def place(self, m: Module, name: str, source: Points, parameters: Signals) -> tuple[Points, Points]:
        """Adds it to the module. Gives the outputs, and the requests, which wait for nothing."""
        for at, level in enumerate(self._levels):
            _, _, waiting = self._compute(m, f"{name}_{level.index.detail}", at, source, parameters)
            source = self._count(m, f"{name}_{level.index.detail}", at, waiting)
        valid, word, waiting = self._compute(m, name, len(self._levels), source, parameters)
        head = through(m, waiting, **{f"{name}_head": Register(len(waiting.payload))})
        requests = fields(word[len(waiting.payload) :], self._requests)
        return Points(head.valid, head.ready, fields(head.payload, self._outputs)), Points(
            valid, Signal(), requests
        )

    def _compute(
        self, m: Module, name: str, at: int, source: Points, parameters: Signals
    ) -> tuple[hdl.Value, hdl.Value, Any]:
        """A stage's formula and its queue. Gives whether a point arrives, its values, and the queue's end."""
        formula, is_last = self._formulas[at], at == len(self._levels)
        word = formula.place(m, f"{name}_formula", {**parameters, **source.signals})
        width = width_of(self._outputs) if is_last else len(word) - 1
        depth = self._depth - 1 if is_last else max(QUEUE_DEPTH, formula.latency + 2)
        filters = formula.outputs[0] is not TRUE
        m.submodules[f"{name}_queue"] = entries = ResultQueue(width + filters, depth=depth)
        arrives = delay_bit(m, entries.reserve, formula.latency, name=f"{name}_arrives", reset=True)
        m.d.comb += [
            source.ready.eq(entries.room),
            entries.reserve.eq(source.valid & entries.room),
            entries.i.valid.eq(arrives),
            entries.i.payload.eq(word if filters else word[1:]),
        ]
        return arrives, word[1:], _filtered(m, name, entries.o) if filters else entries.o

    def _count(self, m: Module, name: str, at: int, waiting: Any) -> Points:
        level, carried = self._levels[at], self._carried[at]
        index = Signal(level.index.type.width, name=name, reset_less=True)
        left = Signal(self._formulas[at].widths[2], name=f"{name}_left", reset_less=True)
        kept = Signal(width_of(carried), name=f"{name}_outer", reset_less=True)
        valid, ready = Signal(name=f"{name}_valid"), Signal(name=f"{name}_ready")
        is_last = left[-1]
        m.d.comb += waiting.ready.eq(~valid | ready & is_last)
        with m.If(waiting.ready):
            m.d.sync += [valid.eq(waiting.valid), Cat(index, left, kept).eq(waiting.payload)]
        with m.Elif(ready):
            m.d.sync += [index.eq(index + level.step), left.eq(left - level.step)]
        return Points(valid, ready, {**fields(kept, carried), level.index: index, level.is_last: is_last})


def _is_outer(known: set[Value], inner: set[Value], value: Value) -> bool:
    return inner.isdisjoint(value.symbols) and not known.isdisjoint(value.symbols)


def _filtered(m: Module, name: str, source: Any) -> Any:
    """The words whose lowest bit is set, without that bit."""
    kept = stream.Signature(len(source.payload) - 1).create(path=(f"{name}_kept",))
    m.d.comb += [
        kept.valid.eq(source.valid & source.payload[0]),
        kept.payload.eq(source.payload[1:]),
        source.ready.eq(kept.ready | ~source.payload[0]),
    ]
    return kept
