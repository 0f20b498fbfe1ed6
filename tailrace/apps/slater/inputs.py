"""The user's files: each orbital's l, the tuples, or a whole problem."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import real_array
from tailrace.designs.slater.problem import COLUMNS, MOST_SAMPLES, Locate, Problem
from tailrace.files.arrays import is_numpy, read_array, read_arrays
from tailrace.files.columns import open_table
from tailrace.files.values import Items, read_values

_HEADINGS = (*COLUMNS[:-1], "lambda|lam|λ|l|k")
_ARRAYS = ("orbitals", "tuples", "radius")
_PIECE = 1 << 18  # tuples


def read_angular(path: Path, problem: Problem) -> Problem:
    """The problem with an l for each orbital."""
    values = read_values(path, Items(noun="orbital", count=len(problem.basis.orbitals)), "l|ell|angular")
    return problem.with_angular(values, lambda row: f"{path}, orbital {row}", str(path))


def read_tuples(path: Path) -> Iterator[tuple[NDArray[Any], Locate]]:
    """Rows of five numbers, in pieces of bounded size."""
    if not is_numpy(path):
        with open_table(path, _HEADINGS) as table:
            for rows in table.rows(table.select(_HEADINGS)):
                yield rows.values, lambda row, lines=rows.lines: f"{path}, line {lines[row]}"  # type: ignore[misc]
        return
    array = _tuple_array(path)
    for start in range(0, len(array), _PIECE):
        if isinstance(array, np.memmap):
            array = _tuple_array(path)  # a map that stayed open would keep every page that has been read
        yield np.array(array[start : start + _PIECE]), lambda row, start=start: f"{path}, row {start + row}"  # type: ignore[misc]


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


def _tuple_array(path: Path) -> NDArray[Any]:
    array = np.atleast_2d(read_array(path, 8 * MOST_SAMPLES))
    if array.dtype.kind not in "iuf" or array.shape[1:] != (len(COLUMNS),) or not len(array):
        raise InputError(
            f"{path} holds {array.dtype} of the shape {array.shape}; "
            f"give a row {' '.join(COLUMNS)} for each tuple"
        )
    return array
