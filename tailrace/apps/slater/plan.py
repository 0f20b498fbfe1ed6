"""`tailrace plan slater`: the host program runs in full, on devices that only estimate the cycles."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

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
from tailrace.designs.slater.accelerator import Accelerator
from tailrace.designs.slater.design import Slater, build
from tailrace.designs.slater.mesh import Basis
from tailrace.designs.slater.presets import MOST_ENGINES
from tailrace.designs.slater.resources import ResourceModel
from tailrace.hw.fabric.packing import Words
from tailrace.hw.hardware import Job
from tailrace.sim.host import TimedHost


class EstimatingHost(TimedHost):
    """Answers every job with zeros. It also counts the `bytes` that cross the host's link."""

    def __init__(self, hardware: Slater, basis: Basis) -> None:
        super().__init__(hardware)
        self._slater, self._padding = hardware, hardware.machine.padding(basis.points)
        self.bytes = 0

    def start(self, engine: str, job: Job) -> None:
        gears = self._slater.gear_in, self._slater.gear_out
        commands = self._slater.commands_of(job)
        self.cycles += self._slater.machine.cycles(self._padding, commands, *(gear.beats for gear in gears))
        self.bytes += job.words.size + job.replies * gears[1].beat_bytes

    def wait(self, running: Mapping[str, Job]) -> dict[str, Words]:
        size = self._slater.gear_out.beat_bytes
        return {engine: np.zeros((job.replies, size), np.uint8) for engine, job in running.items()}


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
    hardware = build(**design_options(Request(formats, part, mhz, preset, settings)))
    count, limits = count_devices(devices), read_budget(hardware.timing.part, budget or ())
    check_positive("--bandwidth", bandwidth)
    check_positive("--watts", watts)
    resources = ResourceModel(hardware.machine)

    def fits(engines: int) -> bool:
        return all(resources(engines).counts()[name] <= most for name, most in limits.items())

    with selection.open(hardware.machine) as (problem, listing), working("planning"):

        def predict(engines: int) -> Report:
            sized = Slater(replace(hardware.preset, sizes=replace(hardware.preset.sizes, engines=engines)))
            cycles, size = forecast(sized, count, problem.basis, listing)
            report = describe(sized, count, listing.count, cycles) | resources(engines).counts()
            # Commands and replies flow while the engines work, so the slower of the two decides.
            seconds = max(report["seconds"], size / bandwidth / 1e9)
            return report | {
                "bytes": size,
                "seconds_with_link": seconds,
                "joules": watts and watts * count * seconds,
            }

        own, most = hardware.preset.sizes.engines, sum(map(fits, range(1, MOST_ENGINES + 1)))
        given = predict(own)
        picked = given if most == own else predict(most) if most else None
        report = {"design": "slater", "predicted": True, "integrals": listing.count, **given}
        report |= {
            "budget": limits,
            "fits": fits(own),
            "bandwidth": bandwidth,
            "watts": watts,
            "picked": picked,
        }
    if as_json:
        show_json(report)
    else:
        _show(report)


def forecast(hardware: Slater, devices: int, basis: Basis, listing: Listing) -> tuple[int, int]:
    """The cycles that `run` would count, and the bytes on the host's link."""
    hosts = {number: EstimatingHost(hardware, basis) for number in range(devices)}
    accelerator = Accelerator(hardware, basis, hosts)
    for batch in listing.batches():
        accelerator(batch)
    assert accelerator.cycles is not None
    return accelerator.cycles, sum(host.bytes for host in hosts.values())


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
