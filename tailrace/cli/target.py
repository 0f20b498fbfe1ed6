"""From TARGET and the options that shape it to compiled hardware. One that does not apply is refused."""

import difflib
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tailrace import designs
from tailrace.cli import source
from tailrace.cli.options import add_once, assignments, number_or_text, numbers
from tailrace.cli.output import working
from tailrace.cli.programs import Example, ProgramTarget, parse_budget
from tailrace.cli.streams import Generator, cycles
from tailrace.cores.errors import InputError
from tailrace.files.calls import Call
from tailrace.files.names import find
from tailrace.hw.hardware import Hardware
from tailrace.hw.hls import library
from tailrace.hw.hls.kernel import Variable
from tailrace.hw.hls.pipeline import Pipeline, compile
from tailrace.hw.hls.trace import Function
from tailrace.hw.programs import is_compiled, is_program
from tailrace.hw.streams import is_stream
from tailrace.netlist.command import kernel_options, remember, timing_options
from tailrace.sim.accuracy import reference

if TYPE_CHECKING:
    from tailrace.hw.streams.stream import Behaviour

_EVERY_ARGUMENT = "every argument"


@dataclass(frozen=True)
class Request:
    """The options that shape hardware, as they were typed. None stands for one that was left out."""

    formats: Sequence[str] | None = None
    part: str | None = None
    mhz: float | None = None
    preset: str | None = None
    settings: Sequence[str] | None = None
    defaults: Mapping[str, Any] = field(
        default_factory=dict
    )  # of `part` and `mhz`, for what is compiled here
    inputs: Path | None = None
    budget: str | None = None
    loaded: dict[str, tuple[Path, str, Any]] = field(default_factory=dict)  # so that a user's file runs once

    @property
    def timing(self) -> dict[str, Any]:
        """`part` and `mhz`, where given."""
        return {name: value for name, value in (("part", self.part), ("mhz", self.mhz)) if value is not None}


@dataclass(frozen=True)
class Target:
    """Compiled hardware, and what is known of where it came from."""

    hardware: Hardware
    core: str | None = None  # its name among the cores
    reference: Function | None = None  # what it should compute, if it was compiled here
    parameters: Mapping[str, Any] = field(default_factory=dict)
    inputs: Path | None = None  # of a stream


def resolve_any(text: str, request: Request, *, takes_parameters: bool = False) -> Target | ProgramTarget:
    """A core, a design or FILE:NAME. With `takes_parameters`, --set may give a kernel's parameters values."""
    name = text.strip().lower()
    if name in library.SUMMARIES:
        _refuse_options_of_programs(name, request)
    if designs.is_design(name):
        return _design(name, request)
    if request.preset is not None:
        raise InputError(f"--preset applies only to a design ({', '.join(designs.names())}), not to {text}")
    settings = assignments("--set", request.settings or ())
    target = (
        _core(name, request, settings) if name in library.SUMMARIES else _from_file(text, request, settings)
    )
    if isinstance(target, Target) and target.parameters and not takes_parameters:
        raise InputError(
            f"{next(iter(target.parameters))} is a run-time parameter, so only sim takes its value; "
            "give it a default in the function to set its value at reset"
        )
    return target


def resolve_example(text: str, request: Request) -> Example:
    """FILE:NAME with `request.inputs`, not yet compiled."""
    assert request.inputs is not None
    if designs.is_design(name := text.strip().lower()) or name in library.SUMMARIES:
        _refuse_options_of_programs(name, request)
    path, name, found = _load(text, request)
    if is_compiled(found):
        raise InputError(f"{name} is compiled already, so its format is fixed; name its function instead")
    return Example.read(name, found, path, request.inputs, assignments("--set", request.settings or ()))


def design_options(request: Request) -> dict[str, Any]:
    """The keyword arguments of `tr.design`."""
    settings: dict[str, str] = {}
    for name, value in assignments("--set", request.settings or ()).items():
        add_once(settings, name.lower().replace("-", "_"), value, "--set")
    for name in "format", "part", "mhz", "preset":
        if name in settings:
            raise InputError(f"{name} is no setting; give it as --{name} {settings[name]}")
    if "name" in settings:
        raise InputError("name is no setting; name the top module with --name")
    options = {name: number_or_text(value) for name, value in settings.items()} | {
        **request.defaults,
        **request.timing,
    }
    formats = _formats(request)
    if formats.keys() - {_EVERY_ARGUMENT}:
        raise InputError("a design has one format; give it as --format FORMAT")
    if formats:
        options["format"] = formats[_EVERY_ARGUMENT]
    if request.preset is not None:
        options["preset"] = request.preset
    return options


