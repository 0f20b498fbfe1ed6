"""The gradient of a piecewise linear field, in binary64."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

EARTH_RADIUS = 6.3675e6


def gradient(points: Array, triangles: NDArray[np.int64], field: Array, *, spherical: bool = False) -> Array:
    """[triangles, 2]: the slope that takes each triangle's first corner to the values at its other two.

    On the sphere it is east and north, in the plane that touches the sphere above the triangle's centroid.
    """
    corners = _on_tangent_planes(points, triangles) if spherical else points[triangles]
    edges = corners[:, 1:] - corners[:, :1]
    rises = field[triangles[:, 1:]] - field[triangles[:, :1]]
    return np.asarray(np.linalg.solve(edges, rises[..., np.newaxis])[..., 0], np.float64)


def _on_tangent_planes(degrees: Array, triangles: NDArray[np.int64]) -> Array:
    lon, lat = np.radians(degrees).T
    corners = np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)][triangles]
    up = corners.sum(axis=1)
    up /= np.linalg.norm(up, axis=1, keepdims=True)
    meridian = np.arctan2(up[:, 1], up[:, 0])
    east = np.c_[-np.sin(meridian), np.cos(meridian), np.zeros(len(up))]
    return np.asarray(EARTH_RADIUS * corners @ np.stack([east, np.cross(up, east)], axis=2))
