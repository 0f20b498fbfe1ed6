"""`tailrace explore`."""

import enum
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from tailrace import designs
from tailrace.cli import options
from tailrace.cli.designs import app_module, progress
from tailrace.cli.output import check_plot, show, show_json, show_table
from tailrace.cli.program_sweep import sweep_program
from tailrace.cli.programs import ProgramTarget, parse_budget
from tailrace.cli.stream_sweep import sweep_stream, with_intervals
from tailrace.cli.target import (
    Request,
    Target,
    design_options,
    resolve_any,
    resolve_example,
    resolve_generator,
    stream_parameters,
)
from tailrace.cores.errors import InputError, TailraceError
from tailrace.cores.formats import DEFAULT_FORMAT, parse_format
from tailrace.cores.parts import DEFAULT_PART
from tailrace.explore.area import synthesized
from tailrace.explore.study import Cost, Failure, Study, Trial
from tailrace.explore.sweep import Recipe, sweep
from tailrace.files import write_atomically
from tailrace.files.names import find
from tailrace.hw.hardware import timing_for
from tailrace.hw.hls import library
from tailrace.hw.hls.pipeline import Pipeline


class Source(enum.Enum):
    YOSYS = "yosys"
    ESTIMATE = "estimate"


def command(
    target: options.TargetArgument,
    inputs: Annotated[
        Path | None,
        typer.Argument(
            metavar="[INPUT]",
            help="A kernel's or a stream's arguments as .npz, .npy, CSV or columns of text, or a "
            "design's input. By default, made-up ones.",
        ),
    ] = None,
    example: options.InputsOption = None,
    budget: options.BudgetOption = None,
    bound: Annotated[
        float | None,
        typer.Option("--error", metavar="BOUND", help="Find the cheapest format within this error."),
    ] = None,
    absolute: Annotated[bool, typer.Option("--absolute/--relative", help="Which error is meant.")] = False,
    formats: Annotated[
        list[str] | None,
        typer.Option(
            "--format",
            metavar="FORMAT,...",
            help="The formats to try, by default from bfloat16 to binary64. x=FORMAT pins one argument's.",
        ),
    ] = None,
    intervals: Annotated[
        str | None,
        typer.Option(
            "--intervals",
            metavar="N,...",
            help="Give a kernel's or a stream's area at these intervals. A stream has some by default.",
        ),
    ] = None,
    area: Annotated[
        Source | None,
        typer.Option(
            "--area",
            case_sensitive=False,
            help="Where every area comes from. By default it is estimated, but a "
            "kernel's is from Yosys wherever it may decide the cheapest.",
        ),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option("--plot", metavar="FILE", help="Draw error against area, as .png or .svg.")
    ] = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A parameter's value, or a setting as for sim."),
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Try many formats on your own inputs, and weigh error against area."""
    if bound is not None and not 0 <= bound < math.inf:
        raise InputError(f"--error takes a bound such as 1e-6, not {bound}")
    if plot:
        check_plot(plot)
    items = [item.strip() for option in formats or () for item in option.split(",")]
    named = [item for item in items if "=" not in item]
    request = Request(
        [item for item in items if "=" in item], part, mhz, None, settings, inputs=example, budget=budget
    )

    is_design, name = designs.is_design(target), target.strip().lower()
    if example and inputs:
        raise InputError(f"give a kernel's inputs as {inputs}, or a program's with --inputs, but not both")
    own = options.assignments("--set", settings or ())
    generator, paces = resolve_generator(target, request, own), _intervals(intervals)
    if paces and not generator and (example or is_design):
        raise InputError("--intervals applies only to a kernel or a stream")
    if budget and not (example or generator):
        raise InputError("--budget applies only to a program or a stream; give a program --inputs FILE.npz")
    if generator:
        with progress("running the model") as advance:
            study = sweep_stream(
                generator,
                inputs or example,
                lambda behaviour: stream_parameters(own, behaviour),
                options.assignments("--format", request.formats or ()),
                list(map(parse_format, named)),
                timing=timing_for(part or DEFAULT_PART, mhz),
                budget=parse_budget(budget),
                bound=bound,
                relative=not absolute,
                advance=advance,
            )
    elif example:
        pinned = options.assignments("--format", request.formats or ())
        shaping = request.timing | {"budget": parse_budget(budget)}
        found, chosen = resolve_example(target, request), list(map(parse_format, named))
        with progress("running the model") as advance:
            study = sweep_program(
                found, pinned, shaping, chosen, bound=bound, relative=not absolute, advance=advance
            )
    elif is_design:
        explore, common = app_module(name, "explore"), design_options(request)
        with progress("solving") as advance:
            study = explore.study(inputs, named, common, relative=not absolute, advance=advance)
    else:
        chosen = list(map(parse_format, named))
        recipe, parameters = _recipe(target, request, named)
        with progress("running the model") as advance:
            study = sweep(
                recipe, inputs, parameters, chosen, bound=bound, relative=not absolute, advance=advance
            )
    if area is Source.YOSYS or (area is None and not (is_design or example or generator)):
        with progress("synthesizing") as advance:
            study = synthesized(study, None if area else bound, advance)

    if (generator or paces) and study.trials:
        ordinary = next((x for x in study.trials if x.format == "binary32"), study.trials[0])
        with progress("scheduling") as advance:
            study = with_intervals(study, study.cheapest(bound) or ordinary, paces, advance)

    if as_json:
        show_json(_report(study, bound))
    else:
        _show(study, bound)
    if plot:
        from tailrace.explore.plot import render

        write_atomically(plot, render(study, bound, plot))
    _check_outcome(study, bound)


def _intervals(text: str | None) -> list[int]:
    counts = [] if text is None else options.numbers("--intervals", text)
    if not all(isinstance(count, int) and count > 0 for count in counts):
        raise InputError(f"--intervals takes whole numbers of cycles, as 1,2,4; not {text!r}")
    return [int(count) for count in counts]


def _recipe(text: str, request: Request, named: Sequence[str]) -> tuple[Recipe, dict[str, Any]]:
    """The target and its parameters' values. A file is not run again for each format."""
    target = _resolve_in_any(text, request, ["binary64", str(DEFAULT_FORMAT), *named])
    sample = target.hardware
    if isinstance(target, ProgramTarget) or target.reference is None or not isinstance(sample, Pipeline):
        raise InputError(
            f"{sample.name} is compiled already, so its format is fixed; name its function instead"
        )
    function = library.CORES.get(target.core or "", target.reference)
    if target.core == "cast":
        function = library.cast_to(str(sample.kernel.results[0].format))
    names = [variable.name for variable in sample.kernel.arguments + sample.kernel.parameters]
    pinned = options.assignments("--format", request.formats or ())
    has_latency = find("latency", options.assignments("--set", request.settings or ()))
    recipe = Recipe(
        function=function,
        reference=target.reference,
        sample=sample,
        pinned={str(find(name, names)): parse_format(format) for name, format in pinned.items()},
        latency=sample.latency if has_latency else None,
    )
    return recipe, dict(target.parameters)


def _resolve_in_any(text: str, request: Request, formats: Sequence[str]) -> Target | ProgramTarget:
    """Compiles the target in the first format that works. An error common to all is the user's."""
    try:
        own = [formats[0], *(request.formats or ())]
        return resolve_any(text, replace(request, formats=own), takes_parameters=True)
    except InputError:
        if len(formats) > 1:
            return _resolve_in_any(text, request, formats[1:])
    return resolve_any(text, request, takes_parameters=True)


def _report(study: Study, bound: float | None) -> dict[str, Any]:
    def entry(row: Trial | Failure) -> dict[str, Any]:
        empty = dict.fromkeys(["error", *study.headings, *Cost._fields, "failure"])
        meets = None if bound is None else row.error <= bound
        common = {"format": row.format, "bits": row.bits, "meets": meets, **empty}
        if isinstance(row, Failure):
            return common | {"failure": row.reason}
        return common | {"error": row.error, **row.figures, **row.cost._asdict()}

    cheapest = study.cheapest(bound)
    paces = (
        {"format": study.paced, "interval": x.interval, "latency": x.latency, **x.cost._asdict()}
        for x in study.paces
    )
    return {
        "name": study.name,
        "part": study.part.name,
        "target_mhz": float(study.mhz),
        "measure": study.measure,
        **study.facts,
        "bound": bound,
        "cheapest": cheapest and cheapest.format,
        "formats": list(map(entry, study.rows)),
    } | ({"intervals": list(paces)} if study.paces else {})


def _show(study: Study, bound: float | None) -> None:
    numeric = ["bits", "error", *study.headings.values(), "LUTs", "DSPs", "BRAM18", "area"]
    cheapest, family = study.cheapest(bound), study.part.family

    def cells(row: Trial | Failure) -> list[str]:
        if isinstance(row, Failure):
            return [row.format, _cell(row.bits), "failed"]
        cost = row.cost
        figures = [
            row.bits,
            row.error,
            *map(row.figures.get, study.headings),
            cost.luts,
            cost.dsps,
            cost.brams,
        ]
        verdict = "best" if row is cheapest else "ok" * (bound is not None and row.error <= bound)
        return [row.format, *map(_cell, figures), "~" * cost.estimated + _cell(cost.area), verdict]

    show(f"{study.name} for {study.part.name} at {study.mhz:g} MHz, on {study.subject}")
    show_table(("format", *numeric, ""), map(cells, study.rows), numeric=numeric)
    show(
        *(f"{row.format} failed: {row.reason}" for row in study.rows if isinstance(row, Failure)),
        *(
            f"{row.format}: --format {','.join(map('='.join, row.figures['variables'].items()))}"
            for row in study.trials
            if "variables" in row.figures
        ),
        *study.notes,
        f"Area is LUTs + {family.dsp_area} x DSPs + {family.bram_area} x BRAM18, "
        "from Yosys or in a row with ~ estimated.",
    )
    if study.paces:
        headings = ("interval", "latency", "LUTs", "DSPs", "BRAM18", "area")
        rows = (
            (x.interval, x.latency, x.cost.luts, x.cost.dsps, x.cost.brams, x.cost.area) for x in study.paces
        )
        show("", f"Estimated for {study.paced}, with an input every so many cycles:")
        show_table(headings, (list(map(_cell, row)) for row in rows), numeric=headings)
    if cheapest:
        best = "fastest" if "cycles" in cheapest.figures else "cheapest"
        show("", f"The {best} of these formats within {bound:g} is {cheapest.format}.")


def _cell(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    return f"{value:,}" if isinstance(value, int) else f"{value:.2e}" if value else "0"


def _check_outcome(study: Study, bound: float | None) -> None:
    if not study.trials:
        raise TailraceError(f"{study.name} failed in every format")
    if bound is not None and not study.cheapest(bound):
        best = min(study.trials, key=lambda trial: trial.error)
        raise TailraceError(
            f"no format meets the bound of {bound:g}: the nearest is {best.format}, with an error of "
            f"{best.error:.2e}; loosen --error, or name wider formats with --format"
        )
