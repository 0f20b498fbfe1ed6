"""The registers that distance costs: in a large memory, in a broadcast, and between dies.

A kernel's scheduler sees none of these. Engines ask here, and add the registers themselves.
"""

import math

from tailrace.cores.graph.storage import Area, memory, memory_rows
from tailrace.cores.graph.timing import Timing

# A register drives at most this many lanes or RAM cells, as each lies in a place of its own.
MOST_LOADS = 32
# The wires between two dies have a register at each end.
REGISTERS_AT_A_CROSSING = 2


def read_latency(depth: int, width: int, timing: Timing, *, is_ultra: bool = False) -> int:
    """Cycles from a register with a memory's address to a register with its data; at least two.

    Put all but the first behind the read port, with no reset. Synthesis moves them into the RAMs' output
    registers, and along a cascade of UltraRAMs.
    """
    family, delays = timing.family, timing.family.delays
    area = memory(depth, width, family, is_ultra=is_ultra)
    rows = memory_rows(depth, width, family, is_ultra=is_ultra)
    if area.urams:
        delay = delays.ultra_ram + delays.ultra_ram_cascade * (min(rows, area.urams) - 1)
    else:
        delay = (delays.block_ram if area.brams else 0) + timing.reduction(rows)
    cells = math.ceil(area.urams + area.brams / 2)
    return 1 + max(math.ceil(delay / timing.budget), 1) + broadcast_stages(cells, timing)


def broadcast_stages(loads: int, timing: Timing) -> int:
    """Levels of a tree of registers between one register and that many lanes, on one die.

    Each register drives `loads_per_register` of the next level.
    """
    stages, most = 0, loads_per_register(timing)
    while loads > most:
        stages, loads = stages + 1, math.ceil(loads / most)
    return stages


def loads_per_register(timing: Timing) -> int:
    """How many lanes a register reaches, with time left for a LUT in each.

    Lanes lie side by side, so the wire grows with the root of their number: a LUT's delay for each lane.
    """
    return min(max(int((timing.budget / timing.family.delays.lut - 1) ** 2), 2), MOST_LOADS)


def crossing_stages(area: Area, timing: Timing) -> int:
    """Registers in a row, with no logic between them, on a path from end to end of a design that large."""
    part = timing.part
    needs = (area.luts, part.luts), (area.dsps, part.dsps), (area.brams, part.brams), (area.urams, part.urams)
    dies = math.ceil(part.dies * max(used / there for used, there in needs if there))
    return REGISTERS_AT_A_CROSSING * (min(max(dies, 1), part.dies) - 1)
