"""`x[key]`, for whatever x is."""

import functools
import operator
from typing import Any

import numpy as np

from tailrace.hw.programs.front.arrays import creation, indexing, slices
from tailrace.hw.programs.front.arrays.operands import as_tensor
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_integer, static_integer
from tailrace.hw.programs.front.objects import (
    Choice,
    Deque,
    Record,
    Rows,
    Scalar,
    Series,
    Source,
    Tensor,
    contents,
    described,
    is_static,
)
from tailrace.hw.programs.front.python import deques, iteration, lists
from tailrace.hw.programs.front.python.branches import branch, switch
from tailrace.hw.programs.front.python.host import on_host
from tailrace.hw.programs.front.python.imports import check_mutable, imported
from tailrace.hw.programs.front.python.operators import equal
from tailrace.hw.programs.ir.values import FALSE, Value, as_value

MOST_CHOSEN = 16
"""An index that varies chooses among so many items of a list, or unrolls a loop of so many turns."""


def get_item(b: Builder, x: Any, key: Any) -> Any:
    """`x[key]`."""
    if isinstance(x, Tensor | Scalar | np.generic):
        return indexing.read(b, as_tensor(b, x), _with_lists(b, key))
    if x is np.mgrid or x is np.ogrid:
        return creation.index_grid(b, key, dense=x is np.mgrid)
    if isinstance(x, Source):
        return b.call(operator.getitem, x, key)
    if x is np.s_:
        return key
    if x is np.r_ or x is np.c_:
        return _joined(b, key if isinstance(key, tuple) else (key,), is_columns=x is np.c_)
    if isinstance(x, Rows):
        if isinstance(key, slice):
            return lists.copied(b, x, key)
        return lists.row(b, x, slices.checked_index(b, as_integer(b, key, "an index"), x.tensor.shape[0]))
    if isinstance(x, Record) and hasattr(x.cls, "__getitem__"):
        return b.call(x.cls.__getitem__, x, key)
    if isinstance(x, tuple | list) and isinstance(key, Scalar):
        return _chosen(b, x, as_integer(b, key, "an index"))
    if isinstance(x, dict) and varies(b, key):
        return look_up(b, x, key)
    if isinstance(x, tuple | list | dict):
        return x[static_key(b, key)]
    if isinstance(x, Record | Series):
        raise CompileError(f"{described(x)} cannot be indexed; use an array or a list")
    return on_host(b, lambda: x[static_key(b, key)]) if isinstance(x, str | range) else imported(b, x[key])


def set_item(b: Builder, x: Any, key: Any, item: Any) -> None:
    """`x[key] = item`."""
    if isinstance(x, Tensor):
        indexing.write(b, x, _with_lists(b, key), _with_lists(b, item))
    elif type(x) is Record and hasattr(x.cls, "__setitem__"):
        b.call(x.cls.__setitem__, x, key, item)
    elif isinstance(x, Deque):
        deques.set_item(b, x, key, item)
    elif isinstance(x, Rows):
        lists.assign_item(b, x, key, item)
    elif isinstance(x, list | dict):
        check_mutable(b, x)
        if (
            isinstance(x, list)
            and isinstance(key, Scalar)
            and not _is_short(b, as_integer(b, key, "an index"))
        ):
            lists.note_change(b, x, item, is_indexed=True)
        x[static_key(b, key)] = iteration.unpacked(b, item) if isinstance(key, slice) else item
    else:
        raise CompileError(f"an item of {described(x)} cannot be assigned to; use an array")


def varies(b: Builder, key: Any) -> bool:
    """Whether a dict's key follows the data, so that no unrolled loop or fixed argument would settle it."""
    integers = [x.value for x in contents(key) if isinstance(x, Scalar) and x.dtype.is_whole]
    is_free = any(not _is_short(b, x) and not b.specialisation.decides(x) for x in integers)
    return (b.is_stream and is_free) or any(isinstance(x, Choice) for x in contents(key))


def look_up(b: Builder, table: dict[Any, Any], key: Any, *default: Any) -> Any:
    """`table[key]` or, with a default, `table.get(key, default)`. It compares the key with each."""
    cases = [(equal(b, key, own), item) for own, item in table.items()]
    is_found = functools.reduce(Value.__or__, (when for when, _ in cases), FALSE)
    if not default:
        b.check(is_found, KeyError, "the dict has no such key")
    return switch(b, [*cases, *((~is_found, item) for item in default)], lambda item: item)


def _with_lists(b: Builder, key: Any) -> Any:
    """With a list for each range."""
    if isinstance(key, Series):
        return iteration.as_list(b, key)
    return tuple(_with_lists(b, part) for part in key) if isinstance(key, tuple) else key


def static_key(b: Builder, key: Any) -> Any:
    """An index, a slice or a key, whose integers become fixed."""
    if isinstance(key, slice):
        return slice(*(static_key(b, end) for end in (key.start, key.stop, key.step)))
    if isinstance(key, tuple):
        return tuple(static_key(b, part) for part in key)
    return key if is_static(key) else static_integer(b, key, "an index of a list or a key of a dict")


def _is_short(b: Builder, index: Value) -> bool:
    """Whether only the indices of short loops decide it."""
    return index.symbols <= {
        x.index for x in b.regions if x.index is not None and x.index.range.greatest < MOST_CHOSEN
    }


def _chosen(b: Builder, items: Any, index: Value) -> Any:
    """An index that varies unrolls a short loop, reads a table, or chooses among a few items."""
    if _is_short(b, index) or not items:
        return items[b.static(index, "an index of a list")]
    if len(items) > MOST_CHOSEN:
        if (table := iteration.as_table(b, items)) is None:
            return items[b.static(index, "an index of a long list")]
        return lists.row(b, table, slices.checked_index(b, index, as_value(len(items))))
    place = slices.checked_index(b, index, as_value(len(items)))

    def from_on(first: int) -> Any:
        if first == len(items) - 1:
            return items[first]
        return branch(b, place.equals(first), lambda: items[first], lambda: from_on(first + 1))

    return from_on(0)


def _joined(b: Builder, parts: tuple[Any, ...], *, is_columns: bool) -> Any:
    """`np.r_` and `np.c_`."""
    if any(isinstance(part, str) for part in parts):
        raise CompileError("np.r_ and np.c_ take no directive here; use np.concatenate")
    items = [creation.index_grid(b, x, dense=True) if isinstance(x, slice) else x for x in parts]
    dtype = b.call(np.result_type, *(as_tensor(b, x) if isinstance(x, list | tuple) else x for x in items))
    arrays = [b.call(np.atleast_1d, b.call(np.asarray, x, dtype)) for x in items]
    return b.call(np.column_stack if is_columns else np.concatenate, arrays)
