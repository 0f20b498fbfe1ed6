"""A processing element, which makes one row of C at a time."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph.datapath import Datapath
from tailrace.hw.fabric.elastic import Buffer, Fifo, ResultQueue, delay_bit
from tailrace.hw.fabric.streams import DeepFifo, Register, held, moves, through
from tailrace.hw.programs.merger import trie
from tailrace.hw.programs.merger.passes import Passes
from tailrace.hw.programs.merger.plan import COLUMN_BITS, MergerPlan
from tailrace.hw.programs.merger.sums import Sums
from tailrace.hw.programs.merger.walker import Walker

SETTINGS = data.StructLayout({"first_window": COLUMN_BITS, "keeps_zeros": 1})
"""What holds for a whole call; see `Passes` and `Sums`."""


def word_layout(plan: MergerPlan) -> data.StructLayout:
    """A word of B, with the places that count and their factor."""
    places = dict.fromkeys(("first", "final"), range(plan.word))
    return data.StructLayout({"entries": plan.entries, **places, "is_void": 1, "factor": plan.factor})


def product_depth(plan: MergerPlan) -> int:
    """Of the queue in which products wait while their columns pass through the trie."""
    return trie.latency(plan) + 8


class Element(wiring.Component):
    """A row takes a cycle for each product, one for each entry of C, and one more.

    It `wants` another row unless its requests are held up. That keeps many short rows under way, and leaves
    long ones to the others. It asks for each entry of its `rows` of A, and gets the `spans` of B that they
    name. It asks for each word of those, and gets the `words`. It has room for whatever it asks for, so
    neither can stall. The rows of C leave in order on `results`, and the count of each on `lengths`.
    """

    def __init__(self, plan: MergerPlan) -> None:
        self._plan = plan
        super().__init__(
            {
                "settings": In(SETTINGS),
                "wants": Out(1),
                "is_active": Out(1),
                "rows": In(stream.Signature(plan.span(), always_ready=True)),
                "entry_requests": Out(stream.Signature(plan.step(1))),
                "spans": In(stream.Signature(plan.span(plan.factor), always_ready=True)),
                "word_requests": Out(stream.Signature(plan.step(plan.word, plan.factor))),
                "words": In(stream.Signature(word_layout(plan), always_ready=True)),
                "results": Out(stream.Signature(plan.result)),
                "lengths": Out(stream.Signature(plan.position_bits)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        m.submodules.passes = passes = Passes(plan)
        m.submodules.sums = sums = Sums(plan)
        wiring.connect(m, wiring.flipped(self.rows), passes.rows)
        m.d.comb += [
            passes.first_window.eq(self.settings.first_window),
            sums.keeps_zeros.eq(self.settings.keeps_zeros),
        ]
        entries = through(m, passes.o, row=Register(plan.span()), row_of_a=Walker(plan, 1))
        spans = self._request(m, "spans", entries, self.entry_requests)
        steps = through(
            m, spans, span=Register(spans.payload.shape()), row_of_b=Walker(plan, plan.word, plan.factor)
        )
        m.d.sync += self.wants.eq(passes.has_room & passes.o.ready & (steps.ready | ~steps.valid))
        terms = self._unpack(m, self._request(m, "words", steps, self.word_requests))
        columns = self._multiply(m, terms, passes, sums.products)
        found = through(m, columns, trie=trie.Trie(plan), found=Buffer(sums.i.payload.shape()))

        own = found.payload
        wiring.connect(m, found, sums.i)
        m.d.comb += [
            passes.ends.eq(moves(found) & own.last),
            passes.fails.eq(own.fails),
            sums.i.payload.is_new.eq(own.is_new | own.is_visit & passes.is_discarding),
            sums.i.payload.last.eq(own.last & passes.completes),
        ]
        m.d.sync += self.is_active.eq(moves(terms) | moves(found))
        self._pack(m, sums.o)
        return m

    def _request(self, m: Module, name: str, steps: Any, requests: Any) -> Any:
        """Requests each step once there is room for its answer, which comes on the member `name`."""
        answers = getattr(self, name)
        m.submodules[name] = queue = ResultQueue(answers.payload.shape(), depth=self._plan.depth)
        wiring.connect(m, wiring.flipped(answers), queue.i)
        m.d.comb += [
            requests.valid.eq(steps.valid & queue.room),
            requests.payload.eq(steps.payload),
            steps.ready.eq(requests.ready & queue.room),
            queue.reserve.eq(moves(requests)),
        ]
        return queue.o

    def _unpack(self, m: Module, words: Any) -> Any:
        """A term for each entry of B that counts, and one that `is_end` after the last of each pass."""
        plan, word = self._plan, words.payload
        layout = data.StructLayout({"entry": plan.entry, "factor": plan.format.width, "is_end": 1})
        m.submodules.terms = terms = Buffer(layout)
        later, is_within, is_ending = Signal(range(plan.word), reset_less=True), Signal(), Signal()
        place = Mux(is_within, later, word.first)
        is_final = word.is_void | (place == word.final)
        m.d.comb += [
            terms.i.valid.eq(is_ending | words.valid & ~word.is_void),
            terms.i.payload.entry.eq(word.entries[place]),
            terms.i.payload.factor.eq(word.factor.value),
            terms.i.payload.is_end.eq(is_ending),
            words.ready.eq(terms.i.ready & ~is_ending & is_final),
        ]
        with m.If(terms.i.ready):
            m.d.sync += is_ending.eq(moves(words) & word.factor.last)
            with m.If(words.valid & ~is_ending):
                m.d.sync += [later.eq(place + 1), is_within.eq(~is_final)]
        return through(m, terms.o, term=Register(layout))

    def _multiply(self, m: Module, terms: Any, passes: Passes, products: Any) -> Any:
        """Sends the terms that are inside the window to the multiplier. Gives their requests to the trie."""
        plan, term = self._plan, terms.payload
        m.submodules.multiplier = multiplier = Datapath(plan.multiplier.staging)
        m.submodules.products = queue = ResultQueue(plan.format.width, depth=product_depth(plan))
        m.submodules.columns = columns = Buffer(trie.REQUEST)
        advances = columns.i.ready & queue.room
        counts = held(m, terms.valid & (term.is_end | passes.is_inside), advances, name="counts", reset=True)
        own = held(m, term, advances, name="counted")
        m.d.comb += [
            terms.ready.eq(advances),
            passes.column.valid.eq(terms.valid & ~term.is_end),
            passes.column.payload.eq(term.entry.column),
            columns.i.valid.eq(counts & advances),
            columns.i.payload.is_visit.eq(own.is_end),
            columns.i.payload.column.eq(own.entry.column),
            multiplier.arguments.a.eq(own.factor),
            multiplier.arguments.b.eq(own.entry.value),
            queue.reserve.eq(columns.i.valid & ~own.is_end),
            queue.i.valid.eq(delay_bit(m, queue.reserve, multiplier.delay, name="is_product", reset=True)),
            queue.i.payload.eq(multiplier.results.result),
        ]
        wiring.connect(m, queue.o, products)
        return columns.o

    def _pack(self, m: Module, emitted: Any) -> None:
        """Gathers the entries of each row into words, and counts them."""
        plan, given = self._plan, emitted.payload
        m.submodules.results = results = DeepFifo(plan.result, depth=plan.backlog)
        m.submodules.lengths = lengths = Fifo(plan.position_bits, depth=plan.depth)
        word, is_whole = Signal(plan.result, reset_less=True), Signal()
        length, has_ended = Signal(plan.position_bits), Signal()
        place, is_entry = Signal(range(plan.word)), emitted.valid & ~given.is_void
        advances = results.i.ready & lengths.i.ready
        with m.If(advances):
            m.d.sync += [
                word.entries[place].eq(given.entry),
                word.count.eq(place + is_entry),
                word.last.eq(given.last),
                has_ended.eq(emitted.valid & given.last),
                is_whole.eq(emitted.valid & given.last | is_entry & place.all()),
                place.eq(Mux(emitted.valid & given.last, 0, place + is_entry)),
                length.eq(Mux(has_ended, 0, length) + is_entry),
            ]
        m.d.comb += [
            emitted.ready.eq(advances),
            results.i.valid.eq(is_whole & advances),
            results.i.payload.eq(word),
            lengths.i.valid.eq(has_ended & advances),
            lengths.i.payload.eq(length),
        ]
        wiring.connect(m, results.o, wiring.flipped(self.results))
        wiring.connect(m, lengths.o, wiring.flipped(self.lengths))
