"""Slater integrals by cumulative Simpson sums on an even mesh, in binary64.

R = ∫ u1 u3 Y dr, where Y(r) = r^-(λ+1) ∫_0^r t^λ u2 u4 dt + r^λ ∫_r^a t^-(λ+1) u2 u4 dt.
"""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

FREE = {(0, 0, 0, 0, 0): 5 / 8, (0, 1, 1, 0, 0): 16 / 729, (0, 2, 2, 0, 1): 112 / 2187}
"""Exact integrals over `free_hydrogen`. Both densities contain 1s, so they hold at a radius of 15."""

BOXED = {
    (0, 0, 0, 0, 0): 6.249999977580e-01,
    (0, 1, 1, 0, 0): 2.131075520588e-02,
    (0, 20, 20, 0, 1): 5.043591346547e-02,
    (20, 20, 20, 20, 2): 8.638051035346e-02,
    (19, 19, 19, 19, 0): 1.297442656180e-01,
    (0, 19, 19, 0, 0): 5.706866511520e-03,
    (159, 159, 159, 159, 14): 1.071792324384e-02,
    (140, 140, 140, 140, 14): 2.558524686886e-02,
    (4, 45, 69, 22, 3): 3.740006430228e-05,
}
"""Integrals over hydrogen in a box of radius 15, with 20 states of each l, by Gauss's rule."""

_ROWS = 256  # at a time


def free_hydrogen(radius: float, points: int) -> Array:
    """The orbitals 1s, 2s and 2p."""
    r = np.linspace(0, radius, points)
    return np.array([2 * r * np.exp(-r), *(np.exp(-r / 2) * [r * (2 - r) / 8**0.5, r**2 / 24**0.5])])


def cumulative_simpson(f: Array, h: float) -> Array:
    """The integral up to each point of the last axis. That to the second is from a parabola through three."""
    sums = np.zeros_like(f)
    sums[..., 1] = h / 12 * (5 * f[..., 0] + 8 * f[..., 1] - f[..., 2])
    sums[..., 2:] = h / 3 * (f[..., :-2] + 4 * f[..., 1:-1] + f[..., 2:])
    sums[..., ::2], sums[..., 1::2] = sums[..., ::2].cumsum(axis=-1), sums[..., 1::2].cumsum(axis=-1)
    return sums


def inner_integral(density: Array, radius: float, order: int) -> Array:
    """Y at each point. The inverse power counts as zero at r = 0."""
    r, h = np.linspace(0, radius, density.shape[-1], retstep=True)
    power, inverse = r**order, np.concatenate([[0], r[1:] ** -(order + 1.0)])
    outward = cumulative_simpson(power * density, float(h))
    inward = cumulative_simpson((inverse * density)[..., ::-1], float(h))[..., ::-1]
    return np.asarray(outward * inverse + inward * power)


def integrals(orbitals: Array, radius: float, tuples: NDArray[np.int64]) -> Array:
    """R for each row i1, i2, i3, i4, λ of the tuples, over orbitals that each have a row."""
    points = orbitals.shape[1]
    weights = np.where(np.arange(points) % 2, 4.0, 2.0)
    weights[[0, -1]] = 1
    weights *= radius / (points - 1) / 3
    ranking = np.lexsort(tuples[:, [3, 1, 4]].T)
    ends = np.flatnonzero(np.diff(tuples[ranking][:, [3, 1, 4]], axis=0, append=-1).any(axis=1)) + 1
    results = np.empty(len(tuples))
    for group in np.split(ranking, ends)[:-1]:
        _, i2, _, i4, order = tuples[group[0]]
        weighted = weights * inner_integral(orbitals[i2] * orbitals[i4], radius, int(order))
        for rows in np.split(group, range(_ROWS, len(group), _ROWS)):
            results[rows] = np.einsum(
                "tp,tp,p->t", orbitals[tuples[rows, 0]], orbitals[tuples[rows, 2]], weighted
            )
    return results
