"""The host's share of a product: it checks and scales the factors, and gives each device some rows of A."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tailrace import Float
from tailrace.designs.spgemm.factors import Factors
from tailrace.designs.spgemm.matrices import Entries, Matrix
from tailrace.designs.spgemm.scaling import BINARY64, in_range
from tailrace.golden import spgemm as golden

Arrays: TypeAlias = tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]
"""A matrix's indptr, indices and data."""


class Context(NamedTuple):
    """What turns the devices' rows into C."""

    factors: Factors
    unscale: Callable[[Matrix], Matrix]
    is_coo: bool


def prepare(a: Any = None, b: Any = None, *, format: Float, devices: int) -> tuple[list[Any], Context]:
    """Each device's arguments, with about as many products as the others'.

    `a` may be the `Factors` themselves. C is then COO, whose memory does not grow with its shape.
    """
    factors = a if isinstance(a, Factors) else Factors.of(a, b)
    room, running = factors.room(), np.cumsum(factors.products)
    left, right, unscale = in_range(factors, format)
    cuts = np.searchsorted(running, factors.products.sum() * np.arange(1, devices) / devices)
    shares = [
        (_arrays(left[first:stop]), _arrays(right), right.shape[1], int(room[first:stop].sum()))
        for first, stop in pairwise([0, *cuts, len(room)])
    ]
    return shares, Context(factors, unscale, factors is a)


def finish(shares: Sequence[Arrays], context: Context) -> Matrix | Entries:
    """C, from the devices' rows."""
    width = context.factors.b.shape[1]
    parts = [
        sparse.csr_array((data, indices, indptr), (len(indptr) - 1, width))
        for indptr, indices, data in shares
    ]
    entries = context.factors.restore(context.unscale(sparse.vstack(parts, "csr")))
    return entries if context.is_coo else entries.tocsr()


def reference(factors: Factors) -> Entries:
    """C by SciPy in binary64, within the same limits."""
    factors.room()
    left, right, unscale = in_range(factors, BINARY64)
    return factors.restore(unscale(golden.product(left, right)))


def _arrays(matrix: Matrix) -> Arrays:
    return matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data
