"""What `build` and `run --port` share."""

from dataclasses import replace
from typing import Annotated, TypeAlias

import typer

from tailrace.boards.room import budget_with_room
from tailrace.cli.designs import Engine
from tailrace.cli.programs import ProgramTarget, parse_budget
from tailrace.cli.target import Request, Target, resolve_any
from tailrace.cores.errors import InputError
from tailrace.sim import mpi

PortOption: TypeAlias = Annotated[
    str | None,
    typer.Option(
        "--port",
        metavar="DEVICE",
        help="Run on the board at this serial port or network address, or on a `simulated` one.",
    ),
]


def for_port(request: Request, port: str | None, engine: Engine) -> Request:
    """The request for a run on a board, whose default preset is `board`, as in `build`."""
    if port is None:
        return request
    if engine is not Engine.RTL or mpi.ranks():
        raise InputError("--port drives one board; leave out --engine, and mpiexec")
    return replace(request, preset=request.preset or "board", defaults={"part": "ecp5-85k"})


def resolve_for_board(
    text: str, request: Request, *, has_dram: bool = True
) -> tuple[Target | ProgramTarget, dict[str, int] | None]:
    """A program that would crowd out the board's own logic is compiled again. Also gives its new budget."""
    target = resolve_any(text, request)
    if not isinstance(target, ProgramTarget) or not target.is_compiled_here:
        return target, None
    if not (budget := budget_with_room(target.hardware, parse_budget(request.budget), has_dram=has_dram)):
        return target, None
    counts = ",".join(f"{resource}={count}" for resource, count in budget.items())
    return resolve_any(text, replace(request, budget=counts)), budget


def engine_name(engine: Engine, port: str | None) -> str:
    return engine.value if port is None else "board"
