"""A design as an RTL kernel of AMD's Vitis: a control block, and masters that move its streams in memory."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from amaranth.hdl import Cat, ClockDomain, Const, DomainRenamer, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.axi import AxiTop, manager_wires
from tailrace.hw.fabric.axi_lite import axi_lite
from tailrace.hw.fabric.bursts import BurstReader, BurstWriter
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.fabric.elastic import Buffer
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.streams import held, moves, through
from tailrace.hw.hardware import Hardware
from tailrace.hw.shells.records import WRITE_BYTES, play

GLOBAL = Dram(banks=1, bank_bytes=1 << 36)
"""Each buffer, from its own address. That must be a multiple of 4 KiB."""
CONTROL_BITS = 12
_FIRST_ARGUMENT, _ARGUMENT_BYTES = 0x10, 12


class Argument(NamedTuple):
    """64 bits in the control block: a buffer's address on that `port`, or else a count of memory words."""

    name: str
    address: int
    port: str | None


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

    It has no interrupt. The design keeps its state from one start to the next.
    Its links and its store pass through.
    """

    def __init__(self, hardware: Hardware) -> None:
        self._top, self._arguments = AxiTop(hardware.core(), hardware.links), arguments(hardware)
        self._reader, self._writer = BurstReader(GLOBAL), BurstWriter(GLOBAL)
        self._bus = GLOBAL.bank.create()
        members = {"ap_clk": In(1), "ap_rst_n": In(1)}
        members |= {
            f"s_axi_control_{name}": each.flip() for name, each in axi_lite(CONTROL_BITS).members.items()
        }
        self._wires = list(self._outer_wires())
        members |= {
            name: flow(64 if name.endswith("addr") else len(inner)) for name, flow, inner in self._wires
        }
        super().__init__(members)

    def _outer_wires(self) -> Iterator[tuple[str, wiring.Flow, Value]]:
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

        m.submodules.reader = reader = self._reader
        m.submodules.writer = writer = self._writer
        wiring.connect(m, reader.bus, wiring.flipped(self._bus.read))
        wiring.connect(m, writer.bus, wiring.flipped(self._bus.write))
        begins, is_running, left = Signal(), Signal(), Signal.like(reader.command.payload.count)
        is_over = is_running & ~reader.command.valid & ~writer.command.valid & writer.idle & (left == 0)
        values = self._control(m, begins, is_running, is_over)
        for mover, name in (reader, "input_words"), (writer, "output_words"):
            m.d.comb += mover.command.payload.count.eq(values[name])
            m.d.sync += mover.command.valid.eq(
                begins & values[name].any() | mover.command.valid & ~mover.command.ready
            )
        m.d.sync += left.eq(Mux(begins, values["input_words"], left - self._play(m, reader.o)))
        self._store(m, writer.i)

        bases = {"m_axi_gmem_araddr": values["input"], "m_axi_gmem_awaddr": values["output"]}
        for name, flow, inner in self._wires:
            if name.endswith("addr"):
                inner = inner + bases.get(name, values.get(f"bank_{name.split('_')[2]}"))
            m.d.comb += getattr(self, name).eq(inner) if flow is Out else inner.eq(getattr(self, name))
        return outer

    def _play(self, m: Module, words: Any) -> Value:
        """Gives how many words of memory are done with in this cycle."""
        count = record_words(len(self._top.s_axis_tdata) // 8)
        words = through(m, words, inbox=Buffer(GLOBAL.word_bits))
        beat, earlier = Signal(range(count)), Signal(GLOBAL.word_bits * (count - 1), reset_less=True)
        record, is_final = Cat(earlier, words.payload), beat == count - 1
        is_done, _ = play(
            m,
            self._top,
            valid=words.valid & is_final,
            flags=record[-8:],
            word=record,
            write=record[: 8 * WRITE_BYTES],
        )
        m.d.comb += words.ready.eq(~is_final | is_done)
        with m.If(moves(words)):
            m.d.sync += [beat.eq(Mux(is_final, 0, beat + 1)), earlier.eq(record[GLOBAL.word_bits :])]
        return moves(words)

    def _store(self, m: Module, sink: Any) -> None:
        top: Any = self._top
        count, words = result_words(len(top.m_axis_tdata) // 8), stream.Signature(GLOBAL.word_bits).create()
        beat, bits = Signal(range(count)), GLOBAL.word_bits
        m.d.comb += [
            words.valid.eq(top.m_axis_tvalid),
            words.payload.eq(
                select(beat, [top.m_axis_tdata[k * bits : (k + 1) * bits] for k in range(count)])
            ),
            top.m_axis_tready.eq(words.ready & (beat == count - 1)),
        ]
        with m.If(moves(words)):
            m.d.sync += beat.eq(Mux(beat == count - 1, 0, beat + 1))
        wiring.connect(m, through(m, words, outbox=Buffer(bits)), sink)

    def _control(self, m: Module, begins: Value, is_running: Value, is_over: Value) -> dict[str, Value]:
        """The registers of the protocol ap_ctrl_hs, and the arguments, which it gives.

        The bits at address 0 are start, done (until it is read), idle and ready.
        """

        def bus(name: str) -> Any:
            return getattr(self, f"s_axi_control_{name}")

        writes = bus("awvalid") & bus("wvalid") & ~bus("bvalid")
        takes, reads = Signal(), bus("arvalid") & ~bus("rvalid")
        m.d.comb += [bus("awready").eq(takes), bus("wready").eq(takes), bus("arready").eq(~bus("rvalid"))]
        m.d.sync += [
            takes.eq(writes & ~takes),
            bus("bvalid").eq(takes | bus("bvalid") & ~bus("bready")),
            bus("rvalid").eq(reads | bus("rvalid") & ~bus("rready")),
        ]

        def written(address: int, lane: int = 0) -> Value:
            return takes & (bus("awaddr")[2:] == address >> 2) & bus("wstrb")[lane]

        is_started, is_done = Signal(), Signal()
        m.d.comb += begins.eq(is_started & ~is_running)
        m.d.sync += [
            is_started.eq(written(0) & bus("wdata")[0] | is_started & ~is_over),
            is_running.eq(begins | is_running & ~is_over),
            is_done.eq(is_over | is_done & ~(reads & (bus("araddr")[2:] == 0))),
        ]
        words, values = [Cat(is_started, is_done, ~is_started, is_done), *[Const(0)] * 3], {}
        for name, address, _ in self._arguments:
            values[name] = Cat(
                held(
                    m,
                    bus("wdata").word_select(k % 4, 8),
                    written(address + k, k % 4),
                    name=f"{name}_{k}",
                    reset=True,
                )
                for k in range(8)
            )
            words += [values[name][:32], values[name][32:], Const(0)]
        with m.If(reads):
            m.d.sync += bus("rdata").eq(
                Mux(bus("araddr")[2:] < len(words), select(bus("araddr")[2:], words), 0)
            )
        return values
