"""Lists of numbers or arrays whose length is known only at run time. They lie in memory, as `Rows`.

A list starts as a Python list. Once the interpreter has seen it change in a way that only memory can follow,
the function is translated again, and the expression that made it makes `Rows` instead.
"""

import ast
import collections
from dataclasses import replace
from typing import Any

from tailrace.hw.programs.front.arrays import indexing, slices
from tailrace.hw.programs.front.arrays.elementwise import assign
from tailrace.hw.programs.front.arrays.lengths import as_length, same_length
from tailrace.hw.programs.front.arrays.operands import as_numeric, as_tensor, copy, item_at
from tailrace.hw.programs.front.builder import Builder, index_below
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_integer, as_scalar, convert, plain
from tailrace.hw.programs.front.objects import (
    NUMBERS,
    Absent,
    Choice,
    Deque,
    ItemType,
    Rows,
    Scalar,
    Series,
    Tensor,
    described,
    tick,
    whole,
)
from tailrace.hw.programs.front.python import choices
from tailrace.hw.programs.front.python.branches import branch
from tailrace.hw.programs.front.python.imports import check_mutable
from tailrace.hw.programs.front.python.state import Heap
from tailrace.hw.programs.front.registry import rule
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import FALSE, SIZE, Value, as_value

MOST_UNROLLED = 16
"""A loop of up to so many turns is unrolled to let a Python list grow."""
LEAST_ROOM = 16

_UNLIKE = "the items of a list whose length varies must be numbers, or arrays of one shape and dtype"


class UnlikeError(CompileError):
    """The items of a list do not make an array."""


def made(b: Builder, site: ast.AST, items: Any) -> Any:
    """What an expression gives, if that may be a new list."""
    if isinstance(items, list) and site in b.specialisation.habits:
        b.site = site
        return replace(b.call(collections.deque, items), cls=list)
    kind = b.specialisation.growing.get(site)
    if isinstance(items, Rows):
        if kind is None or kind == items.kind:
            items.site = items.site or site
            return items
        return Rows.of(copy(b, items.tensor, kind.dtype.strong), kind, site)
    if isinstance(items, list) and kind is None:
        b.lists[id(items)] = items, site, tick()
    if not isinstance(items, list) or kind is None:
        return items
    shape = as_numeric(b, items[0]).shape if items else (FALSE,) * kind.rank
    rows = Rows.of(b.allocate((as_value(len(items)), *shape), kind.dtype), kind, site)
    for index, item in enumerate(items):
        _put(b, rows, as_value(index), item)
    return rows


def reused(b: Builder, old: Any, new: list[Any]) -> Any:
    """What a variable holds once it is given a new list of constants, as by `block = []`.

    Where nothing else has the list that it was, that list is refilled, and so can still be changed in place.
    """
    is_deque = isinstance(old, Deque)
    length = old.length.constant if isinstance(old, Rows) else len(old) if isinstance(old, list) else None
    fits = (
        length == len(new) and not is_deque
        if new
        else isinstance(old, list) or (is_deque and old.cls is list)
    )
    if not (fits and all(isinstance(x, NUMBERS) for x in new) and is_private(b, old)):
        return new
    if isinstance(old, list):
        old[:] = new
        return old
    old.fields.update(room=copy(b, old.fields["room"]), count=len(new))  # the old room may have been yielded
    for index, item in enumerate(new):
        _put(b, old, as_value(index), item)
    return old


def is_private(b: Builder, items: list[Any] | Rows) -> bool:
    """Whether the list may change, and only one variable would show that."""
    holders = sum(x is items for item in Heap(b).read().values() for x in _with_parts(item))
    return holders <= 1 and id(items) not in b.frozen and id(items) not in b.yielded


def _with_parts(item: Any) -> list[Any]:
    parts = item if isinstance(item, tuple) else choices.items_of(item) if isinstance(item, Choice) else ()
    return [item, *(x for part in parts for x in _with_parts(part))]


