"""NumPy's functions that put arrays together."""

from typing import Any

import numpy as np

from tailrace.hw.programs.front.arrays.elementwise import assign
from tailrace.hw.programs.front.arrays.lengths import as_axis, same_length
from tailrace.hw.programs.front.arrays.operands import as_tensor, item_at, new_array
from tailrace.hw.programs.front.arrays.reshaping import flat, reshaped
from tailrace.hw.programs.front.arrays.views import at_least, expand_dims
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.objects import Rows, Tensor
from tailrace.hw.programs.front.registry import rule
from tailrace.hw.programs.ir.values import FALSE, as_value, linear


@rule(np.concatenate)
def _concatenate(b: Builder, arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Tensor:
    if isinstance(arrays, Tensor | Rows) and isinstance(axis, int) and axis == 0 and dtype is None:
        rows = new_array(b, arrays)
        return reshaped(b, rows, (rows.shape[0] * rows.shape[1], *rows.shape[2:]))
    parts = _pieces(b, arrays)
    if axis is None:
        parts, axis = [flat(b, x) for x in parts], 0
    if len({len(x.shape) for x in parts}) != 1:
        raise CompileError("the arrays to join must be one or more, with the same number of dimensions")
    shape = list(parts[0].shape)
    joined, message = as_axis(b, axis, len(shape)), "the arrays to join differ in length along another axis"
    for x in parts:
        shape = [n if k == joined else same_length(b, n, x.shape[k], message) for k, n in enumerate(shape)]
    shape[joined] = linear((1, x.shape[joined]) for x in parts)
    common = b.types.promoted(*(x.dtype for x in parts)) if dtype is None else b.types.of(dtype)
    result, first = b.allocate(tuple(shape), common), FALSE
    for x in parts:
        assign(b, result.sliced(joined, first, x.shape[joined]), x)
        first += x.shape[joined]
    return result


@rule(np.stack)
def _stack(b: Builder, arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    if (isinstance(axis, int) and axis == 0) or isinstance(arrays, Rows | Tensor):
        return b.call(
            np.moveaxis, new_array(b, arrays, None if dtype is None else b.types.of(dtype)), 0, axis
        )
    return _concatenate(b, [expand_dims(b, x, axis) for x in _pieces(b, arrays)], axis, dtype=dtype)


@rule(np.hstack)
def _hstack(b: Builder, tup: Any, *, dtype: Any = None) -> Tensor:
    parts = [at_least(b, x, 1) for x in _pieces(b, tup)]
    return _concatenate(b, parts, int(any(len(x.shape) > 1 for x in parts)), dtype=dtype)


@rule(np.vstack)
def _vstack(b: Builder, tup: Any, *, dtype: Any = None) -> Tensor:
    if isinstance(tup, Rows) and len(tup.tensor.shape) == 2:
        return new_array(b, tup, None if dtype is None else b.types.of(dtype))
    return _concatenate(b, [at_least(b, x, 2) for x in _pieces(b, tup)], 0, dtype=dtype)


@rule(np.dstack)
def _dstack(b: Builder, tup: Any) -> Tensor:
    parts = [at_least(b, x, 2) for x in _pieces(b, tup)]
    return _concatenate(b, [x if len(x.shape) > 2 else expand_dims(b, x, 2) for x in parts], 2)


def _pieces(b: Builder, arrays: Any) -> list[Tensor]:
    if isinstance(arrays, Tensor | Rows):
        rows = as_tensor(b, arrays)
        arrays = [
            item_at(b, rows, as_value(k)) for k in range(b.static(rows.shape[0], "the number of arrays"))
        ]
    return [as_tensor(b, x) for x in arrays]
