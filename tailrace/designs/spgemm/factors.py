"""The two matrices of a product, and its limits."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from tailrace import InputError
from tailrace.designs.spgemm.matrices import (
    Entries,
    Integers,
    Matrix,
    as_entries,
    example,
    is_mostly_empty,
    row_of_each,
)
from tailrace.kit.merger import batches, products_of_rows

MOST_RESULTS = 1 << 26
"""Stored entries of C."""
MOST_PRODUCTS = 1 << 32

_UNCOUNTED = 1 << 24  # entries of C that get room without being counted
_COUNTED = 1 << 22  # entries of C at a time


@dataclass(frozen=True)
class Factors:
    """A mostly empty axis keeps only the places in use. `labels` then has C's own rows or columns."""

    a: Matrix
    b: Matrix
    shape: tuple[int, int]  # C's own
    labels: tuple[Integers | None, Integers | None]

    @classmethod
    def of(cls, first: Any = None, second: Any = None, names: tuple[str, str] = ("A", "B")) -> "Factors":
        """A is the example by default. B is A, or its transpose if A is not square."""
        a = as_entries(example() if first is None else first, names[0])
        b = as_entries(second, names[1]) if second is not None else a if a.shape[0] == a.shape[1] else a.T
        if a.shape[1] != b.shape[0]:
            shapes = ("{} is {:,}x{:,}".format(name, *x.shape) for name, x in zip(names, (a, b), strict=True))
            raise InputError(
                f"{' and '.join(shapes)}; to multiply, the first needs a column for each row of the second"
            )
        height, rows, (a_rows,) = _compact(a.shape[0], a.row)
        depth, _, (a_columns, b_rows) = _compact(a.shape[1], a.col, b.row)
        width, columns, (b_columns,) = _compact(b.shape[1], b.col)
        left = sparse.csr_array((a.data, (a_rows, a_columns)), (height, depth))
        right = sparse.csr_array((b.data, (b_rows, b_columns)), (depth, width))
        for name, matrix in zip(names, (left, right), strict=True):
            if not np.isfinite(matrix.data).all():
                raise InputError(f"the duplicates of an entry of {name} add up to infinity; scale them")
        return cls(left, right, (a.shape[0], b.shape[1]), (rows, columns))

    @cached_property
    def products(self) -> Integers:
        """The number of multiplications in each row of C."""
        return products_of_rows(self.a.indptr, self.a.indices, self.b.indptr)

    def room(self) -> Integers:
        """The most entries that each row of C can have. A product past the limits is refused.

        That is a row's products or C's width. The entries are counted only if that would be too much room.
        """
        remedy = "multiply some rows of A at a time"
        if (total := self.products.sum()) > MOST_PRODUCTS:
            raise InputError(f"C takes {total:,} products, over the limit of {MOST_PRODUCTS:,}; {remedy}")
        most: Integers = np.minimum(self.products, self.b.shape[1])
        if most.sum() <= _UNCOUNTED:
            return most
        a, b = (
            sparse.csr_array((np.ones(x.nnz, bool), x.indices, x.indptr), x.shape) for x in (self.a, self.b)
        )
        for start, stop in pairwise(batches(most, _COUNTED)):
            most[start:stop] = np.diff((a[start:stop] @ b).indptr)
            if most[:stop].sum() > MOST_RESULTS:
                raise InputError(
                    f"C would have more than the limit of {MOST_RESULTS:,} stored entries; {remedy}"
                )
        return most

    def restore(self, c: Matrix) -> Entries:
        """The product of `a` and `b` in C's own shape, row by row."""
        return sparse.coo_array((c.data, self._labelled(row_of_each(c), c.indices)), self.shape)

    def locate(self, row: int, column: int) -> str:
        """An entry of the product of `a` and `b`, counted from 1 as in Matrix Market."""
        return "the entry in row {}, column {} of C".format(*(x + 1 for x in self._labelled(row, column)))

    def _labelled(self, *place: Any) -> tuple[Any, ...]:
        return tuple(x if own is None else own[x] for x, own in zip(place, self.labels, strict=True))


def _compact(side: int, *places: Integers) -> tuple[int, Integers | None, list[Integers]]:
    """An axis's new length, the old place of each new one if they differ, and the entries' new places."""
    if not is_mostly_empty(side, sum(map(len, places))):
        return side, None, list(places)
    used = np.unique(np.concatenate(places))
    return len(used), used, [np.searchsorted(used, each) for each in places]
