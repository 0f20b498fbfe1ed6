"""The chunk port: it follows a script in the store, fetches what that names, and writes results back."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.chunks.dma import FETCHED, Dma, Locator
from tailrace.hw.fabric.chunks.feeder import Feeder, share_reads
from tailrace.hw.fabric.chunks.fetcher import Fetcher
from tailrace.hw.fabric.chunks.items import Items, Unpack
from tailrace.hw.fabric.chunks.plan import (
    DIRECTORY,
    FIRST_STRIPE,
    JOB,
    RECEIPT,
    STATUS,
    PortPlan,
    Reason,
)
from tailrace.hw.fabric.chunks.store import ID_BITS
from tailrace.hw.fabric.chunks.writer import Writer
from tailrace.hw.fabric.core import core_members
from tailrace.hw.fabric.elastic import Buffer, delay_bit
from tailrace.hw.fabric.streams import held, merge, moves, through

ENDS_RUN, NO_CHUNK = 1 << ID_BITS, 2 << ID_BITS
"""Flags above the id, in a token's `chunk`."""


def tokens(plan: PortPlan, operand_bits: int) -> Items:
    """The items of a script. Each names a chunk of data, or none, and says what the kernel is to do."""
    return Items(plan, {"chunk": ID_BITS + 2, "operand": operand_bits})


def handle_layout(plan: PortPlan, operand_bits: int) -> data.StructLayout:
    """A token whose chunk is in device memory."""
    return plan.handle(data.StructLayout({"ends_run": 1, "operand": operand_bits}))


