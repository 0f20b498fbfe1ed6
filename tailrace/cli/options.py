"""The options that commands share, and how their text is read."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from tailrace.cores.errors import InputError

TargetArgument: TypeAlias = Annotated[
    str,
    typer.Argument(metavar="TARGET", help="A core or a design from `tailrace list`, or FILE.py:FUNCTION."),
]
FormatOption: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--format",
        metavar="FORMAT",
        help="The number format, by default e11m31. Repeat it as x=FORMAT to give one argument its own.",
    ),
]
PartOption: TypeAlias = Annotated[
    str | None, typer.Option("--part", metavar="PART", help="The FPGA, by default xcvu9p.")
]
MhzOption: TypeAlias = Annotated[
    float | None, typer.Option("--mhz", metavar="MHZ", help="The clock, by default the part's own.")
]
PresetOption: TypeAlias = Annotated[
    str | None, typer.Option("--preset", metavar="PRESET", help="A design's size, by default small.")
]
SetOption: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="A design's setting. For a kernel or a stream: interval=4, latency=20, shapes.x=3, "
        "ranges.x=0,6, and in sim a parameter's value. For a program: an argument's value. Repeat it for "
        "more.",
    ),
]
InputsOption: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        "--inputs",
        metavar="FILE.npz",
        help="A function's arguments by name. With them it is a whole program; a generator runs on them.",
    ),
]
BudgetOption: TypeAlias = Annotated[
    str | None,
    typer.Option(
        "--budget",
        metavar="SHARE",
        help="Of the part, for a kernel, stream or program: as 0.5, or as luts=20000,dsps=40.",
    ),
]
DevicesOption: TypeAlias = Annotated[
    str | None, typer.Option("--devices", metavar="N", help="How many FPGAs share a program's work.")
]
MaxCyclesOption: TypeAlias = Annotated[
    float | None, typer.Option("--max-cycles", metavar="N", help="End a program that runs for longer.")
]
BareOption: TypeAlias = Annotated[
    bool, typer.Option("--bare", help="Only a clock, the arguments and the results, without AXI ports.")
]
FolderOption: TypeAlias = Annotated[
    Path, typer.Option("-o", "--output", metavar="DIR", help="Where the files go.")
]
BaudOption: TypeAlias = Annotated[
    int, typer.Option("--baud", metavar="RATE", min=300, help="Of the board's serial line.")
]
JsonOption: TypeAlias = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def assignments(option: str, items: Iterable[str]) -> dict[str, str]:
    """The values of an option that is given as NAME=VALUE, by name."""
    values: dict[str, str] = {}
    for item in items:
        name, _, value = (part.strip() for part in item.partition("="))
        if not name or not value:
            raise InputError(f"{option} takes NAME=VALUE, not {item!r}")
        add_once(values, name, value, option)
    return values


def add_once(values: dict[str, str], name: str, value: str, option: str) -> None:
    """Refuses a second value for a name, since one of the two would have to be ignored."""
    if values.setdefault(name, value) != value:
        raise InputError(f"{option} gives {name} both {values[name]} and {value}; give it once")


def number_or_text(text: str) -> int | float | str:
    """A whole number is an int however it is spelled, as 4096, 4096.0 or 4.096e3."""
    with contextlib.suppress(ValueError):
        return int(text)
    with contextlib.suppress(ValueError):
        number = float(text)
        return int(number) if number.is_integer() and 0 < abs(number) < 2**53 else number
    return text


def numbers(name: str, text: str) -> list[int | float]:
    """Numbers between commas, colons, semicolons, spaces or x. Brackets may enclose them."""
    items = [number_or_text(item) for item in re.findall(r"[^][()\s,:;xX]+", text)]
    found = [item for item in items if not isinstance(item, str)]
    if len(found) < len(items):
        raise InputError(f"--set {name} takes numbers, as in 3 or 0,6.5, not {text!r}")
    return found
