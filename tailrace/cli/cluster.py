"""The options of a design that runs on a `Cluster`."""

from typing import Annotated, TypeAlias

import typer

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
