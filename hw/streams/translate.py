"""A generator function through the programs' front end, to a state machine in binary64."""

import functools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Boolean, Fixed
from tailrace.hw.programs.front import translate as front  # noqa: F401  (it fills the registry)
from tailrace.hw.programs.front.arrays.operands import as_numeric
from tailrace.hw.programs.front.builder import Builder, new_tensor
from tailrace.hw.programs.front.compiled import blaming
from tailrace.hw.programs.front.dtypes import DType, Types
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import BINARY64, convert, narrowed
from tailrace.hw.programs.front.objects import Iterator, Scalar, Source, Tensor, described, like, whole
from tailrace.hw.programs.front.patterns import parts_of
from tailrace.hw.programs.front.python import calls, choices, generators
from tailrace.hw.programs.front.python.imports import CONSTANT, imported
from tailrace.hw.programs.front.specialisation import Specialisation
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.channels import Emit
from tailrace.hw.programs.ir.rewrite import walk
from tailrace.hw.programs.ir.values import BOOL, Integer, Line, Value, as_value
from tailrace.hw.programs.library import filters, iterators  # noqa: F401  (and so do these)
from tailrace.hw.streams import ALL
from tailrace.hw.streams.cells import Cells
from tailrace.hw.streams.fields import Field, Signature
from tailrace.hw.streams.flow import Flow
from tailrace.hw.streams.machine import Machine
from tailrace.hw.streams.steps import Rules
from tailrace.hw.streams.turns import Start, machine_of

RESULT = "result"
NO_YIELD = "{} never reaches a yield; a stream is a generator that does"


