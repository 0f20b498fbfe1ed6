"""The design's resource model: what a machine takes of its part, with its own engines or with others."""

from tailrace.cores.graph.area import datapath_area
from tailrace.cores.graph.storage import Area, delay_line, memory, multiplexer
from tailrace.cores.parts import Family
from tailrace.designs.slater.factored import Factored
from tailrace.designs.slater.factored_core import queue_depth
from tailrace.designs.slater.machine import Machine
from tailrace.designs.slater.mesh import HALF_WORD, WORD
from tailrace.designs.slater.tile import INNER, SAMPLE, Chain
from tailrace.hw.fabric.area import queue


class ResourceModel:
    """Estimates what Yosys would count. Counters and flags are left out."""

    def __init__(self, machine: Machine) -> None:
        family, width = machine.timing.family, machine.arithmetic.sample.width
        word, record, command = WORD * width, machine.record.size, machine.commands.word.size
        table = memory(machine.passes * machine.finest.steps, record, family) + Area(ffs=2 * record)
        self._shared = table + queue(2, command, family) + Area(ffs=command)
        picks = sum(
            (
                multiplexer(WORD, width, family) + delay_line(wait + 1, width, family)
                for wait in range(machine.streams)
            ),
            Area(),
        )
        registers = Area(ffs=(machine.streams + 2) * word + record)
        unit = (
            datapath_area(machine.staging)
            + memory(machine.depth, word, family)
            + picks * machine.directions
            + registers
        )
        if isinstance(machine, Factored):
            chain = machine.chain
            stack = memory(HALF_WORD * machine.finest.words, 2 * INNER.width, family)
            sums = Area(luts=2 * INNER.width + chain.sum_bits, ffs=4 * INNER.width + 2 * chain.sum_bits)
            unit += stack + sums + queue(queue_depth(chain), chain.sum_bits, family)
            self._engine = unit * chain.sweeps + _tile(chain, family) * chain.tiles
        else:
            self._engine = unit

    def __call__(self, engines: int) -> Area:
        return self._shared + self._engine * engines


def _tile(chain: Chain, family: Family) -> Area:
    word, operands = WORD * SAMPLE.width, 2 * HALF_WORD * SAMPLE.width
    orbitals = memory(chain.depth, word, family) + Area(
        luts=operands, ffs=chain.bus.size + 5 * word // 2 + operands
    )
    inner = (memory(1 << chain.place.size, INNER.width, family) + Area(ffs=INNER.width)) * HALF_WORD
    each = datapath_area(chain.sums) + inner + Area(luts=chain.sum_bits, ffs=2 * chain.sum_bits)
    return orbitals + datapath_area(chain.densities) + each * chain.sweeps
