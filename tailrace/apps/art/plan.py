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
from tailrace.designs.art.design import Art, build
from tailrace.designs.art.forecast import forecast
from tailrace.designs.art.resolution import directions_for
from tailrace.designs.art.resources import ResourceModel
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
    hardware = build(
        **cluster.grid_options(Request(formats, part, mhz, preset, settings), devices, None, axes=3)
    )
    limits, cable = read_budget(hardware.timing.part, budget or ()), Cable(microseconds=latency)
    check_positive("--watts", watts)
    vectors = directions_for(medium := read_medium(path), nside)
    job = describe(hardware, medium, vectors)

    def predict(lanes: int) -> Report:
        sized = Art(replace(hardware.preset, sizes=replace(hardware.sizes, lanes=lanes)))
        cycles = medium.frequencies * forecast(sized, medium.shape[:3], vectors, cable)
        report = {"lanes": lanes, **speed(sized, job["ray_steps"], cycles), **resources(sized.sizes).counts()}
        joules = watts and watts * job["devices"] * report["seconds"]
        return report | {"joules": joules, "fits": all(report[name] <= most for name, most in limits.items())}

    with working("planning"):
        resources = ResourceModel(hardware.kernels, hardware.timing.family, hardware.preset.devices)
        choices = {1 << k: predict(1 << k) for k in range(hardware.sizes.block.bit_length())}
    picked = min(
        (each for each in choices.values() if each["fits"]), key=lambda each: each["cycles"], default=None
    )
    report = {**job, "predicted": True, **choices[hardware.sizes.lanes], "budget": limits, "watts": watts}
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
