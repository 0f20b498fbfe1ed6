"""What several benchmarks share."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from amaranth.hdl import ClockDomain, Module
from amaranth.lib import wiring

import tailrace as tr
from tailrace.cores.graph.datapath import Datapath, layout
from tailrace.cores.graph.staging import Staging
from tailrace.export import build, synthesis


def find_data(name: str) -> Path | None:
    """That folder of the reference data, which is not part of the project. It says so if it is absent."""
    folder = Path(os.environ.get("TAILRACE_DATA", Path(__file__).parents[2] / "shared" / "data")) / name
    if not folder.is_dir():
        print(f"Skipped: there is no {folder}; set TAILRACE_DATA.")
        return None
    return folder


def row(*cells: object) -> None:
    """A row of a Markdown table. Whole numbers get separators."""
    print(
        "|",
        " | ".join(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def heading(first: str, others: Iterable[str]) -> None:
    """A table's first two rows. All columns but the first hold numbers."""
    names = list(others)
    print()
    row(first, *names)
    print("|---|" + "--:|" * len(names))


def run_parts(names: Sequence[str], *parts: Callable[[], None]) -> None:
    """Those that are named, or else all."""
    known = {part.__name__: part for part in parts}
    for name in names or known:
        known[name]()


def route(program: tr.Program) -> None:
    """A table of a preset for a board, placed and routed."""
    timing = synthesis.route(build(program).verilog, program.timing.part, program.mhz)
    used = (timing.usage.get(cell, 0) for cell in ("TRELLIS_COMB", "TRELLIS_FF", "MULT18X18D", "DP16KD"))
    heading("", ["LUT sites", "flip-flops", "multipliers", "BRAM18", "routed MHz"])
    row("board", *used, f"{timing.mhz:.1f}")


class SideBySide(wiring.Component):
    """Bare datapaths on one clock, each with its own schedule and ports."""

    def __init__(self, stagings: Sequence[Staging]) -> None:
        self._stagings, members = stagings, {"clk": wiring.In(1)}
        for at, circuit in enumerate(staging.netlist.circuit for staging in stagings):
            members[f"x{at}"] = wiring.In(layout(circuit.arguments).size)
            members[f"y{at}"] = wiring.Out(layout(circuit.results).size)
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m, ports = Module(), vars(self)
        m.domains.sync = sync = ClockDomain(reset_less=True)
        m.d.comb += sync.clk.eq(ports["clk"])
        for at, staging in enumerate(self._stagings):
            m.submodules += (datapath := Datapath(staging))
            m.d.comb += datapath.arguments.eq(ports[f"x{at}"])
            m.d.sync += ports[f"y{at}"].eq(datapath.results)
        return m
