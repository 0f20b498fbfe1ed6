"""A field as a narrow format can hold it.

A gradient comes from differences, which rounding destroys where the values are large and close. So before
it rounds, the host takes out an offset and a power of two, which together are a *level*. Nearly always one
level serves the whole mesh. A triangle that would lose too much gets another, and its own copies of the
nodes that it shares with triangles of other levels.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tailrace import Float
from tailrace.designs.gradient.mesh import Array, Mesh

_KEPT = 0.4
"""The least share of the format's precision that is left of a triangle's largest difference."""
_BINARY64_BITS = 53
_MOST_BIAS = 500  # which keeps the host's own arithmetic within binary64


@dataclass(frozen=True)
class Levelled:
    """The gradient of `values` on `mesh`, times 2 to each triangle's exponent, is that of the field.

    The triangles are the same, and in the same order. A dry node's value is NaN.
    """

    mesh: Mesh
    values: Array
    exponents: NDArray[np.int64]


def level(mesh: Mesh, field: Array, wet: NDArray[np.bool_] | None, format: Float) -> Levelled:
    values = field if wet is None else np.where(wet, field, np.nan)
    values = values - _common_offset(values)
    peak, bias = np.nanmax(np.abs(values), initial=0), min(format.bias, _MOST_BIAS)
    # Values stay below 2^top, so no sum of the kernel overflows. Those within `span` bits of that are whole.
    top, span = bias - 3, max(1, 2 * bias - 4 - format.precision)

    corners = values[mesh.triangles]
    offsets = _own_offsets(corners, format)
    sizes, highest = np.abs(corners - offsets[:, np.newaxis]).max(axis=1), int(np.frexp(peak)[1])
    drops = np.where(sizes > 0, np.maximum(highest - np.frexp(sizes)[1], 0) // span * span, 0)
    exponents = (highest - top - drops).astype(np.int64)
    is_own = (offsets != 0) | (drops != 0)
    if not is_own.any():
        return Levelled(mesh, np.ldexp(values, top - highest), exponents)

    is_shared = np.bincount(mesh.triangles[~is_own].ravel(), minlength=len(values)) > 0
    shared = np.flatnonzero(is_shared)
    own = np.broadcast_arrays(mesh.triangles[is_own], offsets[is_own, None], exponents[is_own, None])
    copies, which = np.unique(np.stack(own, axis=2).reshape(-1, 3), axis=0, return_inverse=True)
    nodes = np.r_[shared, copies[:, 0].astype(np.int64)]
    scaled = np.ldexp(
        values[nodes] - np.r_[np.zeros(len(shared)), copies[:, 1]],
        -np.r_[np.full(len(shared), highest - top), copies[:, 2].astype(np.int64)],
    )
    triangles = (np.cumsum(is_shared) - 1)[mesh.triangles]
    triangles[is_own] = len(shared) + which.reshape(-1, 3)
    order = np.argsort(nodes, kind="stable")  # a copy stays beside its node
    split = replace(Mesh.of(mesh.points[nodes[order]], np.argsort(order)[triangles]), locate=mesh.locate)
    return Levelled(split, scaled[order], exponents)


def _common_offset(values: Array) -> float:
    """The value nearest zero, if all are within a factor of 2 of it. Taking it out is then exact."""
    if not (known := values[~np.isnan(values)]).size:
        return 0.0
    nearest, furthest = sorted([float(known.min()), float(known.max())], key=abs)
    return nearest if abs(furthest - nearest) <= abs(nearest) else 0.0


def _own_offsets(corners: Array, format: Float) -> Array:
    """An offset for each triangle: the fewest leading bits of its first value that keep its differences."""
    offsets, bits = np.zeros(len(corners)), max(1, round((1 - _KEPT) * format.precision))
    if format.precision >= _BINARY64_BITS:
        return offsets
    with np.errstate(over="ignore"):
        spreads = np.ptp(corners, axis=1)
    at = np.flatnonzero(spreads > 0)
    while (at := at[spreads[at] < np.ldexp(np.abs(corners[at, 0] - offsets[at]), -bits)]).size:
        significands, exponents = np.frexp(corners[at, 0] - offsets[at])
        offsets[at] += np.ldexp(np.trunc(np.ldexp(significands, bits)), exponents - bits)
    return offsets
