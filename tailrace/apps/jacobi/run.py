"""`tailrace run jacobi`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import numpy as np
import typer

from tailrace.apps.jacobi.files import narrowed, read_grid
from tailrace.boards.host import BoardHost
from tailrace.boards.top import BAUD
from tailrace.cli import cluster, options
from tailrace.cli.boards import PortOption, engine_name, for_port
from tailrace.cli.designs import Engine, OutputOption, PlotOption
from tailrace.cli.output import check_outputs, counted, cycles_line, show, show_json, show_written, working
from tailrace.cli.target import Request
from tailrace.designs.jacobi.design import Jacobi, build
from tailrace.designs.jacobi.grids import Grid
from tailrace.designs.jacobi.reference import reference
from tailrace.designs.jacobi.scaling import exponent_for, scaled
from tailrace.files import write_atomically
from tailrace.files.results import NUMPY, TEXT, array_file
from tailrace.sim import mpi
from tailrace.sim.cable import Cable
from tailrace.sim.cluster import Cluster

STEPS = 10

GridArgument: TypeAlias = Annotated[
    Path | None,
    typer.Argument(
        metavar="[GRID.npy]", help="A 2D array, whose outer ring is the boundary. By default, an example."
    ),
]
StepsOption: TypeAlias = Annotated[int, typer.Option("--steps", metavar="T", help="How many time steps.")]
DevicesOption: TypeAlias = Annotated[
    str | None,
    typer.Option("--devices", metavar="ROWSxCOLUMNS", help="The mesh of FPGAs, such as 2x3, or their count."),
]


def command(
    path: GridArgument = None,
    steps: StepsOption = STEPS,
    output: OutputOption = None,
    plot: PlotOption = None,
    engine: Annotated[
        Engine,
        typer.Option(
            "--engine", case_sensitive=False, help="The simulated Verilog, its bit-exact model, or NumPy."
        ),
    ] = Engine.RTL,
    devices: DevicesOption = None,
    latency: cluster.LatencyOption = Cable.microseconds,
    rate: cluster.RateOption = Cable.gbps,
    bit_error_rate: cluster.BitErrorOption = Cable.bit_error_rate,
    stalls: cluster.StallsOption = 0,
    seed: cluster.SeedOption = 0,
    port: PortOption = None,
    baud: options.BaudOption = BAUD,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Replace each inner cell of a grid by the mean of its four neighbours, step after step."""
    ranks = mpi.ranks()
    hardware = build(
        **cluster.grid_options(
            for_port(Request(formats, part, mhz, preset, settings), port, engine), devices, ranks, axes=2
        )
    )
    cable = cluster.cable_for(
        engine, stalls, Cable(microseconds=latency, gbps=rate, bit_error_rate=bit_error_rate)
    )
    grid = read_grid(path)
    tiles = hardware.tiling(grid.shape, steps).tiles
    exponent = exponent_for(grid, hardware.format, str(path or "the example"))
    if ranks:
        ranks.check_alike(hardware.preset, np.asarray(grid), steps, engine, cable, stalls, seed)
        output, plot = (None, None) if ranks.rank else (output, plot)
    check_outputs(output, NUMPY + TEXT, plot)

    report = {
        "engine": engine_name(engine, port),
        **describe(hardware, grid.shape, steps),
        "busy_devices": len(tiles),
        "scale_exponent": exponent,
    }
    report |= dict.fromkeys(("cycles", "updates_per_cycle", "seconds"))
    with working(f"stepping {grid.shape[0]:,}x{grid.shape[1]:,} cells"):
        if engine is Engine.GOLDEN:
            result = scaled(partial(reference, steps=steps, format=hardware.format), grid, exponent)
        elif port:
            with BoardHost(hardware, port, baud) as board:
                result = hardware.compute(board, grid, steps=steps)
        elif engine is Engine.MODEL:
            result = hardware.model(grid, steps=steps)
        else:
            with Cluster(hardware, cable=cable, stalls=stalls, seed=seed, ranks=ranks) as host:
                result = hardware.compute(host, grid, steps=steps)
            report |= speed(hardware, report["updates"], host.cycles) | asdict(host.traffic)
    report["overflowed"] = int(np.count_nonzero(~np.isfinite(result)))

    if output:
        write_atomically(output, array_file(output, {"grid": narrowed(result, hardware.format, exponent)}))
    if plot:
        _draw(result, f"{path.name if path else 'The example'} after {counted(steps, 'step')}", plot)
    if as_json:
        show_json(report)
    else:
        _show(report)
        show_written(output, plot)


def describe(hardware: Jacobi, shape: tuple[int, ...], steps: int) -> dict[str, Any]:
    """The job and the machine. Only a step of a cell inside the ring counts among the `updates`."""
    return {
        "design": "jacobi",
        "shape": shape,
        "steps": steps,
        "updates": (shape[0] - 2) * (shape[1] - 2) * steps,
        "format": str(hardware.format),
        "part": hardware.part,
        "mhz": float(hardware.mhz),
        "lanes": hardware.lanes,
        "chain": hardware.chain,
        "devices": hardware.topology.devices,
        "mesh": hardware.devices,
    }


def speed(hardware: Jacobi, updates: int, cycles: int) -> dict[str, Any]:
    return {"cycles": cycles, "updates_per_cycle": updates / cycles, "seconds": cycles / hardware.mhz / 1e6}


def summary(report: dict[str, Any]) -> str:
    """A one-line description of the job."""
    where = " on {}x{} devices".format(*report["mesh"]) * (report["devices"] > 1)
    cells = "{:,}x{:,} cells".format(*report["shape"])
    return f"{counted(report['steps'], 'step')} of {cells} in {report['format']}{where}"


def _draw(grid: Grid, title: str, path: Path) -> None:
    from tailrace.apps.jacobi.plot import render  # Matplotlib is an extra

    write_atomically(path, render(grid, title, path))


def _show(report: dict[str, Any]) -> None:
    show(f"jacobi, engine {report['engine']}: {summary(report)}")
    if idle := report["devices"] - report["busy_devices"]:
        show(f"Tiles are whole words of {report['lanes']} cells wide, so {counted(idle, 'device')} got none.")
    if report["cycles"] is not None:
        show(cycles_line(report, "simulated", f"{report['updates_per_cycle']:,.2f} updates a cycle"))
    if report.get("flipped_bits"):
        bits, frames = counted(report["flipped_bits"], "bit"), counted(report["rejected_frames"], "frame")
        show(f"The cables flipped {bits}, and the CRC rejected {frames}.")
    if exponent := report["scale_exponent"]:
        show(f"To fit the range of {report['format']}, the grid went through times 2**{exponent}.")
