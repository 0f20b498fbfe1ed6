"""Matrix Market files. SciPy's reader refuses several spellings that real files have."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from tailrace.designs.spgemm.matrices import MOST_ENTRIES, MOST_SIDE
from tailrace.files.records import Records, open_records

_CHOICES = (
    ("matrix",),
    ("coordinate", "array"),
    ("real", "double", "integer", "unsigned-integer", "pattern"),
    ("general", "symmetric", "skew-symmetric"),
)
_EXAMPLE = "%%MatrixMarket matrix coordinate real general"
_PREAMBLE = 100  # lines that may stand above the banner


def read_market(path: Path) -> Any:
    """Reads a matrix as COO, mirrored if symmetric. Stored zeros are kept, except those of a dense array."""
    with open_records(path) as records:
        layout, field, symmetry = _banner(records)
        names = ("rows", "columns", "entries")[: 2 + (layout == "coordinate")]
        height, width, *count = records.counts(*names, most=MOST_SIDE)
        if symmetry != "general" and height != width:
            raise records.error(f"a {symmetry} matrix is square, but this one is {height}x{width}")
        if count:
            table, lines = records.rows(count[0], 2 + (field != "pattern"), "entries")
            values = np.ones(len(table)) if field == "pattern" else table[:, 2]
            is_inside = (
                (table[:, :2] >= 1)
                & (table[:, :2] <= (height, width))
                & (table[:, :2] == np.rint(table[:, :2]))
            )
            for at in np.flatnonzero(~is_inside.all(axis=1))[:1]:
                place = "({:g}, {:g})".format(*table[at])
                raise records.error(
                    f"the entry {place} is not in {height}x{width}, counted from 1", lines[at]
                )
            rows, columns = table[:, :2].T.astype(np.int64) - 1
        else:
            rows, columns, values, lines = _array(records, height, width, symmetry)
        records.check_end(len(values), "entries")

    for at in np.flatnonzero(~np.isfinite(values))[:1]:
        raise records.error(f"the value is {values[at]}; it must be finite", lines[at])
    if field.endswith("integer"):
        for at in np.flatnonzero((values % 1 != 0) | (values < 0) & (field != "integer"))[:1]:
            raise records.error(
                f"{values[at]:g} is no {field}; if it is meant, call the matrix real", lines[at]
            )
    if not count:
        rows, columns, values, lines = (each[values != 0] for each in (rows, columns, values, lines))
    if symmetry != "general":
        is_skew, is_off = symmetry == "skew-symmetric", rows != columns
        for at in np.flatnonzero(is_skew & ~is_off & (values != 0))[:1]:
            raise records.error(f"a skew-symmetric matrix has a zero diagonal, not {values[at]:g}", lines[at])
        is_upper = rows < columns
        is_twice = np.isin((columns * width + rows)[is_upper], (rows * width + columns)[~is_upper])
        for line in lines[is_upper][is_twice][:1]:
            raise records.error(
                f"this entry's mirror image is stored too; call the matrix general, not {symmetry}", line
            )
        rows, columns = np.r_[rows, columns[is_off]], np.r_[columns, rows[is_off]]
        values = np.r_[values, values[is_off] * (-1 if is_skew else 1)]
    return sparse.coo_array((values, (rows, columns)), shape=(height, width))


def _banner(records: Records) -> list[str]:
    while records.number < _PREAMBLE and (line := records.text()) is not None:
        if banner := re.match(r'[\s"]*%*\s*matrixmarket\b(.*)', line.lower()):
            words = re.findall(r"[\w-]+", banner[1])
            for word, choices in zip([*words, "", "", "", ""], _CHOICES, strict=False):
                if word not in choices:
                    raise records.error(f"the banner has `{word}` where spgemm takes {' or '.join(choices)}")
            if words[1:3] == ["array", "pattern"]:
                raise records.error("a pattern has no values for an array; call it coordinate, or real")
            return words[1:4]
        if records.number == 3 and re.match(r"[RCP][SUHZR][AE]\s+\d", line, re.IGNORECASE):
            raise records.error(
                "this is a Harwell-Boeing file, whatever its name; convert it to Matrix Market"
            )
    raise records.error(f"a Matrix Market file begins with a banner, such as {_EXAMPLE}", 1)


def _array(records: Records, height: int, width: int, symmetry: str) -> tuple[Any, ...]:
    """Column by column. With a symmetry, it holds what is below the diagonal and, unless skew, on it."""
    if height * width > MOST_ENTRIES:
        raise records.error(
            f"the array is {height}x{width}, which is over the limit of {MOST_ENTRIES:,} entries"
        )
    skipped = {"general": -width, "symmetric": 0, "skew-symmetric": 1}[symmetry]
    count = height * width if symmetry == "general" else (height - skipped) * (height - skipped + 1) // 2
    values, lines = records.values(count, "entries")
    columns, rows = np.triu_indices(width if count else 0, skipped, height if count else 0)
    return rows, columns, values, lines
