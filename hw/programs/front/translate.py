"""From a function and example arguments to a routine, and the host's side of a call."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import parse_format
from tailrace.hw.programs import library  # noqa: F401  (it fills the registry)
from tailrace.hw.programs.front import extensions, hardware  # noqa: F401  (and so do these)
from tailrace.hw.programs.front.arguments import Argument, Inputs
from tailrace.hw.programs.front.arrays import joining, products  # noqa: F401
from tailrace.hw.programs.front.binding import Call, bind
from tailrace.hw.programs.front.compiled import Compiled, compile_once
from tailrace.hw.programs.front.dtypes import Types
from tailrace.hw.programs.front.python import intrinsics, maths  # noqa: F401
from tailrace.hw.programs.front.specialisation import Specialisation
from tailrace.hw.programs.ir.statements import Routine


def translate(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    format: Any = None,
) -> "Translation":
    """The function, for arguments with the types and ranks of these.

    `format` is one format for every float, or a mapping by argument or variable name. Whatever cannot be
    compiled raises an `InputError` with the user's line.
    """
    return Translation(function, args, kwargs, format)


class Translation:
    """A function as a routine. Make one with `translate`."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        format: Any,
    ) -> None:
        self._function = function
        try:
            self._signature = inspect.signature(function)
        except (TypeError, ValueError):
            raise InputError(
                f"{function!r} is no program; pass a function that is written in Python"
            ) from None
        self._name = getattr(getattr(function, "func", function), "__name__", "program").strip("<>")
        if isinstance(format, Mapping):
            self._types = Types(named={name: parse_format(own) for name, own in format.items()})
        else:
            self._types = Types(None if format is None else parse_format(format))
        self._compiled = self._compile(self._arguments(args, kwargs))
        self._verdicts: dict[tuple[str, ...], bool] = {}

    @property
    def routine(self) -> Routine:
        """What the device runs."""
        return self._compiled.routine

    def bind(self, /, *args: Any, **kwargs: Any) -> Call:
        """A call with these arguments. They are refused if the routine is not for them."""
        roots = self._arguments(args, kwargs)
        return bind(self._compiled, roots, lambda: self._works_alike(roots))

    def describe(self) -> dict[str, Any]:
        """The arguments, what is fixed about them, and the results, for the manifest."""
        return self._compiled.describe()

    def _arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Argument]:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise InputError(f"{self._name}{self._signature} cannot be called this way: {error}") from None
        bound.apply_defaults()
        return [Argument.of(name, item) for name, item in bound.arguments.items()]

    def _compile(self, roots: list[Argument]) -> Compiled:
        """Again and again, until a pass learns nothing new about the integer inputs."""
        specialisation = Specialisation()
        inputs = Inputs(roots, self._types, specialisation)

        def call(run: Callable[..., Any], items: dict[str, Any]) -> Any:
            bound = inspect.BoundArguments(self._signature, items)
            return run(self._function, *bound.args, **bound.kwargs)

        while True:
            learned = specialisation.lessons
            try:
                with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                    compiled = compile_once(self._name, call, roots, inputs, self._types)
                if specialisation.lessons == learned:
                    return compiled
            except InputError:
                if specialisation.lessons == learned:
                    raise

    def _works_alike(self, roots: list[Argument]) -> bool:
        """Whether scalars of other types than the example's lead to the same operations and results."""
        kinds = tuple(x.kind for root in roots for x in root.walk())
        if kinds not in self._verdicts:
            try:
                self._verdicts[kinds] = self._compile(roots).behaviour == self._compiled.behaviour
            except InputError:
                return False
        return self._verdicts[kinds]
