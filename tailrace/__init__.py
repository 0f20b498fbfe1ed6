"""Turn plain NumPy, a formula or a whole program, into portable Verilog in any number format.

Only the names in `__all__` are public.
"""

from tailrace.cores.errors import InputError, TailraceError
from tailrace.cores.formats import Fixed, Float
from tailrace.designs import design
from tailrace.export import synthesize, verilog
from tailrace.hw.hls.pipeline import Pipeline, compile
from tailrace.hw.hls.rules import fma
from tailrace.hw.hls.tabulate import tabulate
from tailrace.hw.hls.tracer import cast
from tailrace.hw.patterns.all_pairs import all_pairs
from tailrace.hw.patterns.reduce import reduce
from tailrace.hw.patterns.scan import scan
from tailrace.hw.patterns.stencil.pattern import stencil
from tailrace.hw.programs.blocks import block
from tailrace.hw.programs.program import Program, program
from tailrace.running import run
from tailrace.sim.cable import Cable
from tailrace.sim.programs import profile
from tailrace.sim.simulate import simulate

__all__ = [
    "Cable",
    "Fixed",
    "Float",
    "InputError",
    "Pipeline",
    "Program",
    "TailraceError",
    "all_pairs",
    "block",
    "cast",
    "compile",
    "design",
    "fma",
    "profile",
    "program",
    "reduce",
    "run",
    "scan",
    "simulate",
    "stencil",
    "synthesize",
    "tabulate",
    "verilog",
]
