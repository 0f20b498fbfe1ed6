"""Map Verilog to a family's cells with Yosys, and say what each kind of cell takes of the chip."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from tailrace.cores.errors import TailraceError
from tailrace.cores.families import Family
from tailrace.tools import cache, toolchain

# Cell types, as regular expressions, and how much of which resource one of them takes.
_Costs = Mapping[str, Mapping[str, float]]

_XILINX_COSTS: _Costs = {
    "LUT[1-6]|INV|SRL16E|SRLC32E|RAM(32|64)X1S": {"luts": 1},
    "RAM(32|64)X1D|RAM128X1S": {"luts": 2},
    "RAM(32|64)M|RAM128X1D|RAM256X1S": {"luts": 4},
    "RAM32M16|RAM64M8|RAM32X16DR8|RAM64X8SW|RAM256X1D|RAM512X1S": {"luts": 8},
    "FD[RSCP]E(_1)?": {"ffs": 1},
    "DSP48E[12]": {"dsps": 1},
    "RAMB18E[12]": {"brams": 1},
    "RAMB36E[12]": {"brams": 2},
    "URAM288": {"urams": 1},
    "CARRY[48]|MUXF[789]|BUFG": {},
}
_ECP5_COSTS: _Costs = {
    "LUT4": {"luts": 1},
    "CCU2C": {"luts": 2},
    "TRELLIS_DPR16X4": {"luts": 6},  # four hold the bits, and the write port takes two
    "TRELLIS_FF": {"ffs": 1},
    "MULT18X18D": {"dsps": 1},
    "DP16KD|PDPW16KD": {"brams": 1},
    "PFUMX|L6MUX21": {},
}
_INTEL_COSTS: _Costs = {
    "MISTRAL_(ALUT[2-6]|ALUT_ARITH|NOT|MLAB)": {"luts": 1},
    "MISTRAL_FF": {"ffs": 1},
    "MISTRAL_MUL27X27": {"dsps": 1},
    "MISTRAL_MUL(18X18|9X9)": {"dsps": 1 / 2},
    "MISTRAL_M10K": {"brams": 1 / 2},
    "MISTRAL_CLKBUF": {},
}


@dataclass(frozen=True)
class Flow:
    """How Yosys maps to one family. `caveat` is for whoever reads the counts."""

    command: str
    costs: _Costs
    caveat: str | None = None
    flattens: bool = True  # unless told otherwise

    def synthesis(self, top: str, *, flatten: bool) -> str:
        """The Yosys command for that top module."""
        option = "" if flatten == self.flattens else " -flatten" if flatten else " -noflatten"
        return f"{self.command}{option} -top {top}"

    def resources(self, cells: Mapping[str, int]) -> dict[str, int]:
        """The luts, ffs, dsps, brams and urams that these cells take."""
        totals = dict.fromkeys(("luts", "ffs", "dsps", "brams", "urams"), 0.0)
        for cell, count in cells.items():
            cost = next((cost for pattern, cost in self.costs.items() if re.fullmatch(pattern, cell)), None)
            if cost is None:
                raise TailraceError(
                    f"Yosys made {count} cells of type {cell}, whose cost tailrace does not know"
                )
            for resource, amount in cost.items():
                totals[resource] += amount * count
        return {resource: math.ceil(total) for resource, total in totals.items()}


_FLOWS = {
    "xcup": Flow("synth_xilinx -family xcup -noiopad", _XILINX_COSTS, flattens=False),
    "xc7": Flow("synth_xilinx -family xc7 -noiopad", _XILINX_COSTS, flattens=False),
    "ecp5": Flow("synth_ecp5", _ECP5_COSTS),
    "stratix10": Flow(
        "synth_intel_alm -family cyclonev -noiopad",
        _INTEL_COSTS,
        "Yosys has no Stratix 10: these are Cyclone V cells, with two M10K counted as one block RAM "
        "and two small multipliers as one DSP.",
    ),
}


def flow(family: Family) -> Flow:
    return _FLOWS[family.name]


def count_cells(text: str, top: str, family: Family) -> dict[str, dict[str, int]]:
    """For each module, how many cells of each type it maps to. An instance of a module counts as a cell."""
    # The last step only checks and names what is already there.
    then = "tee -q -o cells.json stat -json"
    folder = _synthesize(text, top, flow(family).synthesis(top, flatten=False), until="check", then=then)
    modules = json.loads((folder / "cells.json").read_text(encoding="utf-8"))["modules"]
    return {name.removeprefix("\\"): module["num_cells_by_type"] for name, module in modules.items()}


def map_netlist(text: str, top: str, family: Family) -> Path:
    """The mapped and flattened design as a JSON file for nextpnr."""
    command = flow(family).synthesis(top, flatten=True)
    return _synthesize(text, top, command, then="write_json netlist.json") / "netlist.json"


def run_script(files: Mapping[str, str], script: str) -> Path:
    """The folder in which Yosys has run that one of the files."""
    yosys = toolchain.require("yosys")

    def build(folder: Path) -> None:
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        yosys.run("-q", "-l", "yosys.log", script, cwd=folder)

    return cache.cached("yosys", (yosys.version, script, *chain(*files.items())), build)


def _synthesize(text: str, top: str, command: str, *, until: str = "", then: str) -> Path:
    yosys = toolchain.require("yosys")
    if command.startswith("synth_xilinx"):
        steps = [*_XILINX_LIBRARY, f"hierarchy -check -top {top}", f"{command} -run prepare:{until}"]
    else:
        steps = [f"{command} -run begin:{until}"]
    script = "\n".join(["read_verilog design.v", *steps, then])

    def build(folder: Path) -> None:
        (folder / "design.v").write_text(text, encoding="utf-8")
        (folder / "script.ys").write_text(script, encoding="utf-8")
        if command.startswith("synth_xilinx"):
            (folder / "blocks.v").symlink_to(_xilinx_blocks(yosys))
        yosys.run("-q", "-l", "yosys.log", "script.ys", cwd=folder)

    return cache.cached("yosys", (yosys.version, script, text), build)


# What synth_xilinx begins with, but for the hundreds of black boxes that it never maps to. Reading those
# takes longer than mapping a floating-point adder.
_XILINX_LIBRARY = ("read_verilog -lib -specify +/xilinx/cells_sim.v", "read_verilog -lib blocks.v")


def _xilinx_blocks(yosys: toolchain.Tool) -> Path:
    """Yosys's declarations of just the memories and multipliers."""

    def build(folder: Path) -> None:
        yosys.run("-q", "-p", "write_file all.v +/xilinx/cells_xtra.v", cwd=folder)
        library = (folder / "all.v").read_text(encoding="utf-8")
        blocks = re.findall(r"^module (?:RAM|URAM|DSP).*?^endmodule\n", library, re.MULTILINE | re.DOTALL)
        (folder / "blocks.v").write_text("".join(blocks), encoding="utf-8")

    return cache.cached("yosys", (yosys.version, "blocks"), build) / "blocks.v"
