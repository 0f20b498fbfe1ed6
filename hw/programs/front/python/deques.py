"""`collections.deque`, and a stream's lists that change their length. They are shift registers.

The end that is usually pushed at lies at row 0 of the room, so that a push moves every item by one row.
"""

import collections
from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.hw.programs.front.arrays import slices
from tailrace.hw.programs.front.arrays.elementwise import assign
from tailrace.hw.programs.front.arrays.operands import as_numeric, copy
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_integer, static_integer
from tailrace.hw.programs.front.objects import Bound, Deque, ItemType, Iterator, Rows, Tensor, whole
from tailrace.hw.programs.front.python import iteration, lists
from tailrace.hw.programs.front.python.branches import branch
from tailrace.hw.programs.front.python.imports import check_mutable
from tailrace.hw.programs.front.registry import RULES, rule, streamed
from tailrace.hw.programs.front.specialisation import Habits
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import FALSE, TRUE, Integer, Value, as_value

MOST_ITEMS = 1 << 16
SPARE_ROWS = 4
"""One without a `maxlen` has room for so many more items than it was made with, or its length is tested
against."""
UNBOUNDED = (
    "this may grow without bound; use a deque with a maxlen, or empty it when its len() reaches a limit"
)


@rule(collections.deque)
def make(b: Builder, iterable: Any = (), maxlen: Any = None) -> Deque:
    """`deque(iterable, maxlen)`. The first pass over the function learns its habits."""
    if not b.is_stream:
        raise CompileError("a program has no deque; keep the history in an array, and slice that")
    site, limit = b.site, None if maxlen is None else static_integer(b, maxlen, "maxlen")
    habits = b.specialisation.habits.setdefault(site, Habits())
    if isinstance(iterable, Iterator):
        return _drawn(b, iterable, limit, habits)
    given = iteration.as_series(b, iterable)
    count = b.static(given.count, "the length of a deque")
    capacity = max(count, habits.longest) + SPARE_ROWS if limit is None else limit
    if not 0 < capacity <= MOST_ITEMS:
        raise CompileError(f"a deque holds from 1 to {MOST_ITEMS:,} items, and this one {capacity:,}")
    if is_array := isinstance(iterable, Tensor | Rows):
        first = [given.item(FALSE)] if count else []
    else:
        items = list(iterable) if isinstance(iterable, list | tuple) else iteration.unpacked(b, given)
        first, count = list({id(x): x for x in items}.values()), len(items)
    for item in first:
        habits = _with_item(b, habits, item)
    b.specialisation.habits[site] = habits
    kind = habits.kind or ItemType(b.types.of(float, weak=True), 0)
    room = b.call(np.zeros, (capacity, *habits.shape), kind.dtype.numpy)
    fields = {"room": room, "count": min(count, capacity)}
    deque = Deque(
        collections.deque, fields, kind=kind, site=site, maxlen=limit, grows_left=bool(habits.grows_left)
    )
    if count:
        kept = iterable if is_array else items if len(first) > 1 else items[0]
        whole_array = as_numeric(b, kept)
        if is_array or len(first) > 1:
            assert isinstance(whole_array, Tensor)
            whole_array = whole_array.sliced(0, as_value(max(count - capacity, 0)), deque.length)
        assign(b, deque.items, whole_array)
    return deque


def _drawn(b: Builder, items: Iterator, maxlen: int | None, habits: Habits) -> Deque:
    if items.most is None:
        raise CompileError("this iterator may never end; take some of its items with itertools.islice")
    deque = make(b, (), max(items.most, habits.longest) + SPARE_ROWS if maxlen is None else maxlen)
    _extend(b, deque, items)
    deque.maxlen = maxlen
    return deque


def trim(b: Builder, items: Deque | list[Any], part: slice) -> bool:
    """In place, for `items = items[-n:]` or `items[:n]`. False unless that drops only the oldest."""
    if isinstance(items, list):
        items[:] = items[part]
        return True
    count, other = (part.stop, part.start) if items.grows_left else (part.start and -part.start, part.stop)
    if other is not None or part.step is not None or not count or count < 0:
        return False
    if count > (habits := b.specialisation.habits[items.site]).longest:
        b.specialisation.learn(items.site, habits._replace(longest=count))
    items.fields["count"] = whole(values.minimum(items.length, count))
    return True


@streamed(list)
def _list(b: Builder, items: Any = (), /) -> Any:
    return replace(make(b, items), cls=list) if isinstance(items, Iterator) else NotImplemented


def _append_each(deque: Any, items: Any) -> None:
    """In the program's language."""
    for item in items:
        deque.append(item)


def attribute(deque: Deque, name: str) -> Any:
    """`deque.name`."""
    if name == "maxlen":
        return deque.maxlen
    if name not in _METHODS:
        raise CompileError(f"a {deque.cls.__name__} of a stream has only count, index, {', '.join(_METHODS)}")
    return Bound(_METHODS[name], (deque,))


def set_item(b: Builder, deque: Deque, key: Any, item: Any) -> None:
    """`deque[key] = item`."""
    _admit(b, deque, item)
    _put(b, deque.items, slices.checked_index(b, as_integer(b, key, "an index"), deque.length), item)


