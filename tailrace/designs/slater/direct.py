"""The published architectures: an engine takes each integral from start to end.

The outer sum is linear in the two parts of Y, so each sweep adds its own terms as it goes, and Y is never
stored. With two directions the sweeps run side by side. With one, one unit does one after the other.
"""

from typing import Any

import numpy as np
from amaranth.hdl import Module
from amaranth.lib import wiring

from tailrace.cores.graph.timing import Timing
from tailrace.cores.limbs import Patterns
from tailrace.designs.slater.arithmetic import Arithmetic
from tailrace.designs.slater.machine import TUPLE, Indices, Kind, Machine, Memories, Sizes, Work, in_rounds
from tailrace.designs.slater.mesh import Padding
from tailrace.designs.slater.sweeps import Sweeps, latency
from tailrace.hw.fabric.core import core_members
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware.commands import are

# The most replies in flight. It keeps the engines busy on any mesh longer than a third of their latency.
QUEUE_DEPTH = 4


class Direct(Machine):
    """The published architecture: each sweep gives one integral from each engine."""

    def __init__(self, arithmetic: Arithmetic[Any], directions: int, sizes: Sizes, timing: Timing) -> None:
        super().__init__(arithmetic, arithmetic.integral(directions), sizes, timing)
        self.most_tuples = 512 * sizes.engines

    def core(self) -> wiring.Component:
        return _Core(self)

    def work(self, padding: Padding, slots: Indices) -> Work:
        bases = padding.words * slots[in_rounds(len(slots), self.sizes.engines)]
        words = self.commands.pack(Kind.SWEEP, outermost=padding.words - 1, bases=bases)
        return Work(words, len(words), np.arange(len(slots)))

    def cycles(self, padding: Padding, words: Words, beats: int, reply_beats: int) -> int:
        sweeps, steps = int(are(Kind.SWEEP, words).sum()), self.passes * padding.steps
        each = max(steps, beats, reply_beats, (steps + latency(self)) / QUEUE_DEPTH)
        return (len(words) - sweeps + 1) * beats + round((sweeps - 1) * each) + steps + latency(self)

    def _results(self, memories: Memories, words: Words) -> Patterns:
        sweeps = self.commands.unpack(Kind.SWEEP, words)
        return memories.sweep(
            sweeps["bases"].reshape(-1, TUPLE), int(sweeps["outermost"][0]) + 1, every_step=False
        )


class _Core(wiring.Component):
    def __init__(self, machine: Direct) -> None:
        self._machine = machine
        super().__init__(core_members(machine.commands.word, machine.reply))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.sweeps = sweeps = Sweeps(self._machine)
        m.submodules.queue = queue = ResultQueue(self.o.payload.shape(), depth=QUEUE_DEPTH)
        wiring.connect(m, wiring.flipped(self.i), sweeps.i)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        m.d.comb += [
            sweeps.may_start.eq(queue.room),
            queue.reserve.eq(sweeps.starts),
            queue.i.valid.eq(delay_bit(m, sweeps.step.is_final, sweeps.latency, name="valid", reset=True)),
            queue.i.payload.last.eq(
                delay_bit(m, sweeps.sweep.last, sweeps.latency, name="last", reset=False)
            ),
            queue.i.payload.data.eq(sweeps.results),
        ]
        return m