class ChunkPort(wiring.Component):
    """The memory side of a core: it feeds `units` kernel units from the store, one `JOB` at a time.

    The kernel takes `handles`, reads their chunks through `readers`, gives `packets` of results, and says
    how many of its elements are `active`.
    """

    def __init__(self, plan: PortPlan, operand_bits: int, *, units: int) -> None:
        self._plan, self._tokens = plan, tokens(plan, operand_bits)
        super().__init__(
            {
                **core_members(JOB, RECEIPT, memory=plan.dram),
                "store_status": Out(STATUS),
                "handles": Out(stream.Signature(handle_layout(plan, operand_bits))),
                "readers": In(plan.reader).array(units),
                "packets": In(stream.Signature(plan.packet)).array(units),
                "active": In(STATUS["active"].shape),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        store, directory = [self.memory[bank] for bank in plan.store_banks], self.memory[DIRECTORY]
        stripes = self.memory[FIRST_STRIPE : FIRST_STRIPE + plan.stripes]
        side, payload = plan.side_slots, self.handles.payload.payload.shape()
        m.submodules.script = script = Fetcher(plan, 0, slots=side, ahead=side, is_cached=False, users=1)
        m.submodules.data = cached = Fetcher(
            plan, payload, slots=plan.slots, ahead=plan.ahead, is_cached=True, users=len(self.readers)
        )
        m.submodules.writer = writer = Writer(plan)
        m.submodules.feeder = feeder = Feeder(plan, 0)
        m.submodules.dma = dma = Locator(plan) if plan.in_place else Dma(plan)

        self._run_jobs(m, script, cached, writer)
        self._read_script(m, script, feeder, cached)
        handles = through(m, cached.o, handles=Buffer(cached.o.payload.shape()))
        wiring.connect(m, handles, wiring.flipped(self.handles))
        m.d.comb += [
            each.eq(reader.returned) for each, reader in zip(cached.returns, self.readers, strict=True)
        ]
        is_reading = share_reads(
            m, plan, [wiring.flipped(bank.read) for bank in stripes or store], [feeder.reader, *self.readers]
        )
        wiring.connect(m, merge(m, self.packets, name="packets", packets=True), writer.i)
        for fetcher, channel in zip((script, cached), dma.channels, strict=True):
            wiring.connect(m, fetcher.channel, channel)
        buses = [(dma.directory, directory.read), (writer.directory, directory.write)]
        buses += [(own, bank.write) for own, bank in zip(writer.store, store, strict=True)]
        if not plan.in_place:
            m.d.comb += dma.clear.eq(writer.clear)
            buses += [(dma.store, store[0].read)]
            buses += [(own, bank.write) for own, bank in zip(dma.stripes, stripes, strict=True)]
        for inner, outer in buses:
            wiring.connect(m, inner, wiring.flipped(outer))

        is_starved = ~handles.valid & (script.is_starved | cached.is_starved)
        reason = Mux(is_reading, Reason.MEMORY, Reason.OTHER_ELEMENTS)
        status = self.store_status
        m.d.sync += [
            status.active.eq(self.active),
            status.reason.eq(
                Mux(writer.is_waiting, Reason.STORE_WRITES, Mux(is_starved, Reason.STORE_READS, reason))
            ),
            status.is_moving.eq(Cat(self.active, script.is_moving, cached.is_moving).any()),
        ]
        return m

    def _run_jobs(self, m: Module, script: Fetcher, cached: Fetcher, writer: Writer) -> None:
        is_idle, is_running = Signal(init=1), Signal()
        job, begins = (
            held(m, self.i.payload.data, is_idle, name="job"),
            delay_bit(m, moves(self.i), 1, name="begins", reset=True),
        )
        id, left = Signal(ID_BITS, reset_less=True), Signal(range(-1 << ID_BITS, 1))  # which is negated
        for partition, fetcher in zip(FETCHED, (script, cached), strict=True):
            region = Cat(job[f"{partition.name.lower()}_{part}"] for part in ("base", "mask"))
            m.d.comb += [fetcher.clear.eq(~is_running), fetcher.region.eq(region)]
        m.d.comb += [
            self.i.ready.eq(is_idle),
            script.i.valid.eq(left[-1]),
            script.i.payload.has_chunk.eq(1),
            script.i.payload.id.eq(id),
            writer.clear.eq(~is_running),
            writer.job.eq(job),
            self.o.payload.data.eq(held(m, writer.receipt, is_running, name="receipt")),
            self.o.payload.last.eq(1),
        ]
        with m.If(moves(self.i)):
            m.d.sync += is_idle.eq(0)
        with m.If(begins):
            m.d.sync += [is_running.eq(1), id.eq(job.first), left.eq(-job.count)]
        with m.Elif(moves(script.i)):
            m.d.sync += [id.eq(id + 1), left.eq(left + 1)]
        with m.If(is_running & writer.is_done):
            m.d.sync += [is_running.eq(0), self.o.valid.eq(1)]
        with m.If(moves(self.o)):
            m.d.sync += [self.o.valid.eq(0), is_idle.eq(1)]

    def _read_script(self, m: Module, script: Fetcher, feeder: Feeder, cached: Fetcher) -> None:
        handle, order = script.o.payload, feeder.i.payload
        m.d.comb += [
            feeder.i.valid.eq(script.o.valid),
            script.o.ready.eq(feeder.i.ready),
            *(order[name].eq(handle[name]) for name in ("slot", "words", "tail", "epoch")),
            order.is_read.eq(1),
            order.full.eq(self._tokens.per_word - 1),
            script.returns[0].eq(feeder.reader.returned),
        ]
        unpack = Unpack(feeder.o.payload.shape(), token=self._tokens)
        items = through(m, feeder.o, unpack=unpack, tokens=Buffer(unpack.o.payload.shape()))
        token, asked = items.payload.token, cached.i.payload
        m.d.comb += [
            cached.i.valid.eq(items.valid),
            items.ready.eq(cached.i.ready),
            asked.id.eq(token.chunk),
            asked.has_chunk.eq(~token.chunk[exact_log2(NO_CHUNK)]),
            asked.payload.ends_run.eq(token.chunk[exact_log2(ENDS_RUN)]),
            asked.payload.operand.eq(token.operand),
        ]
