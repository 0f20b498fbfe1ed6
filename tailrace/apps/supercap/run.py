"""`tailrace run supercap`."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import numpy as np
import typer

from tailrace.apps.supercap.charges import read_charges, to_file
from tailrace.apps.supercap.design import read_or_make
from tailrace.boards.top import BAUD
from tailrace.cli import options
from tailrace.cli.boards import PortOption, engine_name, for_port
from tailrace.cli.designs import DevicesOption, Engine, EngineOption, OutputOption, count_devices, progress
from tailrace.cli.output import check_outputs, cycles_line, show, show_json, show_table, show_written
from tailrace.cli.target import Request, design_options
from tailrace.cores.errors import InputError
from tailrace.designs.supercap import solver
from tailrace.designs.supercap.accelerator import Accelerator
from tailrace.designs.supercap.assignment import assign
from tailrace.designs.supercap.design import Supercap
from tailrace.designs.supercap.presets import configure
from tailrace.designs.supercap.reference import GoldenOperator
from tailrace.designs.supercap.system import Array, System, check_frames
from tailrace.files import write_atomically
from tailrace.files.results import NUMPY, TEXT
from tailrace.running.hosts import connect
from tailrace.sim import mpi

# From this many terms in a product on, an optimised simulator repays its longer build.
_LONG_RUN = 200_000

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
    frames = [read_or_make(folder) for folder in folders] if folders else [read_or_make(None)]
    system = frames[0]
    if len(frames) > 1:
        check_frames(frames, applies=apply is not None)
    charges = None if apply is None else read_charges(apply, system.atoms, system.positions)
    if ranks:
        ranks.check_alike(configured, frames, charges, engine, specialise)
        output = None if ranks.rank else output
    check_outputs(output, TEXT + NUMPY)
    hardware = [] if engine is Engine.GOLDEN else assign(system, configured, devices, specialised=specialise)

    report: dict[str, Any] = {
        "design": "supercap",
        "engine": engine_name(engine, port),
        "atoms": system.atoms,
    }
    with _operators(system, hardware, engine, (port, baud) if port else None, report) as make:
        values = _solve(frames, make, report) if charges is None else _apply(make(system), charges, report)
    if output is not None:
        write_atomically(output, to_file(output, values, is_product=charges is not None))
    if as_json:
        show_json(report)
    else:
        _show(report, output)


@contextmanager
def _operators(
    system: System,
    hardware: Sequence[Supercap],
    engine: Engine,
    port: tuple[str, int] | None,
    report: dict[str, Any],
) -> Iterator[Callable[[System], solver.Operator]]:
    """Makes the engine's operator for a system. Afterwards the report has what the devices counted."""
    report |= dict.fromkeys(("cycles", "cycles_per_product", "seconds"))
    if engine is Engine.GOLDEN:
        yield GoldenOperator
        return
    architecture, simulated = hardware[0].preset.architecture, engine is Engine.RTL
    long_run = system.atoms * (system.atoms + 2 * len(system.ewald.modes())) >= _LONG_RUN
    with connect(hardware, simulated=simulated, long_run=long_run, ranks=mpi.ranks(), port=port) as devices:
        accelerators: deque[Accelerator] = deque(maxlen=1)

        def make(frame: System) -> Accelerator:
            accelerators.append(Accelerator(frame, architecture, devices))
            return accelerators[-1]

        yield make
    report |= {
        "architecture": architecture,
        "part": hardware[0].part,
        "mhz": float(hardware[0].mhz),
        "devices": len(hardware),
        "assignment": [list(each.engines) for each in hardware],
    }
    if devices.cycles is not None:
        report |= {
            "cycles": devices.cycles,
            "cycles_per_product": accelerators[-1].cycles_per_product,
            "seconds": devices.cycles / hardware[0].mhz / 1e6,
            "kernels": devices.activity(),
        }


def _solve(
    frames: Sequence[System], make: Callable[[System], solver.Operator], report: dict[str, Any]
) -> Array:
    solutions: list[solver.Solution] = []
    with progress("solving") as advance:

        def on_step(step: solver.Step) -> None:
            share = (len(solutions) + step.progress) / len(frames)
            advance(share, f"step {step.number}, residual {step.residual:.1e}")

        for solution in solver.solve_frames(frames, make, on_step):
            solutions.append(solution)
    each = [
        {"steps": s.steps, "residual": s.residual, "electrode_charges": frame.electrode_totals(s.charges)}
        for frame, s in zip(frames, solutions, strict=True)
    ]
    report |= each[-1]
    if len(frames) == 1:
        return solutions[0].charges
    report |= {"steps": sum(solution.steps for solution in solutions), "frames": each}
    return np.array([solution.charges for solution in solutions])


def _apply(operator: solver.Operator, charges: Array, report: dict[str, Any]) -> Array:
    with progress("multiplying") as advance:
        product = solver.product(operator, charges)
        advance(1, "one product")
    report["steps"] = 0
    return product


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
    show_written(output)
