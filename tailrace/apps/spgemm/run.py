"""`tailrace run spgemm`."""

from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from tailrace.apps.spgemm.files import read_factors, to_file
from tailrace.boards.top import BAUD
from tailrace.cli import options, store
from tailrace.cli.boards import PortOption, engine_name, for_port
from tailrace.cli.designs import DevicesOption, Engine, EngineOption, OutputOption
from tailrace.cli.output import check_outputs, counted, show, show_json, show_written
from tailrace.cli.store import Report
from tailrace.cli.target import Request
from tailrace.designs.spgemm.design import build, product
from tailrace.designs.spgemm.factors import Factors
from tailrace.designs.spgemm.matrices import count_products
from tailrace.files import write_atomically
from tailrace.sim import mpi
from tailrace.sim.server import Latency

UNIT = "products"

FirstArgument: TypeAlias = Annotated[
    Path | None, typer.Argument(metavar="[A]", help="Matrix Market, or SciPy's .npz. By default, an example.")
]
SecondArgument: TypeAlias = Annotated[
    Path | None, typer.Argument(metavar="[B]", help="By default A, or its transpose if A is not square.")
]


def command(
    first: FirstArgument = None,
    second: SecondArgument = None,
    output: OutputOption = None,
    engine: EngineOption = Engine.RTL,
    latency: store.LatencyOption = Latency.NONE,
    memory: store.MemoryOption = None,
    seed: store.SeedOption = 0,
    devices: DevicesOption = None,
    port: PortOption = None,
    baud: options.BaudOption = BAUD,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Multiply two sparse matrices. The result is Matrix Market, or .npz."""
    ranks = mpi.ranks()
    request = for_port(Request(formats, part, mhz, preset, settings), port, engine)
    hardware = build(**store.hardware_options(request, memory, devices, ranks))
    factors = read_factors(first, second)
    if ranks:
        ranks.check_alike(hardware.preset, factors, engine, latency, seed)
        output = None if ranks.rank else output
    check_outputs(output, (".mtx", ".mm", ".npz"))

    with store.connect(hardware, engine, latency, seed, ranks, port, baud) as host:
        c = product(host, factors)
    report = {
        "engine": engine_name(engine, port),
        **store.describe(hardware, latency),
        **describe(factors),
        "entries": c.nnz,
    }
    report |= store.measured(report, UNIT, host)
    if output:
        write_atomically(output, to_file(c, output))
    if as_json:
        show_json(report)
        return
    show(f"spgemm, engine {report['engine']}: {summary(report)}, into {c.nnz:,} stored entries")
    store.show_speed(report, UNIT, "simulated")
    show_written(output)


def describe(factors: Factors) -> Report:
    """The job."""
    return {"shape": factors.shape, UNIT: int(count_products(factors.a, factors.b).sum())}


def summary(report: Report) -> str:
    """A one-line description of the job."""
    return "{} for a matrix of {:,}x{:,}".format(counted(report[UNIT], "product"), *report["shape"])
