"""The gradient of a piecewise linear field, in binary64."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

EARTH_RADIUS = 6.3675e6


def gradient(points: Array, triangles: NDArray[np.int64], field: Array, *, spherical: bool = False) -> Array:
    """[triangles, 2]: the slope that takes each triangle's first corner to the values at its other two."""
    corners = points[triangles]
    edges = corners[:, 1:] - corners[:, :1]
    if spherical:
        edges[..., 0] -= 360 * np.rint(edges[..., 0] / 360)
        edges[..., 0] *= np.cos(np.radians(corners[..., 1])).mean(axis=1, keepdims=True)
        edges = EARTH_RADIUS * np.radians(edges)
    rises = field[triangles[:, 1:]] - field[triangles[:, :1]]
    return np.asarray(np.linalg.solve(edges, rises[..., np.newaxis])[..., 0], np.float64)
