"""`tailrace run gradient`."""

from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from tailrace.apps.gradient.fields import choose_field, wet_nodes
from tailrace.apps.gradient.files import read_mesh, to_file
from tailrace.boards.top import BAUD
from tailrace.cli import options, stored
from tailrace.cli.boards import PortOption, engine_name, for_port
from tailrace.cli.designs import DevicesOption, Engine, EngineOption, OutputOption, PlotOption
from tailrace.cli.output import check_outputs, counted, show, show_json, show_written
from tailrace.cli.stored import Report
from tailrace.cli.target import Request
from tailrace.designs.gradient.design import hosted
from tailrace.designs.gradient.geometry import coefficients
from tailrace.designs.gradient.mesh import Mesh
from tailrace.designs.gradient.ordering import Order
from tailrace.designs.gradient.presets import Preset, configure
from tailrace.files import write_atomically
from tailrace.files.results import NUMPY, TEXT
from tailrace.golden import gradient as golden
from tailrace.hw.programs.ir.statements import Array
from tailrace.hw.programs.loops.gathers import miss_rate
from tailrace.hw.programs.program import Program
from tailrace.hw.programs.store import Latency
from tailrace.running.designs import Cost
from tailrace.sim import mpi

UNIT = "triangles"

MeshArgument: TypeAlias = Annotated[
    Path | None,
    typer.Argument(
        metavar="[MESH]",
        help="A TsunAWI or FESOM folder, a fort.14, a .msh, or what meshio reads. By default, an example.",
    ),
]
OrderOption: TypeAlias = Annotated[
    Order,
    typer.Option(
        "--order",
        case_sensitive=False,
        help="Of the nodes: along a Hilbert curve, by reverse Cuthill-McKee, or as given.",
    ),
]


def command(
    path: MeshArgument = None,
    wanted: Annotated[
        str | None,
        typer.Option(
            "--field",
            metavar="FILE|NAME",
            help="A value for each node, or the name of the mesh's data. By default, its depth or only data.",
        ),
    ] = None,
    output: OutputOption = None,
    plot: PlotOption = None,
    spherical: Annotated[
        bool | None,
        typer.Option(
            "--spherical/--planar",
            help="The nodes are in degrees, and the gradient is per metre; or, by default, in a plane.",
        ),
    ] = None,
    dry: Annotated[
        bool,
        typer.Option(
            "--dry", help="Give zero where a corner is dry: its depth plus --field is not positive."
        ),
    ] = False,
    order: OrderOption = Order.HILBERT,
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
    """Compute both components of a field's gradient on each triangle. The result is NumPy's, .vtu or text."""
    ranks = mpi.ranks()
    request = for_port(Request(formats, part, mhz, preset, settings), port, engine)
    sizes = configure(**stored.design_settings(request, memory, devices, ranks))
    stored.check_latency(latency, engine, port)
    mesh = read_mesh(path)
    name, field = choose_field(mesh, source := path or "the example", wanted)
    wet = wet_nodes(mesh, source, name, field) if dry else None
    if ranks:
        inputs = mesh.points, mesh.triangles, field, wet
        ranks.check_alike(sizes, *inputs, spherical, order, engine, latency, seed)
        output, plot = (None, None) if ranks.rank else (output, plot)
    check_outputs(output, (*NUMPY, ".vtu", *TEXT), plot)

    design, given = hosted(sizes), {"wet": wet, "spherical": spherical, "order": order}
    job = stored.Job((mesh, None, field), given, UNIT, len(mesh.triangles), latency)
    report = {"engine": engine_name(engine, port), "field": name, **describe(design, sizes, job, mesh, order)}
    if engine is Engine.GOLDEN:
        coefficients(mesh, spherical=spherical)  # which checks the triangles
        gradient = golden.gradient(mesh.points, mesh.triangles, field, spherical=bool(spherical))
        gradient[[] if wet is None else ~wet[mesh.triangles].all(axis=1)] = 0
        mesh.checked(gradient)
        report |= stored.speed(design, job, Cost())
    else:
        gradient, speed = stored.run(design, design.lanes, job, engine, seed=seed, port=port, baud=baud)
        report |= speed | misses(design, mesh, order)

    if output:
        write_atomically(output, to_file(mesh, field, gradient, output))
    if plot:
        from tailrace.apps.gradient.plot import render  # Matplotlib is an extra

        title = f"{name} on {path.resolve().name if path else source}"
        write_atomically(plot, render(mesh, field, gradient, title, plot, spherical=bool(spherical)))
    if as_json:
        show_json(report)
        return
    show(f"gradient of {name}, engine {report['engine']}: {summary(report)}")
    stored.show_speed(report, UNIT, "simulated")
    show_written(output, plot)


def describe(design: Program, sizes: Preset, job: stored.Job, mesh: Mesh, order: Order) -> Report:
    """The machine and the job."""
    own = {"format": str(sizes.format), "nodes": len(mesh.points), "order": order.value}
    return stored.describe(design, design.lanes, job) | own


def misses(design: Program, mesh: Mesh, order: Order) -> Report:
    """The share of the corners that miss the window."""
    field, *_ = design.linked.inputs
    assert isinstance(field, Array)
    return {"miss_rate": miss_rate(order.arrange(mesh)[2], field.element_bytes, design.design.memory)}


def summary(report: Report) -> str:
    """A one-line description of the job."""
    misses = f", of whose corners {report['miss_rate']:.1%} miss the window" if "miss_rate" in report else ""
    return f"{report['nodes']:,} nodes and {counted(report[UNIT], 'triangle')}{misses}"
