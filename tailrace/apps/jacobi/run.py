"""`tailrace run jacobi`."""

from pathlib import Path
from typing import Annotated, Any, TypeAlias

import numpy as np
import typer

from tailrace.apps.jacobi.files import narrowed, read_grid
from tailrace.apps.jacobi.job import Job, summary
from tailrace.boards.top import BAUD
from tailrace.cli import cluster, options
from tailrace.cli.boards import PortOption, engine_name, for_port
from tailrace.cli.designs import Engine, OutputOption, PlotOption, count_devices
from tailrace.cli.output import check_outputs, counted, cycles_line, show, show_json, show_written, working
from tailrace.cli.target import Request
from tailrace.designs.jacobi.grids import Grid
from tailrace.designs.jacobi.presets import configure
from tailrace.designs.jacobi.reference import reference
from tailrace.designs.jacobi.scaling import exponent_for, scaled, unscaled
from tailrace.files import write_atomically
from tailrace.files.results import NUMPY, TEXT, array_file
from tailrace.running.designs import Cost, execute, simulate
from tailrace.sim import mpi
from tailrace.sim.cable import Cable
from tailrace.sim.memory_mapped import Conditions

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
    typer.Option("--devices", metavar="COUNT", help="The FPGAs that share the rows. 2x3 means 6."),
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
    request = for_port(Request(formats, part, mhz, preset, settings), port, engine)
    chosen = configure(**cluster.grid_options(request, devices, ranks, axes=2))
    cable = cluster.cable_for(
        engine, stalls, Cable(microseconds=latency, gbps=rate, bit_error_rate=bit_error_rate)
    )
    grid = read_grid(path)
    job, conditions = Job(chosen, grid.shape, steps), Conditions(stalls=stalls, seed=seed)
    program, exponent = job.program, exponent_for(grid, chosen.format, str(path or "the example"))
    count_devices(program.devices, ranks)
    if ranks:
        ranks.check_alike(chosen, np.asarray(grid), steps, engine, cable, stalls, seed)
        output, plot = (None, None) if ranks.rank else (output, plot)
    check_outputs(output, NUMPY + TEXT, plot)

    report = {"engine": engine_name(engine, port), **job.describe()}
    report |= {"busy_devices": job.busy_devices, "scale_exponent": exponent}
    with working(f"stepping {grid.shape[0]:,}x{grid.shape[1]:,} cells"):
        if engine is Engine.GOLDEN:
            result, cost = unscaled(reference(scaled(grid, exponent), steps, chosen.format), exponent), Cost()
        elif port or engine is Engine.MODEL:
            result, cost = execute(program, (grid,), {"steps": steps}, engine="model", port=port, baud=baud)
        else:
            given = {
                "steps": steps,
                "conditions": conditions,
                "cable": cable if program.devices > 1 else None,
            }
            result, cost, outcome = simulate(program, (grid,), given)
            moved = (outcome.bytes_read + outcome.bytes_written) // program.design.memory.dram.word_bytes
            report |= {"memory_words": moved}
            report |= {
                name: getattr(outcome, name) for name in ("link_words", "flipped_bits", "rejected_frames")
            }
    report |= job.speed(cost) | {"overflowed": int(np.count_nonzero(~np.isfinite(result)))}

    if output:
        write_atomically(output, array_file(output, {"grid": narrowed(result, chosen.format, exponent)}))
    if plot:
        _draw(result, f"{path.name if path else 'The example'} after {counted(steps, 'step')}", plot)
    if as_json:
        show_json(report)
    else:
        _show(report)
        show_written(output, plot)


def _draw(grid: Grid, title: str, path: Path) -> None:
    from tailrace.apps.jacobi.plot import render  # Matplotlib is an extra

    write_atomically(path, render(grid, title, path))


def _show(report: dict[str, Any]) -> None:
    show(f"jacobi, engine {report['engine']}: {summary(report)}")
    if report["busy_devices"] < report["devices"]:
        show("The grid has too few rows to share, so each device did all the work.")
    if report["cycles"] is not None:
        how = "simulated" if report["engine"] == "rtl" else "counted"
        show(cycles_line(report, how, f"{report['updates_per_cycle']:,.2f} updates a cycle"))
    if report.get("flipped_bits"):
        bits, frames = counted(report["flipped_bits"], "bit"), counted(report["rejected_frames"], "frame")
        show(f"The cables flipped {bits}, and the CRC rejected {frames}.")
    if exponent := report["scale_exponent"]:
        show(f"To fit the range of {report['format']}, the grid went through times 2**{exponent}.")
