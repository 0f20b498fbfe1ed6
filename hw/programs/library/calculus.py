"""Grids, differences, integrals, convolutions and polynomials. All but the sums round as NumPy's do."""

from typing import Any

import numpy as np

from tailrace.hw.programs.front.intrinsics import build, fixed, refuse
from tailrace.hw.programs.front.registry import implements
from tailrace.hw.programs.library.axes import Array, axes_of, axis_of, inexact, part, replaced


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if num < 0:
        raise ValueError("the number of samples must not be negative")
    working = np.result_type(*[x if np.ndim(x) == 0 else np.asarray(x) for x in (start, stop)], 1.0)
    first, last = np.asarray(start).astype(working)[()], np.asarray(stop).astype(working)[()]
    span, intervals = last - first, int(num) - 1 if endpoint else int(num)
    step = span / max(intervals, 1)
    index = np.arange(num)[(slice(None), *[None] * np.ndim(span))]
    # Where the step underflows to zero, the index is scaled down first.
    is_lost = np.any((step == 0) & (span != 0))
    one = working.type(1)
    scale, rest = np.where(is_lost, one / max(intervals, 1), step), np.where(is_lost, span, one)
    is_end = (index == intervals) & (intervals > 0)
    samples = np.where(is_end, last, index.astype(working) * scale * rest + first)
    samples = np.moveaxis(samples, 0, axis)
    if dtype is not None:
        samples = (np.floor(samples) if np.dtype(dtype).kind in "iu" else samples).astype(dtype)
    return (samples, step if intervals > 0 else step * np.nan) if fixed(retstep) else samples


@implements(np.logspace)
def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0) -> Array:
    if np.ndim(base):
        refuse("np.logspace takes one base here; write base ** np.linspace(...)")
    return np.power(base, linspace(start, stop, num, endpoint))


