"""A Fourier engine with its hardware and its models."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from amaranth.lib import wiring

from tailrace.cores.graph.area import ADDER_LUT, datapath_area
from tailrace.cores.graph.storage import Area, delay_line, memory
from tailrace.hw import hardware
from tailrace.hw.fabric.packing import Words
from tailrace.hw.patterns.chain.commands import Command
from tailrace.hw.patterns.chain.core import builder_area, delay_area, stored_area, totals_area
from tailrace.hw.patterns.chain.engine import StepCounter, Steps
from tailrace.hw.patterns.fourier.arithmetic import HEIGHTS, INDEX, NARROW, TURN, WIDE
from tailrace.hw.patterns.fourier.core import Core
from tailrace.hw.patterns.fourier.driver import Driver
from tailrace.hw.patterns.fourier.emulator import Emulator, Memories
from tailrace.hw.patterns.fourier.engine import ROWS, Engine, Opcode
from tailrace.hw.patterns.fourier.jobs import plan_jobs
from tailrace.hw.patterns.fourier.lane import item_layout
from tailrace.hw.patterns.fourier.transform import Reals, Transform
from tailrace.hw.patterns.fourier.walker import STEP

_datapath_area = lru_cache(maxsize=16)(datapath_area)
# The walker's counters and their multiplexers, for each bit of an address.
_WALKER = Area(luts=12, ffs=5)


class FourierPattern(Engine):
    """It takes a `Transform` and the charges of its sources, and gives the potential at its sinks."""

    def compute(self, host: hardware.Host, transform: Transform, charges: Reals, /) -> Any:
        patterns, unit = transform.encode(charges)
        sums = host.run_one(Driver(self).run(plan_jobs(self, transform), transform.zeros(), patterns))
        return transform.potential(sums, unit)

    def wide_core(self) -> wiring.Component:
        return Core(self)

    def emulator(self) -> hardware.Emulator:
        return Emulator(self).respond

    def step_counter(self) -> StepCounter:
        memories = Memories(self, (Command.RUN, Command.SLAB))

        def count(words: Words) -> Steps:
            list(memories.take(words[np.isin(words[:, 0], [Command.SEEK, *memories.stored])]))
            lengths, replies = np.array(list(self._stretches(memories))).T
            return Steps(lengths, replies > 0, int(lengths.sum()))

        return count

    def _stretches(self, memories: Memories) -> Iterator[tuple[int, bool]]:
        for instruction in memories.instructions():
            yield self.lookup_cycles, False
            constants = instruction.count_less_one + 1
            if instruction.opcode in (Opcode.GATHER, Opcode.SCATTER):
                slabs = memories.slabs(instruction)
                has_rows = slabs["closes"] | (instruction.opcode == Opcode.SCATTER)
                others, points = (
                    self.lookup_cycles + has_rows * (self.settling_cycles + constants),
                    slabs["count_less_one"] + 1,
                )
                if instruction.emits:
                    for before, count in zip(others.tolist(), points.tolist(), strict=True):
                        yield from ((before, False), (count, True))
                else:
                    yield int(others.sum() + points.sum()), False
            else:
                yield constants, instruction.opcode == Opcode.END
            yield instruction.pause, False

    def area(self) -> Area:
        family, (column, row, scaling, moments) = self.timing.family, self.stagings
        item = item_layout(self).size
        lane = _datapath_area(column) + _datapath_area(scaling) + _datapath_area(moments)
        lane += memory(ROWS, 2 * WIDE, family)
        lane += Area(
            luts=3 * WIDE * (ADDER_LUT if family.logic_in_adders else 2),
            ffs=item + 2 * (INDEX + NARROW) + 10 * WIDE,
        )
        head = (_datapath_area(row) + delay_area(self.lead - row.latency + 1, NARROW, family)) * HEIGHTS
        head += Area(luts=4 * TURN + 2 * HEIGHTS * NARROW, ffs=item) + _WALKER * self.commands.address_bits
        head += delay_line(self.lead, STEP.size, family) * 3
        for cycles, width in (
            (moments.latency + scaling.latency, 2 * TURN),
            (column.latency, WIDE),
            (self.lead, HEIGHTS * NARROW),
        ):
            head += delay_area(cycles, width, family)
        for command, depth in self.depths.items():
            for _, field in self.commands.bodies[command]:
                head += stored_area(depth, field.width, self.read_latency, family)
        return lane * self.lanes + head + builder_area(self) + totals_area(self, self.capacity)
