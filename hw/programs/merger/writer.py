"""Stores a cluster's batches of rows into the arrays of C."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit
from tailrace.hw.fabric.streams import held, moves
from tailrace.hw.programs.device.shifters import rotate_up, shift_up, shifter_cycles
from tailrace.hw.programs.merger.plan import INDEX_BITS, MergerPlan

DEPTH = 8
"""Of the queue before the store ports."""


def store_layout(plan: MergerPlan) -> data.StructLayout:
    """An aligned word of C, with a bit of `mask` for each entry to store. One with none may be the `last`."""
    index = plan.position_bits - exact_log2(plan.word)
    return data.StructLayout({"entries": plan.entries, "mask": plan.word, "index": index, "last": 1})


class Writer(wiring.Component):
    """Stores the entries of `i` without gaps, a word a cycle, each batch from the next of the `offsets` on.

    On `i`, `last` ends a batch. `has_written` is high for a cycle when all of one has gone to the ports.
    """

    def __init__(self, plan: MergerPlan) -> None:
        self._plan = plan
        super().__init__(
            {
                "offsets": In(stream.Signature(plan.position_bits)),
                "i": In(stream.Signature(plan.result)),
                "indices": Out(plan.store(INDEX_BITS)),
                "data": Out(plan.store(plan.value_stride)),
                "has_written": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, bits = Module(), self._plan, exact_log2(self._plan.word)
        m.submodules.stores = stores = ResultQueue(store_layout(plan), depth=DEPTH)
        # After a batch comes a word with no entries, which pushes out those that are left over.
        is_open, is_flushing = Signal(), Signal()
        flushes = is_flushing & stores.room
        m.d.comb += [
            self.offsets.ready.eq(~is_open & ~is_flushing),
            self.i.ready.eq(is_open & stores.room),
            stores.reserve.eq(moves(self.i) | flushes),
        ]
        ends = moves(self.i) & self.i.payload.last
        m.d.sync += [
            is_open.eq(moves(self.offsets) | is_open & ~ends),
            is_flushing.eq(ends | is_flushing & ~flushes),
        ]

        entries, position = (
            registered(m, self.i.payload.entries, name="entries"),
            Signal(plan.position_bits, reset_less=True),
        )
        count = delay(m, Mux(moves(self.i), self.i.payload.count, 0), 1, name="count")
        m.d.sync += position.eq(Mux(moves(self.offsets), self.offsets.payload, position + count))
        lag = shifter_cycles(bits)
        rotated = plan.entries(rotate_up(m, entries.as_value(), position[:bits], plan.entry.size))
        mask = shift_up(m, Cat(count > k for k in range(plan.word)), position[:bits])
        is_valid = delay_bit(m, stores.reserve, 1 + lag, name="is_valid", reset=True)

        # Entries that wrapped around belong to the next word.
        spilt, are_spilt = held(m, rotated, is_valid, name="spilt"), Signal(plan.word)
        with m.If(is_valid):
            m.d.sync += are_spilt.eq(mask[plan.word :])
        store = stores.i.payload
        m.d.comb += [
            stores.i.valid.eq(is_valid),
            *(
                store.entries[k].as_value().eq(Mux(are_spilt[k], spilt[k], rotated[k]))
                for k in range(plan.word)
            ),
            store.mask.eq(are_spilt | mask[: plan.word]),
            store.index.eq(delay(m, position[bits:], lag, name="index")),
            store.last.eq(delay_bit(m, flushes, 1 + lag, name="is_flushed", reset=False)),
        ]
        self._store(m, stores)
        return m

    def _store(self, m: Module, stores: ResultQueue) -> None:
        store, ports = stores.o.payload, {"column": self.indices, "value": self.data}
        m.d.comb += stores.o.ready.eq(Cat(port.ready for port in ports.values()).all())
        m.d.sync += self.has_written.eq(moves(stores.o) & store.last)
        for field, port in ports.items():
            stride = len(port.payload.data) // self._plan.word
            m.d.comb += [
                port.valid.eq(moves(stores.o) & store.mask.any()),
                port.payload.index.eq(store.index),
                port.payload.strobe.eq(Cat(bit.replicate(stride // 8) for bit in store.mask)),
                *(
                    port.payload.data.word_select(k, stride).eq(store.entries[k][field])
                    for k in range(self._plan.word)
                ),
            ]
