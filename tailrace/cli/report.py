"""`tailrace report`."""

from pathlib import Path
from typing import Annotated

import typer

from tailrace.cli import options
from tailrace.cli.output import check_outputs, headline, show, show_json, working
from tailrace.cli.synth import RESOURCES, RouteOption
from tailrace.cli.target import Request, resolve
from tailrace.cli.trial import try_out
from tailrace.export import stem, synthesize
from tailrace.files import write_atomically


def command(
    target: options.TargetArgument,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="By default tailrace_<name>.html.")
    ] = None,
    route: RouteOption = False,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Write one HTML page: the pipeline stage by stage, area by line of source, and the error."""
    from tailrace.report.page import render  # Jinja is slow to load

    found = resolve(target, Request(formats, part, mhz, preset, settings), takes_parameters=True)
    hardware, name = found.hardware, f"{stem(found.hardware)}.html"
    output = output / name if output and output.is_dir() else output or Path(name)
    check_outputs(output, (".html", ".htm"))
    with working(f"synthesizing {'and routing ' * route}{hardware.name}"):
        resources = synthesize(hardware, route=route)
    with working(f"running the model of {hardware.name}"):
        trial = try_out(found)
    write_atomically(
        output,
        render(hardware, resources=resources, headings=RESOURCES, errors=trial.errors, checks=trial.checks),
    )
    if as_json:
        show_json({"name": hardware.name, "file": str(output)})
    else:
        show(headline(hardware), f"Wrote {output}")
