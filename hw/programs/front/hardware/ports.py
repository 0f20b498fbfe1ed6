"""From a program's numbers to the ports of a compiled kernel and back, as the kernel's `model` goes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Boolean, Fixed, Float, Format, numbers_of
from tailrace.cores.graph.circuit import Circuit
from tailrace.hw.hls.compiled import Compiled
from tailrace.hw.hls.kernel import UNBOUNDED, Variable
from tailrace.hw.programs.front.arrays.lengths import broadcast, broadcast_shape, same_length
from tailrace.hw.programs.front.arrays.operands import as_numeric, element
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.extensions import handed_on
from tailrace.hw.programs.front.numbers.convert import narrowed, plain, rounded
from tailrace.hw.programs.front.objects import Numeric, Scalar, Shape, Tensor
from tailrace.hw.programs.front.python.builtins import real_scalar
from tailrace.hw.programs.front.python.imports import imported
from tailrace.hw.programs.ir import operations, values
from tailrace.hw.programs.ir.values import TRUE, Integer, Value, as_value, maximum, minimum

Words: TypeAlias = dict[str, list[Value]]
"""The patterns at each port, in row-major order."""


class Call:
    """The arguments of one call: `shape` is what the streamed ones broadcast to, before their own axes."""

    def __init__(
        self,
        b: Builder,
        hardware: Compiled,
        streamed: Mapping[str, Variable],
        args: Sequence[Any],
        kwargs: Any,
    ) -> None:
        self._b, self._hardware, self._streamed = b, hardware, streamed
        parameters = hardware.kernel.parameters
        if hardware.circuit.loadable_tables:
            raise CompileError(f"a program has no loadable tables; compile {hardware.name} without loadable=")
        positional, names = (
            dict(zip(streamed, args, strict=False)),
            [*streamed, *(p.name for p in parameters)],
        )
        given = (
            {p.name: imported(b, p.default) for p in parameters if p.default is not None}
            | positional
            | kwargs
        )
        if len(args) > len(streamed) or positional.keys() & kwargs.keys() or given.keys() != set(names):
            raise CompileError(f"{hardware.name} takes {', '.join(names)}")
        self._operands = {name: _shaped(b, x, as_numeric(b, given[name])) for name, x in streamed.items()}
        leading = [y.shape[: len(y.shape) - len(streamed[name].shape)] for name, y in self._operands.items()]
        self.shape = broadcast_shape(b, leading)
        self.parameters: Words = {}
        for parameter in parameters:
            operand = _shaped(b, parameter, as_numeric(b, given[parameter.name]))
            if len(operand.shape) > len(parameter.shape):
                raise CompileError(f"the parameter {parameter.name} must have the shape {parameter.shape}")
            self.parameters[parameter.name] = self._words(parameter, operand, ())

    def read(self, at: Shape) -> Words:
        """The streamed arguments at that point of the shape."""
        words = {}
        for name, variable in self._streamed.items():
            x = self._operands[name]
            spread = (
                broadcast(self._b, x, self.shape + lengths(variable.shape)) if isinstance(x, Tensor) else x
            )
            words[name] = self._words(variable, spread, at)
        return words

    def check_domains(self, words: Words, counts: Value = TRUE) -> None:
        """Stop the run where a table with a fixed-point result is called outside its domain."""
        if circuit := self._hardware.domain_check.circuit:
            (call,) = evaluate(circuit, words | self.parameters)
            message = f"{self._hardware.name} calls a table outside its domain; widen that, or use clamp=True"
            self._b.check(call.equals(0) | ~counts, InputError, message)

    def _words(self, variable: Variable, x: Numeric, at: Shape) -> list[Value]:
        b = self._b
        return [
            _encoded(b, variable, real_scalar(b, element(b, x, at + own))) for own in places(variable.shape)
        ]


class Results:
    """New arrays for these results, with that leading shape."""

    def __init__(self, b: Builder, variables: Sequence[Variable], shape: Shape, *, is_tuple: bool) -> None:
        self._b, self._variables, self._is_tuple = b, variables, is_tuple
        dtypes = [decoded(b, values.FALSE, x.format).dtype for x in variables]
        self._tensors = [
            b.allocate(shape + lengths(x.shape), own) for x, own in zip(variables, dtypes, strict=True)
        ]

    def write(self, at: Shape, patterns: Sequence[Value]) -> None:
        """All their words at one point."""
        own = [
            (x, y, place)
            for x, y in zip(self._variables, self._tensors, strict=True)
            for place in places(x.shape)
        ]
        for (variable, tensor, place), pattern in zip(own, patterns, strict=True):
            self._b.store(tensor, at + place, decoded(self._b, pattern, variable.format))

    def returned(self) -> Any:
        """As the kernel's function would return them."""
        items = [x if x.shape else plain(self._b.load(x, ())) for x in self._tensors]
        return tuple(items) if self._is_tuple else items[0]


