"""A user's matrices: read, checked and written."""

import io
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy import io as scipy_io
from scipy import sparse

from tailrace.apps.spgemm.market import MOST_ENTRIES, MOST_SIDE, read_market
from tailrace.arrays import read_arrays
from tailrace.cores.errors import InputError

Matrix: TypeAlias = Any
"""SciPy's CSR in binary64, with sorted columns and no duplicates."""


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


def as_matrix(values: Any, name: str) -> Matrix:
    """From any sparse or dense array. Duplicates are added up, and stored zeros are kept."""
    try:
        array = values if sparse.issparse(values) else np.asarray(values)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length") from None
    if array.dtype.kind not in "biuf" or array.ndim != 2:
        raise InputError(
            f"{name} must be a matrix of real numbers, not {array.dtype} of the shape {array.shape}"
        )
    if max(array.shape) > MOST_SIDE or array.size > MOST_ENTRIES:
        raise InputError(f"{name} is over the limit of {MOST_SIDE:,} rows, columns or stored entries")
    matrix = sparse.csr_array(array.astype(np.float64))
    matrix.sum_duplicates()
    for at in np.flatnonzero(~np.isfinite(matrix.data))[:1]:
        raise InputError(f"{locate(matrix, name, at)} is {matrix.data[at]}; it must be finite")
    return matrix


def factors(a: Matrix, b: Matrix | None, names: tuple[str, str] = ("A", "B")) -> tuple[Matrix, Matrix]:
    """B is A by default, or its transpose if A is not square."""
    if b is None:
        return a, a if a.shape[0] == a.shape[1] else as_matrix(a.T, names[0])
    if a.shape[1] != b.shape[0]:
        first, second = (
            "{} is {:,}x{:,}".format(name, *x.shape) for name, x in zip(names, (a, b), strict=True)
        )
        raise InputError(
            f"{first} and {second}; to multiply, the first needs a column for each row of the second"
        )
    return a, b


def count_products(a: Matrix, b: Matrix) -> Any:
    """For each row of C."""
    running = np.r_[0, np.cumsum(np.diff(b.indptr)[a.indices], dtype=np.int64)]
    return np.diff(running[a.indptr])


def locate(matrix: Matrix, name: str, at: int) -> str:
    """A stored entry, counted from 1 as in Matrix Market."""
    row = np.searchsorted(matrix.indptr, at, "right")
    return f"the entry in row {row}, column {matrix.indices[at] + 1} of {name}"


def read_factors(first: Path | None, second: Path | None) -> tuple[Matrix, Matrix]:
    """From Matrix Market, SciPy's .npz or a dense .npy; or else the example."""
    a, b = (None if path is None else as_matrix(_read(path), str(path)) for path in (first, second))
    return factors(example() if a is None else a, b, (str(first), str(second)))


def to_file(matrix: Matrix, path: Path) -> bytes:
    """As SciPy's .npz if that is the path's suffix, or else as Matrix Market. Both are exact."""
    buffer = io.BytesIO()
    if path.suffix.lower() == ".npz":
        sparse.save_npz(buffer, matrix, compressed=False)
    else:
        scipy_io.mmwrite(buffer, matrix, symmetry="general")
    return buffer.getvalue()


def _read(path: Path) -> Any:
    if path.suffix.lower() not in (".npz", ".npy"):
        return read_market(path)
    advice = "write it with scipy.sparse.save_npz"
    if not isinstance(arrays := read_arrays(path, 32 * MOST_ENTRIES, advice), dict):
        return arrays
    try:
        matrix = sparse.load_npz(path)
        if matrix.format in ("csr", "csc", "bsr"):
            matrix.check_format()
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} holds no sound sparse matrix ({error}); {advice}") from None
    return matrix
