"""The memory model, and the burst reader and writer on it."""

import random
from dataclasses import replace
from importlib import resources

import numpy as np
import pytest
from amaranth.hdl import ClockSignal, Instance, Module, Signal
from amaranth.lib import data, wiring

from tailrace.cores.errors import InputError
from tailrace.hw.fabric import bursts
from tailrace.hw.fabric.axi import AxiTop, bank_wires
from tailrace.hw.fabric.core import core_members
from tailrace.hw.fabric.dram import Dram
from tailrace.hw.fabric.elastic import Fifo
from tailrace.hw.fabric.packing import pack, unpack
from tailrace.netlist import to_verilog
from tailrace.netlist.lower import PRIMITIVE
from tailrace.sim.device import Device
from tailrace.sim.harness import describe_fault

DRAM = Dram(banks=1, word_bytes=16, latency=20, bank_bytes=5000 * 16)
WRITE, READ, WORD, FENCE = range(4)
TAKES = data.StructLayout({"kind": 2, **DRAM.command.members, "value": 64})
GIVES = data.StructLayout({"value": 64, "fault": 64})


class Bank(wiring.Component):
    """Writes and reads dram.v. A fence waits for the writer to be idle. A fault comes out as a word."""

    def __init__(self, dram, has_stalls):
        self._dram, self._has_stalls = dram, has_stalls
        super().__init__(core_members(TAKES, GIVES))

    def elaborate(self, platform):
        m, order, dram, bus = Module(), self.i.payload.data, self._dram, self._dram.bank.create()
        m.submodules.reader = reader = bursts.BurstReader(dram)
        m.submodules.writer = writer = bursts.BurstWriter(dram)
        m.submodules.words = words = Fifo(64, depth=16)
        wiring.connect(m, reader.bus, wiring.flipped(bus.read))
        wiring.connect(m, writer.bus, wiring.flipped(bus.write))
        ports, noise, fault = [], Signal(31, init=1), Signal(64)
        for name, flow, inner in bank_wires("", bus):
            wire = Signal(64 if name.endswith("addr") else len(inner), name=name)
            m.d.comb += wire.eq(inner) if flow is wiring.Out else inner.eq(wire)
            ports.append(("i" if flow is wiring.Out else "o", name, wire))
        m.submodules.bank = Instance(
            PRIMITIVE + "dram$bank",
            *ports,
            p_WORD_BYTES=dram.word_bytes,
            p_WORDS=dram.words,
            p_LATENCY=dram.latency,
            p_RATE=round(65536 * dram.rate),
            i_clock=ClockSignal(),
            i_stalls=noise[-6:] if self._has_stalls else Signal(6),
            i_errors=Signal(2),
            i_is_serial=Signal(),
            o_fault=fault,
        )
        m.d.sync += noise.eq(noise * 48271 + 1)
        m.d.comb += self.i.ready.eq(writer.idle)
        for kind, port in (WRITE, writer.command), (READ, reader.command), (WORD, words.i):
            with m.If(order.kind == kind):
                m.d.comb += [port.valid.eq(self.i.valid), self.i.ready.eq(port.ready)]
        for port in writer.command, reader.command:
            m.d.comb += [port.payload.address.eq(order.address), port.payload.count.eq(order.count)]
        m.d.comb += [
            words.i.payload.eq(order.value),
            writer.i.payload.eq(words.o.payload.replicate(2)),
            writer.i.valid.eq(words.o.valid),
            words.o.ready.eq(writer.i.ready),
            self.o.payload.data.fault.eq(fault),
            self.o.valid.eq(reader.o.valid | fault.any()),
            reader.o.ready.eq(self.o.ready),
        ]
        with m.If(reader.o.valid):
            m.d.comb += self.o.payload.data.value.eq(reader.o.payload[-64:])
        return m


def write(address, values):
    return [(WRITE, address, len(values), 0), *((WORD, 0, 0, value) for value in values), (FENCE, 0, 0, 0)]


def read(address, count):
    return [(READ, address, count, 0)]


def run(*batches, dram=DRAM, has_stalls=False):
    """The values that are read, the cycles, and any fault."""
    model = (resources.files("tailrace.sim") / "dram.v").read_text(encoding="utf-8")
    verilog, replies = replace(to_verilog(AxiTop(Bank(dram, has_stalls)), "top"), banner=model), []
    with Device(verilog, "icarus") as device:
        for orders in batches:
            device.send(pack(TAKES, dict(zip(TAKES.members, np.array(orders, np.uint64).T, strict=True))))
            replies.append(device.receive(sum(count for kind, _, count, _ in orders if kind == READ))[0])
    given = unpack(GIVES, np.concatenate(replies))
    return given["value"].tolist(), device.cycles, int(given["fault"][-1])


def cycles(orders, **options):
    return run(orders, **options)[1]


@pytest.mark.parametrize("has_stalls", [False, True])
def test_what_was_written_is_read(has_stalls):
    """The runs overlap, straddle bursts and pages, and reach the last word."""
    rng, batches, memory, expected = random.Random(0), [], [0] * DRAM.words, []
    for _ in range(25):
        count = rng.choice([1, 2, 31, 32, 33, 70])
        address = rng.choice([rng.randrange(200, 330), DRAM.words - count])
        memory[address : address + count] = values = [rng.getrandbits(64) for _ in range(count)]
        batches.append(write(address, values) + read(address - 3, count))
        expected += memory[address - 3 :][:count]
    assert run(*batches, has_stalls=has_stalls)[::2] == (expected, 0)


def test_a_read_takes_the_latency_and_then_a_cycle_a_word():
    single = cycles(read(0, 1))
    assert single == DRAM.latency + 5  # four registers on the way, and the cycle of the word itself
    assert cycles(read(5, 1000)) == single + 999
    assert cycles([order for k in range(300) for order in read(7 * k, 1)]) == single + 299


def test_reads_and_writes_share_a_word_a_cycle():
    orders = write(0, range(1000)) + read(0, 1)
    assert cycles(orders) == pytest.approx(1000 + 2 * DRAM.latency + (1 << bursts.BURST_BITS), abs=15)
    assert 2000 < cycles(read(2000, 1000) + orders) < 2080


def test_a_slower_bank_moves_words_at_its_rate():
    assert cycles(read(0, 300), dram=replace(DRAM, rate=0.75)) == pytest.approx(DRAM.latency + 5 + 400, abs=3)


@pytest.mark.parametrize("orders", [read(DRAM.words - 1, 2), write(DRAM.words, [1]) + read(0, 1)])
def test_a_burst_beyond_the_bank_is_reported(orders):
    assert "of bank 0 goes beyond" in describe_fault(run(orders)[2], 0)


def test_a_burst_across_a_page_is_reported(monkeypatch):
    monkeypatch.setattr(bursts, "BURST_BITS", 9)
    assert (
        describe_fault(run(read(255, 2))[2], 0)
        == "a burst at address 0xff0 of bank 0 crosses a 4 KiB boundary"
    )


@pytest.mark.parametrize("option", [{"banks": 0}, {"word_bytes": 48}, {"latency": 1}, {"bank_bytes": 100}])
def test_an_impossible_memory_is_refused(option):
    with pytest.raises(InputError, match=f"not {next(iter(option.values()))}"):
        Dram(**option)
