"""A read-modify-write memory of running totals, with forwarding."""

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph.distance import read_latency
from tailrace.cores.graph.timing import Timing
from tailrace.hw.fabric.delay import taps
from tailrace.hw.fabric.packing import elements

_ADDING = 2  # cycles from the memory's word in a register to the new total in one


def latency(depth: int, width: int, timing: Timing) -> int:
    """The least `latency` of such `Totals` at that clock. It grows with a cascade of UltraRAMs."""
    return read_latency(_rounded(depth), width, timing) + _ADDING


def _rounded(depth: int) -> int:
    return 1 << max(depth - 1, 1).bit_length()


class Totals(wiring.Component):
    """A memory of accumulators: it adds `term` to the entry at `address` in any cycle with `valid`.

    Each element of the layout adds on its own, and wraps. The new entry is on `total`, `latency` cycles
    later. With `clear`, the memory keeps zero instead. A reset leaves the entries as they are.
    """

    def __init__(self, layout: data.StructLayout, depth: int, latency: int) -> None:
        self._depth, self._latency = _rounded(depth), latency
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
        m, last, fetched = Module(), self._latency, self._latency - _ADDING  # stages of an update
        layout, width = self.term.shape(), len(self.term.as_value())
        # An entry that is read as it is written comes by forwarding, so the memory may give anything.
        m.submodules.entries = entries = Memory(
            shape=width, depth=self._depth, init=[], attrs={"no_rw_check": 1}
        )
        read, write = entries.read_port(), entries.write_port()
        valid, address = (
            taps(m, self.valid, fetched + last, name="valid"),
            taps(m, self.address, fetched + last, name="address"),
        )
        total, kept, earlier = Signal(layout), Signal(width), Signal(width, reset_less=True)
        written = taps(m, kept, last - 1, name="written")

        def follows(age: int, stage: int) -> Value:
            """Whether the update in `stage` has the same address as the one `age` cycles ahead of it."""
            same = valid[stage - 1 + age] & (address[stage - 1 + age] == address[stage - 1])
            return taps(m, same, 1, name=f"follows{age}")[1]

        newest = taps(m, read.data, fetched - 1, name="fetched")[-1]
        for age in range(last, 1, -1):
            newest = Mux(follows(age, stage=fetched), written[age - 1], newest)
        m.d.sync += earlier.eq(newest)
        old = layout(Mux(follows(1, stage=fetched + 1), written[1], earlier))
        term = layout(taps(m, self.term.as_value(), last - 1, name="term")[-1])
        for (*_, result), (*_, a), (*_, b) in zip(
            elements(total), elements(old), elements(term), strict=True
        ):
            m.d.comb += result.eq(a + b)
        m.d.comb += [
            kept.eq(Mux(taps(m, self.clear, last - 1, name="clear")[-1], 0, total.as_value())),
            self.total.eq(taps(m, total.as_value(), 1, name="total")[1]),
            read.addr.eq(self.address),
            write.addr.eq(address[last]),
            write.data.eq(written[1]),
            write.en.eq(valid[last]),
        ]
        return m
