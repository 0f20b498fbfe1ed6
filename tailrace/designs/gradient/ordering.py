"""Orders of a mesh's nodes that keep neighbours close together."""

import enum

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from tailrace.designs.gradient.mesh import Array, Mesh

Integers = NDArray[np.int64]
_CURVE_BITS = 24


class Order(enum.Enum):
    HILBERT = "hilbert"
    RCM = "rcm"
    FILE = "file"

    def nodes(self, mesh: Mesh) -> Integers:
        """The nodes, in this order."""
        count = len(mesh.points)
        if self is Order.HILBERT:
            return np.argsort(hilbert(mesh.points), kind="stable")
        if self is Order.FILE:
            return np.arange(count)
        ends = mesh.triangles.ravel(), np.roll(mesh.triangles, 1, axis=1).ravel()
        edges = sparse.csr_array((np.ones(len(ends[0]), np.float32), ends), shape=(count, count))
        return np.asarray(reverse_cuthill_mckee(edges + edges.T, symmetric_mode=True), np.int64)

    def arrange(self, mesh: Mesh) -> tuple[Integers, Integers, Integers]:
        """The nodes in this order, the triangles by their lowest node, and their renumbered corners."""
        nodes = self.nodes(mesh)
        corners = np.argsort(nodes)[mesh.triangles]
        triangles = np.argsort(corners.min(axis=1), kind="stable")
        return nodes, triangles, corners[triangles]


def hilbert(points: Array, bits: int = _CURVE_BITS) -> Integers:
    """How far each point lies along a Hilbert curve over their bounding square."""
    offsets = points - points.min(axis=0)
    x, y = (offsets / (offsets.max() or 1) * ((1 << bits) - 1) + 0.5).astype(np.int64).T
    distance = np.zeros(len(points), np.int64)
    for bit in reversed(range(bits)):
        is_right, is_up = x >> bit & 1, y >> bit & 1
        distance = 4 * distance + (3 * is_right ^ is_up)
        # The curve is mirrored in a diagonal of each lower quadrant.
        x, y = np.where(is_up, x, y ^ -is_right), np.where(is_up, y, x ^ -is_right)
    return distance
