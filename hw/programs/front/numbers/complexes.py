"""Functions of complex numbers, as formulas on their real and imaginary parts."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import number_of
from tailrace.hw.programs.ir import operations
from tailrace.hw.programs.ir.values import Value

Formula: TypeAlias = Callable[..., tuple[Any, ...]]
Parts: TypeAlias = Sequence[Value]

LARGEST_UNROLLED_POWER = 99
"""As in NumPy."""


def apply(ufunc: np.ufunc, operands: Sequence[Parts], is_real: Sequence[bool]) -> tuple[Value, ...]:
    """The result's parts: one, if it is real. `is_real` marks the operands that were not complex."""
    if ufunc is np.multiply and any(is_real):
        z, scale = operands[::-1] if is_real[0] else operands
        return tuple(operations.apply(np.multiply, part, scale[0]) for part in z)
    if ufunc is np.divide and is_real[1]:
        return tuple(operations.apply(np.divide, part, operands[1][0]) for part in operands[0])
    if ufunc is np.power:
        exponent, imaginary = map(number_of, operands[1])
        if imaginary == 0 and exponent in range(-LARGEST_UNROLLED_POWER, LARGEST_UNROLLED_POWER + 1):
            return _evaluated(_whole_power(int(exponent or 0)), operands[:1], 2)
    if ufunc in _TO_REAL:
        return _evaluated(_TO_REAL[ufunc], operands, 1)
    if ufunc not in _TO_COMPLEX:
        raise CompileError(
            f"np.{ufunc.__name__} cannot take complex numbers here; write it with .real and .imag, "
            "or with arithmetic, abs, sqrt, exp and log"
        )
    return _evaluated(_TO_COMPLEX[ufunc], operands, 2)


def _evaluated(formula: Formula, operands: Sequence[Parts], count: int) -> tuple[Value, ...]:
    parts = [part for operand in operands for part in operand]
    return tuple(operations.apply(_part(formula, at), *parts) for at in range(count))


@functools.cache
def _part(formula: Formula, at: int) -> Callable[..., Any]:
    return lambda *parts: formula(*parts)[at]


def _multiply(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
    return a * c - b * d, a * d + b * c


def _square(a: Any, b: Any) -> tuple[Any, Any]:
    return a * a - b * b, a * b * 2


def _divide(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
    """Smith's method, which does not overflow on the way."""
    is_flat = abs(c) >= abs(d)
    large, small = np.where(is_flat, c, d), np.where(is_flat, d, c)
    first, second = np.where(is_flat, a, b), np.where(is_flat, b, a)
    ratio = np.where(large == 0, 0, small / large)
    scale = 1 / (large + small * ratio)
    across = (second - first * ratio) * scale
    return (first + second * ratio) * scale, np.where(is_flat, across, -across)


def _exp(a: Any, b: Any) -> tuple[Any, Any]:
    size = np.exp(a)
    return size * np.cos(b), np.where(b == 0, b, size * np.sin(b))


def _log(a: Any, b: Any) -> tuple[Any, Any]:
    return np.log(np.hypot(a, b)), np.arctan2(b, a)


def _sqrt(a: Any, b: Any) -> tuple[Any, Any]:
    large = np.where(np.isinf(b), math.inf, np.sqrt(np.hypot(a, b) * 0.5 + abs(a) * 0.5))
    small = np.where(np.isinf(b), math.inf, np.where(large == 0, 0, abs(b) / (large * 2)))
    return np.where(a < 0, small, large), np.copysign(np.where(a < 0, large, small), b)


def _power(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
    real, imaginary = _exp(*_multiply(*_log(a, b), c, d))
    is_zero, is_one = (a == 0) & (b == 0) & (c > 0), (c == 0) & (d == 0)
    return np.where(is_one, 1, np.where(is_zero, 0, real)), np.where(is_one | is_zero, 0, imaginary)


@functools.cache
def _whole_power(exponent: int) -> Formula:
    def power(a: Any, b: Any) -> tuple[Any, ...]:
        if exponent < 0:
            return _reciprocal(*_whole_power(-exponent)(a, b))
        if exponent <= 1:
            return (a, b) if exponent else (np.where(a == a, 1, 1), np.where(a == a, 0, 0))
        square = _square(*_whole_power(exponent // 2)(a, b))
        return _multiply(*square, a, b) if exponent % 2 else square

    return power


def _reciprocal(a: Any, b: Any) -> tuple[Any, Any]:
    return _divide(1, 0, a, b)


def _sinh(a: Any, b: Any) -> tuple[Any, Any]:
    return np.sinh(a) * np.cos(b), np.cosh(a) * np.sin(b)


def _cosh(a: Any, b: Any) -> tuple[Any, Any]:
    return np.cosh(a) * np.cos(b), np.sinh(a) * np.sin(b)


def _tanh(a: Any, b: Any) -> tuple[Any, Any]:
    along, across = np.tanh(a), np.tan(b)
    return _divide(along, across, 1, along * across)


def _sign(a: Any, b: Any) -> tuple[Any, Any]:
    size = np.hypot(a, b)
    return np.where(size == 0, 0, a / size), np.where(size == 0, 0, b / size)


_TO_COMPLEX: dict[np.ufunc, Formula] = {
    np.add: lambda a, b, c, d: (a + c, b + d),
    np.subtract: lambda a, b, c, d: (a - c, b - d),
    np.multiply: _multiply,
    np.divide: _divide,
    np.power: _power,
    np.square: _square,
    np.reciprocal: _reciprocal,
    np.negative: lambda a, b: (-a, -b),
    np.positive: lambda a, b: (a, b),
    np.conjugate: lambda a, b: (a, -b),
    np.rint: lambda a, b: (np.rint(a), np.rint(b)),
    np.sign: _sign,
    np.sqrt: _sqrt,
    np.exp: _exp,
    np.log: _log,
    np.log2: lambda a, b: tuple(part * math.log2(math.e) for part in _log(a, b)),
    np.log10: lambda a, b: tuple(part * math.log10(math.e) for part in _log(a, b)),
    np.sinh: _sinh,
    np.cosh: _cosh,
    np.tanh: _tanh,
    np.tan: lambda a, b: _tanh(b, a)[::-1],
    np.sin: lambda a, b: (np.sin(a) * np.cosh(b), np.cos(a) * np.sinh(b)),
    np.cos: lambda a, b: _cosh(-b, a),
}
_TO_REAL: dict[np.ufunc, Formula] = {
    np.absolute: lambda a, b: (np.hypot(a, b),),
    np.equal: lambda a, b, c, d: ((a == c) & (b == d),),
    np.not_equal: lambda a, b, c, d: ((a != c) | (b != d),),
    np.isnan: lambda a, b: (np.isnan(a) | np.isnan(b),),
    np.isinf: lambda a, b: (np.isinf(a) | np.isinf(b),),
    np.isfinite: lambda a, b: (np.isfinite(a) & np.isfinite(b),),
}
