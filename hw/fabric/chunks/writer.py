"""Results, on their way into device memory and from there to the store."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.bursts import BurstWriter
from tailrace.hw.fabric.chunks.items import Items
from tailrace.hw.fabric.chunks.ledger import Ledger, transfer_members
from tailrace.hw.fabric.chunks.plan import SLOT_BITS, PortPlan
from tailrace.hw.fabric.chunks.store import ID_BITS
from tailrace.hw.fabric.elastic import Fifo, ResultQueue, difference
from tailrace.hw.fabric.packing import to_tdata
from tailrace.hw.fabric.streams import moves

TRAILER = data.StructLayout({"id": ID_BITS, "continues": 1, "is_cut": 1})
LABELS = 16
"""Of the chunks that wait in an outbox, or for memory to take them."""


def result_layout(items: Items) -> data.StructLayout:
    """One of a chunk's items or, with `last`, the `TRAILER` that follows them."""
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
    """Puts each chunk into the next slot of its ring, and then asks the store to take it from there.

    `is_done` once the store has all chunks of so many `results`, a number that is read during `clear`.
    """

    def __init__(self, plan: PortPlan) -> None:
        self._plan = plan
        super().__init__(
            {
                **transfer_members(plan),
                "i": In(stream.Signature(plan.packet)),
                "bus": Out(plan.dram.write_bus),
                "results": In(32),
                "chunks": Out(32),
                "is_done": Out(1),
                "is_waiting": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, packet = Module(), self._plan, self.i.payload
        m.submodules.ledger = ledger = Ledger(plan.side_slots)
        m.submodules.bursts = bursts = BurstWriter(plan.dram, is_buffered=False)  # a chunk comes whole
        stored = data.StructLayout({"label": packet.label.shape(), "slot": SLOT_BITS})
        m.submodules.labels = labels = Fifo(stored, depth=LABELS)
        wiring.connect(m, bursts.bus, wiring.flipped(self.bus))

        # Each is negated, so that its sign says whether there is any.
        free, unanswered = (Signal(range(-plan.side_slots, 1), name=name) for name in ("free", "unanswered"))
        landed, due = Signal(range(-LABELS, 1)), Signal(range(-1 << 32, 1), reset_less=True)
        is_open, slot = Signal(), Signal(SLOT_BITS, reset_less=True)
        begins, command = moves(bursts.command), bursts.command.payload
        m.d.comb += [
            bursts.command.valid.eq(self.i.valid & ~is_open & free[-1] & labels.i.ready),
            command.address.eq(Cat(Const(0, plan.offset_bits), slot)),
            command.count.eq(packet.label.final + 1),
            labels.i.valid.eq(begins),
            labels.i.payload.label.eq(packet.label),
            labels.i.payload.slot.eq(slot),
            bursts.i.valid.eq(self.i.valid & is_open),
            bursts.i.payload.eq(packet.word),
            self.i.ready.eq(bursts.i.ready & is_open),
        ]
        request, label = self.requests.payload, labels.o.payload.label
        m.d.comb += [
            self.requests.valid.eq(landed[-1]),
            request.id.eq(label.id),
            request.slot.eq(labels.o.payload.slot),
            request.serial.eq(ledger.serial),
            request.words.eq(label.final + 1),
            request.metadata.eq(label.metadata),
            labels.o.ready.eq(moves(self.requests)),
            ledger.clear.eq(self.clear),
            ledger.issues.eq(moves(self.requests)),
            ledger.answered.valid.eq(self.replies.valid),
            ledger.answered.payload.eq(self.replies.payload.serial),
            self.is_moving.eq(ledger.arrives),
            self.is_done.eq(~due[-1] & ~unanswered[-1]),
            self.is_waiting.eq(~free[-1] | ~due[-1]),
        ]
        m.d.sync += [
            is_open.eq(begins | is_open & ~(moves(self.i) & packet.last)),
            slot.eq(self.region.base + (self.chunks[:SLOT_BITS] & self.region.mask)),
            landed.eq(landed + difference(moves(self.requests), bursts.done)),
            free.eq(free + difference(begins, ledger.arrives)),
            unanswered.eq(unanswered + difference(ledger.arrives, begins)),
        ]
        with m.If(self.clear):
            m.d.sync += [free.eq(-1 - self.region.mask), due.eq(-self.results), self.chunks.eq(0)]
        with m.Elif(begins):
            m.d.sync += self.chunks.eq(self.chunks + 1)
            with m.If(~packet.label.metadata.continues):
                m.d.sync += due.eq(due + 1)
        return m
