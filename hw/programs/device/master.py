"""The cache's side of the AXI buses: lines to fetch and lines to write, merged into bursts."""

import functools
import operator
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.bursts import WriteChannels
from tailrace.hw.fabric.dram import PAGE_BYTES, errors
from tailrace.hw.fabric.elastic import Buffer, ResultQueue
from tailrace.hw.fabric.streams import Register, fifo, held, moves, through
from tailrace.hw.programs.device.plan import BURST_LINES, MemoryPlan
from tailrace.hw.programs.device.progress import once_loaded, progress_members, publish
from tailrace.hw.programs.device.stores import store_layout

STAMP_BITS = 18
"""Writes are numbered in order, modulo this power of two; a write's number is its stamp."""
FIRST_STAMP = 1
"""Not 0, which is what a table of stamps holds at first."""
LENGTH_BITS = exact_log2(BURST_LINES)


def window_bits(plan: MemoryPlan) -> int:
    """Of a signed difference between the stamps of two writes that are under way together."""
    return (BURST_LINES * plan.depth + 2 * plan.in_flight).bit_length() + 1


def fetch_layout(plan: MemoryPlan) -> data.StructLayout:
    return data.StructLayout({"line": plan.line_address_bits, "is_stale": 1, "stamp": window_bits(plan)})


