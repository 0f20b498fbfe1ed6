"""A design behind a serial line."""

import math
from typing import Any

from amaranth.hdl import Cat, ClockDomain, DomainRenamer, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.axi import AxiTop, bank_wires
from tailrace.hw.fabric.streams import held, moves
from tailrace.hw.hardware import Hardware
from tailrace.hw.shells.block_bank import BlockBank
from tailrace.hw.shells.bridge import Bridge
from tailrace.hw.shells.records import IS_WRITE, WRITE_BYTES, play
from tailrace.hw.shells.uart import Uart

MEMORY_BYTES = 128 << 10
"""Of all banks together."""


def check_fits_a_board(hardware: Hardware) -> None:
    if hardware.store_port:
        raise InputError(f"{hardware.name} reads a store of chunks, which no serial line serves; use export")
    if hardware.topology.devices > 1 or hardware.topology.cables:
        raise InputError(
            f"a board is one device without cables; build {hardware.name} for one, with fixed edges"
        )


def bank_bytes(hardware: Hardware) -> int:
    """That a board has of each of the hardware's banks."""
    return MEMORY_BYTES >> math.ceil(math.log2(hardware.memory.banks)) if hardware.memory else 0


class BoardTop(wiring.Component):
    """A bit on the line takes so many `cycles`. `rst` is synchronous, and forgets the session.

    On the line, a record is a byte of flags and then its bytes, and an output word is just its bytes.
    """

    def __init__(self, hardware: Hardware, fingerprint: int, cycles: int) -> None:
        check_fits_a_board(hardware)
        self._hardware, self._fingerprint, self._cycles = hardware, fingerprint, cycles
        super().__init__({"clk": In(1), "rst": In(1), "rx": In(1), "tx": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m, hardware = Module(), self._hardware
        m.domains.line = line = ClockDomain()
        m.domains.work = work = ClockDomain()  # which each session resets
        m.submodules.uart = uart = DomainRenamer("line")(Uart(self._cycles))
        m.submodules.bridge = bridge = DomainRenamer("line")(Bridge(self._fingerprint))
        m.submodules.design = top = AxiTop(hardware.core(), hardware.links)
        m.submodules.glue = DomainRenamer("work")(self._join(bridge, top))
        wiring.connect(m, uart.o, bridge.rx)
        wiring.connect(m, bridge.tx, uart.i)
        resets = Signal(init=1, reset_less=True)
        m.d.line += resets.eq(self.rst | bridge.resets)
        m.d.comb += [line.clk.eq(self.clk), line.rst.eq(self.rst), work.clk.eq(self.clk), work.rst.eq(resets)]
        m.d.comb += [top.aclk.eq(self.clk), top.aresetn.eq(~resets), uart.rx.eq(self.rx), self.tx.eq(uart.tx)]
        return m

    def _join(self, bridge: Bridge, top: Any) -> Module:
        m, dram = Module(), self._hardware.memory
        exceeded = []
        for number in range(dram.banks if dram else 0):
            assert dram
            m.submodules[f"bank{number}"] = bank = BlockBank(dram, bank_bytes(self._hardware))
            for name, flow, signal in bank_wires(f"m_axi_{number}_", bank.bank):
                m.d.comb += signal.eq(getattr(top, name)) if flow is Out else getattr(top, name).eq(signal)
            exceeded.append(bank.is_exceeded)
        is_sound = _scatter(m, top, bridge.i)
        m.d.comb += bridge.faults.eq(
            Cat(_gather(m, bridge.o, top), Cat(exceeded).any()) & is_sound.replicate(2)
        )
        return m


def _gather(m: Module, source: Any, top: Any) -> Value:
    """Plays the records among those bytes. Gives whether a write is refused."""
    size = len(top.s_axis_tdata) // 8
    body, left = (
        Signal(8 * max(size, WRITE_BYTES), reset_less=True),
        Signal(range(max(size, WRITE_BYTES) + 1)),
    )
    is_whole, flags = Signal(), held(m, source.payload[:2], moves(source) & (left == 0), name="flags")
    is_done, is_refused = play(
        m, top, valid=is_whole, flags=flags, word=body[-8 * size :], write=body[-8 * WRITE_BYTES :]
    )
    m.d.comb += source.ready.eq(~is_whole)
    with m.If(is_done):
        m.d.sync += is_whole.eq(0)
    with m.Elif(moves(source) & (left == 0)):
        m.d.sync += left.eq(Mux(source.payload & IS_WRITE, WRITE_BYTES, size))
    with m.Elif(moves(source)):
        m.d.sync += [body.eq(Cat(body[8:], source.payload)), left.eq(left - 1), is_whole.eq(left == 1)]
    return is_refused


def _scatter(m: Module, top: Any, sink: Any) -> Value:
    """Gives the bytes of each output word, and whether the design is out of reset."""
    size = len(top.m_axis_tdata) // 8
    word, left, is_full = Signal.like(top.m_axis_tdata, reset_less=True), Signal(range(size)), Signal()
    m.d.comb += [top.m_axis_tready.eq(~is_full), sink.valid.eq(is_full & top.aresetn), sink.payload.eq(word)]
    with m.If(~is_full):
        m.d.sync += [word.eq(top.m_axis_tdata), left.eq(size - 1), is_full.eq(top.m_axis_tvalid)]
    with m.Elif(sink.ready):
        m.d.sync += [word.eq(word[8:]), left.eq(left - 1), is_full.eq(left != 0)]
    return top.aresetn
