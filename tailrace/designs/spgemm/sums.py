"""The values of an element's row of C: a multiplier, an adder and a memory, which never stall."""

from amaranth.hdl import Cat, Module, Mux
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph.datapath import Datapath
from tailrace.designs.spgemm.protocol import BLOCK, SpgemmPlan
from tailrace.hw.fabric.chunks.writer import TRAILER, result_layout
from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.elastic import delay_bit
from tailrace.hw.fabric.memory import memory

READ = 2
"""Cycles from an address to its word in a register."""


def spacing(plan: SpgemmPlan) -> int:
    """The fewest cycles from an addition to the next use of its address."""
    return READ + plan.accumulate.latency + 1


class Sums(wiring.Component):
    """A multiply-accumulate memory. A cycle `adds` a × b at an address, or `emits` the sum there.

    With `is_first` the sum starts from zero.
    An emitted value follows its `note`, which is its column or, with `is_trailer`, the chunk's trailer.
    """

    def __init__(self, plan: SpgemmPlan) -> None:
        self._plan, width = plan, plan.format.width
        flags = dict.fromkeys(("adds", "is_first", "emits", "is_trailer"), 1)
        step = {
            **flags,
            "address": range(plan.segments * BLOCK),
            "a": width,
            "b": width,
            "note": TRAILER.size,
        }
        super().__init__(
            {
                "step": In(data.StructLayout(step)),
                "o": Out(stream.Signature(result_layout(plan.entries), always_ready=True)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, step = Module(), self._plan, self.step
        m.submodules.multiplier = multiplier = Datapath(plan.product.staging)
        m.submodules.adder = adder = Datapath(plan.accumulate.staging)
        adding = max(plan.product.latency, READ)
        written = adding + plan.accumulate.latency

        address = delay(m, step.address, adding - READ, name="read")
        values = memory(
            m,
            "values",
            plan.segments * BLOCK,
            en=delay_bit(m, step.adds, written, name="writes", reset=False),
            address=delay(m, address, written - adding + READ, name="written"),
            word=delay(m, adder.results.result, 1, name="sum"),
        )
        is_first = delay_bit(m, step.is_first, adding - 1, name="is_first", reset=False)
        total = delay(m, Mux(is_first, 0, values.data), 1, name="total")
        m.d.comb += [
            multiplier.arguments.a.eq(step.a),
            multiplier.arguments.b.eq(step.b),
            values.addr.eq(address),
            adder.arguments.total.eq(total),
            adder.arguments.product.eq(
                delay(m, multiplier.results.result, adding - multiplier.delay, name="product")
            ),
            self.o.valid.eq(delay_bit(m, step.emits, adding, name="emits", reset=True)),
            self.o.payload.bits.eq(Cat(delay(m, step.note, adding, name="note"), total)),
            self.o.payload.last.eq(delay_bit(m, step.is_trailer, adding, name="is_trailer", reset=False)),
        ]
        return m
