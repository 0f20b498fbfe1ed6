"""`tailrace plan slater`: the host prepares each run, and the compiler's cost model counts its cycles."""

from dataclasses import replace

from tailrace.apps.slater import arguments
from tailrace.apps.slater.listing import Listing
from tailrace.apps.slater.run import Report, describe, speed
from tailrace.cli import options
from tailrace.cli.designs import DevicesOption, count_devices
from tailrace.cli.output import show, show_json, show_table, working
from tailrace.cli.plan import (
    BANDWIDTH,
    BandwidthOption,
    BudgetOption,
    WattsOption,
    check_positive,
    read_budget,
)
from tailrace.cli.synth import RESOURCES
from tailrace.cli.target import Request, design_options
from tailrace.cores.errors import InputError
from tailrace.designs.slater.design import assemble
from tailrace.designs.slater.host import runs
from tailrace.designs.slater.mesh import Basis
from tailrace.designs.slater.presets import MOST_ENGINES, Preset, configure
from tailrace.hw.programs.hosted import LINK_BYTES
from tailrace.hw.programs.program import Program
from tailrace.running.designs import Cost, predict


def command(
    orbitals: arguments.OrbitalsOption = None,
    tuples: arguments.TuplesOption = None,
    radius: arguments.RadiusOption = None,
    has_mesh: arguments.MeshOption = None,
    angular: arguments.AngularOption = None,
    symmetry: arguments.SymmetryOption = None,
    limit: arguments.LimitOption = None,
    devices: DevicesOption = None,
    budget: BudgetOption = None,
    bandwidth: BandwidthOption = BANDWIDTH,
    watts: WattsOption = None,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Predict the cycles and resources for a list of tuples, and the most engines that a budget holds."""
    selection = arguments.Selection(orbitals, tuples, radius, angular, symmetry, limit, has_mesh)
    chosen, count = (
        configure(**design_options(Request(formats, part, mhz, preset, settings))),
        count_devices(devices),
    )
    check_positive("--bandwidth", bandwidth)
    check_positive("--watts", watts)
    with selection.open(chosen.format) as (problem, listing), working("planning"):
        design = assemble(chosen, count)
        limits = read_budget(design.timing.part, budget or ())

        def predicted(sized: Preset, program: Program) -> Report:
            cost = forecast(sized, program, problem.basis, listing)
            size = count * LINK_BYTES * (cost.copy_cycles or 0)
            seconds = (cost.device_cycles or 0) / program.mhz / 1e6 + size / bandwidth / 1e9
            linked = {
                "bytes": size,
                "seconds_with_link": seconds,
                "joules": watts and watts * count * seconds,
            }
            return describe(sized, program, listing.count, cost) | program.area.counts() | linked

        given = predicted(chosen, design)
        fits = all(given[name] <= most for name, most in limits.items())
        is_picked = all(chosen.budget.get(name) == most for name, most in limits.items())
        largest = None if is_picked else _largest(chosen, limits, count)
        picked = given if is_picked else largest and predicted(*largest)
        report = {"design": "slater", "predicted": True, "integrals": listing.count, **given}
        report |= {
            "budget": limits,
            "fits": fits,
            "bandwidth": bandwidth,
            "watts": watts,
            "picked": picked,
        }
    if as_json:
        show_json(report)
    else:
        _show(report)


def forecast(preset: Preset, design: Program, basis: Basis, listing: Listing) -> Cost:
    """What `run` would count."""
    given = {"orbitals": basis.orbitals, "radius": basis.radius}
    parts = (batch[own] for batch in listing.batches() for own in runs(preset, batch, basis.points))
    return sum((predict(design, (tuples,), given) for tuples in parts), Cost())


def _largest(preset: Preset, limits: dict[str, int], devices: int) -> tuple[Preset, Program] | None:
    """The fastest design within the limits, with the engines that its lanes amount to."""
    sized = replace(preset, engines=MOST_ENGINES, budget={**preset.budget, **limits})
    try:
        design = assemble(sized, devices)
    except InputError:
        return None
    lanes = design.design.pipelines[-1].loop.arrangement.lanes
    return replace(sized, engines=-(-lanes // max(preset.lanes, 1))), design


def _show(report: Report) -> None:
    where = f" on {report['devices']} devices" if report["devices"] > 1 else ""
    show(
        f"slater, {report['architecture']}{where}: {report['integrals']:,} integrals",
        speed(report, "predicted"),
    )
    show(f"With a link of {report['bandwidth']:g} GB/s: {1e3 * report['seconds_with_link']:.3g} ms.")
    headers = ("predicted", "engines", "cycles an integral", *RESOURCES.values())
    rows = [
        (
            name,
            str(each["engines"]),
            f"{each['cycles_per_integral']:,.2f}",
            *(f"{each[key]:,}" for key in RESOURCES),
        )
        for name, each in {"as given": report, "the most that fit": report["picked"]}.items()
        if each
    ]
    show_table(
        headers,
        [*rows, ("budget", "", "", *(f"{report['budget'][key]:,}" for key in RESOURCES))],
        numeric=headers[1:],
    )
    if not report["picked"]:
        show("Not even one engine fits the budget.")
