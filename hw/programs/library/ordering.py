"""Sorting and searching. NaN comes after all numbers.

Sorting is Batcher's bitonic network ("Sorting networks and their applications"), in the form whose
comparators all point one way, so that it serves any length. Its log² n / 2 passes are each one loop with no
recurrence. A search goes down one level for all its values before the next, for the same reason.
"""

from typing import Any

import numpy as np

from tailrace.hw.programs.front.intrinsics import build, fixed, make_complex, refuse
from tailrace.hw.programs.front.registry import implements
from tailrace.hw.programs.library.axes import Array, axis_of, each, inexact, replaced

LONGEST = 2**31 - 1
"""No axis is longer, so no index needs more bits."""


def _precedes(a: Any, b: Any) -> Any:
    return (a < b) | (b != b) & (a == a)


def _keys(a: Array, axis: int | None, kind: str | None) -> tuple[Array, int]:
    if np.iscomplexobj(a):
        refuse(
            "complex numbers cannot be sorted here; sort by their real parts or magnitudes, with np.argsort"
        )
    if kind not in (None, "quicksort", "heapsort", "mergesort", "stable"):
        refuse(f"unknown kind of sort {kind!r}")
    return (np.ravel(a).copy(), 0) if axis is None else (np.array(a), axis_of(np.asarray(a), axis))


@implements(np.sort)
def sort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    keys, axis = _keys(a, axis, kind)
    # Only the two zeros are equal and can be told apart.
    needs_order = keys.dtype.kind == "f" and (
        kind in ("stable", "mergesort") or (stable is not None and fixed(stable))
    )
    return _network((keys, _places(keys, axis)) if needs_order else (keys,), axis)[0]


@implements(np.ndarray.sort)
def sort_in_place(a: Array, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
    a[...] = sort(a, axis, kind, stable=stable)


@implements(np.argsort)
def argsort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    """Always stable."""
    keys, axis = _keys(a, axis, kind)
    return _network((keys, _places(keys, axis)), axis)[1].astype(np.intp)


def _places(keys: Array, axis: int) -> Array:
    return build(keys.shape, lambda *at: np.int32(at[axis]), np.int32)


def _network(columns: tuple[Array, ...], axis: int) -> tuple[Array, ...]:
    """The keys in order and, if they come with their first places, those, which break ties."""
    run, distance = 1, 1
    while run < columns[0].shape[axis]:
        columns = _exchanged(columns, axis, 2 * run - 1 if distance == run else distance)
        run, distance = (run, distance >> 1) if distance > 1 else (2 * run, 2 * run)
    return columns


def _exchanged(columns: tuple[Array, ...], axis: int, mask: int) -> tuple[Array, ...]:
    """Each element in order with the one whose index differs by the mask's bits, if there is one."""
    keys = columns[0]

    def element(column: Array, at: tuple[int, ...]) -> Any:
        partner = at[axis] ^ mask & LONGEST
        other = replaced(at, axis, partner if partner < keys.shape[axis] else at[axis])
        is_low = at[axis] < partner
        own, others = keys[at], keys[other]
        low, high = (own, others) if is_low else (others, own)
        swaps = _precedes(high, low)
        if len(columns) > 1:
            swaps |= ~_precedes(low, high) & ((columns[1][other] < columns[1][at]) == is_low)
        return np.where(swaps, column[other], column[at])[()]

    return tuple(
        [build(keys.shape, lambda *at, c=column: element(c, at), column.dtype) for column in columns]
    )


@implements(np.unique)
def unique(ar: Array, *, return_counts: bool = False) -> Any:
    ordered = sort(ar, None)
    is_first = build(ordered.shape, lambda i: (i == 0) | _precedes(ordered[max(i - 1, 0)], ordered[i]), bool)
    if fixed(return_counts):
        return ordered[is_first], np.diff(np.nonzero(is_first)[0], append=len(ordered))
    return ordered[is_first]


@implements(np.searchsorted)
def searchsorted(a: Array, v: Array, side: str = "left") -> Array:
    a, v = np.asarray(a), np.asarray(v)
    if a.ndim != 1 or np.iscomplexobj(a) or np.iscomplexobj(v) or side not in ("left", "right"):
        refuse("np.searchsorted takes a real array of one dimension, and the side 'left' or 'right'")
    step = 1
    while step <= len(a):
        step *= 2
    passed = np.zeros(v.shape, np.intp)[()]
    while step > 1:
        step >>= 1
        passed = _advanced(a, v, side, passed, step)
    return passed


def _advanced(a: Array, v: Array, side: str, passed: Array, step: int) -> Array:
    """For each value, the count of elements known to come before it: by the step more, if they do."""

    def advanced(value: Any, count: Any) -> Any:
        probe = a[min(count + step, len(a)) - 1]
        is_before = _precedes(probe, value) if side == "left" else ~_precedes(value, probe)
        return count + step if is_before & (count + step <= len(a)) else count

    return each(advanced, np.intp, v, passed)


@implements(np.interp)
def interp(x: Array, xp: Array, fp: Array, left: Any = None, right: Any = None) -> Array:
    if np.iscomplexobj(fp):
        ends = [(None, None) if end is None else (np.real(end), np.imag(end)) for end in (left, right)]
        parts = (np.real(fp), np.imag(fp))
        return make_complex(*[interp(x, xp, parts[k], ends[0][k], ends[1][k]) for k in range(2)])
    x, xp, fp = (np.asarray(inexact(array), np.float64) for array in (x, xp, fp))
    if xp.ndim != 1 or fp.ndim != 1:
        refuse("np.interp takes points and values of one dimension")
    if len(xp) != len(fp):
        raise ValueError("fp and xp are not of the same length")
    if len(xp) == 0:
        raise ValueError("array of sample points is empty")
    last = len(xp) - 1
    below, above = (
        fp[0] if left is None else np.float64(left),
        fp[last] if right is None else np.float64(right),
    )
    end = xp[last]

    def value(at: Any, count: Any) -> Any:
        j, k = max(count - 1, 0), min(count, last)
        x0, x1, y0, y1 = xp[j], xp[k], fp[j], fp[k]
        slope = (y1 - y0) / (x1 - x0)
        y = slope * (at - x0) + y0
        y = slope * (at - x1) + y1 if np.isnan(y) else y  # beside an infinity, one of the two may be a number
        y = y0 if at == x0 or j == last or (np.isnan(y) and y0 == y1) else y
        return at if np.isnan(at) and last > 0 else below if count == 0 else above if at > end else y

    return each(value, np.float64, x, searchsorted(xp, x, "right"))
