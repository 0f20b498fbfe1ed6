"""The mean intensity of the diffuse field, by parallel rays in binary64."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

LAUNCH = np.array([0.5212, 0.5085, 0.4683])
"""Where in its cell a ray starts, on the two axes along the face."""
_REPORTED = 1024  # directions between two reports of progress


def mean_intensity(
    kappa: Array,
    source: Array,
    dx: float,
    directions: Array,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Array:
    """J for arrays [x, y, z], which may have a last axis of frequency. Directions have equal weights."""
    total = np.zeros(kappa.shape)
    with np.errstate(over="ignore"):
        depth = np.minimum(kappa * dx, 1e300)
    for done, direction in enumerate(directions):
        if done % _REPORTED == 0:
            on_progress(done / len(directions))
        size = np.maximum(np.abs(direction), 1e-31)
        axis = int(np.argmax(size >= size.max() - 1e-12))
        # Mirrored and turned, the rays go up every axis, and mostly along the first.
        mirror = tuple(slice(None, None, -1 if component < 0 else 1) for component in direction)
        depths, sources, totals = (np.moveaxis(array[mirror], axis, 0) for array in (depth, source, total))
        start = np.where(direction < 0, 1 - LAUNCH, LAUNCH)
        _trace(depths, sources, totals, np.delete(start, axis), np.delete(size, axis) / size[axis])
    return total / len(directions)


def _trace(depth: Array, source: Array, total: Array, start: Array, slopes: Array) -> None:
    """Adds each cell's path average. A ray that leaves by a side comes back dark at the other."""
    intensity, secant = np.zeros(depth.shape[1:]), np.sqrt(1 + slopes @ slopes)
    walls = (1 - start) / slopes  # how far along the first axis each side wall is met next
    for layer in range(len(depth)):
        here = float(layer)
        while True:
            side = int(walls.argmin())
            there = min(walls[side], layer + 1)
            tau = depth[layer] * ((there - here) * secant)
            kept, gained = _mean_weights(tau)
            total[layer] += (there - here) * (intensity * kept + source[layer] * gained)
            intensity = intensity * np.exp(-tau) - source[layer] * np.expm1(-tau)
            if there == layer + 1:
                break
            intensity = np.roll(intensity, 1, axis=side)
            intensity.swapaxes(0, side)[0] = 0
            here, walls[side] = there, there + 1 / slopes[side]


def _mean_weights(tau: Array) -> tuple[Array, Array]:
    """(1 - exp(-τ))/τ and its complement, by a series where that cancels."""
    thin, thick = np.minimum(tau, 1e-3), np.maximum(tau, 1e-3)
    series, kept = thin * (1 / 2 - thin * (1 / 6 - thin * (1 / 24 - thin / 120))), -np.expm1(-thick) / thick
    return np.where(tau < 1e-3, 1 - series, kept), np.where(tau < 1e-3, series, 1 - kept)
