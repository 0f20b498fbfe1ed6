"""Arrays whose elements are other arrays' elements, moved, repeated or left out."""

from typing import Any

import numpy as np

from tailrace.hw.programs.front.intrinsics import build, fixed, is_constant, refuse
from tailrace.hw.programs.front.registry import implements
from tailrace.hw.programs.library.axes import Array, all_of, along, any_of, axis_of, part, replaced, several


@implements(np.roll)
def roll(a: Array, shift: Any, axis: Any = None) -> Array:
    a = np.asarray(a)
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    shifts, axes = tuple(shift) if np.ndim(shift) else (shift,), several(axis)
    if len(shifts) == 1:
        shifts = shifts * len(axes)
    elif len(axes) == 1:
        axes = axes * len(shifts)
    totals = [0] * a.ndim
    for distance, one in zip(shifts, axes, strict=True):
        totals[axis_of(a, one)] += int(distance)
    short = [_within_one_turn(total, length) for total, length in zip(totals, a.shape, strict=True)]
    return build(
        a.shape, lambda *at: a[tuple([_rolled(at[k], short[k], a.shape[k]) for k in range(a.ndim)])], a.dtype
    )


def _within_one_turn(shift: int, length: int) -> int:
    """A shift with the same effect, by at most the length. Most are short, and need no divider."""
    if is_constant(shift) and abs(shift) <= 1:
        return shift
    return shift % max(length, 1)


def _rolled(index: int, shift: int, length: int) -> int:
    if is_constant(shift) and shift <= 0:
        return index if shift == 0 else 0 if index == length - 1 else index + 1
    return index - shift + length if index < shift else index - shift


