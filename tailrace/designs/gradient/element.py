"""A processing element, which takes a node or a triangle in each cycle."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.utils import exact_log2

from tailrace.cores.graph.datapath import Datapath
from tailrace.designs.gradient.protocol import LOAD, OPERAND_BITS, GradientPlan
from tailrace.hw.fabric.chunks.feeder import Feeder
from tailrace.hw.fabric.chunks.items import Unpack
from tailrace.hw.fabric.chunks.writer import Outbox
from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.elastic import Buffer, Fifo, ResultQueue, delay_bit
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.streams import Register, held, moves, through
from tailrace.hw.patterns.scripted import unit_members

READ = 3
"""Cycles from taking a triangle to having its nodes in registers."""
RUNS = 16
"""The maximum number of runs in the kernel at once."""


def queue_depth(plan: GradientPlan) -> int:
    """The depth of the result queue, which has room for everything in the kernel's pipeline."""
    return READ + plan.kernel.latency + 4


class Element(wiring.Component):
    """A processing element: a window of nodes, in a copy for each corner, and the gradient kernel."""

    def __init__(self, plan: GradientPlan) -> None:
        self._plan = plan
        super().__init__(unit_members(plan.port, OPERAND_BITS, 1))

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        m.submodules.kernel = kernel = Datapath(plan.kernel.staging)
        m.submodules.outbox = outbox = Outbox(plan.port, plan.results)
        m.submodules.results = results = ResultQueue(outbox.i.payload.shape(), depth=queue_depth(plan))
        m.submodules.ids = ids = Fifo(OPERAND_BITS, depth=RUNS)
        wiring.connect(m, results.o, outbox.i)
        wiring.connect(m, outbox.o, wiring.flipped(self.packets))

        # After a run's last triangle, a cycle is left for the trailer.
        items, is_closing = self._unpack(m), Signal()
        item, task = items.payload, items.payload.payload
        is_triangle = moves(items) & task.ends_run
        m.d.comb += [
            items.ready.eq(results.room & ids.i.ready & ~is_closing),
            results.reserve.eq(is_triangle | is_closing & results.room),
            ids.i.valid.eq(is_triangle & item.last),
            ids.i.payload.eq(task.operand),
            self.wants.eq(1),
        ]
        m.d.sync += [is_closing.eq(ids.i.valid | is_closing & ~results.room), self.active.eq(moves(items))]

        triangle, cycles = registered(m, item.triangle, name="triangle"), READ + kernel.delay
        later = registered(m, triangle, READ - 1, name="later")
        is_trailer = delay_bit(m, is_closing, cycles, name="is_trailer", reset=False)
        m.d.comb += [
            kernel.arguments.z.eq(self._window(m, items, triangle.addresses)),
            kernel.arguments.bx.eq(later.bx),
            kernel.arguments.by.eq(later.by),
        ]
        is_due = delay_bit(m, results.reserve, cycles, name="is_due", reset=True)
        m.d.comb += ids.o.ready.eq(is_due & is_trailer)
        m.d.sync += [
            results.i.valid.eq(is_due),
            results.i.payload.last.eq(is_trailer),
            results.i.payload.bits.eq(Mux(is_trailer, ids.o.payload, Value.cast(kernel.results.result))),
        ]
        return m

    def _unpack(self, m: Module) -> Any:
        """Fetches the chunks that the handles name, and gives their items as both node and triangle."""
        plan = self._plan
        handles = through(m, wiring.flipped(self.handles), handles=Buffer(self.handles.payload.shape()))
        handle, task = handles.payload, handles.payload.payload
        feeder = Feeder(plan.port, task.shape())
        orders = Register(feeder.i.payload.shape())
        load, order, full = LOAD(task.operand[: LOAD.size]), orders.i.payload, plan.nodes.per_word - 1
        m.submodules.orders = orders
        m.d.comb += [
            orders.i.valid.eq(handles.valid),
            handles.ready.eq(orders.i.ready),
            *(order[name].eq(handle[name]) for name in ("slot", "epoch", "payload")),
            order.is_read.eq(1),
            order.offset.eq(Mux(task.ends_run, 0, load.word)),
            order.words.eq(Mux(task.ends_run, handle.words, Mux(load.is_miss, 1, load.extent))),
            order.first.eq(Mux(~task.ends_run & load.is_miss, load.extent, 0)),
            order.full.eq(Mux(task.ends_run, plan.triangles.per_word - 1, full)),
            order.tail.eq(Mux(task.ends_run, handle.tail, Mux(load.is_miss, load.extent, full))),
        ]
        wiring.connect(m, feeder.reader, wiring.flipped(self.reader))
        unpack = Unpack(feeder.o.payload.shape(), node=plan.nodes, triangle=plan.triangles)
        return through(m, orders.o, feeder=feeder, unpack=unpack, items=Buffer(unpack.o.payload.shape()))

    def _window(self, m: Module, items: Any, addresses: Value) -> Value:
        """Stores each node, and gives the values at a triangle's addresses, which come a cycle after it."""
        plan, item = self._plan, items.payload
        is_within = held(m, ~item.last, moves(items), name="is_within", reset=True)
        address = Signal(plan.address_bits, reset_less=True)
        with m.If(moves(items)):
            following = (address + 1)[: exact_log2(plan.window)]
            m.d.sync += address.eq(Mux(is_within, following, LOAD(item.payload.operand[: LOAD.size]).address))
        writes = delay_bit(m, moves(items) & ~item.payload.ends_run, 1, name="writes", reset=False)
        value, corners = delay(m, item.node.value, 1, name="value"), []
        for k, corner in enumerate(data.ArrayLayout(plan.address_bits, 3)(addresses)):
            copy = memory(m, f"window{k}", plan.depth, en=writes, address=address, word=value)
            m.d.comb += copy.addr.eq(corner)
            corners.append(delay(m, copy.data, 1, name=f"corner{k}"))
        return Cat(corners)
