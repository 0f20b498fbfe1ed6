"""Run a NumPy function on real numbers of 512 bits, from mpmath.

A `Real` takes part in NumPy's dispatch, so the function itself is the reference. Infinities, NaN and signed
zeros follow IEEE 754, but nothing overflows or underflows.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import mpmath
import numpy as np
import scipy.special
from numpy.lib.mixins import NDArrayOperatorsMixin

mp = mpmath.mp.clone()
mp.prec = 512

REACH = 1 << 16
"""Magnitudes stay between 2**-REACH and 2**REACH, far outside every format, to keep mpmath quick."""


class _Dispatching:
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))
        options.pop("dtype", None)
        if ufunc is np.matmul:
            result = np.matmul(*map(_objects, inputs))
        elif ufunc is np.vecdot:
            result = np.sum(wrap(np.multiply(*map(_objects, inputs))), options.get("axis", -1))
        else:
            on_objects = np.frompyfunc(functools.partial(apply, ufunc.__name__), ufunc.nin, 1)
            result = getattr(on_objects, method)(*map(_objects, inputs), **options)
        if isinstance(out, Reals):
            out[...] = result
            return out
        return wrap(result)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        """NumPy's own code does the rest: on object arrays it only moves elements and calls their methods."""
        if function is np.sinc:
            return each(lambda x: Real(mp.sincpi(real(x).value)), *args)
        return wrap(function(*map(_unwrap, args), **{name: _unwrap(x) for name, x in options.items()}))

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        """A cast to binary16 or binary32 rounds. One to `float` changes nothing, as it does for float64."""
        if np.dtype(dtype) in (np.float64, object):
            return self
        return each(lambda x: real(np.dtype(dtype).type(float(x))), self)


class Real(_Dispatching, NDArrayOperatorsMixin):
    """One number. `is_negative` tells the two zeros apart, which mpmath does not."""

    shape, ndim, size = (), 0, 1

    def __init__(self, value: Any, is_negative: bool = False) -> None:
        if value and mp.isfinite(value) and abs(size := mp.mag(value)) > REACH:
            value = mp.ldexp(mp.sign(value), REACH if size > 0 else -REACH)
        self.value = value
        self.is_negative = bool(value < 0 if value else is_negative)

    def __repr__(self) -> str:
        return str(mp.nstr(self.value, 20)) if self.value else str(float(self))

    def __bool__(self) -> bool:
        return bool(self.value)

    def __float__(self) -> float:
        return math.copysign(float(self.value), -1 if self.is_negative else 1)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """NumPy applies a ufunc to an object array by calling the method of that name."""
        if name.startswith("_") or not callable(function := vars(np).get(name)) or isinstance(function, type):
            raise AttributeError(name)
        return functools.partial(function, self)

    @property
    def stand_in(self) -> float:
        """The nearest float64 of the same kind: zero, finite, infinite or NaN."""
        if not self.value or not mp.isfinite(self.value):
            return float(self)
        return math.copysign(min(max(abs(float(self)), 1e-300), 1e300), float(self))


class Reals(_Dispatching, np.ndarray):
    """An object array of them."""


def real(value: Any) -> Real:
    """A constant, exactly."""
    if isinstance(value, np.ndarray):
        value = value.item()
    return value if isinstance(value, Real) else Real(mp.mpf(float(value)), math.copysign(1, value) < 0)


def wrap(value: Any) -> Any:
    """Object arrays as the function should see them. Truth values are NumPy's own."""
    if isinstance(value, list | tuple):
        return type(value)(map(wrap, value))
    if not isinstance(value, np.ndarray) or value.dtype != object:
        return value
    if value.size and all(isinstance(item, bool | np.bool_) for item in value.flat):
        return np.asarray(value, dtype=np.bool_)[()]
    return value.view(Reals) if value.ndim else value.item()


def apply(name: str, *operands: Any) -> Any:
    """The ufunc of that name, on single numbers."""
    reals = [real(operand) for operand in operands]
    if name in _DIRECT:
        return _DIRECT[name](*reals)
    values = [x.value for x in reals]
    if name in _COMPARISONS:
        return np.bool_(_COMPARISONS[name](*values))
    if name in _BY_KIND or (name in _FUNCTIONS and not all(map(mp.isfinite, values))):
        result = _on_stand_ins(name, reals)  # a truth value, NaN, an infinity or a small whole number
        return result if isinstance(result, np.bool_) else real(result)
    if name not in _FUNCTIONS:
        raise NotImplementedError(f"there is no reference for {name}")
    try:
        value = _FUNCTIONS[name](*values)
    except ZeroDivisionError:
        return real(_on_stand_ins(name, reals))
    if isinstance(value, mp.mpc):
        return Real(mp.nan)
    if value and mp.isfinite(value):
        return Real(value)
    return _with_sign(Real(value), np.signbit(_on_stand_ins(name, reals)))


def fma(a: Any, b: Any, c: Any) -> Any:
    """a × b + c. Products and sums are exact here, so there is nothing to fuse."""
    return each(real, a) * each(real, b) + each(real, c)


def each(function: Callable[[Any], Real], values: Any) -> Any:
    """The function of a single number, or of every element of an array."""
    return wrap(np.frompyfunc(function, 1, 1)(_objects(values)))


def _on_stand_ins(name: str, reals: list[Real]) -> Any:
    with np.errstate(all="ignore"):
        return getattr(np if hasattr(np, name) else scipy.special, name)(*(x.stand_in for x in reals))


def _objects(value: Any) -> Any:
    return np.array(value, dtype=object, copy=None)


