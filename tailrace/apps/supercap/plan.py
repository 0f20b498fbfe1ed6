"""`tailrace plan supercap`: the paper's performance model."""

from collections.abc import Mapping
from dataclasses import dataclass

from tailrace.apps.supercap.design import read_or_make
from tailrace.apps.supercap.forecast import Report, predict_run, quickest, resources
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
from tailrace.designs.supercap.bitstream import Bitstream
from tailrace.designs.supercap.presets import configure
from tailrace.designs.supercap.scaling import Bitstreams, Trend, balance
from tailrace.hw.hardware.settings import MOST_DEVICES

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
        asked = Bitstream(configured) if configured.solver == "device" else bitstreams.together
        assigned = (
            bitstreams.assign(devices, specialised=specialise) if devices > 1 or specialise else [asked]
        )
        hardware = asked.program
        report = {
            "design": "supercap",
            "predicted": True,
            "atoms": system.atoms,
            "architecture": configured.architecture,
            "part": hardware.part,
            "mhz": float(hardware.mhz),
            **predict_run(system, assigned),
            "budget": limits,
        }
        picked = quickest(system, asked, bitstreams.trends_together, limits)
        machine = Cluster(hardware.mhz, bandwidth, watts)
        report |= {
            "fits": all(report[name] <= limit for name, limit in limits.items()),
            **machine.step(devices, report["cycles_per_step"], report["bytes_per_product"]),
            "picked": picked and predict_run(system, [picked]),
            "bandwidth": bandwidth,
            "watts": watts,
            "specialised": {kernel: resources(each) for kernel, each in bitstreams.alone.items()},
            "scaling": scaling(bitstreams, machine),
        }
    if as_json:
        show_json(report)
    else:
        _show(report)


@dataclass(frozen=True)
class Cluster:
    """Boards of `watts` each, behind one link of `bandwidth` GB/s."""

    mhz: float
    bandwidth: float
    watts: float | None

    def step(self, devices: int, cycles: int, size: int) -> Report:
        """The link's time adds to the lanes': they wait for the vector, and the host for their sums."""
        seconds = cycles / self.mhz / 1e6 + size / self.bandwidth / 1e9
        return {"seconds_per_step": seconds, "joules_per_step": self.watts and self.watts * devices * seconds}


def scaling(bitstreams: Bitstreams, machine: Cluster) -> list[Report]:
    """For each number of devices, a step of the host's solver on identical or specialised bitstreams."""

    def way(devices: int, trends: Mapping[str, Trend], counts: Mapping[str, int]) -> Report:
        cycles = max(trends[kernel].cycles(count) for kernel, count in counts.items())
        size = sum(trends[kernel].bytes(count) for kernel, count in counts.items())
        return {"assignment": counts, "cycles_per_product": cycles, **machine.step(devices, cycles, size)}

    rows: list[Report] = []
    for devices in range(1, MOST_DEVICES + 1):
        trends, counts = bitstreams.trends_together, balance(bitstreams.trends_alone, devices)
        ways = {"together": way(devices, trends, dict.fromkeys(trends, devices))}
        if counts:
            ways["specialised"] = way(devices, bitstreams.trends_alone, counts)
        best = min(ways, key=lambda name: ways[name]["seconds_per_step"])
        speedup = (rows[0] if rows else ways[best])["seconds_per_step"] / ways[best]["seconds_per_step"]
        rows.append(
            {"devices": devices, "best": best, "speedup": speedup, **ways[best], "specialised": None, **ways}
        )
    return rows


def _show(report: Report) -> None:
    where = f"{report['devices']} × " * (report["devices"] > 1) + report["part"]
    show(f"supercap, predicted for {report['atoms']:,} electrode atoms on {where} at {report['mhz']:g} MHz")
    keys = {"devices": "devices", "lanes": "lanes", "pairs": "pairs"}
    keys |= {"cycles": "cycles, first product", "cycles_per_product": "later products"}
    rows = [(name, *(f"{kernel[key]:,}" for key in keys)) for name, kernel in report["kernels"].items()]
    rows.append(("at once", "", "", "", f"{report['cycles']:,}", f"{report['cycles_per_product']:,}"))
    show_table(("kernel", *keys.values()), rows, numeric=keys.values())
    energy = f" and {report['joules_per_step']:.3g} J" if report["watts"] else ""
    where = (
        "all on the device"
        if report["solver"] == "device"
        else f"with a link of {report['bandwidth']:g} GB/s"
    )
    show(f"A step takes {_milliseconds(report)} ms{energy}, {where}.")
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
    best = min(report["scaling"], key=lambda row: row["seconds_per_step"])["devices"]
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
        if row["devices"] in (*_SHOWN, best)
    ]
    show_table(headers, rows, numeric=headers)
    way = "specialised" if report["scaling"][best - 1]["best"] == "specialised" else "with all kernels"
    show(f"With the solver on the host, a step is quickest on {best} device{'s' * (best > 1)}, {way}.")


def _excess(bitstream: Report, budget: Mapping[str, int]) -> str:
    return ", ".join(heading for key, heading in RESOURCES.items() if bitstream[key] > budget[key])


def _joined(counts: Mapping[str, int]) -> str:
    return " + ".join(map(str, counts.values()))


def _milliseconds(step: Report) -> str:
    return f"{1e3 * step['seconds_per_step']:.4g}"
