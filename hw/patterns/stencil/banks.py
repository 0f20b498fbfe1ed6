"""Double buffering of the frame in two banks of DRAM: a pass reads one and writes the other."""

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.bursts import BURST_BITS, BurstReader, BurstWriter
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.fabric.elastic import Buffer, ResultQueue
from tailrace.hw.patterns.stencil import header
from tailrace.hw.patterns.stencil.engine import BLOCK_DEPTH
from tailrace.hw.patterns.stencil.walker import Rows

SLACK = 3
"""The number of words that may still arrive after a queue has lowered `room`."""


class Banks(wiring.Component):
    """DMA to and from two banks: a pass writes the `target` bank and reads the other.

    After `fetch`, the frame's strips come out of `o`. Words on `i`, of `bits` each, are stored in any order;
    the last partial burst is written on `drain`. `target` may change only when every word has been read and
    `idle` is high.
    """

    def __init__(self, dram: Dram, bits: int) -> None:
        self._dram, self._bits, self._address_bits = dram, bits, dram.command["address"].width
        placed = data.StructLayout({"word": bits, "address": self._address_bits})
        super().__init__(
            {
                "header": In(header.LAYOUT),
                "target": In(1),
                "fetch": In(1),
                "o": Out(stream.Signature(bits)),
                "i": In(stream.Signature(placed, always_ready=True)),
                "room": Out(1),
                "drain": In(1),
                "idle": Out(1),
                "memory": Out(dram.bank).array(2),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.reader = reader = BurstReader(self._dram, is_buffered=True, bits=self._bits)
        m.submodules.writer = writer = BurstWriter(self._dram, is_buffered=False)
        _steer(m, reader.bus, [bank.read for bank in self.memory], ~self.target)
        _steer(m, writer.bus, [bank.write for bank in self.memory], self.target)
        self._read(m, reader)
        self._write(m, writer)
        return m

    def _read(self, m: Module, reader: BurstReader) -> None:
        command, is_reading = reader.command, Signal()
        taken = command.valid & command.ready
        rows = Rows(m, self._address_bits, self.header, restart=self.fetch, advance=taken)
        with m.If(self.fetch):
            m.d.sync += is_reading.eq(1)
        with m.Elif(taken & rows.in_last_row & rows.in_last_strip):
            m.d.sync += is_reading.eq(0)
        m.d.sync += command.valid.eq(is_reading & ~taken)
        m.d.comb += [command.payload.address.eq(rows.address), command.payload.count.eq(self.header.span)]
        wiring.connect(m, reader.o, wiring.flipped(self.o))

    def _write(self, m: Module, writer: BurstWriter) -> None:
        """Adds the write combiner, which collects words with consecutive addresses into bursts."""
        run = data.StructLayout({"address": self._address_bits, "count": BURST_BITS + 1})
        m.submodules.words = words = ResultQueue(self._bits, depth=BLOCK_DEPTH, burst=SLACK)
        m.submodules.runs = runs = ResultQueue(run, depth=BLOCK_DEPTH)  # they never outnumber the words
        m.submodules.next_run = next_run = Buffer(run)

        expected = Signal(self._address_bits, reset_less=True)
        arrived, address, follows = Signal(), Signal.like(expected), Signal(reset_less=True)
        m.d.sync += [
            arrived.eq(self.i.valid),
            address.eq(self.i.payload.address),
            follows.eq((self.i.payload.address == expected) & expected[:BURST_BITS].any()),
            expected.eq(Mux(self.i.valid, self.i.payload.address + 1, expected)),
        ]
        gathered, is_open = Signal(run, reset_less=True), Signal()
        closes = is_open & Mux(arrived, ~follows, self.drain)
        with m.If(arrived & is_open & follows):
            m.d.sync += gathered.count.eq(gathered.count + 1)
        with m.Elif(arrived):
            m.d.sync += [gathered.address.eq(address), gathered.count.eq(1), is_open.eq(1)]
        with m.Elif(self.drain):
            m.d.sync += is_open.eq(0)

        m.d.comb += [
            self.room.eq(words.room),
            words.reserve.eq(self.i.valid),
            words.i.valid.eq(self.i.valid),
            words.i.payload.eq(self.i.payload.word),
            runs.reserve.eq(closes),
            runs.i.valid.eq(closes),
            runs.i.payload.eq(gathered),
            writer.command.valid.eq(next_run.o.valid),
            writer.command.payload.address.eq(next_run.o.payload.address),
            writer.command.payload.count.eq(next_run.o.payload.count),
            next_run.o.ready.eq(writer.command.ready),
            writer.i.valid.eq(words.o.valid),
            writer.i.payload.eq(words.o.payload),
            words.o.ready.eq(writer.i.ready),
            self.idle.eq(~words.o.valid & writer.idle),
        ]
        wiring.connect(m, runs.o, next_run.i)


def _steer(m: Module, bus: wiring.PureInterface, banks: list[wiring.PureInterface], chosen: Value) -> None:
    """Join each channel of the bus to that of the chosen one of two banks."""
    for name, member in bus.signature.members.items():
        near, (even, odd) = getattr(bus, name), (getattr(bank, name) for bank in banks)
        ahead, back = ("valid", "ready") if member.flow is Out else ("ready", "valid")
        m.d.comb += [
            getattr(even, ahead).eq(getattr(near, ahead) & ~chosen),
            getattr(odd, ahead).eq(getattr(near, ahead) & chosen),
            getattr(near, back).eq(Mux(chosen, getattr(odd, back), getattr(even, back))),
        ]
        if member.flow is Out:
            m.d.comb += [even.payload.eq(near.payload), odd.payload.eq(near.payload)]
        else:
            m.d.comb += near.payload.eq(Mux(chosen, odd.payload.as_value(), even.payload.as_value()))
