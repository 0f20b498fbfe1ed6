"""The options of a design whose devices are joined by cables."""

from typing import Annotated, Any, TypeAlias

import typer

from tailrace.cli.designs import Engine
from tailrace.cli.target import Request, design_options
from tailrace.cores.errors import InputError
from tailrace.hw.hardware.settings import MOST_DEVICES, read_grid
from tailrace.sim.cable import Cable
from tailrace.sim.mpi import Ranks

LatencyOption: TypeAlias = Annotated[
    float, typer.Option("--cable-latency", metavar="MICROSECONDS", help="From port to port.")
]
RateOption: TypeAlias = Annotated[
    float, typer.Option("--cable-rate", metavar="GBPS", help="Each way, and at most a word a cycle.")
]
BitErrorOption: TypeAlias = Annotated[
    float, typer.Option("--bit-error-rate", metavar="CHANCE", help="That a bit flips on a cable.")
]
StallsOption: TypeAlias = Annotated[
    float,
    typer.Option("--stalls", metavar="CHANCE", help="That a stream, a bank or a cable pauses for a cycle."),
]
SeedOption: TypeAlias = Annotated[
    int, typer.Option("--seed", metavar="N", min=0, help="Of the stalls and the bit errors.")
]


def grid_options(request: Request, devices: str | None, ranks: Ranks | None, *, axes: int) -> dict[str, Any]:
    """The design's options, with its grid of `devices`. By default there is a device for each rank."""
    chosen = design_options(request)
    asked = (each for each in (devices, chosen.pop("devices", None)) if each is not None)
    given = {read_grid("devices", each, axes=axes, most=MOST_DEVICES) for each in asked}
    if len(given) > 1:
        raise InputError("--devices and --set devices differ; give one of them")
    return chosen | {"devices": given.pop() if given else ranks and ranks.size}


def cable_for(engine: Engine, stalls: float, cable: Cable) -> Cable:
    """The cable, if the engine can have it."""
    if engine is not Engine.RTL and (stalls or cable != Cable()):
        raise InputError(f"the engine {engine.value} has no cables and no stalls; choose the engine rtl")
    return cable