def _core(name: str, request: Request, settings: dict[str, str]) -> Target:
    if name != "cast":
        function = library.CORES[name]
    elif to := find("to", settings):
        function = library.cast_to(settings.pop(to))
    else:
        raise InputError("cast needs the format of its result, as in --set to=binary16")
    target = _compile(name, function, request, settings)
    if name == "cast" and isinstance(pipeline := target.hardware, Pipeline):
        remember(
            pipeline, [name, "--set", f"to={pipeline.kernel.results[0].format}", *kernel_options(pipeline)]
        )
    return replace(target, core=name, reference=reference(name))


def _design(name: str, request: Request) -> Target | ProgramTarget:
    """A design that is a program runs on --inputs, or else on its own example."""
    if request.budget is not None:
        raise InputError(f"the preset of {name} sets its budget; leave out --budget")
    found, module = designs.design(name, **design_options(request)), designs.load(name)
    if not is_program(found):
        if request.inputs is not None:
            raise InputError(f"{name} is no program, so it takes no --inputs")
        return Target(found)
    script = Path(inspect.getfile(cast(ModuleType, module)))
    if request.inputs:
        given = Example.read(name, found.function, script, request.inputs, {})
    elif hasattr(module, "example"):
        call = Call(inspect.signature(found.function), module.example(found))
        given = Example(name, found.function, script, script, call, reproducible=False)
        return ProgramTarget(found, given, is_compiled_here=False, check=getattr(module, "check", None))
    else:
        given = None
    return ProgramTarget(found, given, is_compiled_here=False)


