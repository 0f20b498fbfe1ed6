"""Put elements into an array, take them out, or pick them from several."""

from typing import Any

import numpy as np

from tailrace.hw.programs.front.intrinsics import fixed, refuse
from tailrace.hw.programs.front.registry import implements
from tailrace.hw.programs.library.axes import Array, axis_of


@implements(np.insert)
def insert(arr: Array, obj: Any, values: Array) -> Array:
    if isinstance(obj, slice) or np.ndim(obj):
        refuse("np.insert takes one index here; use np.concatenate")
    flat = np.ravel(arr)
    if not -len(flat) <= obj <= len(flat):
        raise IndexError("the index to insert at is out of bounds")
    return np.concatenate([flat[:obj], np.ravel(np.asarray(values, flat.dtype)), flat[obj:]])


@implements(np.delete)
def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    arr = np.ravel(arr) if axis is None else np.asarray(arr)
    along = 0 if axis is None else axis_of(arr, axis)
    kept = np.ones(arr.shape[along], bool)
    kept[obj if isinstance(obj, slice) else np.atleast_1d(obj)] = False
    return np.compress(kept, arr, along)


@implements(np.extract)
def extract(condition: Array, arr: Array) -> Array:
    return compress(condition, arr)


@implements(np.compress)
def compress(condition: Array, a: Array, axis: int | None = None) -> Array:
    return np.take(a, np.flatnonzero(condition), axis)


@implements(np.putmask)
def putmask(a: Array, /, mask: Array, values: Array) -> None:
    if np.ndim(values) and np.shape(values) != a.shape:
        raise ValueError(
            "np.putmask does not repeat its values in a program; give one, or one for each element"
        )
    np.copyto(a, values, where=np.reshape(mask, a.shape) != 0)


@implements(np.choose)
def choose(a: Array, choices: Any) -> Array:
    if np.any((a < 0) | (a >= len(choices))):
        raise ValueError("invalid entry in choice array")
    return np.select([a == k for k, _ in enumerate(tuple(choices))], tuple(choices), False)


@implements(np.piecewise)
def piecewise(x: Array, condlist: Any, funclist: Any) -> Array:
    conditions = list(condlist) if isinstance(condlist, (list, tuple)) else [condlist]
    if len(funclist) == len(conditions) + 1:
        conditions = [*conditions, ~np.any(conditions, axis=0)]
    result = np.zeros_like(x)
    for condition, function in zip(conditions, funclist, strict=True):
        result[condition] = function(x[condition]) if callable(function) else function
    return result


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Array, *args: Any) -> Array:
    along = axis_of(arr, axis)
    lines = np.moveaxis(arr, along, -1).copy()
    results = np.array([func1d(line, *args) for line in lines.reshape(-1, lines.shape[-1])])
    shaped, extra = results.reshape(lines.shape[:-1] + results.shape[1:]), results.ndim - 1
    return np.moveaxis(shaped, tuple(range(-extra, 0)), tuple(range(along, along + extra)))


@implements(np.isin)
def isin(element: Array, test_elements: Array) -> Array:
    return np.any(np.equal.outer(element, np.ravel(test_elements)), axis=-1)


@implements(np.block)
def block(arrays: Any) -> Array:
    if not isinstance(arrays[0], list):
        return np.concatenate([np.atleast_1d(x) for x in arrays], axis=-1)
    if isinstance(arrays[0][0], list):
        refuse("np.block takes a list of arrays, or a list of such lists; use np.concatenate")
    rows = [np.concatenate([np.atleast_2d(x) for x in row], axis=-1) for row in arrays]
    return np.concatenate(rows, axis=-2)


@implements(np.rot90)
def rot90(m: Array, k: int = 1) -> Array:
    turned = np.asarray(m)
    for _ in (None,) * (fixed(k) % 4):
        turned = np.swapaxes(np.flip(turned, 1), 0, 1)
    return turned


@implements(np.triu_indices)
def triu_indices(n: int, k: int = 0, m: int | None = None) -> Any:
    return np.nonzero(~np.tri(n, m, k - 1, dtype=bool))


@implements(np.tril_indices)
def tril_indices(n: int, k: int = 0, m: int | None = None) -> Any:
    return np.nonzero(np.tri(n, m, k, dtype=bool))


@implements(np.diag_indices)
def diag_indices(n: int) -> Any:
    return (np.arange(n),) * 2


@implements(np.diag_indices_from)
def diag_indices_from(arr: Array) -> Any:
    if arr.ndim < 2 or arr.shape != arr.shape[:1] * arr.ndim:
        raise ValueError("All dimensions of input must be of equal length")
    return (np.arange(len(arr)),) * arr.ndim
