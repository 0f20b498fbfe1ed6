"""The rules for tailrace's own functions: casts, fused products and tables."""

from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed, parse_format
from tailrace.hw.hls.rules import fma
from tailrace.hw.hls.tabulate import Tabulated
from tailrace.hw.hls.tracer import cast
from tailrace.hw.programs.front.arrays.elementwise import mapped
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.dtypes import DType
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers import reals
from tailrace.hw.programs.front.numbers.convert import (
    convert,
)
from tailrace.hw.programs.front.numbers.ufuncs import real_operand
from tailrace.hw.programs.front.objects import Scalar
from tailrace.hw.programs.front.python.builtins import real_scalar
from tailrace.hw.programs.front.registry import CALLABLES, rule
from tailrace.hw.programs.ir import operations
from tailrace.hw.programs.ir.values import Integer, Value


def handed_on(b: Builder, value: Value) -> Scalar:
    """A float64 in NumPy. Where the program has formats, it keeps its own, as it would in a kernel."""
    assert not isinstance(value.type, Integer)
    own = Scalar(DType(np.dtype(float), value.type), (value,))
    has_formats = (b.types.format or b.types.named) and not b.is_stream
    return own if has_formats else convert(b, own, b.types.of(float))


@rule(cast)
def _cast(b: Builder, x: Any, format: Any) -> Any:
    target = DType(np.dtype(float), parse_format(format))
    return mapped(b, lambda y: handed_on(b, convert(b, real_scalar(b, y), target).value), [x], (cast, target))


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
        argument = convert(b, y, own).value
        value = operations.apply(table, argument)
        if isinstance(value.type, Fixed) and not table.clamp:  # which has no NaN
            least, greatest = (operations.number(end, argument.type) for end in table.domain)  # type: ignore[arg-type]
            is_inside = operations.apply(np.less_equal, least, argument)
            is_inside &= operations.apply(np.less_equal, argument, greatest)
            b.check(
                is_inside, InputError, "the table is called outside its domain; widen that, or use clamp=True"
            )
        return handed_on(b, value)

    return mapped(b, look_up, [x], table if table.clamp else None)


CALLABLES[Tabulated] = _tabulated
