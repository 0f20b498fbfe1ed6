"""A list of tuples of any length, in bounded memory, and the file of its results."""

import io
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from tailrace.cores.errors import TailraceError
from tailrace.designs.slater.mesh import Array, Indices
from tailrace.designs.slater.problem import COLUMNS
from tailrace.files.results import text_rows

BATCH = 1 << 20
"""Tuples that are sorted together."""
_TUPLE_BYTES = 2 * len(COLUMNS)


class Listing:
    """Checked tuples. More than a batch of them wait in a temporary file, so use it in a `with` statement."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(BATCH * _TUPLE_BYTES)  # noqa: SIM115
        self.count = self.digest = 0

    def __enter__(self) -> "Listing":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def extend(self, tuples: Indices) -> None:
        data = tuples.astype(np.uint16).tobytes()
        try:
            self._file.write(data)
        except OSError as error:
            raise TailraceError(
                f"cannot keep the tuples in {tempfile.gettempdir()}: {error.strerror}; set TMPDIR"
            ) from None
        self.count, self.digest = self.count + len(tuples), zlib.crc32(data, self.digest)

    def batches(self) -> Iterator[Indices]:
        self._file.seek(0)
        while data := self._file.read(BATCH * _TUPLE_BYTES):
            yield np.frombuffer(data, np.uint16).reshape(-1, len(COLUMNS)).astype(np.int64)


def results_file(
    path: Path, batches: Iterable[tuple[Indices, Array]], count: int, *, with_tuples: bool
) -> Iterator[bytes]:
    """The pieces of a .npy or a text file with a row for each tuple. Text has every digit of binary64."""
    is_numpy = path.suffix.lower() == ".npy"
    if is_numpy:
        header, shape = io.BytesIO(), (count, len(COLUMNS) + 1) if with_tuples else (count,)
        np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
        yield header.getvalue()
    for tuples, values in batches:
        table = np.column_stack([tuples, values]) if with_tuples else values
        if is_numpy:
            yield table.astype("<f8").tobytes()
        else:
            yield from text_rows(path, table, integers=len(COLUMNS) * with_tuples)
