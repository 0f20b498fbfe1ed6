"""The files for each flow. Only names that tailrace has made into plain identifiers go into them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import metadata, resources
from typing import Any

import jinja2
import numpy as np

from tailrace.constraints import clock_constraint, floorplan
from tailrace.cores.errors import InputError
from tailrace.export import TopModule, build, stem
from tailrace.flows import Flow
from tailrace.flows.vectors import vectors
from tailrace.hw.programs.device import registers
from tailrace.hw.programs.device.registers import BASES
from tailrace.hw.programs.program import Launch, Program
from tailrace.hw.shells import card
from tailrace.netlist import Port, Verilog, to_verilog
from tailrace.sim import harness
from tailrace.sim.program import Ports
from tailrace.sim.replay import Recording
from tailrace.sim.runner import PATIENCE

_AMD = {
    "xcvu9p": "xcvu9p-flga2104-2L-e",
    "xcu280": "xcu280-fsvh2892-2L-e",
    "xc7a100t": "xc7a100tcsg324-1",
    "xc7a200t": "xc7a200tsbg484-1",
    "xc7k325t": "xc7k325tffg900-2",
}
_INTEL = {"stratix10": "1SG280LN2F43E1VG"}
# Each flow's own name for the parts that it serves.
_PARTS = {
    Flow.VIVADO: _AMD,
    Flow.VITIS: {name: _AMD[name] for name in ("xcvu9p", "xcu280")},
    Flow.QUARTUS: _INTEL,
    Flow.FUSESOC: _AMD | _INTEL | {"ecp5-85k": "LFE5U-85F-8BG381C", "ecp5-45k": "LFE5U-45F-8BG381C"},
}
_SCRIPTS = {
    Flow.VIVADO: {"package.tcl": "vivado.tcl"},
    Flow.VITIS: {"package.tcl": "vivado.tcl", "kernel.xml": "kernel.xml"},
    Flow.QUARTUS: {"project.tcl": "quartus.tcl", "{}_hw.tcl": "component.tcl"},
    Flow.FUSESOC: {"{}.core": "fusesoc.core"},
}
_NUMBERS = ("address", "offset", "width", "stride", "code", "core")
_SHORT_NAMES = {
    "inputs": "in",
    "outputs": "out",
    "parameters": "parameter",
    "tables": "table",
    "body": "",
    "registers": "register",
}
_LARGE = 32
"""From so many instances of shared modules on, a design gets a floorplan."""

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def check_part(flow: Flow, part: str) -> None:
    if part not in _PARTS[flow]:
        raise InputError(f"{flow.value} does not serve {part}; choose the part {' or '.join(_PARTS[flow])}")


def export(recording: Recording, flow: Flow) -> dict[str, str]:
    """The folder's files by name, for the hardware whose model made that recording."""
    hardware, for_card = recording.hardware, flow is Flow.VITIS
    check_part(flow, hardware.part)
    if hardware.topology.devices > 1:
        raise InputError(f"the exported bench holds one device, not {hardware.topology.devices}; ask for one")
    built, name = build(hardware), stem(hardware)
    verilog = (
        to_verilog(card.CardKernel(hardware), name, hardware.timing.family) if for_card else built.verilog
    )
    made = vectors(built, recording, for_card=for_card)
    context = {
        "streams": Ports.of(built.verilog),
        "banks": {
            f"m_axi_{k}": hardware.memory for k in range(hardware.memory.banks if hardware.memory else 0)
        }
        | ({"m_axi_gmem": card.GLOBAL} if for_card else {}),
        "loops": {near.port: far.port for near, far in hardware.topology.peers.items()},
        "arguments": card.arguments(hardware) if for_card else [],
        "errors": card.ERRORS,
        "vectors": made,
        "patience": PATIENCE + made.patience,
    }
    return _files(replace(built, verilog=verilog), flow, context, made.files(), prefix="")