def evaluate(circuit: Circuit, words: Mapping[str, Sequence[Value]]) -> list[Value]:
    """The pattern of each word of the results of a circuit without state."""
    operands = [x for port in circuit.arguments + circuit.parameters for x in words[port.name]]
    widths = [port.width for port in circuit.results for _ in port.words.flat]
    return operations.call(circuit, operands, [Integer.of(width, signed=False) for width in widths])


def decoded(b: Builder, pattern: Value, format: Format | Boolean) -> Scalar:
    """The number that the kernel's `model` gives for it."""
    dtype = numbers_of(np.zeros(1, np.uint64), format).dtype
    if dtype.kind == "f" and not isinstance(format, Boolean):
        return handed_on(b, values.bits(pattern, format))
    if format.width > 64:
        raise CompileError(f"a program has no integers as wide as {format}; cast the kernel's result")
    is_signed = isinstance(format, Fixed) and format.signed
    return Scalar(b.types.of(dtype), (values.bits(pattern, Integer.of(format.width, signed=is_signed)),))


def lengths(shape: Sequence[int]) -> Shape:
    """As values."""
    return tuple(map(as_value, shape))


def places(shape: Sequence[int]) -> list[Shape]:
    """Every index of that shape, in row-major order."""
    return list(map(lengths, np.ndindex(*shape)))


def _shaped(b: Builder, variable: Variable, x: Numeric) -> Numeric:
    message, rank = f"the shape of {variable.name} must end in {variable.shape}", len(variable.shape)
    if len(x.shape) < rank:
        raise CompileError(message)
    for length, wanted in zip(x.shape[len(x.shape) - rank :], lengths(variable.shape), strict=True):
        same_length(b, length, wanted, message)
    return x


def _encoded(b: Builder, variable: Variable, x: Scalar) -> Value:
    """Rounded to the variable's format. The run stops where `Variable.encode` would raise."""
    format, part = variable.format, narrowed(x.value, x.dtype) if x.dtype.is_whole else x.value
    message = f"{variable.name} lies outside its format {format}, or its declared range"
    is_bounded = variable.range != UNBOUNDED and variable.nodes.flat[0] in variable.trusted
    if isinstance(format, Float):
        value = rounded(part, format)
        least, greatest = (operations.number(end, format) for end in variable.range)
        is_outside = operations.apply(np.less, value, least) | operations.apply(np.less, greatest, value)
        b.check(~is_outside if is_bounded else TRUE, InputError, message)
        return value
    assert isinstance(format, Fixed)
    wide = replace(format, integer_bits=format.integer_bits + 2, signed=True, overflow="saturate")
    units = values.bits(rounded(part, wide), Integer.of(wide.width, signed=True))
    low, high = format.limits
    slack = min(format.fraction_bits, 1)  # so that q1.15 takes 1.0
    clamped = minimum(maximum(units, low), high)
    is_inside = (units >= low - slack) & (units <= high + slack)
    if is_bounded:
        is_inside &= (clamped >= variable.limits[0]) & (clamped <= variable.limits[1])
    if isinstance(part.type, Float):
        is_inside &= ~operations.apply(np.isnan, part)
    b.check(is_inside, InputError, message)
    return values.bits(clamped, format)
