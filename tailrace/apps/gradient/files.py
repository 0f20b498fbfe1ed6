"""Meshes and fields from a user's files, and gradients into them."""

import io
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np

from tailrace.apps.gradient.mesh import MOST_NODES, MOST_TRIANGLES, Array, Mesh, example
from tailrace.arrays import read_arrays
from tailrace.columns import Rows, read_columns
from tailrace.cores.errors import InputError
from tailrace.files import Content, reading
from tailrace.records import Records, open_records
from tailrace.results import array_file

MOST_BYTES = 1 << 32
"""Of a file for meshio, which reads it whole."""
_TITLE_LINES = 100
_FOLDER = ("nod2d.out", "elem2d.out")


def read_mesh(path: Path | None) -> Mesh:
    """From a TsunAWI or FESOM folder, an ADCIRC grid, or what meshio reads; or else the example."""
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
    return _by_meshio(path)


def read_field(path: Path, mesh: Mesh) -> Array:
    """From .npy, an .npz of one array, or a column of text."""
    if path.suffix.lower() not in (".npy", ".npz"):
        with reading(path):
            return mesh.field(read_columns(path, ["field|value|z"], MOST_NODES), str(path))
    values = read_arrays(path, 8 * MOST_NODES + 4096, "write it with np.save")
    if isinstance(values, dict):
        if len(values) != 1:
            raise InputError(f"{path} holds {len(values)} arrays; save the field alone, with np.save")
        (values,) = values.values()
    return mesh.field(values, str(path))


def to_file(mesh: Mesh, field: Array, gradient: Array, path: Path) -> Content:
    """As .vtu if that is the path's suffix, with the mesh and the field, or else as one array."""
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
        has_ids = len(node_file.peek()) > 3
        table, lines = node_file.rows(count, 3 + has_ids, "nodes")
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
    nodes = Rows(table[:, :3] if has_ids else np.c_[1 : count + 1, table[:, :2]], lines)
    return _assemble(
        node_file, nodes, element_file, Rows(np.c_[1 : triangles + 1, elements.values], elements.lines), depth
    )


def _adcirc(path: Path) -> Mesh:
    """The lists of boundaries are not read."""
    with open_records(path) as records:
        records.text()  # the title, which may be empty or look like anything
        while len(records.peek()) < 2 and records.number < _TITLE_LINES and records.cells():
            pass
        triangles, count = records.counts("triangles", "nodes", most=MOST_NODES)
        nodes, (table, lines) = records.rows(count, 4, "nodes"), records.rows(triangles, 5, "triangles")
    for at in np.flatnonzero(table[:, 1] != 3)[:1]:
        raise records.error(
            f"element {table[at, 0]:g} has {table[at, 1]:g} nodes; only triangles are read", lines[at]
        )
    return _assemble(records, nodes, records, Rows(np.delete(table, 1, axis=1), lines), nodes.values[:, 3])


def _assemble(
    node_file: Records, nodes: Rows, element_file: Records, elements: Rows, depth: Array | None
) -> Mesh:
    """From rows of a node's number, x and y, and rows of an element's number and its nodes' numbers."""
    for records, rows, what in (node_file, nodes, "nodes"), (element_file, elements, "triangles"):
        if not len(_finite(records, rows)):
            raise records.error(f"the mesh has no {what}")
    order = np.argsort(nodes.values[:, 0], kind="stable")
    numbers, corners = nodes.values[order, 0], elements.values[:, 1:]
    for at in np.flatnonzero(np.diff(numbers) == 0)[:1]:
        raise node_file.error(f"node {numbers[at]:.0f} comes a second time", nodes.lines[order[at + 1]])

    def locate(at: int) -> str:
        return f"{element_file.path}, line {elements.lines[at]}: element {elements.values[at, 0]:.0f}"

    found = np.minimum(np.searchsorted(numbers, corners), len(numbers) - 1)
    for at, corner in np.argwhere(numbers[found] != corners)[:1]:
        raise InputError(
            f"{locate(at)} has the node {corners[at, corner]:.12g}, which is missing from {node_file.path}"
        )
    return Mesh.of(nodes.values[:, 1:3], order[found], depth, locate)


def _finite(records: Records, rows: Rows) -> Array:
    for at, column in np.argwhere(~np.isfinite(rows.values))[:1]:
        raise records.error(f"a number is {rows.values[at, column]}; it must be finite", rows.lines[at])
    return rows.values


def _by_meshio(path: Path) -> Mesh:
    """Lines and points are left out. The depth is the nodes' data of that name, or else minus their z."""
    import meshio  # slow to load

    said = io.StringIO()
    try:
        # Where no format fits, meshio prints why and exits. A damaged file raises whatever its parser meets.
        with redirect_stdout(said), redirect_stderr(said):
            read = meshio.read(path)
    except (Exception, SystemExit) as error:
        cause = said.getvalue() if isinstance(error, SystemExit) else str(error)
        raise InputError(
            f"meshio cannot read {path} ({' '.join(cause.split())[:200]}); it may be truncated, "
            "lack a node, or have the wrong suffix. An ADCIRC grid ends in .14 or .grd"
        ) from None
    if others := [block.type for block in read.cells if block.dim > 1 and block.type != "triangle"]:
        raise InputError(
            f"{path} has cells of the type {others[0]}; only triangles with three nodes are read"
        )
    if not (blocks := [block.data for block in read.cells if block.type == "triangle" and len(block.data)]):
        raise InputError(f"{path} has no triangles")
    triangles = np.concatenate(blocks)

    def locate(at: int) -> str:
        return f"{path}: triangle {at + 1}"

    for at, _ in np.argwhere((triangles < 0) | (triangles >= len(read.points)))[:1]:
        raise InputError(f"{locate(at)} has a node that is missing")
    named = {name.lower(): values for name, values in read.point_data.items()}
    heights = read.points[:, 2:].ravel()
    depth = named.get("depth", named.get("bathymetry", -heights if heights.any() else None))
    return Mesh.of(read.points[:, :2], triangles, depth, locate)
