"""Neighbour search: orders points so that near ones are close in memory, and finds each block's ranges."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

Points = NDArray[np.float64]

GROUP = 4
"""The number of consecutive points that are skipped or kept together."""
# The kernel decides the cutoff on rounded coordinates, so a little more than it must be kept.
_MARGIN = 1 + 2**-8


def wrapped(points: Points, periods: Points) -> Points:
    """The points wrapped into the periodic box. `periods` is 0 for an axis that is not periodic."""
    lengths = np.where(periods > 0, periods, 1)
    # The remainder of a tiny negative number rounds to the period itself; a second one makes that 0.
    return np.where(periods > 0, points % lengths % lengths, points)


def spatial_order(points: Points, block: int) -> NDArray[np.intp]:
    """An order in which each `block` consecutive points, and each `GROUP` of them, fill a compact box."""
    order = np.arange(len(points))
    pending = [(0, len(points))]
    while pending:
        start, stop = pending.pop()
        unit = block if stop - start > block else GROUP
        if stop - start > unit:
            part = points[order[start:stop]]
            middle = unit * -(-(stop - start) // (2 * unit))
            order[start:stop] = order[start:stop][
                np.argsort(part[:, np.ptp(part, axis=0).argmax()], kind="stable")
            ]
            pending += [(start, start + middle), (start + middle, stop)]
    return order


class Neighbours:
    """Called with a block of `wrapped`, spatially ordered points, it gives the ranges within the cutoff."""

    def __init__(self, points: Points, cutoff: float, periods: Points) -> None:
        self._points, self._reach = points, cutoff * _MARGIN
        self._periods = np.where(periods > 0, periods, np.inf)
        self._centres, self._radii = _boxes(points, GROUP)
        self._widest = float(np.linalg.norm(self._radii, axis=1).max())
        self._tree = KDTree(self._centres, boxsize=periods)

    def __call__(self, block: range) -> list[range]:
        points = self._points[block.start : block.stop]
        (centre,), (radii,) = _boxes(points, len(points))
        reach = self._reach + self._widest + np.linalg.norm(radii)
        groups = np.array(self._tree.query_ball_point(centre, reach, return_sorted=True), np.intp)
        # A block is seldom a full box, so its parts are tested one by one.
        centres, radii = (array[:, np.newaxis] for array in _boxes(points, 2 * GROUP))
        apart = np.abs(self._centres[groups] - centres)
        gaps = np.maximum(np.minimum(apart, self._periods - apart) - self._radii[groups] - radii, 0)
        groups = groups[np.einsum("pga,pga->pg", gaps, gaps).min(axis=0) <= self._reach**2]
        firsts, lasts = groups[np.diff(groups, prepend=-2) > 1], groups[np.diff(groups, append=-1) != 1]
        return [
            range(first * GROUP, min((last + 1) * GROUP, len(self._points)))
            for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True)
        ]


def _boxes(points: Points, size: int) -> tuple[Points, Points]:
    """The centre and the half edges of the box around each `size` consecutive points."""
    starts = np.arange(0, len(points), size)
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    return (low + high) / 2, (high - low) / 2
