"""NumPy's functions that make a new array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace.hw.programs.front.arrays import slices
from tailrace.hw.programs.front.arrays.elementwise import assign, mapped
from tailrace.hw.programs.front.arrays.lengths import as_length, as_shape, broadcast
from tailrace.hw.programs.front.arrays.operands import as_numeric, as_tensor, copy, element, new_array
from tailrace.hw.programs.front.arrays.reshaping import flat, is_contiguous
from tailrace.hw.programs.front.arrays.views import at_least
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.dtypes import INT, DType
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import (
    adopt,
    as_integer,
    as_scalar,
    convert,
    plain,
    static_integer,
)
from tailrace.hw.programs.front.objects import NUMBERS, Scalar, Shape, Tensor, is_static, whole
from tailrace.hw.programs.front.registry import RULES, rule
from tailrace.hw.programs.ir.values import TRUE


def _filled(b: Builder, shape: Shape, dtype: DType, value: Any, order: Any) -> Tensor:
    if order == "F":
        return _filled(b, shape[::-1], dtype, value, "C").with_axes(range(len(shape))[::-1])
    if value is None:
        return b.allocate(shape, dtype)
    x = as_numeric(b, value)
    source = adopt(b, x, dtype) if isinstance(x, Scalar) else broadcast(b, x, shape)
    return b.build(shape, lambda at: convert(b, element(b, source, at), dtype))


def _kept(b: Builder, own: DType, dtype: Any) -> DType:
    """The type that is asked for. An array keeps its format if its dtype stays."""
    return own.strong if dtype is None or np.dtype(dtype) == own.numpy else b.types.of(dtype)


def _asked(b: Builder, dtype: Any) -> DType | None:
    return None if dtype is None else b.types.of(dtype)


@rule(np.full)
def _full(b: Builder, shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Tensor:
    return _filled(b, as_shape(b, shape), _kept(b, as_numeric(b, fill_value).dtype, dtype), fill_value, order)


@rule(np.full_like)
def _full_like(
    b: Builder, a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Tensor:
    x = as_numeric(b, a)
    lengths = x.shape if shape is None else as_shape(b, shape)
    result = _filled(b, lengths, _kept(b, x.dtype, dtype), fill_value, order)
    return b.laid_out_like(result, [x] if order == "K" else [])


def _of_shape(value: Any) -> Callable[..., Tensor]:
    def make(b: Builder, shape: Any, dtype: Any = None, order: Any = "C") -> Tensor:
        return _filled(b, as_shape(b, shape), b.types.of(dtype), value, order)

    return make


def _like(value: Any) -> Callable[..., Tensor]:
    def make(b: Builder, a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Tensor:
        return _full_like(b, a, value, dtype, order, shape=shape)

    return make


RULES.update({np.zeros: _of_shape(0), np.ones: _of_shape(1), np.empty: _of_shape(None)})
RULES.update({np.zeros_like: _like(0), np.ones_like: _like(1), np.empty_like: _like(None)})


@rule(np.ndarray)
def _ndarray(b: Builder, shape: Any, dtype: Any = None) -> Tensor:
    return b.allocate(as_shape(b, shape), b.types.of(dtype))


@rule(np.array)
def _array(
    b: Builder, object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: Any = 0
) -> Any:
    if order not in ("C", "K") or (copy is not True and order != "K"):
        raise CompileError(f"np.array takes no order={order!r} here; the device lays arrays out itself")
    if copy is True or not isinstance(object, Tensor):
        own = object.dtype if isinstance(object, Tensor | Scalar) else None
        object = new_array(b, object, _kept(b, own, dtype) if own else _asked(b, dtype))
    return at_least(b, _asarray(b, object, dtype), static_integer(b, ndmin, "ndmin"))


@rule(np.asarray, np.asanyarray)
def _asarray(b: Builder, a: Any, dtype: Any = None) -> Any:
    if isinstance(a, (Scalar, *NUMBERS)):
        x = as_scalar(b, a)
        return np.asarray(a, dtype)[()] if is_static(a) else plain(adopt(b, x, _kept(b, x.dtype, dtype)))
    if isinstance(a, Tensor):
        return a if _kept(b, a.dtype, dtype) == a.dtype else copy(b, a, b.types.of(dtype))
    return new_array(b, a, _asked(b, dtype))


@rule(np.ascontiguousarray)
def _ascontiguousarray(b: Builder, a: Any, dtype: Any = None) -> Tensor:
    x = at_least(b, _asarray(b, a, dtype), 1)
    b.flattening(x)
    return x if is_contiguous(b, x) else copy(b, x)


@rule(np.copy)
def _copy(b: Builder, a: Any, order: Any = "K") -> Any:
    if not isinstance(a, Tensor):
        return _asarray(b, a)
    backwards = range(len(a.shape))[::-1]
    if order == "F":
        return copy(b, a.with_axes(backwards)).with_axes(backwards)
    return b.laid_out_like(copy(b, a), [a] if order == "K" else [])


@rule(np.ndarray.copy)
def _copy_method(b: Builder, a: Any, order: Any = "C") -> Any:
    return _copy(b, a, order)


@rule(np.astype, np.ndarray.astype)
def _astype(b: Builder, x: Any, dtype: Any, *, copy: Any = True) -> Any:
    own = as_numeric(b, x)
    new = _kept(b, own.dtype, dtype)
    if isinstance(own, Tensor) and not own.shape:
        return new_array(b, own, new)
    if new == own.dtype and not static_integer(b, copy, "copy"):
        return x
    return mapped(b, lambda value: convert(b, value, new), [own], ("astype", new))


@rule(np.ndarray.fill)
def _fill(b: Builder, a: Tensor, value: Any) -> None:
    assign(b, a, as_scalar(b, value))


@rule(np.copyto)
def _copyto(b: Builder, dst: Tensor, src: Any, *, where: Any = True) -> None:
    x = as_numeric(b, src)
    if not np.can_cast(b.types.promoted(x.dtype, dst.dtype).numpy, dst.dtype.numpy, "same_kind"):
        raise CompileError(f"{x.dtype} cannot be copied to {dst.dtype}, as in NumPy; use astype")
    assign(b, dst, x, where)


@rule(np.eye)
def _eye(b: Builder, N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Tensor:  # noqa: N803
    shape, shift = as_shape(b, (N, N if M is None else M)), as_integer(b, k, "a diagonal")
    truth, wanted = b.types.of(bool), b.types.of(dtype)
    return b.build(shape, lambda at: convert(b, Scalar(truth, (at[1].equals(at[0] + shift),)), wanted))


@rule(np.identity)
def _identity(b: Builder, n: Any, dtype: Any = None) -> Tensor:
    return _eye(b, n, dtype=dtype)


@rule(np.arange)
def _arange(b: Builder, start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    if start is None or stop is None:
        start, stop = 0, start if stop is None else stop
    ends = (start, stop, 1 if step is None else step)
    scalars = [as_scalar(b, end) for end in ends]
    if all(x.dtype.is_whole for x in scalars):
        first, last, by = (x.value for x in scalars)
        count = as_length(b, whole(slices.range_count(b, first, last, by)))
        wanted = b.types.of(np.int64 if dtype is None else dtype)
        return b.build((count,), lambda at: convert(b, Scalar(INT, (first + at[0] * by,)), wanted))
    return b.call(_float_range, *ends, np.dtype(dtype).type)  # type: ignore[no-any-return]


def _float_range(start: Any, stop: Any, step: Any, kind: Any) -> Any:
    """In the program's language. NumPy takes the step from the first two elements."""
    count = max(int(np.ceil(float(stop - start) / float(step))), 0)
    return kind(start) + np.arange(count).astype(kind) * (kind(start + step) - kind(start))


