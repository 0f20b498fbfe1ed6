"""The mesh formats that meshio reads, with the checks that it leaves out."""

import codecs
import io
import re
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.designs.gradient.mesh import Mesh
from tailrace.files.numerals import CUT_SHORT, is_cut_short

# These formats number their nodes, and meshio forgets how.
_NUMBERED = (
    ".inp",
    ".avs",
    ".bdf",
    ".fem",
    ".nas",
    ".mdpa",
    ".post",
    ".dato",
    ".f3grid",
    ".exo",
    ".e",
    ".med",
)
# Data at the nodes that is a format's own, or only names or colours them.
_BOOKKEEPING = re.compile(r".*:.*|(.*(node|point|global|_))?(ids?|tags?)|n[xyz]|red|green|blue|alpha|vtk.*")
_TAIL = 200  # bytes
# How meshio says that it has left something out.
_LOSS = re.compile(r"cannot handle|corrupt|skipping", re.IGNORECASE)
# Their readers wait for ever for the rest of a truncated file.
_ENDLESS = {".off": "off", ".ply": "ply", ".mdpa": "mdpa", ".dat": "tecplot", ".tec": "tecplot"}
_ENDLESS |= dict.fromkeys((".bdf", ".fem", ".nas"), "nastran")
_XML = (".vtu", ".xdmf", ".xmf", ".xml")  # whose parser knows a byte-order mark


def read_by_meshio(path: Path) -> Mesh:
    """Lines and points are left out."""
    with path.open("rb") as file:
        has_mark = file.read(3) == codecs.BOM_UTF8 and path.suffix.lower() not in _XML
        file.seek(max(0, path.stat().st_size - _TAIL))
        tail = file.read().decode("latin-1")
    ends_in_a_number = re.search(r"[0-9]\.?\Z", tail)
    if ends_in_a_number and is_cut_short(cells := tail.split()[-4:]):
        raise InputError(f"{path}: {CUT_SHORT.format(cells[-1])}")
    if path.suffix.lower() == ".wkt" and not re.search(r"\)\s*\)\s*\)\s*\Z", tail):
        raise InputError(f"{path} ends inside its brackets; it is truncated")
    with tempfile.TemporaryDirectory(prefix="tailrace-") as folder:
        if has_mark:
            Path(folder, path.name).write_bytes(path.read_bytes().removeprefix(codecs.BOM_UTF8))
        read = _parse(Path(folder, path.name) if has_mark else path, path)
    if others := [block.type for block in read.cells if block.dim > 1 and block.type != "triangle"]:
        raise InputError(
            f"{path} has cells of the type {others[0]}; only triangles with three nodes are read"
        )
    if not (blocks := [block.data for block in read.cells if block.type == "triangle" and len(block.data)]):
        raise InputError(f"{path} has no triangles")
    if np.ndim(read.points) != 2:
        raise InputError(f"{path} has no points; it may be truncated")
    triangles = np.concatenate(blocks)

    def locate(at: int) -> str:
        return f"{path}: triangle {at + 1}"

    for at, _ in np.argwhere((triangles < 0) | (triangles >= len(read.points)))[:1]:
        raise InputError(f"{locate(at)} has a node that is missing")
    data = {
        name: np.ravel(values)
        for name, values in read.point_data.items()
        if np.size(values) == len(read.points) and not _BOOKKEEPING.fullmatch(name.lower())
    }
    numbers = np.full(len(read.points), np.nan) if path.suffix.lower() in _NUMBERED else None
    mesh = Mesh.of(read.points[:, :2], triangles, locate=locate)
    if ends_in_a_number:
        mesh.check_last_corner()
    return mesh.with_data(data, heights=read.points[:, 2:].ravel(), numbers=numbers)


class _EndingFile(io.FileIO):
    """Raises once it has been read at its end more often than a parser that stops there would."""

    _reads_left = 100

    def readinto(self, buffer: Any, /) -> int:
        if not (count := super().readinto(buffer) or 0):
            self._reads_left -= 1
        if not self._reads_left:
            raise EOFError("it ends too early")
        return count


def _parse(file: Path, name: Path) -> Any:
    import meshio  # slow to load

    said = io.StringIO()
    try:
        # Where no format fits, meshio prints why and exits. A damaged file raises whatever its parser meets.
        with redirect_stdout(said), redirect_stderr(said):
            if (format := _ENDLESS.get(file.suffix.lower())) is None:
                read = meshio.read(file)
            else:
                with io.BufferedReader(_EndingFile(file)) as data:
                    read = meshio.read(
                        data if format in ("ply", "mdpa") else io.TextIOWrapper(data, "utf-8"), format
                    )
        if not _LOSS.search(cause := " ".join(said.getvalue().split())):
            return read
    except (Exception, SystemExit) as error:
        cause = said.getvalue() if isinstance(error, SystemExit) else str(error)
    raise InputError(
        f"meshio cannot read {name} ({' '.join(cause.split())[:200]}); it may be truncated, "
        "lack a node, or have the wrong suffix. An ADCIRC grid ends in .14 or .grd"
    )
