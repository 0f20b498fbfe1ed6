"""NumPy's and SciPy's ufuncs in terms of the kernel graph's primitives."""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
import scipy.special

from tailrace.cores.errors import InputError
from tailrace.cores.formats import parse_format
from tailrace.hw.hls.tracer import (
    UFUNCS,
    Scalar,
    apply,
    as_objects,
    cast,
    context,
    is_truth,
    logical,
    where,
    wrap,
)

# Half-integer powers up to this come from one table. A wider range of values would make it too large.
LARGEST_TABULATED_POWER = 3.5
# Beyond this, repeated squaring costs more than the general power, and is less accurate.
LARGEST_UNROLLED_POWER = 256


def fma(a: Any, b: Any, c: Any) -> Any:
    """a × b + c with a single rounding: to the kernel's format in a kernel, and to float64 on arrays."""
    with np.errstate(all="ignore"):
        result = wrap(np.frompyfunc(_fma, 3, 1)(*map(as_objects, (a, b, c))))
    is_traced = any(isinstance(value, Scalar) for value in as_objects(result).flat)
    return result if is_traced else np.array(result, dtype=np.float64)[()]


def _fma(*operands: Any) -> Any:
    if any(isinstance(operand, Scalar) for operand in operands):
        return apply("fma", *operands)
    a, b, c = map(float, operands)
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact) if exact else a * b + c  # which gives a zero its sign
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _primitive(name: str, **options: Any) -> Callable[..., Scalar]:
    return functools.partial(apply, name, **options)


def _arithmetic(name: str, on_truths: str) -> Callable[[Any, Any], Scalar]:
    """As in NumPy, truth values add by `or` and multiply by `and`."""
    return lambda a, b: (
        logical(on_truths, a, b) if is_truth(a) and is_truth(b) else apply(name, a, b, commutes=True)
    )


def _bitwise(name: str) -> Callable[..., Scalar]:
    def rule(*operands: Any) -> Scalar:
        if not all(map(is_truth, operands)):
            raise InputError("& | ^ and ~ need comparisons as operands; put each in parentheses")
        return logical(name, *operands)

    return rule


def _extreme(condition: Scalar, a: Any, b: Any) -> Any:
    """One of the two, in their own format: a bound that lies outside it does not widen the result."""
    chosen = where(condition, a, b)
    return chosen if is_truth(chosen) else cast(chosen, context(a, b)[1])


def _power(x: Any, exponent: Any) -> Any:
    """Small whole and half powers multiply by squaring, and round at each step."""
    if not isinstance(x, Scalar) and x == 2:
        return np.exp2(exponent)
    is_constant: bool = isinstance(exponent, Real) and math.isfinite(exponent)
    if not is_constant or abs(exponent) > LARGEST_UNROLLED_POWER or (2 * exponent) % 1:
        return apply("power", x, exponent)
    if exponent == 0.5:
        return np.sqrt(x)
    if exponent % 1 and abs(exponent) <= LARGEST_TABULATED_POWER:
        return apply("half_power", x, detail=int(2 * exponent))
    if exponent < 0:
        return 1 / _power(x, -exponent)
    if exponent % 1:
        return _power(x, exponent - 0.5) * np.sqrt(x)
    if exponent == 0:
        return where(x == x, 1, 1)
    if exponent == 1:
        return +x if is_truth(x) else x
    half = _power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _floor_divide(a: Any, b: Any) -> Any:
    """NumPy's steps, each of which rounds. It takes those of binary16 in binary32."""
    if (format := context(a, b)[1]) == parse_format("binary16"):
        return cast(_floor_divide(*(cast(cast(x, format), "binary32") for x in (a, b))), format)
    rest = np.fmod(a, b)
    quotient = (a - rest) / b - ((rest != 0) & ((b < 0) != (rest < 0)))
    whole = np.floor(quotient)
    whole = where(quotient - whole > 0.5, whole + 1, whole)
    signed = where(np.signbit(a) ^ np.signbit(b), -abs(whole), abs(whole))
    return where(b == 0, where(np.signbit(b), -a, a) * math.inf, signed)


