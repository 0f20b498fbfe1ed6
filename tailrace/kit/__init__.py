"""What the author of a design needs beside `tr`: checks of settings and arrays, formats, parts and ranks.

These names are public, as are those of the kit's modules for blocks. The gallery's designs use no others.
"""

from tailrace.cores.formats import (
    ROUNDING_FUNCTIONS,
    Format,
    parse_format,
    pattern_array,
    real_array,
    refuse_masked,
)
from tailrace.cores.graph.storage import Area
from tailrace.cores.limbs import Patterns
from tailrace.cores.parts import DEFAULT_PART, Part, parse_part
from tailrace.hw.hardware.settings import MOST_DEVICES, choice, find_preset, power_of_two, read_grid, whole
from tailrace.sim.mpi import Ranks

__all__ = [
    "DEFAULT_PART",
    "MOST_DEVICES",
    "ROUNDING_FUNCTIONS",
    "Area",
    "Format",
    "Part",
    "Patterns",
    "Ranks",
    "choice",
    "find_preset",
    "parse_format",
    "parse_part",
    "pattern_array",
    "power_of_two",
    "read_grid",
    "real_array",
    "refuse_masked",
    "whole",
]