@implements(np.diff)
def diff(a: Array, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    a, n = np.asarray(a), fixed(n)
    if n < 0:
        refuse("the order of a difference must not be negative")
    axis = axis_of(a, axis)
    if n > 0 and (prepend is not None or append is not None):
        given = [np.asarray(x) for x in (prepend, a, append) if x is not None]
        a = np.concatenate(
            [x if x.ndim else np.broadcast_to(x, replaced(a.shape, axis, 1)) for x in given], axis
        )
    return a if n == 0 else diff(_difference(a, axis), n - 1, axis)


def _difference(a: Array, axis: int) -> Array:
    later, earlier = part(a, axis, slice(1, None)), part(a, axis, slice(None, -1))
    return later != earlier if a.dtype.kind == "b" else later - earlier


@implements(np.gradient)
def gradient(f: Array, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f, edge_order = inexact(f), fixed(edge_order)
    axes = axes_of(f, axis)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings = spacings * len(axes)
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        refuse("np.gradient takes one spacing, or one for each axis, and an edge_order of 1 or 2")
    slopes = [_slopes(f, one, spacing, edge_order) for one, spacing in zip(axes, spacings, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(f: Array, axis: int, spacing: Any, order: int) -> Array:
    if f.shape[axis] <= order:
        raise ValueError(
            "the array is too small for a numerical gradient; edge_order + 1 elements are needed"
        )
    result = np.empty(f.shape, f.dtype)
    rows, slopes = np.moveaxis(f, axis, 0), np.moveaxis(result, axis, 0)
    if np.ndim(spacing) == 0:
        _even_slopes(rows, spacing, order, slopes)
        return result
    steps = np.diff(inexact(spacing))
    if len(steps) + 1 != len(rows):
        raise ValueError("the coordinates must match the length of their axis")
    if np.all(steps == steps[0]):
        _even_slopes(rows, steps[0], order, slopes)
    else:
        _uneven_slopes(rows, steps, order, slopes)
    return result


def _even_slopes(f: Array, h: Any, order: int, slopes: Array) -> None:
    slopes[1:-1] = (f[2:] - f[:-2]) / (2.0 * h)
    if order == 1:
        slopes[0], slopes[-1] = (f[1] - f[0]) / h, (f[-1] - f[-2]) / h
    else:
        slopes[0] = -1.5 / h * f[0] + 2.0 / h * f[1] + -0.5 / h * f[2]
        slopes[-1] = 0.5 / h * f[-3] + -2.0 / h * f[-2] + 1.5 / h * f[-1]


def _uneven_slopes(f: Array, steps: Array, order: int, slopes: Array) -> None:
    """The slopes of parabolas through three points, which are g and h apart."""
    column = steps[(slice(None), *[None] * (f.ndim - 1))]
    g, h = column[:-1], column[1:]
    slopes[1:-1] = -h / (g * (g + h)) * f[:-2] + (h - g) / (g * h) * f[1:-1] + g / (h * (g + h)) * f[2:]
    if order == 1:
        slopes[0], slopes[-1] = (f[1] - f[0]) / steps[0], (f[-1] - f[-2]) / steps[-1]
    else:
        g, h = steps[0], steps[1]
        slopes[0] = (
            -(2.0 * g + h) / (g * (g + h)) * f[0] + (g + h) / (g * h) * f[1] + -g / (h * (g + h)) * f[2]
        )
        g, h = steps[-2], steps[-1]
        slopes[-1] = (
            h / (g * (g + h)) * f[-3] + -(h + g) / (g * h) * f[-2] + (2.0 * h + g) / (h * (g + h)) * f[-1]
        )


@implements(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Any = 1.0, axis: int = -1) -> Array:
    y = np.asarray(y)
    along = axis_of(y, axis)
    if x is not None:
        dx = (
            np.diff(x)[replaced((None,) * y.ndim, along, slice(None))]
            if np.ndim(x) == 1
            else np.diff(x, axis=axis)
        )
    return np.sum(dx * (part(y, along, slice(1, None)) + part(y, along, slice(None, -1))) / 2.0, axis=axis)


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    a, v = _signals(a, v)
    return _sliding_products(a, v[::-1], mode, (min(len(a), len(v)) - 1) // 2)


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = _signals(a, v)
    middle = (len(v) - 1) // 2 if len(a) >= len(v) else len(a) // 2
    return _sliding_products(a, np.conj(v) if np.iscomplexobj(v) else v, mode, middle)


def _signals(a: Array, v: Array) -> tuple[Array, Array]:
    if np.ndim(a) > 1 or np.ndim(v) > 1:
        refuse("np.convolve and np.correlate take arrays of one dimension")
    a, v = np.ravel(a), np.ravel(v)
    if len(a) == 0 or len(v) == 0:
        raise ValueError("an array to convolve or correlate cannot be empty")
    return a, v


def _sliding_products(a: Array, v: Array, mode: str, middle: int) -> Array:
    """The part of the full correlation that the mode asks for. That of "same" starts at `middle`."""
    if mode not in ("full", "same", "valid"):
        refuse(f"the mode is 'full', 'same' or 'valid', not {mode!r}")
    short, long = min(len(a), len(v)), max(len(a), len(v))
    start = {"full": 0, "same": middle, "valid": short - 1}[mode] - (len(v) - 1)
    length = {"full": long + short - 1, "same": long, "valid": long - short + 1}[mode]
    dtype = np.result_type(a.dtype, v.dtype)

    def term(i: int, k: int) -> Any:
        return a[start + i + k] * v[k] if 0 <= start + i + k < len(a) else dtype.type(0)

    return build(
        (length,), lambda i: np.sum(build((len(v),), lambda k: term(i, k), dtype), dtype=dtype), dtype
    )


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    x = np.asarray(x)
    total = np.zeros_like(x)
    for coefficient in np.asarray(p):
        total = total * x + coefficient
    return total


@implements(np.sinc)
def sinc(x: Array) -> Array:
    angle = np.pi * inexact(x)
    return np.where(angle == 0, 1, np.sin(angle) / np.where(angle == 0, 1, angle))[()]
