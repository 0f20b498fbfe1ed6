"""The cache's clients: the hardware behind an engine's load and store ports.

A client raises `wants`, and in a cycle in which it also gets `grant` it has a turn. It shows that turn's
access `MemoryPlan.grant_latency` cycles later. So the arbiter sees only flags, and the queues of addresses
can be plain block RAM.
"""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit, difference
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.streams import Register, held, moves, through
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import LoadPort, StorePort

RESPONSES = 4
"""Entries of the queue at a coalescing port's end, which keeps a late `ready` from the rest."""


def load_layout(plan: MemoryPlan) -> data.StructLayout:
    return data.StructLayout({"offset": plan.offset_bits, "line": plan.line_address_bits, "enable": 1})


def store_layout(plan: MemoryPlan) -> data.StructLayout:
    return data.StructLayout(
        {"line": plan.line_address_bits, "data": plan.line_bits, "strobe": plan.line_bytes}
    )


def align(line: Value, offset: Value, granule: int) -> Value:
    """The line with the naturally aligned access at byte `offset` moved to its low bits.

    Each bit of the offset folds one half onto the other, so all widths share one tree of multiplexers.
    """
    above: list[Value] = []
    for bit in reversed(range(exact_log2(granule), len(offset))):
        half = 8 << bit
        above.insert(0, line[half:])
        line = Mux(offset[bit], line[half:], line[:half])
    return Cat(line, *above)


