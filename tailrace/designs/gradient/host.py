"""What the host does once for a mesh: it sorts the triangles, scales the numbers, and undoes both."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tailrace import Float
from tailrace.designs.gradient.geometry import coefficients
from tailrace.designs.gradient.levels import level
from tailrace.designs.gradient.mesh import Array, Mesh, example
from tailrace.designs.gradient.ordering import Order
from tailrace.kit import choice


class Sorted(NamedTuple):
    """A mesh's `triangles` in the device's order, and the power of two that each component was scaled by."""

    mesh: Mesh
    triangles: NDArray[np.int64]
    exponents: NDArray[np.int64]


def prepare(
    format: Float,
    points: ArrayLike | Mesh | None = None,
    triangles: ArrayLike | None = None,
    field: ArrayLike | None = None,
    *,
    wet: ArrayLike | None = None,
    spherical: bool | None = None,
    order: Order | str = Order.HILBERT.value,
    devices: int = 1,
) -> tuple[list[tuple[Any, ...]], Sorted]:
    """For a `field` [nodes] on `points` [nodes, 2] and `triangles` [n, 3].

    Each device gets a stretch of the sorted triangles. The gradient is zero where a corner is not `wet`.
    """
    if isinstance(points, Mesh):
        mesh = points
    else:
        is_given = points is not None or triangles is not None
        mesh = Mesh.of(np.asarray(points), np.asarray(triangles)) if is_given else example()
    values = mesh.field(np.asarray(mesh.depth if field is None else field), "the field")
    is_wet = None if wet is None else mesh.field(wet, "wet") != 0
    weights, levelled = coefficients(mesh, spherical=spherical), level(mesh, values, is_wet, format)
    exponents = np.frexp(np.abs(weights).max(axis=2))[1] - 1  # which bring the larger into [1, 2)
    nodes, ordered, corners = choice(Order, order).arrange(levelled.mesh)
    weights, values = np.ldexp(weights, -exponents[..., np.newaxis])[ordered], levelled.values[nodes]
    shares = zip(np.array_split(corners, devices), np.array_split(weights, devices), strict=True)
    arguments = [(*_used(values, own), own_weights) for own, own_weights in shares]
    return arguments, Sorted(mesh, ordered, exponents + levelled.exponents[:, np.newaxis])


def finish(results: Sequence[Array], context: Sorted) -> Array:
    """[triangles, 2], in the mesh's own order and units."""
    slopes = np.empty(context.exponents.shape)
    slopes[context.triangles] = np.concatenate(results)
    with np.errstate(over="ignore"):
        return context.mesh.checked(np.ldexp(slopes, context.exponents))


def _used(values: Array, corners: NDArray[np.int64]) -> tuple[Array, NDArray[np.uint32]]:
    """The values that those corners name, and the corners as places among them."""
    is_used = np.zeros(len(values), np.bool_)
    is_used[corners] = True
    return values[is_used], (np.cumsum(is_used) - 1).astype(np.uint32)[corners]
