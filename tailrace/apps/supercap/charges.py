"""A value for each electrode atom, as text: MetalWalls' charges.out, or a plain column."""

import re
from pathlib import Path

import numpy as np

from tailrace.apps.supercap.system import Array
from tailrace.apps.supercap.text import Table, read_lines
from tailrace.files import Content
from tailrace.results import NUMPY, array_file

_STEP = re.compile(r"[#\s]*step\s+[+-]?\d", re.IGNORECASE)


def to_file(path: Path, values: Array, *, is_product: bool) -> Content:
    """By the suffix: an array of NumPy, a bare column for a spreadsheet, or else the text below."""
    if path.suffix.lower() in (*NUMPY, ".csv", ".tsv"):
        return array_file(path, {"product" if is_product else "charges": values})
    return product_text(values) if is_product else charges_text(values)


def charges_text(charges: Array) -> str:
    """A charges.out of one step: three comment lines, the step, and a charge a line."""
    heading = "# Charge of each electrode atom, in the order of data.inpt\n# Unit: e\n#\n# step        0\n"
    return heading + "".join(
        np.format_float_scientific(charge, precision=15, unique=False, sign=True, exp_digits=3).upper() + "\n"
        for charge in charges
    )


def product_text(values: Array) -> str:
    """A value a line, with the digits to read back exactly."""
    return "".join(f"{value:+.16e}\n" for value in values)


def read_charges(path: Path, atoms: int) -> Array:
    """A charge a line, for as many electrode atoms. Of a charges.out with several steps, the last."""
    table = Table()
    later_step = None
    for line in read_lines(path):
        if not line.fields:
            if table.rows and _STEP.match(line.comment):
                table, later_step = Table(), line
        elif table.rows or line.is_value(0):  # else a title
            line.expect("CHARGE")
            table.add(line)
            if len(table.rows) > atoms:
                raise line.error(f"more charges than the {atoms} electrode atoms; give one for each")
    if len(table.rows) < atoms:
        raise line.error(
            f"the file ends after {len(table.rows)} charges, but there are {atoms} electrode atoms; "
            "it is truncated, or belongs to another system"
        )
    if later_step:
        later_step.warn("the file holds several steps; taking this one, the last")
    return np.array(table.rows).ravel()
