"""Results go to standard output, and progress to standard error. No text is ever taken for markup."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import util
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from tailrace.cores.errors import InputError, TailraceError
from tailrace.files import check_writable
from tailrace.hw.hardware import Hardware
from tailrace.hw.programs import is_program

if TYPE_CHECKING:
    from tailrace.hw.programs.program import Program

_UNLIMITED = 10_000  # columns


def console(*, stderr: bool = False) -> Console:
    """A console that prints text as it is. Only a terminal limits its width."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _UNLIMITED
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def show(*lines: str) -> None:
    for line in lines:
        console().print(line, soft_wrap=True)


def show_table(headers: Sequence[str], rows: Iterable[Sequence[str]], *, numeric: Iterable[str] = ()) -> None:
    """The columns that `numeric` names are aligned to the right."""
    right = set(numeric)
    columns = (Column(h, justify="right" if h in right else "left", overflow="fold") for h in headers)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*row)
    console().print("", table, "")


def show_json(report: Mapping[str, Any]) -> None:
    """Prints a report as one JSON object. JSON has no infinity or NaN, so they become null."""
    print(json.dumps(_finite(report), indent=2))


@contextmanager
def working(activity: str) -> Iterator[None]:
    """Says what takes the time: beside a spinner on a terminal, and elsewhere in one line."""
    errors = console(stderr=True)
    if sys.stderr.isatty():
        from rich.live import Live
        from rich.spinner import Spinner

        with Live(Spinner("dots", Text(activity)), console=errors, transient=True, redirect_stdout=False):
            yield
    else:
        errors.print(f"{activity} ...")
        yield


def headline(hardware: Hardware | Program) -> str:
    """What was built, in one line."""
    latency = "" if hardware.latency is None else f", latency {hardware.latency}"
    interval = f", interval {count}" if (count := getattr(hardware, "interval", 1)) > 1 else ""
    devices = f", {hardware.devices} devices" if is_program(hardware) and hardware.devices > 1 else ""
    return f"{hardware.name} for {hardware.part} at {hardware.mhz:g} MHz{latency}{interval}{devices}"


def check_plot(path: Path) -> None:
    """Raises, before a long run, what drawing into that file would raise after it."""
    if path.suffix.lower() not in (".png", ".svg"):
        raise InputError(f"--plot writes a .png or .svg file, not {path}")
    if util.find_spec("matplotlib") is None:
        raise TailraceError("--plot needs Matplotlib; install it with: pip install 'tailrace[plot]'")
    check_writable(path)


def check_outputs(output: Path | None, suffixes: Sequence[str], plot: Path | None = None) -> None:
    """Raises, before a long run, what writing a result and its picture would raise after it.

    Call it once the inputs are read. The result has one of the `suffixes`, or none, as /dev/stdout.
    """
    if output:
        check_writable(output)
        if output.suffix and not output.name.lower().endswith(tuple(suffixes)):
            raise InputError(
                f"cannot write {output}: the result has no format {output.suffix}; "
                f"end the name with {' or '.join(suffixes)}"
            )
    if plot:
        check_plot(plot)
    if output and plot and output.resolve() == plot.resolve():
        raise InputError(f"-o and --plot both name {plot}; give each a file of its own")


def cycles_line(report: Mapping[str, Any], kind: str, rate: str) -> str:
    """A report's cycles, which are of that kind, with their `rate` in words, their time and any energy."""
    energy = f", and {report['joules']:.3g} J" if report.get("joules") else ""
    return (
        f"{report['cycles']:,} {kind} cycles{', ' * bool(rate)}{rate}: {1e3 * report['seconds']:.3g} ms "
        f"on {report['part']} at an assumed {report['mhz']:g} MHz{energy}"
    )


def host_line(report: Mapping[str, Any]) -> str:
    """The host's share of a design's run, from a `Cost`'s report."""
    copying = report["copy_cycles"] and f"Loading and fetching take {report['copy_cycles']:,} of the cycles. "
    return (
        f"{copying or ''}The host takes {1e3 * report['prepare_seconds']:.3g} ms to prepare"
        f"{f' and {1e3 * seconds:.3g} ms to finish' if (seconds := report['finish_seconds']) else ''}."
    )


def show_written(*paths: Path | None) -> None:
    show(*[f"Wrote {path}" for path in paths if path] or ["Nothing was written; name a file with -o."])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
