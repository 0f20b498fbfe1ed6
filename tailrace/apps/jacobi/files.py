"""A user's grid, from a file and back."""

import re
from pathlib import Path

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Float, Format
from tailrace.designs.jacobi.grids import MOST_CELLS, Grid, as_grid, example
from tailrace.files.arrays import read_array


def read_grid(path: Path | None) -> Grid:
    """The array of an .npy file, which stays on disk until it is used, or the one array of an .npz."""
    if path is None:
        return example()
    return as_grid(read_array(path, 8 * MOST_CELLS + 4096), str(path))


def read_shape(text: str) -> tuple[int, int]:
    """Parses a grid size such as "2000x3000". One number means a square."""
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX×*]\s*(\d{1,9})\s*)?", text)):
        raise InputError(f"a size is rows by columns, such as 2000x3000; not {text!r}")
    return int(match[1]), int(match[2] or match[1])


def narrowed(grid: Grid, format: Format, exponent: int) -> Grid:
    """The grid as float32 if that holds every value of the format at that scale, or else as float64."""
    fits = isinstance(format, Float) and format.exponent_bits <= 8 and format.fraction_bits <= 23
    return np.ascontiguousarray(grid, np.float32 if fits and not exponent else np.float64)
