"""The product of two sparse matrices by SciPy, with its structural zeros."""

from typing import Any

import numpy as np
from scipy import sparse


def product(a: Any, b: Any) -> Any:
    """In the arithmetic of their values, as CSR with sorted columns."""
    ones = (sparse.csr_array((np.ones(x.nnz), x.indices, x.indptr), x.shape) for x in (a, b))
    result, values = (next(ones) @ next(ones)).sorted_indices(), (a @ b).sorted_indices()
    result.data = np.zeros(result.nnz, values.dtype)
    result.data[np.searchsorted(_places(result), _places(values))] = values.data
    return result


def error(c: Any, a: Any, b: Any) -> float:
    """The largest of any entry, relative to the sum of its products' sizes. A wrong pattern is infinite."""
    exact, scale = product(a, b), product(abs(a), abs(b))
    if not (np.array_equal(c.indptr, exact.indptr) and np.array_equal(c.indices, exact.indices)):
        return np.inf
    return float(np.max(np.abs(c.data - exact.data) / np.where(scale.data > 0, scale.data, 1), initial=0))


def _places(matrix: Any) -> Any:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr)) * matrix.shape[1] + matrix.indices
