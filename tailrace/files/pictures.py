"""Matplotlib's figures as files. It is an extra, so import this module only to draw."""

import io
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure


def to_bytes(figure: Figure, path: Path) -> bytes:
    """Renders a figure as PNG or SVG, by the path's suffix. The same figure gives the same bytes."""
    buffer = io.BytesIO()
    with rc_context({"svg.hashsalt": "tailrace"}):
        figure.savefig(
            buffer, format=path.suffix[1:].lower(), dpi=150, bbox_inches="tight", metadata={"Date": None}
        )
    return buffer.getvalue()
