"""The values of an element's row of C: an adder and a memory behind a scoreboard."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.graph.datapath import Datapath
from tailrace.hw.fabric.delay import delay, taps
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.streams import Register, through
from tailrace.hw.programs.merger.plan import RADIX, MergerPlan
from tailrace.hw.programs.merger.trie import operation

READ = 2
"""Cycles from an address to its value in a register."""


def spacing(plan: MergerPlan) -> int:
    """The fewest cycles from an addition to the next use of its address."""
    return READ + plan.adder.latency + 1


def emitted_layout(plan: MergerPlan) -> data.StructLayout:
    """An entry of C unless it `is_void`. It may be the `last` of its row."""
    return data.StructLayout({"entry": plan.entry, "is_void": 1, "last": 1})


class Sums(wiring.Component):
    """Follows the trie, at an operation a cycle: an insert adds the next of the `products` at its address,
    from zero if that is new, and a visit gives the sum on `o`. Each waits for earlier additions there.

    A sum of zero is void unless it `keeps_zeros`.
    """

    def __init__(self, plan: MergerPlan) -> None:
        self._plan = plan
        super().__init__(
            {
                "keeps_zeros": In(1),
                "i": In(stream.Signature(operation(RADIX * plan.blocks))),
                "products": In(stream.Signature(plan.format.width)),
                "o": Out(stream.Signature(emitted_layout(plan))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, layout = Module(), self._plan, self.i.payload.shape()
        m.submodules.adder = adder = Datapath(plan.adder.staging)
        m.submodules.emitted = emitted = ResultQueue(self.o.payload.shape(), depth=4 * READ)
        following = through(m, wiring.flipped(self.i), following=Register(layout))
        head = through(m, following, head=Register(layout))
        own, is_blocked, adds = head.payload, Signal(), Signal()
        is_free = head.valid & ~is_blocked
        m.d.comb += [
            head.ready.eq(~is_blocked & Mux(own.is_visit, emitted.room, self.products.valid)),
            self.products.ready.eq(is_free & ~own.is_visit),
            adds.eq(self.products.ready & self.products.valid),
            emitted.reserve.eq(is_free & own.is_visit & emitted.room),
        ]

        # The additions under way, from the one that starts in this cycle to the one that is written.
        are_adding, addresses = (
            Signal(spacing(plan) - 1),
            taps(m, own.node, spacing(plan) - 1, name="address"),
        )
        m.d.sync += are_adding.eq(Cat(adds, are_adding))
        self._scoreboard(m, following, Cat(adds, are_adding[:-1]), addresses[:-1], is_blocked)

        total = delay(m, adder.results.result, 1, name="sum")
        values = memory(
            m, "values", RADIX * plan.blocks, en=are_adding[-1], address=addresses[-1], word=total
        )
        is_new = taps(m, own.is_new, READ, name="is_new")
        value = delay(m, Mux(is_new[-2], 0, values.data), 1, name="value")
        is_zero = value[:-1] == 0
        m.d.comb += [
            values.addr.eq(own.node),
            adder.arguments.total.eq(value),
            adder.arguments.product.eq(delay(m, self.products.payload, READ, name="product")),
            emitted.i.valid.eq(delay_bit(m, emitted.reserve, READ, name="emits", reset=True)),
            emitted.i.payload.entry.column.eq(delay(m, own.column, READ, name="column")),
            emitted.i.payload.entry.value.eq(value),
            emitted.i.payload.is_void.eq(is_new[-1] | is_zero & ~self.keeps_zeros),
            emitted.i.payload.last.eq(delay(m, own.last, READ, name="last")),
        ]
        wiring.connect(m, emitted.o, wiring.flipped(self.o))
        return m

    def _scoreboard(
        self, m: Module, following: Any, are_adding: Value, addresses: list[Value], is_blocked: Signal
    ) -> None:
        """As an operation becomes the head, marks the additions to its address. The marks age with them."""
        conflicts = Cat(address == following.payload.node for address in addresses) & are_adding
        awaited = Signal(len(conflicts) - 1, reset_less=True)
        marks = Mux(following.ready, conflicts, awaited << 1)
        m.d.sync += [awaited.eq(marks), is_blocked.eq(marks.any())]
