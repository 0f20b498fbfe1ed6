"""The shape of a mesh's triangles, in a plane or on a sphere."""

import numpy as np

from tailrace import InputError
from tailrace.designs.gradient.mesh import Array, Mesh

EARTH_RADIUS = 6.3675e6  # metres, as in TsunAWI

_NOISE = 2.0**-48  # of binary64's rounding, relative


def coefficients(mesh: Mesh, *, spherical: bool | None) -> Array:
    """[triangles, 2, 2]: each component's share of the rise from the first corner to each other.

    With `spherical` None the mesh is planar, unless it wraps around a globe, which is refused.
    """
    if spherical is None and (at := seam(mesh)) is not None:
        raise InputError(
            f"{mesh.locate(at)} has the corners {mesh.points[mesh.triangles[at]].tolist()}, so it seems to "
            "cross the seam of a map in degrees; give --spherical, or --planar if these are lengths"
        )
    corners = _in_tangent_planes(mesh) if spherical else mesh.points[mesh.triangles]
    x, y = np.moveaxis(corners[:, 1:] - corners[:, :1], 2, 0)
    terms = x * y[:, ::-1]
    area = terms[:, 0] - terms[:, 1]  # twice the signed one
    noise = _NOISE * (EARTH_RADIUS * np.hypot(x, y) if spherical else np.abs(terms)).sum(axis=1)
    for at in np.flatnonzero(~(np.abs(area) > noise))[:1].tolist():
        raise InputError(
            f"{mesh.locate(at)} is degenerate: its corners {mesh.points[mesh.triangles[at]].tolist()} "
            "lie on a line"
        )
    return np.asarray(np.stack([y[:, ::-1] * (1, -1), x[:, ::-1] * (-1, 1)], axis=1) / area[:, None, None])


def seam(mesh: Mesh) -> int | None:
    """A triangle that shows the points to be longitudes and latitudes, by reaching across the map.

    It spans nearly 360 degrees, or over 180 and folds back over a neighbour.
    """
    if (np.abs(mesh.points) > (720, 90)).any():
        return None
    spans = np.ptp(mesh.points[mesh.triangles, 0], axis=1)
    if not (is_wide := (spans > 180) & (spans < 360)).any():
        return None
    near = np.flatnonzero(np.isin(mesh.triangles, mesh.triangles[is_wide]).any(axis=1))
    triangles = mesh.triangles[near]
    u, v = np.moveaxis(mesh.points[triangles[:, 1:]] - mesh.points[triangles[:, :1]], 1, 0)
    turned = np.where((u[:, 0] * v[:, 1] < u[:, 1] * v[:, 0])[:, None], triangles[:, ::-1], triangles)
    # Anticlockwise neighbours take their common edge in opposite directions, unless they overlap.
    edges = turned * len(mesh.points) + np.roll(turned, 1, axis=1)
    _, which, counts = np.unique(edges.ravel(), return_inverse=True, return_counts=True)
    is_folded = (counts[which] > 1).reshape(-1, 3).any(axis=1)
    return next(iter(near[is_wide[near] & (is_folded | (spans[near] > 340))].tolist()), None)


def shortest_edges(mesh: Mesh) -> Array:
    """The length of the shortest edge at each node; infinite at a node of no triangle."""
    others, shortest = np.roll(mesh.triangles, 1, axis=1), np.full(len(mesh.points), np.inf)
    lengths = np.linalg.norm(mesh.points[mesh.triangles] - mesh.points[others], axis=2)
    for ends in mesh.triangles, others:
        np.minimum.at(shortest, ends, lengths)
    return shortest


def _in_tangent_planes(mesh: Mesh) -> Array:
    """[triangles, 3, 2]: each corner, in metres east and north of its triangle's centre."""
    degrees = mesh.points[mesh.triangles]
    for at, corner in np.argwhere((np.abs(degrees) > (720, 90)).any(axis=2))[:1]:
        raise InputError(
            f"{mesh.locate(at)} has a corner at {degrees[at, corner].tolist()}, which is no "
            "longitude and latitude in degrees; leave out spherical"
        )
    longitude, latitude = np.radians(degrees[..., 0] - degrees[:, :1, 0]), np.radians(degrees[..., 1])
    equatorial = np.cos(latitude) * np.exp(1j * longitude)
    centre = equatorial.sum(axis=1, keepdims=True)
    tilt = np.arctan2(np.sin(latitude).sum(axis=1, keepdims=True), np.abs(centre))
    turned = equatorial * np.exp(-1j * np.angle(centre))
    north = np.sin(latitude) * np.cos(tilt) - turned.real * np.sin(tilt)
    return np.asarray(EARTH_RADIUS * np.stack([turned.imag, north], axis=2))
