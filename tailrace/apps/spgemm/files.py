"""A user's matrices, from files and back."""

import io
from pathlib import Path
from typing import Any

from scipy import io as scipy_io
from scipy import sparse

from tailrace.apps.spgemm.market import read_market
from tailrace.cores.errors import InputError
from tailrace.designs.spgemm.factors import Factors
from tailrace.designs.spgemm.matrices import MOST_ENTRIES, Entries, is_mostly_empty
from tailrace.files.arrays import read_arrays


def read_factors(first: Path | None, second: Path | None) -> Factors:
    """Reads the matrices A and B. `Factors.of` has the defaults."""
    a, b = (path and read_matrix(path) for path in (first, second))
    return Factors.of(a, b, (str(first), str(second or first)))


def read_matrix(path: Path) -> Any:
    """Reads Matrix Market, SciPy's .npz, or a dense array in .npy or .npz."""
    if path.suffix.lower() not in (".npz", ".npy"):
        return read_market(path)
    advice = "write it with scipy.sparse.save_npz"
    if not isinstance(arrays := read_arrays(path, 32 * MOST_ENTRIES, advice), dict):
        return arrays
    if len(arrays) == 1:  # a sparse one takes several
        return arrays.popitem()[1]
    try:
        matrix = sparse.load_npz(path)
        if matrix.format in ("csr", "csc", "bsr"):
            matrix.check_format()
    except (KeyError, ValueError, TypeError, NotImplementedError, AttributeError) as error:
        raise InputError(f"{path} holds no sound sparse matrix ({error}); {advice}") from None
    return matrix


def to_file(entries: Entries, path: Path) -> bytes:
    """The matrix as SciPy's .npz if that is the path's suffix, or else as Matrix Market. Both are exact."""
    buffer = io.BytesIO()
    if path.suffix.lower() == ".npz":
        is_hollow = is_mostly_empty(entries.shape[0], entries.nnz)
        sparse.save_npz(buffer, entries if is_hollow else entries.tocsr(), compressed=False)
    else:
        scipy_io.mmwrite(buffer, entries, symmetry="general")
    return buffer.getvalue()
