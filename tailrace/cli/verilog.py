"""`tailrace verilog`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tailrace.cli import options
from tailrace.cli.output import headline, show, show_json
from tailrace.cli.target import Request, resolve_any
from tailrace.export import build


def command(
    target: options.TargetArgument,
    folder: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="DIR", help="Write the Verilog and its manifest into this folder."
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="MODULE", help="The top module, by default tailrace_<name>."),
    ] = None,
    bare: options.BareOption = False,
    enable: Annotated[
        bool, typer.Option("--enable", help="Give a bare module the clock enable `ce`.")
    ] = False,
    inputs: options.InputsOption = None,
    budget: options.BudgetOption = None,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Write self-contained Verilog, to standard output or a folder."""
    hardware = resolve_any(
        target, Request(formats, part, mhz, preset, settings, inputs=inputs, budget=budget)
    ).hardware
    built = build(hardware, name=name, bare=bare, enable=enable)
    if folder is not None:
        files = [str(path) for path in built.save(folder)]
        if as_json:
            show_json(built.manifest() | {"files": files})
        else:
            show(headline(hardware), *(f"wrote {file}" for file in files))
    elif as_json:
        show_json(built.manifest() | {"verilog": built.verilog.text})
    else:
        sys.stdout.write(built.verilog.text)
