"""A user's matrices, and every check of them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tailrace import InputError
from tailrace.kit import refuse_masked

Matrix: TypeAlias = Any
"""SciPy's CSR in binary64, with sorted columns and no duplicates."""
Entries: TypeAlias = Any
"""SciPy's COO in binary64, whose memory does not grow with its shape."""
Integers: TypeAlias = NDArray[np.int64]

MOST_SIDE = MOST_ENTRIES = 1 << 27
_SHORT_SIDE = 1 << 20


def finite_elements(nodes: tuple[int, ...], unknowns: int = 3) -> Matrix:
    """Random values in the pattern of a stiffness matrix, for a block of bricks with so many nodes."""
    pattern = sparse.csr_array(np.ones((unknowns, unknowns)))
    for count in reversed(nodes):
        line = sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(count, count))
        pattern = sparse.kron(line, pattern, format="csr")
    pattern.eliminate_zeros()
    pattern.data = np.random.default_rng(0).uniform(-1, 1, pattern.nnz)
    return as_matrix(pattern, "the example")


def example() -> Matrix:
    return finite_elements((9, 8))


def as_entries(values: Any, name: str) -> Entries:
    """Converts any sparse or dense array to COO."""
    refuse_masked(values, name)
    try:
        array: Any = values if sparse.issparse(values) else np.asarray(values)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length") from None
    if array.dtype.kind not in "biuf" or array.ndim != 2:
        raise InputError(
            f"{name} must be a matrix of real numbers, not {array.dtype} of the shape {array.shape}"
        )
    if max(array.shape) > MOST_SIDE or array.size > MOST_ENTRIES:
        raise InputError(f"{name} is over the limit of {MOST_SIDE:,} rows, columns or stored entries")
    stored = array.tocoo() if sparse.issparse(array) else sparse.coo_array(np.asarray(array, np.float64))
    entries = sparse.coo_array((stored.data.astype(np.float64), stored.coords), stored.shape)
    for at in np.flatnonzero(~np.isfinite(entries.data))[:1]:
        place = f"row {entries.row[at] + 1}, column {entries.col[at] + 1}"
        raise InputError(f"the entry in {place} of {name} is {entries.data[at]}; it must be finite")
    return entries


def as_matrix(values: Any, name: str) -> Matrix:
    """Converts any sparse or dense array to CSR. Duplicates are added up, and stored zeros are kept."""
    return as_entries(values, name).tocsr()


def row_of_each(matrix: Matrix) -> Any:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=matrix.indices.dtype), np.diff(matrix.indptr))


def is_mostly_empty(side: int, entries: int) -> bool:
    """Whether a word for each row, or column, would take far more memory than the entries do."""
    return side > max(4 * entries, _SHORT_SIDE)
