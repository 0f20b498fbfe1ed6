"""A mesh of triangles, and every check of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import Delaunay

from tailrace.cores.errors import InputError

Array: TypeAlias = NDArray[np.float64]
Locate: TypeAlias = Callable[[int], str]

MOST_TRIANGLES = MOST_NODES = 1 << 26
EARTH_RADIUS = 6.3675e6  # metres, as in TsunAWI


@dataclass(frozen=True)
class Mesh:
    """`points` are [nodes, 2], and `triangles` count them from 0. `depth` is positive below the sea.

    `locate` names a triangle as its source does.
    """

    points: Array
    triangles: NDArray[np.int64]
    depth: Array | None
    locate: Locate

    @classmethod
    def of(
        cls,
        points: ArrayLike,
        triangles: ArrayLike,
        depth: Array | None = None,
        locate: Locate = "triangle {}".format,
    ) -> "Mesh":
        places, corners = (
            _table(points, 2, "points", MOST_NODES),
            _table(triangles, 3, "triangles", MOST_TRIANGLES),
        )
        for node in np.flatnonzero(~np.isfinite(places).all(axis=1))[:1]:
            raise InputError(f"point {node} is at {places[node].tolist()}; it must be finite")
        for at, corner in np.argwhere(
            ~((corners >= 0) & (corners < len(places)) & (corners == np.rint(corners)))
        )[:1]:
            raise InputError(
                f"{locate(at)} has the node {corners[at, corner]:g}, but they are 0 to {len(places) - 1}"
            )
        return cls(places, corners.astype(np.int64), depth, locate)

    def field(self, values: ArrayLike, name: str) -> Array:
        """Those values, if there is a finite one for each node."""
        array = np.asarray(values)
        if array.dtype.kind not in "biuf" or array.squeeze().shape != (len(self.points),):
            raise InputError(
                f"{name} must be a real number for each of the {len(self.points):,} nodes, "
                f"not {array.dtype} of the shape {array.shape}"
            )
        for node in np.flatnonzero(~np.isfinite(array))[:1]:
            raise InputError(f"value {node} of {name} is {array.flat[node]}; it must be finite")
        return array.astype(np.float64).ravel()

    def coefficients(self, *, spherical: bool) -> Array:
        """[triangles, 2, 2]: each component's share of the rise from the first corner to each other."""
        corners = self.points[self.triangles]
        x, y = np.moveaxis(corners[:, 1:] - corners[:, :1], 2, 0)
        if spherical:
            for at, corner in np.argwhere((np.abs(corners) > (720, 90)).any(axis=2))[:1]:
                raise InputError(
                    f"{self.locate(at)} has a corner at {corners[at, corner].tolist()}, which is no "
                    "longitude and latitude in degrees; leave out spherical"
                )
            x = np.radians(x - 360 * np.rint(x / 360)) * np.cos(np.radians(corners[..., 1])).mean(
                axis=1, keepdims=True
            )
            x, y = EARTH_RADIUS * x, EARTH_RADIUS * np.radians(y)
        terms = x * y[:, ::-1]
        area = terms[:, 0] - terms[:, 1]  # twice the signed one
        for at in np.flatnonzero(~(np.abs(area) > 2.0**-48 * np.abs(terms).sum(axis=1)))[:1]:
            raise InputError(
                f"{self.locate(at)} is degenerate: its corners {corners[at].tolist()} lie on a line"
            )
        return np.asarray(
            np.stack([y[:, ::-1] * (1, -1), x[:, ::-1] * (-1, 1)], axis=1) / area[:, None, None]
        )


def example(nodes: int = 600) -> Mesh:
    """A square basin with a shoal, on random nodes. It has about twice as many triangles."""
    points = np.random.default_rng(0).uniform(0, 1e4, (nodes, 2))
    depth = 10 + 0.004 * points[:, 0] - 45 * np.exp(-(((points - (6000, 5000)) / 1500) ** 2).sum(axis=1))
    return Mesh.of(points, Delaunay(points).simplices, depth)


def _table(values: Any, width: int, name: str, most: int) -> Array:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length") from None
    if array.dtype.kind not in "iuf" or array.shape[1:] != (width,) or not 0 < len(array) <= most:
        raise InputError(
            f"{name} must be 1 to {most:,} rows of {width} numbers, "
            f"not {array.dtype} of the shape {array.shape}"
        )
    return array.astype(np.float64)
