"""A design as an RTL kernel of AMD's Vitis: a control block, and masters that move its streams in memory."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from amaranth.hdl import Cat, ClockDomain, Const, DomainRenamer, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.axi import AxiTop, manager_wires
from tailrace.hw.fabric.bursts import BurstReader, BurstWriter
from tailrace.hw.fabric.dram import Dram, errors
from tailrace.hw.fabric.elastic import Buffer
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.streams import moves, through
from tailrace.hw.hardware import Hardware
from tailrace.hw.shells.control import BUS_ADDRESS_BITS, Control, ControlRegister
from tailrace.hw.shells.records import WRITE_BYTES, play

GLOBAL = Dram(banks=1, bank_bytes=1 << 36)
"""Each buffer, from its own address. That must be a multiple of 4 KiB."""
ERRORS = ControlRegister("errors", 0x18, 5, "read")
"""From bit 0: an error response to a read and to a write of a buffer, a refused write to a parameter or a
table, and an error response to a read and to a write of one of the design's banks."""
_FIRST_ARGUMENT, _ARGUMENT_BYTES = 0x10, 12


class Argument(NamedTuple):
    """`size` bytes of the control block: a buffer's address on that `port`, or else a number."""

    name: str
    address: int
    port: str | None
    size: int = BUS_ADDRESS_BITS // 8


def arguments(hardware: Hardware) -> list[Argument]:
    ports = {"input": "m_axi_gmem", "input_words": None, "output": "m_axi_gmem", "output_words": None}
    ports |= {f"bank_{k}": f"m_axi_{k}" for k in range(hardware.memory.banks if hardware.memory else 0)}
    return [
        Argument(name, _FIRST_ARGUMENT + k * _ARGUMENT_BYTES, port)
        for k, (name, port) in enumerate(ports.items())
    ]


def record_words(in_bytes: int) -> int:
    """Of memory, for a record. Its last byte has the flags."""
    return math.ceil((max(in_bytes, WRITE_BYTES) + 1) / GLOBAL.word_bytes)


def result_words(out_bytes: int) -> int:
    """Of memory, for an output word."""
    return math.ceil(out_bytes / GLOBAL.word_bytes)


