"""`tailrace run`."""

from dataclasses import asdict, replace
from typing import Annotated, Any

import typer

from tailrace.boards.top import BAUD
from tailrace.cli import cluster, designs, options
from tailrace.cli.boards import PortOption, engine_name, for_port, resolve_for_board
from tailrace.cli.designs import Engine
from tailrace.cli.output import (
    check_outputs,
    cycles_line,
    headline,
    host_line,
    show,
    show_json,
    show_table,
    show_written,
)
from tailrace.cli.programs import ProgramTarget, show_lines, with_devices
from tailrace.cli.target import Request, resolve_any
from tailrace.cores.errors import InputError
from tailrace.designs import is_design
from tailrace.files import write_atomically
from tailrace.files.calls import Arrays
from tailrace.files.results import array_file
from tailrace.running.designs import Cost
from tailrace.sim import mpi
from tailrace.sim.cable import Cable

CONTEXT = designs.PASSES_ON


def command(context: typer.Context) -> None:
    """Run a program or a design on your input, in simulated RTL."""
    with designs.in_unison():
        if designs.names_program(context.args):
            designs.parse_and_call(run_program, context.args, "tailrace run")
        else:
            designs.dispatch("run", context.args, also="FILE.py:FUNCTION")


def run_program(
    target: Annotated[str, typer.Argument(metavar="FILE.py:FUNCTION", help="The program.")],
    inputs: options.InputsOption = None,
    output: designs.OutputOption = None,
    engine: Annotated[
        Engine,
        typer.Option(
            "--engine", case_sensitive=False, help="The simulated Verilog, its bit-exact model, or NumPy."
        ),
    ] = Engine.RTL,
    max_cycles: options.MaxCyclesOption = None,
    devices: options.DevicesOption = None,
    cable_latency: cluster.LatencyOption = Cable.microseconds,
    cable_rate: cluster.RateOption = Cable.gbps,
    bit_error_rate: cluster.BitErrorOption = Cable.bit_error_rate,
    port: PortOption = None,
    baud: options.BaudOption = BAUD,
    budget: options.BudgetOption = None,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Run a program. Its results, and the arguments that it changes, go into an .npz."""
    if inputs is None and not is_design(target):
        raise InputError(f"give the arguments of {target} with --inputs FILE.npz")
    ranks = mpi.ranks()
    cable = Cable(microseconds=cable_latency, gbps=cable_rate, bit_error_rate=bit_error_rate)
    cable = cluster.cable_for(engine, 0, cable)
    settings = with_devices(settings, devices, ranks)
    request = Request(formats, part, mhz, preset, settings, inputs=inputs, budget=budget)
    if port is None:
        found = resolve_any(target, request)
    else:
        found, _ = resolve_for_board(target, replace(for_port(request, port, engine), preset=preset))
    if not isinstance(found, ProgramTarget):
        raise InputError(f"{target} is no program, so run does not take it; use tr.simulate")
    check_outputs(output, (".npz",))
    program, outcome = found.hardware, None
    designs.count_devices(program.devices, ranks)
    report: dict[str, Any] = {"name": program.name, "engine": engine_name(engine, port), "part": program.part}
    report |= {"mhz": float(program.mhz), "devices": program.devices} | dict.fromkeys(
        ("cycles", "seconds", "bytes_read", "bytes_written")
    )
    if port is not None:
        outputs, report["cycles"] = found.on_board(port, baud, max_cycles)
    elif engine is Engine.RTL:
        outputs, outcome = found.simulate(max_cycles=max_cycles, cable=None if cable == Cable() else cable)
        report |= {"cycles": outcome.cycles, "seconds": outcome.cycles / (1e6 * program.mhz)}
        report |= {"bytes_read": outcome.bytes_read, "bytes_written": outcome.bytes_written}
    else:
        outputs = found.model(max_cycles) if engine is Engine.MODEL else found.in_numpy()
    if program.host and engine is not Engine.GOLDEN:
        report |= Cost.of(report["cycles"], program).report(program)
    lines = found.lines(outcome) if outcome else []
    if output and not (ranks and ranks.rank):
        write_atomically(output, array_file(output.with_suffix(".npz"), outputs))
    if as_json:
        described = [{"name": name, "shape": a.shape, "dtype": str(a.dtype)} for name, a in outputs.items()]
        show_json(
            report | {"lines": list(map(asdict, lines)), "outputs": described, "file": output and str(output)}
        )
        return
    show(f"{headline(program)}, engine {report['engine']}")
    if port is not None:
        show(f"The board counted {report['cycles']:,} cycles.")
    elif engine is Engine.RTL:
        show_lines(lines)
        show(cycles_line(report, "simulated", ""))
    if "prepare_seconds" in report:
        show(host_line(report))
    _show_outputs(outputs)
    show_written(output)


def _show_outputs(outputs: Arrays) -> None:
    rows = (
        (name, str(array.dtype), " x ".join(f"{n:,}" for n in array.shape), "" if array.ndim else str(array))
        for name, array in outputs.items()
    )
    show_table(("output", "dtype", "shape", "value"), rows)
