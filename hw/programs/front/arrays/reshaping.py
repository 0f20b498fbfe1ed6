"""Another shape for the same elements: a view wherever the strides are known to allow one."""

import itertools
from typing import Any

import numpy as np

from tailrace.hw.programs.front.arrays.lengths import as_length, listed, quotient, same_product, size_of
from tailrace.hw.programs.front.arrays.operands import as_tensor, copy
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_integer
from tailrace.hw.programs.front.objects import Shape, Tensor
from tailrace.hw.programs.front.registry import rule
from tailrace.hw.programs.ir.statements import Array, Check
from tailrace.hw.programs.ir.values import TRUE, as_value


@rule(np.reshape)
def reshape(b: Builder, a: Any, shape: Any, order: Any = "C") -> Tensor:
    """A view, or else a copy."""
    x = as_tensor(b, a)
    lengths = requested(b, x, shape)
    if _is_fortran(order):
        return _reversed(reshaped(b, _reversed(x), lengths[::-1]))
    return reshaped(b, x, lengths)


@rule(np.ndarray.reshape)
def _reshape_method(b: Builder, a: Any, *shape: Any, order: Any = "C") -> Tensor:
    return reshape(b, a, shape[0] if len(shape) == 1 else shape, order)


@rule(np.ravel)
def ravel(b: Builder, a: Any, order: Any = "C") -> Tensor:
    """A view of a contiguous array, and a copy of any other."""
    x = as_tensor(b, a)
    x = _reversed(x) if _is_fortran(order) else x
    b.flattening(x)
    return flat(b, x if is_contiguous(b, x) else copy(b, x))


@rule(np.ndarray.flatten)
def _flatten(b: Builder, a: Any, order: Any = "C") -> Tensor:
    x = as_tensor(b, a)
    return flat(b, copy(b, _reversed(x) if _is_fortran(order) else x))


def flat(b: Builder, x: Tensor) -> Tensor:
    """With one axis."""
    return reshaped(b, x, (size_of(x.shape),))


def set_shape(b: Builder, x: Tensor, shape: Any) -> None:
    """`x.shape = shape`."""
    view = None if x.is_shared or x.born < b.region.born else viewed(b, x, requested(b, x, shape))
    if view is None:
        raise CompileError("this array's shape cannot be changed in place; write x = x.reshape(...)")
    x.array, x.shape, x.start, x.steps = view.array, view.shape, view.start, view.steps


def requested(b: Builder, x: Tensor, shape: Any) -> Shape:
    """The shape that a user asks for, with its -1 worked out and its size checked."""
    items = listed(b, shape)
    unknown = [k for k, item in enumerate(items) if as_integer(b, item, "a length").constant == -1]
    lengths = [as_length(b, item) for k, item in enumerate(items) if k not in unknown[:1]]
    message = "cannot reshape the array to that shape"
    if unknown:
        b.check(size_of(lengths) > 0, ValueError, message)
        lengths.insert(unknown[0], quotient(b, x.shape, lengths))
    if not same_product(b, size_of(lengths), size_of(x.shape)):
        b.require(size_of(lengths).equals(size_of(x.shape)), message)
    return tuple(lengths)


def reshaped(b: Builder, x: Tensor, shape: Shape) -> Tensor:
    """For a shape of the same size."""
    if (view := viewed(b, x, shape)) is not None:
        return view
    view = viewed(b, copy(b, x), shape)
    assert view is not None
    is_dense, pairs = size_of(x.shape) > 1, itertools.pairwise(zip(x.shape, x.strides, strict=True))
    for (outer, long), (inner, short) in pairs:
        is_dense &= long.equals(short * inner) | outer.equals(1) | inner.equals(1)
    if not b.is_trusted and x.array.memory not in b.transposed:
        message = "at these sizes NumPy reshapes to a view, and at others to a copy; reshape a .copy()"
        b.emit(Check, ~is_dense, ValueError, message)
        b.doubtful_copies[b.region.statements[-1]] = x.array.memory, view.array.memory
    return view


def viewed(b: Builder, x: Tensor, shape: Shape) -> Tensor | None:
    """Axes that keep their length at either end stay as they are. Those between are merged, and split."""
    old = [k for k, length in enumerate(x.shape) if length is not TRUE]
    new = [k for k, length in enumerate(shape) if length is not TRUE]
    along: dict[int, dict[int, Any]] = {}
    for end in (0, -1):
        while old and new and same_product(b, x.shape[old[end]], shape[new[end]]):
            along[new.pop(end)] = {old.pop(end): 1}
    strides = x.strides
    if len(old) > 1:
        if x.array.memory in b.transposed and not x.is_transposed:
            return None
        if not all(same_product(b, strides[k], strides[j] * x.shape[j]) for k, j in itertools.pairwise(old)):
            return None
        b.flattening(x)
    for at, axis in enumerate(new if old else ()):
        along[axis] = {old[-1]: size_of(shape[k] for k in new[at + 1 :])}
    view = x.view([(length, along.get(axis, {})) for axis, length in enumerate(shape)])
    is_affine = len(old) <= 1 and all(shape[axis].constant is not None for axis in new[1:])
    return view if is_affine else strided(view)


def strided(x: Tensor) -> Tensor:
    """The same elements, as the whole of an array with its own strides."""
    pair = (as_value(2),) * x.dtype.is_complex
    shape, strides = x.shape + pair, x.strides + (TRUE,) * len(pair)
    array = Array(x.array.memory, x.array.element, shape or (TRUE,), strides or (TRUE,), x.offset)
    view = Tensor.of(array, x.dtype, len(x.shape))
    view.writeable = x.writeable
    return view


def is_contiguous(b: Builder, x: Tensor) -> bool:
    """Whether the elements are known to lie in row-major order, with no gaps."""
    width = as_value(1 + x.dtype.is_complex)
    return all(
        length is TRUE or same_product(b, stride, size_of([width, *x.shape[axis + 1 :]]))
        for axis, (length, stride) in enumerate(zip(x.shape, x.strides, strict=True))
    )


def _reversed(x: Tensor) -> Tensor:
    return x.with_axes(range(len(x.shape))[::-1])


def _is_fortran(order: Any) -> bool:
    if order not in ("C", "F"):
        raise CompileError(f"order={order!r} depends on how the host lays the array out; use 'C' or 'F'")
    return bool(order == "F")