class CardKernel(wiring.Component):
    """A start plays the input buffer's records, and ends once the output buffer is full.

    The design keeps its state from one start to the next. Its links and its store pass through. After an
    error, which `ERRORS` shows until a reset, the design gets no more input and the output is junk, so that
    every start still ends.
    """

    def __init__(self, hardware: Hardware) -> None:
        self._top, self._arguments = AxiTop(hardware.core(), hardware.links), arguments(hardware)
        self._reader = BurstReader(GLOBAL, is_buffered=True)
        self._writer = BurstWriter(GLOBAL, is_buffered=True)
        self._bus = GLOBAL.bank.create()
        values = [ControlRegister(*each[:2], BUS_ADDRESS_BITS, "read-write") for each in self._arguments]
        self._control = Control([*values, ERRORS])
        self._wires = list(self._outer_wires())
        members = {
            name: flow(BUS_ADDRESS_BITS if _is_rebased(name) else len(inner))
            for name, flow, inner in self._wires
        }
        super().__init__({"ap_clk": In(1), "ap_rst_n": In(1), **members})

    def _outer_wires(self) -> Iterator[tuple[str, wiring.Flow, Value]]:
        for name, member in self._control.bus.signature.members.items():
            yield f"s_axi_control_{name}", member.flow, getattr(self._control.bus, name)
        yield from manager_wires("m_axi_gmem_", self._bus)
        for name, member in self._top.signature.members.items():
            if name.startswith(("m_axi_", "m_axis_", "s_axis_")) and not name[2:].startswith("axis_t"):
                yield name, member.flow, getattr(self._top, name)
                if name.startswith("s_axis_") and name.endswith("valid"):
                    yield name.replace("valid", "ready"), Out, Const(1)

    def elaborate(self, platform: object) -> Module:
        outer, m = Module(), Module()
        outer.domains.card = card = ClockDomain()
        outer.submodules.design = top = self._top
        outer.submodules.shell = DomainRenamer("card")(m)
        outer.d.comb += [card.clk.eq(self.ap_clk), card.rst.eq(~self.ap_rst_n)]
        outer.d.comb += [top.aclk.eq(self.ap_clk), top.aresetn.eq(self.ap_rst_n)]

        m.submodules.control = control = self._control
        m.submodules.reader = reader = self._reader
        m.submodules.writer = writer = self._writer
        wiring.connect(m, reader.bus, wiring.flipped(self._bus.read))
        wiring.connect(m, writer.bus, wiring.flipped(self._bus.write))
        values, has_begun, left = control.values, Signal(), Signal.like(reader.command.payload.count)
        begins, is_busy = control.is_running & ~has_begun, reader.command.valid | writer.command.valid
        m.d.sync += has_begun.eq(control.is_running & ~control.ends)
        m.d.comb += control.ends.eq(has_begun & ~is_busy & writer.idle & (left == 0))
        for mover, name in (reader, "input_words"), (writer, "output_words"):
            m.d.comb += mover.command.payload.count.eq(values[name])
            m.d.sync += mover.command.valid.eq(
                begins & values[name].any() | mover.command.valid & ~mover.command.ready
            )

        seen, has_failed = Signal(ERRORS.width), Signal()
        is_taken, is_refused = self._play(m, reader.o, has_failed)
        self._store(m, writer.i, has_failed)
        status = getattr(top, "memory_status", Const(0, 2))
        failures = Cat(errors(self._bus), is_refused, status[::2].any(), status[1::2].any())
        m.d.sync += [
            left.eq(Mux(begins, values.input_words, left - is_taken)),
            seen.eq(seen | failures),
            has_failed.eq(has_failed | failures.any()),
        ]
        m.d.comb += control.reports.errors.eq(seen)

        bases = {"m_axi_gmem_araddr": "input", "m_axi_gmem_awaddr": "output"}
        for name, flow, inner in self._wires:
            if _is_rebased(name):
                inner = inner + values[bases.get(name, f"bank_{name.split('_')[2]}")]
            m.d.comb += getattr(self, name).eq(inner) if flow is Out else inner.eq(getattr(self, name))
        return outer

    def _play(self, m: Module, words: Any, has_failed: Value) -> tuple[Value, Value]:
        """Gives whether a word of memory is done with in this cycle, and whether a write is refused."""
        count = record_words(len(self._top.s_axis_tdata) // 8)
        words = through(m, words, inbox=Buffer(GLOBAL.word_bits))
        beat, earlier = Signal(range(count)), Signal(GLOBAL.word_bits * (count - 1), reset_less=True)
        record, is_final = Cat(earlier, words.payload), beat == count - 1
        is_done, is_refused = play(
            m,
            self._top,
            valid=words.valid & is_final & ~has_failed,
            flags=record[-8:],
            word=record,
            write=record[: 8 * WRITE_BYTES],
        )
        m.d.comb += words.ready.eq(~is_final | is_done | has_failed)
        with m.If(moves(words)):
            m.d.sync += [beat.eq(Mux(is_final, 0, beat + 1)), earlier.eq(record[GLOBAL.word_bits :])]
        return moves(words), is_refused

    def _store(self, m: Module, sink: Any, has_failed: Value) -> None:
        top: Any = self._top
        count, words = result_words(len(top.m_axis_tdata) // 8), stream.Signature(GLOBAL.word_bits).create()
        beat, bits = Signal(range(count)), GLOBAL.word_bits
        m.d.comb += [
            words.valid.eq(top.m_axis_tvalid | has_failed),
            words.payload.eq(
                select(beat, [top.m_axis_tdata[k * bits : (k + 1) * bits] for k in range(count)])
            ),
            top.m_axis_tready.eq(words.ready & (beat == count - 1)),
        ]
        with m.If(moves(words)):
            m.d.sync += beat.eq(Mux(beat == count - 1, 0, beat + 1))
        wiring.connect(m, through(m, words, outbox=Buffer(bits)), sink)


def _is_rebased(port: str) -> bool:
    return port.startswith("m_axi_") and port.endswith("addr")
