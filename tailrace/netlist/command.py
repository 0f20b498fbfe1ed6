"""The command that writes some hardware's Verilog, for the comment at its top.

It is in one canonical form, without folders, so that equal requests give equal bytes.
"""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from tailrace.cores.formats import parse_format
from tailrace.cores.graph.timing import Timing
from tailrace.hw.hls import library
from tailrace.hw.hls.kernel import UNBOUNDED
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.netlist.comments import file_name

_requests: WeakKeyDictionary[Any, list[str]] = WeakKeyDictionary()


def remember(hardware: object, arguments: Iterable[str]) -> None:
    """Notes the target and the options with which the command line gives this hardware."""
    _requests[hardware] = list(arguments)


def command(hardware: Any, *, name: str | None, bare: bool, enable: bool) -> str:
    """A shell command if one is known, and else the call in Python. `name` is None for the default."""
    arguments = _requests.get(hardware) or _kernel_request(hardware)
    if not arguments:
        options = {"name": name, "bare": bare, "enable": enable}
        given = (f"{key}={value!r}" for key, value in options.items() if value)
        return f"tr.verilog({', '.join([hardware.name, *given])})"
    arguments = [*arguments, *["--name", name or ""] * bool(name), *["--bare"] * bare, *["--enable"] * enable]
    return shlex.join(["tailrace", "verilog", *arguments])


def kernel_options(pipeline: Pipeline) -> Iterator[str]:
    """The options with which its function compiles to this pipeline."""
    variables = (*pipeline.kernel.arguments, *pipeline.kernel.parameters)
    formats = {variable.name: str(variable.format) for variable in variables}
    distinct = set(formats.values())
    yield from (
        "--format",
        distinct.pop() if len(distinct) == 1 else ",".join(map("=".join, formats.items())),
    )
    yield from timing_options(pipeline.timing)
    if isinstance(budget := pipeline.budget, Mapping):
        yield from ("--budget", ",".join(f"{key}={count}" for key, count in sorted(budget.items()))) * bool(
            budget
        )
    elif budget:
        yield from ("--budget", str(budget))
    for variable in variables:
        if variable.shape:
            yield from ("--set", f"shapes.{variable.name}={','.join(map(str, variable.shape))}")
        if variable.range != UNBOUNDED:
            yield from ("--set", f"ranges.{variable.name}={','.join(map(repr, variable.range))}")
    if pipeline.interval > 1:
        yield from ("--set", f"interval={pipeline.interval}")
    if pipeline.is_pinned:
        yield from ("--set", f"latency={pipeline.latency}")


def design_request(name: str, preset: str, options: Mapping[str, Any], timing: Timing) -> Iterator[str]:
    """The target and options that stand for a call of `tr.design`."""
    yield from (name.strip().lower(), "--preset", str(preset).strip().lower(), *timing_options(timing))
    for key, value in sorted(options.items()):
        if key == "format" and value is not None:
            yield from ("--format", str(parse_format(value)))
        elif key not in ("part", "mhz") and value is not None:
            yield from (
                "--set",
                f"{key}={'x'.join(map(str, value)) if isinstance(value, tuple | list) else value}",
            )


def timing_options(timing: Timing) -> list[str]:
    return ["--part", timing.part.spelling, "--mhz", f"{timing.mhz:.12g}"]


def _kernel_request(hardware: Any) -> list[str]:
    """For a core, or a function at the top level of its file, wherever it was compiled."""
    if not isinstance(hardware, Pipeline):
        return []
    function, name = hardware.reference, hardware.name
    if library.CORES.get(name) is function:
        return [name, *kernel_options(hardware)]
    if isinstance(function, FunctionType) and function.__globals__.get(name) is hardware.reference:
        file = file_name(function.__code__.co_filename)
        return [f"{file}:{name}", *kernel_options(hardware)] if file.endswith(".py") else []
    return []
