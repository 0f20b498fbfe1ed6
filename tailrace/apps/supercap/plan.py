"""`tailrace plan supercap`: the paper's performance model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tailrace.apps.supercap.design import read_or_make
from tailrace.apps.supercap.run import FolderArgument, SpecialiseOption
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
from tailrace.cores.parts import parse_part
from tailrace.designs.supercap.assignment import Bitstreams, balance
from tailrace.designs.supercap.forecast import Forecast, Trend
from tailrace.designs.supercap.presets import configure
from tailrace.designs.supercap.sizing import size
from tailrace.hw.hardware.settings import MOST_DEVICES

Report = dict[str, Any]

_SHOWN = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)


def command(
    folder: FolderArgument = None,
    devices: DevicesOption = None,
    specialise: SpecialiseOption = False,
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
    """Predict the cycles and resources of a product, the best lanes for a budget, and the scaling."""
    configured = configure(**design_options(Request(formats, part, mhz, preset, settings)))
    devices, limits = count_devices(devices), read_budget(parse_part(configured.part), budget or ())
    check_positive("--bandwidth", bandwidth)
    check_positive("--watts", watts)
    system = read_or_make(folder)
    with working("planning"):
        bitstreams = Bitstreams(system, configured)
        hardware = bitstreams.together.hardware
        groups = bitstreams.specialise(devices) if specialise else []
        report = {
            "design": "supercap",
            "predicted": True,
            "atoms": system.atoms,
            "architecture": configured.architecture,
            "part": hardware.part,
            "mhz": float(hardware.mhz),
            **predict(groups or [(bitstreams.together, devices)]),
            "budget": limits,
        }
        picked = size(system, bitstreams.together, limits)
        machine = Machine(hardware.mhz, bandwidth, watts)
        report |= {
            "fits": all(report[name] <= limit for name, limit in limits.items()),
            **machine.step(devices, report["cycles_per_product"], report["bytes_per_product"]),
            "picked": picked and predict([(picked, 1)]),
            "bandwidth": bandwidth,
            "watts": watts,
            "specialised": {kernel: _bitstream(each) for kernel, each in bitstreams.alone.items()},
            "scaling": scaling(bitstreams, machine),
        }
    if as_json:
        show_json(report)
    else:
        _show(report)


def predict(groups: Sequence[tuple[Forecast, int]]) -> Report:
    """A forecast of `run` for (bitstream, number of devices) groups, with the fullest device's resources."""
    report: Report = {"devices": sum(count for _, count in groups), "lanes": {}, "kernels": {}}
    everyone = []
    for forecast, count in groups:
        everyone += (own := forecast.shared(count))
        bitstream = _bitstream(forecast)
        report["lanes"] |= bitstream["lanes"]
        report |= {name: max(report.get(name, 0), bitstream[name]) for name in RESOURCES}
        for kernel, lanes in bitstream["lanes"].items():
            report["kernels"][kernel] = {
                "lanes": lanes,
                "devices": count,
                "pairs": sum(device.first[kernel].pairs for device in own),
                "cycles": max(device.first[kernel].cycles for device in own),
                "cycles_per_product": max(device.later[kernel].cycles for device in own),
            }
    return report | {
        "cycles": max(count.ended for device in everyone for count in device.first.values()),
        "cycles_per_product": max(count.ended for device in everyone for count in device.later.values()),
        "bytes_per_product": sum(count.bytes for device in everyone for count in device.later.values()),
    }


@dataclass(frozen=True)
class Machine:
    """Boards of `watts` each, behind one link of `bandwidth` GB/s."""

    mhz: float
    bandwidth: float
    watts: float | None

    def step(self, devices: int, cycles: int, size: int) -> Report:
        """The link's time adds to the lanes': they wait for the vector, and the host for their sums."""
        seconds = cycles / self.mhz / 1e6 + size / self.bandwidth / 1e9
        return {"seconds_per_step": seconds, "joules_per_step": self.watts and self.watts * devices * seconds}


