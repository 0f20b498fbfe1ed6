"""The options of `run` that put a design on a board."""

from dataclasses import replace
from typing import Annotated, TypeAlias

import typer

from tailrace.cli.designs import Engine
from tailrace.cli.target import Request
from tailrace.cores.errors import InputError
from tailrace.sim import mpi

PortOption: TypeAlias = Annotated[
    str | None,
    typer.Option(
        "--port", metavar="DEVICE", help="Run on the board at this serial port, or on a `simulated` one."
    ),
]


def for_port(request: Request, port: str | None, engine: Engine) -> Request:
    """With a port, the preset is `board` by default, as in `build`."""
    if port is None:
        return request
    if engine is not Engine.RTL or mpi.ranks():
        raise InputError("--port drives one board; leave out --engine, and mpiexec")
    return replace(request, preset=request.preset or "board", defaults={"part": "ecp5-85k"})


def engine_name(engine: Engine, port: str | None) -> str:
    return engine.value if port is None else "board"