def note_change(b: Builder, items: list[Any], item: Any, *, is_indexed: bool = False) -> None:
    """Before an item is appended to a Python list, or put at an index that varies.

    Ends this pass if the list has to lie in memory.
    """
    _, site, born = b.lists.get(id(items), (None, None, 0))
    inside = [region for region in b.regions[1:] if region.born > born]
    are_short = all(x.index is not None and x.index.range.greatest < MOST_UNROLLED for x in inside)
    if site is None or ((are_short or b.is_stream) and not is_indexed):
        return
    try:
        kind = type_of(b, item)
        for own in items:
            kind = _common(b, kind, type_of(b, own))
    except UnlikeError:
        return  # unrolling may still serve
    _translate_again(b, site, kind)


def repeated(b: Builder, item: Any, count: Value) -> Rows:
    """`[item] * count`, for a number."""
    x, length = as_scalar(b, item), as_length(b, whole(b.facts.maximum(count, 0)))
    return Rows.of(b.build((length,), lambda _: convert(b, x, x.dtype)), ItemType(x.dtype, 0))


def copied(b: Builder, rows: Rows, part: slice = slice(None)) -> Rows:
    """`rows[part]`."""
    room = copy(b, indexing.read(b, rows.tensor, part))
    room.writeable = rows.kind.container is not list  # Python's copy would share the inner lists
    return Rows.of(room, rows.kind)


def assign_item(b: Builder, rows: Rows, key: Any, item: Any) -> None:
    """`rows[key] = item`."""
    check_mutable(b, rows)
    if rows.kind.rank and rows.kind.container is not tuple:
        raise CompileError("a row of a list whose length varies cannot be replaced; use one large array")
    _put(b, rows, slices.checked_index(b, as_integer(b, key, "an index"), rows.length), item)


def pop(b: Builder, rows: Rows) -> Any:
    """The last item, which leaves the list."""
    _check_resizable(b, rows)
    b.check(rows.length > 0, IndexError, "pop from empty list")
    item = row(b, rows, rows.length - 1)
    rows.fields["count"] = whole(rows.length - 1)
    return copy(b, item) if isinstance(item, Tensor) else copied(b, item) if isinstance(item, Rows) else item


def append(b: Builder, rows: Rows, item: Any) -> None:
    """The room doubles whenever it is full."""
    _check_resizable(b, rows)
    _admit(b, rows, item)
    shape, count = as_numeric(b, item).shape, rows.length
    for have, length in zip(rows.fields["room"].shape[1:], shape, strict=True):
        b.check(count.equals(0) | have.equals(length), ValueError, _UNLIKE)

    def grow() -> None:
        room = b.allocate((values.within(count * 2 + LEAST_ROOM, SIZE), *shape), rows.kind.dtype)
        old = replace(rows.tensor, shape=(count, *shape))
        assign(b, room.sliced(0, FALSE, count), old)
        rows.fields["room"] = room

    branch(b, count >= rows.fields["room"].shape[0], grow, lambda: None)
    room = rows.fields["room"]
    _put(b, Rows.of(replace(room, shape=(room.shape[0], *shape)), rows.kind), count, item)
    rows.fields["count"] = whole(values.within(count + 1, SIZE))


def gathered(b: Builder, series: Series) -> Rows:
    """All the items of a series. A trial, which leaves nothing behind, shows their type and shape."""
    heap, index = Heap(b), index_below(series.count)
    entry = heap.read()
    with b.inside("loop", index < series.count):
        item = choices.settled(b, choices.without(b, series.item(index), Absent.SKIPPED, AssertionError, ""))
        kind, shape = type_of(b, item), as_numeric(b, item).shape
    heap.write(entry)
    if any(length.rank >= index.rank for length in shape):
        raise UnlikeError(_UNLIKE)
    rows = Rows.of(b.allocate((as_length(b, whole(series.count)), *shape), kind.dtype), kind)
    count = b.call(_fill, rows, series) if series.is_filtered else b.call(_fill_all, rows, series)
    if count is not None:
        rows.fields["count"] = whole(values.minimum(as_integer(b, count, "a count"), series.count))
    return rows


def _fill_all(rows: Any, items: Any) -> None:
    """In the program's language."""
    for index, item in enumerate(items):
        _put_at(rows, index, item)


