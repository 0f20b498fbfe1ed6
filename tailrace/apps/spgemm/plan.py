"""`tailrace plan spgemm`."""

from dataclasses import replace
from functools import cache

from tailrace.apps.spgemm.files import read_factors
from tailrace.apps.spgemm.run import UNIT, FirstArgument, SecondArgument, describe, job_of, summary
from tailrace.cli import options, stored
from tailrace.cli.designs import DevicesOption
from tailrace.cli.output import show, show_json, working
from tailrace.cli.plan import BudgetOption, WattsOption, check_positive, read_budget
from tailrace.cli.target import Request
from tailrace.designs.spgemm.design import assemble
from tailrace.designs.spgemm.presets import MOST_ELEMENTS, configure
from tailrace.hw.programs.store import Latency


def command(
    first: FirstArgument = None,
    second: SecondArgument = None,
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
    """Predict the cycles and resources of a product, with each number of elements."""
    chosen = configure(
        **stored.design_settings(Request(formats, part, mhz, preset, settings), memory, devices)
    )
    sized = cache(lambda elements: assemble(replace(chosen, elements=elements)))
    design = sized(chosen.elements)
    limits = read_budget(design.timing.part, budget or ())
    check_positive("--watts", watts)
    factors = read_factors(first, second)
    job = job_of(factors, latency)
    with working("planning"):
        predicted = stored.plan(sized, chosen.elements, job, most=MOST_ELEMENTS, limits=limits, watts=watts)
    report = describe(design, chosen, factors, job) | predicted
    if as_json:
        show_json(report)
    else:
        show(f"spgemm: {summary(report)}")
        stored.show_plan(report, UNIT)
