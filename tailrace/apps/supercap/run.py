"""`tailrace run supercap`."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import numpy as np
import typer

from tailrace.apps.supercap.charges import read_charges, to_file
from tailrace.apps.supercap.design import read_or_make
from tailrace.apps.supercap.devices import Machine, Meter
from tailrace.boards.top import BAUD
from tailrace.cli import options
from tailrace.cli.boards import PortOption, engine_name, for_port
from tailrace.cli.designs import DevicesOption, Engine, EngineOption, OutputOption, count_devices, progress
from tailrace.cli.output import (
    check_outputs,
    cycles_line,
    host_line,
    show,
    show_json,
    show_table,
    show_written,
)
from tailrace.cli.target import Request, design_options
from tailrace.cores.errors import InputError
from tailrace.designs.supercap.bitstream import Bitstream
from tailrace.designs.supercap.electrodes import Electrodes, HostSolver, Solution, solve_frames
from tailrace.designs.supercap.presets import configure
from tailrace.designs.supercap.reference import GoldenOperator
from tailrace.designs.supercap.scaling import Bitstreams
from tailrace.designs.supercap.system import Array, System, check_frames
from tailrace.files import write_atomically
from tailrace.files.results import NUMPY, TEXT
from tailrace.sim import mpi

# A solver for a system's electrodes, which calls that function after each product if it can.
MakeSolver: TypeAlias = Callable[[System, Callable[[], None]], Electrodes]

FolderArgument: TypeAlias = Annotated[
    Path | None,
    typer.Argument(
        metavar="[FOLDER]", help="With MetalWalls' data.inpt and runtime.inpt. By default, an example."
    ),
]
FramesArgument: TypeAlias = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[FOLDER]...",
        help="With MetalWalls' data.inpt and runtime.inpt; several are frames. By default, an example.",
    ),
]
SpecialiseOption: TypeAlias = Annotated[
    bool,
    typer.Option(
        "--specialise",
        "--specialize",
        help="Give each device one kernel, in numbers that suit the input. By default each has all.",
    ),
]


def command(
    folders: FramesArgument = None,
    output: OutputOption = None,
    apply: Annotated[
        Path | None,
        typer.Option("--apply", metavar="Q.txt", help="Compute the one product A·Q of these charges."),
    ] = None,
    engine: EngineOption = Engine.RTL,
    devices: DevicesOption = None,
    specialise: SpecialiseOption = False,
    port: PortOption = None,
    baud: options.BaudOption = BAUD,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Solve for the charges on the electrodes of a supercapacitor."""
    configured = configure(
        **design_options(for_port(Request(formats, part, mhz, preset, settings), port, engine))
    )
    ranks = mpi.ranks()
    devices = count_devices(devices, ranks)
    if engine is Engine.GOLDEN and (devices > 1 or specialise):
        raise InputError("the golden engine has no devices to share its work; choose the engine rtl or model")
    if port and devices > 1:
        raise InputError("--port drives one board; leave out --devices")
    frames = [read_or_make(folder) for folder in folders] if folders else [read_or_make(None)]
    system = frames[0]
    if len(frames) > 1:
        check_frames(frames, applies=apply is not None)
    charges = None if apply is None else read_charges(apply, system.atoms, system.positions)
    if ranks:
        ranks.check_alike(configured, frames, charges, engine, specialise)
        output = None if ranks.rank else output
    check_outputs(output, TEXT + NUMPY)

    report: dict[str, Any] = {
        "design": "supercap",
        "engine": engine_name(engine, port),
        "atoms": system.atoms,
    }
    report |= dict.fromkeys(("cycles", "cycles_per_product", "seconds"))
    if engine is Engine.GOLDEN:
        values = _compute(frames, charges, _golden, report)
    else:
        # One product needs no solver, unless a board holds it anyway.
        if devices > 1 or specialise or (charges is not None and not port):
            bitstreams = Bitstreams(system, configured).assign(devices, specialised=specialise)
        else:
            bitstreams = [Bitstream(configured)]
        machine = Machine([Meter(each, engine.value, port, baud) for each in bitstreams], ranks)
        values = _compute(frames, charges, machine.electrodes, report)
        report |= _describe(bitstreams, machine)
    if output is not None:
        write_atomically(output, to_file(output, values, is_product=charges is not None))
    if as_json:
        show_json(report)
    else:
        _show(report, output)


def _golden(system: System, on_product: Callable[[], None]) -> Electrodes:
    return HostSolver(system, GoldenOperator(system), on_product=on_product)


def _describe(bitstreams: Sequence[Bitstream], machine: Machine) -> dict[str, Any]:
    preset, cost = bitstreams[0].preset, machine.cost
    report = {
        "architecture": preset.architecture,
        "solver": preset.solver,
        "devices": len(bitstreams),
        "assignment": [list(each.engines) for each in bitstreams],
        **cost.report(bitstreams[0].program),
    }
    if cost.cycles is not None:
        report |= {"cycles_per_product": machine.cycles_per_product, "kernels": machine.kernels()}
    return report


def _compute(
    frames: Sequence[System], charges: Array | None, make: MakeSolver, report: dict[str, Any]
) -> Array:
    if charges is None:
        return _solve(frames, make, report)
    with progress("multiplying") as advance:
        product = make(frames[0], lambda: advance(1, "one product")).product(charges)
    report["steps"] = 0
    return product


def _solve(frames: Sequence[System], make: MakeSolver, report: dict[str, Any]) -> Array:
    solutions, products = list[Solution](), itertools.count(1)
    with progress("solving") as advance:

        def on_product() -> None:
            advance(len(solutions) / len(frames), f"product {next(products)}")

        for solution in solve_frames(frames, lambda system: make(system, on_product)):
            solutions.append(solution)
            advance(len(solutions) / len(frames), f"step {solution.steps}, residual {solution.residual:.1e}")
    each = [
        {"steps": s.steps, "residual": s.residual, "electrode_charges": frame.electrode_totals(s.charges)}
        for frame, s in zip(frames, solutions, strict=True)
    ]
    report |= each[-1]
    if len(frames) == 1:
        return solutions[0].charges
    report |= {"steps": sum(solution.steps for solution in solutions), "frames": each}
    return np.array([solution.charges for solution in solutions])


def _show(report: dict[str, Any], output: Path | None) -> None:
    what = f"solved in {report['steps']} steps" if "residual" in report else "one product"
    what = f"{len(report['frames'])} frames {what}" if "frames" in report else what
    where = f" on {report['devices']} devices" if report.get("devices", 1) > 1 else ""
    show(f"supercap, engine {report['engine']}{where}: {report['atoms']:,} electrode atoms, {what}")
    if totals := report.get("electrode_charges"):
        rows = [(name, f"{charge:+.9e}") for name, charge in totals.items()]
        show_table(("electrode", "charge / e"), rows, numeric=["charge / e"])
    if report["cycles"] is not None:
        headers = ("kernel", "devices", "lanes", "pairs", "cycles", "lanes busy")
        kernels = [
            (name, *(f"{k[key]:,}" for key in headers[1:-1]), f"{k['busy']:.1%}")
            for name, k in report["kernels"].items()
        ]
        show_table(headers, kernels, numeric=headers[1:])
        each = report["cycles_per_product"]
        show(cycles_line(report, "simulated", f"{each:,} a product" if each else ""))
    if "prepare_seconds" in report:
        show(host_line(report))
    show_written(output)
