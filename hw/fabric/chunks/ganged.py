"""Banks side by side as one wide memory: each has its part of every word, at the same address.

Each bank has its own queue, so no burst waits for another bank's, and one memory may serve them in turn.
"""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.bursts import BurstReader, BurstWriter
from tailrace.hw.fabric.chunks.plan import PortPlan
from tailrace.hw.fabric.chunks.stripes import RUNS, count_words
from tailrace.hw.fabric.elastic import Fifo, difference
from tailrace.hw.fabric.streams import moves


class GangedReader(wiring.Component):
    """Gives the words of each `Dram.command`, at most a chunk's, from the store's banks. `o` cannot stall."""

    def __init__(self, plan: PortPlan) -> None:
        self._plan, word = plan, data.StructLayout({"word": plan.word_bits, "last": 1})
        super().__init__(
            {
                "command": In(stream.Signature(plan.dram.command)),
                "o": Out(stream.Signature(word, always_ready=True)),
                "buses": Out(plan.dram.read_bus).array(len(plan.store_banks)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, command = Module(), self._plan, self.command
        readers = [BurstReader(plan.dram, is_buffered=True) for _ in self.buses]
        for k, (reader, bus) in enumerate(zip(readers, self.buses, strict=True)):
            m.submodules[f"reader{k}"] = reader
            wiring.connect(m, reader.bus, wiring.flipped(bus))
        m.submodules.runs = runs = Fifo(data.StructLayout({"count": range(plan.chunk + 1)}), depth=RUNS)
        sinks = [(reader.command, command.payload) for reader in readers]
        _fork(m, command, [*sinks, (runs.i, command.payload.count)])
        m.d.comb += [
            self.o.valid.eq(Cat(runs.o.valid, *(reader.o.valid for reader in readers)).all()),
            self.o.payload.word.eq(Cat(reader.o.payload for reader in readers)),
            self.o.payload.last.eq(count_words(m, runs.o, self.o.valid)),
            *(reader.o.ready.eq(self.o.valid) for reader in readers),
        ]
        return m


class GangedWriter(wiring.Component):
    """Stores the words of `i` in the store's banks, where each `Dram.command` says.

    `done` is high for a cycle for each command, once every bank has acknowledged it. At most `outstanding`
    commands may be unfinished. Give a command only when its words are available.
    """

    def __init__(self, plan: PortPlan, *, outstanding: int) -> None:
        self._plan, self._outstanding = plan, outstanding
        super().__init__(
            {
                "command": In(stream.Signature(plan.dram.command)),
                "i": In(stream.Signature(plan.word_bits)),
                "done": Out(1),
                "buses": Out(plan.dram.write_bus).array(len(plan.store_banks)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, dram, is_ganged = Module(), self._plan.dram, len(self.buses) > 1
        writers = [BurstWriter(dram, is_buffered=is_ganged) for _ in self.buses]
        for k, (writer, bus) in enumerate(zip(writers, self.buses, strict=True)):
            m.submodules[f"writer{k}"] = writer
            wiring.connect(m, writer.bus, wiring.flipped(bus))
        if not is_ganged:
            (writer,) = writers
            wiring.connect(m, wiring.flipped(self.command), writer.command)
            wiring.connect(m, wiring.flipped(self.i), writer.i)
            m.d.comb += self.done.eq(writer.done)
            return m
        parts = data.ArrayLayout(dram.word_bits, len(writers))(self.i.payload)
        _fork(m, self.command, [(writer.command, self.command.payload) for writer in writers])
        _fork(m, self.i, [(writer.i, part) for writer, part in zip(writers, parts, strict=True)])
        # Each count is negated, so that its sign says whether that bank has acknowledged any.
        landed = [Signal(range(-self._outstanding, 1), name=f"landed{k}") for k in range(len(writers))]
        m.d.comb += self.done.eq(Cat(count[-1] for count in landed).all())
        for count, writer in zip(landed, writers, strict=True):
            m.d.sync += count.eq(count + difference(self.done, writer.done))
        return m


def _fork(m: Module, source: Any, sinks: Sequence[tuple[Any, Any]]) -> None:
    """Gives each stream its payload when all are ready. Their `ready` must not wait for `valid`."""
    m.d.comb += source.ready.eq(Cat(sink.ready for sink, _ in sinks).all())
    for sink, payload in sinks:
        m.d.comb += [sink.valid.eq(moves(source)), Value.cast(sink.payload).eq(payload)]
