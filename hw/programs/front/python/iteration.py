"""What can be looped over, as a `Series`."""

import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.hw.programs.front.arrays import slices
from tailrace.hw.programs.front.arrays.lengths import as_shape, size_of
from tailrace.hw.programs.front.arrays.operands import item_at
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_integer
from tailrace.hw.programs.front.objects import (
    NUMBERS,
    Absent,
    ItemType,
    Iterator,
    Rows,
    Series,
    Shape,
    Source,
    Tensor,
    described,
    tick,
    whole,
)
from tailrace.hw.programs.front.python import choices, lists
from tailrace.hw.programs.front.python.frames import USED_UP
from tailrace.hw.programs.front.registry import rule
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import INT64, Value, as_value

MOST_ITEMS = 1024
"""Of a list that is made from a series."""
MOST_LISTED_NUMBERS = 16
"""A longer list of constants of one type is looped over in memory."""

_CHANGED = "a list cannot change its length while a loop goes over it; loop over a copy"


def as_series(b: Builder, item: Any) -> Series:
    """`iter(item)`."""
    match item:
        case Series():
            if item.born is not None and any(x.kind == "loop" and x.born > item.born for x in b.regions):
                raise CompileError(USED_UP)
            return item
        case Tensor() if item.shape:
            view = replace(item)
            return Series(view.shape[0], lambda index: item_at(b, view, index))
        case Rows():
            return Series(item.length, functools.partial(_row, b, item, item.length))
        case Iterator() | Source():
            raise CompileError(f"{described(item)} has no length; take its items with `for` or next()")
        case range():
            return _range(b, item.start, item.stop, item.step)
    if not isinstance(item, Iterable) or isinstance(item, Tensor):
        raise CompileError(f"{described(item)} cannot be looped over; use a range, an array or a list")
    items = item if isinstance(item, list) else tuple(item)
    if len(items) > MOST_LISTED_NUMBERS and (table := as_table(b, items)) is not None:
        return as_series(b, table)
    length = len(items)

    def item_of(index: Value) -> Any:
        if len(items) != length:
            raise CompileError(_CHANGED)
        return items[b.static(index, "an index of a list")]

    return Series(as_value(length), item_of, is_unrolled=True)


def _row(b: Builder, rows: Rows, length: Value, index: Value) -> Any:
    if rows.length is not length:
        raise CompileError(_CHANGED)
    return lists.row(b, rows, index)


def as_table(b: Builder, items: Any) -> Rows | None:
    """A list of constant numbers of one type, in memory."""
    if not all(type(x) is type(items[0]) and isinstance(x, NUMBERS) for x in items):
        return None
    dtype = b.types.of_number(items[0])
    return Rows.of(b.constant(np.array(items, dtype.numpy)), ItemType(dtype, 0))


def unpacked(b: Builder, item: Any) -> list[Any]:
    """Its items, whose count becomes fixed."""
    if isinstance(item, tuple | list):
        return list(item)
    series = as_series(b, item)
    count = b.static(series.count, "the number of items")
    if count > MOST_ITEMS:
        raise CompileError(
            f"a list can have {MOST_ITEMS} items at most, and this has {count:,}; use an array"
        )
    items = [series.item(as_value(index)) for index in range(count)]
    if any(choices.when_is(x, Absent.SKIPPED).constant is None for x in items):
        raise CompileError("a list cannot be filtered by data; index an array with a mask, as in x[x > 0]")
    return [x for x in items if x is not Absent.SKIPPED]


def as_list(b: Builder, series: Series) -> list[Any] | Rows:
    """A short list is a Python list. A long one, or one whose length varies, lies in memory."""
    count = b.facts.canonical(series.count).constant
    if series.is_unrolled or (count is not None and count <= 4 * MOST_LISTED_NUMBERS):
        return unpacked(b, series)
    try:
        return lists.gathered(b, series)
    except lists.UnlikeError:
        return unpacked(b, series)


def _plain(b: Builder, item: Any) -> Series:
    series = as_series(b, item)
    return as_series(b, unpacked(b, series)) if series.is_filtered else series


@rule(range)
def _range(b: Builder, /, *ends: Any) -> Series:
    given = [as_integer(b, end, "an end of a range") for end in ends]
    start, stop, step = (as_value(0), *given, as_value(1)) if len(given) == 1 else (*given, as_value(1))[:3]
    count = slices.range_count(b, start, stop, step)
    return Series(count, lambda index: whole(start + index * step))


@rule(itertools.count)
def _count(b: Builder, start: Any = 0, step: Any = 1) -> Series:
    first, by = (as_integer(b, x, "a count") for x in (start, step))
    return Series(as_value(INT64.greatest // 2), lambda index: whole(first + index * by))


@rule(enumerate)
def _enumerate(b: Builder, iterable: Any, start: Any = 0) -> Series:
    series, first = _plain(b, iterable), as_integer(b, start, "a start")
    return replace(series, item=lambda index: (whole(first + index), series.item(index)), born=tick())


@rule(zip)
def _zip(b: Builder, *iterables: Any, strict: Any = False) -> Series:
    parts = [_plain(b, item) for item in iterables]
    count = parts[0].count if parts else as_value(0)
    for part in parts[1:]:
        if strict:
            b.require(count.equals(part.count), "the arguments of zip differ in length")
        count = b.facts.minimum(count, part.count)
    is_unrolled = any(part.is_unrolled for part in parts)
    return Series(count, lambda index: tuple(part.item(index) for part in parts), is_unrolled, born=tick())


@rule(map)
def _map(b: Builder, function: Any, *iterables: Any) -> Series:
    series = _zip(b, *iterables)
    return replace(series, item=lambda index: b.call(function, *series.item(index)))


@rule(reversed)
def _reversed(b: Builder, sequence: Any, /) -> Series:
    series = _plain(b, sequence)
    return replace(series, item=lambda index: series.item(series.count - 1 - index), born=tick())


@rule(itertools.product)
def _product(b: Builder, *iterables: Any, repeat: Any = 1) -> Series:
    parts = [_plain(b, item) for item in iterables] * repeat
    series = _points(
        b, tuple(part.count for part in parts), lambda at: [x.item(i) for x, i in zip(parts, at, strict=True)]
    )
    return replace(series, is_unrolled=any(part.is_unrolled for part in parts))


@rule(np.ndindex)
def _ndindex(b: Builder, *shape: Any) -> Series:
    return _points(b, as_shape(b, shape[0] if len(shape) == 1 else shape), lambda at: map(whole, at))


def _points(b: Builder, shape: Shape, items: Callable[[Shape], Iterable[Any]]) -> Series:
    def point(index: Value) -> tuple[Any, ...]:
        at = [index // size_of(shape[k + 1 :]) for k in range(len(shape))]
        at[1:] = [place % length for place, length in zip(at[1:], shape[1:], strict=True)]
        at = [
            values.within(x, values.Integer(0, max(n.range.greatest - 1, 0)))
            for x, n in zip(at, shape, strict=True)
        ]
        for place, length in zip(at, shape, strict=True):
            b.assume(place < length)
        return tuple(items(tuple(at)))

    return Series(values.within(size_of(shape), INT64), point)


@rule(list)
def _list(b: Builder, iterable: Any = (), /) -> Any:
    if isinstance(iterable, Rows):
        return lists.copied(b, iterable)
    return (
        as_list(b, as_series(b, iterable)) if isinstance(iterable, Series | Tensor) else unpacked(b, iterable)
    )


@rule(tuple)
def _tuple(b: Builder, iterable: Any = (), /) -> tuple[Any, ...]:
    return tuple(unpacked(b, iterable))
