"""A product against the range of a format.

Scaling A's rows and B's columns by powers of two scales the entries of C, and changes none of their digits.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tailrace import Float, InputError
from tailrace.designs.spgemm.factors import Factors
from tailrace.designs.spgemm.matrices import Integers, Matrix, row_of_each

BINARY64 = Float(11, 52, subnormals=True)
_TOLERANCE = 4  # roundings' worth that underflow may take from an entry
_ORDINARY = 2.0**-900  # a product beside which all that underflows binary64 is lost in rounding


@np.errstate(over="ignore", under="ignore")
def in_range(factors: Factors, format: Float) -> tuple[Matrix, Matrix, Callable[[Matrix], Matrix]]:
    """A and B for that format, scaled only if they have to be, and what scales their product back.

    An entry is refused if even then underflow would cost it more than rounding does, relative to the sum of
    its products' sizes; or if binary64 cannot hold it.
    """
    a, b = factors.a, factors.b
    if format.bias > BINARY64.bias:  # the values come and go as binary64
        format = BINARY64
    # No format could give more of a few entries that underflow binary64 itself.
    is_widest = format.bias == BINARY64.bias and (_largest(a, 0) * _largest(b, 1)).max(initial=0) > _ORDINARY
    if not _may_overflow(a, b, format) and (is_widest or _underflow(a, b, format) is None):
        return a, b, lambda c: c

    # Each row and column gets the largest size at which no sum can overflow.
    top = (format.bias - int(np.diff(a.indptr).max(initial=0)).bit_length()) // 2
    rows, columns = (top - np.frexp(_largest(x, axis))[1] for x, axis in ((a, 1), (b, 0)))
    a, b = _scaled(a, rows[row_of_each(a)]), _scaled(b, columns[b.indices])
    if place := _underflow(a, b, format):
        raise InputError(
            f"{factors.locate(*place)} is too small for {format}, beside the largest of its row of A and its "
            "column of B; choose a wider exponent, as in binary64, or leave out the tiny entries"
        )
    return a, b, partial(_unscaled, factors, rows, columns)


@np.errstate(over="ignore", under="ignore")
def _unscaled(factors: Factors, rows: Integers, columns: Integers, c: Matrix) -> Matrix:
    """C without those exponents of its rows and columns."""
    shifts = rows[row_of_each(c)] + columns[c.indices]
    values = np.ldexp(c.data, -shifts)
    for at in np.flatnonzero(np.ldexp(values, shifts) != c.data)[:1]:
        size = np.log10(abs(c.data[at])) - shifts[at] * np.log10(2)
        where = factors.locate(row_of_each(c)[at], c.indices[at])
        raise InputError(f"{where} is about 1e{size:+.0f}, beyond the range of binary64; scale A or B")
    c.data = values
    return c


def _largest(matrix: Matrix, axis: int) -> NDArray[np.float64]:
    """The size of the largest entry of each column, with axis 0, or of each row."""
    largest = np.zeros(matrix.shape[1 - axis])
    np.maximum.at(largest, row_of_each(matrix) if axis else matrix.indices, np.abs(matrix.data))
    return largest


def _like(matrix: Matrix, values: NDArray[np.float64]) -> Matrix:
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _scaled(matrix: Matrix, exponents: Integers) -> Matrix:
    """Scales the entries by powers of two. None becomes zero, so that `_underflow` still sees it."""
    values = np.ldexp(matrix.data, exponents)
    return _like(matrix, np.where((values == 0) & (matrix.data != 0), np.nextafter(0, 1), values))


def _may_overflow(a: Matrix, b: Matrix, format: Float) -> bool:
    sizes = _like(a, np.abs(a.data)) @ _largest(b, 1), np.abs(a.data), np.abs(b.data)
    return any(each.max(initial=0) > 2.0**format.bias for each in sizes)


def _underflow(a: Matrix, b: Matrix, format: Float) -> tuple[int, int] | None:
    """An entry of the product that underflow would spoil."""
    normal, rounding = 2.0 ** (1 - format.bias), 2.0**-format.precision
    # A product or a sum of this size loses no more to underflow than to rounding.
    floor = normal if format.subnormals else normal / rounding

    def losses(matrix: Matrix) -> Matrix:
        """What each value loses, as the size whose rounding would lose as much."""
        is_tiny, lost = np.abs(matrix.data) < normal, np.zeros(matrix.nnz)
        tiny = matrix.data[is_tiny]
        lost[is_tiny] = np.abs(format.decode(format.encode(tiny)) - tiny) / rounding
        return _like(matrix, lost)

    a_sizes, b_sizes = (_like(x, np.abs(x.data)) for x in (a, b))
    least = np.full(b.shape[0], np.inf)
    np.minimum.at(least, row_of_each(b)[b.data != 0], b_sizes.data[b.data != 0])
    factors, others = a_sizes.data[a.data != 0], least[a.indices[a.data != 0]]
    is_risky = (factors * others < floor) | (np.minimum(factors, others) < normal)
    if not len(rows := np.unique(row_of_each(a)[a.data != 0][is_risky])):
        return None
    a, a_sizes = a[rows], a_sizes[rows]
    lost = floor * (a_sizes.sign() @ b_sizes.sign()) + losses(a) @ b_sizes + a_sizes @ losses(b)
    excess = (lost / _TOLERANCE - a_sizes @ b_sizes).tocoo()
    spoilt = np.flatnonzero(excess.data > 0)
    return (int(rows[excess.row[spoilt[0]]]), int(excess.col[spoilt[0]])) if len(spoilt) else None
