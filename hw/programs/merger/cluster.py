"""A few processing elements, with the caches and the ports that they share."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.delay import registered
from tailrace.hw.fabric.elastic import Buffer, Fifo, ResultQueue, delay_bit, difference
from tailrace.hw.fabric.mux import next_turn, select
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.fabric.streams import Register, fifo, held, merge, moves, through
from tailrace.hw.programs.merger import cache
from tailrace.hw.programs.merger.cache import ReadCache
from tailrace.hw.programs.merger.element import SETTINGS
from tailrace.hw.programs.merger.plan import INDEX_BITS, MergerPlan
from tailrace.hw.programs.merger.walker import Walker
from tailrace.hw.programs.merger.writer import Writer

LOADED = ("a_indices", "a_data", "b_indptr", "b_indices", "b_data")
STORED = ("c_indices", "c_data")
"""The arrays to which each cluster has a port."""
LAST = data.StructLayout({"last": 1})
"""Of a row: whether it is the last of its batch."""


def strides(plan: MergerPlan, arrays: Sequence[str]) -> dict[str, int]:
    """The bits that an element of each of those arrays takes in memory."""
    return {name: plan.value_stride if name.endswith("data") else INDEX_BITS for name in arrays}


def length_layout(plan: MergerPlan) -> data.StructLayout:
    """The count of a row's entries, and whether it is the `last` of its batch."""
    return data.StructLayout({"count": plan.position_bits, "last": 1})