def _load(text: str, request: Request) -> tuple[Path, str, Any]:
    """The file, the name as it spells it, and what has that name."""
    if text in request.loaded:
        return request.loaded[text]
    file, colon, name = text.rpartition(":")
    if not colon or text.lower().endswith(".py"):
        file, name = text, ""
        if not text.lower().endswith(".py"):
            close = difflib.get_close_matches(text.lower(), [*library.SUMMARIES, *designs.names()], n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise InputError(
                f"unknown target {text!r}.{hint} Name one from `tailrace list`, or FILE.py:FUNCTION"
            )
    path = Path(file).expanduser()
    with source.as_script(path):
        return request.loaded.setdefault(text, (path, *source.load(path, name.strip())))


def _from_file(text: str, request: Request, settings: dict[str, str]) -> Target | ProgramTarget:
    path, name, found = _load(text, request)
    typed = [word for item in sorted(settings.items()) for word in ("--set", "=".join(item))]
    target = _from_definition(path, name, found, request, settings)
    hardware, options = target.hardware, list[str]()
    if isinstance(hardware, Pipeline) and hardware is not found:
        options += kernel_options(hardware)
    elif hardware is not found:
        options += ["--inputs", request.inputs.name] if request.inputs and is_program(hardware) else []
        options += [*timing_options(hardware.timing), *typed]
        options += (word for format in request.formats or () for word in ("--format", format))
        options += ["--budget", request.budget] if request.budget else []
    remember(hardware, [f"{path.name}:{name}", *options])
    return target


def _from_definition(
    path: Path, name: str, found: Any, request: Request, settings: dict[str, str]
) -> Target | ProgramTarget:
    if is_program(found):
        given = Example.read(name, found.function, path, request.inputs, settings) if request.inputs else None
        if not given and hasattr(found, "example"):  # as a stencil has
            call = Call(inspect.signature(found.function), found.example())
            given = Example(name, found.function, path, path, call, reproducible=False)
        unused = [
            key for key in settings if not (request.inputs and given and find(key, given.call.arguments))
        ]
        unused = [key for key in unused if (key.lower(), settings[key]) != ("devices", str(found.devices))]
        _refuse_options(name, path, request, unused)
        found.name = name
        return ProgramTarget(found, given, is_compiled_here=False)
    if is_stream(found) or inspect.isgeneratorfunction(found):
        return _stream(path, name, found, request, settings)
    if request.inputs and not isinstance(found, Hardware):
        example, formats = Example.read(name, found, path, request.inputs, settings), _formats(request)
        options = {**request.defaults, **request.timing, "budget": parse_budget(request.budget)}
        with working(f"compiling {name}"):
            return ProgramTarget(
                example.compile(formats.pop(_EVERY_ARGUMENT, None), formats, **options), example
            )

    _refuse_options_of_programs(name, request)
    if not isinstance(found, Hardware):
        with source.as_script(path):
            return _compile(name, found, request, settings)
    parameters = take_parameters(settings, found.kernel.parameters) if isinstance(found, Pipeline) else {}
    _refuse_options(name, path, request, settings)
    found.name = name
    return Target(found, parameters=parameters)


def _stream(path: Path, name: str, found: Any, request: Request, settings: dict[str, str]) -> Target:
    if is_stream(found):
        parameters, found.name = take_parameters(settings, found.behaviour.parameters), name
        _refuse_options(name, path, request, settings)
        return Target(found, parameters=parameters, inputs=request.inputs)
    generator, formats = Generator.read(name, found, path, settings), _formats(request)
    options = {**request.defaults, **request.timing, "budget": parse_budget(request.budget)}
    with working(f"compiling {name}"):
        stream = generator.compile(formats.pop(_EVERY_ARGUMENT, None), formats, **options)
    return Target(stream, parameters=stream_parameters(settings, stream.behaviour), inputs=request.inputs)


def resolve_generator(text: str, request: Request, settings: dict[str, str]) -> Generator | None:
    """FILE:NAME, not yet compiled, if it is a generator function. Its own settings leave the others."""
    if designs.is_design(name := text.strip().lower()) or name in library.SUMMARIES:
        return None
    path, name, found = _load(text, request)
    return Generator.read(name, found, path, settings) if inspect.isgeneratorfunction(found) else None


def stream_parameters(settings: dict[str, str], behaviour: "Behaviour") -> dict[str, Any]:
    """The values that the settings give to its parameters. No other setting may be left."""
    parameters = take_parameters(settings, behaviour.parameters)
    if settings:
        known = ["interval", "shapes.ARGUMENT", *(p.name for p in behaviour.parameters)]
        raise InputError(
            f"{behaviour.name} has no setting {next(iter(settings))!r}; it has {', '.join(known)}"
        )
    return parameters


def _refuse_options(name: str, path: Path, request: Request, settings: Iterable[str]) -> None:
    """Refuses options of compilation for hardware that its file has already compiled."""
    typed = {"format": request.formats, "budget": request.budget}
    given = [*(key for key in typed if typed[key]), *request.timing, *(f"set {key}" for key in settings)]
    if given:
        raise InputError(f"{name} is compiled already, so --{given[0]} does not apply; change it in {path}")


def _refuse_options_of_programs(name: str, request: Request) -> None:
    if request.inputs is not None:
        raise InputError(f"--inputs applies only to a function that is to be a program, not to {name}")
    if request.budget is not None and designs.is_design(name):
        raise InputError(f"the preset of {name} sets its budget; leave out --budget")


def _compile(name: str, function: Function, request: Request, settings: dict[str, str]) -> Target:
    arguments = _argument_names(function)

    def argument(typed: str, option: str) -> str:
        if (found := find(typed, arguments)) is None:
            raise InputError(f"{option} names {typed!r}, but {name} has only {', '.join(arguments)}")
        return found

    formats = _formats(request)
    common = dict.fromkeys(arguments, formats.pop(_EVERY_ARGUMENT)) if _EVERY_ARGUMENT in formats else {}
    own: dict[str, str] = {}
    for typed, value in formats.items():
        add_once(own, argument(typed, "--format"), value, "--format")

    options: dict[str, Any] = {"shapes": {}, "ranges": {}, "budget": parse_budget(request.budget)}
    for key in list(settings):
        option, _, typed = key.partition(".")
        if key.lower() == "latency" or (key.lower() == "interval" and "interval" not in arguments):
            options[key.lower()] = cycles(key.lower(), settings.pop(key))
        elif typed and (option := option.lower().removesuffix("s") + "s") in ("shapes", "ranges"):
            options[option][argument(typed, f"--set {key}")] = tuple(numbers(key, settings.pop(key)))

    pipeline = compile(function, format=common | own, **{**request.defaults, **request.timing}, **options)
    pipeline.name = name
    parameters = take_parameters(settings, pipeline.kernel.parameters)
    if settings:
        known = [
            "latency",
            "interval",
            "shapes.ARGUMENT",
            "ranges.ARGUMENT",
            *(p.name for p in pipeline.kernel.parameters),
        ]
        raise InputError(f"{name} has no setting {next(iter(settings))!r}; it has {', '.join(known)}")
    return Target(pipeline, reference=function, parameters=parameters)


def _formats(request: Request) -> dict[str, str]:
    items = (item for option in request.formats or () for item in option.split(","))
    named = (item if "=" in item else f"{_EVERY_ARGUMENT}={item.strip() or repr(item)}" for item in items)
    return assignments("--format", named)


def take_parameters(settings: dict[str, str], parameters: Sequence[Variable]) -> dict[str, Any]:
    """Removes the settings that name run-time parameters, and gives their values."""
    declared = {parameter.name: parameter for parameter in parameters}
    values = {}
    for key in list(settings):
        if name := find(key, declared):
            given, nodes = numbers(key, settings.pop(key)), declared[name].nodes
            if len(given) != nodes.size:
                raise InputError(
                    f"--set {key} takes {nodes.size} number{'s' * (nodes.size > 1)}, not {len(given)}"
                )
            values[name] = np.reshape(np.array(given, dtype=float), nodes.shape)
    return values


def _argument_names(function: Function) -> list[str]:
    """The positional arguments and the parameters."""
    if isinstance(function, np.ufunc):
        return ["x"] if function.nin == 1 else list("abc"[: function.nin])
    try:
        declared = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []  # the compiler says why it is no kernel
    constants = getattr(function, "keywords", {})
    return [
        each.name for each in declared if each.kind is not each.VAR_KEYWORD and each.name not in constants
    ]