def _unwrap(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap, value))
    return _objects(value) if isinstance(value, _Dispatching) else value


def _with_sign(x: Real, is_negative: Any) -> Real:
    return x if x.is_negative == is_negative else Real(mp.fneg(x.value, exact=True), is_negative)


def _clipped(function: Callable[[Any], Any], limit: int) -> Callable[[Any], Any]:
    """For a function that is constant, or out of reach, beyond ±limit."""
    return lambda x: function(max(-mp.mpf(limit), min(x, mp.mpf(limit))))


def _power(x: Any, y: Any) -> Any:
    if x < 0:
        return _power(-x, y) * (1 if mp.isint(y / 2) else -1) if mp.isint(y) else mp.mpc(0, 1)
    if x and abs(size := y * mp.log(x, 2)) > REACH:
        return mp.ldexp(1, REACH if size > 0 else -REACH)
    return mp.power(x, y)


def _division(ufunc: np.ufunc, exact: Callable[[Any, Any], Any]) -> Callable[[Real, Real], Real]:
    """Beside an infinite divisor a remainder can be the dividend itself, for which no stand-in will do."""

    def rule(a: Real, b: Real) -> Real:
        rough = real(_on_stand_ins(ufunc.__name__, [a, b]))
        if b.value and mp.isfinite(a.value) and mp.isfinite(b.value):
            return Real(exact(a.value, b.value), rough.is_negative)
        return a if ufunc is not np.floor_divide and mp.isfinite(rough.value) and a.value else rough

    return rule


def _arctan2(y: Real, x: Real) -> Real:
    """On an axis and at infinity, the angle is a whole number of eighths of a turn."""
    if all(each.value and mp.isfinite(each.value) for each in (y, x)):
        return Real(mp.atan2(y.value, x.value))
    angle = math.atan2(y.stand_in, x.stand_in)
    return real(angle) if math.isnan(angle) else Real(round(angle * 4 / math.pi) * mp.pi / 4, y.is_negative)


def _extreme(is_better: Callable[[Any, Any], bool], *, keeps_nan: bool) -> Callable[[Real, Real], Real]:
    return lambda a, b: a if is_better(a.value, b.value) or mp.isnan((a if keeps_nan else b).value) else b


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": functools.partial(mp.fadd, exact=True),
    "subtract": functools.partial(mp.fsub, exact=True),
    "multiply": operator.mul,
    "divide": operator.truediv,
    "reciprocal": lambda x: 1 / x,
    "square": lambda x: x * x,
    "power": _power,
    "float_power": _power,
    "sqrt": mp.sqrt,
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "hypot": mp.hypot,
    "floor": mp.floor,
    "ceil": mp.ceil,
    "trunc": lambda x: mp.floor(x) if x > 0 else mp.ceil(x),
    "rint": mp.nint,
    "deg2rad": mp.radians,
    "radians": mp.radians,
    "rad2deg": mp.degrees,
    "degrees": mp.degrees,
    "exp": _clipped(mp.exp, REACH),
    "exp2": _clipped(lambda x: mp.power(2, x), REACH),
    "expm1": _clipped(mp.expm1, REACH),
    "log": mp.log,
    "log2": lambda x: mp.log(x, 2),
    "log10": mp.log10,
    "log1p": mp.log1p,
    "sin": mp.sin,
    "cos": mp.cos,
    "tan": mp.tan,
    "arcsin": mp.asin,
    "arccos": mp.acos,
    "sinh": _clipped(mp.sinh, REACH),
    "cosh": _clipped(mp.cosh, REACH),
    "arcsinh": mp.asinh,
    "arccosh": mp.acosh,
    "arctanh": mp.atanh,
    "expit": _clipped(lambda x: 1 / (1 + mp.exp(-x)), REACH),
    "tanh": _clipped(mp.tanh, REACH),
    "erf": _clipped(mp.erf, 512),
    "erfc": _clipped(mp.erfc, 512),
    "ndtr": _clipped(mp.ncdf, 512),
}
"""For finite operands. A complex result stands for NaN."""

_COMPARISONS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
_BY_KIND = {"sign", "signbit", "isnan", "isinf", "isfinite"} | {
    f"logical_{x}" for x in ("and", "or", "xor", "not")
}
"""These depend only on their operands' signs and kinds."""

_DIRECT: dict[str, Callable[..., Any]] = {
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "negative": lambda x: _with_sign(x, not x.is_negative),
    "absolute": lambda x: _with_sign(x, False),
    "fabs": lambda x: _with_sign(x, False),
    "copysign": lambda x, sign: _with_sign(x, sign.is_negative),
    "heaviside": lambda x, at_zero: real(np.heaviside(x.stand_in, 0)) if x else at_zero,
    "minimum": _extreme(operator.lt, keeps_nan=True),
    "maximum": _extreme(operator.gt, keeps_nan=True),
    "fmin": _extreme(operator.lt, keeps_nan=False),
    "fmax": _extreme(operator.gt, keeps_nan=False),
    "clip": lambda x, least, greatest: apply("minimum", apply("maximum", x, least), greatest),
    "logaddexp": lambda a, b: np.maximum(a, b) + np.log1p(np.exp(real(0) if a == b else -abs(a - b))),
    "fmod": _division(np.fmod, lambda a, b: mp.sign(a) * (abs(a) % abs(b))),
    "remainder": _division(np.remainder, operator.mod),
    "floor_divide": _division(np.floor_divide, lambda a, b: mp.floor(a / b)),
    "arctan2": _arctan2,
    "arctan": lambda x: _arctan2(x, real(1)),
}
