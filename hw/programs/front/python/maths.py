"""The modules `math` and `cmath`, which work on Python's numbers and raise where NumPy gives NaN."""

import ast
import cmath
import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.special

from tailrace.cores.formats import Float
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.numbers.builtin import holds
from tailrace.hw.programs.front.numbers.convert import BINARY64, plain, to_python_int
from tailrace.hw.programs.front.numbers.ufuncs import compute
from tailrace.hw.programs.front.objects import Scalar
from tailrace.hw.programs.front.python.builtins import python_float, real_scalar
from tailrace.hw.programs.front.python.operators import OPERATORS, operate
from tailrace.hw.programs.front.registry import RULES, rule
from tailrace.hw.programs.ir.values import TRUE

_TOTAL = {
    math.atan: np.arctan,
    math.atan2: np.arctan2,
    math.tanh: np.tanh,
    math.asinh: np.arcsinh,
    math.cbrt: np.cbrt,
    math.erf: scipy.special.erf,
    math.erfc: scipy.special.erfc,
    math.fabs: np.absolute,
    math.copysign: np.copysign,
    math.degrees: np.rad2deg,
    math.radians: np.deg2rad,
    math.isnan: np.isnan,
    math.isinf: np.isinf,
    math.isfinite: np.isfinite,
}
_WITH_DOMAIN = {
    math.sqrt: np.sqrt,
    math.sin: np.sin,
    math.cos: np.cos,
    math.tan: np.tan,
    math.asin: np.arcsin,
    math.acos: np.arccos,
    math.acosh: np.arccosh,
    math.fmod: np.fmod,
}
_WITH_POLE = {math.log2: np.log2, math.log10: np.log10, math.log1p: np.log1p, math.atanh: np.arctanh}
_OVERFLOWING = {
    math.exp: np.exp,
    math.exp2: np.exp2,
    math.expm1: np.expm1,
    math.sinh: np.sinh,
    math.cosh: np.cosh,
    math.pow: np.power,
}
_COMPLEX = {
    cmath.exp: np.exp,
    cmath.sqrt: np.sqrt,
    cmath.sin: np.sin,
    cmath.cos: np.cos,
    cmath.sinh: np.sinh,
    cmath.cosh: np.cosh,
}


def _function(
    ufunc: np.ufunc, *, checks_nan: bool = False, infinite: type[Exception] | None = None
) -> Callable[..., Any]:
    """`infinite` is raised for an infinite result of finite arguments."""

    def function(b: Builder, *args: Any) -> Any:
        xs = [python_float(b, item) for item in args]
        result = compute(b, ufunc, xs)
        are_numbers = are_finite = TRUE
        for x in xs if isinstance(result.dtype.format, Float) and not b.is_trusted else ():
            are_numbers, are_finite = (
                are_numbers & ~holds(b, np.isnan, x),
                are_finite & holds(b, np.isfinite, x),
            )
        if checks_nan and are_numbers is not TRUE:
            b.check(~(are_numbers & holds(b, np.isnan, result)), ValueError, "math domain error")
        if (
            infinite
            and are_finite is not TRUE
            and (infinite is ValueError or result.dtype.format == BINARY64)
        ):
            message = "math domain error" if infinite is ValueError else "math range error"
            b.check(~(are_finite & holds(b, np.isinf, result)), infinite, message)
        return plain(_weak(result))

    return function


def _rounding(ufunc: np.ufunc) -> Callable[..., Any]:
    def function(b: Builder, item: Any, /) -> Any:
        x = real_scalar(b, item)
        return plain(to_python_int(b, x if x.dtype.is_whole else compute(b, ufunc, [x])))

    return function


def _on_complex(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda b, z: _weak(compute(b, ufunc, [b.call(complex, z)]))


def _weak(x: Scalar) -> Scalar:
    return replace(x, dtype=replace(x.dtype, weak=True))


@rule(math.log)
def _log(b: Builder, x: Any, base: Any = None, /) -> Any:
    natural = _function(np.log, checks_nan=True, infinite=ValueError)(b, x)
    return natural if base is None else operate(b, OPERATORS[ast.Div], natural, b.call(math.log, base))


@rule(math.hypot)
def _hypot(b: Builder, first: Any, /, *others: Any) -> Any:
    return functools.reduce(lambda x, y: _function(np.hypot)(b, x, y), others or [0.0], first)


@rule(cmath.phase)
def _phase(b: Builder, z: Any, /) -> Any:
    return _weak(b.call(np.angle, b.call(complex, z)))


RULES.update({own: _function(ufunc) for own, ufunc in _TOTAL.items()})
RULES.update({own: _function(ufunc, checks_nan=True) for own, ufunc in _WITH_DOMAIN.items()})
RULES.update({own: _function(f, checks_nan=True, infinite=ValueError) for own, f in _WITH_POLE.items()})
RULES.update(
    {own: _function(f, checks_nan=own is math.pow, infinite=OverflowError) for own, f in _OVERFLOWING.items()}
)
RULES.update({own: _on_complex(ufunc) for own, ufunc in _COMPLEX.items()})
RULES.update(
    {math.floor: _rounding(np.floor), math.ceil: _rounding(np.ceil), math.trunc: _rounding(np.trunc)}
)
