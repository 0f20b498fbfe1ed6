"""The pictures in docs/plots. The same figures give the same bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib import cycler, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

FOLDER = Path(__file__).parents[1] / "docs" / "plots"
GUIDE = {"color": "#8a8f98", "linestyle": ":", "marker": ""}
"""The style of a line that was not measured here."""
_STYLE = {
    "axes.grid": True,
    "axes.prop_cycle": cycler(
        color=["#1f5fa8", "#d1600f", "#3a9a5c", "#b03a5b", "#7a5cb8", "#a08420", "#2a9db0"]
    ),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "lines.marker": "o",
    "lines.markersize": 4,
    "svg.fonttype": "none",
    "svg.hashsalt": "tailrace",
}


@contextmanager
def plot(name: str, title: str, x: str, y: str) -> Iterator[Axes]:
    """Axes to draw on, which are then saved with a legend. The y axis starts at zero."""
    with rc_context(_STYLE):
        figure = Figure(figsize=(6.4, 3.6), layout="constrained")
        axes = figure.add_subplot(title=title, xlabel=x, ylabel=y)
        yield axes
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        axes.legend()
        FOLDER.mkdir(exist_ok=True)
        figure.savefig(FOLDER / f"{name}.svg", metadata={"Date": None, "Creator": None})
    print(f"\nDrawn in docs/plots/{name}.svg.")


@contextmanager
def picture(name: str) -> Iterator[Axes]:
    """Bare axes for a small picture of many points or cells."""
    with rc_context({**_STYLE, "axes.grid": False, "axes.titlesize": 9, "font.size": 9}):
        figure = Figure(figsize=(4, 2.6), layout="constrained")
        yield figure.add_subplot()
        figure.savefig(FOLDER / f"{name}.png", dpi=100, bbox_inches="tight", metadata={"Software": None})
