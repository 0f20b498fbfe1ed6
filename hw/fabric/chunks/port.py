"""The chunk port: it follows a script in the store, fetches what that names, and writes results back."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.chunks.feeder import Feeder, share_reads
from tailrace.hw.fabric.chunks.fetcher import Fetcher
from tailrace.hw.fabric.chunks.items import Items, Unpack
from tailrace.hw.fabric.chunks.plan import REPLY, SLOT_BITS, STATUS, STORE_PORT, TAG, PortPlan, Reason
from tailrace.hw.fabric.chunks.store import ID_BITS, Shelf
from tailrace.hw.fabric.chunks.writer import Writer
from tailrace.hw.fabric.core import core_members
from tailrace.hw.fabric.delay import registered
from tailrace.hw.fabric.elastic import Buffer, delay_bit
from tailrace.hw.fabric.streams import held, merge, moves, through

ENDS_RUN, NO_CHUNK = 1 << ID_BITS, 2 << ID_BITS
"""Flags above the id, in a token's `chunk`."""

JOB = data.StructLayout(
    {
        "first": ID_BITS,
        "count": ID_BITS,
        "results": 32,
        **{f"{shelf.name.lower()}_{part}": SLOT_BITS for shelf in Shelf for part in ("base", "mask")},
    }
)
"""Follow `count` chunks of script, which lead to so many `results`, in these regions of device memory."""
RECEIPT = data.StructLayout({"chunks": 32})
"""The store has all results, in so many chunks."""


def tokens(plan: PortPlan, operand_bits: int) -> Items:
    """The items of a script. Each names a chunk of data, or none, and says what the kernel is to do."""
    return Items(plan, {"chunk": ID_BITS + 2, "operand": operand_bits})


def handle_layout(plan: PortPlan, operand_bits: int) -> data.StructLayout:
    """A token whose chunk is in device memory."""
    return plan.handle(data.StructLayout({"ends_run": 1, "operand": operand_bits}))


class ChunkPort(wiring.Component):
    """A core without its kernel, which has so many `units`. It runs one `JOB` at a time.

    The kernel takes `handles`, reads their chunks through `readers`, gives `packets` of results, and says
    how many of its elements are `active`.
    """

    def __init__(self, plan: PortPlan, operand_bits: int, *, units: int) -> None:
        self._plan, self._tokens = plan, tokens(plan, operand_bits)
        super().__init__(
            {
                **core_members(JOB, RECEIPT, memory=plan.dram),
                "store": Out(STORE_PORT),
                "handles": Out(stream.Signature(handle_layout(plan, operand_bits))),
                "readers": In(plan.reader).array(units),
                "packets": In(stream.Signature(plan.packet)).array(units),
                "active": In(STATUS["active"].shape),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, bank = Module(), self._plan, self.memory[0]
        side, payload = plan.side_slots, self.handles.payload.payload.shape()
        m.submodules.script = script = Fetcher(plan, 0, slots=side, ahead=side, is_cached=False, users=1)
        m.submodules.data = cached = Fetcher(
            plan, payload, slots=plan.slots, ahead=plan.ahead, is_cached=True, users=len(self.readers)
        )
        m.submodules.writer = writer = Writer(plan)
        m.submodules.feeder = feeder = Feeder(plan, 0)
        movers: dict[Shelf, Any] = dict(zip(Shelf, (script, cached, writer), strict=True))

        self._run_jobs(m, movers)
        self._read_script(m, script, feeder, cached)
        handles = through(m, cached.o, handles=Buffer(cached.o.payload.shape()))
        wiring.connect(m, handles, wiring.flipped(self.handles))
        m.d.comb += [
            each.eq(reader.returned) for each, reader in zip(cached.returns, self.readers, strict=True)
        ]
        is_reading = share_reads(m, plan, wiring.flipped(bank.read), [feeder.reader, *self.readers])
        wiring.connect(m, merge(m, self.packets, name="packets", packets=True), writer.i)
        wiring.connect(m, writer.bus, wiring.flipped(bank.write))
        self._talk_to_store(m, movers)

        is_starved = ~handles.valid & (script.is_starved | cached.is_starved)
        reason = Mux(is_reading, Reason.MEMORY, Reason.OTHER_ELEMENTS)
        status = self.store.status
        m.d.sync += [
            status.active.eq(self.active),
            status.reason.eq(
                Mux(writer.is_waiting, Reason.STORE_WRITES, Mux(is_starved, Reason.STORE_READS, reason))
            ),
            status.is_moving.eq(Cat(self.active, *(mover.is_moving for mover in movers.values())).any()),
        ]
        return m

    def _run_jobs(self, m: Module, movers: dict[Shelf, Any]) -> None:
        script, writer = movers[Shelf.SCRIPT], movers[Shelf.RESULTS]
        is_idle, is_running = Signal(init=1), Signal()
        job, begins = (
            held(m, self.i.payload.data, is_idle, name="job"),
            delay_bit(m, moves(self.i), 1, name="begins", reset=True),
        )
        id, left = Signal(ID_BITS, reset_less=True), Signal(range(-1 << ID_BITS, 1))  # which is negated
        for shelf, mover in movers.items():
            region = Cat(job[f"{shelf.name.lower()}_{part}"] for part in ("base", "mask"))
            m.d.comb += [mover.clear.eq(~is_running), mover.region.eq(region)]
        m.d.comb += [
            self.i.ready.eq(is_idle),
            script.i.valid.eq(left[-1]),
            script.i.payload.has_chunk.eq(1),
            script.i.payload.id.eq(id),
            writer.results.eq(job.results),
            self.o.payload.data.chunks.eq(held(m, writer.chunks, is_running, name="chunks")),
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

    def _talk_to_store(self, m: Module, movers: dict[Shelf, Any]) -> None:
        asks = data.StructLayout({"chunk": movers[Shelf.DATA].requests.payload.shape(), "shelf": 2})
        sources = [stream.Signature(asks).create(path=(shelf.name.lower(),)) for shelf in movers]
        has_reply = delay_bit(m, self.store.replies.valid, 1, name="has_reply", reset=True)
        reply = registered(m, REPLY(Value.cast(self.store.replies.payload)), name="reply")
        tag = TAG(reply.tag[: TAG.size])
        for source, (shelf, mover) in zip(sources, movers.items(), strict=True):
            m.d.comb += [
                source.valid.eq(mover.requests.valid),
                source.payload.chunk.eq(mover.requests.payload),
                source.payload.shelf.eq(shelf),
                mover.requests.ready.eq(source.ready),
                mover.replies.valid.eq(has_reply & (tag.shelf == shelf)),
                mover.replies.payload.serial.eq(tag.serial),
                mover.replies.payload.words.eq(reply.words),
                mover.replies.payload.metadata.eq(reply.metadata),
            ]
        merged, requests = merge(m, sources, name="requests"), self.store.requests
        (chunk, shelf), request = (merged.payload.chunk, merged.payload.shelf), requests.payload
        m.d.comb += [
            requests.valid.eq(merged.valid),
            merged.ready.eq(requests.ready),
            request.tag.eq(Cat(chunk.serial, shelf)),
            request.id.eq(chunk.id),
            request.address.eq(Cat(Const(0, exact_log2(self._plan.chunk_bytes)), chunk.slot)),
            request.words.eq(chunk.words),
            request.metadata.eq(chunk.metadata),
            request.is_write.eq(shelf == Shelf.RESULTS),
        ]
