"""The files for each flow. Only names that tailrace has made into plain identifiers go into them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import metadata, resources
from typing import Any

import jinja2

from tailrace.cards.kernel import CARDS, CardBuild, card_for, program_arguments
from tailrace.constraints import clock_constraint, floorplan
from tailrace.cores.errors import InputError
from tailrace.export import TopModule, build
from tailrace.flows import Flow, vectors
from tailrace.hw.fabric.dram import PAGE_BYTES, Dram
from tailrace.hw.programs.launch import Launch
from tailrace.hw.programs.program import Program
from tailrace.hw.shells import buffers, card
from tailrace.netlist import Port, Verilog
from tailrace.sim import harness
from tailrace.sim.program import Ports
from tailrace.sim.replay import Recording
from tailrace.sim.runner import PATIENCE

_AMD = {
    "xcvu9p": "xcvu9p-flga2104-2L-e",
    "xcu200": "xcu200-fsgd2104-2-e",
    "xcu250": "xcu250-figd2104-2L-e",
    "xcu280": "xcu280-fsvh2892-2L-e",
    "xcu55c": "xcu55c-fsvh2892-2L-e",
    "aws-f2": "xcvu47p-fsvh2892-2-e",
    "xc7a100t": "xc7a100tcsg324-1",
    "xc7a200t": "xc7a200tsbg484-1",
    "xc7k325t": "xc7k325tffg900-2",
}
_INTEL = {"stratix10": "1SG280LN2F43E1VG"}
# Each flow's own name for the parts that it serves.
_PARTS = {
    Flow.VIVADO: _AMD,
    Flow.VITIS: {name: _AMD[part.name] for name, part in CARDS.items()},
    Flow.QUARTUS: _INTEL,
    Flow.FUSESOC: _AMD | _INTEL | {"ecp5-85k": "LFE5U-85F-8BG381C", "ecp5-45k": "LFE5U-45F-8BG381C"},
}
_SCRIPTS = {
    Flow.VIVADO: {"package.tcl": "vivado.tcl"},
    Flow.VITIS: {"package.tcl": "vivado.tcl"}
    | {name: name for name in ("kernel.xml", "link.cfg", "Makefile", "host.py")},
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
    hardware = recording.hardware
    check_part(flow, hardware.part)
    context: dict[str, Any] = {"is_program": False}
    if flow is not Flow.VITIS:
        context |= {"streams": Ports.of((built := build(hardware)).verilog), "arguments": []}
        return _files(built, flow, {}, vectors.for_streams(built, recording), context)
    kernel = CardBuild.of(hardware)
    context |= {"streams": kernel.ports, "errors": card.ERRORS, "faults": card.Fault, "block": buffers.BLOCK}
    banks = {card.GLOBAL_MASTER: card.GLOBAL}
    return _files(kernel.built, flow, banks, vectors.for_card(kernel, recording), context | _linking(kernel))


def export_program(
    program: Program, flow: Flow, job: Launch, banks: Sequence[bytes], cycles: int
) -> dict[str, str]:
    """The files of a flow for a program. Its test bench runs `job`, and checks `banks` and `cycles`."""
    check_part(flow, program.part)
    if program.devices > 1:
        raise InputError(f"the exported bench holds one device, not {program.devices}; ask for one")
    context: dict[str, Any] = {"is_program": True}
    if flow is Flow.VITIS:
        built, arguments = (kernel := CardBuild.of(program)).built, kernel.arguments
        context |= _linking(kernel)
    else:
        arguments = program_arguments(built := build(program))
    dram = program.design.memory.dram
    script = vectors.for_program(arguments, dram.word_bytes, job, banks)
    script.patience = 100 * cycles
    return _files(built, flow, {f"m_axi_{k}": dram for k in range(dram.banks)}, script, context)


def _linking(kernel: CardBuild) -> dict[str, Any]:
    """The variables of the Vitis templates."""
    return {
        "card": card_for(kernel.built.hardware).card,
        "unit": kernel.unit,
        "arguments": kernel.arguments,
        "connectivity": kernel.banks,
    }


def _files(
    built: TopModule, flow: Flow, banks: Mapping[str, Dram], script: vectors.Script, own: Mapping[str, Any]
) -> dict[str, str]:
    """`banks` are by master. The templates get the context `own` too."""
    hardware, verilog, tables = built.hardware, built.verilog, script.files()
    clock, reset = (port.name for port in verilog.ports[:2])
    constraints = dict([clock_constraint(hardware.timing.part, clock, hardware.mhz)])
    if sum(module.instances for module in verilog.shared) >= _LARGE:
        part = card_for(hardware) if flow is Flow.VITIS else hardware.timing.part
        constraints |= floorplan(part, _instances(verilog))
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
        "banks": banks,
        "bank_channels": harness.BANK,
        "bank_module": harness.bank_module,
        "ops": vectors.Op,
        "script": script,
        "bases": _bases(script.buffers),
        "patience": PATIENCE + script.patience,
        "tables": list(tables),
        "macros": _macros(built.manifest()),
        **own,
    }
    header = "program.header.h" if isinstance(hardware, Program) else "header.h"
    templates = {"README.md": "README.md", "bench.v": "bench.v", "{}.h": header}
    copies = {"dram.v": resources.files("tailrace.sim") / "dram.v"}
    if flow is Flow.VITIS:
        copies["xrt_kernel.py"] = resources.files("tailrace.cards") / "xrt.py"
    return {
        **built.files(),
        **{
            file.format(verilog.top): _TEMPLATES.get_template(f"{each}.jinja").render(context)
            for file, each in (templates | _SCRIPTS[flow]).items()
        },
        **constraints,
        **tables,
        **{name: source.read_text(encoding="utf-8") for name, source in copies.items()},
    }


def _bases(used: Iterable[vectors.Buffer]) -> list[int]:
    """The test bench's base address for each buffer. One with a pointer register is page-aligned, never 0."""
    bases, ends = [], defaultdict[str, int](int)
    for buffer in used:
        bases.append((ends[buffer.master] // PAGE_BYTES + 1) * PAGE_BYTES if buffer.register else 0)
        ends[buffer.master] = bases[-1] + buffer.size
    return bases


def _buses(ports: Iterable[Port]) -> dict[str, list[Port]]:
    """The ports of each AXI interface, by its prefix."""
    buses = defaultdict(list)
    for port in ports:
        if re.match(r"[sm]_axi", port.name):
            buses[port.name.rpartition("_")[0]].append(port)
    return buses


def _instances(verilog: Verilog) -> list[list[str]]:
    """For each shared module, the names of its instances in the top module."""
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
    """The objects nested in a manifest's object at any depth, each with its path of names."""
    for key, value in record.items():
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict) and key not in ("ports", "links"):
                own = (*path, *filter(None, [_SHORT_NAMES.get(key, key), each.get("name")]))
                yield own, each
                yield from _records(own, each)
