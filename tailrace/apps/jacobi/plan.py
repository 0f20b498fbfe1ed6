"""`tailrace plan jacobi`: cycles, resources and scaling, as predicted."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, TypeAlias

import typer

from tailrace.apps.jacobi.files import read_grid, read_shape
from tailrace.apps.jacobi.run import (
    STEPS,
    DevicesOption,
    GridArgument,
    StepsOption,
    describe,
    speed,
    summary,
)
from tailrace.cli import cluster, options
from tailrace.cli.output import cycles_line, show, show_json, show_table, working
from tailrace.cli.plan import BudgetOption, WattsOption, check_positive, read_budget
from tailrace.cli.synth import RESOURCES
from tailrace.cli.target import Request
from tailrace.cores.errors import InputError
from tailrace.cores.graph.storage import Area
from tailrace.designs.jacobi.design import Jacobi
from tailrace.designs.jacobi.presets import configure
from tailrace.export import build
from tailrace.export.synthesis import measure
from tailrace.hw.patterns.stencil import forecast
from tailrace.hw.patterns.stencil.engine import MOST_CHAIN, MOST_LANES, Sizes
from tailrace.netlist import Verilog
from tailrace.sim.cable import Cable

Report: TypeAlias = dict[str, Any]

_MESHES = ((1, 1), (2, 1), (2, 2), (3, 3), (4, 4), (5, 5), (6, 6), (8, 8))


def command(
    path: GridArgument = None,
    size: Annotated[
        str | None,
        typer.Option("--size", metavar="ROWSxCOLUMNS", help="The grid's shape, in place of a file."),
    ] = None,
    steps: StepsOption = STEPS,
    devices: DevicesOption = None,
    latency: cluster.LatencyOption = Cable.microseconds,
    rate: cluster.RateOption = Cable.gbps,
    budget: BudgetOption = None,
    watts: WattsOption = None,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Estimate a lane's area too. By default Yosys maps one.")
    ] = False,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Predict the cycles and resources of a run, the best lanes and chain for a budget, and the scaling."""
    if path and size:
        raise InputError("give either a grid or its --size")
    hardware = Jacobi(
        configure(
            **cluster.grid_options(Request(formats, part, mhz, preset, settings), devices, None, axes=2)
        )
    )
    limits = read_budget(hardware.timing.part, budget or ())
    check_positive("--watts", watts)
    shape = read_grid(path).shape if size is None else read_shape(size)
    cable = Cable(microseconds=latency, gbps=rate)
    hardware.tiling(shape, steps)  # a job that is refused need not wait for Yosys
    with working("planning"):
        planner = Planner(shape, steps, cable, forecast.lane_area(hardware) if estimate else _lane(hardware))
        report = {"predicted": True, **describe(hardware, shape, steps), **planner.predict(hardware)}
        report |= {
            "joules": watts and watts * report["devices"] * report["seconds"],
            "budget": limits,
            "fits": _fits(report, limits),
            "picked": planner.pick(hardware, limits),
            "scaling": planner.scaling(hardware),
        }
    if as_json:
        show_json(report)
    else:
        _show(report)


def _lane(hardware: Jacobi) -> Area:
    """The lanes are most of the chip, and Yosys needs only seconds for one."""
    least = Jacobi(replace(hardware.preset, sizes=Sizes(lanes=1, chain=1), devices=None))
    lane = next(module for module in build(least).verilog.shared if not module.children)
    used = measure(Verilog((lane,)), hardware.timing.part)
    return Area(**{name: getattr(used, name) for name in RESOURCES})


class Planner:
    """Forecasts cycles and resources of one job on any engine, given the area of one lane."""

    def __init__(self, shape: tuple[int, ...], steps: int, cable: Cable, lane: Area) -> None:
        self._shape, self._steps, self._cable, self._lane = shape, steps, cable, lane

    def predict(self, hardware: Jacobi) -> Report:
        """A forecast of the cycles that `run` counts, and of the resources of one device."""
        tiling, cable, mhz = hardware.tiling(self._shape, self._steps), self._cable, hardware.mhz
        cycles = forecast.cycles(tiling, latency=cable.cycles(mhz), rate=cable.words_a_cycle(mhz))
        return {
            "lanes": hardware.lanes,
            "chain": hardware.chain,
            "passes": tiling.passes,
            **speed(hardware, describe(hardware, self._shape, self._steps)["updates"], cycles),
            **forecast.area(hardware, self._lane).counts(),
        }

    def pick(self, hardware: Jacobi, limits: Mapping[str, int]) -> Report | None:
        """The quickest that fits. Only the shortest chain for each number of passes can be."""
        chains = range(1, min(max(self._steps, 1), MOST_CHAIN) + 1)
        useful = [
            k for k in chains if k == 1 or math.ceil(self._steps / k) < math.ceil(self._steps / (k - 1))
        ]
        fitting = []
        for lanes in range(1, MOST_LANES + 1):
            with suppress(InputError):  # the memory is too narrow for the lanes, or the width for the chain
                for chain in useful:
                    sizes = replace(hardware.preset.sizes, lanes=lanes, chain=chain)
                    if not _fits(
                        report := self.predict(Jacobi(replace(hardware.preset, sizes=sizes))), limits
                    ):
                        break
                    fitting.append(report)
        return min(fitting, key=lambda report: (report["cycles"], report["luts"]), default=None)

    def scaling(self, hardware: Jacobi) -> list[Report]:
        """A forecast of the job on each mesh of devices over which the grid can be divided."""
        rows = []
        for mesh in sorted({*_MESHES, hardware.devices}, key=math.prod):
            with suppress(InputError):
                cycles = self.predict(Jacobi(replace(hardware.preset, devices=mesh)))["cycles"]
                rows.append({"devices": math.prod(mesh), "mesh": mesh, "cycles": cycles})
        return [row | {"speedup": rows[0]["cycles"] / row["cycles"]} for row in rows]


def _fits(used: Report, limits: Mapping[str, int]) -> bool:
    return all(used[name] <= limit for name, limit in limits.items())


def _show(report: Report) -> None:
    rate = f"{report['updates_per_cycle']:,.2f} updates a cycle"
    show(f"jacobi: {summary(report)}", cycles_line(report, "predicted", rate))
    picked, headings = report["picked"], {key: key for key in ("lanes", "chain", "cycles")} | RESOURCES
    bitstreams = {"as asked": report, "picked": picked, "budget": report["budget"]}
    rows = (
        (name, *(f"{each[key]:,}" if key in each else "" for key in headings))
        for name, each in bitstreams.items()
        if each
    )
    show_table(("bitstream", *headings.values()), rows, numeric=headings.values())
    if not report["fits"]:
        show("As asked, it is over the budget.")
    show(
        f"Picked: --set lanes={picked['lanes']} --set chain={picked['chain']}"
        if picked
        else "Not even one lane fits the budget; raise it."
    )
    headers = ("devices", "cycles", "speed-up")
    scaling = (
        ("{}x{}".format(*row["mesh"]), f"{row['cycles']:,}", f"{row['speedup']:.1f}")
        for row in report["scaling"]
    )
    show_table(headers, scaling, numeric=headers)
    show("These are predictions; `run` and `synth` measure. The clock is assumed.")
