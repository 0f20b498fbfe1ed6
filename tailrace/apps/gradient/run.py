"""`tailrace run gradient`."""

from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from tailrace.apps.gradient.fields import choose_field, wet_nodes
from tailrace.apps.gradient.files import read_mesh, to_file
from tailrace.boards.top import BAUD
from tailrace.cli import options, store
from tailrace.cli.boards import PortOption, engine_name, for_port
from tailrace.cli.designs import DevicesOption, Engine, EngineOption, OutputOption, PlotOption
from tailrace.cli.output import check_outputs, counted, show, show_json, show_written
from tailrace.cli.store import Report
from tailrace.cli.target import Request
from tailrace.designs.gradient.accelerator import Accelerator
from tailrace.designs.gradient.design import build
from tailrace.designs.gradient.geometry import coefficients
from tailrace.designs.gradient.mesh import Mesh
from tailrace.designs.gradient.ordering import Order
from tailrace.files import write_atomically
from tailrace.files.results import NUMPY, TEXT
from tailrace.golden import gradient as golden
from tailrace.sim import mpi
from tailrace.sim.server import Latency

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
    """Compute both components of a field's gradient on each triangle. The result is NumPy's, .vtu or text."""
    ranks = mpi.ranks()
    request = for_port(Request(formats, part, mhz, preset, settings), port, engine)
    hardware = build(**store.hardware_options(request, memory, devices, ranks))
    mesh = read_mesh(path)
    name, field = choose_field(mesh, source := path or "the example", wanted)
    wet = wet_nodes(mesh, source, name, field) if dry else None
    if ranks:
        inputs = mesh.points, mesh.triangles, field, wet
        ranks.check_alike(hardware.preset, *inputs, spherical, order, engine, latency, seed)
        output, plot = (None, None) if ranks.rank else (output, plot)
    check_outputs(output, (*NUMPY, ".vtu", *TEXT), plot)

    report = {
        "engine": engine_name(engine, port),
        **store.describe(hardware, latency),
        "field": name,
        **describe(mesh, order),
    }
    with store.connect(hardware, engine, latency, seed, ranks, port, baud) as host:
        if host:
            accelerator = Accelerator(hardware, mesh, field, wet, order=order, spherical=spherical)
            gradient = accelerator(host)
            report["miss_rate"] = accelerator.traversal.missed_references / mesh.triangles.size
        else:
            coefficients(mesh, spherical=spherical)  # which checks the triangles
            gradient = golden.gradient(mesh.points, mesh.triangles, field, spherical=bool(spherical))
            gradient[[] if wet is None else ~wet[mesh.triangles].all(axis=1)] = 0
            mesh.checked(gradient)
    report |= store.measured(report, UNIT, host)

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
    store.show_speed(report, UNIT, "simulated")
    show_written(output, plot)


def describe(mesh: Mesh, order: Order) -> Report:
    """The job."""
    return {"nodes": len(mesh.points), UNIT: len(mesh.triangles), "order": order.value}


def summary(report: Report) -> str:
    """A one-line description of the job."""
    misses = f", of whose corners {report['miss_rate']:.1%} miss the window" if "miss_rate" in report else ""
    return f"{report['nodes']:,} nodes and {counted(report[UNIT], 'triangle')}{misses}"
