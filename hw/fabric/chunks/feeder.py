"""The words of chunks, from device memory or in place from the store."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Mux, ShapeLike, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.chunks.ganged import GangedReader
from tailrace.hw.fabric.chunks.plan import ITEM_BITS, PortPlan
from tailrace.hw.fabric.chunks.stripes import RUNS, StripedReader
from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.elastic import Buffer, Fifo, ResultQueue, delay_bit
from tailrace.hw.fabric.streams import held, merge, moves

ORDERS = 32
"""Maximum orders of one feeder that wait for memory."""


class Feeder(wiring.Component):
    """Gives a beat for each of an order's `words`, at one a cycle, and then returns its handle.

    It reads as far ahead as its queue has room, so the memory never waits for it. Without `is_read`, the
    beats hold junk. Items count from `first`, to `full` in each word and to `tail` in the last.
    `number` is the place of `o`'s beat in its order.
    """

    def __init__(self, plan: PortPlan, payload: ShapeLike) -> None:
        self._plan = plan
        places = dict.fromkeys(("first", "full", "tail"), ITEM_BITS)
        self._kept = {"words": range(plan.chunk + 1), "is_read": 1, "epoch": 1, **places, "payload": payload}
        order = data.StructLayout(self._kept | {"slot": plan.slot_bits, "offset": plan.offset_bits})
        super().__init__(
            {
                "i": In(stream.Signature(order)),
                "o": Out(stream.Signature(plan.beat(payload))),
                "number": Out(plan.offset_bits),
                "reader": Out(plan.reader),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, order, reader = Module(), self._plan, self.i.payload, self.reader
        m.submodules.orders = orders = Fifo(data.StructLayout(self._kept), depth=ORDERS)
        m.submodules.runs = runs = Buffer(reader.runs.payload.shape())
        m.submodules.words = words = ResultQueue(plan.word_bits, depth=plan.queue, burst=plan.chunk)
        wiring.connect(m, runs.o, wiring.flipped(reader.runs))
        wiring.connect(m, wiring.flipped(reader.words), words.i)
        m.d.comb += [
            self.i.ready.eq(orders.i.ready & runs.i.ready & words.room),
            orders.i.valid.eq(moves(self.i)),
            orders.i.payload.eq(order),
            runs.i.valid.eq(moves(self.i) & order.is_read),
            runs.i.payload.eq(Cat(order.offset, order.slot, order.words)),
            words.reserve.eq(Mux(runs.i.valid, order.words, 0)),
        ]

        is_busy, last, number = Signal(), Signal(reset_less=True), Signal.like(self.number, reset_less=True)
        present, beat = held(m, orders.o.payload, orders.o.ready, name="present"), self.o.payload
        m.d.comb += [
            self.o.valid.eq(is_busy & (~present.is_read | words.o.valid)),
            words.o.ready.eq(is_busy & present.is_read & self.o.ready),
            orders.o.ready.eq(~is_busy | moves(self.o) & last),
            beat.word.eq(words.o.payload),
            beat.first.eq(present.first),
            beat.final.eq(Mux(last, present.tail, present.full)),
            beat.last.eq(last),
            beat.payload.eq(present.payload),
            self.number.eq(number),
            reader.returned.valid.eq(delay_bit(m, moves(self.o) & last, 1, name="is_done", reset=True)),
            reader.returned.epoch.eq(delay(m, present.epoch, 1, name="epoch")),
        ]
        with m.If(orders.o.ready):
            m.d.sync += [is_busy.eq(orders.o.valid), number.eq(0), last.eq(orders.o.payload.words == 1)]
        with m.Elif(self.o.valid & self.o.ready):
            m.d.sync += [number.eq(number + 1), last.eq(number + 2 == present.words)]
        return m


def share_reads(m: Module, plan: PortPlan, buses: Sequence[Any], readers: Sequence[Any]) -> Any:
    """Arbitrates the `readers` of chunks round-robin. Returns a flag: some read is outstanding."""
    m.submodules.bursts = bursts = GangedReader(plan) if plan.in_place else StripedReader(plan)
    m.submodules.owners = owners = Fifo(len(readers), depth=RUNS)
    for own, bus in zip(bursts.buses, buses, strict=True):
        wiring.connect(m, own, bus)
    owned = data.StructLayout({"run": readers[0].runs.payload.shape(), "owner": len(readers)})
    sources = [stream.Signature(owned).create(path=(f"run{k}",)) for k in range(len(readers))]
    word = delay(m, bursts.o.payload.word, 1, name="word")
    owner = delay_bit(m, bursts.o.valid, 1, name="has_word", reset=True).replicate(len(readers))
    owner &= delay(m, owners.o.payload, 1, name="owner")
    for k, (source, reader) in enumerate(zip(sources, readers, strict=True)):
        m.d.comb += [
            source.valid.eq(reader.runs.valid),
            source.payload.run.eq(reader.runs.payload),
            source.payload.owner.eq(1 << k),
            reader.runs.ready.eq(source.ready),
            reader.words.valid.eq(owner[k]),
            reader.words.payload.eq(word),
        ]
    runs = merge(m, sources, name="runs")
    run = runs.payload.run
    m.d.comb += [
        runs.ready.eq(bursts.command.ready & owners.i.ready),
        bursts.command.valid.eq(runs.valid & owners.i.ready),
        bursts.command.payload.address.eq(
            run.slot + run.offset if plan.in_place else Cat(run.offset, run.slot)
        ),
        bursts.command.payload.count.eq(run.count),
        owners.i.valid.eq(moves(runs)),
        owners.i.payload.eq(runs.payload.owner),
        owners.o.ready.eq(bursts.o.valid & bursts.o.payload.last),
    ]
    return owners.o.valid