@implements(np.pad)
def pad(array: Array, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Array:
    array = np.asarray(array)
    widths = _pairs(pad_width, array.ndim)
    if any_of(before < 0 or after < 0 for before, after in widths):
        raise ValueError("index can't contain negative values")
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        refuse(f"np.pad has no mode {mode!r} here; use 'constant', 'edge', 'wrap', 'reflect' or 'symmetric'")
    shape = tuple(
        [before + length + after for (before, after), length in zip(widths, array.shape, strict=True)]
    )
    if mode == "constant":
        fills = _pairs(constant_values, array.ndim)
        return build(
            shape,
            lambda *at: _filled(array, [i - w[0] for i, w in zip(at, widths, strict=True)], fills),
            array.dtype,
        )
    if any_of(old == 0 and new > 0 for old, new in zip(array.shape, shape, strict=True)):
        raise ValueError("can't extend an empty axis using modes other than 'constant' or 'empty'")

    def element(*at: int) -> Any:
        return array[
            tuple([_source(at[k] - widths[k][0], array.shape[k], widths[k], mode) for k in range(array.ndim)])
        ]

    return build(shape, element, array.dtype)


def _pairs(given: Any, count: int) -> list[tuple[Any, Any]]:
    """What goes before and after each axis, from one number, one pair, or a pair for each axis."""
    if not _is_sequence(given):
        return [(given, given)] * count
    rows = list(given) if _is_sequence(given[0]) else [given]
    if fixed(len(rows)) not in (1, count) or any_of(fixed(len(row)) not in (1, 2) for row in rows):
        refuse("np.pad takes one number, one pair, or a pair for each axis")
    return [(row[0], row[-1]) for row in rows] * (count // len(rows))


def _is_sequence(given: Any) -> bool:
    return isinstance(given, (tuple, list)) or np.ndim(given) > 0


def _filled(array: Array, at: list[int], fills: list[tuple[Any, Any]]) -> Any:
    """In a corner, the last axis decides."""
    value = array.dtype.type(0)
    if all_of(0 <= i < length for i, length in zip(at, array.shape, strict=True)):
        value = array[tuple(at)]
    for i, length, (before, after) in zip(at, array.shape, fills, strict=True):
        value = array.dtype.type(before) if i < 0 else array.dtype.type(after) if i >= length else value
    return value


def _source(index: int, length: int, widths: tuple[int, int], mode: str) -> int:
    """The element that stands at an index which may lie outside the axis."""
    widest = max(widths[0], widths[1])
    is_thin = is_constant(widest) and widest <= 1
    if mode == "edge" or (is_thin and mode == "symmetric"):
        return min(max(index, 0), length - 1)
    if mode == "wrap":
        return (length - 1 if index < 0 else 0 if index >= length else index) if is_thin else index % length
    if mode == "symmetric":
        index %= 2 * length
        return min(index, 2 * length - 1 - index)
    index = abs(index) if is_thin else index % max(2 * length - 2, 1)
    return max(min(index, 2 * length - 2 - index), 0)


@implements(np.repeat)
def repeat(a: Array, repeats: Any, axis: int | None = None) -> Array:
    a = np.asarray(a)
    if axis is None or a.ndim == 0:
        return repeat(a.ravel(), repeats, 0)
    axis = axis_of(a, axis)
    if np.any(np.asarray(repeats) < 0):
        raise ValueError("repeats may not contain negative values")
    if np.ndim(repeats) == 0:
        count = int(repeats)
        spread = (*a.shape[: axis + 1], count, *a.shape[axis + 1 :])
        copies = build(spread, lambda *at: a[(*at[: axis + 1], *at[axis + 2 :])], a.dtype)
        return copies.reshape(replaced(a.shape, axis, a.shape[axis] * count))
    counts = np.broadcast_to(np.asarray(repeats), (a.shape[axis],))
    sources, filled = np.empty(int(counts.sum()), np.intp), 0
    for index in range(len(counts)):
        sources[filled : filled + int(counts[index])] = index
        filled += int(counts[index])
    return along(a, axis, len(sources), lambda row, i: row[sources[i]])


@implements(np.tile)
def tile(A: Array, reps: Any) -> Array:  # noqa: N803, as NumPy names it
    a, counts = np.asarray(A), several(reps)
    counts = (1,) * (a.ndim - len(counts)) + counts
    lengths = (1,) * (len(counts) - a.ndim) + a.shape
    spread = tuple([length for pair in zip(counts, lengths, strict=True) for length in pair])
    copies = build(spread, lambda *at: a[at[1::2][len(counts) - a.ndim :]], a.dtype)
    return copies.reshape(tuple([count * length for count, length in zip(counts, lengths, strict=True)]))


@implements(np.kron)
def kron(a: Array, b: Array) -> Array:
    a, b = np.asarray(a), np.asarray(b)
    rank = max(a.ndim, b.ndim)
    product = (
        a[(*[None] * (rank - a.ndim), ...)][(slice(None), None) * rank]
        * b[(*[None] * (rank - b.ndim), ...)][(None, slice(None)) * rank]
    )
    return product.reshape(tuple([product.shape[2 * k] * product.shape[2 * k + 1] for k in range(rank)]))


@implements(np.triu)
def triu(m: Array, k: int = 0) -> Array:
    m = _matrices(m)
    return build(m.shape, lambda *at: m[at] if at[-1] - at[-2] >= k else m.dtype.type(0), m.dtype)


@implements(np.tril)
def tril(m: Array, k: int = 0) -> Array:
    m = _matrices(m)
    return build(m.shape, lambda *at: m[at] if at[-1] - at[-2] <= k else m.dtype.type(0), m.dtype)


def _matrices(m: Array) -> Array:
    m = np.asarray(m)
    return np.broadcast_to(m, (len(m), len(m))) if m.ndim == 1 else m


@implements(np.tri)
def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Array:  # noqa: N803
    return build((N, N if M is None else M), lambda i, j: j - i <= k, bool).astype(dtype)


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    v = np.asarray(v)
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        refuse("np.diag takes an array of one or two dimensions")
    length = len(v) + abs(k)
    return build((length, length), lambda i, j: v[min(i, j)] if j - i == k else v.dtype.type(0), v.dtype)


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: Any) -> None:
    if a.ndim != 2:
        refuse("np.fill_diagonal takes a matrix here; assign to a[i, i, i] in a loop")
    values = val if np.ndim(val) == 0 else np.ravel(val)
    for i in range(min(a.shape[0], a.shape[1]) if np.size(values) else 0):
        a[i, i] = values if np.ndim(val) == 0 else values[i % len(values)]


@implements(np.append)
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    if axis is None:
        return np.concatenate((np.ravel(arr), np.ravel(values)))
    return np.concatenate((np.asarray(arr), np.asarray(values)), axis)


@implements(np.column_stack)
def column_stack(tup: Any) -> Array:
    return np.concatenate([np.reshape(x, (-1, 1)) if np.ndim(x) < 2 else np.asarray(x) for x in tup], 1)


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    if axis is None:
        return np.ravel(arr)[indices]
    axis = axis_of(arr, axis)
    if indices.ndim != arr.ndim:
        refuse("the indices and the array must have the same number of dimensions")
    grid = [np.arange(arr.shape[k])[replaced((None,) * arr.ndim, k, slice(None))] for k in range(arr.ndim)]
    return arr[replaced(tuple(grid), axis, indices)]


@implements(np.unravel_index)
def unravel_index(indices: Array, shape: Any) -> tuple[Array, ...]:
    rest, places = np.asarray(indices).astype(np.intp)[()], []
    for length in several(shape)[::-1]:
        places.append(rest % max(length, 1))
        rest = rest // length if length > 0 else np.ones_like(rest)[()]
    if np.any(rest != 0):
        raise ValueError("an index is out of bounds for an array of that shape")
    return tuple(places[::-1])


@implements(np.argwhere)
def argwhere(a: Array) -> Array:
    return np.stack(np.nonzero(a), axis=1)


@implements(np.split)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    axis = axis_of(ary, axis)
    if _is_sequence(indices_or_sections):
        ends = [0, *indices_or_sections, ary.shape[axis]]
    else:
        count = fixed(indices_or_sections)
        if ary.shape[axis] % count:
            raise ValueError("array split does not result in an equal division")
        ends = [k * (ary.shape[axis] // count) for k in range(count + 1)]
    return [part(ary, axis, slice(ends[k], ends[k + 1])) for k in range(len(ends) - 1)]
