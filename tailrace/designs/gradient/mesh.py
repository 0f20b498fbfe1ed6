"""A mesh of triangles, and every check of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import Delaunay

from tailrace import InputError

Array: TypeAlias = NDArray[np.float64]
Locate: TypeAlias = Callable[[int], str]

MOST_TRIANGLES = MOST_NODES = 1 << 26
DEPTH = ("depth", "bathymetry")
"""The names of the data that is a mesh's depth."""


@dataclass(frozen=True)
class Mesh:
    """`points` are [nodes, 2], and `triangles` count them from 0. `depth` is positive below the sea.

    `locate` names a triangle as its source does. `data` are the source's values at the nodes, by name, and
    `numbers` are what it calls the nodes: None if it counts them, and NaN if they are unknown.
    """

    points: Array
    triangles: NDArray[np.int64]
    depth: Array | None
    locate: Locate
    data: Mapping[str, Array]
    numbers: Array | None = None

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
        return cls(places, corners.astype(np.int64), depth, locate, {})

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

    def check_last_corner(self) -> None:
        """For a file that ends in that node's number, with no line break to show that it is whole.

        A number that lost a digit names a node of other triangles, which have no edge in common with this.
        """
        others, (*ends, node) = self.triangles[:-1], self.triangles[-1]
        around = others[(others == node).any(axis=1)]
        numbers = np.arange(len(self.points)) if self.numbers is None else self.numbers
        could_be_longer = not 10 * numbers[node] > numbers.max()
        if could_be_longer and around.size and not np.isin(ends, around).any():
            raise InputError(
                f"{self.locate(len(others))} does not join its neighbours, and the file ends in it, so it "
                "looks truncated; if it is whole, end it with a line break"
            )

    def checked(self, gradient: Array) -> Array:
        for at, _ in np.argwhere(~np.isfinite(gradient))[:1]:
            raise InputError(f"{self.locate(at)} has a gradient that overflows binary64; scale the field")
        return gradient

    def with_data(self, data: Mapping[str, Array], *, heights: Array, numbers: Array | None) -> "Mesh":
        """Its depth is the data of that name, or else minus the heights if there are any."""
        if heights.any() and self._overlaps_itself():
            raise InputError(
                f"{self.locate(0)} is part of a surface that overlaps itself when seen along z, as a globe "
                "does; give each node's place on a map as x and y"
            )
        depths = (values for name, values in data.items() if name.lower() in DEPTH)
        return replace(
            self, depth=next(depths, -heights if heights.any() else None), data=data, numbers=numbers
        )

    def _overlaps_itself(self) -> bool:
        """Whether the triangles cover more than their bounding box, other than across a map's seam."""
        width, height = np.ptp(self.points, axis=0)

        def is_larger(triangles: NDArray[np.int64]) -> bool:
            (ux, uy), (vx, vy) = np.moveaxis(
                self.points[triangles[:, 1:]] - self.points[triangles[:, :1]], 0, 2
            )
            return bool(np.abs(ux * vy - uy * vx).sum() / 2 > 1.01 * width * height)

        is_map = 180 < width <= 360 and np.abs(self.points[:, 1]).max() <= 90
        # Gmsh 2 repeats a triangle for each group that it is in.
        return not is_map and is_larger(self.triangles) and is_larger(np.unique(self.triangles, axis=0))


def find_nodes(numbers: Array, wanted: Array, locate_node: Locate, locate_row: Locate) -> NDArray[np.int64]:
    """Where in `numbers` each of [rows, n] is."""
    for at in np.flatnonzero(~(np.abs(numbers) < 2**53) | (numbers != np.rint(numbers)))[:1]:
        raise InputError(f"{locate_node(at)}: {numbers[at]:g} is no node's number; it must be whole")
    order = np.argsort(numbers, kind="stable")
    ordered = numbers[order]
    for at in order[1:][np.diff(ordered) == 0][:1]:
        raise InputError(f"{locate_node(at)}: node {numbers[at]:.0f} comes a second time")
    found = np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)
    for at, column in np.argwhere(ordered[found] != wanted)[:1]:
        raise InputError(f"{locate_row(at)} has the node {wanted[at, column]:.15g}, which is missing")
    return order[found]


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
