"""The larger functions of NumPy and SciPy, written in the subset of NumPy that programs use.

None of them is new hardware: the front end interprets them as it does the user's code. Their inner loops
never load what they have stored, so that they start a turn every cycle. They also run as plain Python.
"""

from tailrace.hw.programs.library import (
    calculus,
    closeness,
    distributions,
    editing,
    formulas,
    fourier,
    histograms,
    linalg,
    missing,
    ordering,
    scalars,
    shapes,
    sparse,
    statistics,
)

__all__ = [
    "calculus",
    "closeness",
    "distributions",
    "editing",
    "formulas",
    "fourier",
    "histograms",
    "linalg",
    "missing",
    "ordering",
    "scalars",
    "shapes",
    "sparse",
    "statistics",
]
