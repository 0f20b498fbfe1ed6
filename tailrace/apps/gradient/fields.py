"""Which field is meant: a file's, or one of the mesh's own."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tailrace.apps.gradient.files import read_mesh
from tailrace.cores.errors import InputError
from tailrace.designs.gradient.geometry import shortest_edges
from tailrace.designs.gradient.mesh import DEPTH, Array, Mesh
from tailrace.files.names import find
from tailrace.files.values import Items, read_values

_MESHES = (".vtu", ".vtk", ".msh", ".xdmf", ".14", ".grd", ".gr3")


def choose_field(mesh: Mesh, source: object, wanted: str | None) -> tuple[str, Array]:
    """The field's name and values. `wanted` is a file, or else the name of some of the mesh's data."""
    if wanted is None:
        return own_field(mesh, source)
    if not (path := Path(wanted)).is_file() and (name := find(wanted, mesh.data)):
        return name, mesh.field(mesh.data[name], f"{name} in {source}")
    if not path.suffix and not path.exists():
        raise InputError(
            f"{wanted} is no file, and the data of {source} is: {', '.join(mesh.data) or 'none'}"
        )
    nodes = Items(
        noun="node",
        count=len(mesh.points),
        numbers=mesh.numbers,
        places=mesh.points,
        reach=shortest_edges(mesh) / 4,
    )
    if path.suffix.lower() not in _MESHES:
        return path.name, read_values(path, nodes, "value|values|field")
    if len((other := read_mesh(path)).points) != nodes.count:
        raise InputError(f"{path} has {len(other.points):,} nodes, but {source} has {nodes.count:,}")
    return path.name, own_field(other, path)[1][nodes.rows_at(other.points, path)]


def own_field(mesh: Mesh, source: object) -> tuple[str, Array]:
    """The data that is called the depth; or else the only data; or else minus z."""
    names = [name for name in mesh.data if name.lower() in DEPTH] or list(mesh.data)
    if len(names) > 1:
        raise InputError(f"{source} has the data {', '.join(names[:20])}; choose one with --field NAME")
    if names:
        name = "depth" if names[0].lower() in DEPTH else names[0]
        return name, mesh.field(mesh.data[names[0]], f"{names[0]} in {source}")
    return "depth", depth(mesh, source, "give a field with --field")


def wet_nodes(mesh: Mesh, source: object, name: str, field: Array) -> NDArray[np.bool_]:
    """A mask of the nodes under water: depth plus field is positive, or the field if it is the depth."""
    below = depth(mesh, source, "leave out --dry")
    return (below if name.lower() in DEPTH else below + field) > 0


def depth(mesh: Mesh, source: object, remedy: str) -> Array:
    if mesh.depth is None:
        raise InputError(f"{source} has no depth; {remedy}")
    return mesh.field(mesh.depth, f"the depth of {source}")
