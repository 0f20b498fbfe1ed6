"""A grid as a picture. It needs Matplotlib."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tailrace.designs.jacobi.grids import Grid
from tailrace.files.pictures import to_bytes

_PIXELS = 2000  # the most along an axis that are worth drawing
_SLIMMEST = 4  # a grid whose sides differ by more is stretched


def render(grid: Grid, title: str, path: Path) -> bytes:
    """Draws the grid as PNG or SVG, by the path's suffix."""
    rows, columns = grid.shape
    shown = np.asarray(grid[:: math.ceil(rows / _PIXELS), :: math.ceil(columns / _PIXELS)], np.float64)
    figure = Figure(figsize=(7, 5.2), layout="compressed")
    axes = figure.add_subplot(xlabel="column", ylabel="row")
    image = axes.imshow(
        shown,
        cmap="inferno",
        extent=(-0.5, columns - 0.5, rows - 0.5, -0.5),
        aspect="equal" if max(grid.shape) <= _SLIMMEST * min(grid.shape) else "auto",
    )
    axes.set_title(title, loc="left", fontweight="bold", parse_math=False)
    figure.colorbar(image)
    return to_bytes(figure, path)
