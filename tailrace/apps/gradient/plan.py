"""`tailrace plan gradient`."""

import functools
from dataclasses import replace

import numpy as np

from tailrace.apps.gradient.files import read_mesh
from tailrace.apps.gradient.run import UNIT, MeshArgument, OrderOption, describe, summary
from tailrace.cli import options, stored
from tailrace.cli.designs import DevicesOption
from tailrace.cli.output import show, show_json, working
from tailrace.cli.plan import BudgetOption, WattsOption, check_positive, read_budget
from tailrace.cli.target import Request
from tailrace.designs.gradient.design import device_program
from tailrace.designs.gradient.geometry import seam
from tailrace.designs.gradient.host import prepare
from tailrace.designs.gradient.ordering import Order
from tailrace.designs.gradient.presets import MOST_ELEMENTS, configure
from tailrace.hw.programs.program import Program
from tailrace.hw.programs.store import Latency


def command(
    path: MeshArgument = None,
    order: OrderOption = Order.HILBERT,
    latency: stored.LatencyOption = Latency.NONE,
    memory: stored.MemoryOption = None,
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
    sizes = configure(
        **stored.design_settings(Request(formats, part, mhz, preset, settings), memory, devices)
    )

    @functools.cache
    def sized(elements: int) -> Program:
        """With the mesh as it was prepared once for all."""
        program = device_program(replace(sizes, elements=elements))
        return program.with_host(lambda devices: prepared, devices=sizes.devices)

    design = sized(sizes.elements)
    limits = read_budget(design.timing.part, budget or ())
    check_positive("--watts", watts)
    mesh = read_mesh(path)
    with working("planning"):
        field, spherical = np.zeros(len(mesh.points)), seam(mesh) is not None
        prepared = prepare(
            sizes.format, mesh, None, field, spherical=spherical, order=order, devices=sizes.devices
        )
        job = stored.Job((), {}, UNIT, len(mesh.triangles), latency)
        report = describe(design, sizes, job, mesh, order)
        report |= stored.plan(sized, sizes.elements, job, most=MOST_ELEMENTS, limits=limits, watts=watts)
    if as_json:
        show_json(report)
    else:
        show(f"gradient: {summary(report)}")
        stored.show_plan(report, UNIT)
