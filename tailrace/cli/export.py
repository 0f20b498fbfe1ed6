"""`tailrace export`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from tailrace.cli import options
from tailrace.cli.output import headline, show, show_json, working
from tailrace.cli.programs import ProgramTarget
from tailrace.cli.target import Request, resolve_any
from tailrace.cli.trial import try_out
from tailrace.files import check_writable
from tailrace.files.folders import write_folder
from tailrace.flows import Flow


def command(
    target: options.TargetArgument,
    flow: Annotated[
        Flow, typer.Option("--for", case_sensitive=False, help="The tools that take the folder.")
    ],
    folder: options.FolderOption = Path("build"),
    inputs: options.InputsOption = None,
    budget: options.BudgetOption = None,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Write a folder for a vendor's tools: Verilog, constraints, scripts, a C header and a bench."""
    from tailrace.flows.folder import check_part, export, export_program  # cocotb and Jinja are slow to load

    check_writable(folder / "bench.v")
    defaults = {"part": "stratix10"} if flow is Flow.QUARTUS else {}
    found = resolve_any(target, Request(formats, part, mhz, preset, settings, defaults, inputs, budget))
    check_part(flow, found.hardware.part)
    with working(f"exporting {found.hardware.name} for {flow.value}"):
        if isinstance(found, ProgramTarget):
            found = replace(found, hardware=found.hardware.in_place)
            texts = export_program(found.hardware, flow, *found.checked_run())
        else:
            texts = export(try_out(found, judge=False).recording, flow)
        files = write_folder(folder, texts)
    if as_json:
        hardware = found.hardware
        show_json(
            {
                "name": hardware.name,
                "flow": flow.value,
                "part": hardware.part,
                "mhz": float(hardware.mhz),
                "files": list(map(str, files)),
            }
        )
    else:
        show(
            headline(found.hardware),
            f"Wrote {len(files)} files into {folder}; its README.md says what to run.",
        )
