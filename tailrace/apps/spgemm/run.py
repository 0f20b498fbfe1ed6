"""`tailrace run spgemm`."""

from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from tailrace.apps.spgemm.files import read_factors, to_file
from tailrace.boards.top import BAUD
from tailrace.cli import options, stored
from tailrace.cli.boards import PortOption, engine_name, for_port
from tailrace.cli.designs import DevicesOption, Engine, EngineOption, OutputOption
from tailrace.cli.output import check_outputs, counted, show, show_json, show_written, working
from tailrace.cli.stored import Report
from tailrace.cli.target import Request
from tailrace.designs.spgemm.design import assemble
from tailrace.designs.spgemm.factors import Factors
from tailrace.designs.spgemm.host import reference
from tailrace.designs.spgemm.presets import Preset, configure
from tailrace.files import write_atomically
from tailrace.hw.programs.program import Program
from tailrace.hw.programs.store import Latency
from tailrace.running.designs import Cost
from tailrace.sim import mpi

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
    latency: stored.LatencyOption = Latency.NONE,
    memory: stored.MemoryOption = None,
    seed: stored.SeedOption = 0,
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
    chosen = configure(**stored.design_settings(request, memory, devices, ranks))
    stored.check_latency(latency, engine, port)
    design, factors = assemble(chosen), read_factors(first, second)
    if ranks:
        ranks.check_alike(chosen, factors, engine, latency, seed)
        output = None if ranks.rank else output
    check_outputs(output, (".mtx", ".mm", ".npz"))

    job = job_of(factors, latency)
    with working("multiplying"):
        if engine is Engine.GOLDEN:
            c, speed = reference(factors), stored.speed(design, job, Cost())
        else:
            c, speed = stored.run(design, chosen.elements, job, engine, seed=seed, port=port, baud=baud)
    report = {
        "engine": engine_name(engine, port),
        **describe(design, chosen, factors, job),
        "entries": c.nnz,
        **speed,
    }
    if output:
        write_atomically(output, to_file(c, output))
    if as_json:
        show_json(report)
        return
    show(f"spgemm, engine {report['engine']}: {summary(report)}, into {c.nnz:,} stored entries")
    stored.show_speed(report, UNIT, "simulated")
    show_written(output)


def job_of(factors: Factors, latency: Latency) -> stored.Job:
    """The design's call."""
    return stored.Job((factors,), {}, UNIT, int(factors.products.sum()), latency)


def describe(design: Program, preset: Preset, factors: Factors, job: stored.Job) -> Report:
    """The machine and the job."""
    return stored.describe(design, preset.elements, job) | {
        "format": str(preset.format),
        "shape": factors.shape,
    }


def summary(report: Report) -> str:
    """A one-line description of the job."""
    return "{} for a matrix of {:,}x{:,}".format(counted(report[UNIT], "product"), *report["shape"])
