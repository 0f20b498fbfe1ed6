"""Gmsh's .msh files, versions 2, 4.0 and 4.1, as text or binary. Everything goes by the nodes' tags.

meshio drops the tags of a node's data, makes an array as long as the largest tag, and takes a cut file for
whole. The layouts are those of the Gmsh reference manual, "MSH file format" and "Legacy formats".
"""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.designs.gradient.mesh import Array, Mesh, find_nodes

_INT, _REAL = "i4", "f8"
_TRIANGLE = 2
# The number of nodes of a point, of a line of each order up to 5, and of a triangle, by Gmsh's type.
_NODES = {15: 1, 1: 2, 8: 3, 26: 4, 27: 5, 28: 6, _TRIANGLE: 3}
_OPENING = re.compile(rb"\$(\w+)[ \t]*\r?\n")
_LINE = re.compile(rb"\s*([^\n]*)\n")


def is_gmsh(path: Path) -> bool:
    """ANSYS has the same suffix."""
    with path.open("rb") as file:
        return b"$MeshFormat" in file.read(1 << 16)


def read_gmsh(path: Path) -> Mesh:
    """Points and lines are left out. Data that lacks a node is NaN there."""
    sections = defaultdict(list)
    for section in _sections(path):
        sections[section.name].append(section)
    for name in "MeshFormat", "Nodes", "Elements":
        if not sections[name]:
            raise InputError(f"{path} has no section ${name}; it may be truncated")
        if len({section.body for section in sections[name]}) > 1:
            raise InputError(f"{path} has several different sections ${name}; save one mesh")
    version, size, byte_order = _format(sections["MeshFormat"][0])
    for section in (section for each in sections.values() for section in each):
        section.byte_order = byte_order
    nodes = _nodes(sections["Nodes"][0], version, size)
    elements = _triangles(sections["Elements"][0], version, size)
    if not len(elements) or not len(nodes):
        raise InputError(f"{path} has no {'triangles' if len(nodes) else 'nodes'}")

    def locate(at: int) -> str:
        return f"{path}: element {elements[at, 0]:.0f}"

    tags = nodes[:, 0]
    triangles = find_nodes(tags, elements[:, 1:], lambda _: str(path), locate)
    data = _data(sections["NodeData"], tags)
    return Mesh.of(nodes[:, 1:3], triangles, locate=locate).with_data(data, heights=nodes[:, 3], numbers=tags)


class _Section:
    """A section of a .msh file: lines of text, then numbers, which are binary if `byte_order` is set."""

    def __init__(self, path: Path, name: str, body: bytes) -> None:
        self.path, self.name, self.body = path, name, body
        self.byte_order = ""
        self._at = 0
        self._numbers: Array | None = None

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}, ${self.name}: {message}")

    def line(self) -> str:
        if not (match := _LINE.match(self.body, self._at)):
            raise self.error("it ends too early")
        self._at = match.end()
        return match[1].decode(errors="replace").strip()

    def count(self) -> int:
        """Reads a count that stands on a line of its own."""
        if not re.fullmatch(r"[0-9]{1,18}", text := self.line()):
            raise self.error(f"`{text[:40]}` is not a count")
        return int(text)

    def integers(self, *types: str) -> list[int]:
        values = self.rows(1, *types)[0]
        if not (np.isfinite(values) & (values == np.rint(values))).all():
            raise self.error(f"expected whole numbers, but found {values.tolist()}; a count may be wrong")
        return list(map(int, values))

    def rows(self, count: int, *types: str) -> Array:
        """[count, types]. The types are those of a binary file."""
        if not self.byte_order:
            return np.asarray(self._take(self.ahead(), count * len(types)).reshape(count, len(types)))
        record = np.dtype([("", self.byte_order + type) for type in types])
        raw = self._take(np.frombuffer(self.body, np.uint8)[self._at :], count * record.itemsize).view(record)
        return np.column_stack([raw[name] for name in record.names or ()]).astype(np.float64)

    def ahead(self) -> Array:
        """The numbers of a text file that are still unread."""
        if self._numbers is None:
            try:
                with warnings.catch_warnings(action="error"):  # before 2.3, NumPy only warns
                    text = self.body[self._at :].strip()
                    self._numbers, self._at = np.fromstring(text, sep=" ") if text else np.zeros(0), 0
            except (ValueError, DeprecationWarning):
                raise self.error("something in it is not a number") from None
        return self._numbers[self._at :]

    def check_end(self) -> None:
        if self.body[self._at :].strip() if self.byte_order else self.ahead().size:
            raise self.error("it holds more than it counts")

    def _take(self, rest: NDArray[Any], count: int) -> NDArray[Any]:
        if not 0 <= count <= len(rest):
            raise self.error("it holds less than it counts")
        self._at += count
        return rest[:count]


def _sections(path: Path) -> Iterator[_Section]:
    content, at = path.read_bytes(), 0
    while opening := _OPENING.search(content, at):
        name, closing = opening[1].decode(), b"$End" + opening[1]
        if (end := content.find(closing, opening.end())) < 0:
            raise InputError(f"{path} ends inside its section ${name}; it is truncated")
        yield _Section(path, name, content[opening.end() : end])
        at = end + len(closing)
    if b"$" in content[at:]:
        raise InputError(f"{path} ends at the start of a section; it is truncated")


