"""Meshes from a user's files, and gradients into them."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from tailrace.apps.gradient.gmsh import is_gmsh, read_gmsh
from tailrace.apps.gradient.other_formats import read_by_meshio
from tailrace.cores.errors import InputError
from tailrace.designs.gradient.mesh import MOST_NODES, MOST_TRIANGLES, Array, Mesh, example, find_nodes
from tailrace.files import Content, reading
from tailrace.files.columns import Rows
from tailrace.files.records import Records, open_records
from tailrace.files.results import array_file

MOST_BYTES = 1 << 32
"""The largest file that is read into memory at once."""
_TITLE_LINES = 100
_FOLDER = ("nod2d.out", "elem2d.out")


def read_mesh(path: Path | None) -> Mesh:
    """Reads a TsunAWI or FESOM folder, an ADCIRC grid, a .msh or a meshio file. None gives the example."""
    if path is None:
        return example()
    with reading(path):
        is_large = path.stat().st_size > MOST_BYTES
        if path.is_dir() or path.name.lower() in _FOLDER:
            return _from_folder(path if path.is_dir() else path.parent)
    if path.suffix.lower() in (".14", ".grd", ".gr3"):
        return _adcirc(path)
    if is_large:
        raise InputError(f"{path} is larger than the limit of {MOST_BYTES >> 30} GiB")
    with reading(path):
        if path.suffix.lower() == ".msh" and is_gmsh(path):
            return read_gmsh(path)
        return read_by_meshio(path)


def to_file(mesh: Mesh, field: Array, gradient: Array, path: Path) -> Content:
    """The content of the output file: mesh, field and gradient for .vtu, or else the gradient alone."""
    if path.suffix.lower() != ".vtu":
        return array_file(path, {"gradient": gradient})
    import meshio  # slow to load

    points, vectors = (np.pad(array, [(0, 0), (0, 1)]) for array in (mesh.points, gradient))
    grid = meshio.Mesh(points, [("triangle", mesh.triangles)], {"field": field}, {"gradient": [vectors]})
    with tempfile.TemporaryDirectory(prefix="tailrace-") as folder:
        grid.write(draft := Path(folder, "gradient.vtu"))
        return draft.read_bytes()


def _from_folder(folder: Path) -> Mesh:
    files = {path.name.lower(): path for path in folder.iterdir()}
    if missing := [name for name in _FOLDER if name not in files]:
        if "fort.14" in files:
            return _adcirc(files["fort.14"])
        raise InputError(
            f"{folder} has no {missing[0]}; a mesh's folder has {' and '.join(_FOLDER)}, or fort.14"
        )
    with open_records(files["nod2d.out"]) as node_file:
        (count,) = node_file.counts("nodes", most=MOST_NODES)
        table, lines = node_file.rows(count, 3 + (len(node_file.peek()) > 3), "nodes")
        node_file.check_end(count, "nodes")
    with open_records(files["elem2d.out"]) as element_file:
        (triangles,) = element_file.counts("triangles", most=MOST_TRIANGLES)
        elements = element_file.rows(triangles, 3, "triangles")
        element_file.check_end(triangles, "triangles")

    depth = None
    if path := files.get("nodhn.out") or files.get("aux3d.out"):
        with open_records(path) as records:
            if is_fesom := path.name.lower() == "aux3d.out":
                records.values(records.counts("levels", most=MOST_NODES)[0], "levels")
            values, places = records.values(count, "depths")
            records.check_end(count, "depths")
        depth = _finite(records, Rows(values[:, np.newaxis], places))[:, 0] * (-1 if is_fesom else 1)
    nodes = Rows(
        table[:, :3] if _has_numbers(node_file, table) else np.c_[1 : count + 1, table[:, :2]], lines
    )
    numbered = Rows(np.c_[1 : triangles + 1, elements.values], elements.lines)
    return _assemble(node_file, nodes, element_file, numbered, depth)


def _has_numbers(records: Records, table: Array) -> bool:
    """Whether the rows of nod2d.out begin with the node's number. Three columns may be x, y and a flag."""
    if table.shape[1] > 3:
        return True
    is_counted = np.array_equal(np.sort(table[:, 0]), np.arange(1, len(table) + 1))
    if is_counted and len(table) and np.isin(table[:, 2], range(10)).all():
        raise InputError(f"{records.path} may hold `number x y` or `x y flag`; write `number x y flag`")
    return is_counted


def _adcirc(path: Path) -> Mesh:
    """The lists of boundaries are not read."""
    with open_records(path) as records:
        records.text()  # the title, which may be empty or look like anything
        while len(records.peek()) < 2 and records.number < _TITLE_LINES and records.cells():
            pass
        triangles, count = records.counts("triangles", "nodes", most=MOST_NODES)
        nodes, (table, lines) = records.rows(count, 4, "nodes"), records.rows(triangles, 5, "triangles")
        if len(records.peek()) > 3:  # the boundaries begin with one count
            records.check_end(triangles, "triangles")
    for at in np.flatnonzero(table[:, 1] != 3)[:1]:
        raise records.error(
            f"element {table[at, 0]:g} has {table[at, 1]:g} nodes; only triangles are read", lines[at]
        )
    return _assemble(records, nodes, records, Rows(np.delete(table, 1, axis=1), lines), nodes.values[:, 3])


def _assemble(
    node_file: Records, nodes: Rows, element_file: Records, elements: Rows, depth: Array | None
) -> Mesh:
    """Builds a mesh from rows of (node number, x, y) and rows of (element number, its nodes' numbers)."""
    for records, rows, what in (node_file, nodes, "nodes"), (element_file, elements, "triangles"):
        if not len(_finite(records, rows)):
            raise records.error(f"the mesh has no {what}")

    def locate(at: int) -> str:
        return f"{element_file.path}, line {elements.lines[at]}: element {elements.values[at, 0]:.0f}"

    numbers = nodes.values[:, 0]
    corners = find_nodes(
        numbers, elements.values[:, 1:], lambda at: f"{node_file.path}, line {nodes.lines[at]}", locate
    )
    mesh = replace(Mesh.of(nodes.values[:, 1:3], corners, depth, locate), numbers=numbers)
    if not element_file.is_ended and element_file.number == elements.lines[-1]:
        mesh.check_last_corner()
    return mesh


def _finite(records: Records, rows: Rows) -> Array:
    for at, column in np.argwhere(~np.isfinite(rows.values))[:1]:
        raise records.error(f"a number is {rows.values[at, column]}; it must be finite", rows.lines[at])
    return rows.values
