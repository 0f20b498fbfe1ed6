"""Arrays as the file that a path's suffix asks for."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

NUMPY = (".npy", ".npz")
TEXT = (".txt", ".dat", ".out", ".csv", ".tsv")

_CELLS = 1 << 18  # of text at a time


def array_file(path: Path, arrays: Mapping[str, NDArray[Any]]) -> Iterator[bytes]:
    """The pieces of the file. An .npz holds all the arrays. Text, or by default .npy, holds the first."""
    suffix, first, buffer = path.suffix.lower(), next(iter(arrays.values())), io.BytesIO()
    if suffix in TEXT:
        yield from text_rows(path, first)
        return
    if suffix == ".npz":
        np.savez(buffer, **arrays)  # type: ignore[arg-type]
    else:
        np.save(buffer, first)
    yield buffer.getvalue()


def text_rows(path: Path, table: NDArray[Any], *, integers: int = 0) -> Iterator[bytes]:
    """A line for each row, with every digit of binary64. The first `integers` columns are whole numbers."""
    width = 1 if table.ndim < 2 else table.shape[1]
    separator = {".csv": b",", ".tsv": b"\t"}.get(path.suffix.lower(), b" ")
    line = separator.join([b"%d"] * integers + [b"%.16e"] * (width - integers)) + b"\n"
    step = max(1, _CELLS // width)
    for rows in np.split(np.atleast_1d(table), range(step, table.size // width, step)):
        yield line * len(rows) % tuple(rows.ravel().tolist())