class Cluster(wiring.Component):
    """Makes batches of `rows` of C. It gives their `lengths` in order, and stores each from its `offsets` on.

    In a cycle it can fetch an entry of A, its row pointers and a word of B, and store a word of C. Its caches
    are emptied by `start`. It `is_idle` when all batches that it has taken have gone to the store ports.
    """

    def __init__(self, plan: MergerPlan, element: Shared, count: int) -> None:
        self._plan, self._element, self._count = plan, element, count
        super().__init__(
            {
                "start": In(1),
                "settings": In(SETTINGS),
                "rows": In(stream.Signature(plan.span(LAST))),
                "lengths": Out(stream.Signature(length_layout(plan))),
                "offsets": In(stream.Signature(plan.position_bits)),
                "is_idle": Out(1),
                "is_active": Out(1),
                **{name: Out(plan.load(stride)) for name, stride in strides(plan, LOADED).items()},
                **{name: Out(plan.store(stride)) for name, stride in strides(plan, STORED).items()},
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        elements = [self._element.instance() for _ in range(self._count)]
        settings = registered(m, self.settings, name="settings")
        for k, element in enumerate(elements):
            m.submodules[f"element{k}"] = element
            m.d.comb += element.settings.eq(settings)
        m.d.sync += self.is_active.eq(Cat(element.is_active for element in elements).any())
        self._fetch_spans(m, elements, self._fetch_factors(m, elements))
        self._fetch_words(m, elements)

        counting, writing = self._distribute(m, elements)
        lengths = self._collect(
            m, "lengths", counting, [each.lengths for each in elements], self.lengths.payload.shape()
        )
        wiring.connect(m, lengths, wiring.flipped(self.lengths))
        m.submodules.writer = writer = Writer(plan)
        results = self._collect(m, "results", writing, [each.results for each in elements], plan.result)
        offsets = through(m, wiring.flipped(self.offsets), offsets=Fifo(plan.position_bits, depth=plan.batch))
        wiring.connect(m, results, writer.i)
        wiring.connect(m, offsets, writer.offsets)
        wiring.connect(m, writer.indices, wiring.flipped(self.c_indices))
        wiring.connect(m, writer.data, wiring.flipped(self.c_data))

        batches = Signal(range(4 * plan.rows_in_flight))
        begins = delay_bit(m, moves(self.rows) & self.rows.payload.payload.last, 1, name="begins", reset=True)
        m.d.sync += [
            batches.eq(batches + difference(begins, writer.has_written)),
            self.is_idle.eq(batches == 0),
        ]
        return m

    def _distribute(self, m: Module, elements: Sequence[Any]) -> list[Any]:
        """Gives each row to the next element that wants one. Returns two streams that say which got each."""
        plan, layout = self._plan, data.StructLayout({"element": range(self._count), "last": 1})
        rows = through(
            m, wiring.flipped(self.rows), rows=Fifo(self.rows.payload.shape(), depth=2 * plan.batch)
        )
        logs = [fifo(layout, plan.rows_in_flight) for _ in range(2)]
        m.submodules.counting, m.submodules.writing = logs
        turn, gives = Signal(range(self._count), init=self._count - 1), Signal()
        waiting = [element.wants for element in elements]
        begins = ~gives & rows.valid & Cat(waiting).any() & Cat(log.i.ready for log in logs).all()
        m.d.sync += [gives.eq(begins), turn.eq(Mux(begins, next_turn(turn, waiting), turn))]
        m.d.comb += rows.ready.eq(gives)
        for k, element in enumerate(elements):
            m.d.comb += [
                element.rows.valid.eq(gives & (turn == k)),
                element.rows.payload.as_value().eq(rows.payload),
            ]
        for log in logs:
            m.d.comb += [log.i.valid.eq(gives), log.i.payload.eq(Cat(turn, rows.payload.payload.last))]
        return [log.o for log in logs]

    def _collect(
        self, m: Module, name: str, log: Any, sources: Sequence[Any], layout: data.StructLayout
    ) -> Any:
        """The elements' words in the order of the rows, with `last` on that of each batch.

        A row has one word from its source, or those up to a `last` if they have that flag.
        """
        row = through(m, log, **{f"{name}_row": Register(log.payload.shape())})
        m.submodules[name] = collected = Buffer(layout)
        turn, word = row.payload.element, collected.i.payload
        chosen = Signal(sources[0].payload.shape(), name=f"{name}_chosen")
        ends_row = chosen.last if isinstance(chosen, data.View) else 1
        m.d.comb += [
            chosen.eq(select(turn, [Cat(source.payload) for source in sources])),
            collected.i.valid.eq(row.valid & select(turn, [source.valid for source in sources])),
            word.as_value().eq(chosen),
            word.last.eq(row.payload.last & ends_row),
            row.ready.eq(moves(collected.i) & ends_row),
            *(x.ready.eq(row.valid & collected.i.ready & (turn == k)) for k, x in enumerate(sources)),
        ]
        return collected.o

    def _arbitrate(self, m: Module, name: str, requests: Sequence[Any]) -> Any:
        """The elements' requests in one stream. Each is a `request` and a bit for its `element`."""
        layout = data.StructLayout({"request": requests[0].payload.shape(), "element": self._count})
        tagged = [stream.Signature(layout).create(path=(f"{name}{k}",)) for k in range(self._count)]
        for k, (own, request) in enumerate(zip(tagged, requests, strict=True)):
            m.d.comb += [
                own.valid.eq(request.valid),
                own.payload.request.eq(request.payload),
                own.payload.element.eq(1 << k),
                request.ready.eq(own.ready),
            ]
        return merge(m, tagged, name=name)

    def _cache(
        self,
        m: Module,
        name: str,
        payload: data.StructLayout,
        entry: data.StructLayout,
        arrays: Sequence[str],
    ) -> ReadCache:
        plan = self._plan
        bits = list(strides(plan, arrays).values())
        m.submodules[name] = own = ReadCache(
            plan, plan.step(plan.word, payload), entry, bits, plan.cache_lines[name]
        )
        m.d.comb += own.clear.eq(self.start)
        for k, array in enumerate(arrays):
            wiring.connect(m, getattr(own, f"array_{k}"), wiring.flipped(getattr(self, array)))
        return own

    def _fetch_factors(self, m: Module, elements: Sequence[Any]) -> Any:
        """Reads each entry of A that is asked for. Gives the span of B's two row pointers that it names."""
        plan, bits = self._plan, exact_log2(self._plan.word)
        requests = self._arbitrate(m, "entry_requests", [each.entry_requests for each in elements])
        tag = data.StructLayout({"element": self._count})
        entries = self._cache(m, "entries_of_a", tag, plan.entry, ("a_indices", "a_data"))
        request, step = requests.payload.request, entries.i.payload
        m.d.comb += [
            entries.i.valid.eq(requests.valid),
            requests.ready.eq(entries.i.ready),
            Cat(step.first, step.index).eq(request.index),
            step.is_void.eq(request.is_void),
            step.last.eq(request.last),
            step.payload.element.eq(requests.payload.element),
        ]
        m.submodules.factors = factors = ResultQueue(
            plan.span(self._tagged_factor), depth=2 * cache.LATENCY + 2
        )
        step = registered(m, entries.o.payload.step, name="step_of_a")
        entry = registered(
            m,
            plan.entry(entries.o.payload.entries[entries.o.payload.step.first[:bits]].as_value()),
            name="entry_of_a",
        )
        span = factors.i.payload
        m.d.comb += [
            entries.room.eq(factors.room),
            factors.reserve.eq(entries.serves),
            factors.i.valid.eq(delay_bit(m, entries.o.valid, 1, name="has_entry", reset=True)),
            span.start.eq(entry.column),
            span.end.eq(Mux(step.is_void, 0, entry.column + 2)),
            span.payload.factor.eq(Cat(entry.value, step.last)),
            span.payload.element.eq(step.payload.element),
        ]
        return factors.o

    def _fetch_spans(self, m: Module, elements: Sequence[Any], factors: Any) -> None:
        """Reads the pointers, which may lie in two words, and hands each element the span between them."""
        plan, tag = self._plan, self._tagged_factor
        entry = data.StructLayout({"pointer": plan.position_bits})
        pointers = self._cache(m, "pointers_of_b", tag, entry, ("b_indptr",))
        steps = through(m, factors, factor=Buffer(plan.span(tag)), pointers=Walker(plan, plan.word, tag))
        wiring.connect(m, steps, pointers.i)

        step, word, is_read = pointers.o.payload.step, pointers.o.payload.entries, pointers.o.valid
        is_second = held(m, ~step.last, is_read, name="is_second", reset=True)
        start = held(m, word[step.first].pointer, ~is_second, name="start")
        end = held(m, Mux(step.is_void, 0, word[step.final].pointer), is_read, name="end")
        factor = registered(m, step.payload.factor, name="factor_of_span")
        for k, element in enumerate(elements):
            is_own = is_read & step.last & step.payload.element[k]
            m.d.comb += [
                element.spans.valid.eq(delay_bit(m, is_own, 1, name=f"has_span{k}", reset=True)),
                element.spans.payload.eq(Cat(start, end, factor)),
            ]

    def _fetch_words(self, m: Module, elements: Sequence[Any]) -> None:
        """Reads each word of B that is asked for."""
        plan = self._plan
        requests = self._arbitrate(m, "word_requests", [each.word_requests for each in elements])
        words = self._cache(m, "entries_of_b", self._tagged_factor, plan.entry, ("b_indices", "b_data"))
        m.d.comb += [
            words.i.valid.eq(requests.valid),
            words.i.payload.as_value().eq(requests.payload),
            requests.ready.eq(words.i.ready),
        ]
        step = words.o.payload.step
        for k, element in enumerate(elements):
            word = element.words.payload
            m.d.comb += [
                element.words.valid.eq(words.o.valid & step.payload.element[k]),
                word.entries.eq(words.o.payload.entries),
                *(word[name].eq(step[name]) for name in ("first", "final", "is_void")),
                word.factor.value.eq(step.payload.factor.value),
                word.factor.last.eq(step.payload.factor.last & step.last),
            ]

    @property
    def _tagged_factor(self) -> data.StructLayout:
        return data.StructLayout({"factor": self._plan.factor, "element": self._count})
