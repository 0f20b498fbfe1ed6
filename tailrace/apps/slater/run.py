"""`tailrace run slater`."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from tailrace.apps.slater import arguments
from tailrace.apps.slater.listing import Listing, results_file
from tailrace.boards.top import BAUD
from tailrace.cli import options
from tailrace.cli.boards import PortOption, engine_name, for_port
from tailrace.cli.designs import DevicesOption, Engine, EngineOption, OutputOption, count_devices, progress
from tailrace.cli.output import check_outputs, cycles_line, show, show_json, show_table, show_written
from tailrace.cli.target import Request, design_options
from tailrace.cores.errors import InputError
from tailrace.designs.slater.accelerator import Accelerator
from tailrace.designs.slater.design import Slater, build
from tailrace.designs.slater.machine import Indices
from tailrace.designs.slater.mesh import Array, Basis
from tailrace.files import write_atomically
from tailrace.files.results import TEXT
from tailrace.golden.slater import integrals
from tailrace.running.hosts import open_hosts
from tailrace.sim import mpi

Report: TypeAlias = dict[str, Any]

# From this many points of all integrals on, an optimised simulator repays its longer build.
_LONG_RUN = 1_000_000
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
    hardware = build(**design_options(for_port(Request(formats, part, mhz, preset, settings), port, engine)))
    ranks = mpi.ranks()
    devices = count_devices(devices, ranks)
    if engine is Engine.GOLDEN and devices > 1:
        raise InputError("the golden engine has no devices to share its work; choose the engine rtl or model")
    output = None if ranks and ranks.rank else output
    limits = build(format="binary64") if engine is Engine.GOLDEN else hardware
    with selection.open(limits.machine) as (problem, listing):
        check_outputs(output, (".npy", *TEXT))
        if ranks:
            ranks.check_alike(hardware.preset, problem.basis.orbitals, radius, listing.digest, engine)
        report: Report = {"design": "slater", "engine": engine_name(engine, port), "integrals": listing.count}
        first: list[tuple[Indices, Array]] = []
        with _integrator(
            hardware, devices, problem.basis, listing, engine, (port, baud) if port else None, report
        ) as integrate:

            def batches() -> Iterator[tuple[Indices, Array]]:
                for batch in listing.batches():
                    values = integrate(batch)
                    first.append((batch[:_SHOWN].copy(), values[:_SHOWN].copy()))
                    yield batch, values

            if output is None:
                deque(batches(), maxlen=0)
            else:
                pieces = results_file(output, batches(), listing.count, with_tuples=symmetry is not None)
                write_atomically(output, pieces)
    if as_json:
        show_json(report)
    else:
        _show(report, output, *first[0])


@contextmanager
def _integrator(
    hardware: Slater,
    devices: int,
    basis: Basis,
    listing: Listing,
    engine: Engine,
    port: tuple[str, int] | None,
    report: Report,
) -> Iterator[Callable[[Indices], Array]]:
    """The engine's way from tuples to integrals. Afterwards the report has what it counted."""
    report |= dict.fromkeys(("cycles", "cycles_per_integral", "seconds"))
    with progress("integrating") as advance:
        done = 0

        def count(more: int) -> None:
            nonlocal done
            before, done = done, min(done + more, listing.count)
            if 100 * done // listing.count > 100 * before // listing.count:
                advance(done / listing.count, f"{done:,} of {listing.count:,} integrals")

        def golden(tuples: Indices) -> Array:
            values = integrals(basis.orbitals, basis.radius, tuples)
            count(len(values))
            return values

        if engine is Engine.GOLDEN:
            yield golden
            return
        ranks, long_run = mpi.ranks(), listing.count * basis.points >= _LONG_RUN
        with open_hosts(
            [hardware] * devices, simulated=engine is Engine.RTL, long_run=long_run, ranks=ranks, port=port
        ) as hosts:
            accelerator = Accelerator(hardware, basis, hosts, ranks)
            accelerator.on_progress = count
            yield accelerator
    report |= describe(hardware, devices, listing.count, accelerator.cycles)


def describe(hardware: Slater, devices: int, count: int, cycles: int | None) -> Report:
    """The hardware and its speed, for a report."""
    return {
        "architecture": hardware.preset.architecture,
        "engines": hardware.preset.sizes.engines,
        "lanes": hardware.preset.sizes.lanes or None,
        "sweeps": hardware.preset.sizes.sweeps,
        "part": hardware.part,
        "mhz": float(hardware.mhz),
        "devices": devices,
        "cycles": cycles,
        "cycles_per_integral": cycles and cycles / count,
        "seconds": cycles and cycles / hardware.mhz / 1e6,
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
