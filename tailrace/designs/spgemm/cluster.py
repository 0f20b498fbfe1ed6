"""A few elements around a cache of B's rows, which gives one of them a word in each cycle."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.utils import exact_log2

from tailrace.designs.spgemm.protocol import SpgemmPlan
from tailrace.hw.fabric.chunks.feeder import Feeder
from tailrace.hw.fabric.chunks.writer import Outbox
from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.elastic import delay_bit
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.fabric.streams import deal, held, merge, moves, through
from tailrace.hw.patterns.scripted import unit_members

LOOKUP_CYCLES = 4
"""Cycles for one lookup in the cache's tags."""


class Cluster(wiring.Component):
    """A cluster: processing elements that share a row cache and one read port of the chunk port.

    The cache is direct-mapped by a chunk's serial. Lookups and words keep one order, so a line is filled
    before any later hit reads it, and a hit may follow its miss at once.
    """

    def __init__(self, plan: SpgemmPlan, element: Shared, count: int) -> None:
        self._plan, self._element, self._count = plan, element, count
        self._line_bits = exact_log2(plan.cache or 1)
        super().__init__(unit_members(plan.port, plan.operand_bits, count))

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        elements = [self._element.instance() for _ in range(self._count)]
        request = data.StructLayout(
            {"task": plan.task, "requester": self._count, "line": self._line_bits, "fills": 1}
        )
        m.submodules.feeder = feeder = Feeder(plan.port, request)
        wiring.connect(m, feeder.reader, wiring.flipped(self.reader))

        asked = data.StructLayout({"handle": self.handles.payload.shape(), "requester": self._count})
        sources = [stream.Signature(asked).create(path=(f"asked{k}",)) for k in range(self._count)]
        is_valid, beat = self._read(m, feeder)
        for k, (element, source) in enumerate(zip(elements, sources, strict=True)):
            m.submodules[f"element{k}"] = element
            m.d.comb += [
                source.valid.eq(element.asks.valid),
                source.payload.handle.eq(element.asks.payload),
                source.payload.requester.eq(1 << k),
                element.asks.ready.eq(source.ready),
                element.beats.valid.eq(is_valid & beat.payload.requester[k]),
                element.beats.payload.eq(beat),
            ]
        self._look_up(m, merge(m, sources, name="asks"), feeder.i)

        wanting = [element.wants for element in elements]
        sinks = [element.handles for element in elements]
        deal(m, self.handles, sinks, wanting, ends=self.handles.payload.payload.ends_run)
        results = merge(m, [element.results for element in elements], name="results", packets=True)
        wiring.connect(
            m, through(m, results, outbox=Outbox(plan.port, plan.entries)), wiring.flipped(self.packets)
        )
        m.d.sync += [
            self.wants.eq(Cat(wanting).any()),
            self.active.eq(sum(each.is_active for each in elements)),
        ]
        return m

    def _look_up(self, m: Module, asks: Any, orders: Any) -> None:
        """Looks each handle up in the tags, and orders its words from memory on a miss."""
        plan, asked, is_hit = self._plan, asks.payload, 0
        if plan.cache:
            is_idle, looking = Signal(init=1), Signal(LOOKUP_CYCLES - 2)
            asked = held(m, asks.payload, is_idle, name="asked")
            line, tag = asked.handle.serial[: self._line_bits], asked.handle.serial[self._line_bits :]
            tags = memory(
                m, "tags", plan.cache, en=moves(orders) & asked.handle.has_chunk, address=line, word=tag
            )
            is_hit = held(m, delay(m, tags.data, 1, name="tag") == tag, looking[-1], name="is_hit")
            m.d.comb += [tags.addr.eq(asks.payload.handle.serial), asks.ready.eq(is_idle)]
            m.d.sync += [
                looking.eq(Cat(moves(asks), looking)),
                orders.valid.eq(looking[-1] | orders.valid & ~orders.ready),
                is_idle.eq(Mux(is_idle, ~asks.valid, moves(orders))),
            ]
        else:
            m.d.comb += [orders.valid.eq(asks.valid), asks.ready.eq(orders.ready)]
        handle, order = asked.handle, orders.payload
        m.d.comb += [
            *(order[name].eq(handle[name]) for name in ("slot", "words", "epoch")),
            order.is_read.eq(handle.has_chunk & ~Value.cast(is_hit)),
            order.full.eq(plan.entries.per_word - 1),
            order.tail.eq(Mux(handle.has_chunk, handle.tail, 0)),
            order.payload.task.eq(Cat(handle.has_chunk, handle.payload)),
            order.payload.requester.eq(asked.requester),
            order.payload.line.eq(handle.serial),
            order.payload.fills.eq(order.is_read),
        ]

    def _read(self, m: Module, feeder: Feeder) -> tuple[Value, Any]:
        """The feeder's words, with the cache's data in each that did not come from memory."""
        plan = self._plan
        m.d.comb += feeder.o.ready.eq(1)
        is_valid = delay_bit(m, feeder.o.valid, 1, name="is_fed", reset=True)
        fed = registered(m, feeder.o.payload, name="fed")
        if not plan.cache:
            return is_valid, fed
        address = Cat(delay(m, feeder.number, 1, name="number"), fed.payload.line)
        lines = memory(
            m,
            "lines",
            plan.cache * plan.port.chunk,
            en=is_valid & fed.payload.fills,
            address=address,
            word=fed.word,
        )
        later, beat = registered(m, fed, 2, name="later"), Signal(fed.shape(), reset_less=True)
        # With one address for both ports, Yosys 0.69 fails on UltraScale: it puts a deep memory into LUTs.
        wanted = Mux(feeder.o.payload.payload.fills, 0, Cat(feeder.number, feeder.o.payload.payload.line))
        m.d.comb += lines.addr.eq(delay(m, wanted, 1, name="wanted"))
        m.d.sync += [
            beat.eq(later),
            beat.word.eq(Mux(later.payload.fills, later.word, delay(m, lines.data, 1, name="cached"))),
        ]
        return delay_bit(m, is_valid, 3, name="has_beat", reset=True), beat
