"""What AMD's Vitis expects of a kernel: the control block `ap_ctrl_hs`, and buffers anywhere in 64 bits."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from tailrace.hw.fabric.address_map import BUS_BITS, BUS_BYTES, PAGE_BITS
from tailrace.hw.fabric.axi_lite import Subordinate, axi_lite
from tailrace.hw.fabric.dram import Dram, bank
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.streams import held

BUS_ADDRESS_BITS = 64
START, DONE = 1, 2
"""Bits of the word at address 0."""


class ControlRegister(NamedTuple):
    """`width` bits from the byte at `address`, low word first, which the host may read, write, or both.

    One that is "live" may be written during a run too.
    """

    name: str
    address: int
    width: int
    access: Literal["read", "write", "read-write", "live"]

    @property
    def addresses(self) -> range:
        """The byte address of each of the register's 32-bit words."""
        return range(self.address, self.address + BUS_BYTES * math.ceil(self.width / BUS_BITS), BUS_BYTES)

    def writes(self, value: int) -> dict[int, int]:
        """The words that hold a value, by address. A negative one is in two's complement."""
        if not -(1 << self.width) <= 2 * value < 2 << self.width:
            raise ValueError(f"{value} does not fit the {self.width} bits of {self.name}")
        value %= 1 << self.width
        return {
            address: (value >> BUS_BITS * k) % (1 << BUS_BITS) for k, address in enumerate(self.addresses)
        }


class Control(wiring.Component):
    """The word at address 0, and `registers`: the host writes `values` and reads `reports`.

    That word's bits are start, done (until it is read), idle and ready. Writing start raises `is_running`,
    and `ends` lowers it. A write to a value during a run gets SLVERR and changes nothing, unless it is live.
    As with Vitis's own kernels, other addresses ignore writes and read as zero. There is no interrupt.
    """

    def __init__(self, registers: Sequence[ControlRegister]) -> None:
        self._registers = registers
        self._address_bits = max(PAGE_BITS, *(ceil_log2(each.addresses.stop) for each in registers))
        values = {each.name: each.width for each in registers if each.access != "read"}
        reports = {each.name: each.width for each in registers if each.access == "read"}
        super().__init__(
            {
                "bus": In(axi_lite(self._address_bits)),
                "values": Out(data.StructLayout(values)),
                "reports": In(data.StructLayout(reports)),
                "is_running": Out(1),
                "ends": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.port = port = Subordinate(self._address_bits)
        wiring.connect(m, wiring.flipped(self.bus), port.bus)
        write, is_done = port.write.payload, Signal()
        starts = port.write.valid & (write.address == 0) & write.strobe[0] & write.data[0]
        is_read = port.read.valid & (port.read.payload == 0)
        m.d.sync += [
            self.is_running.eq(Mux(self.is_running, ~self.ends, starts)),
            is_done.eq(self.ends | is_done & ~is_read & ~starts),
        ]
        readable = {0: Cat(self.is_running, is_done, ~self.is_running, is_done)}
        for register in self._registers:
            if register.access == "read":
                value = self.reports[register.name]
            else:
                is_locked = self.is_running & (register.access != "live")
                value = self._store(m, register, write, port.write.valid & ~is_locked)
                m.d.comb += self.values[register.name].eq(value)
            if register.access.startswith("read"):
                for k, address in enumerate(register.addresses):
                    readable[address // BUS_BYTES] = value[k * BUS_BITS : (k + 1) * BUS_BITS]
        bits = ceil_log2(max(readable) + 1)
        word = select(port.read.payload[:bits], [readable.get(k, Const(0)) for k in range(1 << bits)])
        live = (x // BUS_BYTES for each in self._registers if each.access == "live" for x in each.addresses)
        m.d.comb += [
            port.word.eq(Mux(port.read.payload[bits:].any(), 0, word)),
            port.refuses_write.eq(self.is_running & write.address[2:].any() & ~write.address.matches(*live)),
        ]
        return m

    def _store(self, m: Module, register: ControlRegister, write: Any, writes: Value) -> Value:
        parts = []
        for k, address in enumerate(register.addresses):
            is_chosen = Signal(name=f"writes_{address:x}")
            m.d.comb += is_chosen.eq(writes & (write.address == address // BUS_BYTES))
            word = write.data[: register.width - k * BUS_BITS]
            for lane, low in enumerate(range(0, len(word), 8)):
                name = f"{register.name}_{k * BUS_BYTES + lane}"
                parts.append(
                    held(m, word[low : low + 8], is_chosen & write.strobe[lane], name=name, reset=True)
                )
        return Cat(parts)


class Rebase(wiring.Component):
    """Adds a base, a multiple of 4 KiB, to the address of each burst of a bank. That takes a cycle."""

    def __init__(self, dram: Dram) -> None:
        super().__init__(
            {
                "inner": In(dram.bank),
                "outer": Out(bank(BUS_ADDRESS_BITS, dram.word_bytes)),
                "read_base": In(BUS_ADDRESS_BITS),
                "write_base": In(BUS_ADDRESS_BITS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, inner, outer = Module(), self.inner, self.outer
        wiring.connect(m, wiring.flipped(outer.read.r), wiring.flipped(inner.read.r))
        wiring.connect(m, wiring.flipped(outer.write.w), wiring.flipped(inner.write.w))
        wiring.connect(m, wiring.flipped(outer.write.b), wiring.flipped(inner.write.b))
        for name, source, sink, base in (
            ("ar", inner.read.ar, outer.read.ar, self.read_base),
            ("aw", inner.write.aw, outer.write.aw, self.write_base),
        ):
            page = (source.payload.addr[PAGE_BITS:] + base[PAGE_BITS:])[: BUS_ADDRESS_BITS - PAGE_BITS]
            burst = Cat(source.payload.addr[:PAGE_BITS], page, source.payload.len)
            m.d.comb += [
                source.ready.eq(~sink.valid | sink.ready),
                sink.valid.eq(held(m, source.valid, source.ready, name=f"{name}_is_full", reset=True)),
                sink.payload.eq(held(m, burst, source.ready, name=name)),
            ]
        return m
