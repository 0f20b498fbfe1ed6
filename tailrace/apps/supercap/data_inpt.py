"""The box and the coordinates in MetalWalls' data.inpt."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tailrace.apps.supercap.text import Line, Table, read_lines
from tailrace.designs.supercap.system import Array

MAX_LENGTH = 1e6  # bohr; binary64 still places an atom there to 1e-10

_FORMS = {
    "box": "LX LY LZ",
    "coordinates": "LABEL X Y Z",
    "velocities": "LABEL X Y Z",
    "forces": "LABEL X Y Z",
    "charges": "LABEL CHARGE",
}
_HEADING = re.compile(rf"[#\s]*(header|{'|'.join(_FORMS)})(?![\w-])", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Data:
    path: Path
    box: Line | None
    positions: Array  # [atoms, 3], electrolyte first
    labels: list[str]
    line_numbers: list[int]

    def place(self, atom: int) -> str:
        return f"{self.path}, line {self.line_numbers[atom]}"


def read_data(path: Path, *, atoms: int, electrode_atoms: int) -> Data:
    """Read a file that must hold as many atoms as runtime.inpt has counted.

    Velocities, forces and charges are not used, but must be whole, since they show a truncated file.
    """
    sizes = dict.fromkeys(_FORMS, atoms) | {"box": 1, "charges": electrode_atoms}
    rows: Counter[str] = Counter()
    block = "header"  # which also takes a title, since it ignores what it does not know
    box, coordinates, labels, line_numbers = None, Table(), [], []

    def is_whole() -> bool:
        return block not in sizes or rows[block] % sizes[block] == 0

    def awaits_rows() -> bool:
        return not is_whole() or (block in ("header", "box", "coordinates") and not rows[block])

    def close(line: Line) -> None:
        if not is_whole():
            raise line.error(
                f"the block of {block} ends after {rows[block]} rows, but runtime.inpt counts {sizes[block]} "
                "atoms for it; the file is truncated, or the counts are wrong"
            )

    for line in read_lines(path):
        if not line.fields:
            if heading := _HEADING.match(line.comment):
                close(line)
                block = heading[1].lower()
            elif not awaits_rows():  # inside a block this is a comment; after one, it opens another
                block = "unknown"
        elif block == "header":
            _check_header(line, atoms, electrode_atoms)
        elif block in _FORMS:
            line.expect(_FORMS[block])
            rows[block] += 1
            if block in ("box", "coordinates") and rows[block] > sizes[block]:
                raise line.error(_surplus(block, atoms))
            if block == "box":
                box = line
            elif block == "coordinates":
                coordinates.add(line, first=1)
                if max(map(abs, coordinates.rows[-1])) > MAX_LENGTH:
                    raise line.error(f"this atom lies beyond the limit of {MAX_LENGTH:g} bohr; check it")
                labels.append(line.fields[0])
                line_numbers.append(line.number)
    close(line)
    if not labels:
        raise line.error(
            "the file ends without atoms under `# coordinates`; it is truncated, or no data.inpt"
        )
    return Data(path, box, np.array(coordinates.rows), labels, line_numbers)


def _check_header(line: Line, atoms: int, electrode_atoms: int) -> None:
    expected = {
        "num_atoms": atoms,
        "num_species": atoms,
        "num_electrode_atoms": electrode_atoms,
        "num_electrode_species": electrode_atoms,
    }.get(line.keyword)
    if expected is not None:
        line.expect(f"{line.keyword} N")
        if line.count(1) != expected:
            raise line.error(
                f"{line.keyword} is {line.fields[1]}, but the counts of those species in runtime.inpt "
                f"add up to {expected}; correct one of them"
            )


def _surplus(block: str, atoms: int) -> str:
    if block == "box":
        return "the box has a second row; give one orthorhombic box, followed by `# coordinates`"
    return f"more coordinates than the {atoms} atoms that runtime.inpt counts; correct one of the files"
