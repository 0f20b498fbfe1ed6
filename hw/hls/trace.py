"""Run a user's function on symbolic values, to get its kernel."""

import copy
import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import (
    DEFAULT_FORMAT,
    Fixed,
    FormatLike,
    is_numpy_integer,
    parse_format,
    real_array,
)
from tailrace.hw.hls import arrays, formulas, masks, products, reductions, results, rules  # noqa: F401  (they fill the tracer's tables)
from tailrace.hw.hls.blame import blaming_the_user, located
from tailrace.hw.hls.intervals import trusted_inputs
from tailrace.hw.hls.kernel import UNBOUNDED, Interval, Kernel, Node, Variable, common_format, elementwise
from tailrace.hw.hls.purity import call_pure, refuse_mixing
from tailrace.hw.hls.tracer import Scalar, Traced, as_objects, wrap
from tailrace.hw.hls.values import TracedGraph, Unusable, has_no_fraction, known

Function: TypeAlias = Callable[..., Any]
Formats: TypeAlias = FormatLike | Mapping[str, FormatLike]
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
    headroom: int = 0,
    fuse: bool = False,
) -> Kernel:
    """The kernel whose positional arguments stream. `headroom` is as in `Tracing`."""
    tracing = Tracing(function, format, shapes or {}, ranges or {}, headroom=headroom)
    tracing.check_names(tracing.positional)
    if not tracing.positional:
        raise InputError(f"{tracing.name} has no positional argument, so it has nothing to stream")
    arguments = [tracing.variable(name) for name in tracing.positional]
    takes_arrays = not any(argument.shape for argument in arguments)
    kernel = tracing.run(
        arguments, [tracing.value(argument) for argument in arguments], takes_arrays=takes_arrays, fuse=fuse
    )
    if takes_arrays:
        refuse_mixing(function, kernel)
    return kernel


class Tracing:
    """One function on its way to a kernel. Patterns use this to give it arguments of their own kind.

    With `headroom`, the results are terms of sums that have that many more integer bits. Like any other
    intermediates, they then take the bits that they need.
    """

    def __init__(
        self, function: Function, format: Formats, shapes: Shapes, ranges: Ranges, *, headroom: int = 0
    ) -> None:
        for option, given in (("shapes", shapes), ("ranges", ranges)):
            if not isinstance(given, Mapping):
                raise InputError(
                    f"{option} is {given!r}; give a dict, with an entry for each argument that needs one"
                )
        self._function, self._formats, self._shapes, self._ranges = function, format, shapes, ranges
        self._graph, self._headroom = TracedGraph(), headroom
        self._trusted: set[Node] = set()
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

    def variable(self, name: str, prefix: str = "", *, is_fed_back: bool = False) -> Variable:
        """A new input, with the format, shape and range that were given for that name.

        Nothing checks the range of one that `is_fed_back` from earlier results, so no width depends on that.
        """
        formats, default = self._formats, self._defaults.get(name)
        given: Any = formats.get(name, DEFAULT_FORMAT) if isinstance(formats, Mapping) else formats
        format = parse_format(given)
        shape = checked_shape(name, self._shapes.get(name, np.shape(0 if default is None else default)))
        is_streamed = not shape and name not in self._defaults
        nodes = elementwise(
            lambda k: self._graph.node(
                "input", (), format, detail=(prefix + name, k), is_streamed=is_streamed
            ),
            np.arange(math.prod(shape)).reshape(shape),
        )
        bounds = _range(name, self._ranges.get(name, UNBOUNDED))
        self._graph.ranges.update(dict.fromkeys(nodes.flat, UNBOUNDED if is_fed_back else bounds))
        if is_fed_back:
            return Variable(
                prefix + name, format, nodes, default, UNBOUNDED if isinstance(format, Fixed) else bounds
            )
        return Variable(prefix + name, format, nodes, default, bounds, self._trusted)

    def value(self, variable: Variable) -> Any:
        """What the function sees of an input."""
        return wrap(
            elementwise(
                lambda node: Scalar(self._graph, node, node.format, has_no_fraction(node.format)),
                variable.nodes,
            )
        )

    def run(
        self,
        arguments: Sequence[Variable],
        values: Sequence[Any],
        *,
        takes_arrays: bool = False,
        fuse: bool = False,
    ) -> Kernel:
        """Call the function with these positional values, which are made of those arguments.

        If it `takes_arrays`, each value stands for the whole array that streams through.
        """
        graph, parameters = self._graph, [self.variable(name) for name in self._defaults]
        graph.takes_arrays = takes_arrays
        if reals := [node.format for node in graph.ranges if not is_numpy_integer(node.format)]:
            graph.real_format = common_format(reals)
        returned = None

        def call() -> list[Variable]:
            nonlocal returned
            with blaming_the_user():
                returned = self._function(*map(_fresh, values), **{p.name: self.value(p) for p in parameters})
            if graph.refusals:
                raise InputError(located(*graph.refusals[0]))
            if isinstance(returned, tuple | list):
                named = {f"result_{k}": self._returned(x) for k, x in enumerate(returned)}
            else:
                named = {"result": self._returned(returned)}
            if not named:
                raise InputError(f"{self.name} returns nothing; return a number, an array or a tuple of them")
            fallback = common_format(node.format for argument in arguments for node in argument.nodes.flat)
            return results.variables(graph, named, fallback, self._headroom)

        kernel = Kernel(
            name=self.name,
            results=tuple(call_pure(self._function, call)),
            arguments=tuple(arguments),
            parameters=tuple(parameters),
            returns_tuple=isinstance(returned, tuple | list),
            is_fused=fuse,
        )
        self._trusted.update(trusted_inputs(kernel))
        return kernel

    def _returned(self, value: Any) -> Any:
        if isinstance(value, masks.Selection):
            raise InputError(located(masks.REFUSAL, value.origin))
        items = as_objects(value)
        if not items.size or not all(isinstance(x, Scalar | Real | np.bool_ | Unusable) for x in items.flat):
            raise InputError(f"{self.name} returns {value!r}; return a number, an array or a tuple of them")
        if any(isinstance(x, Scalar) and x.graph is not self._graph for x in items.flat):
            raise InputError(
                "a traced value was kept from another kernel; compute it from this one's arguments"
            )
        return elementwise(lambda x: x if isinstance(x, Scalar) else known(x), items)


def _fresh(value: Any) -> Any:
    """A copy of a traced value, or of a record of them, that the function may change in place."""
    if isinstance(value, Traced):
        return copy.copy(value)
    record = copy.copy(value)
    vars(record).update({name: copy.copy(x) for name, x in vars(value).items() if isinstance(x, Traced)})
    return record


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


def checked_shape(name: str, shape: Any) -> tuple[int, ...]:
    """A user's shape for the argument of that name."""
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