def buffered_lines(port: LoadPort, plan: MemoryPlan) -> int:
    """Of a coalescing port: enough for a stream of its widest accesses to cover the DRAM's latency."""
    return max(plan.lut_ram_depth, min(port.depth, plan.depth) * port.width // plan.line_bits)


class Load(wiring.Component):
    """What both kinds of load port have. The cache's answers come in order, a cycle after `is_announced`."""

    def __init__(self, port: LoadPort, plan: MemoryPlan) -> None:
        self._port, self._plan = port, plan
        super().__init__(
            {
                "port": In(port.signature),
                "fence": In(1),
                "wants": Out(1),
                "grant": In(1),
                "access": Out(load_layout(plan)),
                "is_announced": In(1),
                "answer": In(plan.line_bits if port.coalesce else port.width),
            }
        )

    def _ask(self, m: Module, asks: Value, access: Value) -> tuple[Value, Value]:
        """Queues accesses. Gives whether one waits for a turn, and each when it is to be shown."""
        backlog = Signal(range(-self._port.depth, 1))
        m.d.sync += backlog.eq(backlog + difference(self.grant, asks))
        oldest = ring(m, "accesses", self._port.depth, push=asks, word=access, pop=self.grant)
        return backlog[-1], delay(m, oldest, self._plan.ram_registers, name="shown")


class ElementLoad(Load):
    """Asks the cache for each request. Its answers are aligned already."""

    def elaborate(self, platform: object) -> Module:
        m, request = Module(), self.port.request
        m.submodules.responses = responses = ResultQueue(self._port.width, depth=self._port.depth)
        is_waiting, shown = self._ask(m, request.valid, Cat(request.payload.address, request.payload.enable))
        m.d.comb += [
            self.wants.eq(is_waiting),
            self.access.eq(shown),
            responses.i.valid.eq(delay_bit(m, self.is_announced, 1, name="is_answered", reset=True)),
            responses.i.payload.eq(self.answer),
        ]
        wiring.connect(m, responses.o, wiring.flipped(self.port.response))
        return m


class CoalescingLoad(Load):
    """Asks the cache for each line that differs from the one before, as soon as it has room for it."""

    def elaborate(self, platform: object) -> Module:
        m, port, plan, request = Module(), self._port, self._plan, self.port.request
        offset, line = (
            request.payload.address[: plan.offset_bits],
            request.payload.address[plan.offset_bits :],
        )
        is_enabled, has_line, is_new = request.valid & request.payload.enable, Signal(), Signal()
        m.d.comb += is_new.eq(is_enabled & ~(has_line & (line == held(m, line, is_enabled, name="latest"))))
        m.d.sync += has_line.eq((has_line | is_enabled) & ~self.fence)
        is_waiting, shown = self._ask(m, is_new, line)

        low = exact_log2(port.granule)
        m.submodules.order = order = ResultQueue(
            data.StructLayout({"is_new": 1, "place": plan.offset_bits - low}), depth=port.depth
        )
        m.submodules.responses = responses = ResultQueue(port.width, depth=RESPONSES)
        # Both counts are negated, so that the sign says whether there is any. The current line keeps a slot.
        lines = 1 << ceil_log2(buffered_lines(port, plan))
        free, arrived = Signal(range(-lines, 1), init=1 - lines), Signal(range(-lines, 1))
        advances = moves(order.o) & order.o.payload.is_new
        current = self._buffer(m, lines, advances)
        m.d.sync += [
            free.eq(free + difference(self.grant, advances)),
            arrived.eq(arrived + difference(advances, self.is_announced)),
        ]
        place = delay(m, order.o.payload.place, 1 + self._is_in_block_ram, name="place")
        m.d.comb += [
            self.wants.eq(is_waiting & free[-1]),
            self.access.line.eq(shown),
            self.access.enable.eq(1),
            order.i.valid.eq(request.valid),
            order.i.payload.is_new.eq(is_new),
            order.i.payload.place.eq(offset[low:]),
            order.o.ready.eq(responses.room & (arrived[-1] | ~order.o.payload.is_new)),
            responses.reserve.eq(moves(order.o)),
            responses.i.valid.eq(
                delay_bit(m, responses.reserve, 1 + self._is_in_block_ram, name="is_read", reset=True)
            ),
            responses.i.payload.eq(align(current, Cat(Const(0, low), place), port.granule)),
        ]
        wiring.connect(m, responses.o, wiring.flipped(self.port.response))
        return m

    @property
    def _is_in_block_ram(self) -> bool:
        return buffered_lines(self._port, self._plan) > self._plan.lut_ram_depth

    def _buffer(self, m: Module, lines: int, advances: Value) -> Value:
        """The current line. It follows `advances` by a cycle, or by two in block RAM."""
        is_answered = delay_bit(m, self.is_announced, 1, name="is_answered", reset=True)
        slot, tail = Signal(range(lines), init=lines - 1), Signal(range(lines))
        m.d.sync += [slot.eq(slot + advances), tail.eq(tail + is_answered)]
        attrs = {"no_rw_check": 1} if self._is_in_block_ram else {"ram_style": "distributed"}
        m.submodules.lines = entries = Memory(shape=len(self.answer), depth=lines, init=[], attrs=attrs)
        write, read = (
            entries.write_port(),
            entries.read_port(domain="sync" if self._is_in_block_ram else "comb"),
        )
        m.d.comb += [
            write.en.eq(is_answered),
            write.addr.eq(tail),
            write.data.eq(self.answer),
            read.addr.eq(slot),
        ]
        return read.data


class Store(wiring.Component):
    """Merges requests into one line, and hands it over when another line begins or at a fence.

    `is_empty` says that all requests of earlier cycles have had their turn.
    """

    def __init__(self, port: StorePort, plan: MemoryPlan) -> None:
        self._port, self._plan = port, plan
        super().__init__(
            {
                "port": In(port.signature),
                "fence": In(1),
                "is_empty": Out(1),
                "wants": Out(1),
                "grant": In(1),
                "access": Out(store_layout(plan)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, request = Module(), self._plan, self.port.request
        line, has_bytes = request.payload.address[plan.offset_bits :], request.payload.strobe.any()
        m.submodules.order = order = ResultQueue(
            data.StructLayout({"is_new": 1, "has_bytes": 1}), depth=self._port.depth
        )
        latest = held(m, line, request.valid & has_bytes, name="latest")
        head = through(m, order.o, head=Register(order.o.payload.shape()))
        is_open, is_drained = Signal(), ~order.o.valid & ~head.valid
        is_fenced = delay_bit(m, self.fence, 1, name="is_fenced", reset=True)
        closes = head.valid & head.payload.is_new & is_open
        m.d.comb += [
            order.i.valid.eq(request.valid),
            order.i.payload.is_new.eq(has_bytes & (line != latest)),
            order.i.payload.has_bytes.eq(has_bytes),
            self.wants.eq(closes | is_fenced & is_drained & is_open),
            head.ready.eq(~closes | self.grant),
            self.is_empty.eq(is_drained & ~is_open),
        ]
        m.d.sync += [
            is_open.eq(moves(head) & head.payload.has_bytes | is_open & ~self.grant),
            self.port.retired.eq(moves(head)),
        ]
        self._merge(m, head)
        return m

    def _merge(self, m: Module, head: Any) -> None:
        """A line is shown in the very cycle at whose end the next line's first request replaces it."""
        plan, request, size = self._plan, self.port.request.payload, self._port.width // 8
        place = request.address[exact_log2(size) : plan.offset_bits]
        layout = data.StructLayout(
            {"place": len(place), "line": plan.line_address_bits, "data": 8 * size, "strobe": size}
        )
        word = Cat(request.address[exact_log2(size) :], request.data, request.strobe)
        oldest = ring(
            m, "requests", self._port.depth, push=self.port.request.valid, word=word, pop=moves(head)
        )
        entry = registered(m, layout(oldest), plan.ram_registers, name="entry")
        merges = delay_bit(
            m, moves(head) & head.payload.has_bytes, plan.grant_latency, name="merges", reset=True
        )
        is_shown = delay_bit(m, self.grant, plan.grant_latency, name="is_shown", reset=True)

        strobe, placed = Signal(plan.line_bytes), Signal(plan.line_bytes)
        places = plan.line_bytes // size
        m.d.comb += placed.eq(Cat(Mux(merges & (entry.place == k), entry.strobe, 0) for k in range(places)))
        m.d.sync += strobe.eq(Mux(is_shown, 0, strobe) | placed)
        merged = [
            held(m, entry.data.word_select(k % size, 8), placed[k], name=f"byte_{k}")
            for k in range(plan.line_bytes)
        ]
        m.d.comb += [
            self.access.line.eq(held(m, entry.line, merges, name="line")),
            self.access.data.eq(Cat(merged)),
            self.access.strobe.eq(strobe),
        ]


def ring(m: Module, name: str, depth: int, *, push: Value, word: Value, pop: Value) -> Value:
    """A queue whose user does the counting. Gives the word that was popped in the cycle before."""
    size = 1 << ceil_log2(max(depth, 2))
    head, tail = (Signal(range(size), name=f"{name}_{end}") for end in ("head", "tail"))
    m.d.sync += [head.eq(head + pop), tail.eq(tail + push)]
    read = memory(m, name, size, en=push, address=tail, word=word)
    m.d.comb += read.addr.eq(head)
    return read.data
