"""A user's grid: read from a file, checked, and written back."""

import math
import re
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tailrace.arrays import read_array
from tailrace.cores.errors import InputError
from tailrace.cores.formats import Float, Format, refuse_masked

Grid: TypeAlias = NDArray[Any]

MOST_CELLS = 1 << 28


def example() -> Grid:
    """A cold plate with one hot edge, and a warm spot that fades."""
    i, j = np.indices((48, 64))
    grid = np.pad(0.5 * np.exp(-((i - 30) ** 2 + (j - 20) ** 2) / 40)[1:-1, 1:-1], 1)
    grid[0] = 1
    return grid


def read_grid(path: Path | None) -> Grid:
    """The array of an .npy file, which stays on disk until it is used, or the one array of an .npz."""
    if path is None:
        return example()
    return as_grid(read_array(path, 8 * MOST_CELLS + 4096), str(path))


def read_shape(text: str) -> tuple[int, int]:
    """From "2000x3000", or from one number for a square."""
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX×*]\s*(\d{1,9})\s*)?", text)):
        raise InputError(f"a size is rows by columns, such as 2000x3000; not {text!r}")
    return int(match[1]), int(match[2] or match[1])


def as_grid(values: ArrayLike, name: str) -> Grid:
    """The array, if its shape and type are those of a grid."""
    refuse_masked(values, name)
    try:
        grid = np.asarray(values)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length") from None
    if grid.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {grid.dtype}; a grid holds real numbers")
    if grid.ndim != 2:
        raise InputError(f"{name} is not 2D: it has the shape {grid.shape}")
    check_shape(grid.shape, name)
    return grid


def check_shape(shape: tuple[int, ...], name: str) -> None:
    size = "x".join(map(str, shape))
    if min(shape) < 3:
        raise InputError(f"{name} is too small: {size} has no cell inside its outer ring; give at least 3x3")
    if math.prod(shape) > MOST_CELLS:
        raise InputError(f"{name} is {size}, which is over the limit of {MOST_CELLS:,} cells")


def narrowed(grid: Grid, format: Format, exponent: int) -> Grid:
    """As float32 if that holds every value of the format at that scale, and otherwise as float64."""
    fits = isinstance(format, Float) and format.exponent_bits <= 8 and format.fraction_bits <= 23
    return np.ascontiguousarray(grid, np.float32 if fits and not exponent else np.float64)
