"""Numbers as people, spreadsheets and Fortran programs write them."""

import re
from collections.abc import Sequence

# Fortran writes D for E, and drops the letter before an exponent of three digits.
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])(?:[dD]|(?=[+-]\d{3}$))")
_AS_ZEROS = str.maketrans("123456789-", "000000000+")

CUT_SHORT = (
    "the file ends in `{}`, which is shorter than all the numbers before it, so it looks truncated; "
    "if it is whole, end it with a line break"
)


def read_number(cell: str) -> float:
    """Raises ValueError. A comma marks decimals."""
    try:
        return float(cell)
    except ValueError:
        return float(_FORTRAN_EXPONENT.sub("e", cell.strip().replace("−", "-").replace(",", ".")))


def is_number(cell: str) -> bool:
    try:
        read_number(cell)
    except ValueError:
        return False
    return True


def is_cut_short(cells: Sequence[str]) -> bool:
    """Whether the last number lost its end. That shows only where a program wrote all the others alike."""
    *others, last = (cell.strip().translate(_AS_ZEROS).lstrip("+").lstrip("0") for cell in cells)
    if len(others) < 2 or len(set(others)) > 1:
        return False
    return len(others[0]) > max(len(last), len(".000")) and others[0].startswith(last)
