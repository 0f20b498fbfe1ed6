"""`tailrace plan spgemm`."""

from dataclasses import replace

from tailrace.apps.spgemm.files import read_factors
from tailrace.apps.spgemm.run import UNIT, FirstArgument, SecondArgument, describe, summary
from tailrace.cli import options, store
from tailrace.cli.designs import DevicesOption
from tailrace.cli.output import show, show_json, working
from tailrace.cli.plan import BudgetOption, WattsOption, check_positive, read_budget
from tailrace.cli.target import Request
from tailrace.designs.spgemm.design import Spgemm, build
from tailrace.designs.spgemm.forecast import Forecast
from tailrace.designs.spgemm.presets import MOST_ELEMENTS
from tailrace.designs.spgemm.resources import area
from tailrace.sim.server import Latency


def command(
    first: FirstArgument = None,
    second: SecondArgument = None,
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
    """Predict the cycles and resources of a product, with each number of elements."""
    hardware = build(**store.hardware_options(Request(formats, part, mhz, preset, settings), memory, devices))
    limits = read_budget(hardware.timing.part, budget or ())
    check_positive("--watts", watts)
    factors = read_factors(first, second)
    with working("planning"):
        report = store.plan(
            store.describe(hardware, latency) | describe(factors),
            UNIT,
            lambda elements: Spgemm(replace(hardware.preset, elements=elements)),
            Forecast(hardware.plan, factors.a, factors.b).load,
            area,
            most=MOST_ELEMENTS,
            limits=limits,
            watts=watts,
        )
    if as_json:
        show_json(report)
    else:
        show(f"spgemm: {summary(report)}")
        store.show_plan(report, UNIT)
