"""Whole arrays compared, and their special values replaced."""

from typing import Any

import numpy as np

from tailrace.hw.programs.front.intrinsics import make_complex
from tailrace.hw.programs.front.registry import implements
from tailrace.hw.programs.library.axes import Array, any_of


@implements(np.isclose)
def isclose(a: Array, b: Array, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    a, b = (np.asarray(x) if isinstance(x, (list, tuple)) else x for x in (a, b))
    b = b * 1.0
    is_close = (np.abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return is_close | np.isnan(a) & np.isnan(b) & bool(equal_nan)


@implements(np.allclose)
def allclose(a: Array, b: Array, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> bool:
    a, b = np.asarray(a1), np.asarray(a2)
    if a.ndim != b.ndim or any_of(m != n for m, n in zip(a.shape, b.shape, strict=True)):
        return False
    return bool(np.all((a == b) | (a != a) & (b != b) & bool(equal_nan)))


@implements(np.nan_to_num)
def nan_to_num(x: Array, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    x = np.asarray(x)
    if np.iscomplexobj(x):
        return make_complex(*[nan_to_num(y, nan=nan, posinf=posinf, neginf=neginf) for y in (x.real, x.imag)])
    if x.dtype.kind != "f":
        return x.copy()[()]
    largest, number = np.finfo(x.dtype).max, x.dtype.type
    high, low = number(largest if posinf is None else posinf), number(-largest if neginf is None else neginf)
    return np.where(np.isnan(x), number(nan), np.where(np.isinf(x), np.where(x > 0, high, low), x))[()]