def export_program(
    program: Program, flow: Flow, job: Launch, banks: Sequence[bytes], cycles: int
) -> dict[str, str]:
    """Likewise for a program. Its bench runs the `job`, which leaves those `banks` after so many `cycles`."""
    check_part(flow, program.part)
    dram, writable = (
        program.design.memory.dram,
        (*BASES[: program.design.memory.dram.banks], *registers.arguments(program.design.ports)),
    )
    before, after = (
        np.frombuffer(bank, np.uint8).reshape(-1, dram.word_bytes) for (bank,) in (job.banks, banks)
    )
    used = 1 + np.flatnonzero(before.any(axis=1) | after.any(axis=1))[-1]
    tables = {
        f"{name}.hex": words[:used, ::-1].tobytes().hex("\n", dram.word_bytes) + "\n"
        for name, words in {"given": before, "wanted": after}.items()
    }
    context = {
        "banks": {"m_axi_0": dram},
        "arguments": [
            card.Argument(
                each.name,
                each.address,
                f"m_axi_{BASES.index(each)}" if each in BASES else None,
                4 * len(each.addresses),
            )
            for each in writable
        ],
        "writes": job.registers,
        "words": used,
        "patience": PATIENCE + 100 * cycles,
    }
    return _files(build(program), flow, context, tables, prefix="program.")


def _files(
    built: TopModule, flow: Flow, own: Mapping[str, Any], tables: Mapping[str, str], *, prefix: str
) -> dict[str, str]:
    """The templates get the context `own` too. The names of the bench's and the header's have that prefix."""
    hardware, verilog = built.hardware, built.verilog
    clock, reset = (port.name for port in verilog.ports[:2])
    constraints = dict([clock_constraint(hardware.timing.part, clock, hardware.mhz)])
    if sum(module.instances for module in verilog.shared) >= _LARGE:
        constraints |= floorplan(hardware.timing.part, _instances(verilog))
    context = {
        "name": verilog.top,
        "version": metadata.version("tailrace"),
        "flow": flow.value,
        "part": _PARTS[flow][hardware.part],
        "family": hardware.timing.family.name,
        "mhz": f"{hardware.mhz:g}",
        "clock": clock,
        "reset": reset,
        "constraints": list(constraints),
        "ports": verilog.ports,
        "buses": _buses(verilog.ports),
        "hardware": hardware,
        "bank_channels": harness.BANK,
        "tables": list(tables),
        "macros": _macros(built.manifest()),
        **own,
    }
    templates = {"README.md": "README.md", "bench.v": f"{prefix}bench.v", "{}.h": f"{prefix}header.h"}
    return {
        **built.files(),
        **{
            file.format(verilog.top): _TEMPLATES.get_template(f"{each}.jinja").render(context)
            for file, each in (templates | _SCRIPTS[flow]).items()
        },
        **constraints,
        **tables,
        "dram.v": (resources.files("tailrace.sim") / "dram.v").read_text(encoding="utf-8"),
    }


def _buses(ports: Iterable[Port]) -> dict[str, list[Port]]:
    """The ports of each AXI interface, by its prefix."""
    buses = defaultdict(list)
    for port in ports:
        if re.match(r"[sm]_axi", port.name):
            buses[port.name.rpartition("_")[0]].append(port)
    return buses


def _instances(verilog: Verilog) -> list[list[str]]:
    """Those of each shared module in the top one, in their order."""
    top = verilog.modules[0]
    return [re.findall(rf"^  {child} (\w+) \($", top.text, re.MULTILINE) for child in top.children]


def _macros(manifest: dict[str, Any]) -> dict[str, tuple[dict[str, int], str]]:
    """For each field, parameter, table and kind of command: a C identifier, its numbers, and its format."""
    macros: dict[str, tuple[dict[str, int], str]] = {}
    for path, each in _records((), manifest):
        if numbers := {key: each[key] for key in _NUMBERS if isinstance(each.get(key), int)}:
            name = re.sub(r"[^A-Za-z0-9]", "_", "_".join(path)).upper()
            while name in macros:
                name += "_"
            count = {"count": math.prod(each["shape"])} if "shape" in each else {}
            macros[name] = numbers | count, each.get("format", "")
    return macros


def _records(
    path: tuple[str, ...], record: dict[str, Any]
) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    """Those inside one of a manifest's, at any depth, each with the names that lead to it."""
    for key, value in record.items():
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict) and key not in ("ports", "links"):
                own = (*path, *filter(None, [_SHORT_NAMES.get(key, key), each.get("name")]))
                yield own, each
                yield from _records(own, each)
