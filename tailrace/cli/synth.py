"""`tailrace synth`."""

from dataclasses import asdict
from typing import Annotated, TypeAlias

import typer

from tailrace.cli import options
from tailrace.cli.output import headline, show, show_json, show_table, working
from tailrace.cli.target import Request, resolve_any
from tailrace.cores.parts import Part
from tailrace.export import synthesize
from tailrace.export.synthesis import Counts, Resources
from tailrace.hw.hardware import Hardware
from tailrace.hw.programs.program import Program
from tailrace.tools.nextpnr import ARTIX_DEVICES

RESOURCES = {"luts": "LUTs", "ffs": "flip-flops", "dsps": "DSPs", "brams": "BRAM18", "urams": "URAM"}
"""The heading of each field that `Counts` and `Part` share."""

RouteOption: TypeAlias = Annotated[
    bool, typer.Option("--route", help="Also place and route on an ECP5 or an Artix-7, for its clock.")
]


def command(
    target: options.TargetArgument,
    bare: options.BareOption = False,
    route: RouteOption = False,
    inputs: options.InputsOption = None,
    budget: options.BudgetOption = None,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Synthesize with Yosys, and say how much of the part it takes."""
    hardware = resolve_any(
        target, Request(formats, part, mhz, preset, settings, inputs=inputs, budget=budget)
    ).hardware
    with working(f"synthesizing {'and routing ' * route}{hardware.name}"):
        resources = synthesize(hardware, route=route, bare=bare)
    if not as_json:
        _show(hardware, resources)
        return
    report = {
        "name": hardware.name,
        "part": hardware.part,
        "target_mhz": float(hardware.mhz),
        "latency": hardware.latency,
        "fits": not _exceeded(resources, hardware.timing.part),
        "shares": shares(resources, hardware.timing.part),
    }
    show_json(report | asdict(resources))


def shares(counts: Counts, part: Part) -> dict[str, float]:
    """The fraction that is used of each resource that the part has."""
    return {key: getattr(counts, key) / getattr(part, key) for key in RESOURCES if getattr(part, key)}


def _exceeded(counts: Counts, part: Part) -> list[str]:
    return [heading for key, heading in RESOURCES.items() if getattr(counts, key) > getattr(part.free, key)]


def _show(hardware: Hardware | Program, resources: Resources) -> None:
    part = hardware.timing.part
    used = shares(resources, part)

    def cells(counts: Counts | Part) -> list[str]:
        return [f"{getattr(counts, key):,}" for key in used]

    headings = [RESOURCES[key] for key in used]
    rows = [(f"{each.name}, each of {each.instances}", *cells(each)) for each in resources.shared]
    rows += [("total", *cells(resources)), (part.name, *cells(part))]
    rows += [("share", *(f"{share:.2%}" for share in used.values()))]
    show(headline(hardware))
    show_table(("", *headings), rows, numeric=headings)
    if exceeded := _exceeded(resources, part):
        show(f"It does not fit: {part.name} has too few {' and '.join(exceeded)}.")
    if resources.mhz is not None:
        verdict = "meets" if resources.mhz >= hardware.mhz else "misses"
        show(f"Routed at {resources.mhz:.1f} MHz, which {verdict} the {hardware.mhz:g} MHz asked for.")
    elif part.family.name == "ecp5" or part.name in ARTIX_DEVICES:
        show(f"The clock of {hardware.mhz:g} MHz is assumed; --route measures it.")
    else:
        show(
            f"The clock of {hardware.mhz:g} MHz is assumed, not measured: tailrace cannot route {part.name}."
        )
    if resources.caveat:
        show(resources.caveat)
    show(f"To count for yourself, give Yosys the Verilog and: {resources.command}; stat")
    show(f"Tools: {', '.join(f'{name} {version}' for name, version in resources.tools.items())}")
