"""Run a user's function on symbolic values, to get its kernel."""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import DEFAULT_FORMAT, Boolean, Format, parse_format, real_array
from tailrace.hw.hls import arrays, rules  # noqa: F401  (they fill the tracer's tables)
from tailrace.hw.hls.blame import blaming_the_user
from tailrace.hw.hls.kernel import (
    UNBOUNDED,
    Interval,
    Kernel,
    KernelGraph,
    Variable,
    common_format,
    elementwise,
)
from tailrace.hw.hls.tracer import Scalar, as_number, as_objects, context, holding, is_truth, wrap

Function: TypeAlias = Callable[..., Any]
Formats: TypeAlias = Format | str | Mapping[str, Format | str]
Shapes: TypeAlias = Mapping[str, int | Sequence[int]]
Ranges: TypeAlias = Mapping[str, Interval]

MOST_ELEMENTS = 4096
# Options of `model` and `simulate`, which take parameters by keyword too.
RESERVED_NAMES = ("raw", "simulator")


def trace(
    function: Function,
    *,
    format: Formats = DEFAULT_FORMAT,
    shapes: Shapes | None = None,
    ranges: Ranges | None = None,
) -> Kernel:
    """The kernel whose positional arguments stream."""
    tracing = Tracing(function, format, shapes or {}, ranges or {})
    tracing.check_names(tracing.positional)
    if not tracing.positional:
        raise InputError(f"{tracing.name} has no positional argument, so it has nothing to stream")
    arguments = [tracing.variable(name) for name in tracing.positional]
    return tracing.run(arguments, [tracing.value(argument) for argument in arguments])


class Tracing:
    """One function on its way to a kernel. Patterns use this to give it arguments of their own kind."""

    def __init__(self, function: Function, format: Formats, shapes: Shapes, ranges: Ranges) -> None:
        for option, given in (("shapes", shapes), ("ranges", ranges)):
            if not isinstance(given, Mapping):
                raise InputError(
                    f"{option} is {given!r}; give a dict, with an entry for each argument that needs one"
                )
        self._function, self._formats, self._shapes, self._ranges = function, format, shapes, ranges
        self._graph = KernelGraph()
        self.name = getattr(getattr(function, "func", function), "__name__", "kernel").strip("<>")
        self.positional, self._defaults = _signature(function, self.name)

    def check_names(self, streamed: Iterable[str]) -> None:
        """Refuse options that name nothing, and parameters that could not be passed."""
        known = [*streamed, *self._defaults]
        for option, names in (("format", self._formats), ("shapes", self._shapes), ("ranges", self._ranges)):
            if isinstance(names, Mapping) and (unknown := [name for name in names if name not in known]):
                raise InputError(
                    f"{option} names {unknown[0]!r}, but {self.name} has only {', '.join(known)}"
                )
        for name in self._defaults:
            if name in RESERVED_NAMES or known.count(name) > 1:
                raise InputError(f"a parameter cannot be called {name!r}, which is taken; rename it")

    def variable(self, name: str, prefix: str = "") -> Variable:
        """A new input, with the format, shape and range that were given for that name."""
        formats, default = self._formats, self._defaults.get(name)
        format = parse_format(formats.get(name, DEFAULT_FORMAT) if isinstance(formats, Mapping) else formats)
        shape = _shape(name, self._shapes.get(name, np.shape(0 if default is None else default)))
        nodes = elementwise(
            lambda index: self._graph.node("input", (), format, detail=(prefix + name, index)),
            np.arange(math.prod(shape)).reshape(shape),
        )
        return Variable(
            prefix + name, format, nodes, default, _range(name, self._ranges.get(name, UNBOUNDED))
        )

    def value(self, variable: Variable) -> Any:
        """What the function sees of an input."""
        return wrap(elementwise(lambda node: Scalar(self._graph, node), variable.nodes))

    def run(self, arguments: Sequence[Variable], values: Sequence[Any]) -> Kernel:
        """Call the function with these positional values, which are made of those arguments."""
        parameters = [self.variable(name) for name in self._defaults]
        with blaming_the_user():
            returned = self._function(*values, **{p.name: self.value(p) for p in parameters})
        returns_tuple = isinstance(returned, tuple | list)
        named = {f"result_{k}": x for k, x in enumerate(returned)} if returns_tuple else {"result": returned}
        fallback = common_format(node.format for argument in arguments for node in argument.nodes.flat)
        results = tuple(self._result(name, value, fallback) for name, value in named.items())
        if not results:
            raise InputError(f"{self.name} returns nothing; return a number, an array or a tuple of them")
        return Kernel(
            name=self.name,
            arguments=tuple(arguments),
            parameters=tuple(parameters),
            results=results,
            returns_tuple=returns_tuple,
        )

    def _result(self, name: str, value: Any, fallback: Format) -> Variable:
        items = as_objects(value)
        if not items.size or not all(
            isinstance(item, Scalar | int | float | np.number | np.bool_) for item in items.flat
        ):
            raise InputError(f"{self.name} returns {value!r}; return a number, an array or a tuple of them")
        traced = [item for item in items.flat if isinstance(item, Scalar)]
        if len(traced) == items.size and all(map(is_truth, traced)):
            return Variable(name, Boolean(), elementwise(lambda item: item.node, items))
        format = holding(context(*traced)[1] if traced else fallback, items.flat)
        return Variable(name, format, elementwise(lambda item: as_number(item, self._graph, format), items))


def _signature(function: Function, name: str) -> tuple[list[str], dict[str, Any]]:
    """The positional arguments' names, and each parameter's default or None."""
    if isinstance(function, np.ufunc):
        return ["x"] if function.nin == 1 else list("abc"[: function.nin]), {}
    try:
        declared = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise InputError(f"{function!r} is no kernel; pass a Python function or a NumPy ufunc") from None
    constants = function.keywords if isinstance(function, functools.partial) else {}
    positional, defaults = [], {}
    for argument in declared:
        if argument.kind is argument.VAR_POSITIONAL:
            raise InputError(f"{name} takes *{argument.name}; name each argument, since each becomes a port")
        if argument.kind in (argument.POSITIONAL_ONLY, argument.POSITIONAL_OR_KEYWORD):
            positional.append(argument.name)
        elif argument.kind is argument.KEYWORD_ONLY and argument.name not in constants:
            defaults[argument.name] = None if argument.default is argument.empty else argument.default
    return positional, defaults


def _shape(name: str, shape: Any) -> tuple[int, ...]:
    try:
        lengths = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    except TypeError:
        lengths = (0,)
    if min(lengths, default=1) < 1 or math.prod(lengths) > MOST_ELEMENTS:
        raise InputError(
            f"the shape of {name} is {shape!r}; give positive lengths such as (3,), "
            f"with at most {MOST_ELEMENTS} elements in all"
        )
    return lengths


def _range(name: str, bounds: Any) -> Interval:
    try:
        least, greatest = real_array(bounds).tolist()
        if isinstance(least, float) and least <= greatest:
            return least, greatest
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"the range of {name} is {bounds!r}; give its least and its greatest value, such as (0, 6.3)"
    )
