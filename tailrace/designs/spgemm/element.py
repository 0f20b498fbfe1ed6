"""A processing element, which makes one row of C at a time at up to a product a cycle."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.designs.spgemm.merger import Merger
from tailrace.designs.spgemm.protocol import BLOCK, COLUMN_BITS, KEY_BITS, OFFSET_BITS, SpgemmPlan
from tailrace.designs.spgemm.sums import Sums
from tailrace.hw.fabric.chunks.items import Unpack
from tailrace.hw.fabric.chunks.port import handle_layout
from tailrace.hw.fabric.chunks.store import ID_BITS
from tailrace.hw.fabric.chunks.writer import result_layout
from tailrace.hw.fabric.delay import registered
from tailrace.hw.fabric.elastic import SHALLOW, Buffer, ResultQueue, delay_bit, difference
from tailrace.hw.fabric.streams import DeepFifo, Register, held, moves, through

HANDLES = 512
"""The depth of an element's queue of handles. A longer row of A stalls the other elements."""
RESULTS = SHALLOW


def beat_depth(plan: SpgemmPlan) -> int:
    """The depth of the queue of B's words: one chunk in use, and the next on its way."""
    return 2 * plan.port.chunk


class Element(wiring.Component):
    """A processing element: it merges and accumulates rows of B into one row of C at a time.

    It `asks` for a handle's words when it has room for them, and cannot stall them as they arrive. It `wants`
    another row while at most one of its rows still has handles to request.
    """

    def __init__(self, plan: SpgemmPlan) -> None:
        self._plan, handle = plan, handle_layout(plan.port, plan.operand_bits)
        super().__init__(
            {
                "handles": In(stream.Signature(handle)),
                "wants": Out(1),
                "asks": Out(stream.Signature(handle)),
                "beats": In(stream.Signature(plan.port.beat(plan.task), always_ready=True)),
                "results": Out(stream.Signature(result_layout(plan.entries))),
                "is_active": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, beat = Module(), self._plan, self.beats.payload.shape()
        m.submodules.words = words = ResultQueue(beat, depth=beat_depth(plan), burst=plan.port.chunk)
        m.submodules.merger = merger = Merger(plan)
        m.submodules.sums = sums = Sums(plan)
        m.submodules.results = results = ResultQueue(sums.o.payload.shape(), depth=RESULTS)
        wiring.connect(m, wiring.flipped(self.beats), words.i)
        wiring.connect(m, sums.o, results.i)
        wiring.connect(m, results.o, wiring.flipped(self.results))
        self._ask(m, words)
        items = through(m, words.o, unpack=Unpack(beat, entry=plan.entries))
        wiring.connect(m, self._select(m, items, merger.i.payload.shape()), merger.i)

        adding, (emits, emitted), step = merger.step, self._drain(m, merger, results), sums.step
        m.d.comb += [
            step.adds.eq(adding.adds),
            step.is_first.eq(adding.is_first & adding.adds),
            step.emits.eq(emits),
            step.is_trailer.eq(emitted.is_trailer),
            step.address.eq(Mux(emits, emitted.address, Cat(adding.offset, adding.segment))),
            step.a.eq(adding.a),
            step.b.eq(adding.b),
            step.note.eq(emitted.note),
        ]
        m.d.sync += self.is_active.eq(merger.is_active | emits)
        return m

    def _ask(self, m: Module, words: ResultQueue) -> None:
        shape = self.handles.payload.shape()
        handles = through(m, wiring.flipped(self.handles), handles=DeepFifo(shape, depth=HANDLES))
        m.submodules.asks = asks = Register(shape)
        wiring.connect(m, handles, asks.i)
        handle, rows = asks.o.payload, Signal(range(-2, HANDLES), init=-2)  # which is negative below two
        m.d.comb += [
            self.asks.valid.eq(asks.o.valid & words.room),
            self.asks.payload.eq(handle),
            self.asks.payload.words.eq(Mux(handle.has_chunk, handle.words, 1)),
            asks.o.ready.eq(self.asks.ready & words.room),
            words.reserve.eq(Mux(moves(self.asks), self.asks.payload.words, 0)),
            self.wants.eq(rows[-1]),
        ]
        ends = (moves(port) & port.payload.payload.ends_run for port in (self.handles, self.asks))
        m.d.sync += rows.eq(rows + difference(*ends))

    def _select(self, m: Module, items: Any, layout: data.StructLayout) -> Any:
        """The merger's entries, without those before the block at which the row begins."""
        item, task = items.payload, items.payload.payload
        key, begin = item.entry.column[OFFSET_BITS:COLUMN_BITS], Signal(KEY_BITS)
        entry, previous = Signal(layout), held(m, key, moves(items), name="previous")
        is_within = held(m, ~item.last, moves(items), name="is_within", reset=True)
        with m.If(items.valid & ~task.has_chunk):
            m.d.sync += begin.eq(Mux(task.ends_run, 0, task.operand))
        counts = items.valid & Mux(task.has_chunk, key >= begin, task.ends_run)

        selected = stream.Signature(layout).create(path=("selected",))
        m.d.comb += [
            entry.is_end.eq(task.ends_run),
            entry.is_in_open_block.eq(is_within & (key == previous)),
            entry.last.eq(item.last),
            Cat(entry.offset, entry.key).eq(item.entry.column),
            entry.value.eq(item.entry.value),
            entry.operand.eq(task.operand),
            items.ready.eq(selected.ready),
            selected.valid.eq(held(m, counts, selected.ready, name="counts", reset=True)),
            selected.payload.eq(held(m, entry, selected.ready, name="counted")),
        ]
        return through(m, selected, entries=Buffer(layout), head=Register(layout))

    def _drain(self, m: Module, merger: Merger, results: ResultQueue) -> tuple[Value, Any]:
        """Outputs a finished row, column by column and in chunks. Returns a valid bit and the step."""
        plan, blocks, end = self._plan, merger.blocks, merger.end
        block = held(m, blocks.payload, blocks.ready, name="block")
        mask, is_busy = Signal(BLOCK, reset_less=True), Signal()
        # It counts down to -1 as a chunk fills.
        room = Signal(range(-1, plan.entries.per_chunk), init=plan.entries.per_chunk - 1)
        piece = Signal(range(plan.entries.pieces(plan.blocks * BLOCK)[0] + 1))
        goes_on, is_entry = (is_busy & results.room & flag for flag in (room[-1], ~room[-1]))
        others = mask & mask - 1
        m.d.comb += [
            blocks.ready.eq(~is_busy),
            end.ready.eq(~is_busy & results.room),
            results.reserve.eq(results.room & (is_busy | end.valid)),
        ]
        with m.If(~is_busy):
            m.d.sync += [mask.eq(blocks.payload.mask), is_busy.eq(blocks.valid)]
        with m.Elif(is_entry):
            m.d.sync += [mask.eq(others), is_busy.eq(others[:BLOCK].any()), room.eq(room - 1)]
        with m.If(goes_on | moves(end)):
            m.d.sync += [room.eq(room.init), piece.eq(Mux(is_busy, piece + 1, 0))]

        offset: Any = 0
        for k in reversed(range(BLOCK)):
            offset = Mux(mask[k], k, offset)
        trailer = Cat((end.payload + piece)[:ID_BITS], is_busy, merger.is_cut)
        emitted = Signal(
            data.StructLayout({"is_trailer": 1, "address": OFFSET_BITS + len(block.segment), "note": 32})
        )
        m.d.comb += [
            emitted.is_trailer.eq(~is_entry),
            emitted.address.eq(Cat(offset, block.segment)),
            emitted.note.eq(Mux(is_entry, Cat(offset, block.key), trailer)),
        ]
        return delay_bit(m, results.reserve, 1, name="emits", reset=True), registered(
            m, emitted, name="emitted"
        )
