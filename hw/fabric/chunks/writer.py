"""Results, on their way to the store."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.chunks.ganged import GangedWriter
from tailrace.hw.fabric.chunks.items import Items
from tailrace.hw.fabric.chunks.plan import DESCRIPTOR, JOB, RECEIPT, PortPlan
from tailrace.hw.fabric.chunks.store import ID_BITS, INDEX_BITS
from tailrace.hw.fabric.elastic import Buffer, Fifo, ResultQueue, delay_bit, difference
from tailrace.hw.fabric.packing import to_tdata
from tailrace.hw.fabric.streams import Register, moves

TRAILER = data.StructLayout({"id": ID_BITS, "continues": 1, "is_cut": 1})
LABELS = 16
"""Maximum chunks that wait in an outbox."""
WRITES = 32
"""Maximum chunks that the store has yet to acknowledge."""
WORDS = 16
"""The depth of the FIFO in which a chunk's words wait for its address."""


def result_layout(items: Items) -> data.StructLayout:
    """A word of the result stream: one item of a chunk or, with `last`, the chunk's `TRAILER`."""
    return data.StructLayout({"bits": max(items.layout.size, TRAILER.size), "last": 1})


class Outbox(wiring.Component):
    """Packs results, at one a cycle, and gives each chunk as packets once it is whole."""

    def __init__(self, plan: PortPlan, items: Items) -> None:
        self._plan, self._items = plan, items
        super().__init__(
            {"i": In(stream.Signature(result_layout(items))), "o": Out(stream.Signature(plan.packet))}
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, items, result = Module(), self._plan, self._items, self.i.payload
        m.submodules.words = words = ResultQueue(items.layout.size * items.per_word, depth=2 * plan.chunk)
        m.submodules.labels = labels = Fifo(self.o.payload.label.shape(), depth=LABELS)
        places = Signal(data.ArrayLayout(items.layout, items.per_word), reset_less=True)
        place, tail = Signal(range(items.per_word)), Signal(range(items.per_word), reset_less=True)
        final = Signal(plan.offset_bits, init=(1 << plan.offset_bits) - 1)
        adds, is_full = moves(self.i) & ~result.last, place == items.per_word - 1
        trailer, label = TRAILER(result.bits[: TRAILER.size]), labels.i.payload
        m.d.comb += [
            self.i.ready.eq(words.room & labels.i.ready),
            words.reserve.eq(adds & (place == 0)),
            words.i.payload.eq(places),
            labels.i.valid.eq(moves(self.i) & result.last),
            label.id.eq(trailer.id),
            label.final.eq(final),
            label.metadata.tail.eq(tail),
            label.metadata.continues.eq(trailer.continues),
            label.metadata.is_cut.eq(trailer.is_cut),
        ]
        m.d.sync += words.i.valid.eq(adds & is_full | labels.i.valid & (place != 0))
        with m.If(adds):
            m.d.sync += [place.eq(Mux(is_full, 0, place + 1)), tail.eq(place), final.eq(final + (place == 0))]
            for k, each in enumerate(places):
                with m.If(place == k):
                    m.d.sync += Value.cast(each).eq(result.bits)
                with m.Elif(place == 0):
                    m.d.sync += Value.cast(each).eq(0)
        with m.Elif(labels.i.valid):
            m.d.sync += [place.eq(0), final.eq(final.init)]

        number, packet = Signal(plan.offset_bits), self.o.payload
        m.d.comb += [
            self.o.valid.eq(labels.o.valid & words.o.valid),
            packet.word.eq(Cat(map(to_tdata, places.shape()(words.o.payload)))),
            packet.label.eq(labels.o.payload),
            packet.last.eq(number == labels.o.payload.final),
            words.o.ready.eq(labels.o.valid & self.o.ready),
            labels.o.ready.eq(moves(self.o) & packet.last),
        ]
        with m.If(moves(self.o)):
            m.d.sync += number.eq(Mux(packet.last, 0, number + 1))
        return m


class Writer(wiring.Component):
    """Appends each chunk to the `job`'s log and, once it is in the store, describes it in the directory.

    `is_done` once the directory has acknowledged all of the job's results. The `receipt` counts them. A chunk
    for which the log has no room overwrites its start. It rests while `clear` is high.
    """

    def __init__(self, plan: PortPlan) -> None:
        self._plan = plan
        super().__init__(
            {
                "clear": In(1),
                "job": In(JOB),
                "i": In(stream.Signature(plan.packet)),
                "store": Out(plan.dram.write_bus).array(len(plan.store_banks)),
                "directory": Out(plan.dram.write_bus),
                "receipt": Out(RECEIPT),
                "is_done": Out(1),
                "is_waiting": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, packet, receipt = Module(), self._plan, self.i.payload, self.receipt
        stored = data.StructLayout({"label": packet.label.shape(), "address": INDEX_BITS, "fits": 1})
        m.submodules.bursts = bursts = GangedWriter(plan, outstanding=WRITES)
        m.submodules.words = words = Fifo(plan.word_bits, depth=WORDS)
        m.submodules.begun = begun = Buffer(stored)
        m.submodules.writes = writes = Fifo(stored, depth=WRITES)
        wiring.connect(m, words.o, bursts.i)
        for own, outer in zip(bursts.buses, self.store, strict=True):
            wiring.connect(m, own, wiring.flipped(outer))

        # Each is negated, so that its sign says whether there is any.
        free, unanswered = (Signal(range(-plan.side_slots, 1), name=name) for name in ("free", "unanswered"))
        due, is_open, begins = Signal(range(-1 << 32, 1), reset_less=True), Signal(), moves(begun.i)
        placed, command = self._place(m, begun.o), bursts.command
        m.d.comb += [
            begun.i.valid.eq(self.i.valid & ~is_open & free[-1]),
            begun.i.payload.label.eq(packet.label),
            begun.i.payload.address.eq(receipt.words),
            words.i.valid.eq(self.i.valid & is_open),
            words.i.payload.eq(packet.word),
            self.i.ready.eq(words.i.ready & is_open),
            command.valid.eq(placed.valid & writes.i.ready),
            command.payload.address.eq(placed.payload.address),
            command.payload.count.eq(placed.payload.label.final + 1),
            placed.ready.eq(command.ready & writes.i.ready),
            writes.i.valid.eq(moves(placed)),
            writes.i.payload.eq(placed.payload),
            self.is_done.eq(~due[-1] & ~unanswered[-1]),
            self.is_waiting.eq(~free[-1] | ~due[-1]),
        ]
        is_answered = self._describe(m, writes.o, bursts.done)
        m.d.sync += [
            is_open.eq(begins | is_open & ~(moves(self.i) & packet.last)),
            free.eq(free + difference(begins, is_answered)),
            unanswered.eq(unanswered + difference(is_answered, begins)),
        ]
        with m.If(self.clear):
            m.d.sync += [free.eq(-plan.side_slots), due.eq(-self.job.results), Value.cast(receipt).eq(0)]
        with m.Elif(begins):
            m.d.sync += receipt.chunks.eq(receipt.chunks + 1)
            with m.If(~packet.label.metadata.continues):
                m.d.sync += due.eq(due + 1)
        with m.Elif(moves(self.i)):
            m.d.sync += receipt.words.eq(receipt.words + 1)
        return m

    def _place(self, m: Module, chunks: Any) -> Any:
        """A pipeline that turns each chunk's offset in the result log into its address in the store."""
        m.submodules.checked = checked = Register(chunks.payload.shape())
        m.submodules.placed = placed = Register(chunks.payload.shape())
        wiring.connect(m, chunks, checked.i)
        wiring.connect(m, checked.o, placed.i)
        chunk = checked.o.payload
        m.d.comb += [
            checked.i.payload.fits.eq(chunks.payload.address < self.job.room),
            placed.i.payload.address.eq(self.job.log + Mux(chunk.fits, chunk.address, 0)),
        ]
        return placed.o

    def _describe(self, m: Module, labels: Any, lands: Value) -> Value:
        """Writes a descriptor for each chunk that `lands` in the store. Gives when one is acknowledged."""
        bus, stored = self.directory, labels.payload
        m.submodules.addresses = addresses = Buffer(INDEX_BITS)
        m.submodules.descriptors = descriptors = Buffer(DESCRIPTOR)
        landed, index = Signal(range(-WRITES, 1)), Signal(INDEX_BITS, reset_less=True)
        descriptor = descriptors.i.payload
        m.d.comb += [
            labels.ready.eq(landed[-1] & addresses.i.ready & descriptors.i.ready),
            addresses.i.valid.eq(labels.ready),
            addresses.i.payload.eq(index),
            descriptors.i.valid.eq(labels.ready),
            descriptor.address.eq(stored.address),
            *(descriptor[name].eq(stored.label[name]) for name in ("id", "final", "metadata")),
            bus.aw.valid.eq(addresses.o.valid),
            bus.aw.payload.addr.eq(
                Cat(Const(0, exact_log2(self._plan.dram.word_bytes)), addresses.o.payload)
            ),
            addresses.o.ready.eq(bus.aw.ready),
            bus.w.valid.eq(descriptors.o.valid),
            bus.w.payload.data.eq(descriptors.o.payload),
            bus.w.payload.strb.eq(-1),
            bus.w.payload.last.eq(1),
            descriptors.o.ready.eq(bus.w.ready),
            bus.b.ready.eq(1),
        ]
        m.d.sync += landed.eq(landed + difference(labels.ready, lands))
        with m.If(self.clear):
            m.d.sync += index.eq(self.job.descriptors)
        with m.Elif(labels.ready & stored.fits):
            m.d.sync += index.eq(index + 1)
        return delay_bit(m, bus.b.valid, 1, name="is_answered", reset=True)
