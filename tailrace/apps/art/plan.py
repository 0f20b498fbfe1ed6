"""`tailrace plan art`."""

from dataclasses import replace

from tailrace.apps.art.files import read_medium
from tailrace.apps.art.run import (
    DevicesOption,
    MediumArgument,
    NsideOption,
    Report,
    describe,
    speed,
    speed_line,
    summary,
)
from tailrace.cli import cluster, options
from tailrace.cli.output import show, show_json, show_table, working
from tailrace.cli.plan import BudgetOption, WattsOption, check_positive, read_budget
from tailrace.cli.synth import RESOURCES
from tailrace.cli.target import Request
from tailrace.cores.errors import InputError
from tailrace.designs.art import rays
from tailrace.designs.art.design import program_for
from tailrace.designs.art.presets import configure
from tailrace.designs.art.resolution import nside_for
from tailrace.hw.hardware import timing_for
from tailrace.running.designs import predict
from tailrace.sim.cable import Cable


def command(
    path: MediumArgument = None,
    nside: NsideOption = None,
    devices: DevicesOption = None,
    latency: cluster.LatencyOption = Cable.microseconds,
    budget: BudgetOption = None,
    watts: WattsOption = None,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Predict the cycles and resources of the diffuse field, with each number of lanes."""
    chosen = configure(
        **cluster.grid_options(Request(formats, part, mhz, preset, settings), devices, None, axes=3)
    )
    timing, cable = timing_for(chosen.part, chosen.mhz), Cable(microseconds=latency)
    limits = read_budget(timing.part, budget or ())
    check_positive("--watts", watts)
    medium = read_medium(path)
    job = describe(chosen, medium, rays.directions(nside := nside_for(medium, nside)))

    def sized(lanes: int) -> Report:
        design = program_for(replace(chosen, sizes=replace(chosen.sizes, lanes=lanes)), cable)
        # A medium that does not glow takes one sweep for each frequency, as most do.
        cost = predict(design, (medium.kappa, 0 * medium.kappa), {"nside": nside})
        report = {"lanes": lanes, **speed(job, cost), **design.area.counts()}
        joules = watts and watts * job["devices"] * report["seconds"]
        return report | {"joules": joules, "fits": all(report[name] <= most for name, most in limits.items())}

    choices = {}
    with working("planning"):
        for lanes in (1 << k for k in range(chosen.sizes.block.bit_length())):
            try:
                choices[lanes] = sized(lanes)
            except InputError:
                if lanes <= chosen.sizes.lanes:
                    raise
                break  # the part itself holds no more
    picked = min(
        (each for each in choices.values() if each["fits"]), key=lambda each: each["cycles"], default=None
    )
    report = {**job, "predicted": True, **choices[chosen.sizes.lanes], "budget": limits, "watts": watts}
    report |= {"picked": picked, "choices": list(choices.values())}
    if as_json:
        show_json(report)
    else:
        _show(report)


def _show(report: Report) -> None:
    show(f"art: {summary(report)}", speed_line(report, "predicted"))
    headers = ("predicted", "lanes an element", "steps a cycle", *RESOURCES.values())
    rows = [
        (
            "the quickest that fits" if each is report["picked"] else "" if each["fits"] else "too large",
            str(each["lanes"]),
            f"{each['steps_per_cycle']:,.1f}",
            *(f"{each[key]:,}" for key in RESOURCES),
        )
        for each in report["choices"]
    ]
    budget = ("budget", "", "", *(f"{report['budget'][key]:,}" for key in RESOURCES))
    show_table(headers, [*rows, budget], numeric=headers[1:])
