"""`tailrace sim`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from tailrace import apps
from tailrace.cli import options
from tailrace.cli.output import headline, show, show_json, show_table, working
from tailrace.cli.target import Request, Target, resolve
from tailrace.cores.errors import InputError, TailraceError
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.sim import accuracy, stimulus
from tailrace.sim.program import check_simulator
from tailrace.sim.replay import Recording

SEED = 0


def command(
    target: options.TargetArgument,
    simulator: Annotated[
        str, typer.Option("--simulator", metavar="verilator|icarus", help="What runs the Verilog.")
    ] = "verilator",
    waves: Annotated[
        Path | None,
        typer.Option("--waves", metavar="FILE", help="Write the waveforms to a .vcd or .fst file."),
    ] = None,
    formats: options.FormatOption = None,
    part: options.PartOption = None,
    mhz: options.MhzOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Check the Verilog under cocotb, and measure its error."""
    check_simulator(simulator := simulator.strip().lower())
    found = resolve(target, Request(formats, part, mhz, preset, settings), takes_parameters=True)
    hardware, rng = found.hardware, np.random.default_rng(SEED)
    recording = Recording(hardware)
    checks: list[apps.Check] = []
    errors: list[accuracy.WorstError] = []
    parameters: dict[str, Any] = {}
    with working(f"running the model of {hardware.name}"):
        if found.design:
            checks = apps.load(found.design).check(recording)
        elif isinstance(hardware, Pipeline):
            errors, parameters = _run_kernel(found, hardware, recording, rng)
        elif example := getattr(hardware, "example", None):
            args, kwargs = example(rng)
            hardware.compute(recording, *args, **kwargs)
        else:
            raise InputError(
                f"{hardware.name} makes no input of its own; name the design itself, or use tr.simulate"
            )
    with working(f"simulating {hardware.name} under {simulator}"):
        sent, received = recording.replay(simulator, waves=waves, seed=SEED)

    failures = [f"{check.what} is beyond its bound" for check in checks if not check.error <= check.bound]
    failures += [
        f"{hardware.name} is not {error.promise} at {error.breach}" for error in errors if error.breach
    ]
    if as_json:
        show_json(
            {
                "name": hardware.name,
                "simulator": simulator,
                "passed": not failures,
                "latency": hardware.latency,
                "words_in": sent,
                "words_out": received,
                "parameters": parameters,
                "errors": [asdict(error) for error in errors],
                "checks": [asdict(check) for check in checks],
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
        _show_checks(checks)
        if not failures:
            show("Passed.")
    if failures:
        raise TailraceError(failures[0])


def _run_kernel(
    target: Target, pipeline: Pipeline, recording: Recording, rng: np.random.Generator
) -> tuple[list[accuracy.WorstError], dict[str, Any]]:
    """The worst errors, if the function is known, and the parameters' values."""
    held = stimulus.parameters(pipeline, target.parameters, rng)
    promise = accuracy.promise(target.core) if target.core else None
    errors = []
    for kind, arguments in stimulus.batches(pipeline, held, rng).items():
        results = pipeline.compute(recording, *arguments, raw=True, **held)
        if target.reference is not None:
            errors += accuracy.measure(
                target.reference, pipeline.kernel, arguments, held, results, kind, promise
            )
    return errors, {p.name: p.format.decode(held[p.name]).tolist() for p in pipeline.kernel.parameters}


def _show_errors(errors: list[accuracy.WorstError]) -> None:
    if not errors:
        return
    show("Error against mpmath, in ulps:")
    rows = ((e.result, f"{e.count:,} {e.inputs}", f"{e.median:.3g}", f"{e.ulps:.3g}", e.at) for e in errors)
    show_table(("result", "inputs", "median", "worst", "at"), rows, numeric=("median", "worst"))
    if errors[0].promise:
        show(f"The bound: {errors[0].promise}.")
    else:
        show("A kernel has no bound: its cancellations and overflows are the formula's own.")


def _show_checks(checks: list[apps.Check]) -> None:
    if checks:
        rows = ((check.what, f"{check.error:.2e}", f"{check.bound:.2e}") for check in checks)
        show_table(("against the golden model", "error", "bound"), rows, numeric=("error", "bound"))