class Result(NamedTuple):
    """A field of the output, before it has a format."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Translation:
    """`fixed` has the whole-number parameters that a shape needs at compile time, each with that line."""

    machine: Machine
    results: tuple[Result, ...]
    gives_tuple: bool
    is_framed: bool
    fixed: dict[str, Line | None]
    takes_iterators: frozenset[str]
    variables: frozenset[str]


def translate(function: Callable[..., Any], signature: Signature, most_outputs: int) -> Translation:
    """Again and again, until a pass learns nothing new. A turn gives at most that many words."""
    filters.register()
    types = Types(None if signature.is_exact else BINARY64)
    specialisation, iterated = Specialisation(), set[str]()
    symbols = {
        field.name: _symbols(types, specialisation, field, is_parameter=field in signature.parameters)
        for field in signature.arguments + signature.parameters
    }
    while True:
        for symbol in list(specialisation.replaced):  # a port has no narrower range to check
            specialisation.fix(symbol, specialisation.reasons[symbol])
        learned = specialisation.lessons, len(iterated)
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                b = Builder(types, specialisation)
                translation = _Pass(b, signature, symbols, iterated).run(function, most_outputs)
            if learned == (specialisation.lessons, len(iterated)):
                return translation
        except InputError:
            if learned == (specialisation.lessons, len(iterated)):
                raise


def _symbols(
    types: Types, specialisation: Specialisation, field: Field, *, is_parameter: bool
) -> list[Value]:
    format, count = field.format, field.nodes.size
    if field.dtype.kind in "fc":
        return [values.symbol(field.name, BINARY64) for _ in range(count)]
    type = Integer(*format.limits) if isinstance(format, Fixed) else BOOL
    if is_parameter and not field.shape and field.default is not None and not isinstance(format, Boolean):
        return [specialisation.input(field.name, type, int(field.default))]  # type: ignore[arg-type]
    return [values.symbol(field.name, type) for _ in range(count)]


class _Pass:
    def __init__(
        self, b: Builder, signature: Signature, symbols: dict[str, list[Value]], iterated: set[str]
    ) -> None:
        self.b, self.signature, self.symbols, self.iterated = b, signature, symbols, iterated
        b.call, b.stream_formats = functools.partial(calls.call, b), signature.formats
        self.passes: dict[Value, tuple[Value, ...]] = {}
        self.constants: dict[Value, Cells] = {}
        self.yielded: dict[Emit, tuple[bool, list[tuple[tuple[int, ...], list[Scalar]]]]] = {}

    def run(self, function: Callable[..., Any], most_outputs: int) -> Translation:
        b, signature = self.b, self.signature
        with blaming(b):
            given = {field.name: self._argument(field) for field in signature.arguments}
            given |= {field.name: self._parameter(field) for field in signature.parameters}
            bound = signature.python.bind_partial()
            bound.apply_defaults()
            defaults = {name: imported(b, item) for name, item in bound.arguments.items()}
            bound.arguments = {name: (defaults | given)[name] for name in signature.python.parameters}
            try:
                generators.yield_from(b, self._yield, self._callable(function), *bound.args, **bound.kwargs)
            except generators.IsIteratorError as error:
                self.iterated.add(error.name)
                raise CompileError("the function is to be translated again") from None
            b.line, body = None, tuple(b.region.statements)
            named = signature.formats.keys() - {ALL, RESULT, *b.variables, *given}
            if unknown := [name for name in named if not name.startswith(f"{RESULT}_")]:
                raise CompileError(
                    f"format names {min(unknown)!r}, which is no argument or variable of {signature.name}"
                )
            results, gives_tuple = self._results([x for x in walk(body) if x in self.yielded])
            for memory, (tensor, elements) in b.constants.items():
                self.constants[memory] = _constant(tensor, elements)
            start = Start(
                inputs=tuple(x for field in signature.arguments for x in self.symbols[field.name]),
                parameters=tuple(x for field in signature.parameters for x in self.symbols[field.name]),
                passes=self.passes,
                constants=self.constants,
            )
            formats = {name: format for name, format in signature.formats.items() if name != ALL}
            rules = Rules(b=b, flow=Flow(body), formats=formats, most_outputs=most_outputs)
            machine, is_framed = machine_of(rules, start)
        return Translation(
            machine=machine,
            results=results,
            gives_tuple=gives_tuple,
            is_framed=is_framed,
            fixed={x.detail: line for x, line in b.specialisation.reasons.items()},
            takes_iterators=frozenset(self.iterated),
            variables=frozenset(b.variables),
        )

    def _callable(self, function: Any) -> Any:
        if not calls.is_interpreted(getattr(function, "func", function)):
            raise CompileError(
                f"{function!r} is no stream; pass a generator function that is written in Python"
            )
        return function

    def _argument(self, field: Field) -> Source | Iterator:
        b = self.b

        def open() -> Iterator:
            channel = values.symbol(field.name, BOOL)
            channel.origin, self.passes[channel] = b.line, tuple(self.symbols[field.name])

            def draw() -> tuple[Value, Any]:
                parts = [values.symbol(field.name, x.type) for x in self.symbols[field.name]]
                return generators.receive(b, channel, parts), self._item(field, parts)

            return Iterator(draw)

        return open() if field.name in self.iterated else Source(field.name, open)

    def _item(self, field: Field, parts: list[Value]) -> Any:
        b, dtype = self.b, self.b.types.of(field.dtype)
        scalars = _scalars(dtype, parts)
        if not field.own_shape:
            return scalars[0]
        tensor = b.allocate(tuple(map(as_value, field.own_shape)), dtype)
        for index, x in zip(np.ndindex(field.own_shape), scalars, strict=True):
            b.store(tensor, tuple(map(as_value, index)), x)
        return tensor

    def _parameter(self, field: Field) -> Any:
        b, default = self.b, field.default
        is_python = not isinstance(default, np.ndarray | np.generic) and (
            default is not None or not field.own_shape
        )
        dtype = b.types.of(
            np.int64 if is_python and field.dtype.kind in "iu" else field.dtype, weak=is_python
        )
        parts = [b.specialisation.current(x) for x in self.symbols[field.name]]
        if is_python or not field.own_shape:
            items = [whole(x.value, dtype) if dtype.is_whole else x for x in _scalars(dtype, parts)]
            return _nested(default, iter(items))
        tensor = new_tensor(field.name, tuple(map(as_value, field.own_shape)), dtype)
        self.constants[tensor.array.memory] = Cells(parts, len(parts), tensor.array.element, owner=CONSTANT)
        return replace(tensor, is_shared=True)

    def _yield(self, item: Any) -> None:
        item = choices.settled_within(self.b, item)
        fields = list(map(self._elements, item if isinstance(item, tuple) else [item]))
        self.yielded[emit := Emit(origin=self.b.line)] = isinstance(item, tuple), fields
        self.b.region.statements.append(emit)

    def _elements(self, item: Any) -> tuple[tuple[int, ...], list[Scalar]]:
        b = self.b
        if item is None or isinstance(item, str | dict):
            raise CompileError(f"a stream yields numbers, arrays and tuples of them, not {described(item)}")
        x = as_numeric(b, item)
        if isinstance(x, Scalar):
            return (), [x]
        shape = tuple(b.static(length, "the shape of what is yielded") for length in x.shape)
        if not math.prod(shape):
            raise CompileError("an array that is yielded cannot be empty")
        b.keep(x)
        return shape, [b.load(x, tuple(map(as_value, index))) for index in np.ndindex(shape)]

    def _results(self, emits: list[Any]) -> tuple[tuple[Result, ...], bool]:
        """Brings all that is yielded to one type, as np.array would."""
        if not emits:
            raise CompileError(NO_YIELD.format(self.signature.name))
        is_tuple, first = self.yielded[emits[0]]
        for emit in emits:
            own_is_tuple, fields = self.yielded[emit]
            if (own_is_tuple, [x[0] for x in fields]) != (is_tuple, [x[0] for x in first]) or not fields:
                self.b.line = emit.origin
                raise CompileError("each yield of a stream must give the same fields, with the same shapes")
        results = []
        for at, (shape, _) in enumerate(first):
            dtype = self.b.types.promoted(*(self.yielded[emit][1][at][1][0].dtype.strong for emit in emits))
            results.append(Result(f"{RESULT}_{at}" if is_tuple else RESULT, dtype.numpy, shape))
            for emit in emits:
                for x in self.yielded[emit][1][at][1]:
                    is_whole = dtype.is_whole and x.dtype.is_whole
                    emit.values.extend(
                        [narrowed(x.value, dtype)] if is_whole else convert(self.b, x, dtype).parts
                    )
        return tuple(results), is_tuple


def _scalars(dtype: DType, parts: list[Value]) -> list[Scalar]:
    step = 1 + dtype.is_complex
    return [Scalar(dtype, tuple(parts[at : at + step])) for at in range(0, len(parts), step)]


def _nested(original: Any, items: Any) -> Any:
    """The items in the original's tuples and lists."""
    is_sequence = isinstance(original, tuple | list)
    return like(original, [_nested(part, items) for part in original]) if is_sequence else next(items)


def _constant(tensor: Tensor, elements: np.ndarray[Any, Any]) -> Cells:
    format, numbers = (
        tensor.dtype.format,
        parts_of(np.ascontiguousarray(elements, tensor.dtype.numpy)).ravel(),
    )
    patterns = numbers if format is None else format.encode(numbers)
    base = [values.constant(int(pattern), format) for pattern in patterns.tolist()]
    return Cells(base, len(base), tensor.array.element, owner=CONSTANT)