UFUNCS.update(
    {
        np.fmod: _primitive("fmod"),
        np.remainder: _primitive("remainder"),
        np.floor_divide: _floor_divide,
        np.add: _arithmetic("add", "or"),
        np.multiply: _arithmetic("multiply", "and"),
        np.subtract: _primitive("subtract"),
        np.divide: _primitive("divide"),
        np.reciprocal: _primitive("reciprocal"),
        np.square: lambda x: _power(x, 2),
        np.power: _power,
        np.float_power: _power,
        np.positive: _primitive("identity"),
        np.conjugate: _primitive("identity"),
        np.negative: _primitive("negative"),
        np.absolute: _primitive("absolute"),
        np.fabs: _primitive("absolute"),
        np.copysign: _primitive("copysign"),
        np.sign: lambda x: where(x == 0, 0, where(np.isnan(x), x, where(np.signbit(x), -1, 1))),
        np.heaviside: lambda x, at_zero: where(x == 0, at_zero, where(np.isnan(x), x, x > 0)),
        np.minimum: lambda a, b: _extreme((a < b) | np.isnan(a), a, b),
        np.maximum: lambda a, b: _extreme((b < a) | np.isnan(a), a, b),
        np.fmin: lambda a, b: _extreme((a < b) | np.isnan(b), a, b),
        np.fmax: lambda a, b: _extreme((b < a) | np.isnan(b), a, b),
        np.floor: _primitive("round", detail="floor"),
        np.ceil: _primitive("round", detail="ceil"),
        np.trunc: _primitive("round", detail="trunc"),
        np.rint: _primitive("round", detail="nearest"),
        np.less: _primitive("less", is_boolean=True),
        np.less_equal: _primitive("less_equal", is_boolean=True),
        np.greater: lambda a, b: np.less(b, a),
        np.greater_equal: lambda a, b: np.less_equal(b, a),
        np.equal: _primitive("equal", is_boolean=True, commutes=True),
        np.not_equal: lambda a, b: ~np.equal(a, b),
        np.isnan: _primitive("is_nan", is_boolean=True),
        np.isinf: _primitive("is_inf", is_boolean=True),
        np.isfinite: lambda x: ~(np.isnan(x) | np.isinf(x)),
        np.signbit: lambda x: np.copysign(1, x) < 0,
        np.logical_and: functools.partial(logical, "and"),
        np.logical_or: functools.partial(logical, "or"),
        np.logical_xor: functools.partial(logical, "xor"),
        np.logical_not: functools.partial(logical, "not"),
        np.bitwise_and: _bitwise("and"),
        np.bitwise_or: _bitwise("or"),
        np.bitwise_xor: _bitwise("xor"),
        np.invert: _bitwise("not"),
        np.sqrt: _primitive("sqrt"),
        np.exp: _primitive("exp"),
        np.exp2: _primitive("exp2"),
        np.expm1: _primitive("expm1"),
        np.log: _primitive("log"),
        np.log2: _primitive("log2"),
        np.log10: _primitive("log10"),
        np.log1p: _primitive("log1p"),
        np.tanh: _primitive("tanh"),
        np.hypot: _primitive("hypot", commutes=True),
        np.arctan2: _primitive("arctan2"),
        np.arctan: lambda x: np.arctan2(x, 1),
        np.sin: _primitive("sin"),
        np.cos: _primitive("cos"),
        scipy.special.erf: _primitive("erf"),
        scipy.special.erfc: _primitive("erfc"),
        scipy.special.ndtr: _primitive("ndtr"),
    }
)
# These are formulas, and round at each step.
UFUNCS.update(
    {
        np.deg2rad: lambda x: x * (math.pi / 180),
        np.rad2deg: lambda x: x * (180 / math.pi),
        np.tan: lambda x: np.sin(x) / np.cos(x),
        np.arcsin: lambda x: np.arctan2(x, np.sqrt((1 - x) * (1 + x))),
        np.arccos: lambda x: np.arctan2(np.sqrt((1 - x) * (1 + x)), x),
        np.sinh: lambda x: (np.expm1(x) - np.expm1(-x)) * 0.5,
        np.cosh: lambda x: (np.exp(x) + np.exp(-x)) * 0.5,
        np.arctanh: lambda x: (np.log1p(x) - np.log1p(-x)) * 0.5,
        np.logaddexp: lambda a, b: np.maximum(a, b) + np.log1p(np.exp(where(a == b, 0, -abs(a - b)))),
        scipy.special.expit: lambda x: 1 / (1 + np.exp(-x)),
    }
)
_SYNONYMS = {
    np.radians: np.deg2rad,
    np.degrees: np.rad2deg,
    scipy.special.exp2: np.exp2,
    scipy.special.expm1: np.expm1,
    scipy.special.log1p: np.log1p,
}
UFUNCS.update({synonym: UFUNCS[ufunc] for synonym, ufunc in _SYNONYMS.items()})
