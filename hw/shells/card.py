"""A design as an RTL kernel of AMD's Vitis: a control block, and masters that move its streams in memory."""

import enum
from collections.abc import Iterator
from typing import Any

from amaranth.hdl import Cat, ClockDomain, DomainRenamer, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.axi import AxiTop, manager_wires
from tailrace.hw.fabric.bursts import BurstReader, BurstWriter
from tailrace.hw.fabric.dram import Dram, errors
from tailrace.hw.fabric.streams import moves
from tailrace.hw.hardware import Hardware
from tailrace.hw.shells.buffers import COUNT_BITS, WORD_BYTES, InputReader, OutputWriter
from tailrace.hw.shells.control import BUS_ADDRESS_BITS, Control, ControlRegister

GLOBAL = Dram(banks=1, word_bytes=WORD_BYTES, bank_bytes=1 << 36)
"""The input and the output buffer, each from its own address. That must be a multiple of 4 KiB."""
GLOBAL_MASTER = "m_axi_gmem"


class Fault(enum.IntFlag):
    """The bits of `ERRORS`. The status word is 1 more than twice these."""

    BUFFER_READ = 1
    BUFFER_WRITE = 2
    REFUSED_WRITE = 4


ERRORS = ControlRegister("errors", 0x18, len(Fault), "read")
ARGUMENTS = {
    ControlRegister(name, address, width, "read-write"): GLOBAL_MASTER if width == BUS_ADDRESS_BITS else None
    for name, address, width in (
        ("input", 0x10, BUS_ADDRESS_BITS),
        ("input_words", 0x1C, COUNT_BITS),
        ("writes", 0x20, COUNT_BITS),
        ("records", 0x24, COUNT_BITS),
        ("output", 0x28, BUS_ADDRESS_BITS),
        ("output_words", 0x34, COUNT_BITS),
        ("results", 0x38, COUNT_BITS),
        ("reset", 0x3C, 1),
    )
}
"""The kernel's argument registers, each with its AXI master if it points to a buffer."""
_BASES = {f"{GLOBAL_MASTER}_araddr": "input", f"{GLOBAL_MASTER}_awaddr": "output"}


class _State(enum.IntEnum):
    IDLE = 0
    MOVING = 1
    REPORTING = 2


