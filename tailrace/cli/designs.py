"""What the designs' own commands share. Each design has its own arguments, so it parses them itself."""

import enum
import io
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, TypeAlias

import typer

from tailrace import designs
from tailrace.cli import BAD_INPUT, FAILED
from tailrace.cli.output import console, show
from tailrace.cores.errors import InputError, TailraceError
from tailrace.hw.hardware.settings import MOST_DEVICES
from tailrace.sim import mpi

CONTEXT = {"help_option_names": ["-h", "--help"], "token_normalize_func": str.lower}
PASSES_ON = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}
"""The context of a command that leaves its arguments to a design."""


class Engine(enum.Enum):
    RTL = "rtl"
    MODEL = "model"
    GOLDEN = "golden"


EngineOption: TypeAlias = Annotated[
    Engine,
    typer.Option(
        "--engine",
        case_sensitive=False,
        help="The simulated Verilog, its bit-exact model, or the binary64 reference.",
    ),
]
OutputOption: TypeAlias = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="FILE", help="Where the result goes.")
]
PlotOption: TypeAlias = Annotated[
    Path | None, typer.Option("--plot", metavar="FILE", help="Draw the result, as .png or .svg.")
]
DevicesOption: TypeAlias = Annotated[
    int | None,
    typer.Option("--devices", metavar="N", help=f"How many FPGAs share the work, up to {MOST_DEVICES}."),
]


def count_devices(asked: int | None, ranks: mpi.Ranks | None = None) -> int:
    """The number of devices: as asked, or else one for each MPI rank, or else one."""
    count = asked if asked is not None else ranks.size if ranks else 1
    if ranks and count != ranks.size:
        raise InputError(
            f"--devices is {count}, but mpiexec started {ranks.size} ranks; each rank drives one device"
        )
    if not 1 <= count <= MOST_DEVICES:
        raise InputError(f"there can be 1 to {MOST_DEVICES} devices, not {count}")
    return count


@contextmanager
def in_unison() -> Iterator[None]:
    """Under mpiexec only rank 0 is heard. A rank that fails alone says why, and ends them all."""
    if (ranks := mpi.ranks()) is None:
        yield
        return
    unheard = io.StringIO()
    out, err = (unheard, unheard) if ranks.rank else (sys.stdout, sys.stderr)
    try:
        with redirect_stdout(out), redirect_stderr(err):
            yield
    except BaseException as error:
        status = BAD_INPUT if isinstance(error, InputError) else FAILED
        if isinstance(error, SystemExit) and not (status := int(error.code or 0)):
            raise
        if ranks.fail(status):
            if ranks.rank:
                raise SystemExit(status) from None
        elif isinstance(error, TailraceError):
            kind = InputError if status == BAD_INPUT else TailraceError
            raise kind(f"rank {ranks.rank}: {error}") from None
        elif isinstance(error, SystemExit):
            print(unheard.getvalue(), end="", file=sys.stderr)  # the parser has said why
        raise


def names_program(arguments: Sequence[str]) -> bool:
    """Whether their first target is a file, or another package's design: neither has its own commands."""
    words = (each.strip().lower() for each in arguments)
    target = next((each for each in words if re.search(r"\.py(:|$)", each) or designs.is_design(each)), None)
    return target is not None and target not in designs.DESIGNS


def dispatch(command: str, arguments: Sequence[str], *, also: str = "") -> None:
    """Call `command` in the module of that name, of the first design that the arguments name.

    `also` is how any other target that the command takes is written.
    """
    names = [argument.strip().lower() for argument in arguments]
    at = next((at for at, name in enumerate(names) if designs.is_design(name)), None)
    if at is None and {"-h", "--help"} & set(names):
        show(
            f"Usage: tailrace {command} DESIGN [ARGUMENTS]",
            *[f"       tailrace {command} {also} [ARGUMENTS]"] * bool(also),
            "",
            f"`tailrace {command} DESIGN --help` has the arguments of:",
        )
        show(*(f"  {name}  {summary}" for name, summary in designs.DESIGNS.items()))
        return
    if at is None:
        given = f", not {arguments[0]!r}" if arguments else ""
        choices = ", ".join(designs.DESIGNS) + f", or name a program as {also}" * bool(also)
        raise InputError(f"{command} takes a design{given}; choose from {choices}")
    own = app_module(names[at], command).command
    parse_and_call(own, [*arguments[:at], *arguments[at + 1 :]], f"tailrace {command} {names[at]}")


def app_module(design: str, command: str) -> ModuleType:
    """Imports the module that implements a design's own command."""
    if design not in designs.DESIGNS:
        raise InputError(f"{command} takes only the designs that tailrace ships, not {design}")
    return import_module(f"tailrace.apps.{design}.{command}")


def parse_and_call(command: Callable[..., None], arguments: Sequence[str], name: str) -> None:
    """Parses command-line arguments for a function and calls it, as a program called `name`."""
    program = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    program.command(context_settings=CONTEXT)(command)
    program(list(arguments), prog_name=name)


@contextmanager
def progress(activity: str) -> Iterator[Callable[[float, str], None]]:
    """Gives a function of the share that is done and a note. It moves a bar on a terminal, or prints."""
    errors = console(stderr=True)
    if not sys.stderr.isatty():
        errors.print(f"{activity} ...")
        yield lambda share, note: errors.print(f"{share:4.0%} {note}")
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn(activity),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(*columns, console=errors, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda share, note: bar.update(task, total=1, completed=share, description=note)
