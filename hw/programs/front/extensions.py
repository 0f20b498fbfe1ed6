"""The rules for tailrace's own functions: casts, tables, compiled kernels, and the library's intrinsics."""

from typing import Any

import numpy as np

from tailrace.cores.formats import Boolean, parse_format
from tailrace.hw.hls.kernel import Variable
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.hls.rules import fma
from tailrace.hw.hls.tabulate import Tabulated
from tailrace.hw.hls.tracer import cast
from tailrace.hw.programs.front.arrays.elementwise import mapped
from tailrace.hw.programs.front.arrays.lengths import broadcast, broadcast_shape, same_length
from tailrace.hw.programs.front.arrays.operands import as_numeric, element
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.dtypes import DType
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers import reals
from tailrace.hw.programs.front.numbers.convert import (
    convert,
    plain,
)
from tailrace.hw.programs.front.numbers.ufuncs import real_operand
from tailrace.hw.programs.front.objects import Numeric, Scalar, Shape, Tensor
from tailrace.hw.programs.front.python.builtins import real_scalar
from tailrace.hw.programs.front.python.imports import imported
from tailrace.hw.programs.front.registry import CALLABLES, rule
from tailrace.hw.programs.ir import operations, values
from tailrace.hw.programs.ir.values import BOOL, Integer, Value, as_value


def _handed_on(b: Builder, value: Value) -> Scalar:
    """A float64 in NumPy. Where the program has formats, it keeps its own, as it would in a kernel."""
    assert not isinstance(value.type, Integer)
    own = Scalar(DType(np.dtype(float), value.type), (value,))
    return own if b.types.format or b.types.named else convert(b, own, b.types.of(float))


@rule(cast)
def _cast(b: Builder, x: Any, format: Any) -> Any:
    target = DType(np.dtype(float), parse_format(format))
    return mapped(
        b, lambda y: _handed_on(b, convert(b, real_scalar(b, y), target).value), [x], (cast, target)
    )


@rule(fma)
def _fma(builder: Builder, /, a: Any, b: Any, c: Any) -> Any:
    def fused(*xs: Scalar) -> Scalar:
        dtype = builder.types.result(float, [real_scalar(builder, x).dtype for x in xs])
        return Scalar(dtype, (reals.apply(fma, [real_operand(builder, x, dtype) for x in xs]),))

    return mapped(builder, fused, [a, b, c], fma)


def _tabulated(b: Builder, table: Tabulated, x: Any) -> Any:
    if table.name is not None:
        raise CompileError("a program has no loadable tables; leave out loadable=, or index an array")

    def look_up(y: Scalar) -> Scalar:
        own = b.types.result(float, [y.dtype]) if real_scalar(b, y).dtype.is_whole else y.dtype
        return _handed_on(b, operations.apply(table, convert(b, y, own).value))

    return mapped(b, look_up, [x], table)


def _kernel(b: Builder, pipeline: Pipeline, /, *args: Any, **kwargs: Any) -> Any:
    """As its `model`: leading axes broadcast, and numbers are first rounded to their formats."""
    kernel, variables = pipeline.kernel, pipeline.kernel.arguments + pipeline.kernel.parameters
    if pipeline.circuit.loadable_tables:
        raise CompileError("a program has no loadable tables; compile the kernel without loadable=")
    given = {x.name: imported(b, x.default) for x in kernel.parameters if x.default is not None}
    given |= dict(zip((x.name for x in kernel.arguments), args, strict=False)) | kwargs
    if len(args) > len(kernel.arguments) or set(given) != {x.name for x in variables}:
        raise CompileError(f"{kernel.name} takes {', '.join(x.name for x in variables)}")
    operands = [_checked(b, x, as_numeric(b, given[x.name])) for x in variables]
    shape = broadcast_shape(
        b, [y.shape[: len(y.shape) - len(x.shape)] for x, y in zip(variables, operands, strict=True)]
    )
    types = [BOOL if isinstance(x.format, Boolean) else x.format for x in kernel.results]
    samples = [
        Scalar(b.types.of(bool), ()) if own == BOOL else _handed_on(b, values.constant(0, own))
        for own in types
    ]
    results = [b.allocate(shape + _lengths(x), y.dtype) for x, y in zip(kernel.results, samples, strict=True)]
    spread = [
        broadcast(b, y, shape + _lengths(x)) if isinstance(y, Tensor) else y
        for x, y in zip(variables, operands, strict=True)
    ]

    def at_point(at: Shape) -> None:
        words = [
            convert(b, real_scalar(b, element(b, y, at + place)), DType(np.dtype(float), x.format)).value  # type: ignore[arg-type]
            for x, y in zip(variables, spread, strict=True)
            for place in _places(x)
        ]
        places = [
            (y, own, place)
            for x, y, own in zip(kernel.results, results, types, strict=True)
            for place in _places(x)
        ]
        found = operations.call(pipeline.circuit, words, [own for _, own, _ in places])
        for (tensor, _, place), word in zip(places, found, strict=True):
            b.store(tensor, at + place, convert(b, Scalar(tensor.dtype, (word,)), tensor.dtype))

    b.nest(shape, at_point)
    items = [x if x.shape else plain(b.load(x, ())) for x in results]
    return tuple(items) if kernel.returns_tuple else items[0]


def _lengths(variable: Variable) -> Shape:
    return tuple(map(as_value, variable.shape))


def _places(variable: Variable) -> list[Shape]:
    return [tuple(map(as_value, place)) for place in np.ndindex(variable.shape)]


def _checked(b: Builder, variable: Variable, x: Numeric) -> Numeric:
    message, rank = f"the shape of {variable.name} must end in {variable.shape}", len(variable.shape)
    if len(x.shape) < rank:
        raise CompileError(message)
    for length, wanted in zip(x.shape[len(x.shape) - rank :], _lengths(variable), strict=True):
        same_length(b, length, wanted, message)
    return x


CALLABLES.update({Tabulated: _tabulated, Pipeline: _kernel})
