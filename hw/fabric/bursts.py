"""DMA between streams and a bank of DRAM, in AXI4 bursts.

A memory may serve one burst at a time, so a manager must never stall a burst that it has started: it requests
a read only when it has room for all the words, and a write only when it has all the data.
"""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.dram import Dram
from tailrace.hw.fabric.elastic import Buffer, Fifo, ResultQueue
from tailrace.hw.fabric.streams import moves

BURST_BITS = 5
"""Bursts end at multiples of 32 words, so that even the widest stay within a page."""


def read_depth(dram: Dram) -> int:
    """The queue depth at which a `BurstReader` hides the DRAM's latency and gives a word every cycle."""
    return 1 << (dram.latency + (2 << BURST_BITS) + 8).bit_length()


class BurstReader(wiring.Component):
    """A read DMA engine: it gives the words of each `Dram.command` on `o`, in order.

    Several reads are outstanding, so even single words follow without a gap. It issues a read only when its
    queue of `read_depth` words has room.
    """

    def __init__(self, dram: Dram) -> None:
        self._dram = dram
        super().__init__(
            {
                "command": In(stream.Signature(dram.command)),
                "o": Out(stream.Signature(dram.word_bits)),
                "bus": Out(dram.read_bus),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.splitter = splitter = _Splitter(self._dram)
        m.submodules.addresses = addresses = Buffer(self.bus.ar.payload.shape())
        wiring.connect(m, wiring.flipped(self.command), splitter.command)
        wiring.connect(m, addresses.o, wiring.flipped(self.bus.ar))
        words, room = self._buffer(m, burst := splitter.burst)
        m.d.comb += [
            addresses.i.valid.eq(burst.valid & room),
            addresses.i.payload.eq(burst.payload),
            burst.ready.eq(addresses.i.ready & room),
            words.payload.eq(self.bus.r.payload.data),
            words.valid.eq(self.bus.r.valid),
            self.bus.r.ready.eq(1),
        ]
        return m

    def _buffer(self, m: Module, burst: Any) -> tuple[Any, Value]:
        """Adds the queue, and returns its input and `room`. A burst reserves late, so two must fit."""
        m.submodules.words = queue = ResultQueue(
            len(self.o.payload), depth=read_depth(self._dram), burst=2 << BURST_BITS
        )
        m.d.sync += queue.reserve.eq(Mux(moves(burst), burst.payload.len + 1, 0))
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        return queue.i, queue.room


class BurstWriter(wiring.Component):
    """A write DMA engine: it stores the words of `i` where each `Dram.command` says, up to one a cycle.

    It collects each burst in a queue first. `idle` is high while no command is unfinished.
    """

    def __init__(self, dram: Dram) -> None:
        self._dram = dram
        super().__init__(
            {
                "command": In(stream.Signature(dram.command)),
                "i": In(stream.Signature(dram.word_bits)),
                "idle": Out(1),
                "bus": Out(dram.write_bus),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.splitter = splitter = _Splitter(self._dram)
        m.submodules.channels = channels = WriteChannels(
            self._dram, tag_bits=1, outstanding=self._dram.latency + 8
        )
        wiring.connect(m, wiring.flipped(self.command), splitter.command)
        wiring.connect(m, channels.bus, wiring.flipped(self.bus))
        words, is_gathered = self._gather(m, burst := splitter.burst)
        m.d.comb += [
            channels.burst.valid.eq(burst.valid & is_gathered),
            channels.burst.payload.addr.eq(burst.payload.addr),
            channels.burst.payload.len.eq(burst.payload.len),
            burst.ready.eq(channels.burst.ready & is_gathered),
            channels.i.valid.eq(words.valid),
            channels.i.payload.data.eq(words.payload),
            channels.i.payload.strb.eq(-1),
            words.ready.eq(channels.i.ready),
            self.idle.eq(splitter.idle & channels.idle),
        ]
        return m

    def _gather(self, m: Module, burst: Any) -> tuple[Any, Value]:
        """Adds the queue. Returns its output, and whether it has the burst (known every other cycle)."""
        m.submodules.words = queue = Fifo(len(self.i.payload), depth=2 << BURST_BITS)
        wiring.connect(m, wiring.flipped(self.i), queue.i)
        unclaimed, is_gathered = Signal(range(queue.depth + 1)), Signal()
        m.d.sync += [
            unclaimed.eq(unclaimed + moves(self.i) - Mux(moves(burst), burst.payload.len + 1, 0)),
            is_gathered.eq(burst.valid & ~burst.ready & (unclaimed > burst.payload.len)),
        ]
        return queue.o, is_gathered


class WriteChannels(wiring.Component):
    """Drives AXI4's write channels from a stream of bursts and a stream of their data.

    Offer a `burst` only when all its words are available on `i`. Its `tag` comes back on `acknowledged` with
    its write response. At most `outstanding` bursts await a response, and `idle` is high while none does.
    """

    def __init__(self, dram: Dram, *, tag_bits: int, outstanding: int) -> None:
        self._outstanding = outstanding
        burst = data.StructLayout({"addr": dram.address_bits, "len": BURST_BITS, "tag": tag_bits})
        word = data.StructLayout({"data": dram.word_bits, "strb": dram.word_bytes})
        super().__init__(
            {
                "burst": In(stream.Signature(burst)),
                "i": In(stream.Signature(word)),
                "acknowledged": Out(stream.Signature(tag_bits, always_ready=True)),
                "idle": Out(1),
                "bus": Out(dram.write_bus),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, bus, burst = Module(), self.bus, self.burst
        m.submodules.addresses = addresses = Buffer(bus.aw.payload.shape())
        m.submodules.lengths = lengths = Fifo(BURST_BITS, depth=8)
        m.submodules.tags = tags = Fifo(len(burst.payload.tag), depth=self._outstanding)

        # AXI forbids the data to wait for the address to be taken, so each has a queue of its own.
        queues = addresses, lengths, tags
        m.d.comb += [queue.i.valid.eq(moves(burst)) for queue in queues]
        m.d.comb += [
            burst.ready.eq(Cat(queue.i.ready for queue in queues).all()),
            addresses.i.payload.addr.eq(burst.payload.addr),
            addresses.i.payload.len.eq(burst.payload.len),
            lengths.i.payload.eq(burst.payload.len),
            tags.i.payload.eq(burst.payload.tag),
        ]
        wiring.connect(m, addresses.o, wiring.flipped(bus.aw))

        is_open, last, left = Signal(), Signal(), Signal(BURST_BITS)
        m.d.comb += [
            bus.w.valid.eq(self.i.valid & is_open),
            bus.w.payload.data.eq(self.i.payload.data),
            bus.w.payload.strb.eq(self.i.payload.strb),
            bus.w.payload.last.eq(last),
            self.i.ready.eq(bus.w.ready & is_open),
            lengths.o.ready.eq(~is_open | moves(bus.w) & last),
        ]
        with m.If(lengths.o.ready):
            m.d.sync += [
                is_open.eq(lengths.o.valid),
                left.eq(lengths.o.payload),
                last.eq(lengths.o.payload == 0),
            ]
        with m.Elif(moves(bus.w)):
            m.d.sync += [left.eq(left - 1), last.eq(left == 1)]

        m.d.comb += [bus.b.ready.eq(1), tags.o.ready.eq(bus.b.valid), self.idle.eq(~tags.o.valid)]
        m.d.sync += [self.acknowledged.valid.eq(bus.b.valid), self.acknowledged.payload.eq(tags.o.payload)]
        return m


class _Splitter(wiring.Component):
    """Splits commands into aligned bursts, one a cycle."""

    def __init__(self, dram: Dram) -> None:
        self._dram = dram
        super().__init__(
            {
                "command": In(stream.Signature(dram.command)),
                "burst": Out(dram.read_bus.members["ar"].signature),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, command, burst = Module(), self.command.payload, self.burst
        place = data.StructLayout({"offset": BURST_BITS, "block": len(command.address) - BURST_BITS})

        # `reach` is the last word's place, counted from the start of the first word's block.
        has_next, address, next_reach = (
            Signal(),
            Signal(place, reset_less=True),
            Signal(place, reset_less=True),
        )
        is_final = Signal()
        loads = ~burst.valid | burst.ready & is_final
        m.d.comb += [self.command.ready.eq(~has_next | loads), self.idle.eq(~has_next & ~burst.valid)]
        with m.If(self.command.ready):
            m.d.sync += [
                has_next.eq(self.command.valid),
                address.eq(command.address),
                next_reach.eq(command.count + (command.address[:BURST_BITS] - 1)),
            ]

        first, reach = Signal(place, reset_less=True), Signal(place, reset_less=True)
        with m.If(loads):
            m.d.sync += [
                burst.valid.eq(has_next),
                first.eq(address),
                reach.eq(next_reach),
                is_final.eq(next_reach.block == 0),
            ]
        with m.Elif(burst.ready):
            m.d.sync += [
                first.offset.eq(0),
                first.block.eq(first.block + 1),
                reach.block.eq(reach.block - 1),
                is_final.eq(reach.block == 1),
            ]
        m.d.comb += [
            burst.payload.addr.eq(Cat(Const(0, exact_log2(self._dram.word_bytes)), first)),
            burst.payload.len.eq(Mux(is_final, reach.offset - first.offset, ~first.offset)[:BURST_BITS]),
        ]
        return m
