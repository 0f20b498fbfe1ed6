"""NumPy's functions that give another view of an array."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tailrace.hw.programs.front.arrays import indexing
from tailrace.hw.programs.front.arrays.lengths import (
    as_axes,
    as_axis,
    as_shape,
    broadcast,
    broadcast_shape,
    is_one,
    listed,
    same_length,
)
from tailrace.hw.programs.front.arrays.operands import as_numeric, as_tensor
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.dtypes import native_format
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_integer, as_scalar, convert, plain
from tailrace.hw.programs.front.objects import Scalar, Tensor, whole
from tailrace.hw.programs.front.registry import rule
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import FALSE, TRUE


@rule(np.transpose)
def transpose(b: Builder, a: Any, axes: Any = None) -> Any:
    """The axes in that order, or reversed."""
    x = as_numeric(b, a)
    order = as_axes(b, axes, len(x.shape))
    if len(order) != len(x.shape):
        raise CompileError(f"the axes {tuple(order)} do not match an array of {len(x.shape)} dimensions")
    return x.with_axes(order[::-1] if axes is None else order) if isinstance(x, Tensor) else a


@rule(np.ndarray.transpose)
def _transpose_method(b: Builder, a: Any, *axes: Any) -> Any:
    return transpose(b, a, axes[0] if len(axes) == 1 else axes or None)


@rule(np.matrix_transpose, np.linalg.matrix_transpose)
def _matrix_transpose(b: Builder, x: Any) -> Tensor:
    return _swapaxes(b, x, -1, -2)


@rule(np.swapaxes)
def _swapaxes(b: Builder, a: Any, axis1: Any, axis2: Any) -> Tensor:
    x = as_tensor(b, a)
    first, second = (as_axis(b, axis, len(x.shape)) for axis in (axis1, axis2))
    return x.with_axes([{first: second, second: first}.get(k, k) for k in range(len(x.shape))])


@rule(np.moveaxis)
def _moveaxis(b: Builder, a: Any, source: Any, destination: Any) -> Tensor:
    x = as_tensor(b, a)
    sources, places = (as_axes(b, axes, len(x.shape)) for axes in (source, destination))
    order = [k for k in range(len(x.shape)) if k not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return x.with_axes(order)


@rule(np.expand_dims)
def expand_dims(b: Builder, a: Any, axis: Any) -> Tensor:
    """With new axes of length 1 at those places."""
    x = as_tensor(b, a)
    rank, old = len(x.shape) + len(listed(b, axis)), iter(range(len(x.shape)))
    new = as_axes(b, axis, rank)
    return x.with_axes([None if k in new else next(old) for k in range(rank)])


@rule(np.squeeze)
def _squeeze(b: Builder, a: Any, axis: Any = None) -> Tensor:
    x = as_tensor(b, a)
    gone = [k for k in as_axes(b, axis, len(x.shape)) if axis is not None or is_one(b, x.shape[k])]
    for k, length in enumerate(x.shape):
        if k in gone:
            same_length(b, length, TRUE, "cannot squeeze an axis whose length is not 1")
        elif axis is None:
            b.require(~length.equals(1), "squeeze would drop an axis that the example keeps; pass axis=")
    return x.with_axes([k for k in range(len(x.shape)) if k not in gone])


@rule(np.atleast_1d)
def _atleast_1d(b: Builder, a: Any) -> Tensor:
    return at_least(b, a, 1)


@rule(np.atleast_2d)
def _atleast_2d(b: Builder, a: Any) -> Tensor:
    return at_least(b, a, 2)


def at_least(b: Builder, a: Any, rank: int) -> Tensor:
    """With leading axes of length 1, up to that rank."""
    x = as_tensor(b, a)
    missing = rank - len(x.shape)
    return x.with_axes([*[None] * missing, *range(len(x.shape))]) if missing > 0 else x


@rule(np.flip)
def _flip(b: Builder, m: Any, axis: Any = None) -> Tensor:
    x = as_tensor(b, m)
    for k in as_axes(b, axis, len(x.shape)):
        x = x.sliced(k, x.shape[k] - 1, x.shape[k], -1)
    return x


@rule(np.flipud)
def _flipud(b: Builder, m: Any) -> Tensor:
    return _flip(b, m, 0)


@rule(np.fliplr)
def _fliplr(b: Builder, m: Any) -> Tensor:
    return _flip(b, m, 1)


@rule(np.broadcast_to)
def _broadcast_to(b: Builder, array: Any, shape: Any) -> Tensor:
    x, lengths = as_tensor(b, array), as_shape(b, shape)
    if len(x.shape) > len(lengths):
        raise CompileError("the array has more dimensions than the shape that it is broadcast to")
    return replace(broadcast(b, x, lengths), writeable=False)


@rule(np.broadcast_arrays)
def _broadcast_arrays(b: Builder, *args: Any) -> tuple[Tensor, ...]:
    tensors = [as_tensor(b, item) for item in args]
    shape = broadcast_shape(b, [x.shape for x in tensors])
    return tuple(replace(broadcast(b, x, shape), writeable=False) for x in tensors)


@rule(np.broadcast_shapes)
def _broadcast_shapes(b: Builder, *args: Any) -> tuple[Any, ...]:
    return tuple(map(whole, broadcast_shape(b, [as_shape(b, shape) for shape in args])))


@rule(np.diagonal)
def _diagonal(b: Builder, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Tensor:
    x, shift = as_tensor(b, a), as_integer(b, offset, "an offset")
    row, column = as_axes(b, (axis1, axis2), len(x.shape))
    first = [FALSE] * len(x.shape)
    first[row], first[column] = b.facts.maximum(0, -shift), b.facts.maximum(0, shift)
    length = b.facts.maximum(0, b.facts.minimum(*(x.shape[k] - first[k] for k in (row, column))))
    rest = [(n, {k: 1}) for k, n in enumerate(x.shape) if k not in (row, column)]
    return replace(x.view([*rest, (length, {row: 1, column: 1})], first), writeable=False)


@rule(sliding_window_view)
def _sliding_window_view(b: Builder, x: Any, window_shape: Any, axis: Any = None) -> Tensor:
    tensor, window = as_tensor(b, x), as_shape(b, window_shape)
    lengths, axes = list(tensor.shape), as_axes(b, axis, len(tensor.shape))
    for k, width in zip(axes, window, strict=True):
        b.require(width <= lengths[k], "the window is larger than the array")
        lengths[k] -= width - 1
    spans = [*enumerate(lengths), *zip(axes, window, strict=True)]
    return replace(tensor.view([(length, {k: 1}) for k, length in spans]), writeable=False)


@rule(np.split)
def _split(b: Builder, ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Tensor]:
    x = as_tensor(b, ary)
    k = as_axis(b, axis, len(x.shape))
    if as_numeric(b, indices_or_sections).shape:
        ends = [None, *listed(b, indices_or_sections), None]
        return [
            indexing.read(b, x, (*[slice(None)] * k, slice(*ends[j : j + 2]))) for j in range(len(ends) - 1)
        ]
    count = b.static(as_integer(b, indices_or_sections, "a count"), "the number of sections")
    b.require((x.shape[k] % count).equals(0), "array split does not result in an equal division")
    return [x.sliced(k, x.shape[k] // count * j, x.shape[k] // count) for j in range(count)]


@rule(np.real)
def real(b: Builder, val: Any) -> Any:
    """A view of the real parts."""
    x = as_numeric(b, val)
    return _part(x, 0) if x.dtype.is_complex else x if isinstance(x, Tensor) else val


@rule(np.imag)
def imag(b: Builder, val: Any) -> Any:
    """A view of the imaginary parts."""
    x = as_numeric(b, val)
    if x.dtype.is_complex:
        return _part(x, 1)
    zero = convert(b, as_scalar(b, 0), x.dtype)
    return replace(b.build(x.shape, lambda _: zero), writeable=False) if x.shape else plain(zero)


def _part(x: Scalar | Tensor, at: int) -> Scalar | Tensor:
    if isinstance(x, Scalar):
        return Scalar(x.dtype.real, (x.parts[at],))
    return Tensor(x.array, x.dtype.real, x.shape, (*x.start[:-1], values.as_value(at)), x.steps, x.writeable)


@rule(np.ndarray.view)
def _view(b: Builder, a: Any, dtype: Any = None) -> Any:
    x = as_numeric(b, a)
    new = x.dtype if dtype is None else b.types.of(dtype)
    kinds = {x.dtype.kind, new.kind}
    is_native = all(own.format == native_format(own.numpy) for own in (x.dtype, new))
    if new != x.dtype and (
        new.numpy.itemsize != x.dtype.numpy.itemsize or kinds & {"b", "c"} or not is_native
    ):
        raise CompileError(
            f"{x.dtype} cannot be viewed as {new}; view only integers and floats of one size, or use astype"
        )
    if isinstance(x, Scalar):
        return (
            x
            if new == x.dtype
            else plain(Scalar(new, (values.bits(convert(b, x, x.dtype).value, new.type),)))
        )
    array = x.array if new == x.dtype else x.array._replace(element=new.type)
    return Tensor(array, new, x.shape, x.start, x.steps, x.writeable)