@rule(np.indices)
def _indices(b: Builder, dimensions: Any, dtype: Any = int) -> Any:
    axes = [_arange(b, whole(length), dtype=dtype) for length in as_shape(b, dimensions)]
    return new_array(b, _grid(axes, dense=True))


@rule(np.fromfunction)
def _fromfunction(b: Builder, function: Any, shape: Any, *, dtype: Any = float) -> Any:
    axes = [_arange(b, whole(length), dtype=dtype) for length in as_shape(b, shape)]
    return b.call(function, *(copy(b, x) for x in _grid(axes, dense=True)))


@rule(np.meshgrid)
def _meshgrid(b: Builder, *xi: Any, sparse: Any = False, indexing: Any = "xy") -> tuple[Tensor, ...]:
    if indexing not in ("xy", "ij"):
        raise CompileError("indexing must be 'xy' or 'ij'")
    grids = _grid([flat(b, as_tensor(b, x)) for x in xi], dense=not static_integer(b, sparse, "sparse"))
    if indexing == "xy" and len(xi) > 1:
        grids = [x.with_axes([1, 0, *range(2, len(xi))]) for x in grids]
    return tuple(copy(b, x) for x in grids)


@rule(np.ix_)
def _ix(b: Builder, *args: Any) -> tuple[Tensor, ...]:
    axes = [as_tensor(b, x) for x in args]
    axes = [b.call(np.nonzero, x)[0] if x.dtype.kind == "b" else x for x in axes]
    return tuple(_grid(axes, dense=False))


def index_grid(b: Builder, key: Any, *, dense: bool) -> Any:
    """`np.mgrid[key]`, or `np.ogrid[key]`."""
    axes = [b.call(_grid_axis, x.start, x.stop, x.step) for x in (key if isinstance(key, tuple) else [key])]
    if not isinstance(key, tuple):
        return axes[0]
    dtype = b.types.promoted(*(x.dtype for x in axes))
    return (
        new_array(b, _grid(axes, dense), dtype)
        if dense
        else tuple(copy(b, x, dtype) for x in _grid(axes, dense))
    )


def _grid_axis(start: Any, stop: Any, step: Any) -> Any:
    """In the program's language. An imaginary step is a count."""
    start, step = 0 if start is None else start, 1 if step is None else step
    if isinstance(step, complex):
        count = int(abs(step))
        return np.arange(count) * (float(stop - start) / max(count - 1, 1)) + start
    if isinstance(start + stop + step, int | np.integer):
        return np.arange(start, stop, step)
    return np.arange(max(int(np.ceil((stop - start) / step)), 0)) * step + start


def _grid(axes: list[Tensor], dense: bool) -> list[Tensor]:
    """Each vector along its own axis, repeated along the others if `dense`."""
    return [
        own.view(
            [
                (x.shape[0], {0: 1}) if j == k else (x.shape[0] if dense else TRUE, {})
                for j, x in enumerate(axes)
            ]
        )
        for k, own in enumerate(axes)
    ]
