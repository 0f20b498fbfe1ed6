"""The factored architecture: Y depends only on u2, u4 and λ, so one sweep serves all tuples that share them.

It is all in integers. An orbital, a density and Y have 31 bits after the point, and a running sum has 63.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[Any]

PLACES = 31
LIFT = 16
"""Bits by which a step may shift its gain to the left, where the orbitals are small."""
SUM_PLACES = 44
"""Of a result."""


def density(a: Any, b: Any) -> Any:
    """The product of two orbitals, rounded."""
    return ((a.astype(np.int64) * b >> PLACES - 1) + 1 >> 1).astype(np.int32)


def sweep(u2: Integers, u4: Integers, table: Integers, y: Integers, earlier: Integers, adds: bool) -> None:
    """One part of Y, by cumulative Simpson sums at the even and the odd points, and perhaps the earlier part.

    The powers of r span far more than a word, so the sums are shifted to suit each point. What rounding takes
    from one point of Y goes to the next. Against a smooth density, those errors then all but cancel.
    """
    b0 = b1 = b2 = np.int32(0)
    older = old = np.int64(0)
    rest = np.uint8(0)
    for k in range(len(table)):
        w0, w1, w2, w3, outer, shifts = table[k].astype(np.int64)
        b3 = density(u2[k], u4[k])
        gain = (w0 * b0 + w1 * b1) + (w2 * b2 + w3 * b3) >> (shifts & 31)
        total = (older >> (shifts >> 8 & 63)) + np.where(shifts >> 16 & 1, gain << LIFT, gain)
        exact = (outer * (total + (1 << PLACES - 1) >> PLACES) >> PLACES - 8) + rest
        y[k] = (exact >> 8).astype(np.int32) + (earlier[k] if adds else 0)
        b0, b1, b2, older, old, rest = b1, b2, b3, old, total, exact.astype(np.uint8)


def slater(
    u: Integers, tables: Integers, inner: Integers, outer: Integers, offsets: Integers, points: int
) -> Integers:
    """For the outward and the inward sweep, `u` has the orbitals, a point ahead of the `tables`' records.

    Each row of `inner` is i2, i4 and the number of a table, and makes a Y. Each row of `outer` is i1, i3 and
    the number of a Y, and gives an integral for each Y at its `offsets` from that one.
    """
    directions, _, width = u.shape
    assert len(tables) == directions > 0 and tables.shape[2] == width - 1 and len(offsets) == len(outer)
    y = np.empty((directions, len(inner), width), np.int32)
    for d in range(directions):  # each sweep is stored backwards, which is the order of the next
        for row, (i2, i4, order) in enumerate(inner):
            sweep(u[d, i2], u[d, i4], tables[d, order], y[d, row, ::-1], y[max(d - 1, 0), row], d > 0)

    u, y = u[0, :, :-1][:, :points], y[-1, :, 1:][:, :points]
    results = np.empty((len(outer), offsets.shape[1]), np.int64)
    for t, ((i1, i3, first), (*rows,)) in enumerate(zip(outer, offsets, strict=True)):
        u1, u3, ys = u[i1], u[i3], [y[first + row] for row in rows]
        both = density(u1, u3).astype(np.int64)
        for column, own in enumerate(ys):
            results[t, column] = np.sum(both * own >> 2 * PLACES - SUM_PLACES)
    return results
