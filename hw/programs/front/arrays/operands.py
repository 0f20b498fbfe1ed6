"""Whatever NumPy takes as an array, as a scalar or a tensor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.hw.programs.front.arrays.lengths import same_length
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.dtypes import DType
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_scalar, assigned, convert, plain
from tailrace.hw.programs.front.objects import (
    NUMBERS,
    Numeric,
    Rows,
    Scalar,
    Shape,
    Tensor,
    contents,
    described,
    is_static,
)
from tailrace.hw.programs.ir.values import FALSE, Value, as_value

MOST_LITERAL_ELEMENTS = 32
"""A larger array of constants is copied from memory, and not written element by element."""


def as_numeric(b: Builder, item: Any) -> Numeric:
    """An operand that is only read."""
    if isinstance(item, Tensor):
        return item
    if isinstance(item, Rows):
        return item.tensor
    if isinstance(item, tuple | list | range):
        return b.constant(np.array(item)) if is_static(item) else new_array(b, item)
    if not isinstance(item, (Scalar, *NUMBERS)):
        raise CompileError(f"a number or an array is needed here, not {described(item)}")
    return as_scalar(b, item)


def as_tensor(b: Builder, item: Any) -> Tensor:
    """The same, with a scalar in memory."""
    x = as_numeric(b, item)
    return x if isinstance(x, Tensor) else new_array(b, x)


def element(b: Builder, x: Numeric, indices: Shape) -> Scalar:
    """Of an operand that has been broadcast."""
    return x if isinstance(x, Scalar) else b.load(x, indices)


def copy(b: Builder, x: Tensor, dtype: DType | None = None) -> Tensor:
    """A new, contiguous array."""
    return b.build(x.shape, lambda at: convert(b, b.load(x, at), dtype or x.dtype))


def item_at(b: Builder, x: Tensor, index: Value) -> Any:
    """`x[index]`, for an index within the first axis."""
    rest = [(length, {axis: 1}) for axis, length in enumerate(x.shape)][1:]
    view = x.view(rest, [index] + [FALSE] * len(rest))
    return view if rest else scalar_in(b, view)


def scalar_in(b: Builder, x: Tensor) -> Any:
    """The element of a tensor without axes, as a variable holds it."""
    constant = known(b, x)
    return plain(b.load(x, ())) if constant is None else constant[()]


def known(b: Builder, x: Tensor) -> NDArray[Any] | None:
    """The elements, if it is a fixed view of a constant."""
    whole, elements = b.constants.get(x.array.memory, (None, None))
    if whole is None or elements is None or whole.dtype != x.dtype:
        return None
    shape, strides = ([value.constant for value in group] for group in (x.shape, (x.offset, *x.strides)))
    if None in shape or None in strides:
        return None
    first, *steps = np.array(strides) // (1 + x.dtype.is_complex)
    places = first + sum(map(np.multiply, np.indices([n or 0 for n in shape], sparse=True), steps))
    return np.asarray(elements.reshape(-1)[places]) if np.all(places < elements.size) else None


def new_array(b: Builder, item: Any, dtype: DType | None = None) -> Tensor:
    """`np.array`, of scalars and arrays in nested sequences."""
    if is_static(item):
        elements = np.array(item, None if dtype is None else dtype.numpy)
        if elements.size > MOST_LITERAL_ELEMENTS or not elements.size:
            return copy(b, b.constant(elements), dtype)
        item, dtype = elements.tolist(), dtype or b.types.of(elements.dtype)
    if isinstance(item, Tensor | Rows):
        return copy(b, as_tensor(b, item), dtype)
    shape, leaves = _laid_out(b, item)
    result = b.allocate(shape, dtype or b.types.promoted(*(x.dtype.strong for _, x in leaves)))
    for place, x in leaves:
        _fill(b, result, tuple(map(as_value, place)), x)
    return result


def _fill(b: Builder, result: Tensor, place: Shape, x: Numeric) -> None:
    conversion = assigned if isinstance(x, Scalar) and x.dtype.weak else convert
    b.nest(x.shape, lambda at: b.store(result, place + at, conversion(b, element(b, x, at), result.dtype)))


def _laid_out(b: Builder, item: Any) -> tuple[Shape, list[tuple[tuple[int, ...], Numeric]]]:
    """The shape of nested sequences, and the place of each scalar or array in them."""
    if not isinstance(item, tuple | list | range) or not any(True for _ in contents(item)):
        x = as_numeric(b, item)
        return x.shape, [((), x)]
    rows = [_laid_out(b, row) for row in item]
    shape, message = rows[0][0], "the rows of an array differ in shape"
    for own, _ in rows:
        if len(own) != len(shape):
            raise CompileError(message)
        shape = tuple(same_length(b, x, y, message) for x, y in zip(shape, own, strict=True))
    leaves = [((k, *place), x) for k, (_, own) in enumerate(rows) for place, x in own]
    return (as_value(len(rows)), *shape), leaves
