"""A field and its gradient as a picture. It needs Matplotlib."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tailrace.designs.gradient.mesh import Array, Mesh
from tailrace.files.pictures import to_bytes

_PERCENTILE = 98  # of the components' sizes, at which their colours end


def render(mesh: Mesh, field: Array, gradient: Array, title: str, path: Path, *, spherical: bool) -> bytes:
    """The field, and each component. On a sphere, triangles across the map's edge are left out."""
    x, y = mesh.points.T
    is_shown = ~(spherical & (np.ptp(x[mesh.triangles], axis=1) > 180))
    triangles, limit = mesh.triangles[is_shown], np.percentile(np.abs(gradient), _PERCENTILE) or 1
    labels = ("longitude", "latitude") if spherical else ("x", "y")
    figure = Figure(figsize=(13, 4.4), layout="compressed")
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold", parse_math=False)
    first, *others = figure.subplots(
        1, 3, sharex=True, sharey=True, subplot_kw={"aspect": "equal", "xlabel": labels[0]}
    )
    first.set(title="field", ylabel=labels[1])
    figure.colorbar(first.tripcolor(x, y, triangles, field, rasterized=True), ax=first)
    for axes, label, component in zip(
        others, ("east", "north") if spherical else labels, gradient[is_shown].T, strict=True
    ):
        axes.set_title(f"gradient, {label}")
        image = axes.tripcolor(
            x, y, triangles, facecolors=component, cmap="coolwarm", clim=(-limit, limit), rasterized=True
        )
    figure.colorbar(image, ax=others, extend="both")
    return to_bytes(figure, path)
