"""Which kind of RAM a memory asks synthesis for."""

from tailrace.cores.families import ULTRASCALE_PLUS, Family
from tailrace.cores.graph import storage
from tailrace.netlist.cells import Memory

# Yosys 0.69 believes that an UltraScale LUT RAM with one address for reading and writing has 65,536 rows. It
# then fails on any such memory of more rows than this that does not ask for another kind.
_DEEPEST_LUT_RAM = 256


def ram_style(memory: Memory, family: Family) -> str | None:
    """The attribute's value, by the area model's choice. None leaves the choice to synthesis."""
    depth = len(memory.contents)
    if family != ULTRASCALE_PLUS or depth <= _DEEPEST_LUT_RAM or len(memory.writes) != 1:
        return None
    if any(port.clock != memory.writes[0].clock for port in memory.reads):
        return None
    area = storage.memory(depth, memory.width, family)
    if area.urams and not any(memory.contents):  # UltraRAM starts as zeros
        return "ultra"
    return "block" if area.brams or area.urams else None
