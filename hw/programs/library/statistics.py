"""Moments and order statistics. Moments are taken about the mean, in two passes, as NumPy takes them."""

import math
from typing import Any

import numpy as np

from tailrace.hw.programs.front.intrinsics import fixed, is_constant, make_complex, refuse
from tailrace.hw.programs.front.registry import implements
from tailrace.hw.programs.library.axes import (
    Array,
    all_of,
    axes_of,
    axis_of,
    inexact,
    replaced,
    squared_magnitude,
)


@implements(np.var)
def var(a: Array, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    a = inexact(a) if dtype is None else np.asarray(a).astype(dtype)
    count = math.prod([a.shape[one] for one in axes_of(a, axis)])
    squares = squared_magnitude(a - np.mean(a, axis=axis, keepdims=True))
    return np.sum(squares, axis=axis, keepdims=keepdims) / float(max(count - ddof, 0))


@implements(np.std)
def std(a: Array, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Array:
    return np.sqrt(var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


@implements(np.ptp)
def ptp(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return np.max(a, axis=axis, keepdims=keepdims) - np.min(a, axis=axis, keepdims=keepdims)


@implements(np.average)
def average(a: Array, axis: Any = None, weights: Array = None, *, keepdims: bool = False) -> Array:
    if weights is None:
        return np.mean(a, axis=axis, keepdims=keepdims)
    a, weights = inexact(a), np.asarray(weights)
    weights = weights.astype(np.result_type(a.dtype, weights.dtype))
    if weights.ndim != a.ndim:
        if weights.ndim != 1 or axis is None or isinstance(axis, tuple):
            refuse("the weights have the array's shape, or lie along its one given axis")
        is_matched = len(weights) == a.shape[axis_of(a, axis)]
        weights = weights[replaced((None,) * a.ndim, axis_of(a, axis), slice(None))]
    else:
        is_matched = all_of(m == n for m, n in zip(a.shape, weights.shape, strict=True))
    if not is_matched:
        raise ValueError("the shape of the weights does not match that of the array")
    total = np.sum(weights, axis=axis, keepdims=keepdims)
    if np.any(total == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.sum(a * weights, axis=axis, keepdims=keepdims) / total


@implements(np.cov)
def cov(
    m: Array, y: Array = None, rowvar: bool = True, bias: bool = False, ddof: Any = None, *, dtype: Any = None
) -> Array:
    rows = (
        _variables(m, rowvar) if y is None else np.concatenate((_variables(m, rowvar), _variables(y, rowvar)))
    )
    rows = rows.astype(np.result_type(rows.dtype, np.float64) if dtype is None else dtype)
    freedom = rows.shape[1] - ((0 if bias else 1) if ddof is None else ddof)
    deviations = rows - np.mean(rows, axis=1, keepdims=True)
    products = deviations @ np.conj(deviations).T / float(max(freedom, 0))
    if is_constant(len(rows)) and len(rows) == 1:
        return products.reshape(())
    if len(rows) == 1:  # NumPy would give a number, and the result's rank is fixed
        raise ValueError("a covariance matrix needs other than one variable; pass a single one as a vector")
    return products


def _variables(m: Array, rowvar: bool) -> Array:
    m = np.asarray(m)
    if m.ndim > 2:
        refuse("a covariance takes arrays of at most two dimensions")
    return m.reshape(1, -1) if m.ndim < 2 else m if fixed(rowvar) else m.T


@implements(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    c = cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    deviations = np.sqrt(np.diagonal(c).real)
    c = c / deviations[:, None] / deviations[None, :]
    return (
        make_complex(np.clip(c.real, -1, 1), np.clip(c.imag, -1, 1))
        if np.iscomplexobj(c)
        else np.clip(c, -1, 1)
    )


@implements(np.median)
def median(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    rows = inexact(_sorted_rows(a, axis))
    count = rows.shape[-1]
    if count == 0:
        middle = np.full(rows.shape[:-1], np.nan, rows.dtype)
    else:
        low, high, last = rows[..., (count - 1) // 2], rows[..., count // 2], rows[..., count - 1]
        middle = np.where(np.isnan(last), last, low[()] if count % 2 else (low + high) / 2)
    return (np.expand_dims(middle, axes_of(np.asarray(a), axis)) if fixed(keepdims) else middle)[()]


@implements(np.quantile)
def quantile(a: Array, q: Array, axis: Any = None) -> Array:
    """Interpolated linearly, from the nearer of the two elements."""
    rows = np.moveaxis(_sorted_rows(a, axis), -1, 0)
    share = np.asarray(q)
    if not np.all((share >= 0) & (share <= 1)):
        raise ValueError("quantiles must lie between 0 and 1, and percentiles between 0 and 100")
    if len(rows) == 0:
        raise IndexError("an empty array has no quantiles")
    place = (len(rows) - 1) * inexact(share)
    below = np.floor(place).astype(np.intp)
    low, high = inexact(rows[below]), inexact(rows[np.minimum(below + 1, len(rows) - 1)])
    weight = np.asarray(place - np.floor(place))[(..., *[None] * (rows.ndim - 1))]
    weight = weight.astype(np.result_type(low.dtype, q if np.ndim(q) == 0 else share))
    between = np.where(weight < 0.5, low + (high - low) * weight, high - (high - low) * (1 - weight))
    return np.where(np.isnan(rows[len(rows) - 1]), np.nan, between)[()]


@implements(np.percentile)
def percentile(a: Array, q: Array, axis: Any = None) -> Array:
    return quantile(a, (np.asarray(q) if np.ndim(q) else q) / 100, axis)


def _sorted_rows(a: Array, axis: Any) -> Array:
    """With those axes joined into the last, and in order along it."""
    a = np.asarray(a)
    joined = axes_of(a, axis)
    kept = [one for one in range(a.ndim) if one not in joined]
    shape = (*[a.shape[one] for one in kept], math.prod([a.shape[one] for one in joined]))
    return np.sort(np.transpose(a, (*kept, *joined)).reshape(shape))