class Master(wiring.Component):
    """All `banks` as one memory of lines. No bank's burst ever waits for another bank.

    The lines of `fetch` come on `fills`, in order; see `Fetcher`. For each `store` there must have been a
    `reserve` while there was `room`. `acknowledged` is the stamp of the first that is not yet in memory.
    `fails` has a bit for an error response to a read, and one for a write.
    """

    def __init__(self, plan: MemoryPlan) -> None:
        self._plan = plan
        super().__init__(
            {
                "fetch": In(stream.Signature(fetch_layout(plan), always_ready=True)),
                "fills": Out(stream.Signature(plan.line_bits)),
                "room": Out(1),
                "reserve": In(1),
                "store": In(stream.Signature(store_layout(plan), always_ready=True)),
                "acknowledged": Out(STAMP_BITS, init=FIRST_STAMP),
                "fails": Out(2),
                **progress_members(plan),
                "banks": Out(plan.bank.bank).array(plan.dram.banks),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.fetcher = fetcher = Fetcher(self._plan)
        wiring.connect(m, wiring.flipped(self.fetch), fetcher.i)
        m.d.comb += fetcher.acknowledged.eq(self.acknowledged)
        m.d.sync += self.fails.eq(functools.reduce(operator.or_, map(errors, self.banks)))
        bursts = fetcher.ar
        if self._plan.overlaps:
            bursts = once_loaded(m, bursts, self.progress.settings, self._plan)
            publish(m, self.progress, self.store, self.acknowledged, self._plan)
        self._read(m, bursts)
        self._write(m)
        return m

    def _read(self, m: Module, bursts: Any) -> None:
        plan, is_alone = self._plan, len(self.banks) == 1
        words, takers = [], []
        for k, bank in enumerate(self.banks):
            m.submodules[f"addresses_{k}"] = addresses = Buffer(bursts.payload.shape())
            m.d.comb += [addresses.i.valid.eq(moves(bursts)), addresses.i.payload.eq(bursts.payload)]
            wiring.connect(m, addresses.o, wiring.flipped(bank.read.ar))
            takers.append(addresses.i.ready)
            queue = {f"words_{k}": fifo(plan.dram.word_bits, plan.queued_words)} if plan.queued_words else {}
            words.append(through(m, bank.read.r, **queue))
        m.d.comb += [
            bursts.ready.eq(Cat(takers).all()),
            self.fills.valid.eq(Cat(word.valid for word in words).all()),
            self.fills.payload.eq(Cat(Value.cast(word.payload)[: plan.dram.word_bits] for word in words)),
            *(word.ready.eq(self.fills.ready if is_alone else moves(self.fills)) for word in words),
        ]

    def _write(self, m: Module) -> None:
        """A line is acknowledged once every bank has done so."""
        plan, line = self._plan, self.store.payload
        writers = [Writer(plan) for _ in self.banks]
        for k, (writer, bank) in enumerate(zip(writers, self.banks, strict=True)):
            m.submodules[f"writer_{k}"] = writer
            wiring.connect(m, writer.bus, wiring.flipped(bank.write))
            m.d.comb += [
                writer.reserve.eq(self.reserve),
                writer.i.valid.eq(self.store.valid),
                writer.i.payload.line.eq(line.line),
                writer.i.payload.data.eq(line.data.word_select(k, plan.dram.word_bits)),
                writer.i.payload.strobe.eq(line.strobe.word_select(k, plan.dram.word_bytes)),
            ]
        m.d.comb += self.room.eq(Cat(writer.room for writer in writers).all())
        if len(writers) == 1:
            m.d.sync += self.acknowledged.eq(self.acknowledged + writers[0].written)
            return
        # How far each bank is ahead of the stamp, negated so that the sign says whether it is.
        leads = [Signal(signed(window_bits(plan)), name=f"lead_{k}") for k in range(len(writers))]
        advances = Cat(lead[-1] for lead in leads).all()
        m.d.sync += [lead.eq(lead - x.written + advances) for lead, x in zip(leads, writers, strict=True)]
        m.d.sync += self.acknowledged.eq(self.acknowledged + advances)


class Fetcher(wiring.Component):
    """Asks for the lines of `i`, of which at most `MemoryPlan.in_flight` may be unanswered.

    A line that `is_stale` in memory waits, and holds up those behind it, until `acknowledged` passes `stamp`.
    """

    def __init__(self, plan: MemoryPlan) -> None:
        self._plan = plan
        super().__init__(
            {
                "i": In(stream.Signature(fetch_layout(plan), always_ready=True)),
                "acknowledged": In(STAMP_BITS),
                "ar": Out(plan.bank.read_bus.members["ar"].signature),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        layout = data.StructLayout({**fetch_layout(plan).members, "follows": 1})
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
        wiring.connect(m, _merge(m, ready, plan), wiring.flipped(self.ar))
        return m


class Writer(wiring.Component):
    """Writes one bank's words, for each of which there must have been a `reserve` while it had `room`.

    `written` counts those that are acknowledged in this cycle.
    """

    def __init__(self, plan: MemoryPlan) -> None:
        self._plan, dram = plan, plan.dram
        word = {"line": plan.line_address_bits, "data": dram.word_bits, "strobe": dram.word_bytes}
        super().__init__(
            {
                "room": Out(1),
                "reserve": In(1),
                "i": In(stream.Signature(data.StructLayout(word), always_ready=True)),
                "written": Out(range(BURST_LINES + 1)),
                "bus": Out(plan.bank.write_bus),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, line = Module(), self._plan, self.i.payload
        m.submodules.channels = channels = WriteChannels(
            plan.bank, tag_bits=LENGTH_BITS, outstanding=plan.depth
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
            self.written.eq(Mux(channels.acknowledged.valid, channels.acknowledged.payload + 1, 0)),
        ]
        return m


def _follows(m: Module, is_valid: Value, line: Value, plan: MemoryPlan) -> Value:
    """Whether the line comes just after the previous valid one, in the same page or chunk."""
    low = exact_log2(plan.chunk or PAGE_BYTES // plan.dram.word_bytes)
    page, following = (
        held(m, line[low:], is_valid, name="page"),
        held(m, line[:low] + 1, is_valid, name="next"),
    )
    return (line[low:] == page) & (line[:low] == following)


def _merge(m: Module, lines: Any, plan: MemoryPlan) -> Any:
    """A stream of bursts from one of {line, follows}. A burst grows only while its next line is at hand."""
    bursts = plan.bank.read_bus.members["ar"].signature.create(path=("bursts",))
    is_open, length = Signal(), Signal(LENGTH_BITS, reset_less=True)
    grows = is_open & lines.valid & lines.payload.follows & (length != BURST_LINES - 1)
    begins = ~is_open | moves(bursts)
    first = held(m, lines.payload.line, begins, name="first")
    m.d.comb += [
        bursts.valid.eq(is_open & ~grows),
        bursts.payload.addr.eq(Cat(Const(0, exact_log2(plan.dram.word_bytes)), first)),
        bursts.payload.len.eq(length),
        lines.ready.eq(grows | begins),
    ]
    with m.If(begins):
        m.d.sync += [is_open.eq(lines.valid), length.eq(0)]
    with m.Elif(grows):
        m.d.sync += length.eq(length + 1)
    return bursts
