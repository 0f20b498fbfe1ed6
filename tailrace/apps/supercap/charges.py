"""A value for each electrode atom, as MetalWalls' charges.out, a table or an array."""

import re
from itertools import takewhile
from pathlib import Path

import numpy as np

from tailrace.apps.supercap.text import Table, read_lines
from tailrace.designs.supercap.system import Array
from tailrace.files import Content, open_text
from tailrace.files.arrays import is_numpy
from tailrace.files.results import NUMPY, array_file
from tailrace.files.values import Items, read_values

_REACH = 0.1  # bohr, by which a row's coordinates may miss its atom
_STEP = re.compile(r"[#\s]*step\s+[+-]?\d", re.IGNORECASE)


def to_file(path: Path, values: Array, *, is_product: bool) -> Content:
    """The output file's content, by its suffix: a NumPy array, a spreadsheet column, or MetalWalls' text.

    The charges of several frames are a row each, or in a spreadsheet a column each.
    """
    name, suffix = "product" if is_product else "charges", path.suffix.lower()
    if suffix in (*NUMPY, ".csv", ".tsv"):
        return array_file(path, {name: values if suffix in NUMPY else values.T})
    return product_text(values) if is_product else charges_text(values)


def charges_text(charges: Array) -> str:
    """A charges.out: three comment lines, and for each frame its step and a charge a line."""
    lines = ["# Charge of each electrode atom, in the order of data.inpt", "# Unit: e", "#"]
    for step, frame in enumerate(np.atleast_2d(charges)):
        lines.append(f"# step {step:8}")
        lines += (
            np.format_float_scientific(charge, precision=15, unique=False, sign=True, exp_digits=3).upper()
            for charge in frame
        )
    return "\n".join(lines) + "\n"


def product_text(values: Array) -> str:
    """A value a line, with the digits to read back exactly."""
    return "".join(f"{value:+.16e}\n" for value in values)


def read_charges(path: Path, atoms: int, positions: Array | None = None) -> Array:
    """A charge for each electrode atom, from a table or an array; or the last step of a charges.out."""
    if not is_numpy(path):
        with open_text(path) as file:
            heading = takewhile(lambda text: not text.strip() or text.lstrip().startswith("#"), file)
            has_steps = any(_STEP.match(text) for text in heading)
        if has_steps:
            return _last_step(path, atoms)
    items = Items(noun="electrode atom", count=atoms, places=positions, reach=_REACH)
    return read_values(path, items, "charge|charges|q|value")


def _last_step(path: Path, atoms: int) -> Array:
    table = Table()
    for line in read_lines(path):
        if line.fields:
            line.expect("CHARGE")
            table.add(line)
            if len(table.rows) > atoms:
                raise line.error(f"more charges than the {atoms} electrode atoms; give one for each")
        elif _STEP.match(line.comment):
            table = Table()
    if len(table.rows) < atoms:
        raise line.error(
            f"the file ends after {len(table.rows)} charges, but there are {atoms} electrode atoms; "
            "it is truncated, or belongs to another system"
        )
    return np.array(table.rows).ravel()
