"""A user's grid, and every check of it."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tailrace import InputError
from tailrace.kit import refuse_masked

Grid: TypeAlias = NDArray[Any]

MOST_CELLS, MOST_STEPS = 1 << 28, 1 << 31


def example() -> Grid:
    """A cold plate with one hot edge, and a warm spot that fades."""
    i, j = np.indices((48, 64))
    grid = np.pad(0.5 * np.exp(-((i - 30) ** 2 + (j - 20) ** 2) / 40)[1:-1, 1:-1], 1)
    grid[0] = 1
    return grid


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
