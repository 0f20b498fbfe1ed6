import itertools
import math

from tailrace.cores.parts import DEFAULT_PART
from tailrace.explore.plot import draw
from tailrace.explore.study import Cost, Failure, Study, Trial


def test_each_format_is_drawn_and_named_apart_from_the_others_or_said_to_be_missing():
    points = {"e5m6": (100, 1e-2), "e5m20": (500, 1e-6), "e5m21": (495, 8e-7), "e5m22": (505, 6e-7)}
    rows = [
        Trial(format=name, bits=None, error=error, hardware=None, cost=Cost(area, area, 0, 0, False))
        for name, (area, error) in (points | {"q8.8": (900, 0), "e2m2": (9, math.inf)}).items()
    ]
    rows += [Failure(format="q1.1", bits=2, reason="why")]
    words = {"measure": "error", "headings": {}, "subject": r"$\no$.csv", "notes": [], "facts": {}}
    figure = draw(Study(name="f", part=DEFAULT_PART, mhz=300, rows=rows, **words), 1e-6)
    (axes,) = figure.axes
    missing, *names = axes.texts
    assert missing.get_text() == "Not shown:\ne2m2: overflow or NaN\nq1.1: failed"
    assert {name.get_text(): name.xy for name in names} == points | {"q8.8 (exact)": (900, 6e-7 / 10)}
    boxes = [name.get_window_extent() for name in names]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert "cheapest: e5m21" in axes.get_legend_handles_labels()[1]
