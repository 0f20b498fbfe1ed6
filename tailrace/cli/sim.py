"""`tailrace sim`."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from tailrace.cli import options
from tailrace.cli.output import headline, show, show_json, show_table, working
from tailrace.cli.programs import ProgramTarget
from tailrace.cli.target import Request, Target, resolve_any
from tailrace.cli.trial import SEED, Trial, try_out
from tailrace.cores.errors import TailraceError
from tailrace.designs import Check
from tailrace.export import build
from tailrace.files import calls
from tailrace.hw.programs.stencil import Stencil
from tailrace.sim import accuracy
from tailrace.sim.memory_mapped import Conditions
from tailrace.sim.program import check_simulator
from tailrace.sim.runner import PATIENCE, run_launch

STALLS = 0.2
COCOTB_CYCLES = 20_000
"""A longer run of a program would take minutes under cocotb."""


def command(
    target: options.TargetArgument,
    simulator: Annotated[
        str, typer.Option("--simulator", metavar="verilator|icarus", help="What runs the Verilog.")
    ] = "verilator",
    waves: Annotated[
        Path | None,
        typer.Option("--waves", metavar="FILE", help="Write the waveforms to a .vcd or .fst file."),
    ] = None,
    inputs: options.InputsOption = None,
    budget: options.BudgetOption = None,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Check the Verilog under cocotb, and the kernel against its function."""
    check_simulator(simulator := simulator.strip().lower())
    found = resolve_any(
        target,
        Request(formats, part, mhz, preset, settings, inputs=inputs, budget=budget),
        takes_parameters=True,
    )
    if isinstance(found, ProgramTarget):
        _check_program(found, simulator, waves, as_json)
        return
    hardware = found.hardware
    with working(f"running the model of {hardware.name}"):
        trial = try_out(found)
    recording, errors, parameters = trial.recording, trial.errors, trial.parameters
    with working(f"simulating {hardware.name} under {simulator}"):
        sent, received = recording.replay(simulator, waves=waves, seed=SEED)

    failures = [
        f"{hardware.name} is not {error.promise} at {error.breach}" for error in errors if error.breach
    ]
    failures += trial.disagreements
    if as_json:
        show_json(
            {
                "name": hardware.name,
                "simulator": simulator,
                "passed": not failures,
                "failures": failures,
                "latency": hardware.latency,
                "words_in": sent,
                "words_out": received,
                "parameters": parameters,
                "errors": [{k: v for k, v in asdict(error).items() if k != "each"} for error in errors],
                "checks": [],
                **(
                    {"deviations": trial.deviations, "saturated": trial.saturated} if trial.deviations else {}
                ),
            }
        )
    else:
        show(
            headline(hardware),
            *(f"with {name} = {value}" for name, value in parameters.items()),
            f"The Verilog equals the model bit for bit: {sent:,} words in and {received:,} out under "
            f"{simulator}, with random gaps and stalls.",
        )
        _show_errors(errors)
        _show_deviations(trial)
        if errors and not found.core and not trial.disagreements:
            show("The kernel agrees with its function, run by NumPy, as far as its steps' rounding allows.")
        if not failures:
            show("Passed.")
    if failures:
        raise TailraceError(failures[0])


def _check_program(target: ProgramTarget, simulator: str, waves: Path | None, as_json: bool) -> None:
    program = target.hardware
    with working(f"running {program.name} in NumPy and in the model"):
        modelled = target.model()
        errors, checks = calls.errors(modelled, target.in_numpy()), target.checks()
    simulated, outcome = target.simulate(simulator=simulator, conditions=Conditions(stalls=STALLS, seed=SEED))
    runs = {"the simulated DRAM": simulated}
    if waves or outcome.cycles <= COCOTB_CYCLES:

        def launched(each: Any, args: Any, kwargs: dict[str, Any]) -> Any:
            job, limit = each.launch(*args, **kwargs), 10 * outcome.cycles + PATIENCE
            verilog = build(program).verilog
            banks = run_launch(
                verilog,
                job.banks,
                job.registers,
                max_cycles=limit,
                simulator=simulator,
                waves=waves,
                seed=SEED,
            )
            return job.result(banks)

        with working(f"simulating {program.name} under cocotb"):
            runs["cocotbext-axi's memory under cocotb"] = target.outputs(
                lambda *args, **kwargs: program.drive(launched, args, kwargs)
            )

    failures = [
        f"{name} from the Verilog on {memory} differs from the model's"
        for memory, outputs in runs.items()
        for name in modelled
        if not calls.are_same(outputs[name], modelled[name])
    ] + _failed(checks)
    if isinstance(program, Stencil):
        failures += try_out(Target(program.update.pipeline)).disagreements
    if as_json:
        report = {
            "name": program.name,
            "simulator": simulator,
            "passed": not failures,
            "failures": failures,
            "memories": list(runs),
            "checks": [asdict(check) for check in checks],
        }
        show_json(report | {"errors": [{"result": name, "error": error} for name, error in errors.items()]})
    elif not failures:
        show(
            headline(program),
            f"The Verilog equals the model bit for bit under {simulator}, with random stalls, "
            f"on {' and on '.join(runs)}.",
            "The worst error against NumPy, over the largest magnitude:",
        )
        show_table(("result", "error"), ((name, f"{e:.2e}") for name, e in errors.items()), numeric=["error"])
        _show_checks(checks)
        if not checks:
            show("A program has no bound: its cancellations and the order of its sums are its own.")
        show("Passed.")
    if failures:
        raise TailraceError(failures[0])


def _failed(checks: list[Check]) -> list[str]:
    return [f"{check.what} is beyond its bound" for check in checks if not check.error <= check.bound]


def _show_errors(errors: list[accuracy.WorstError]) -> None:
    if not errors:
        return
    show(f"Error against {' and '.join(dict.fromkeys(e.reference for e in errors))}, in ulps:")
    rows = ((e.result, f"{e.count:,} {e.inputs}", f"{e.median:.3g}", f"{e.ulps:.3g}", e.at) for e in errors)
    show_table(("result", "inputs", "median", "worst", "at"), rows, numeric=("median", "worst"))
    if errors[0].promise:
        show(f"The bound: {errors[0].promise}.")


def _show_checks(checks: list[Check]) -> None:
    if checks:
        rows = ((check.what, f"{check.error:.2e}", f"{check.bound:.2e}") for check in checks)
        show_table(("against the golden model", "error", "bound"), rows, numeric=("error", "bound"))


def _show_deviations(trial: Trial) -> None:
    if not trial.deviations:
        return
    show("The worst error against Python, over the largest magnitude:")
    show_table(("result", "error"), ((x, f"{e:.2e}") for x, e in trial.deviations.items()), numeric=["error"])
    if any(map(math.isinf, trial.deviations.values())):
        show("An error of inf means another number of words, an overflow or a NaN; try a wider format.")
    if trial.saturated:
        show(f"These have saturated: {', '.join(trial.saturated)}.")
