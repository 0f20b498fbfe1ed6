"""Slices of the mean intensity as a picture. It needs Matplotlib."""

from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from tailrace.designs.art.rays import Array
from tailrace.files.pictures import to_bytes

_DECADES = 6  # the most that the colours span


def render(intensity: Array, dx: float, title: str, path: Path) -> bytes:
    """The three planes through the centre, in a row for each frequency. The path's suffix is the format."""
    bands = np.moveaxis(intensity.reshape(*intensity.shape[:3], -1), 3, 0)
    figure = Figure(figsize=(11, 0.5 + 3.2 * len(bands)), layout="compressed")
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold", parse_math=False)
    for frequency, (band, row) in enumerate(
        zip(bands, figure.subplots(len(bands), 3, squeeze=False), strict=True)
    ):
        slices = [band.take(band.shape[axis] // 2, axis) for axis in (2, 1, 0)]
        least, peak = min(map(np.min, slices)), max(map(np.max, slices))
        norm = (
            LogNorm(max(least, peak / 10**_DECADES), peak, clip=True)
            if peak > 30 * least
            else Normalize(0, peak or 1)
        )
        for axis, values, axes in zip((2, 1, 0), slices, row, strict=True):
            across, up = (name for name in "xyz" if name != "xyz"[axis])
            extent = (0, values.shape[0] * dx, 0, values.shape[1] * dx)
            image = axes.imshow(
                np.maximum(values.T, norm.vmin or 0), norm=norm, cmap="inferno", origin="lower", extent=extent
            )
            axes.set(
                xlabel=across, ylabel=up, title=f"{'xyz'[axis]} = {(band.shape[axis] // 2 + 0.5) * dx:.4g}"
            )
        figure.colorbar(image, ax=row, label=f"J, frequency {frequency}" if len(bands) > 1 else "J")
    return to_bytes(figure, path)