class CardKernel(wiring.Component):
    """A start plays the input buffer into the design, fills the output buffer, and appends the status word.

    The design keeps its state from one start to the next, unless that has `reset`. After a `Fault` the design
    gets no more input, the output is junk, and the design is reset, so that every start still ends.
    """

    def __init__(self, hardware: Hardware) -> None:
        self.design = AxiTop(hardware.core())
        self._bus, self._control = GLOBAL.bank.create(), Control([*ARGUMENTS, ERRORS])
        self._wires = list(self._outer_wires())
        members = {
            name: flow(BUS_ADDRESS_BITS if name in _BASES else len(inner))
            for name, flow, inner in self._wires
        }
        super().__init__({"ap_clk": In(1), "ap_rst_n": In(1), **members})

    def _outer_wires(self) -> Iterator[tuple[str, wiring.Flow, Value]]:
        for name, member in self._control.bus.signature.members.items():
            yield f"s_axi_control_{name}", member.flow, getattr(self._control.bus, name)
        yield from manager_wires(f"{GLOBAL_MASTER}_", self._bus)

    def elaborate(self, platform: object) -> Module:
        outer, m, resets = Module(), Module(), Signal()
        outer.domains.card = card = ClockDomain()
        outer.submodules.design = top = self.design
        outer.submodules.shell = DomainRenamer("card")(m)
        outer.d.comb += [card.clk.eq(self.ap_clk), card.rst.eq(~self.ap_rst_n)]
        outer.d.comb += [top.aclk.eq(self.ap_clk), top.aresetn.eq(self.ap_rst_n & ~resets)]
        m.submodules.control = self._control
        self._sequence(m, resets)
        for name, flow, inner in self._wires:
            if name in _BASES:
                inner = inner + self._control.values[_BASES[name]]
            m.d.comb += getattr(self, name).eq(inner) if flow is Out else inner.eq(getattr(self, name))
        return outer

    def _sequence(self, m: Module, resets: Signal) -> None:
        """Takes a start through its states."""
        control, values, state, seen = self._control, self._control.values, Signal(_State), Signal(len(Fault))
        m.submodules.reader = reader = BurstReader(GLOBAL)
        m.submodules.writer = writer = BurstWriter(GLOBAL)
        wiring.connect(m, reader.bus, wiring.flipped(self._bus.read))
        wiring.connect(m, writer.bus, wiring.flipped(self._bus.write))
        has_failed, has_status, is_reporting = Signal(), Signal(), state == _State.REPORTING
        source, sink, is_refused = self._join_streams(m, rests=state != _State.MOVING, drops=has_failed)
        wiring.connect(m, reader.o, source.i)
        faults = Cat(errors(self._bus), is_refused)
        is_busy = reader.command.valid | writer.command.valid | has_status | ~writer.idle
        m.d.comb += [
            reader.command.payload.count.eq(values.input_words),
            writer.command.payload.address.eq(Mux(is_reporting, values.output_words, 0)),
            writer.command.payload.count.eq(Mux(is_reporting, 1, values.output_words)),
            writer.i.valid.eq(sink.o.valid | has_status),
            writer.i.payload.eq(Mux(has_status, Cat(1, seen), sink.o.payload)),
            sink.o.ready.eq(writer.i.ready),
            control.ends.eq(is_reporting & ~is_busy),
            control.reports.errors.eq(seen),
        ]
        m.d.sync += [
            *(port.valid.eq(port.valid & ~port.ready) for port in (reader.command, writer.command)),
            has_status.eq(has_status & ~writer.i.ready),
            seen.eq(seen | faults),
            has_failed.eq(has_failed | faults.any()),
            resets.eq(0),
        ]
        with m.If((state == _State.IDLE) & control.is_running):
            m.d.sync += [
                state.eq(_State.MOVING),
                resets.eq(values.reset),
                Cat(seen, has_failed).eq(0),
                reader.command.valid.eq(values.input_words.any()),
                writer.command.valid.eq(values.output_words.any()),
            ]
        with m.If((state == _State.MOVING) & source.is_done & sink.is_done & ~is_busy):
            m.d.sync += [state.eq(_State.REPORTING), resets.eq(has_failed)]
            m.d.sync += [writer.command.valid.eq(1), has_status.eq(1)]
        with m.If(control.ends):
            m.d.sync += state.eq(_State.IDLE)

    def _join_streams(self, m: Module, *, rests: Value, drops: Value) -> tuple[Any, Any, Value]:
        """Gives both ends of the design, and whether it refuses a write in this cycle."""
        top: Any = self.design
        source, sink = InputReader(len(top.s_axis_tdata) // 8), OutputWriter(len(top.m_axis_tdata) // 8)
        ends: dict[str, Any] = {"source": source, "sink": sink}
        for name, end in ends.items():
            m.submodules[name] = ResetInserter(rests)(end)
            m.d.comb += [end.clear.eq(rests), end.drops.eq(drops)]
            m.d.comb += [end.counts[count].eq(self._control.values[count]) for count, _ in end.counts.shape()]
        m.d.comb += [
            top.s_axis_tvalid.eq(source.records.valid),
            Cat(top.s_axis_tdata, top.s_axis_tlast).eq(source.records.payload),
            source.records.ready.eq(top.s_axis_tready),
            sink.results.valid.eq(top.m_axis_tvalid),
            sink.results.payload.eq(top.m_axis_tdata),
            top.m_axis_tready.eq(sink.results.ready),
        ]
        writes = source.writes
        if not top.address_map:
            return source, sink, writes.valid
        for channel in "aw", "w":
            is_taken, offered = Signal(name=f"{channel}_is_taken"), getattr(top, f"s_axil_{channel}valid")
            passes = offered & getattr(top, f"s_axil_{channel}ready")
            m.d.comb += offered.eq(writes.valid & ~is_taken)
            m.d.sync += is_taken.eq((is_taken | passes) & ~writes.ready & ~rests)
        m.d.comb += [
            top.s_axil_awaddr.eq(writes.payload.address),
            top.s_axil_wdata.eq(writes.payload.word),
            top.s_axil_wstrb.eq(-1),
            top.s_axil_bready.eq(1),
            writes.ready.eq(top.s_axil_bvalid),
        ]
        is_beyond = writes.payload.address[len(top.s_axil_awaddr) :].any()
        return source, sink, moves(writes) & (top.s_axil_bresp.any() | is_beyond)
