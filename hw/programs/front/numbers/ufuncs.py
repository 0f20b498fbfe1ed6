"""A ufunc on scalars, with NumPy's promotion."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace.cores.formats import Fixed
from tailrace.hw.hls.kernel import common_format
from tailrace.hw.hls.tracer import UFUNCS
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.dtypes import DType
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers import complexes, integers, reals
from tailrace.hw.programs.front.numbers.convert import (
    adopt,
    convert,
    is_nonzero,
    kept,
    narrowed,
    number_of,
    rounded,
    wrapped,
)
from tailrace.hw.programs.front.objects import Scalar
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import Integer, Value


def resolve(
    b: Builder, ufunc: np.ufunc, dtypes: Sequence[DType], dtype: Any = None
) -> tuple[list[DType], DType]:
    """The types that NumPy would bring the operands to, and the type of the result."""
    given = [x.python if x.weak and x.kind != "b" else x.numpy for x in dtypes]
    options: Any = {} if dtype is None else {"signature": (None,) * ufunc.nin + (np.dtype(dtype),)}
    if all(x.weak for x in dtypes):
        given = [x.numpy for x in dtypes]
    *inputs, output = ufunc.resolve_dtypes((*given, None), **options)
    return [b.types.result(x, dtypes) for x in inputs], b.types.result(output, dtypes)


def compute(b: Builder, ufunc: np.ufunc, operands: Sequence[Scalar], dtype: Any = None) -> Scalar:
    """The ufunc's result."""
    inputs, output = resolve(b, ufunc, [x.dtype for x in operands], dtype)
    b.arithmetic.append((ufunc, *inputs))
    if ufunc in integers.LOGIC:
        parts = (integers.LOGIC[ufunc](*map(is_nonzero, operands)),)
    elif ufunc in integers.COMPARISONS and all(x.dtype.is_whole for x in operands):
        parts = (integers.COMPARISONS[ufunc](*(x.value for x in operands)),)
    elif inputs[0].is_whole:
        parts = (_on_integers(b, ufunc, [adopt(b, x, inputs[0]) for x in operands], output),)
    else:
        return Scalar(output, _on_floats(b, ufunc, operands, inputs[0]))
    b.stamp(parts)
    return Scalar(output, parts)


def real_operand(b: Builder, x: Scalar, dtype: DType) -> Value:
    """A real number, for an operation in that type."""
    assert dtype.format is not None
    exact = narrowed(x.value, x.dtype) if x.dtype.is_whole else x.value
    return kept(b, exact, reals.operand(exact, dtype.format), dtype)


def choose(b: Builder, condition: Value, x: Scalar, y: Scalar, dtype: DType) -> Scalar:
    """One of two numbers, in that type."""
    x, y = convert(b, x, dtype), convert(b, y, dtype)
    return Scalar(
        dtype, tuple(values.select(condition, *pair) for pair in zip(x.parts, y.parts, strict=True))
    )


def _on_integers(b: Builder, ufunc: np.ufunc, operands: Sequence[Scalar], output: DType) -> Value:
    dtype, type = operands[0].dtype, output.range
    is_linear = ufunc in (np.add, np.subtract, np.negative)
    xs = [x.value if is_linear else narrowed(x.value, dtype) for x in operands]
    rules = integers.ON_TRUTHS if dtype.kind == "b" else integers.RULES
    if ufunc in rules:
        exact = rules[ufunc](*xs)
    elif ufunc is np.left_shift:
        exact = integers.shifted_left(xs[0], xs[1], type.width)
    elif ufunc is np.right_shift:
        exact = integers.shifted_right(xs[0], xs[1], type.width)
    elif ufunc is np.power:
        b.check(xs[1] >= 0, ValueError, "Integers to negative integer powers are not allowed.")
        exponent = values.within(xs[1], Integer(0, type.greatest))
        exact = integers.power(b, xs[0], exponent, type, lambda x: wrapped(b, x, type))
    else:
        raise CompileError(f"np.{ufunc.__name__} cannot take integers here; write it with arithmetic")
    return wrapped(b, exact, type)


def _constant_factor(ufunc: np.ufunc, operands: Sequence[Scalar]) -> tuple[Scalar, float] | None:
    """The other operand and the constant, of a product or quotient with one."""
    orders = [operands, operands[::-1]] if ufunc is np.multiply else [operands] if ufunc is np.divide else []
    for x, y in orders:
        if (known := number_of(y.value)) and math.isfinite(known):
            return x, known if ufunc is np.multiply else 1 / known
    return None


def _on_floats(b: Builder, ufunc: np.ufunc, operands: Sequence[Scalar], dtype: DType) -> tuple[Value, ...]:
    if dtype.is_complex:
        pairs = [convert(b, x, dtype).parts for x in operands]
        parts = complexes.apply(ufunc, pairs, [not x.dtype.is_complex for x in operands])
        if len(parts) == 2 and isinstance(dtype.format, Fixed):
            common = common_format(part.type for part in parts if isinstance(part.type, Fixed))
            parts = tuple(rounded(part, common) for part in parts)
    elif (factor := _constant_factor(ufunc, operands)) and isinstance(dtype.format, Fixed):
        parts = (reals.scaled(real_operand(b, factor[0], dtype), factor[1]),)
    elif ufunc in UFUNCS:
        parts = (reals.apply(ufunc, [real_operand(b, x, dtype) for x in operands]),)
    else:
        raise CompileError(
            f"{ufunc.__name__} has no hardware; write it with arithmetic, np.where and functions such as "
            "sqrt, exp, log, sin, arctan2, tanh and erf, or use tr.tabulate"
        )
    b.stamp(parts)
    return parts
