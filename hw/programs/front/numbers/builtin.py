"""Arithmetic on Python's own bool, int, float and complex, which raises where NumPy's does not."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tailrace.cores.formats import Float
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.dtypes import INT, TRUTH
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers import integers
from tailrace.hw.programs.front.numbers.convert import (
    BINARY64,
    convert,
    is_nonzero,
    narrowed,
    number_of,
    python_int,
)
from tailrace.hw.programs.front.numbers.ufuncs import compute
from tailrace.hw.programs.front.objects import Scalar
from tailrace.hw.programs.ir import operations, values
from tailrace.hw.programs.ir.values import FALSE, INT64, TRUE, Integer, Value

_DIVISIONS = (np.divide, np.floor_divide, np.remainder)
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
_EXACT_IN_FLOAT = Integer(-(2**53), 2**53)


def operate(b: Builder, ufunc: np.ufunc, operands: Sequence[Scalar]) -> Scalar:
    """The operator that the ufunc stands for."""
    if ufunc in _DIVISIONS:
        b.check(is_nonzero(operands[1]), ZeroDivisionError, "division by zero")
    are_whole = all(x.dtype.is_whole for x in operands)
    is_inverse = ufunc is np.power and are_whole and _is_inverse(b, operands[1].value)
    if are_whole and ufunc is not np.divide and not is_inverse:
        b.arithmetic.append((ufunc, INT))
        result = _on_integers(b, ufunc, operands)
        b.stamp(result.parts)
        return result
    if ufunc in integers.COMPARISONS and any(_is_inexact_as_float(b, x) for x in operands):
        return _compared_exactly(ufunc, operands)
    if are_whole and ufunc is np.divide:
        _check_exact_quotient(b, *operands)
    if are_whole:
        operands = [convert(b, x, b.types.of(float, weak=True)) for x in operands]
    result = compute(b, ufunc, operands)
    if ufunc is np.power and not result.dtype.is_complex and not b.is_trusted:
        _check_power(b, operands[0], operands[1], result)
    return replace(result, dtype=replace(result.dtype, weak=True))


def holds(b: Builder, ufunc: np.ufunc, *operands: Scalar) -> Value:
    """A ufunc that gives a truth value."""
    return compute(b, ufunc, operands).value


def _on_integers(b: Builder, ufunc: np.ufunc, operands: Sequence[Scalar]) -> Scalar:
    xs = [x.value for x in operands]
    if ufunc in integers.COMPARISONS:
        return Scalar(TRUTH, (b.facts.decide(integers.COMPARISONS[ufunc](*xs)),))
    if ufunc in _BITWISE and all(x.dtype == TRUTH for x in operands):
        return Scalar(TRUTH, (integers.RULES[ufunc](*xs),))
    is_scaled = ufunc is np.multiply and any(x.constant is not None for x in xs)
    if ufunc not in (np.add, np.subtract, np.negative, np.invert) and not is_scaled:
        xs = [narrowed(x, INT) for x in xs]
    if ufunc in (np.left_shift, np.right_shift):
        b.check(xs[1] >= 0, ValueError, "negative shift count")
        distance = values.within(b.facts.minimum(xs[1], 64), Integer(0, 64))
        return python_int(b, xs[0] << distance if ufunc is np.left_shift else xs[0] >> distance)
    if ufunc is np.power:
        return python_int(b, _power(b, *xs))
    return python_int(b, integers.RULES[ufunc](*xs))


def _is_inverse(b: Builder, exponent: Value) -> bool:
    """Whether an int to this power is taken to be a float. The run checks that it is."""
    if exponent is FALSE or not (
        b.facts.ordered(exponent, 0) or (b.specialisation.in_example(exponent) or 0) < 0
    ):
        return False
    b.check(exponent <= 0, ValueError, "this power is a float in the example; write float(base) ** power")
    return True


def _power(b: Builder, base: Value, exponent: Value) -> Value:
    b.check(exponent >= 0, ValueError, "an int to a negative power is a float; write float(base) ** power")
    if base.constant == -1:
        return 1 - (exponent & 1) * 2
    if base.constant == 2:
        return TRUE << values.within(b.facts.minimum(exponent, 64), Integer(0, 64))
    return integers.power(b, base, exponent, INT64, lambda x: values.within(python_int(b, x).value, INT64))


def _is_inexact_as_float(b: Builder, x: Scalar) -> bool:
    return x.dtype.is_whole and b.types.format is None and not b.facts.inside(x.value, _EXACT_IN_FLOAT)


def _compared_exactly(ufunc: np.ufunc, operands: Sequence[Scalar]) -> Scalar:
    """Python compares an int with a float without rounding either."""
    if any(x.dtype.is_complex for x in operands):
        raise CompileError("an int that varies cannot be compared with a complex number; use float() on it")
    wide = Float(11, 63, subnormals=True)
    parts = [narrowed(x.value, INT) if x.dtype.is_whole else x.value for x in operands]
    return Scalar(TRUTH, (operations.apply(ufunc, *(operations.cast(part, wide) for part in parts)),))


def _check_exact_quotient(b: Builder, dividend: Scalar, divisor: Scalar) -> None:
    """Python divides the ints themselves, which is what floats do if they hold both."""
    if b.is_trusted or b.types.format not in (None, BINARY64):
        return
    if abs(divisor.value.constant or 0).bit_count() != 1:
        message = "an int beyond 2**53 cannot be divided exactly; use float() on it first"
        for x in (dividend, divisor):
            b.check_range(x.value, _EXACT_IN_FLOAT, OverflowError, message)


def _check_power(b: Builder, base: Scalar, exponent: Scalar, result: Scalar) -> None:
    known = number_of(exponent.value)
    finite = holds(b, np.isfinite, base) & holds(b, np.isfinite, exponent)
    if known is None or known < 0:
        is_pole = ~is_nonzero(base) & holds(b, np.isinf, result) & finite
        b.check(~is_pole, ZeroDivisionError, "0.0 cannot be raised to a negative power")
    if not exponent.dtype.is_whole and (known is None or known % 1):
        message = "a negative float to a fractional power is complex; write complex(base) ** power"
        b.check(~(finite & holds(b, np.isnan, result)), ValueError, message)
    overflows = finite & holds(b, np.isinf, result) if result.dtype.format == BINARY64 else FALSE
    b.check(~overflows, OverflowError, "Numerical result out of range")
