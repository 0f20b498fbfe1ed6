"""What the device computes, and the order in which it reads the field."""

from typing import Any

import numpy as np

import tailrace as tr


def gradient(field: Any, corners: Any, weights: Any) -> Any:
    """[triangles, 2], from each triangle's three `corners` and its [2, 2] `weights`.

    It works on differences, so a constant field gives exactly zero. A dry node's value is NaN.
    """
    z1, z2, z3 = (field[nodes] for nodes in corners.T)
    is_dry = np.isnan(z1) | np.isnan(z2) | np.isnan(z3)
    (x2, x3), (y2, y3) = weights.transpose(1, 2, 0)
    slopes = x2 * (z2 - z1) + x3 * (z3 - z1), y2 * (z2 - z1) + y3 * (z3 - z1)
    return np.stack([np.where(is_dry, 0, slope) for slope in slopes], axis=1)


def script(field: Any, corners: Any, weights: Any) -> dict[str, tr.Reads]:
    """For a distant store. The other arrays are read from end to end."""
    return {"field": tr.Reads(corners)}