def scaling(bitstreams: Bitstreams, machine: Machine) -> list[Report]:
    """For each number of devices, a solver step with identical and with specialised bitstreams."""

    def way(devices: int, trends: Mapping[str, Trend], counts: Mapping[str, int]) -> Report:
        cycles = max(trends[kernel].cycles(count) for kernel, count in counts.items())
        size = sum(trends[kernel].bytes(count) for kernel, count in counts.items())
        return {"assignment": counts, "cycles_per_product": cycles, **machine.step(devices, cycles, size)}

    rows: list[Report] = []
    for devices in range(1, MOST_DEVICES + 1):
        trends, counts = bitstreams.together.trends, balance(bitstreams.trends_alone, devices)
        ways = {"together": way(devices, trends, dict.fromkeys(trends, devices))}
        if counts:
            ways["specialised"] = way(devices, bitstreams.trends_alone, counts)
        best = min(ways, key=lambda name: ways[name]["seconds_per_step"])
        speedup = (rows[0] if rows else ways[best])["seconds_per_step"] / ways[best]["seconds_per_step"]
        rows.append(
            {"devices": devices, "best": best, "speedup": speedup, **ways[best], "specialised": None, **ways}
        )
    return rows


def _bitstream(forecast: Forecast) -> Report:
    lanes = forecast.hardware.preset.lanes
    return {"lanes": dict(lanes), **forecast.resources(lanes).counts()}


def _show(report: Report) -> None:
    where = f"{report['devices']} × " * (report["devices"] > 1) + report["part"]
    show(f"supercap, predicted for {report['atoms']:,} electrode atoms on {where} at {report['mhz']:g} MHz")
    keys = {"devices": "devices", "lanes": "lanes", "pairs": "pairs"}
    keys |= {"cycles": "cycles, first product", "cycles_per_product": "later products"}
    rows = [(name, *(f"{kernel[key]:,}" for key in keys)) for name, kernel in report["kernels"].items()]
    rows.append(("at once", "", "", "", f"{report['cycles']:,}", f"{report['cycles_per_product']:,}"))
    show_table(("kernel", *keys.values()), rows, numeric=keys.values())
    energy = f" and {report['joules_per_step']:.3g} J" if report["watts"] else ""
    show(f"A step takes {_milliseconds(report)} ms{energy}, with a link of {report['bandwidth']:g} GB/s.")
    _show_bitstreams(report)
    _show_scaling(report)
    show("These are predictions; `run` and `synth` measure. The clock is assumed.")


def _show_bitstreams(report: Report) -> None:
    picked, budget = report["picked"], report["budget"]
    bitstreams = {"as asked": report, **{f"{k} alone": each for k, each in report["specialised"].items()}}
    bitstreams |= {"picked": picked} if picked else {}
    rows = [
        (name, _joined(each["lanes"]), *(f"{each[key]:,}" for key in RESOURCES), _excess(each, budget))
        for name, each in bitstreams.items()
    ]
    rows.append(("budget", "", *(f"{budget[key]:,}" for key in RESOURCES), ""))
    show_table(("bitstream", "lanes", *RESOURCES.values(), "too many"), rows, numeric=RESOURCES.values())
    if picked:
        settings = " ".join(f"--set {kernel}_lanes={count}" for kernel, count in picked["lanes"].items())
        show(f"Picked: {settings}, for {picked['cycles_per_product']:,} cycles a product on one device.")
    else:
        show("Not even one lane a kernel fits the budget; raise it, or lower capacity and runs with --set.")


def _show_scaling(report: Report) -> None:
    quickest = min(report["scaling"], key=lambda row: row["seconds_per_step"])["devices"]
    headers = ["devices", "all kernels, ms", "specialised, ms", "balance", "speed-up"]
    headers += ["J a step"] * bool(report["watts"])
    rows = [
        (
            f"{row['devices']}",
            _milliseconds(row["together"]),
            _milliseconds(row["specialised"]) if row["specialised"] else "",
            _joined(row["specialised"]["assignment"]) if row["specialised"] else "",
            f"{row['speedup']:.1f}",
            f"{row['joules_per_step'] or 0:.3g}",
        )[: len(headers)]
        for row in report["scaling"]
        if row["devices"] in (*_SHOWN, quickest)
    ]
    show_table(headers, rows, numeric=headers)
    way = "specialised" if report["scaling"][quickest - 1]["best"] == "specialised" else "with all kernels"
    show(f"A step is quickest on {quickest} device{'s' * (quickest > 1)}, {way}.")


def _excess(bitstream: Report, budget: Mapping[str, int]) -> str:
    return ", ".join(heading for key, heading in RESOURCES.items() if bitstream[key] > budget[key])


def _joined(counts: Mapping[str, int]) -> str:
    return " + ".join(map(str, counts.values()))


def _milliseconds(step: Report) -> str:
    return f"{1e3 * step['seconds_per_step']:.4g}"
