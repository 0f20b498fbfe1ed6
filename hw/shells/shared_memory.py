"""A board's one memory, which the host and each of a design's AXI4 masters share.

Behind the arbiter, accesses take effect in the order in which it accepted them. So a write is acknowledged as
soon as it is accepted.
"""

from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Cat, Const, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.dram import LENGTH_BITS, PAGE_BYTES, bank
from tailrace.hw.fabric.elastic import Buffer, Fifo, ResultQueue, delay_bit
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.mux import next_turn, select
from tailrace.hw.fabric.streams import moves

BLOCK_RAM_BYTES = 128 << 10
"""The memory of a board that has no DRAM in use."""
_MOST_PAGES = 8192


@dataclass(frozen=True, kw_only=True)
class BoardMemory:
    """`size` bytes, a power of two, of which each of the design's `banks` has an equal share."""

    banks: int
    word_bytes: int
    size: int = BLOCK_RAM_BYTES
    is_dram: bool = False

    def __str__(self) -> str:
        size = self.bank_bytes
        amount = f"{size >> 20} MiB of " if size >> 20 else f"{size >> 10} KiB of "
        return amount + ("DRAM" if self.is_dram else "block RAM") + " for each bank" * (self.banks > 1)

    @property
    def bank_bytes(self) -> int:
        return self.size >> int(ceil_log2(self.banks))

    @property
    def page_bytes(self) -> int:
        """The unit in which the design's writes are noted."""
        return max(PAGE_BYTES, self.size // _MOST_PAGES)

    @property
    def reads_in_flight(self) -> int:
        """The most words that one master, or the memory as a whole, has outstanding."""
        return 32 if self.is_dram else 8

    @property
    def request(self) -> data.StructLayout:
        """The `address` counts words."""
        address = exact_log2(self.size // self.word_bytes)
        return data.StructLayout(
            {"is_write": 1, "address": address, "data": 8 * self.word_bytes, "strobe": self.word_bytes}
        )

    @property
    def port(self) -> wiring.Signature:
        """A client's memory port. Each read returns one word, in order and without back-pressure."""
        words = stream.Signature(8 * self.word_bytes, always_ready=True)
        return wiring.Signature({"requests": Out(stream.Signature(self.request)), "words": In(words)})


class AxiAdapter(wiring.Component):
    """Turns the bursts of the master with that `number` into single words, one burst at a time each way.

    `is_exceeded` is high for a cycle after a burst beyond the master's share, whose address then wraps.
    """

    def __init__(self, plan: BoardMemory, number: int, address_bits: int) -> None:
        self._plan, self._number = plan, number
        super().__init__(
            {
                "bank": In(bank(address_bits, plan.word_bytes)),
                "reads": Out(plan.port),
                "writes": Out(plan.port),
                "is_exceeded": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, read, write = Module(), self.bank.read, self.bank.write
        self._read(m, read, self.reads.requests)
        self._write(m, write, self.writes.requests)
        high = exact_log2(self._plan.bank_bytes)
        beyond = (moves(bursts) & bursts.payload.addr[high:].any() for bursts in (read.ar, write.aw))
        m.d.sync += self.is_exceeded.eq(Cat(beyond).any())
        return m

    def _read(self, m: Module, bus: Any, requests: Any) -> None:
        depth, left = self._plan.reads_in_flight, Signal(range(-1, 1 << LENGTH_BITS), init=-1)
        m.submodules.words = words = ResultQueue(len(bus.r.payload.data), depth=depth)
        m.submodules.lasts = lasts = Fifo(1, depth=depth)
        wiring.connect(m, wiring.flipped(self.reads.words), words.i)
        m.d.comb += [
            bus.ar.ready.eq(left[-1]),
            requests.valid.eq(~left[-1] & words.room),
            requests.payload.address.eq(self._address(m, bus.ar, requests, "read_address")),
            words.reserve.eq(moves(requests)),
            lasts.i.valid.eq(moves(requests)),
            lasts.i.payload.eq(left == 0),
            bus.r.valid.eq(words.o.valid),
            bus.r.payload.data.eq(words.o.payload),
            bus.r.payload.last.eq(lasts.o.payload),
            words.o.ready.eq(bus.r.ready),
            lasts.o.ready.eq(moves(bus.r)),
        ]
        with m.If(moves(bus.ar)):
            m.d.sync += left.eq(bus.ar.payload.len)
        with m.Elif(moves(requests)):
            m.d.sync += left.eq(left - 1)

    def _write(self, m: Module, bus: Any, requests: Any) -> None:
        is_open, ends = Signal(), moves(bus.w) & bus.w.payload.last
        m.d.comb += [
            bus.aw.ready.eq(~is_open & ~bus.b.valid),
            bus.w.ready.eq(is_open & requests.ready),
            requests.valid.eq(is_open & bus.w.valid),
            requests.payload.is_write.eq(1),
            requests.payload.address.eq(self._address(m, bus.aw, requests, "write_address")),
            requests.payload.data.eq(bus.w.payload.data),
            requests.payload.strobe.eq(bus.w.payload.strb),
        ]
        m.d.sync += [
            is_open.eq(moves(bus.aw) | is_open & ~ends),
            bus.b.valid.eq(ends | bus.b.valid & ~bus.b.ready),
        ]

    def _address(self, m: Module, bursts: Any, requests: Any, name: str) -> Value:
        """A counter that holds the address of the next word of the current burst."""
        plan = self._plan
        word = Signal(exact_log2(plan.bank_bytes // plan.word_bytes), name=name, reset_less=True)
        with m.If(bursts.ready):
            m.d.sync += word.eq(bursts.payload.addr[exact_log2(plan.word_bytes) :])
        with m.Elif(moves(requests)):
            m.d.sync += word.eq(word + 1)
        return Cat(word, Const(self._number, ceil_log2(plan.banks)))


class Arbiter(wiring.Component):
    """Shares a memory port among `clients`, the host first. A client keeps the grant until it pauses.

    `is_dirty` says, two cycles after `page`, whether that page's latest write was not the host's.
    `is_idle` is high while no read is outstanding.
    """

    def __init__(self, plan: BoardMemory, clients: int) -> None:
        self._plan = plan
        super().__init__(
            {
                "clients": In(plan.port).array(clients),
                "memory": Out(plan.port),
                "page": In(range(plan.size // plan.page_bytes)),
                "is_dirty": Out(1),
                "is_idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, clients = Module(), self._plan, self.clients
        turn, waiting = Signal(range(len(clients))), [each.requests.valid for each in clients]
        m.submodules.buffer = buffer = Buffer(plan.request)
        m.submodules.readers = readers = Fifo(len(turn), depth=plan.reads_in_flight)
        wiring.connect(m, buffer.o, wiring.flipped(self.memory.requests))
        request, has_room = buffer.i.payload, buffer.i.ready & readers.i.ready
        m.d.comb += [
            buffer.i.valid.eq(select(turn, waiting) & readers.i.ready),
            request.eq(select(turn, [each.requests.payload.as_value() for each in clients])),
            readers.i.valid.eq(moves(buffer.i) & ~request.is_write),
            readers.i.payload.eq(turn),
            readers.o.ready.eq(self.memory.words.valid),
            self.is_idle.eq(~readers.o.valid),
        ]
        with m.If(~select(turn, waiting)):
            m.d.sync += turn.eq(next_turn(turn, waiting))
        word = delay(m, self.memory.words.payload, 1, name="word")
        for number, client in enumerate(clients):
            m.d.comb += [client.requests.ready.eq(has_room & (turn == number)), client.words.payload.eq(word)]
            m.d.sync += client.words.valid.eq(self.memory.words.valid & (readers.o.payload == number))

        dirty = memory(
            m,
            "dirty",
            plan.size // plan.page_bytes,
            en=delay_bit(m, moves(buffer.i) & request.is_write, 1, name="is_written", reset=True),
            address=delay(m, request.address[-len(self.page) :], 1, name="written_page"),
            word=delay(m, turn != 0, 1, name="is_the_designs"),
        )
        m.d.comb += dirty.addr.eq(self.page)
        m.d.sync += self.is_dirty.eq(dirty.data)
        return m


class BlockRam(wiring.Component):
    """The memory where there is no DRAM. It takes a request in every cycle."""

    def __init__(self, plan: BoardMemory) -> None:
        self._plan = plan
        super().__init__({"port": In(plan.port)})

    def elaborate(self, platform: object) -> Module:
        m, plan, requests, words = Module(), self._plan, self.port.requests, self.port.words
        request, is_write = registered(m, requests.payload, name="request"), requests.payload.is_write
        strobe = delay(
            m,
            requests.payload.strobe & (requests.valid & is_write).replicate(plan.word_bytes),
            1,
            name="strobe",
        )
        m.d.comb += [
            requests.ready.eq(1),
            words.valid.eq(delay_bit(m, requests.valid & ~is_write, 3, name="is_read", reset=True)),
        ]
        for k in range(plan.word_bytes):
            lane = memory(
                m,
                f"lane{k}",
                plan.size // plan.word_bytes,
                en=strobe[k],
                address=request.address,
                word=request.data.word_select(k, 8),
            )
            m.d.comb += [
                lane.addr.eq(request.address),
                words.payload.word_select(k, 8).eq(delay(m, lane.data, 1, name=f"read{k}")),
            ]
        return m
