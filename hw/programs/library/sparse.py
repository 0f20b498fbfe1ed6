"""SciPy's matrices in compressed sparse rows."""

from typing import Any

import numpy as np
import scipy.sparse

from tailrace.hw.programs.front.intrinsics import assume, build, ran_by_rows, refuse
from tailrace.hw.programs.front.registry import stands_for
from tailrace.hw.programs.library.axes import Array
from tailrace.hw.programs.merger.block import merger

WINDOW = 8
"""A row's terms are summed so many at a time, and so the adder may take so many cycles."""
MOST_PADDING = 2
"""Rows count as even if padding all to the longest would make at most so many times the elements."""
_MERGER = merger()


@stands_for(scipy.sparse.csr_matrix, scipy.sparse.csr_array)
class CompressedRows:
    """A matrix that can multiply a dense vector or matrix, or another of its kind."""

    data: Array
    indices: Array
    indptr: Array
    columns: int
    ndim = 2

    def __init__(self, data: Array, indices: Array, indptr: Array, columns: int) -> None:
        self.data, self.indices, self.indptr, self.columns = data, indices, indptr, columns
        self._measure_rows()

    @staticmethod
    def fields_of(original: Any) -> dict[str, Any]:
        if original.ndim != 2:
            refuse("a sparse array must have two dimensions")
        used = slice(original.nnz)  # SciPy may keep spare room after it
        arrays = {"data": original.data[used], "indices": original.indices[used], "indptr": original.indptr}
        return arrays | {"columns": int(original.shape[1])}

    @staticmethod
    def original_of(fields: dict[str, Any], cls: type) -> Any:
        arrays = (np.array(fields[name]) for name in ("data", "indices", "indptr"))
        return cls(tuple(arrays), (len(fields["indptr"]) - 1, fields["columns"]))

    def prepare(self) -> None:
        """Checks a matrix from the host."""
        starts, ends = self.indptr[:-1], self.indptr[1:]
        is_whole = (
            (self.indptr[0] == 0) & (self.indptr[len(ends)] == self.nnz) & (len(self.indices) == self.nnz)
        )
        if np.any(starts > ends) | (not is_whole):
            raise ValueError("the sparse matrix's indptr does not fit its elements")
        if np.any((self.indices < 0) | (self.indices >= self.columns)):
            raise IndexError("a column of the sparse matrix is out of bounds")
        self._measure_rows()

    def _measure_rows(self) -> None:
        """Finds the longest row. Unless rows are even, it marks each one's last element with its number."""
        starts, ends = self.indptr[:-1], self.indptr[1:]
        self.width = int(np.max(ends - starts, initial=0))
        self.is_even = self.width * len(ends) <= MOST_PADDING * self.nnz
        self.row_ending = np.empty(self.nnz, np.int32)
        if not self.is_even:
            self.row_ending[:] = -1
            for row in range(len(ends)):
                if ends[row] > starts[row]:
                    self.row_ending[ends[row] - 1] = row

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.columns

    @property
    def dtype(self) -> Any:
        return self.data.dtype

    @property
    def nnz(self) -> int:
        return len(self.data)

    def astype(self, dtype: Any) -> "CompressedRows":
        return CompressedRows(self.data.astype(dtype), self.indices.copy(), self.indptr.copy(), self.columns)

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, CompressedRows):
            return self._times_sparse(other)
        other = np.asarray(other)
        if other.ndim not in (1, 2):
            refuse("a sparse matrix multiplies a vector or a matrix")
        if len(other) != self.columns:
            raise ValueError("matmul: dimension mismatch")
        product = np.zeros((self.shape[0], *other.shape[1:]), np.result_type(self.dtype, other.dtype))
        if other.ndim == 1:
            self._multiply(other, product)
        else:
            for column in range(other.shape[1]):
                self._multiply(other[:, column], product[:, column])
        return product

    def dot(self, other: Any) -> Any:
        return self @ other

    def diagonal(self) -> Array:
        diagonal = np.zeros(min(self.shape[0], self.columns), self.dtype)
        for row in range(len(diagonal)):
            own = slice(self.indptr[row], self.indptr[row + 1])
            diagonal[row] = np.sum(np.where(self.indices[own] == row, self.data[own], self.dtype.type(0)))
        return diagonal

    def _times_sparse(self, other: "CompressedRows") -> "CompressedRows":
        """On the merger, with room for an entry of each product."""
        if other.shape[0] != self.columns:
            raise ValueError("matmul: dimension mismatch")
        dtype, index = np.result_type(self.dtype, other.dtype), np.result_type(self.indptr, other.indptr)
        products = int(np.sum(other.indptr[1:][self.indices] - other.indptr[:-1][self.indices]))
        room = min(products, self.shape[0] * other.columns)
        a, b = self._arrays(dtype), other._arrays(dtype)
        indptr, indices, data = np.empty_like(a[0]), np.empty(room, np.int32), np.empty_like(a[2], shape=room)
        count = _MERGER(*a, *b, indptr, indices, data, other.columns)
        return CompressedRows(data[:count], _as(indices[:count], index), _as(indptr, index), other.columns)

    def _arrays(self, dtype: Any) -> tuple[Array, Array, Array]:
        return _as(self.indptr, np.int32), _as(self.indices, np.int32), _as(self.data, dtype)

    def _multiply(self, x: Array, product: Array) -> None:
        if self.is_even:
            self._by_rows(x, product)
        else:
            self._by_elements(x, product)

    def _by_rows(self, x: Array, product: Array) -> None:
        """Each row as a vector of the longest one's width, so that its terms have lanes."""
        width, zero = self.width, product.dtype.type(0)

        def row_sum(row: int) -> Any:
            start, end = int(self.indptr[row]), int(self.indptr[row + 1])
            first = min(start, self.nnz - width)

            def term(at: int) -> Any:
                k = first + at
                assume((k >= 0) & (k < self.nnz) & (k < len(self.indices)))
                column = self.indices[k]
                assume((column >= 0) & (column < len(x)))
                value = self.data[k] * x[column]
                return value if (k >= start) & (k < end) else zero

            return build(width, term).sum()

        product[:] = build(len(product), row_sum)

    def _by_elements(self, x: Array, product: Array) -> None:
        """One loop over all elements, however short the rows.

        Adding each term to the sum before it would wait for the adder. This is a segmented scan instead: the
        sums of the row's last 2, 4 and 8 terms each add two earlier results, and so does the sum of the whole
        row.
        """
        zero = product.dtype.type(0)
        ones, twos, fours, totals = (zero,), (zero,) * 2, (zero,) * 4, (zero,) * WINDOW
        earlier = np.uint8(0)  # terms in the row, up to the window
        for k in range(len(self.row_ending)):
            one = self.data[k] * x[self.indices[k]]
            two = one + (ones[0] if earlier >= 1 else zero)
            four = two + (twos[0] if earlier >= 2 else zero)
            eight = four + (fours[0] if earlier >= 4 else zero)
            total = eight + (totals[0] if earlier >= WINDOW else zero)
            ones, twos, fours, totals = (one,), (*twos[1:], two), (*fours[1:], four), (*totals[1:], total)
            row = self.row_ending[k]
            if row >= 0:
                product[row] = total
            earlier = np.uint8(0) if row >= 0 else earlier + (earlier < WINDOW)
        ran_by_rows(self.indptr)


def _as(x: Array, dtype: Any) -> Array:
    """With no copy if it has that dtype."""
    return x if x.dtype == dtype else x.astype(dtype)
