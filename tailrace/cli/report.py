"""`tailrace report`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from tailrace.cli import options
from tailrace.cli.output import check_outputs, headline, show, show_json, working
from tailrace.cli.programs import ProgramTarget, show_lines
from tailrace.cli.synth import RESOURCES, RouteOption
from tailrace.cli.target import Request, resolve_any
from tailrace.cli.trial import try_out
from tailrace.export import stem, synthesize
from tailrace.files import write_atomically
from tailrace.files.calls import errors
from tailrace.hw.programs.lines import LineCost


def command(
    target: options.TargetArgument,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="By default tailrace_<name>.html.")
    ] = None,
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
    """Write one HTML page: area, error, and a pipeline's stages or a program's cycles line by line."""
    from tailrace.report.page import render, render_program  # Jinja is slow to load

    found = resolve_any(
        target,
        Request(formats, part, mhz, preset, settings, inputs=inputs, budget=budget),
        takes_parameters=True,
    )
    hardware, name = found.hardware, f"{stem(found.hardware)}.html"
    output = output / name if output and output.is_dir() else output or Path(name)
    check_outputs(output, (".html", ".htm"))
    if isinstance(found, ProgramTarget):
        found.model()  # to fail before the synthesis
    with working(f"synthesizing {'and routing ' * route}{hardware.name}"):
        resources = synthesize(hardware, route=route)
    report: dict[str, Any] = {"name": hardware.name, "file": str(output)}
    lines: list[LineCost] = []
    if isinstance(found, ProgramTarget):
        outputs, outcome = found.simulate()
        lines = found.lines(outcome)
        page = render_program(
            found.hardware,
            resources=resources,
            headings=RESOURCES,
            outcome=outcome,
            lines=lines,
            errors=errors(outputs, found.in_numpy()),
        )
        report |= {key: getattr(outcome, key) for key in ("cycles", "bytes_read", "bytes_written")}
        report["lines"] = list(map(asdict, lines))
    else:
        with working(f"running the model of {hardware.name}"):
            trial = try_out(found)
        page = render(
            found.hardware,
            resources=resources,
            headings=RESOURCES,
            errors=trial.errors,
            deviations=trial.deviations,
            saturated=trial.saturated,
        )
    write_atomically(output, page)
    if as_json:
        show_json(report)
        return
    show(headline(hardware))
    if lines:
        show_lines(lines)
    show(f"Wrote {output}")