def _push(b: Builder, deque: Deque, item: Any, *, left: bool) -> None:
    habits = b.specialisation.habits[deque.site]
    if habits.grows_left is None:
        b.specialisation.habits[deque.site] = habits._replace(grows_left=False)
        if left:
            b.specialisation.learn(deque.site, habits._replace(grows_left=True))
    _admit(b, deque, item)
    room, capacity, length = deque.fields["room"], deque.capacity, deque.length
    item = copy(b, item) if isinstance(item, Tensor) and b.may_overlap(item, room) else item
    if deque.maxlen is None:
        b.check(length < capacity, MemoryError, UNBOUNDED)
    if left == deque.grows_left:
        _shift(b, room, 1)
        _put(b, room, FALSE, item)
    else:
        branch(b, length.equals(capacity), lambda: _shift(b, room, -1), lambda: None)
        _put(b, room, values.minimum(length, capacity - 1), item)
    deque.fields["count"] = whole(values.minimum(length + 1, capacity))


def _pop(b: Builder, deque: Deque, *, left: bool) -> Any:
    check_mutable(b, deque)
    b.check(deque.length > 0, IndexError, f"pop from an empty {deque.cls.__name__}")
    rest = values.within(deque.length - 1, Integer(0, deque.capacity))
    item = lists.row(b, deque, FALSE if left else rest)
    item = copy(b, item) if isinstance(item, Tensor) else item
    if left == deque.grows_left:
        _shift(b, deque.fields["room"], -1)
    deque.fields["count"] = whole(rest)
    return item


def _append(b: Builder, deque: Deque, item: Any, /) -> None:
    _push(b, deque, item, left=False)


def _appendleft(b: Builder, deque: Deque, item: Any, /) -> None:
    _push(b, deque, item, left=True)


def _insert(b: Builder, deque: Deque, index: Any, item: Any, /) -> None:
    if static_integer(b, index, "the place") or deque.maxlen is not None:
        raise CompileError("a stream can insert only at 0 of a list; use append, or a deque's appendleft")
    _push(b, deque, item, left=True)


def _extend(b: Builder, deque: Deque, items: Any, /) -> None:
    b.call(_append_each, deque, items if isinstance(items, Iterator) else iteration.unpacked(b, items))


def _extendleft(b: Builder, deque: Deque, items: Any, /) -> None:
    for item in iteration.unpacked(b, items):
        _push(b, deque, item, left=True)


def _pop_at(b: Builder, deque: Deque, index: Any = -1, /) -> Any:
    if (place := static_integer(b, index, "the place")) not in (0, -1):
        raise CompileError("a stream can pop only the first or the last item")
    return _pop(b, deque, left=not place)


def _popleft(b: Builder, deque: Deque, /) -> Any:
    return _pop(b, deque, left=True)


def _clear(b: Builder, deque: Deque, /) -> None:
    check_mutable(b, deque)
    deque.fields["count"] = 0


def _rotate(b: Builder, deque: Deque, steps: Any = 1, /) -> None:
    check_mutable(b, deque)
    assign(b, deque.items, b.call(np.roll, deque.tensor, steps, 0))


def _shift(b: Builder, room: Tensor, by: int) -> None:
    if room.shape[0] is not TRUE:
        low, high = (room.sliced(0, first, room.shape[0] - 1) for first in (FALSE, TRUE))
        assign(b, *((high, low) if by > 0 else (low, high)))


def _put(b: Builder, rows: Tensor, index: Value, item: Any) -> None:
    rest = [(length, {axis: 1}) for axis, length in enumerate(rows.shape)][1:]
    assign(b, rows.view(rest, [index, *[FALSE] * len(rest)]), item)
    if isinstance(item, Tensor):
        b.keep(item)


def _admit(b: Builder, deque: Deque, item: Any) -> None:
    check_mutable(b, deque)
    habits = b.specialisation.habits[deque.site]
    if (new := _with_item(b, habits, item)) != habits:
        b.specialisation.learn(deque.site, new)


def _with_item(b: Builder, habits: Habits, item: Any) -> Habits:
    """A Python number takes the type of NumPy's, as it would in their first operation together."""
    kind = lists.type_of(b, item)
    shape = tuple(b.static(n, "the shape of an item") for n in as_numeric(b, item).shape)
    if old := habits.kind:
        is_alike = old.dtype.weak or kind.dtype.weak or old.dtype == kind.dtype or old.dtype.kind == "f"
        if old[1:] != kind[1:] or shape != habits.shape or not is_alike:
            raise CompileError(
                "the items of a deque or a list must be numbers, or arrays of one shape and type"
            )
        kind = kind._replace(dtype=b.types.promoted(old.dtype, kind.dtype))
    return habits._replace(kind=kind, shape=shape)


_METHODS: dict[str, Any] = {
    "append": _append,
    "appendleft": _appendleft,
    "insert": _insert,
    "extend": _extend,
    "extendleft": _extendleft,
    "pop": _pop_at,
    "popleft": _popleft,
    "clear": _clear,
    "rotate": _rotate,
}
RULES.update({own: own for own in _METHODS.values()})
