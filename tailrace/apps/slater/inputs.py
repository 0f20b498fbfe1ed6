"""The user's files: orbitals, each one's l, and tuples, as .npy or as text."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.apps.slater.problem import COLUMNS, MOST_SAMPLES, Locate, Problem
from tailrace.arrays import read_arrays
from tailrace.columns import read_rows
from tailrace.cores.errors import InputError
from tailrace.cores.formats import real_array
from tailrace.files import reading
from tailrace.hw.designs.slater.mesh import Array

_HEADINGS = (*COLUMNS[:-1], "lambda|lam|λ|l|k")
_ARRAYS = ("orbitals", "tuples", "radius")
_PIECE = 1 << 18  # tuples


def read_orbitals(path: Path, radius: float) -> Problem:
    """A function in each row or, in text, in each column."""
    with reading(path):
        orbitals = _mapped(path) if _is_numpy(path) else _by_function(path, _table(path)[0])
        return Problem.of(orbitals, radius, str(path))


def read_angular(path: Path, problem: Problem) -> Problem:
    """The problem with an l for each orbital, from one column or one row."""
    with reading(path):
        table, lines = (_mapped(path), None) if _is_numpy(path) else _table(path)
    if sum(length > 1 for length in table.shape) > 1:
        raise InputError(f"{path} has the shape {table.shape}; give each orbital's l and nothing else")

    def locate(row: int) -> str:
        return f"{path}, value {row}" if lines is None else f"{path}, line {lines[min(row, len(lines) - 1)]}"

    return problem.with_angular(table.ravel(), locate, str(path))


def read_tuples(path: Path) -> Iterator[tuple[NDArray[Any], Locate]]:
    """Rows of five numbers, in pieces of bounded size."""
    with reading(path):
        if not _is_numpy(path):
            for rows in read_rows(path, _HEADINGS):
                yield rows.values, lambda row, lines=rows.lines: f"{path}, line {lines[row]}"  # type: ignore[misc]
            return
        shape = np.atleast_2d(_mapped(path)).shape
        if shape[1:] != (len(COLUMNS),) or not shape[0]:
            raise InputError(f"{path} has the shape {shape}; give a row {' '.join(COLUMNS)} for each tuple")
        for start in range(0, shape[0], _PIECE):
            # A map that stayed open would keep every page that has been read.
            piece = np.array(np.atleast_2d(_mapped(path))[start : start + _PIECE])
            yield piece, lambda row, start=start: f"{path}, row {start + row}"  # type: ignore[misc]


def read_archive(path: Path) -> tuple[Problem, Iterator[tuple[NDArray[Any], Locate]]]:
    """A whole problem from an .npz, with its tuples as `read_tuples` gives them."""
    advice = "write it as np.savez(file, orbitals=U, tuples=T, radius=15)"
    archive = read_arrays(path, 8 * MOST_SAMPLES, advice)
    arrays = {name.lower(): array for name, array in archive.items()} if isinstance(archive, dict) else {}
    if missing := [name for name in _ARRAYS if name not in arrays]:
        raise InputError(f"{path} has no array {missing[0]}; {advice}")
    orbitals, tuples, radius = (real_array(arrays[name]) for name in _ARRAYS)
    if radius.size != 1 or not tuples.size or tuples.shape[1:] != (len(COLUMNS),):
        raise InputError(
            f"{path} must have one radius, and a row {' '.join(COLUMNS)} for each tuple; {advice}"
        )
    return Problem.of(orbitals, radius.item(), str(path)), iter([(tuples, lambda row: f"{path}, row {row}")])


def _by_function(path: Path, table: Array) -> Array:
    """Orbitals vanish at r = 0, which tells rows from columns."""
    in_rows, in_columns = (not first.any() for first in (table[:, 0], table[0]))
    if in_rows == in_columns:
        in_rows = table.shape[0] <= table.shape[1]
        if min(table.shape) > 1:
            warnings.warn(
                f"{path}: taking each {'row' if in_rows else 'column'} as a function, since they are "
                "the longer; as .npy, it is always each row",
                stacklevel=2,
            )
    functions = table if in_rows else table.T
    mesh = np.linspace(0, functions[0, -1], functions.shape[1])
    if not in_rows and len(functions) > 1 and mesh[-1] > 1 and np.allclose(functions[0], mesh, atol=1e-3):
        raise InputError(
            f"the first column of {path} looks like the mesh, up to {mesh[-1]:g}; give only the orbitals"
        )
    return functions


def _table(path: Path) -> tuple[Array, NDArray[np.int64]]:
    pieces, size = [], 0
    for rows in read_rows(path):
        pieces.append(rows)
        if (size := size + rows.values.size) > MOST_SAMPLES:
            raise InputError(f"{path} has more than the limit of {MOST_SAMPLES:,} values")
    values, lines = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise InputError(
            f"{path}, line {lines[row]}: column {column + 1} is {values[row, column]}; it must be finite"
        )
    return values, lines


def _is_numpy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _mapped(path: Path) -> NDArray[Any]:
    array = read_arrays(path, 8 * MOST_SAMPLES, "write it with np.save")
    if isinstance(array, dict):
        raise InputError(f"{path} is an .npz archive; write one array with np.save")
    if array.dtype.kind not in "iuf":
        raise InputError(f"{path} holds {array.dtype}; give real numbers")
    return array
