"""`tailrace plan gradient`."""

from dataclasses import replace

from tailrace.apps.gradient.files import read_mesh
from tailrace.apps.gradient.run import UNIT, MeshArgument, OrderOption, describe, summary
from tailrace.cli import options, store
from tailrace.cli.designs import DevicesOption
from tailrace.cli.output import show, show_json, working
from tailrace.cli.plan import BudgetOption, WattsOption, check_positive, read_budget
from tailrace.cli.target import Request
from tailrace.designs.gradient.accelerator import Traversal
from tailrace.designs.gradient.design import Gradient, build
from tailrace.designs.gradient.ordering import Order
from tailrace.designs.gradient.presets import MOST_ELEMENTS
from tailrace.designs.gradient.resources import area
from tailrace.sim.server import Latency


def command(
    path: MeshArgument = None,
    order: OrderOption = Order.HILBERT,
    latency: store.LatencyOption = Latency.NONE,
    memory: store.MemoryOption = None,
    devices: DevicesOption = None,
    budget: BudgetOption = None,
    watts: WattsOption = None,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Predict the cycles and resources for a mesh, with each number of elements."""
    hardware = build(**store.hardware_options(Request(formats, part, mhz, preset, settings), memory, devices))
    limits = read_budget(hardware.timing.part, budget or ())
    check_positive("--watts", watts)
    mesh = read_mesh(path)
    with working("planning"):
        nodes = order.nodes(mesh)
        report = store.plan(
            store.describe(hardware, latency) | describe(mesh, order),
            UNIT,
            lambda elements: Gradient(replace(hardware.preset, elements=elements)),
            lambda sized: Traversal(sized, mesh, nodes).load(),
            area,
            most=MOST_ELEMENTS,
            limits=limits,
            watts=watts,
        )
    if as_json:
        show_json(report)
    else:
        show(f"gradient: {summary(report)}")
        store.show_plan(report, UNIT)
