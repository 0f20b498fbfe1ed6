"""The device memory of a chunk port, whose slots lie in its banks by turns.

Every chunk is written there once and read at least once. With two stripes, those two kinds of traffic can
each have a word a cycle.
"""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.bursts import BurstReader, BurstWriter
from tailrace.hw.fabric.chunks.plan import PortPlan
from tailrace.hw.fabric.elastic import Fifo, difference
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.streams import moves

RUNS = 64
"""Maximum outstanding commands."""
_ROUTES = 8  # commands whose words have yet to reach their stripe's queue


class StripedReader(wiring.Component):
    """Gives the words of each `Dram.command`, which lies within a slot, in order. `o` cannot stall."""

    def __init__(self, plan: PortPlan) -> None:
        self._plan, word = plan, data.StructLayout({"word": plan.word_bits, "last": 1})
        super().__init__(
            {
                "command": In(stream.Signature(plan.dram.command)),
                "o": Out(stream.Signature(word, always_ready=True)),
                "buses": Out(plan.dram.read_bus).array(plan.stripes),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        readers = [BurstReader(plan.dram, is_buffered=plan.stripes > 1) for _ in self.buses]
        for k, (reader, bus) in enumerate(zip(readers, self.buses, strict=True)):
            m.submodules[f"reader{k}"] = reader
            wiring.connect(m, reader.bus, wiring.flipped(bus))
        if plan.stripes == 1:
            (reader,) = readers
            wiring.connect(m, wiring.flipped(self.command), reader.command)
            m.d.comb += [
                self.o.valid.eq(reader.o.valid),
                self.o.payload.eq(Cat(reader.o.payload, reader.bus.r.payload.last)),  # a slot is one burst
            ]
            return m
        m.submodules.runs = runs = Fifo(_run(plan), depth=RUNS)
        _steer(m, plan, self.command, readers, [runs])
        stripe = runs.o.payload.stripe
        m.d.comb += [
            self.o.valid.eq(runs.o.valid & select(stripe, [reader.o.valid for reader in readers])),
            self.o.payload.word.eq(select(stripe, [reader.o.payload for reader in readers])),
            self.o.payload.last.eq(count_words(m, runs.o, self.o.valid)),
            *(reader.o.ready.eq(runs.o.valid & (stripe == k)) for k, reader in enumerate(readers)),
        ]
        return m


class StripedWriter(wiring.Component):
    """Stores the words of `i` where each `Dram.command`, which lies within a slot, says.

    `done` is high for a cycle for each command, in their order, when its words are in memory.
    """

    def __init__(self, plan: PortPlan) -> None:
        self._plan = plan
        super().__init__(
            {
                "command": In(stream.Signature(plan.dram.command)),
                "i": In(stream.Signature(plan.word_bits)),
                "done": Out(1),
                "buses": Out(plan.dram.write_bus).array(plan.stripes),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        writers = [BurstWriter(plan.dram, is_buffered=True) for _ in self.buses]
        for k, (writer, bus) in enumerate(zip(writers, self.buses, strict=True)):
            m.submodules[f"writer{k}"] = writer
            wiring.connect(m, writer.bus, wiring.flipped(bus))
        if plan.stripes == 1:
            (writer,) = writers
            wiring.connect(m, wiring.flipped(self.command), writer.command)
            wiring.connect(m, wiring.flipped(self.i), writer.i)
            m.d.comb += self.done.eq(writer.done)
            return m
        m.submodules.routes = routes = Fifo(_run(plan), depth=_ROUTES)
        m.submodules.runs = runs = Fifo(_run(plan), depth=RUNS)
        _steer(m, plan, self.command, writers, [routes, runs])
        stripe, has_landed = routes.o.payload.stripe, []
        m.d.comb += self.i.ready.eq(routes.o.valid & select(stripe, [writer.i.ready for writer in writers]))
        count_words(m, routes.o, moves(self.i))
        for k, writer in enumerate(writers):
            m.d.comb += [
                writer.i.valid.eq(self.i.valid & routes.o.valid & (stripe == k)),
                writer.i.payload.eq(self.i.payload),
            ]
            landed = Signal(range(-RUNS, 1), name=f"landed{k}")  # negated, so that the sign says if any has
            m.d.sync += landed.eq(landed + difference(self.done & (runs.o.payload.stripe == k), writer.done))
            has_landed.append(landed[-1])
        m.d.comb += [
            runs.o.ready.eq(select(runs.o.payload.stripe, has_landed)),
            self.done.eq(moves(runs.o)),
        ]
        return m


def _run(plan: PortPlan) -> data.StructLayout:
    return data.StructLayout({"stripe": range(plan.stripes), "count": range(plan.chunk + 1)})


def _steer(m: Module, plan: PortPlan, command: Any, movers: Sequence[Any], notes: Sequence[Fifo]) -> None:
    """Hands each command to its stripe's mover, and puts a `_run` into each of the `notes`."""
    address, low = command.payload.address, plan.offset_bits
    high = low + exact_log2(plan.stripes)
    stripe, has_room = address[low:high], Cat(queue.i.ready for queue in notes).all()
    m.d.comb += command.ready.eq(has_room & select(stripe, [mover.command.ready for mover in movers]))
    for k, mover in enumerate(movers):
        m.d.comb += [
            mover.command.valid.eq(command.valid & has_room & (stripe == k)),
            mover.command.payload.address.eq(Cat(address[:low], address[high:])),
            mover.command.payload.count.eq(command.payload.count),
        ]
    for queue in notes:
        m.d.comb += [queue.i.valid.eq(moves(command)), queue.i.payload.eq(Cat(stripe, command.payload.count))]


def count_words(m: Module, runs: Any, passes: Value) -> Value:
    """Takes a run when as many words have passed as it counts. Gives whether the next word is its last."""
    number = Signal.like(runs.payload.count, name="number", init=1)
    last = number == runs.payload.count
    m.d.comb += runs.ready.eq(passes & last)
    with m.If(passes):
        m.d.sync += number.eq(Mux(last, 1, number + 1))
    return last
