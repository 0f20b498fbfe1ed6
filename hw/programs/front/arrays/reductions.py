"""NumPy's reductions and running totals."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.hw.programs.front.arrays import folds, masks
from tailrace.hw.programs.front.arrays.elementwise import call_ufunc, delivered, mapped
from tailrace.hw.programs.front.arrays.lengths import as_axes, as_axis, broadcast, size_of
from tailrace.hw.programs.front.arrays.operands import as_numeric, as_tensor, element
from tailrace.hw.programs.front.arrays.reshaping import flat
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.dtypes import INT, DType
from tailrace.hw.programs.front.numbers.convert import (
    adopt,
    as_scalar,
    convert,
    is_nonzero,
    plain,
    static_integer,
)
from tailrace.hw.programs.front.numbers.ufuncs import compute
from tailrace.hw.programs.front.objects import Numeric, Scalar, Shape, Tensor, whole
from tailrace.hw.programs.front.registry import RULES, rule
from tailrace.hw.programs.ir.values import FALSE, TRUE, Value


def reduce(
    b: Builder,
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """`ufunc.reduce`."""
    x = as_numeric(b, array)
    axes, own = as_axes(b, axis, len(x.shape)), _reduced_type(b, ufunc, x.dtype, dtype, out)
    if initial is None and ufunc.identity is None:
        b.require(size_of(x.shape[k] for k in axes) > 0 if where is True else FALSE, _empty(ufunc.__name__))
    selection = masks.selection_of(b, x)
    if selection and where is True and axes and not static_integer(b, keepdims, "keepdims"):
        where, x = selection
        axes = list(range(len(x.shape)))
    counted = as_numeric(b, where)
    counted = broadcast(b, counted, x.shape) if isinstance(counted, Tensor) else counted

    def total(shape: Shape, locate: Callable[[Shape], Shape]) -> Scalar:
        def term(at: Shape) -> tuple[Scalar, Value]:
            return element(b, x, locate(at)), is_nonzero(element(b, counted, locate(at)))

        result = folds.fold(b, ufunc, shape, own, term)
        return (
            result if initial is None else compute(b, ufunc, [adopt(b, as_scalar(b, initial), own), result])
        )

    return delivered(b, _along(b, x, axes, keepdims, total), out)


def accumulate(
    b: Builder, ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    """`ufunc.accumulate`, in order."""
    x = as_tensor(b, array)
    k, own = as_axis(b, axis, len(x.shape)), _reduced_type(b, ufunc, x.dtype, dtype, out)
    is_float_sum = ufunc is np.add and not own.is_whole
    start = convert(b, as_scalar(b, -0j if own.is_complex else -0.0), own) if is_float_sum else None
    start = folds.identity(b, ufunc, own) if start is None else start
    result = b.allocate(x.shape, own)

    def run(rest: Shape) -> None:
        def turn(index: Value, carried: Sequence[Value]) -> Sequence[Value]:
            at = (*rest[:k], index, *rest[k:])
            operands = [Scalar(own, tuple(carried)), convert(b, b.load(x, at), own)]
            total = convert(b, compute(b, ufunc, operands), own)
            b.store(result, at, total)
            return total.parts

        b.loop(x.shape[k], turn, [("total", own.type, part) for part in start.parts])

    b.nest(x.shape[:k] + x.shape[k + 1 :], run)
    return delivered(b, result, out)


def _along(
    b: Builder,
    x: Numeric,
    axes: list[int],
    keepdims: Any,
    total: Callable[[Shape, Callable[[Shape], Shape]], Scalar],
) -> Any:
    """At each point of the other axes, a total over these, from their shape and its points' places."""
    axes = sorted(axes)
    kept = [k for k in range(len(x.shape)) if k not in axes]

    def at_point(outer: Shape) -> Scalar:
        def locate(inner: Shape) -> Shape:
            places = dict(zip(kept + axes, outer + inner, strict=True))
            return tuple(places[k] for k in range(len(x.shape)))

        return total(tuple(x.shape[k] for k in axes), locate)

    if static_integer(b, keepdims, "keepdims") and x.shape:
        shape = tuple(length if k in kept else TRUE for k, length in enumerate(x.shape))
        return b.build(shape, lambda at: at_point(tuple(at[k] for k in kept)))
    return b.build(tuple(x.shape[k] for k in kept), at_point) if kept else plain(at_point(()))


