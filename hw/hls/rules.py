"""NumPy's and SciPy's functions in terms of the kernel graph's primitives."""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
import scipy.special

from tailrace.cores.errors import InputError
from tailrace.hw.hls.kernel import elementwise
from tailrace.hw.hls.tracer import (
    FUNCTIONS,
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
    if not isinstance(exponent, Real) or not abs(exponent) <= LARGEST_UNROLLED_POWER or (2 * exponent) % 1:
        return apply("power", x, exponent)
    if exponent == 0.5:
        return np.sqrt(x)
    if exponent % 1 and abs(exponent) <= LARGEST_TABULATED_POWER:
        return apply("half_power", x, detail=int(2 * exponent))
    if exponent < 0:
        return 1 / _power(x, -exponent)
    if exponent % 1:
        return _power(x, exponent - 0.5) * np.sqrt(x)
    if exponent < 2:
        return apply("identity", x) if exponent else where(x == x, 1, 1)
    half = _power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


UFUNCS.update(
    {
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
        np.deg2rad: lambda x: x * (math.pi / 180),
        np.rad2deg: lambda x: x * (180 / math.pi),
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


def _on_objects(function: Callable[..., Any], arrays: int = 1) -> Callable[..., Any]:
    """NumPy's own function, which on object arrays only moves elements or calls their operators."""
    return lambda *args, **options: function(*map(as_objects, args[:arrays]), *args[arrays:], **options)


def _on_sequence(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda parts, *args, **options: function([as_objects(part) for part in parts], *args, **options)


def _reduction(ufunc: np.ufunc) -> Callable[..., Any]:
    """From the first element to the last."""

    def rule(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        array = as_objects(x)
        if ufunc is np.add:  # truth values are counted
            array = elementwise(lambda value: value * 1 if is_truth(value) else value, array)
        return np.frompyfunc(ufunc, 2, 1, identity=ufunc.identity).reduce(
            array, axis=axis, keepdims=keepdims, **({"initial": None} if array.size else {})
        )

    return rule


def _where(condition: Any, if_true: Any, if_false: Any) -> Any:
    return np.frompyfunc(where, 3, 1)(*map(as_objects, (condition, if_true, if_false)))


def _select(conditions: Sequence[Any], choices: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = _where(condition, choice, default)
    return default


def _clip(x: Any, a_min: Any = None, a_max: Any = None, **bounds: Any) -> Any:
    least, greatest = bounds.get("min", a_min), bounds.get("max", a_max)
    for bound, unbounded, extreme in ((least, -math.inf, np.maximum), (greatest, math.inf, np.minimum)):
        if bound is not None and not (isinstance(bound, float) and bound == unbounded):
            x = extreme(x, bound)
    return x


def _round(x: Any, decimals: int = 0) -> Any:
    return np.rint(x * 10.0**decimals) / 10.0**decimals


def _mean(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(x, axis, keepdims=keepdims)
    return total / (np.size(x) // np.size(total))


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is None or (ord == 2 and (np.ndim(x) == 1 or isinstance(axis, int))):
        return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))
    if ord in (1, np.inf) and (np.ndim(x) == 1 or isinstance(axis, int)):
        return (np.sum if ord == 1 else np.max)(abs(x), axis, keepdims=keepdims)
    raise InputError(f"np.linalg.norm can be traced for vectors with ord 1, 2 or inf, not {ord!r}")


def _polyval(coefficients: Any, x: Any) -> Any:
    """Horner's rule, without NumPy's first step of 0 × x."""
    return functools.reduce(lambda total, term: total * x + term, wrap(as_objects(coefficients)))


def _filled(value: float) -> Callable[..., Any]:
    return lambda like, dtype=None: np.full(np.shape(like), value, dtype=object)


_REARRANGING = (
    *(np.shape, np.ndim, np.size, np.copy, np.reshape, np.ravel, np.transpose, np.squeeze, np.expand_dims),
    *(np.broadcast_to, np.flip, np.roll, np.tile, np.repeat, np.take, np.split, np.diag, np.trace, np.real),
    *(np.atleast_1d, np.moveaxis, np.cumsum, np.cumprod, np.diff),
)
FUNCTIONS.update(
    {
        **{function: _on_objects(function) for function in _REARRANGING},
        **{
            function: _on_objects(function, 2)
            for function in (np.dot, np.inner, np.outer, np.cross, np.append)
        },
        **{function: _on_sequence(function) for function in (np.stack, np.concatenate, np.hstack, np.vstack)},
        np.einsum: lambda subscripts, *arrays: np.einsum(subscripts, *map(as_objects, arrays)),
        np.sum: _reduction(np.add),
        np.prod: _reduction(np.multiply),
        np.max: _reduction(np.maximum),
        np.amax: _reduction(np.maximum),
        np.min: _reduction(np.minimum),
        np.amin: _reduction(np.minimum),
        np.any: _reduction(np.logical_or),
        np.all: _reduction(np.logical_and),
        np.mean: _mean,
        np.where: _where,
        np.select: _select,
        np.clip: _clip,
        np.round: _round,
        np.around: _round,
        np.linalg.norm: _norm,
        np.polyval: _polyval,
        np.zeros_like: _filled(0.0),
        np.ones_like: _filled(1.0),
        np.full_like: lambda like, value, dtype=None: _filled(value)(like),
    }
)
