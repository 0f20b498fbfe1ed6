"""Turn plain NumPy, a formula or a whole program, into portable Verilog in any number format.

Only the names in `__all__` are public. Each is imported on first use, so that a kernel does not wait for
the compiler of programs or the simulator.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tailrace.cores.errors import InputError, TailraceError
    from tailrace.cores.formats import Fixed, Float
    from tailrace.designs import design
    from tailrace.export import synthesize, verilog
    from tailrace.hw.fabric.link.plan import Channel, LinkPlan
    from tailrace.hw.fabric.link.topology import Topology
    from tailrace.hw.hls.pipeline import Pipeline, compile
    from tailrace.hw.hls.rules import fma
    from tailrace.hw.hls.tabulate import tabulate
    from tailrace.hw.hls.tracer import cast
    from tailrace.hw.patterns.all_pairs import all_pairs
    from tailrace.hw.patterns.reduce import reduce
    from tailrace.hw.patterns.scan import scan
    from tailrace.hw.programs.blocks import block
    from tailrace.hw.programs.blocks.interface import ArrayPort
    from tailrace.hw.programs.blocks.rays import rays
    from tailrace.hw.programs.merger.block import merger
    from tailrace.hw.programs.program import Program, program
    from tailrace.hw.programs.stencil import stencil
    from tailrace.hw.programs.store import Reads, Store
    from tailrace.hw.streams.stream import Stream, stream
    from tailrace.running import run
    from tailrace.sim.cable import Cable
    from tailrace.sim.simulate import simulate
    from tailrace.sim.streams import profile

__all__ = [
    "ArrayPort",
    "Cable",
    "Channel",
    "Fixed",
    "Float",
    "InputError",
    "LinkPlan",
    "Pipeline",
    "Program",
    "Reads",
    "Store",
    "Stream",
    "TailraceError",
    "Topology",
    "all_pairs",
    "block",
    "cast",
    "compile",
    "design",
    "fma",
    "merger",
    "profile",
    "program",
    "rays",
    "reduce",
    "run",
    "scan",
    "simulate",
    "stencil",
    "stream",
    "synthesize",
    "tabulate",
    "verilog",
]

_MODULES = {
    "ArrayPort": "hw.programs.blocks.interface",
    "Cable": "sim.cable",
    "Channel": "hw.fabric.link.plan",
    "Fixed": "cores.formats",
    "Float": "cores.formats",
    "InputError": "cores.errors",
    "LinkPlan": "hw.fabric.link.plan",
    "Pipeline": "hw.hls.pipeline",
    "Program": "hw.programs.program",
    "Reads": "hw.programs.store",
    "Store": "hw.programs.store",
    "Stream": "hw.streams.stream",
    "TailraceError": "cores.errors",
    "Topology": "hw.fabric.link.topology",
    "all_pairs": "hw.patterns.all_pairs",
    "block": "hw.programs.blocks",
    "cast": "hw.hls.tracer",
    "compile": "hw.hls.pipeline",
    "design": "designs",
    "fma": "hw.hls.rules",
    "merger": "hw.programs.merger.block",
    "profile": "sim.streams",
    "program": "hw.programs.program",
    "rays": "hw.programs.blocks.rays",
    "reduce": "hw.patterns.reduce",
    "run": "running",
    "scan": "hw.patterns.scan",
    "simulate": "sim.simulate",
    "stencil": "hw.programs.stencil",
    "stream": "hw.streams.stream",
    "synthesize": "export",
    "tabulate": "hw.hls.tabulate",
    "verilog": "export",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # or any misspelt name would pass a type checker

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value