def _reduced_type(b: Builder, ufunc: np.ufunc, own: DType, dtype: Any, out: Any) -> DType:
    given = out.dtype.numpy if dtype is None and isinstance(out, Tensor) else dtype
    return b.types.result(ufunc.reduce(np.ones(1, own.numpy), dtype=given).dtype, [own.strong])


def _empty(name: str) -> str:
    return f"zero-size array to reduction operation {name}, which has no identity; pass initial="


def _total(ufunc: np.ufunc) -> Callable[..., Any]:
    def total(
        b: Builder,
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return reduce(b, ufunc, a, axis, dtype, out, keepdims, initial, where)

    return total


def _extreme(ufunc: np.ufunc) -> Callable[..., Any]:
    def extreme(
        b: Builder,
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return reduce(b, ufunc, a, axis, None, out, keepdims, initial, where)

    return extreme


def _position(ufunc: np.ufunc) -> Callable[..., Any]:
    def position(b: Builder, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
        x = as_numeric(b, a)
        axes = as_axes(b, None, len(x.shape)) if axis is None else [as_axis(b, axis, len(x.shape))]
        b.require(size_of(x.shape[k] for k in axes) > 0, "an empty sequence has no least or greatest element")

        def total(shape: Shape, locate: Callable[[Shape], Shape]) -> Scalar:
            return folds.position_of_extreme(b, ufunc, shape, lambda at: element(b, x, locate(at)))

        return delivered(b, _along(b, x, axes, keepdims, total), out)

    return position


def _running(ufunc: np.ufunc) -> Callable[..., Any]:
    def running(b: Builder, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        if axis is None:
            a, axis = flat(b, as_tensor(b, a)), 0
        return accumulate(b, ufunc, a, axis, dtype, out)

    return running


RULES.update({np.sum: _total(np.add), np.prod: _total(np.multiply)})
RULES.update({np.cumsum: _running(np.add), np.cumprod: _running(np.multiply)})
RULES.update({np.argmin: _position(np.minimum), np.argmax: _position(np.maximum)})
RULES.update(dict.fromkeys([np.min, np.amin], _extreme(np.minimum)))
RULES.update(dict.fromkeys([np.max, np.amax], _extreme(np.maximum)))
RULES.update({np.nanmin: _extreme(np.fmin), np.nanmax: _extreme(np.fmax)})
RULES.update({np.any: _extreme(np.logical_or), np.all: _extreme(np.logical_and)})


@rule(np.mean)
def _mean(
    b: Builder,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    x = as_numeric(b, a)
    own = b.types.result(dtype or (float if x.dtype.is_whole else x.dtype.numpy), [x.dtype.strong])
    inner = np.float32 if own.numpy == np.float16 else own.numpy
    total = reduce(b, np.add, x, axis, inner, None, keepdims, None, where)
    count = whole(size_of(x.shape[k] for k in as_axes(b, axis, len(x.shape))))
    if where is not True:
        count = reduce(b, np.add, broadcast(b, as_tensor(b, where), x.shape), axis, keepdims=keepdims)

    def divide(total: Scalar, count: Scalar) -> Scalar:
        return convert(b, compute(b, np.divide, [total, replace(count, dtype=INT)]), own)

    return delivered(b, mapped(b, divide, [total, count]), out)


@rule(np.count_nonzero)
def _count_nonzero(b: Builder, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce(b, np.add, call_ufunc(b, np.not_equal, a, 0), axis, keepdims=keepdims)