def _fill(rows: Any, items: Any) -> int:
    """In the program's language."""
    count = 0
    for item in items:
        _put_at(rows, count, item)
        count += 1
    return count


def _put_at(rows: Any, index: Any, item: Any) -> None:
    rows[index] = item


@rule(_put_at)
def _put_unchecked(b: Builder, rows: Rows, index: Any, item: Any) -> None:
    _put(b, rows, as_integer(b, index, "an index"), item)


def row(b: Builder, rows: Rows, index: Value) -> Any:
    """An item of the list."""
    item, kind = item_at(b, rows.tensor, index), rows.kind
    if kind.container is None:
        return _as_listed(item, kind)
    if kind.container is list:
        room = rows.fields["room"]
        item.writeable = room.writeable and room.shape[0] is rows.length  # a list that grows may move
        return replace(Rows.of(item, ItemType(kind.dtype, 0)), is_inner=True)
    return tuple(_as_listed(item_at(b, item, as_value(k)), kind) for k in range(kind.width))


def _as_listed(item: Any, kind: ItemType) -> Any:
    if isinstance(item, Tensor) or not kind.dtype.weak:
        return item
    return plain(replace(item, dtype=kind.dtype)) if isinstance(item, Scalar) else item.item()


def _check_resizable(b: Builder, rows: Rows) -> None:
    check_mutable(b, rows)
    if rows.is_inner:
        raise CompileError("the lists within a list whose length varies keep their length; use an array")


def _admit(b: Builder, rows: Rows, item: Any) -> None:
    if (kind := _common(b, rows.kind, type_of(b, item))) != rows.kind:
        _translate_again(b, rows.site, kind)


def _put(b: Builder, rows: Rows, index: Value, item: Any) -> None:
    _admit(b, rows, item)
    room = rows.fields["room"]
    for have, length in zip(room.shape[1:], as_numeric(b, item).shape, strict=True):
        same_length(b, have, length, _UNLIKE)
    rest = [(length, {axis: 1}) for axis, length in enumerate(room.shape)][1:]
    place = room.view(rest, [index, *[FALSE] * len(rest)])
    assign(b, place, item)
    if isinstance(item, Tensor | Rows) and b.region.statements:
        b.listed[b.region.statements[-1]] = as_tensor(b, item).array.memory
    if isinstance(item, list | Rows):
        b.frozen[id(item)] = item, "another list holds this one, so it cannot change; put a copy in that"


def type_of(b: Builder, item: Any) -> ItemType:
    """That of a list which holds the item."""
    if isinstance(item, Tensor) and item.shape:
        return ItemType(item.dtype, len(item.shape))
    if isinstance(item, Rows) and not item.kind.rank:
        return ItemType(item.kind.dtype, 1, list)
    if isinstance(item, (Scalar, *NUMBERS)):
        return ItemType(as_scalar(b, item).dtype, 0)
    if type(item) in (tuple, list) and item and all(isinstance(x, (Scalar, *NUMBERS)) for x in item):
        dtypes = [as_scalar(b, x).dtype for x in item]
        if len({dtype.numpy for dtype in dtypes}) == 1:
            return ItemType(b.types.promoted(*dtypes), 1, type(item), len(item) if type(item) is tuple else 0)
    raise UnlikeError(f"{_UNLIKE}, and this is {described(item)}; keep a list for each part")


def _common(b: Builder, x: ItemType, y: ItemType) -> ItemType:
    """As np.array would promote them. A Python number takes the type of NumPy's."""
    if x[1:] != y[1:] or (x.dtype.numpy != y.dtype.numpy and not (x.dtype.weak or y.dtype.weak)):
        raise UnlikeError(_UNLIKE)
    dtype = b.types.promoted(x.dtype.strong, y.dtype.strong)
    return x._replace(dtype=replace(dtype, weak=x.dtype.weak and y.dtype.weak))


def _translate_again(b: Builder, site: ast.AST | None, kind: ItemType) -> None:
    if site is not None:
        b.specialisation.grow(site, kind)
    raise UnlikeError(_UNLIKE)
