"""NumPy's ufuncs on integers and truth values. A rule gives the exact result, and its caller wraps it."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import FALSE, TRUE, Integer, Value, as_value, select


def magnitude(x: Value) -> Value:
    """|x|."""
    return values.within(select(x < 0, -x, x), Integer(0, max(-x.range.least, x.range.greatest)))


def shifted_left(x: Value, distance: Value, bits: int) -> Value:
    """A distance that is negative, or `bits` or more, gives 0."""
    is_inside = (distance >= 0) & (distance < bits)
    return select(is_inside, x << values.within(distance, Integer(0, bits - 1)), 0)


def shifted_right(x: Value, distance: Value, bits: int) -> Value:
    """A distance that is negative, or `bits` or more, leaves the sign."""
    return x >> values.within(select((distance >= 0) & (distance < bits), distance, bits), Integer(0, bits))


def power(b: Builder, base: Value, exponent: Value, type: Integer, fit: Callable[[Value], Value]) -> Value:
    """By squaring, for an exponent that is not negative. `fit` brings each product into the type."""
    if (known := exponent.constant) is not None:
        if known <= 1:
            return base if known else TRUE
        half = power(b, base, as_value(known // 2), type, fit)
        return fit(fit(half * half) * base) if known % 2 else fit(half * half)

    def turn(_: Value, carried: Any) -> list[Value]:
        product, square, rest = carried
        factor = select(rest > 1, square, 0)
        return [fit(product * select(rest & 1, square, 1)), fit(factor * factor), rest >> 1]

    exponent = values.within(exponent, Integer(0, 2**64 - 1))
    carried = [("power", type, TRUE), ("square", type, values.within(base, type))]
    carried.append(("exponent", Integer(0, exponent.range.greatest), exponent))
    bits = exponent.range.width
    return b.loop(values.minimum(exponent, bits), turn, carried)[0]


def _fmod(a: Value, b: Value) -> Value:
    rest = magnitude(a) % magnitude(b)
    return select(a < 0, -rest, rest)


def _bit_count(x: Value) -> Value:
    x = magnitude(x)
    return values.linear((1, x >> k & 1) for k in range(x.range.width))


def _same(x: Value) -> Value:
    return x


COMPARISONS: dict[np.ufunc, Callable[[Value, Value], Value]] = {
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: Value.equals,
    np.not_equal: lambda a, b: ~a.equals(b),
}
LOGIC: dict[np.ufunc, Callable[..., Value]] = {
    np.logical_and: operator.and_,
    np.logical_or: operator.or_,
    np.logical_xor: operator.xor,
    np.logical_not: operator.invert,
}
RULES: dict[Any, Any] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.fmod: _fmod,
    np.negative: operator.neg,
    np.absolute: magnitude,
    np.square: lambda x: x * x,
    np.sign: lambda x: (x > 0) - (x < 0),
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.invert: lambda x: -1 - x,
    np.bitwise_count: _bit_count,
    np.isfinite: lambda x: TRUE,
    np.isnan: lambda x: FALSE,
    np.isinf: lambda x: FALSE,
    np.minimum: values.minimum,
    np.fmin: values.minimum,
    np.maximum: values.maximum,
    np.fmax: values.maximum,
}
RULES.update(dict.fromkeys([np.positive, np.conjugate, np.floor, np.ceil, np.trunc], _same))
ON_TRUTHS: dict[Any, Any] = RULES | {np.invert: operator.invert}
ON_TRUTHS.update(dict.fromkeys([np.add, np.maximum, np.fmax], operator.or_))
ON_TRUTHS.update(dict.fromkeys([np.multiply, np.minimum, np.fmin], operator.and_))
