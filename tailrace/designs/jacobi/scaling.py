"""A grid against the range of a format. A step is linear, so a power of two changes no bit but exponents."""

import math

import numpy as np

from tailrace import Float, InputError
from tailrace.designs.jacobi.grids import Grid
from tailrace.kit import Format

_FEWEST_BITS = 8  # that fixed point must keep of the largest value, or else half its width
_LARGEST = np.finfo(np.float64).max


def exponent_for(grid: Grid, format: Format, name: str) -> int:
    """The power of two that brings the grid's largest value into a Float's range; 0 if it is there already.

    Refuses a value that is not finite, and a grid that is too large or too small for a Fixed format.
    """
    extremes = {}
    for place in (np.unravel_index(extreme(grid), grid.shape) for extreme in (np.argmin, np.argmax)):
        value = float(grid[place])
        extremes[value] = where = f"{name} has {value:g} in row {place[0]}, column {place[1]}"
        if not math.isfinite(value):
            raise InputError(f"{where}; every cell must be finite")
    if not (largest := max(extremes, key=abs)):
        return 0
    if isinstance(format, Float):
        return _exponent(largest, format)
    unit, remedy = 2.0**-format.fraction_bits, "scale the grid, or choose another format"
    for value, where in extremes.items():
        if abs(float(format.decode(format.encode(value))) - value) >= unit:
            raise InputError(f"{where}, beyond the range of {format}; {remedy}")
    if abs(largest) < unit * 2 ** (min(_FEWEST_BITS, format.width // 2) - 1):
        raise InputError(
            f"{extremes[largest]}, and nothing larger, but {format} counts in {unit:.1e}; {remedy}"
        )
    return 0


def scaled(grid: Grid, exponent: int) -> Grid:
    """The grid times 2**exponent."""
    return np.ldexp(grid, exponent, dtype=np.float64) if exponent else grid


def unscaled(grid: Grid, exponent: int) -> Grid:
    """A result at its own scale again, in binary64. It may take the place of the grid."""
    result: Grid = np.asarray(grid, np.float64)
    if not exponent:
        return result
    with np.errstate(over="ignore"):  # the largest binary64 rounds up in a shorter format
        return np.clip(np.ldexp(result, -exponent, out=result), -_LARGEST, _LARGEST, out=result)


def _exponent(largest: float, format: Float) -> int:
    """A sum of four must not overflow, and underflow must lose less than rounding `largest` does."""
    # Rounding may carry into the next power of two. The format's range also has to be binary64's.
    fraction, own = math.frexp(abs(largest))
    own += fraction >= 1 - 2.0 ** -(format.precision + 1)
    highest = min(format.bias, 1023) - 1
    lowest = 2 - min(format.bias, 1023) + (0 if format.subnormals else format.precision + 2)
    return 0 if min(lowest, 0) <= own <= highest else highest - own
