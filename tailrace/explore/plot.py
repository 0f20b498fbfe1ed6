"""A study as a picture: error against area. It needs Matplotlib."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import StrMethodFormatter
from matplotlib.transforms import Bbox

from tailrace.explore.study import Failure, Study, Trial
from tailrace.files.pictures import to_bytes

_MEETS, _MISSES, _CHOSEN, _FLOOR = "#1f5fa8", "#8a8f98", "#d1600f", "#3a9a5c"
_STYLE = {
    "font.size": 10,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.markeredgewidth": 1.4,
}

_Point = tuple[float, float]


def render(study: Study, bound: float | None, path: Path) -> bytes:
    """Draws the study as PNG or SVG, by the path's suffix."""
    with rc_context(_STYLE):  # type: ignore[arg-type]
        return to_bytes(draw(study, bound), path)


def draw(study: Study, bound: float | None) -> Figure:
    """A logarithmic axis has no zero, so exact formats lie a decade below all else, and are marked."""
    figure = Figure(figsize=(12 if study.paces else 8.5, 5.4), layout="constrained")
    FigureCanvasAgg(figure)
    grid = figure.add_gridspec(1, 2, width_ratios=(2, 1)) if study.paces else figure.add_gridspec(1, 1)
    axes, has_cycles = figure.add_subplot(grid[0], yscale="log"), "cycles" in study.headings
    if study.paces:
        _draw_paces(figure.add_subplot(grid[1]), study)
    floor = [error for error in study.floor[1] if error] if study.floor else []
    levels = [
        level for level in (*(t.error for t in study.trials), *floor, bound or 0) if 0 < level < math.inf
    ]
    zero = min(levels, default=1) / 10
    placed = [
        (t, (t.figures.get("cycles", t.cost.area), t.error or zero))
        for t in study.trials
        if math.isfinite(t.error)
    ]
    if study.floor and floor:
        axes.axhspan(min(floor), max(floor), color=_FLOOR, alpha=0.25, label=study.floor[0])
    if bound:
        axes.axhline(bound, color=_CHOSEN, linestyle="--", linewidth=1, label=f"the bound, {bound:g}")
    chosen = study.cheapest(bound)
    _draw_trials(axes, placed, bound, chosen, "cycles" if has_cycles else "area")

    axes.set_title(f"{study.name} on {study.subject}", loc="left", fontweight="bold", parse_math=False)
    source = "hollow: estimated; filled: Yosys" if any(t.cost.estimated for t, _ in placed) else "Yosys"
    source = source if any(not t.cost.estimated for t, _ in placed) else "estimated"
    axes.set(
        xlabel=f"area on {study.part.name} in LUTs, with DSPs and block RAMs ({source})", ylabel=study.measure
    )
    if has_cycles:
        axes.set_xlabel(f"cycles on {study.part.name} at one budget (predicted)")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.grid(color="0.92")
    axes.margins(0.12, 0.08)
    axes.set_xlim(left=0)
    if axes.get_legend_handles_labels()[0]:
        figure.legend(
            loc="outside lower center",
            ncols=4,
            frameon=False,
            fontsize=9,
            columnspacing=1.5,
            handletextpad=0.5,
        )
    if missing := [_absence(row) for row in study.rows if not math.isfinite(row.error)]:
        axes.text(
            0.01, 0.01, "\n".join(["Not shown:", *missing]), transform=axes.transAxes, size=8, va="bottom"
        )
    _label(figure, axes, placed, chosen)
    return figure


def _draw_paces(axes: Axes, study: Study) -> None:
    intervals, areas = [x.interval for x in study.paces], [x.cost.area for x in study.paces]
    axes.plot(intervals, areas, "o-", color=_MEETS, markerfacecolor="white")
    axes.set_xscale("log", base=2)
    axes.set_xticks(intervals, [f"{x:,}" for x in intervals])
    axes.set(
        xlabel="interval: cycles for each input",
        ylabel="area in LUTs (estimated)",
        ylim=(0, 1.1 * max(areas)),
    )
    axes.set_title(f"in {study.paced}", loc="left", fontweight="bold", parse_math=False)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.minorticks_off()
    axes.grid(color="0.92")


def _draw_trials(
    axes: Axes, placed: Sequence[tuple[Trial, _Point]], bound: float | None, chosen: Trial | None, cost: str
) -> None:
    front: list[_Point] = []
    for point in sorted(point for _, point in placed):
        if not front or point[1] < front[-1][1]:
            front.append(point)
    if len(front) > 1:
        xs, ys = zip(*front, strict=True)
        axes.step(xs, ys, where="post", color=_MEETS, alpha=0.3, label=f"least error for the {cost}")
    for trial, (x, y) in placed:
        colour = _CHOSEN if trial is chosen else _MEETS if bound is None or trial.error <= bound else _MISSES
        style: dict[str, Any] = {
            "color": colour,
            "markerfacecolor": "white" if trial.cost.estimated else colour,
        }
        if trial is chosen:
            axes.plot(
                x,
                y,
                "*",
                markersize=14,
                zorder=4,
                label=f"{'fastest' if cost == 'cycles' else 'cheapest'}: {trial.format}",
                **style,
            )
        else:
            axes.plot(x, y, "o" if trial.error else "v", markersize=6, zorder=3, **style)


def _absence(row: Trial | Failure) -> str:
    return f"{row.format}: {'failed' if isinstance(row, Failure) else 'overflow or NaN'}"


def _label(figure: Figure, axes: Axes, placed: Sequence[tuple[Trial, _Point]], chosen: Trial | None) -> None:
    """Each name goes to the nearest place that is inside the axes and clear of markers and other names."""
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    centres = [axes.transData.transform(point) for _, point in placed]
    taken = [Bbox([centre, centre]).padded(5) for centre in centres]
    for trial, point in sorted(placed, key=lambda each: each[0] is not chosen):
        steps = f", {trial.figures['steps']} steps" if "steps" in trial.figures else ""
        text = axes.annotate(
            trial.format + steps + " (exact)" * (not trial.error),
            point,
            xytext=(0, 0),
            textcoords="offset points",
            size=9,
            color=_CHOSEN if trial is chosen else "0.15",
            weight="bold" if trial is chosen else "normal",
            path_effects=[withStroke(linewidth=3, foreground="white")],
            va="center",
        )
        x, y = axes.transData.transform(point)
        is_crowded = any(0 < right - x < 20 and abs(up - y) < 5 for right, up in centres)
        for rise, side in itertools.product((6, -6, 0, 15, -15, 25, -25), (-1, 1) if is_crowded else (1, -1)):
            text.set(position=(8 * side, rise), horizontalalignment="left" if side > 0 else "right")
            box = text.get_window_extent()
            if not box.count_overlaps(taken) and axes.bbox.containsx(box.x0) and axes.bbox.containsx(box.x1):
                break
        taken.append(box)
