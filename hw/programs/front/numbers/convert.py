"""Scalars from plain numbers, and conversions between their types."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.cores.formats import Fixed, Float, Format, parse_format
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.dtypes import INT, DType, native_format
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.objects import NUMBERS, Scalar, Tensor, described, whole
from tailrace.hw.programs.ir import operations, values
from tailrace.hw.programs.ir.values import FALSE, INT64, Integer, Value, as_value

BINARY64 = parse_format("binary64")


def as_scalar(b: Builder, item: Any) -> Scalar:
    """A number, or the element of an array without axes. A constant keeps all its bits for now."""
    if isinstance(item, Scalar):
        return item
    if isinstance(item, Tensor) and not item.shape:
        return b.load(item, ())
    if not isinstance(item, NUMBERS):
        raise CompileError(f"a number is needed here, not {described(item)}")
    dtype, number = b.types.of_number(item), np.asarray(item).item()
    if dtype.is_whole:
        return Scalar(dtype, (as_value(int(number)),))
    parts = (number.real, number.imag) if dtype.is_complex else (number,)
    return Scalar(dtype, tuple(operations.number(part, BINARY64) for part in parts))


def as_integer(b: Builder, item: Any, what: str) -> Value:
    """What Python would take as an index."""
    is_scalar = isinstance(item, (Scalar, *NUMBERS)) or (isinstance(item, Tensor) and not item.shape)
    if not is_scalar or not (x := as_scalar(b, item)).dtype.is_whole:
        raise CompileError(f"{what} must be an integer, not {described(item)}; use int() or //")
    return x.value


def static_integer(b: Builder, item: Any, what: str) -> int:
    """An integer or truth value that must be known at compile time."""
    return b.static(as_integer(b, item, what), what)


def plain(x: Scalar) -> Any:
    """The scalar as a variable holds it."""
    return whole(x.value, x.dtype) if x.dtype.is_whole else x


def number_of(part: Value) -> float | None:
    """The number that a constant stands for."""
    if part.constant is None or isinstance(part.type, Integer):
        return part.constant
    return float(part.type.decode(part.constant))


def rounded(part: Value, format: Format) -> Value:
    """Any number in a format."""
    known = number_of(part)
    is_exact = part.type == BINARY64 or (isinstance(known, int) and abs(known) <= 2**53)
    if known is not None and is_exact and part.type != format:
        return operations.number(known, format)
    return operations.cast(part, format)


def narrowed(value: Value, dtype: DType) -> Value:
    """An integer that is known to fit its type, with no more bits than that has."""
    return value if value.constant is not None else values.within(value, dtype.range)


def wrapped(b: Builder, value: Value, type: Integer) -> Value:
    """The integer's low bits."""
    if value.constant is not None:
        return as_value(type.wrapped(value.constant))
    return value if value.op == "linear" and b.facts.inside(value, type) else values.wrap(value, type)


def is_nonzero(x: Scalar) -> Value:
    """The number's truth."""
    if x.dtype.is_whole:
        return ~x.value.equals(0)
    truth = FALSE
    for part in x.parts:
        truth |= operations.apply(_is_nonzero, part)
    return truth


def convert(b: Builder, x: Scalar, dtype: DType) -> Scalar:
    """As `astype` does."""
    if dtype.kind == "b":
        return Scalar(dtype, (is_nonzero(x),))
    if dtype.format is None:
        number = x.value if x.dtype.is_whole else _truncated(x.parts[0], dtype)
        return Scalar(dtype, (wrapped(b, number, dtype.range),))
    parts = (narrowed(x.value, x.dtype),) if x.dtype.is_whole else x.parts
    parts = (*parts, FALSE)[: 1 + dtype.is_complex]
    return Scalar(dtype, tuple(kept(b, part, rounded(part, dtype.format), dtype) for part in parts))


def kept(b: Builder, exact: Value, part: Value, dtype: DType) -> Value:
    """The rounded part. A user's constant that a format turns into zero or infinity is refused."""
    if exact.constant is not None and dtype.format != native_format(dtype.numpy) and not b.is_trusted:
        before, after = number_of(exact) or 0, number_of(part) or 0
        if before and math.isfinite(before) and (not after or math.isinf(after)):
            raise CompileError(f"the constant {before} is {after} in {part.type}; use a format that holds it")
    return part


def held(b: Builder, x: Scalar, dtype: DType) -> Scalar:
    """As a variable of a type that holds it has it at run time."""
    if not dtype.is_whole:
        return convert(b, x, dtype)
    if x.value.constant is not None and not dtype.range.holds(x.value.range):
        raise CompileError(f"{x.value.constant} needs more than a Python int's 64 bits here; use np.uint64")
    return replace(x, dtype=dtype)


def adopt(b: Builder, x: Scalar, dtype: DType) -> Scalar:
    """As an operand is converted: a Python integer must fit."""
    if x.dtype == INT and dtype.kind in "iu":
        message = f"Python integer out of bounds for {dtype.numpy}"
        b.check_range(x.value, dtype.range, OverflowError, message)
        return Scalar(dtype, (x.value if dtype.range == INT64 else values.within(x.value, dtype.range),))
    return convert(b, x, dtype)


def assigned(b: Builder, x: Scalar, dtype: DType) -> Scalar:
    """As a scalar is converted on its way into an array."""
    if x.dtype.is_complex and x.dtype.weak and dtype.kind in "iuf":
        raise CompileError(f"a complex number does not go into {dtype.numpy}; take .real or abs()")
    if dtype.kind == "i" or (dtype.kind == "u" and x.dtype.weak):
        if not x.dtype.is_whole:
            return adopt(b, to_python_int(b, x), dtype)
        return adopt(b, replace(x, dtype=INT), dtype)
    return convert(b, x, dtype)


def python_int(b: Builder, value: Value) -> Scalar:
    """An exact integer as a Python int, which has 64 bits."""
    if not b.is_trusted:
        b.check_range(value, INT64, OverflowError, "a Python int needs more than 64 bits")
    return Scalar(INT, (value,))


def to_python_int(b: Builder, x: Scalar) -> Scalar:
    """As `int` does."""
    if x.dtype.is_whole:
        return python_int(b, x.value)
    part = x.parts[0]
    if isinstance(part.type, Float) and not b.is_trusted:
        b.check(~operations.apply(np.isnan, part), ValueError, "cannot convert float NaN to integer")
        b.check(operations.apply(_fits_64_bits, part), OverflowError, "a Python int needs more than 64 bits")
    return Scalar(INT, (_toward_zero(part, 64),))


def _truncated(part: Value, dtype: DType) -> Value:
    """NumPy leaves what does not fit to the processor. This is what x86-64 gives."""
    bits = 32 if dtype.range.greatest < 2**31 else 65 if dtype.range.greatest >= 2**63 else 64
    number = _toward_zero(part, bits)
    if isinstance(part.type, Fixed) or bits == 65:
        return number
    is_below = operations.apply(_is_below_2_31 if bits == 32 else _is_below_2_63, part)
    return values.select(is_below, number, -(1 << bits - 1))


def _toward_zero(part: Value, bits: int) -> Value:
    """It saturates."""
    return values.bits(operations.cast(part, Fixed(bits, 0, rounding="trunc")), Integer.of(bits, signed=True))


def _is_nonzero(x: Any) -> Any:
    return x != 0


def _is_below_2_31(x: Any) -> Any:
    return x < 2.0**31


def _is_below_2_63(x: Any) -> Any:
    return x < 2.0**63


def _fits_64_bits(x: Any) -> Any:
    return abs(x) < 2.0**63
