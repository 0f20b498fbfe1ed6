"""`tailrace run slater`."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tailrace.apps.slater import arguments
from tailrace.apps.slater.listing import results_file
from tailrace.boards.top import BAUD
from tailrace.cli import options
from tailrace.cli.boards import PortOption, engine_name, for_port
from tailrace.cli.designs import DevicesOption, Engine, EngineOption, OutputOption, count_devices, progress
from tailrace.cli.output import check_outputs, cycles_line, show, show_json, show_table, show_written
from tailrace.cli.target import Request, design_options
from tailrace.cores.errors import InputError
from tailrace.cores.formats import parse_format
from tailrace.designs.slater.design import assemble
from tailrace.designs.slater.host import runs
from tailrace.designs.slater.mesh import Array, Basis, Indices
from tailrace.designs.slater.presets import Preset, configure
from tailrace.files import write_atomically
from tailrace.files.results import TEXT
from tailrace.golden.slater import integrals
from tailrace.hw.programs.program import Program
from tailrace.running.designs import Cost, execute
from tailrace.sim import mpi

Report: TypeAlias = dict[str, Any]

_SHOWN = 10


def command(
    orbitals: arguments.OrbitalsOption = None,
    tuples: arguments.TuplesOption = None,
    radius: arguments.RadiusOption = None,
    has_mesh: arguments.MeshOption = None,
    angular: arguments.AngularOption = None,
    symmetry: arguments.SymmetryOption = None,
    limit: arguments.LimitOption = None,
    output: OutputOption = None,
    engine: EngineOption = Engine.RTL,
    devices: DevicesOption = None,
    port: PortOption = None,
    baud: options.BaudOption = BAUD,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Compute two-electron Slater integrals. The result has a row for each tuple, as text or .npy."""
    selection = arguments.Selection(orbitals, tuples, radius, angular, symmetry, limit, has_mesh)
    chosen = configure(
        **design_options(for_port(Request(formats, part, mhz, preset, settings), port, engine))
    )
    ranks = mpi.ranks()
    devices = count_devices(devices, ranks)
    if engine is Engine.GOLDEN and devices > 1:
        raise InputError("the golden engine has no devices to share its work; choose the engine rtl or model")
    if port and devices > 1:
        raise InputError("--port drives one board; leave out --devices")
    output = None if ranks and ranks.rank else output
    with selection.open(parse_format("binary64") if engine is Engine.GOLDEN else chosen.format) as (
        problem,
        listing,
    ):
        check_outputs(output, (".npy", *TEXT))
        basis = problem.basis
        if ranks:
            ranks.check_alike(chosen, basis.orbitals, radius, listing.digest, engine)
        first: list[tuple[Indices, Array]] = []
        with progress("integrating") as advance:
            how: Any = {"engine": engine.value, "port": port, "baud": baud}
            hardware = (
                None if engine is Engine.GOLDEN else Runs(chosen, assemble(chosen, devices), basis, how)
            )

            def batches() -> Iterator[tuple[Indices, Array]]:
                done = 0
                for batch in listing.batches():
                    values = hardware(batch) if hardware else integrals(basis.orbitals, basis.radius, batch)
                    done += len(batch)
                    advance(done / listing.count, f"{done:,} of {listing.count:,} integrals")
                    first.append((batch[:_SHOWN].copy(), values[:_SHOWN].copy()))
                    yield batch, values

            if output is None:
                deque(batches(), maxlen=0)
            else:
                pieces = results_file(output, batches(), listing.count, with_tuples=symmetry is not None)
                write_atomically(output, pieces)
    report: Report = {"design": "slater", "engine": engine_name(engine, port), "integrals": listing.count}
    report |= dict.fromkeys(("cycles", "cycles_per_integral", "seconds"))
    if hardware:
        report |= describe(chosen, hardware.design, listing.count, hardware.cost)
    if as_json:
        show_json(report)
    else:
        _show(report, output, *first[0])


@dataclass
class Runs:
    """Integrates batches of checked tuples on the design's devices, and adds up their `cost`."""

    preset: Preset
    design: Program
    basis: Basis
    how: dict[str, Any]  # the options of `execute`
    cost: Cost = field(default_factory=Cost)

    def __call__(self, tuples: Indices) -> Array:
        values, given = np.empty(len(tuples)), {"orbitals": self.basis.orbitals, "radius": self.basis.radius}
        for own in runs(self.preset, tuples, self.basis.points):
            values[own], cost = execute(self.design, (tuples[own],), given, **self.how)
            self.cost += cost
        return values


def describe(preset: Preset, design: Program, count: int, cost: Cost) -> Report:
    """The hardware and its speed, for a report."""
    return {
        "architecture": preset.architecture,
        "engines": preset.engines,
        "lanes": preset.lanes or None,
        "sweeps": preset.sweeps,
        "devices": design.devices,
        **cost.report(design),
        "cycles_per_integral": cost.cycles and cost.cycles / count,
    }


def speed(report: Report, kind: str) -> str:
    """A line about the cycles, which are of that kind."""
    return cycles_line(report, kind, f"{report['cycles_per_integral']:,.2f} an integral")


def _show(report: Report, output: Path | None, tuples: Indices, values: Array) -> None:
    how = f", {report['architecture']}" if "architecture" in report else ""
    where = f" on {report['devices']} devices" if report.get("devices", 1) > 1 else ""
    show(f"slater, engine {report['engine']}{how}{where}: {report['integrals']:,} integrals")
    if output is None:
        headers = ("i1", "i2", "i3", "i4", "lambda", "R")
        rows = [(*map(str, row), f"{value:+.9e}") for row, value in zip(tuples, values, strict=True)]
        show_table(headers, rows, numeric=headers)
    if report["cycles"] is not None:
        show(speed(report, "simulated"))
    show_written(output)
