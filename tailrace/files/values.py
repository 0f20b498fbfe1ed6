"""One value for each of some items, such as a mesh's nodes, from a user's table or array.

Rows go to the items by a column of their numbers, or else by their coordinates, or else in order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from tailrace.cores.errors import InputError
from tailrace.files.arrays import is_numpy, read_array
from tailrace.files.columns import Rows, Table, open_table

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]

_AXES = ("x|lon|longitude|points:0", "y|lat|latitude|points:1", "z|points:2")  # the last are ParaView's


@dataclass(frozen=True, kw_only=True)
class Items:
    """`count` things, each called a `noun`.

    `numbers` are what their own file calls them; by default they count up from 0 or from 1. A row's
    coordinates may miss an item's `places` [count, axes] by its `reach`.
    """

    noun: str
    count: int
    numbers: Array | None = None
    places: Array | None = None
    reach: Array | float = 0.0

    def rows_at(self, coordinates: Array, source: object) -> Indices:
        """For each item, the one row of [count, axes] that lies at its place."""
        assert self.places is not None
        places, rows = self.places[:, : coordinates.shape[1]], np.arange(self.count)
        if (np.linalg.norm(coordinates - places, axis=1) <= self.reach).all():
            return rows
        distances, rows = KDTree(coordinates).query(places)
        for at in np.r_[np.flatnonzero(distances > self.reach), np.flatnonzero(np.bincount(rows)[rows] > 1)][
            :1
        ]:
            raise InputError(
                f"{source} has no row of its own for the {self.noun} at {places[at].tolist()}; "
                "correct the coordinates, or leave them out to go by order"
            )
        return np.asarray(rows, np.int64)


def read_values(path: Path, items: Items, name: str) -> Array:
    """A finite value for each item. `name` lists the headings that its column may have, as in charge|q."""
    if not is_numpy(path):
        with open_table(path, [name, _number_headings(items), *_AXES]) as table:
            return _from_table(table, items, name)
    array = read_array(path, 16 * items.count + (1 << 20))
    if array.dtype.kind not in "biuf" or np.atleast_1d(array.squeeze()).shape != (items.count,):
        raise InputError(
            f"{path} must hold a real number for each of the {items.count:,} {items.noun}s, "
            f"not {array.dtype} of the shape {array.shape}"
        )
    for at in np.flatnonzero(~np.isfinite(array))[:1]:
        raise InputError(f"value {at} of {path} is {array.flat[at]}; it must be finite")
    return np.array(array, np.float64).ravel()


def _number_headings(items: Items) -> str:
    noun = items.noun.split()[-1]
    return "|".join(
        [noun, "id", "tag", *(noun + ending for ending in ("id", "tag", "no", "number", "index"))]
    )


def _from_table(table: Table, items: Items, name: str) -> Array:
    if not table.header:
        return _without_header(table, items, name)
    number, axes = (
        table.find(_number_headings(items)),
        [table.find(axis) if table.width > 1 else None for axis in _AXES],
    )
    column = _value_column(table, name, [number, *axes[:2]], axes[2])
    coordinates = [k for k in axes if k is not None and k != column]
    if number is not None:
        rows = _read(table, items, [column, number])
        return rows.values[:, 0].take(_by_number(table.path, items, rows))
    if items.places is not None and None not in axes[:2]:
        values = _read(table, items, [column, *coordinates[: items.places.shape[1]]]).values
        return values[:, 0].take(items.rows_at(values[:, 1:], table.path))
    others = [k for k in range(table.width) if k != column]
    values = _read(table, items, [column], others).values
    for k, cells in zip(others, values.T[1:], strict=True):
        if _may_reorder(items, cells):
            raise table.header.error(
                f"column {k + 1} may number the {items.noun}s in another order than the rows'; "
                f"head it `{items.noun.split()[-1]}` to go by it, or delete it"
            )
    return values[:, 0]


def _without_header(table: Table, items: Items, name: str) -> Array:
    """Reads the values from a table with no header, which has one column or one row."""
    if table.width == 1:
        values = _read(table, items, [0]).values[:, 0]
        is_numbering = items.count > 1 and _numbering(items, values) is not None
        if is_numbering and (table.has_title or table.first.text.rstrip(" \n")[-1] in ',;\t|"'):
            raise table.first.error(
                f"these look like the {items.noun}s' numbers, beside an empty column; "
                f"if they are the values, put the heading `{name.partition('|')[0]}` above them"
            )
        return values
    rows = table.read(range(table.width), 1)
    if rows.values.shape != (1, items.count):
        raise table.first.error(
            f"there are {table.width} columns and no header; give one column, or head them as in "
            f"`{items.noun.split()[-1]},{name.partition('|')[0]}`{table.hint}"
        )
    return _finite(table.path, rows).values.ravel()


def _value_column(table: Table, name: str, keys: Sequence[int | None], height: int | None) -> int:
    """The one with the name, or else the only one that says nothing of which item a row is for."""
    if (named := table.find(name)) is not None:
        return named
    left = [
        k
        for k, heading in enumerate(table.headings)
        if k not in keys and heading.lower() not in ("", "index")
    ]
    if len(left := [k for k in left if k != height] or left) != 1:
        assert table.header
        found = " or ".join(f"`{table.headings[k]}`" for k in left[:8])
        raise table.header.error(
            f"{f'the values may be {found}' if left else 'no column holds values'}; "
            f"head their column `{name.partition('|')[0]}`, or put # before a title"
        )
    return left[0]


def _read(table: Table, items: Items, columns: list[int], lenient: Sequence[int] = ()) -> Rows:
    """A row for each item."""
    rows = table.read([*columns, *lenient], items.count + 1, lenient=lenient)
    if len(rows.lines) == items.count + 1 and not table.header and table.first.text.strip() == "0":
        raise table.first.error("there is one value too many; if this 0 is pandas' header, delete it")
    if len(rows.lines) > items.count:
        raise InputError(
            f"{table.path}, line {rows.lines[items.count]}: more values than the {items.count:,} "
            f"{items.noun}s; give one for each"
        )
    if len(rows.lines) < items.count:
        raise InputError(
            f"{table.path}, line {rows.lines[-1]}: the file ends after {len(rows.lines):,} values, but there "
            f"are {items.count:,} {items.noun}s; it is truncated, or belongs to another input"
        )
    _finite(table.path, Rows(rows.values[:, : len(columns)], rows.lines))
    return rows


def _finite(path: Path, rows: Rows) -> Rows:
    for at, column in np.argwhere(~np.isfinite(rows.values))[:1]:
        raise InputError(f"{path}, line {rows.lines[at]}: {rows.values[at, column]} is not a finite number")
    return rows


def _numberings(items: Items) -> list[Array]:
    """Each way to number the items, in their order."""
    from_zero = np.arange(items.count, dtype=np.float64)
    if items.numbers is None or np.array_equal(items.numbers, from_zero + 1):
        return [from_zero + 1, from_zero]
    return [items.numbers]


def _numbering(items: Items, cells: Array) -> Array | None:
    """The one that the cells are in some order, if any."""
    ordered = np.sort(cells)
    return next((each for each in _numberings(items) if np.array_equal(np.sort(each), ordered)), None)


def _may_reorder(items: Items, cells: Array) -> bool:
    numbering = _numbering(items, cells)
    if numbering is None:
        numbering = _numbering(Items(noun=items.noun, count=items.count), cells)
    return numbering is not None and not np.array_equal(numbering, cells)


def _by_number(path: Path, items: Items, rows: Rows) -> Indices:
    """For each item, the row whose second value is its number."""
    cells, order = rows.values[:, 1], np.argsort(rows.values[:, 1], kind="stable")
    for at in order[1:][np.diff(cells[order]) == 0][:1]:
        raise InputError(f"{path}, line {rows.lines[at]}: {items.noun} {cells[at]:.15g} comes a second time")
    if (numbering := _numbering(items, cells)) is None:
        at = np.flatnonzero(~np.isin(cells, _numberings(items)[0]))[0]
        raise InputError(
            f"{path}, line {rows.lines[at]}: no {items.noun} is known by the number {cells[at]:.15g}; "
            "correct the numbers, or leave them out to go by order"
        )
    return order[np.searchsorted(cells[order], numbering)]
