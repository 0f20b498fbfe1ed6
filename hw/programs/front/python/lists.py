"""Lists of numbers or arrays whose length is known only at run time. They lie in memory, as `Rows`.

A list starts as a Python list. Once the interpreter has seen it grow under run-time control flow, the
function is translated again, and the expression that made it makes `Rows` instead.
"""

import ast
from dataclasses import replace
from typing import Any

from tailrace.hw.programs.front.arrays.elementwise import assign
from tailrace.hw.programs.front.arrays.operands import as_numeric, item_at
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_scalar, plain
from tailrace.hw.programs.front.objects import (
    NUMBERS,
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
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import FALSE, SIZE, Value, as_value

MOST_UNROLLED = 16
"""A loop of up to so many turns is unrolled to let a Python list grow."""
LEAST_ROOM = 16

_UNLIKE = "the items of a list whose length varies must be numbers, or arrays of one shape and dtype"


class UnlikeError(CompileError):
    """The items of a list do not make an array."""


def made(b: Builder, site: ast.AST, items: Any) -> Any:
    """The list that an expression gives."""
    if not isinstance(items, list):
        return items
    kind = b.specialisation.growing.get(site)
    if kind is None:
        b.lists[id(items)] = items, site, tick()
        return items
    rows = Rows.of(b.allocate((FALSE,) * (1 + kind.rank), kind.dtype), kind, site)
    for item in items:
        append(b, rows, item)
    return rows


def note_growth(b: Builder, items: list[Any], item: Any) -> None:
    """Before an item is appended to a Python list. Ends this pass if the list has to lie in memory."""
    _, site, born = b.lists.get(id(items), (None, None, 0))
    inside = [region for region in b.regions[1:] if region.born > born]
    if site is None or all(x.index is not None and x.index.range.greatest < MOST_UNROLLED for x in inside):
        return
    try:
        kind = _type_of(b, item)
        for own in items:
            kind = _common(b, kind, _type_of(b, own))
    except UnlikeError:
        return  # unrolling may still serve
    _translate_again(b, site, kind)


def append(b: Builder, rows: Rows, item: Any) -> None:
    """The room doubles whenever it is full."""
    check_mutable(b, rows)
    kind = _common(b, rows.kind, _type_of(b, item))
    if kind != rows.kind:
        _translate_again(b, rows.site, kind)
    shape, count = as_numeric(b, item).shape, rows.length
    for have, length in zip(rows.fields["room"].shape[1:], shape, strict=True):
        b.check(count.equals(0) | have.equals(length), ValueError, _UNLIKE)

    def grow() -> None:
        room = b.allocate((values.within(count * 2 + LEAST_ROOM, SIZE), *shape), kind.dtype)
        old = replace(rows.tensor, shape=(count, *shape))
        assign(b, room.sliced(0, FALSE, count), old)
        rows.fields["room"] = room

    branch(b, count >= rows.fields["room"].shape[0], grow, lambda: None)
    room = rows.fields["room"]
    _put(b, replace(room, shape=(room.shape[0], *shape)), count, item)
    rows.fields["count"] = whole(values.within(count + 1, SIZE))


def gathered(b: Builder, series: Series) -> Rows:
    """All the items of a series."""
    found: list[Rows] = []

    def turn(index: Value, _: object) -> list[Value]:
        item = choices.settled(b, series.item(index))
        kind = _type_of(b, item)
        shape = as_numeric(b, item).shape
        if any(length.rank >= index.rank for length in shape):
            raise UnlikeError(_UNLIKE)
        inner = b.regions.pop()  # only now is the item's shape known, and the room is needed before the loop
        room = b.allocate((series.count, *shape), kind.dtype)
        b.regions.append(inner)
        _put(b, room, index, item)
        found.append(Rows.of(room, kind))
        return []

    b.loop(series.count, turn)
    return found[0]


def row(b: Builder, rows: Rows, index: Value) -> Any:
    """An item of the list."""
    item, kind = item_at(b, rows.tensor, index), rows.kind
    if kind.container is None:
        return _as_listed(item, kind)
    return kind.container(_as_listed(item_at(b, item, as_value(k)), kind) for k in range(kind.width))


def _as_listed(item: Any, kind: ItemType) -> Any:
    if isinstance(item, Tensor) or not kind.dtype.weak:
        return item
    return plain(replace(item, dtype=kind.dtype)) if isinstance(item, Scalar) else item.item()


def _put(b: Builder, room: Tensor, index: Value, item: Any) -> None:
    place = room.view(
        [(n, {k: 1}) for k, n in enumerate(room.shape)][1:], [index, *[FALSE] * (len(room.shape) - 1)]
    )
    assign(b, place, item)
    if isinstance(item, Tensor) and b.region.statements:
        b.listed[b.region.statements[-1]] = item.array.memory


def _type_of(b: Builder, item: Any) -> ItemType:
    if isinstance(item, Tensor) and item.shape:
        return ItemType(item.dtype, len(item.shape))
    if isinstance(item, (Scalar, *NUMBERS)):
        return ItemType(as_scalar(b, item).dtype, 0)
    if type(item) in (tuple, list) and item and all(isinstance(x, (Scalar, *NUMBERS)) for x in item):
        dtypes = [as_scalar(b, x).dtype for x in item]
        if len({dtype.numpy for dtype in dtypes}) == 1:
            return ItemType(b.types.promoted(*dtypes), 1, type(item), len(item))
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
