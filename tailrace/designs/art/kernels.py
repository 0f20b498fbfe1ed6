"""The transfer equation over one segment.

With w = 1 - exp(-τ), the intensity I moves towards the source function S by the share w, and its mean over
the segment by 1 - w/τ. A thin segment starts from I and adds those shares of S - I, which are τ times a
table. A thick one starts from S and takes off exp(-τ) and w/τ, which are a power of two times a table. Either
way nothing cancels, and the results keep their relative accuracy however bright the ray.

Depths are counted in halvings of the light: τ = depth × ln 2.
"""

import math
from functools import cache, partial
from typing import Any

import numpy as np

import tailrace as tr

TOTAL = tr.Fixed(0, 64, signed=False, rounding="floor", overflow="wrap")
"""A cell's mean intensity. Its sum is exact, so no order of directions or devices changes a bit."""
THINNEST, THICKEST = 2.0**-60, 2.0**32
"""The range of a cell's optical depth."""
LN2 = math.log(2)

_TABLE_BITS = 36  # at most
_OCTAVES = 7  # of thick depths; in the last, exp(-τ) no longer shows in w
_RANGES = {
    "intensity": (0, 2.0**40),
    "length": (0, 2),
    "weight": (0, 2.0**100),
    "kappa": (THINNEST, 2 * THICKEST),
    "source": (0, 2.0**100),
}


def precision(format: tr.Float) -> int:
    """The bits that a step is good for."""
    return min(format.fraction_bits, _TABLE_BITS)


def _at_end(x: Any) -> Any:
    """Twice w/depth for a thin depth x. From 1 on, twice exp(-τ) for the depth x - 1."""
    return 2 * np.where(x < 1, -np.expm1(-LN2 * x) / x, np.exp2(1 - x))


def _on_average(x: Any) -> Any:
    """Four times (1 - w/τ)/depth for a thin depth x. From 1 on, 2^k w/τ for a depth in the octave below 2^k.

    The whole part of x is then k, and its fraction is the place in that octave.
    """
    octave = np.floor(x)
    mantissa = (1 + x - octave) / 2
    thin = 4 * (1 + np.expm1(-LN2 * x) / (LN2 * x)) / x
    return np.where(x < 1, thin, -np.expm1(-LN2 * mantissa * np.exp2(octave)) / (LN2 * mantissa))


def _fixed(x: Any, integer: int, fraction: int, overflow: Any = "wrap") -> Any:
    return tr.cast(x, tr.Fixed(integer, fraction, signed=False, rounding="floor", overflow=overflow))


@cache
def step(format: tr.Float, part: Any, mhz: float | None) -> tr.Pipeline:
    """The kernel for `tr.rays`."""
    bits = precision(format)
    table = partial(tr.tabulate, error=2.0**-bits, format=tr.Fixed(2, bits + 1, signed=False), clamp=True)
    end_table = table(_at_end, domain=(0, 2), segments=512)
    mean_table = table(_on_average, domain=(0, _OCTAVES + 1), segments=1025)

    def power_of_two(n: Any) -> Any:
        return np.exp2(tr.cast(tr.cast(n, "q10.0-floor-wrap"), format))

    def transfer(intensity: Any, length: Any, weight: Any, kappa: Any, source: Any) -> tuple[Any, Any]:
        """The intensity at the segment's end, and its weighted mean."""
        depth = kappa * length
        whole, fraction = _fixed(depth, 8, 0, "saturate"), _fixed(depth, 0, bits + 2)
        mantissa, octave = np.frexp(depth)
        is_thin = whole == 0
        place = _fixed(np.minimum(octave, _OCTAVES), 3, 0) + _fixed(2 * mantissa, 0, bits + 2)

        at_end = end_table(_fixed(np.where(is_thin, 0, 1) + fraction, 1, bits + 2)) * power_of_two(-1 - whole)
        on_average = mean_table(_fixed(np.where(is_thin, fraction, place), 3, bits + 2))
        on_average = on_average * power_of_two(np.where(is_thin, -2, -octave))
        start, change = (
            np.where(is_thin, intensity, source),
            (source - intensity) * np.where(is_thin, depth, -1),
        )
        onward, mean = abs(start + change * at_end), abs(start + change * on_average)
        return onward, tr.cast(mean * weight, TOTAL)

    return tr.compile(transfer, format=format, part=part, mhz=mhz, ranges=_RANGES, fuse=True)
