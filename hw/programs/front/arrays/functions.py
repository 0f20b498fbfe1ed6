"""NumPy's element-wise functions that are no ufuncs, the methods of ufuncs, and searches by index."""

from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.hw.programs.front.arrays import indexing, masks, reductions, views
from tailrace.hw.programs.front.arrays.elementwise import call_ufunc, delivered, map_into, mapped
from tailrace.hw.programs.front.arrays.lengths import as_axis, size_of
from tailrace.hw.programs.front.arrays.operands import as_numeric, as_tensor, copy
from tailrace.hw.programs.front.arrays.reshaping import flat
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.dtypes import INT
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_scalar, convert, is_nonzero, static_integer
from tailrace.hw.programs.front.numbers.ufuncs import choose, compute
from tailrace.hw.programs.front.objects import Scalar, Tensor, whole
from tailrace.hw.programs.front.registry import rule
from tailrace.hw.programs.ir import values


@rule(np.where)
def _where(b: Builder, condition: Any, /, *options: Any) -> Any:
    if not options:
        return _nonzero(b, condition)
    if len(options) != 2:
        raise CompileError("np.where takes a condition alone, or with two values")
    x, y = (as_numeric(b, option) for option in options)
    dtype = b.types.promoted(x.dtype, y.dtype).strong
    return mapped(b, lambda c, x, y: choose(b, is_nonzero(c), x, y, dtype), [condition, x, y], np.where)


@rule(np.select)
def _select(b: Builder, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    dtype = b.types.promoted(*(as_numeric(b, x).dtype for x in (*choicelist, default))).strong
    result = mapped(b, lambda x: convert(b, x, dtype), [default])
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = _where(b, condition, choice, result)
    return result


@rule(np.clip)
def _clip(
    b: Builder,
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    x = as_numeric(b, a)
    result: Any = replace(x, dtype=x.dtype.strong) if isinstance(x, Scalar) else x
    ends = (min if a_min is None else a_min, max if a_max is None else a_max)
    for ufunc, end in zip((np.maximum, np.minimum), ends, strict=True):
        if end is not None and x.dtype.kind in "iu" and as_numeric(b, end).dtype == INT:
            bound, own = as_scalar(b, end).value, x.dtype.range
            is_low = ufunc is np.maximum  # a bound that every element meets need not fit the dtype
            end = whole(values.maximum(bound, own.least) if is_low else values.minimum(bound, own.greatest))
        result = result if end is None else call_ufunc(b, ufunc, result, end)
    return delivered(b, copy(b, x) if result is x and isinstance(x, Tensor) else result, out)


@rule(np.round, np.around)
def _round(b: Builder, a: Any, decimals: Any = 0, out: Any = None) -> Any:
    x, places = as_numeric(b, a), static_integer(b, decimals, "decimals")
    if x.dtype.is_whole and places >= 0:
        return delivered(b, b.call(np.copy, a), out)
    if not places:
        return call_ufunc(b, np.rint, x, out=out)
    there, back = (np.multiply, np.divide) if places > 0 else (np.divide, np.multiply)
    scale = 10.0 ** abs(places)
    result = call_ufunc(b, back, call_ufunc(b, np.rint, call_ufunc(b, there, x, scale)), scale)
    return delivered(b, b.call(np.astype, result, x.dtype.numpy) if x.dtype.is_whole else result, out)


@rule(np.angle)
def _angle(b: Builder, z: Any, deg: Any = False) -> Any:
    angle = call_ufunc(b, np.arctan2, views.imag(b, z), views.real(b, z))
    return call_ufunc(b, np.multiply, angle, 180 / np.pi) if static_integer(b, deg, "deg") else angle


@rule(np.divmod)
def _divmod(b: Builder, x1: Any, x2: Any, /) -> tuple[Any, Any]:
    return call_ufunc(b, np.floor_divide, x1, x2), call_ufunc(b, np.remainder, x1, x2)


@rule(np.nonzero)
def _nonzero(b: Builder, a: Any) -> tuple[Tensor, ...]:
    x = as_tensor(b, a)
    if not x.shape:
        raise CompileError("nonzero needs an array with at least one dimension")
    return tuple(copy(b, axis) for axis in masks.positions(b, x))


@rule(np.flatnonzero)
def _flatnonzero(b: Builder, a: Any) -> Tensor:
    return _nonzero(b, flat(b, as_tensor(b, a)))[0]


@rule(np.take)
def _take(b: Builder, a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    x = as_tensor(b, a)
    x, k = (flat(b, x), 0) if axis is None else (x, as_axis(b, axis, len(x.shape)))
    index = b.call(np.asarray, indices, np.int64)
    if mode in ("wrap", "clip"):
        length = x.shape[k]
        index = (
            b.call(np.mod, index, whole(length)) if mode == "wrap" else _clip(b, index, 0, whole(length - 1))
        )
    elif mode != "raise":
        raise CompileError("mode must be 'raise', 'wrap' or 'clip'")
    result = indexing.read(b, x, (*[slice(None)] * k, index))
    is_view = isinstance(result, Tensor) and result.array is x.array
    return delivered(b, copy(b, result) if is_view else result, out)


@rule(np.shape)
def shape(b: Builder, a: Any) -> tuple[Any, ...]:
    """Python ints."""
    return tuple(whole(b.facts.canonical(length)) for length in as_numeric(b, a).shape)


@rule(np.ndim)
def _ndim(b: Builder, a: Any) -> int:
    return len(as_numeric(b, a).shape)


@rule(np.size)
def _size(b: Builder, a: Any, axis: Any = None) -> Any:
    lengths = as_numeric(b, a).shape
    size = size_of(lengths) if axis is None else lengths[as_axis(b, axis, len(lengths))]
    return whole(values.within(size, INT.range))


def _outer(b: Builder, ufunc: np.ufunc, first: Any, second: Any, /, **options: Any) -> Any:
    x, y = as_tensor(b, first), as_tensor(b, second)
    return call_ufunc(b, ufunc, x.with_axes([*range(len(x.shape)), *[None] * len(y.shape)]), y, **options)


def _at(b: Builder, ufunc: np.ufunc, a: Tensor, indices: Any, value: Any = None, /) -> None:
    subscript = indexing.parse(b, a, indices)
    operand = as_numeric(b, b.call(np.asarray, 0 if value is None else value))

    def update(old: Scalar, new: Scalar) -> Scalar:
        return convert(b, compute(b, ufunc, [old, new][: ufunc.nin]), a.dtype)

    if subscript.arrays:
        indexing.scatter(b, subscript, operand, lambda old, new: update(old(), new))
    else:
        map_into(b, subscript.view, update, [subscript.view, operand])


UFUNC_METHODS: dict[str, Any] = {
    "reduce": reductions.reduce,
    "accumulate": reductions.accumulate,
    "outer": _outer,
    "at": _at,
}
