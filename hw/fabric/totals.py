"""A read-modify-write memory of running totals, with forwarding."""

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from tailrace.hw.fabric.delay import taps
from tailrace.hw.fabric.packing import elements

# An update reads in stage 0, has the memory's word in a register in stage 2, and adds in stage 3.
LATENCY = 4


class Totals(wiring.Component):
    """A memory of accumulators: it adds `term` to the entry at `address` in any cycle with `valid`.

    Each element of the layout adds on its own, and wraps. The new entry is on `total`, `LATENCY` cycles
    later. With `clear`, the memory keeps zero instead. A reset leaves the entries as they are.
    """

    def __init__(self, layout: data.StructLayout, depth: int) -> None:
        self._depth = 1 << ceil_log2(max(depth, 2))
        super().__init__(
            {
                "valid": In(1),
                "clear": In(1),
                "address": In(range(self._depth)),
                "term": In(layout),
                "total": Out(layout),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        layout, width = self.term.shape(), len(self.term.as_value())
        # An entry that is read as it is written comes by forwarding, so the memory may give anything.
        m.submodules.entries = entries = Memory(
            shape=width, depth=self._depth, init=[], attrs={"no_rw_check": 1}
        )
        read, write = entries.read_port(), entries.write_port()
        valid, address = (
            taps(m, self.valid, LATENCY + 1, name="valid"),
            taps(m, self.address, LATENCY + 1, name="address"),
        )
        total, kept, earlier = Signal(layout), Signal(width), Signal(width, reset_less=True)
        written = taps(m, kept, LATENCY - 1, name="written")

        def follows(age: int, stage: int) -> Value:
            """Whether the update in `stage` has the same address as the one `age` cycles ahead of it."""
            same = valid[stage - 1 + age] & (address[stage - 1 + age] == address[stage - 1])
            return taps(m, same, 1, name=f"follows{age}")[1]

        newest = taps(m, read.data, 1, name="fetched")[1]
        for age in range(LATENCY, 1, -1):
            newest = Mux(follows(age, stage=2), written[age - 1], newest)
        m.d.sync += earlier.eq(newest)
        old = layout(Mux(follows(1, stage=3), written[1], earlier))
        term = layout(taps(m, self.term.as_value(), 3, name="term")[3])
        for (*_, result), (*_, a), (*_, b) in zip(
            elements(total), elements(old), elements(term), strict=True
        ):
            m.d.comb += result.eq(a + b)
        m.d.comb += [
            kept.eq(Mux(taps(m, self.clear, 3, name="clear")[3], 0, total.as_value())),
            self.total.eq(taps(m, total.as_value(), 1, name="total")[1]),
            read.addr.eq(self.address),
            write.addr.eq(address[LATENCY]),
            write.data.eq(written[1]),
            write.en.eq(valid[LATENCY]),
        ]
        return m
