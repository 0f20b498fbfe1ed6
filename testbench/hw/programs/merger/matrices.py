import numpy as np
from scipy import sparse


def ragged(rows, columns, seed, density=0.3, dtype=np.float64):
    """Its rows are from empty to nearly full, and some stored values are zero."""
    rng = np.random.default_rng(seed)
    shares = rng.choice([0, density / 4, density, 0.9], (rows, 1), p=[0.2, 0.4, 0.3, 0.1])
    matrix = sparse.csr_array(rng.random((rows, columns)) < shares, dtype=dtype)
    matrix.data[:] = rng.uniform(-2, 2, matrix.nnz) * (rng.random(matrix.nnz) > 0.1)
    return matrix


def assert_same(c, expected):
    assert c.shape == expected.shape
    assert np.array_equal(c.indptr, expected.indptr) and np.array_equal(c.indices, expected.indices)
    assert np.array_equal(c.data, expected.data)
