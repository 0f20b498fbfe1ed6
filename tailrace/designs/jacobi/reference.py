"""The golden reference for a format."""

from typing import Any

import numpy as np

from tailrace import Fixed
from tailrace.designs.jacobi.grids import Grid
from tailrace.golden import jacobi as golden
from tailrace.kit import ROUNDING_FUNCTIONS, Format

_DTYPES: dict[tuple[int, int], Any] = {(5, 10): np.float16, (8, 23): np.float32, (11, 52): np.float64}
_WIDEST_FIXED = 51


def arithmetic(format: Format) -> golden.Arithmetic | None:
    """A NumPy arithmetic that rounds exactly as the format does, if there is one."""
    if isinstance(format, Fixed):
        fixed = golden.FixedPoint(format.fraction_bits, ROUNDING_FUNCTIONS[format.rounding])
        return fixed if format.width <= _WIDEST_FIXED else None
    dtype = _DTYPES.get((format.exponent_bits, format.fraction_bits))
    return golden.Floating(dtype, format.subnormals) if dtype else None


def reference(grid: Grid, steps: int, format: Format) -> Grid:
    """The reference result, in the format's own arithmetic or else in binary64."""
    return golden.jacobi(grid, steps, arithmetic(format) or golden.Floating())
