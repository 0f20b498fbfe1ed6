"""`tailrace plan jacobi`: cycles, resources and scaling, as predicted."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, TypeAlias

import numpy as np
import typer

from tailrace.apps.jacobi.files import read_grid, read_shape
from tailrace.apps.jacobi.job import Job, summary
from tailrace.apps.jacobi.run import STEPS, DevicesOption, GridArgument, StepsOption
from tailrace.cli import cluster, options
from tailrace.cli.output import cycles_line, show, show_json, show_table, working
from tailrace.cli.plan import BudgetOption, WattsOption, check_positive, read_budget
from tailrace.cli.synth import RESOURCES
from tailrace.cli.target import Request
from tailrace.cores.errors import InputError
from tailrace.cores.graph.storage import Area
from tailrace.designs.jacobi.design import sized
from tailrace.designs.jacobi.presets import configure
from tailrace.export.synthesis import measure
from tailrace.hw.programs.budget import MOST_SIZES
from tailrace.hw.programs.coprocessors.stencils.coprocessor import StencilCoprocessor
from tailrace.hw.programs.program import Program
from tailrace.netlist import to_verilog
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
    chosen = configure(
        **cluster.grid_options(Request(formats, part, mhz, preset, settings), devices, None, axes=2)
    )
    check_positive("--watts", watts)
    cable = Cable(microseconds=latency, gbps=rate)
    job = Job(chosen, read_grid(path).shape if size is None else read_shape(size), steps)
    limits = read_budget(job.program.timing.part, budget or ())
    with working("planning"):
        planner = Planner(job, cable, is_estimate=estimate)
        report = {"predicted": True, **job.describe(), **planner.predict(job)}
        report |= {
            "joules": watts and watts * report["devices"] * report["seconds"],
            "budget": limits,
            "fits": _fits(report, limits),
            "picked": planner.pick(limits),
            "scaling": planner.scaling(),
        }
    if as_json:
        show_json(report)
    else:
        _show(report)


class Planner:
    """Forecasts of one job on any sizes and devices. Unless it `is_estimate`, Yosys maps the lanes."""

    def __init__(self, job: Job, cable: Cable, *, is_estimate: bool) -> None:
        self._job, self._cable, self._is_estimate = job, cable, is_estimate

    def predict(self, job: Job) -> Report:
        """The cycles that `run` counts, and the resources of one device."""
        sizes = {"lanes": job.size.lanes, "chain": job.size.chain, "passes": -(-job.steps // job.size.chain)}
        return sizes | job.speed(job.predict(self._cable)) | self._area(job).counts()

    def pick(self, limits: Mapping[str, int]) -> Report | None:
        """The quickest that fits: what was asked for, or the compiler's choice, lengthened if possible."""
        asked, reports = self._job.preset.budget, []
        lanes, chain, dsps = self._compilers_choice(limits)
        for length in self._chains(chain):
            sizes = {"lanes": lanes, "chain": length} | ({"dsps": limits["dsps"]} if dsps else {})
            kept = {name: count for name, count in asked.items() if name != "dsps"}
            if not _fits(report := self.predict(self._with(budget=kept | sizes)), limits):
                break
            reports.append(report | {"settings": ({"dsps": 0} if "dsps" in asked else {}) | sizes})
        own = self.predict(self._job) | {"settings": {name: asked[name] for name in ("lanes", "chain")}}
        reports += [own] * _fits(own, limits)
        return min(reports, key=lambda report: (report["cycles"], report["luts"]), default=None)

    def scaling(self) -> list[Report]:
        """The cycles on each number of devices that can share the grid."""
        rows: list[Report] = []
        for mesh in sorted({*_MESHES, self._job.preset.devices}, key=math.prod):
            if (job := self._with(devices=mesh)).busy_devices == math.prod(mesh):
                rows.append(
                    {"devices": math.prod(mesh), "mesh": mesh, "cycles": job.predict(self._cable).cycles}
                )
        return [row | {"speedup": rows[0]["cycles"] / row["cycles"]} for row in rows]

    def _with(self, **changes: Any) -> Job:
        return Job(replace(self._job.preset, **changes), self._job.shape, self._job.steps)

    def _area(self, job: Job) -> Area:
        area, stencil = job.program.area, _stencil(job.program)
        assert stencil
        lanes = Counter(stage.twin for step in stencil.steps for stage in step.stages)
        for lane, count in {} if self._is_estimate else lanes.items():
            used = measure(to_verilog(lane.alone(), "lane"), job.program.timing.part)
            error = Area(**{name: getattr(used, name) for name in RESOURCES}) + lane.area * -1
            area += error * (count * job.size.lanes)
        return area

    def _compilers_choice(self, limits: Mapping[str, int]) -> tuple[int, int, bool]:
        """The lanes and the chain that `tr.program` takes for that budget, and whether they need DSPs."""
        job = self._job
        try:
            stencil = _stencil(sized(replace(job.preset, budget=limits), np.zeros(job.shape), job.steps))
        except InputError:  # the budget is too small
            stencil = None
        return (stencil.size.lanes, stencil.size.chain, stencil.spends_dsps) if stencil else (1, 1, False)

    def _chains(self, chain: int) -> Iterator[int]:
        """From that one on, each that is the shortest for its number of passes."""
        steps = max(self._job.steps, 1)
        while chain <= MOST_SIZES["chain"]:
            yield chain
            if chain >= steps:
                return
            chain = math.ceil(steps / (math.ceil(steps / chain) - 1))


def _stencil(program: Program) -> StencilCoprocessor | None:
    return next((each for each in program.design.coprocessors if isinstance(each, StencilCoprocessor)), None)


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
    settings = (
        " ".join(f"--set {name}={count}" for name, count in picked["settings"].items()) if picked else ""
    )
    show(f"Picked: {settings}" if picked else "Not even one lane fits the budget; raise it.")
    headers = ("devices", "cycles", "speed-up")
    scaling = (
        (str(row["devices"]), f"{row['cycles']:,}", f"{row['speedup']:.1f}") for row in report["scaling"]
    )
    show_table(headers, scaling, numeric=headers)
    show("These are predictions; `run` and `synth` measure. The clock is assumed.")
