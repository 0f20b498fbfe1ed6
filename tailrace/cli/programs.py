"""A program as a TARGET: a function with `--inputs`, or what `tr.program` returned.

Every command imports this module, so it imports the compiler and the simulator only where it uses them.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tailrace.cli import source
from tailrace.cli.options import assignments, number_or_text
from tailrace.cli.output import show_table
from tailrace.cores.budget import Budget
from tailrace.cores.errors import InputError, TailraceError
from tailrace.designs import Check
from tailrace.export import build
from tailrace.files.calls import Arrays, Call, are_same, read_call
from tailrace.files.names import find
from tailrace.hw.hls.blame import blaming_the_user

if TYPE_CHECKING:
    from tailrace.hw.programs.launch import Launch
    from tailrace.hw.programs.lines import LineCost
    from tailrace.hw.programs.program import Program
    from tailrace.sim.memory_mapped import Outcome
    from tailrace.sim.mpi import Ranks

_TRUTHS = {"true": True, "false": False}


@dataclass(frozen=True)
class Example:
    """A function from the file `script`, with a call of it from the file `inputs`."""

    name: str
    function: Callable[..., Any]
    script: Path
    inputs: Path
    call: Call
    reproducible: bool
    devices: int | str = 1

    @classmethod
    def read(
        cls, name: str, function: Callable[..., Any], script: Path, inputs: Path, settings: Mapping[str, str]
    ) -> Example:
        """A setting is an argument's value, `reproducible` or `devices`."""
        try:
            arguments = list(inspect.signature(function).parameters)
        except (TypeError, ValueError):
            raise InputError(
                f"{name} is not written in Python, so it is no program; leave out --inputs"
            ) from None
        given, reproducible, devices = {}, False, 1
        for key, text in settings.items():
            if argument := find(key, arguments):
                given[argument] = _value(text)
            elif key.lower() == "devices":
                devices = _value(text)
            elif key.lower() != "reproducible":
                raise InputError(
                    f"{name} has no setting {key!r}; it has {', '.join(arguments)}, reproducible, devices"
                )
            elif (reproducible := _value(text)) not in (False, True):
                raise InputError(f"--set reproducible takes true or false, not {text!r}")
        return cls(
            name, function, script, inputs, read_call(inputs, function, given), bool(reproducible), devices
        )

    def compile(self, common: str | None, own: Mapping[str, str], **options: Any) -> Program:
        """Compiles the program. Float arguments take their format from `own`, or else `common`."""
        from tailrace.hw.programs.program import program

        format: Any = common
        if own:
            arguments = self.call.arguments
            floats = [name for name, value in arguments.items() if np.asarray(value).dtype.kind in "fc"]
            format = dict.fromkeys(floats if common else (), common)
            format |= {find(name, arguments) or name: each for name, each in own.items()}
        with source.as_script(self.script):
            compiled: Program = self.call.apply(
                program,
                self.function,
                format=format,
                reproducible=self.reproducible,
                devices=self.devices,
                **options,
            )
        compiled.name = self.name
        return compiled