def _format(section: _Section) -> tuple[float, str, str]:
    """The version, the type of a count in version 4, and a binary file's byte order."""
    if not (match := re.fullmatch(r"(2(?:\.[0-2])?|4(?:\.[01])?)\s+([01])\s+([48])", text := section.line())):
        raise section.error(f"`{text[:40]}` is not the format 2.2, 4 or 4.1; save the mesh in one of them")
    byte_order = "" if match[2] == "0" else "<" if b"\n\1\0\0\0" in section.body else ">"
    return float(match[1]), f"u{match[3]}", byte_order


def _nodes(section: _Section, version: float, size: str) -> Array:
    """Rows of a tag, x, y and z."""
    blocks = [np.zeros((0, 4))]
    if version < 4:
        blocks.append(section.rows(section.count(), _INT, *[_REAL] * 3))
    else:
        for dimension, is_parametric, count in _blocks(section, version, size):
            reals = [_REAL] * (3 + dimension * bool(is_parametric))
            if version == 4:
                blocks.append(section.rows(count, _INT, *reals)[:, :4])
            else:
                blocks.append(np.hstack([section.rows(count, size), section.rows(count, *reals)[:, :3]]))
    section.check_end()
    return np.vstack(blocks)


def _triangles(section: _Section, version: float, size: str) -> Array:
    """Rows of an element's tag and its nodes' tags."""
    blocks = [np.zeros((0, 4))]
    for kind, rows in _elements_2(section) if version < 4 else _elements_4(section, version, size):
        if kind == _TRIANGLE:
            blocks.append(rows[:, [0, -3, -2, -1]])
    section.check_end()
    return np.vstack(blocks)


def _elements_2(section: _Section) -> Iterator[tuple[int, Array]]:
    """Runs of elements that have one type and one number of labels."""
    left = section.count()
    while left > 0:
        if section.byte_order:
            kind, count, labels = section.integers(_INT, _INT, _INT)
            width = _width(section, kind, labels)
        else:
            if len(ahead := section.ahead()) < 3:
                raise section.error("it holds less than it counts")
            kind, count = ahead[1], 1
            width = 2 + _width(section, kind, ahead[2])
            while 2 * count <= min(left, len(ahead) // width):
                if (ahead[count * width : 2 * count * width].reshape(-1, width)[:, 1:3] != ahead[1:3]).any():
                    break
                count *= 2
        yield kind, section.rows(count, *[_INT] * width)
        left -= count


def _elements_4(section: _Section, version: float, size: str) -> Iterator[tuple[int, Array]]:
    for _, kind, count in _blocks(section, version, size):
        yield kind, section.rows(count, *[_INT if version == 4 else size] * _width(section, kind))


def _blocks(section: _Section, version: float, size: str) -> Iterator[tuple[int, int, int]]:
    """The dimension, the type and the count of each entity's block in version 4."""
    blocks, left, *_ = section.integers(*[size] * (2 if version == 4 else 4))
    for _ in range(blocks):
        first, second, kind, count = section.integers(_INT, _INT, _INT, size)
        if not 0 <= (dimension := second if version == 4 else first) <= 3:
            raise section.error(f"a block has the dimension {dimension}; a count may be wrong")
        yield dimension, kind, count
        left -= count
    if left:
        raise section.error(f"it holds {'less' if left > 0 else 'more'} than it counts")


def _width(section: _Section, kind: int, labels: float = 0) -> int:
    """The number of values in an element's row: its tag, labels and nodes."""
    if kind not in _NODES:
        raise section.error(
            f"there are elements of the type {kind:g}; only triangles with three nodes are read"
        )
    if not 0 <= labels <= 1000:
        raise section.error(f"an element has {labels:g} labels; a count may be wrong")
    return 1 + int(labels) + _NODES[kind]


def _data(sections: list[_Section], tags: Array) -> dict[str, Array]:
    """Each scalar view by name, with its step if it has several. A step's partitions are joined."""
    views: dict[str, dict[int, list[Array]]] = defaultdict(lambda: defaultdict(list))
    for section in sections:
        names = [section.line().strip('"') for _ in range(section.count())]
        for _ in range(section.count()):
            section.line()  # the time
        if len(integers := [section.count() for _ in range(section.count())]) < 3:
            raise section.error("it lacks the numbers of its step, its components and its nodes")
        step, components, count = integers[:3]
        if components == 1:
            views[names[0] if names else "data"][step].append(section.rows(count, _INT, _REAL))
            section.check_end()
    return {
        f"{name}[{step}]" if len(steps) > 1 else name: _spread(np.vstack(parts), tags, sections[0], name)
        for name, steps in views.items()
        for step, parts in steps.items()
    }


def _spread(rows: Array, tags: Array, section: _Section, name: str) -> Array:
    """Puts rows of (tag, value) in the order of the nodes. Gmsh also lists nodes that it did not save."""
    rows = rows[np.isin(rows[:, 0], tags)]
    values, where = np.full(len(tags), np.nan), str(section.path)
    nodes = find_nodes(tags, rows[:, :1], lambda _: where, lambda _: f"{where}: the data {name}")[:, 0]
    values[nodes] = rows[:, 1]
    for at in np.flatnonzero((values[nodes] != rows[:, 1]) & ~np.isnan(rows[:, 1]))[:1]:
        raise section.error(f"the data {name} has two values for node {rows[at, 0]:.0f}")
    return values
