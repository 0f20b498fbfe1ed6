"""`tailrace run art`."""

import math
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import numpy as np
import typer

from tailrace.apps.art.files import read_medium
from tailrace.boards.top import BAUD
from tailrace.cli import cluster, options
from tailrace.cli.boards import PortOption, engine_name, for_port
from tailrace.cli.designs import Engine, EngineOption, OutputOption, PlotOption, progress
from tailrace.cli.output import check_outputs, counted, cycles_line, show, show_json, show_written
from tailrace.cli.target import Request
from tailrace.designs.art import rays
from tailrace.designs.art.design import program_for
from tailrace.designs.art.field import radiation
from tailrace.designs.art.medium import Medium
from tailrace.designs.art.presets import Preset, configure
from tailrace.designs.art.rays import Array
from tailrace.designs.art.resolution import nside_for
from tailrace.files import write_atomically
from tailrace.files.results import NUMPY, array_file
from tailrace.golden.art import mean_intensity
from tailrace.hw.hardware import timing_for
from tailrace.kit.rays import count_steps
from tailrace.running.designs import Cost, execute, simulate
from tailrace.sim import mpi
from tailrace.sim.cable import Cable
from tailrace.sim.memory_mapped import Conditions

_LONG_RUN = 2_000_000  # ray steps, from which the simulator that is slower to build pays

Report: TypeAlias = dict[str, Any]

MediumArgument: TypeAlias = Annotated[
    Path | None,
    typer.Argument(
        metavar="[MEDIUM.npz]",
        help="kappa and source as [x, y, z] or [x, y, z, frequency]; optionally dx, positions and "
        "luminosities. By default, an example.",
    ),
]
NsideOption: TypeAlias = Annotated[
    int | None,
    typer.Option(
        "--nside", metavar="N", help="HEALPix's Nside, for 12 N² directions. By default it suits the mesh."
    ),
]
DevicesOption: TypeAlias = Annotated[
    str | None,
    typer.Option("--devices", metavar="XxYxZ", help="The grid of FPGAs, such as 2x1x1, or their count."),
]


def command(
    path: MediumArgument = None,
    nside: NsideOption = None,
    output: OutputOption = None,
    plot: PlotOption = None,
    theta: Annotated[
        float,
        typer.Option("--theta", metavar="ANGLE", min=0, help="Merge sources within this angle, such as 0.7."),
    ] = 0,
    gpu: Annotated[bool, typer.Option("--gpu", help="Trace the point sources on a GPU.")] = False,
    engine: EngineOption = Engine.RTL,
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
    """Compute the mean intensity J in each cell. As .npz, the result also has its two parts."""
    ranks = mpi.ranks()
    chosen = configure(
        **cluster.grid_options(
            for_port(Request(formats, part, mhz, preset, settings), port, engine), devices, ranks, axes=3
        )
    )
    cable = cluster.cable_for(
        engine, stalls, Cable(microseconds=latency, gbps=rate, bit_error_rate=bit_error_rate)
    )
    medium = read_medium(path)
    vectors = rays.directions(nside := nside_for(medium, nside))
    if ranks:
        ranks.check_alike(chosen, medium, nside, engine, cable, stalls, seed)
        output, plot = (None, None) if ranks.rank else (output, plot)
    check_outputs(output, NUMPY, plot)

    report = {"engine": engine_name(engine, port), **describe(chosen, medium, vectors)}
    report |= dict.fromkeys(("cycles", "steps_per_cycle", "seconds"))
    call: dict[str, Any] = {"dx": medium.dx, "nside": nside}
    if engine is Engine.RTL and not port:
        call |= {
            "conditions": Conditions(stalls=stalls, seed=seed),
            "long_run": report["ray_steps"] >= _LONG_RUN,
        }
        call |= {"cable": cable} if report["devices"] > 1 else {}

    def diffuse() -> Array:
        if engine is Engine.GOLDEN:
            return mean_intensity(
                medium.kappa, medium.source, medium.dx, vectors, lambda x: advance(x, "of the rays")
            )
        design = program_for(chosen)
        arrays = medium.kappa, medium.source
        if engine is Engine.RTL and not port:
            intensity, cost, outcome = simulate(design, arrays, call)
            report.update({x: getattr(outcome, x) for x in ("link_words", "flipped_bits", "rejected_frames")})
            report["memory_words"] = (
                outcome.bytes_read + outcome.bytes_written
            ) // design.design.memory.dram.word_bytes
        else:
            intensity, cost = execute(design, arrays, call, engine=engine.value, port=port, baud=baud)
        report.update(cost.report(design) | speed(report, cost))
        return np.asarray(intensity)

    with progress("tracing") as advance:
        field = radiation(diffuse, medium, theta=theta, gpu=gpu, ranks=ranks, on_progress=advance)
    report["largest"] = float(field.total.max())

    if output:
        parts = {"J": field.total, "diffuse": field.diffuse, "flux": field.flux}
        write_atomically(output, array_file(output, parts))
    if plot:
        from tailrace.apps.art.plot import render  # Matplotlib is an extra

        title = f"Mean intensity in {path.name if path else 'the example'}, from {len(vectors):,} directions"
        write_atomically(plot, render(field.total, medium.dx, title, plot))
    if as_json:
        show_json(report)
        return
    show(f"art, engine {report['engine']}: {summary(report)}", f"The largest J is {report['largest']:.6g}.")
    if report["cycles"] is not None:
        show(speed_line(report, "counted" if port else "simulated"))
    show_written(output, plot)


def describe(preset: Preset, medium: Medium, vectors: Array) -> Report:
    """The job and the machine. `ray_steps` counts a ray in a cell once for each frequency, and no padding."""
    timing = timing_for(preset.part, preset.mhz)
    return {
        "design": "art",
        "shape": medium.shape[:3],
        "frequencies": medium.frequencies,
        "directions": len(vectors),
        "ray_steps": count_steps(vectors, medium.shape[:3]) * medium.frequencies,
        "point_sources": len(medium.points.positions) if medium.points else 0,
        "format": str(preset.format),
        "part": timing.part.name,
        "mhz": float(timing.mhz),
        **vars(preset.sizes),
        "devices": math.prod(preset.sizes.devices),
        "mesh": preset.sizes.devices,
    }


def speed(job: Report, cost: Cost) -> Report:
    """Of the job that `describe` gave, if its cycles were counted."""
    if cost.cycles is None:
        return {}
    return {
        "cycles": cost.cycles,
        "steps_per_cycle": job["ray_steps"] / cost.cycles,
        "seconds": cost.cycles / job["mhz"] / 1e6,
    }


def summary(report: Report) -> str:
    """A one-line description of the job."""
    bands = f", {report['frequencies']} frequencies" * (report["frequencies"] > 1)
    points = f", {counted(report['point_sources'], 'point source')}" * bool(report["point_sources"])
    where = " on {}x{}x{} devices".format(*report["mesh"]) * (report["devices"] > 1)
    return (
        "{}x{}x{} cells".format(*report["shape"])
        + f", {report['directions']:,} directions{bands}{points}{where}"
    )


def speed_line(report: Report, kind: str) -> str:
    """About the cycles, which are of that kind."""
    return cycles_line(report, kind, f"{report['steps_per_cycle']:,.2f} ray steps a cycle")
