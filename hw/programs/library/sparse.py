"""SciPy's matrices in compressed sparse rows."""

from typing import Any

import numpy as np
import scipy.sparse

from tailrace.hw.programs.front.intrinsics import assume, build, ran_by_rows, refuse
from tailrace.hw.programs.front.registry import stands_for
from tailrace.hw.programs.library.axes import Array

WINDOW = 8
"""A row's terms are summed so many at a time, and so the adder may take so many cycles."""
MOST_PADDING = 2
"""Rows count as even if padding all to the longest would make at most so many times the elements."""


@stands_for(scipy.sparse.csr_matrix, scipy.sparse.csr_array)
class CompressedRows:
    """A matrix that can multiply a dense vector or matrix."""

    data: Array
    indices: Array
    indptr: Array
    columns: int
    ndim = 2

    @staticmethod
    def fields_of(original: Any) -> dict[str, Any]:
        if original.ndim != 2:
            refuse("a sparse array must have two dimensions")
        used = slice(original.nnz)  # SciPy may keep spare room after it
        arrays = {"data": original.data[used], "indices": original.indices[used], "indptr": original.indptr}
        return arrays | {"columns": int(original.shape[1])}

    def prepare(self) -> None:
        """Finds the longest row. Unless rows are even, it marks each one's last element with its number."""
        starts, ends = self.indptr[:-1], self.indptr[1:]
        is_whole = (
            (self.indptr[0] == 0) & (self.indptr[len(ends)] == self.nnz) & (len(self.indices) == self.nnz)
        )
        if np.any(starts > ends) | (not is_whole):
            raise ValueError("the sparse matrix's indptr does not fit its elements")
        if np.any((self.indices < 0) | (self.indices >= self.columns)):
            raise IndexError("a column of the sparse matrix is out of bounds")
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

    def __matmul__(self, other: Array) -> Array:
        other = np.asarray(other)
        if other.ndim not in (1, 2):
            refuse("a sparse matrix multiplies a dense vector or matrix")
        if len(other) != self.columns:
            raise ValueError("matmul: dimension mismatch")
        product = np.zeros((self.shape[0], *other.shape[1:]), np.result_type(self.dtype, other.dtype))
        if other.ndim == 1:
            self._multiply(other, product)
        else:
            for column in range(other.shape[1]):
                self._multiply(other[:, column], product[:, column])
        return product

    def dot(self, other: Array) -> Array:
        return self @ other

    def diagonal(self) -> Array:
        diagonal = np.zeros(min(self.shape[0], self.columns), self.dtype)
        for row in range(len(diagonal)):
            own = slice(self.indptr[row], self.indptr[row + 1])
            diagonal[row] = np.sum(np.where(self.indices[own] == row, self.data[own], self.dtype.type(0)))
        return diagonal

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
