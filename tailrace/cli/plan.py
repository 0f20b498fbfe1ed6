"""`tailrace plan`, and the options that the designs' performance models share."""

import math
from collections.abc import Iterable
from typing import Annotated, TypeAlias

import typer

from tailrace.cli import options
from tailrace.cli.designs import PASSES_ON, dispatch, names_program, parse_and_call
from tailrace.cli.output import cycles_line, headline, show, show_json, show_table
from tailrace.cli.programs import ProgramTarget, with_devices
from tailrace.cli.synth import RESOURCES
from tailrace.cli.target import Request, resolve_any
from tailrace.cores.errors import InputError
from tailrace.cores.parts import Part
from tailrace.hw.programs.hosted import copy_cycles
from tailrace.running.designs import Cost

CONTEXT = PASSES_ON
BANDWIDTH = 16.0  # GB/s: PCI Express 3 with 16 lanes

# The share of a part that a design may take, which leaves room for a shell and for routing.
_SHARE = 0.8
# The LUTs and DSPs are those that the supercapacitor paper used.
_BUDGETS = {"xcvu9p": {"luts": 598_000, "dsps": 3_680, "brams": 3_000, "urams": 672}}

BudgetOption: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--budget",
        metavar="LIMIT",
        help="What the picked lanes may take, as 50% of the part, dsps=2000 or luts=40%. Repeatable.",
    ),
]
BandwidthOption: TypeAlias = Annotated[
    float, typer.Option("--bandwidth", metavar="GB/s", help="Of the host's link, which all devices share.")
]
WattsOption: TypeAlias = Annotated[
    float | None, typer.Option("--watts", metavar="W", help="One board's power, for the energy of a step.")
]


def command(context: typer.Context) -> None:
    """Predict the cycles and resources of a program or a design on your input, without simulating."""
    if names_program(context.args):
        parse_and_call(plan_program, context.args, "tailrace plan")
    else:
        dispatch("plan", context.args, also="FILE.py:FUNCTION")


def plan_program(
    target: Annotated[str, typer.Argument(metavar="FILE.py:FUNCTION", help="The program.")],
    inputs: options.InputsOption = None,
    devices: options.DevicesOption = None,
    budget: options.BudgetOption = None,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Predict the cycles that `run` would count for a program, and its resources."""
    settings = with_devices(settings, devices)
    found = resolve_any(target, Request(formats, part, mhz, preset, settings, inputs=inputs, budget=budget))
    if not isinstance(found, ProgramTarget):
        raise InputError(f"plan takes a program; give the arguments of {target} with --inputs FILE.npz")
    program, forecasts = found.hardware, []
    found.outputs(lambda *args, **kwargs: forecasts.append(program.forecast(*args, **kwargs)))
    forecast = forecasts[0]
    cost = Cost(forecast.cycles, copy_cycles(forecast.copied_bytes) if program.host else None)
    area = {name: round(getattr(program.area, name)) for name in RESOURCES if hasattr(program.area, name)}
    report = {"name": program.name, **cost.report(program), "is_guess": forecast.is_guess, "resources": area}
    if as_json:
        show_json(report)
        return
    show(headline(program), cycles_line(report, "predicted", ""))
    if forecast.is_guess:
        show("That is a guess, since the data decides how often some loop turns.")
    headings = [RESOURCES[name] for name in area]
    show_table(headings, [[f"{count:,}" for count in area.values()]], numeric=headings)


def read_budget(part: Part, items: Iterable[str]) -> dict[str, int]:
    """The limit of each resource. One that is named overrides a share of the whole part."""
    whole = "the part"
    given: dict[str, str] = {}
    for item in items:
        name, _, value = (text.strip() for text in item.lower().rpartition("="))
        if name not in RESOURCES and (name or not value.endswith("%")):
            raise InputError(
                f"--budget takes a share such as 50%, or a limit of {', '.join(RESOURCES)} "
                f"such as dsps=2000, not {item!r}"
            )
        options.add_once(given, name or whole, value, "--budget")
    budget = {name: int(_SHARE * getattr(part.free, name)) for name in RESOURCES} | _BUDGETS.get(
        part.name, {}
    )
    for name in RESOURCES:
        if (text := given.get(name, given.get(whole))) is not None:
            budget[name] = _limit(text, name, part)
    return budget


def check_positive(option: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise InputError(f"{option} takes a positive number, not {value:g}")


def _limit(text: str, name: str, part: Part) -> int:
    number, most = options.number_or_text(text.removesuffix("%")), getattr(part.free, name)
    is_share = text.endswith("%")
    if (
        isinstance(number, str)
        or not 0 <= number <= (100 if is_share else most)
        or (not is_share and number % 1)
    ):
        raise InputError(
            f"the budget of {name} on {part.name} is a whole number from 0 to {most}, "
            f"or a share up to 100%, not {text!r}"
        )
    return int(most * number / 100 if is_share else number)
