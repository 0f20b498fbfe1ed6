"""The cache's side of the AXI bus: lines to fetch and lines to write, merged into bursts."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.bursts import WriteChannels
from tailrace.hw.fabric.dram import PAGE_BYTES
from tailrace.hw.fabric.elastic import Buffer, ResultQueue
from tailrace.hw.fabric.streams import Register, held, moves, through
from tailrace.hw.programs.device.clients import store_layout
from tailrace.hw.programs.device.plan import BURST_LINES, MemoryPlan

STAMP_BITS = 18
"""Writes are numbered in order, modulo this power of two; a write's number is its stamp."""
FIRST_STAMP = 1
"""Not 0, which is what a table of stamps holds at first."""
LENGTH_BITS = exact_log2(BURST_LINES)


def window_bits(plan: MemoryPlan) -> int:
    """Of a signed difference between the stamps of two writes that are under way together."""
    return (BURST_LINES * plan.depth + 2 * plan.in_flight).bit_length() + 1


class Fetcher(wiring.Component):
    """Asks for the lines of `i`, of which at most `MemoryPlan.in_flight` may be unanswered.

    A line that `is_stale` in memory waits, and holds up those behind it, until `acknowledged` passes `stamp`.
    """

    def __init__(self, plan: MemoryPlan) -> None:
        self._plan = plan
        self._fields = {"line": plan.line_address_bits, "is_stale": 1, "stamp": window_bits(plan)}
        super().__init__(
            {
                "i": In(stream.Signature(data.StructLayout(self._fields), always_ready=True)),
                "acknowledged": In(STAMP_BITS),
                "ar": Out(plan.dram.read_bus.members["ar"].signature),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        layout = data.StructLayout({**self._fields, "follows": 1})
        m.submodules.queue = queue = ResultQueue(layout, depth=plan.in_flight)
        follows = _follows(m, self.i.valid, self.i.payload.line, plan)
        m.d.comb += [queue.i.valid.eq(self.i.valid), queue.i.payload.eq(Cat(self.i.payload, follows))]
        head = through(m, queue.o, head=Register(layout))

        is_written, ready = Signal(), stream.Signature(layout).create()
        is_behind = (head.payload.stamp - self.acknowledged)[window_bits(plan) - 1]
        m.d.sync += is_written.eq(head.valid & ~head.ready & is_behind)
        may_go = is_written | ~head.payload.is_stale
        m.d.comb += [
            ready.valid.eq(head.valid & may_go),
            ready.payload.eq(head.payload),
            head.ready.eq(ready.ready & may_go),
        ]
        bursts = _merge(m, ready, plan)
        wiring.connect(
            m, through(m, bursts, addresses=Buffer(bursts.payload.shape())), wiring.flipped(self.ar)
        )
        return m


class Writer(wiring.Component):
    """Writes the lines of `i`, for each of which there must have been a `reserve` while it had `room`.

    `acknowledged` is the stamp of the first line that is not yet in memory.
    """

    def __init__(self, plan: MemoryPlan) -> None:
        self._plan = plan
        super().__init__(
            {
                "room": Out(1),
                "reserve": In(1),
                "i": In(stream.Signature(store_layout(plan), always_ready=True)),
                "acknowledged": Out(STAMP_BITS, init=FIRST_STAMP),
                "bus": Out(plan.dram.write_bus),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, line = Module(), self._plan, self.i.payload
        m.submodules.channels = channels = WriteChannels(
            plan.dram, tag_bits=LENGTH_BITS, outstanding=plan.depth
        )
        m.submodules.words = words = ResultQueue(channels.i.payload.shape(), depth=plan.lut_ram_depth)
        m.submodules.lines = lines = ResultQueue(
            data.StructLayout({"line": plan.line_address_bits, "follows": 1}), depth=plan.lut_ram_depth
        )
        wiring.connect(m, words.o, channels.i)
        wiring.connect(m, channels.bus, wiring.flipped(self.bus))
        bursts = _merge(m, lines.o, plan)
        m.d.comb += [
            self.room.eq(words.room),
            words.reserve.eq(self.reserve),
            words.i.valid.eq(self.i.valid),
            words.i.payload.eq(Cat(line.data, line.strobe)),
            lines.i.valid.eq(self.i.valid),
            lines.i.payload.eq(Cat(line.line, _follows(m, self.i.valid, line.line, plan))),
            channels.burst.valid.eq(bursts.valid),
            channels.burst.payload.addr.eq(bursts.payload.addr),
            channels.burst.payload.len.eq(bursts.payload.len),
            channels.burst.payload.tag.eq(bursts.payload.len),
            bursts.ready.eq(channels.burst.ready),
        ]
        with m.If(channels.acknowledged.valid):
            m.d.sync += self.acknowledged.eq(self.acknowledged + (channels.acknowledged.payload + 1))
        return m


def _follows(m: Module, is_valid: Value, line: Value, plan: MemoryPlan) -> Value:
    """Whether the line comes just after the previous valid one, in the same page."""
    low = exact_log2(PAGE_BYTES // plan.line_bytes)
    page, following = (
        held(m, line[low:], is_valid, name="page"),
        held(m, line[:low] + 1, is_valid, name="next"),
    )
    return (line[low:] == page) & (line[:low] == following)


def _merge(m: Module, lines: Any, plan: MemoryPlan) -> Any:
    """A stream of bursts from one of {line, follows}. A burst grows only while its next line is at hand."""
    bursts = plan.dram.read_bus.members["ar"].signature.create(path=("bursts",))
    is_open, length = Signal(), Signal(LENGTH_BITS, reset_less=True)
    grows = is_open & lines.valid & lines.payload.follows & (length != BURST_LINES - 1)
    begins = ~is_open | moves(bursts)
    first = held(m, lines.payload.line, begins, name="first")
    m.d.comb += [
        bursts.valid.eq(is_open & ~grows),
        bursts.payload.addr.eq(Cat(Const(0, plan.offset_bits), first)),
        bursts.payload.len.eq(length),
        lines.ready.eq(grows | begins),
    ]
    with m.If(begins):
        m.d.sync += [is_open.eq(lines.valid), length.eq(0)]
    with m.Elif(grows):
        m.d.sync += length.eq(length + 1)
    return bursts