@dataclass(frozen=True)
class ProgramTarget:
    """A program named on the command line. If its file compiled it, only a run needs an example."""

    hardware: Program
    given: Example | None
    is_compiled_here: bool = True
    check: Callable[[Program, Any], list[Check]] | None = None  # of a design's result for its own example

    @property
    def example(self) -> Example:
        if self.given is None:
            raise InputError(
                f"{self.hardware.name} needs arguments to run on; give them with --inputs FILE.npz"
            )
        return self.given

    def outputs(self, function: Callable[..., Any]) -> Arrays:
        """Calls a stand-in for the program, such as its model, on the example's arguments.

        What the program raises, as NumPy would, is the fault of its arguments.
        """
        written = [each["name"] for each in self.hardware.describe()["arguments"] if each.get("written")]
        written = [] if self.hardware.host else written  # those are not the user's arguments
        checks = self.hardware.linked.checks
        raised: tuple[type[Exception], ...] = (TypeError, ValueError, *(each.exception for each in checks))
        try:
            return self.example.call.outputs(function, written)
        except InputError:
            raise
        except raised as error:
            raise InputError(f"{type(error).__name__}: {error}") from None

    def in_numpy(self) -> Arrays:
        def evaluated(*args: Any, **kwargs: Any) -> Any:
            with source.as_script(self.example.script), blaming_the_user(), np.errstate(all="ignore"):
                return self.example.function(*args, **kwargs)

        return self.outputs(evaluated)

    def model(self, max_cycles: float | None = None) -> Arrays:
        def modelled(*args: Any, **kwargs: Any) -> Any:
            return self.hardware.model(*args, **kwargs, **self._options(max_cycles=max_cycles))

        return self.outputs(modelled)

    def checks(self) -> list[Check]:
        """A design's own comparisons of its model with a reference."""
        return self.check(self.hardware, self.example.call.apply(self.hardware.model)) if self.check else []

    def simulate(self, **options: Any) -> tuple[Arrays, Outcome]:
        """Simulates the example's call, with those options of `tr.simulate`."""
        from tailrace.sim.programs import simulate_program

        outcomes = []

        def simulated(*args: Any, **kwargs: Any) -> Any:
            result, outcome = simulate_program(self.hardware, args, kwargs | self._options(**options))
            outcomes.append(outcome)
            return result

        return self.outputs(simulated), outcomes[0]

    def on_board(self, port: str, baud: int, max_cycles: float | None) -> tuple[Arrays, int]:
        """Also gives the cycles that the board counted."""
        from tailrace.boards.programs import run_program

        counts = []

        def run(*args: Any, **kwargs: Any) -> Any:
            kwargs |= self._options(max_cycles=max_cycles)
            result, cycles = run_program(self.hardware, args, kwargs, port=port, baud=baud)
            counts.append(cycles)
            return result

        return self.outputs(run), counts[0]

    def lines(self, outcome: Outcome) -> list[LineCost]:
        """Of a simulation of the example."""
        from tailrace.hw.programs.lines import line_costs

        return line_costs(
            self.hardware.design,
            outcome.regions,
            self.example.call.apply(self.hardware.forecast),
            self.hardware.devices,
        )

    def checked_run(self) -> tuple[Launch, list[bytes], int]:
        """The example's launch, and the banks and the cycles of a simulation that gives the model's bits."""
        from tailrace.sim import cluster

        program, runs = self.hardware, []

        def launched(each: Program, args: Any, kwargs: dict[str, Any]) -> Any:
            job = each.launch(*args, **kwargs)
            outcome = cluster.run(
                build(program).verilog, program.design.memory, job.banks, job.registers, links=program.links
            )
            runs.append((job, outcome.banks, outcome.cycles))
            return job.result(outcome.banks)

        modelled, outputs = (
            self.model(),
            self.outputs(lambda *args, **kwargs: program.drive(launched, args, kwargs)),
        )
        if not all(are_same(outputs[name], each) for name, each in modelled.items()):
            raise TailraceError(
                f"the Verilog of {program.name} differs from its model; `tailrace sim` says where"
            )
        return runs[0]

    def _options(self, **options: Any) -> dict[str, Any]:
        given = {name: value for name, value in options.items() if value is not None}
        if clashes := given.keys() & self.example.call.signature.parameters.keys():
            raise InputError(f"the argument {min(clashes)} has the name of an option of tailrace; rename it")
        return given


def with_devices(
    settings: Sequence[str] | None, devices: str | None, ranks: Ranks | None = None
) -> list[str]:
    """The settings with that of `--devices`. Under mpiexec there is a device for each rank by default."""
    if devices is None and ranks and "devices" not in map(str.lower, assignments("--set", settings or ())):
        devices = str(ranks.size)
    return [*(settings or ()), *[f"devices={devices}"] * (devices is not None)]


def parse_budget(text: str | None) -> Budget:
    """A share, as 0.5 or 50%, or counts, as luts=20000,dsps=40."""
    if text is None:
        return None
    if "=" in text:
        given = assignments("--budget", text.split(","))
        counts: Any = {key.lower(): number_or_text(value) for key, value in given.items()}
        return dict(counts)  # `program` refuses what is no count
    number = number_or_text(text.strip().removesuffix("%").replace(",", "."))
    if isinstance(number, str) or not 0 < (share := number / (100 if "%" in text else 1)) <= 1:
        raise InputError(
            f"--budget takes a share of the part, as 0.5 or 50%, or counts, as luts=9000,dsps=8; not {text!r}"
        )
    return share


def show_lines(lines: Sequence[LineCost]) -> None:
    counts = ("line", "cycles", "bytes read", "written", "LUTs", "DSPs")
    rows = (
        (
            *(
                f"{n:,}"
                for n in (each.line, each.cycles, each.bytes_read, each.bytes_written, each.luts, each.dsps)
            ),
            f"in line {each.fused_into}" if each.fused_into else each.reason,
            each.source,
        )
        for each in lines
    )
    show_table((*counts, "limit", "source"), rows, numeric=counts)


def _value(text: str) -> Any:
    """Parses a number or truth value as Python would, so that 2.0 stays a float. Other text stays text."""
    for read in int, float, lambda word: _TRUTHS[word.lower()]:
        try:
            return read(text)
        except (ValueError, KeyError):
            continue
    return text
