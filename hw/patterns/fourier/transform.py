"""What the host prepares once for a set of points and modes: the slabs, the shares and the columns."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.formats import Fixed
from tailrace.hw.fabric.runs import starts_of_runs
from tailrace.hw.patterns.fourier.arithmetic import (
    COARSE_SHIFT,
    HEIGHTS,
    INDEX,
    NARROW,
    POTENTIAL,
    TURN,
    WAVE_PEAK,
    WIDE,
)
from tailrace.hw.patterns.fourier.engine import ROWS
from tailrace.hw.patterns.sums import FixedSum

Reals = NDArray[np.float64]
Integers = NDArray[np.int64]

# The heights of a slab, as shares of its thickness: the extrema of a Chebyshev polynomial.
_NODES = np.array([0, 0.25, 0.75, 1])
# The interpolation's error, averaged over the modes by weight, is at most a quarter of a wave's last place.
_INTERPOLATION_ERROR = 2.0 ** -(NARROW + 1)
# Lagrange's polynomials exceed 1, by a third where the heights are only a few last places apart.
_SHARE_PEAK = 0.625
# A column's weights add up to this much at most, so that rounding takes none of them to 1.
_FULL = 1 - 2.0**-20


class Column(NamedTuple):
    """A wave in the plane, with at most `ROWS` of its rows and the digits of their weights."""

    plane: tuple[int, int]
    is_coarse: bool
    rows: Integers
    digits: Integers


class Slab(NamedTuple):
    """Consecutive points, the heights at which the rows are taken for them, and what they are there for."""

    points: range
    heights: Integers
    is_source: bool
    is_sink: bool


class Transform:
    """The potential that charges at the `sources` raise at the `sinks`, through these modes.

    `positions` are in periods. The sinks are the first of them, and the sources are the same or all the
    others. No index may exceed `highest_index` in magnitude. The engine takes the points in `order`.

    Charges are integers whose magnitudes add up to less than 2^(`charge_bits` − 1). A sink's `sum` times
    `scale` is its potential.
    """

    highest_index, charge_bits = (1 << INDEX - 1) - 1, WIDE
    sum = FixedSum(Fixed(POTENTIAL, 0, overflow="wrap"))

    def __init__(
        self, indices: Integers, weights: Reals, positions: Reals, sources: range, sinks: range
    ) -> None:
        total = math.fsum(np.abs(weights)) or 1.0
        self.columns, unit = _columns(indices, weights)
        self.scale = unit / (WAVE_PEAK**2 * _SHARE_PEAK) ** 2
        turns = _patterns(positions, TURN, TURN)
        thickness = _thickness(indices[:, 2], weights / total)
        groups = [sinks] if sources == sinks else [sinks, sources]
        self.order = np.concatenate(
            [g.start + np.argsort(turns[g.start : g.stop, 2], kind="stable") for g in groups]
        )
        turns, shares = turns[self.order], []
        self.slabs: list[Slab] = []
        for group in filter(None, groups):
            starts, heights, own = _slabs(turns[group.start : group.stop, 2], thickness)
            shares.append(own)
            edges = zip(starts.tolist(), [*starts[1:].tolist(), len(group)], heights, strict=True)
            self.slabs += (Slab(group[a:b], each, group == sources, group == sinks) for a, b, each in edges)
        self.fields = {"position": turns[:, :2], "shares": np.concatenate(shares)}


def _patterns(values: Reals, places: int, width: int) -> Integers:
    """The nearest patterns, which wrap."""
    return np.rint(values * 2.0**places).astype(np.int64) & (1 << width) - 1


def _columns(indices: Integers, weights: Reals) -> tuple[list[Column], float]:
    """The columns, longest first so that those of a pass have about the same rows; and the weights' unit."""
    keys = (indices[:, 0] % (1 << INDEX) << INDEX | indices[:, 1] % (1 << INDEX)) << INDEX
    sizes = np.bincount(own := np.unique(keys, return_inverse=True)[1], np.abs(weights)) / _FULL
    unit = float(max(sizes.max(initial=0) / 2**COARSE_SHIFT, sizes.sum() / 2 ** (POTENTIAL - WIDE))) or 1.0
    is_coarse = sizes[own] > unit
    weights = weights / np.where(is_coarse, unit * 2**COARSE_SHIFT, unit)
    coarse_planes = set((keys[is_coarse] >> INDEX).tolist())
    keys |= 2 * np.abs(indices[:, 2])
    has_sine = indices[:, 2] != 0
    keys, places = np.unique(np.r_[keys, keys[has_sine] + 1], return_inverse=True)
    units = np.rint(np.bincount(places, np.r_[weights, weights[has_sine]]) * 4.0 ** (NARROW - 1)).astype(
        np.int64
    )
    digits = np.column_stack([units >> NARROW - 1 & (1 << NARROW) - 1, units & (1 << NARROW - 1) - 1])
    planes, rows = np.divmod(keys, 1 << INDEX)
    starts, parts = starts_of_runs(planes).tolist(), []
    for start, stop in zip(starts, [*starts[1:], len(keys)], strict=False):
        plane = int(planes[start])
        for first in range(start, stop, ROWS):
            kept = slice(first, min(first + ROWS, stop))
            column = Column(divmod(plane, 1 << INDEX), plane in coarse_planes, rows[kept], digits[kept])
            parts.append((first - start, column))
    return [column for _, column in sorted(parts, key=lambda part: (part[0], -len(part[1].rows)))], unit


def _thickness(indices: Integers, weights: Reals) -> float:
    """Of the thickest slab, in last places. A cubic misses a wave of k radians in it by (k / 4)⁴ / 6."""
    spread = (
        float(np.sum(np.abs(weights) * (math.tau * indices / 4) ** HEIGHTS)) * 4 / math.factorial(HEIGHTS)
    )
    return math.ldexp(min((_INTERPOLATION_ERROR / spread) ** (1 / HEIGHTS), 1) if spread else 1, TURN)


def _slabs(heights: Integers, thickness: float) -> tuple[Integers, Integers, Integers]:
    """From points' ascending heights: each slab's first point and its heights, and each point's shares.

    Points at only four heights need no interpolation, so they make a slab however far apart they are.
    """
    firsts = starts_of_runs(heights)
    levels = heights[firsts]
    reach = np.searchsorted(levels, levels + int(thickness), side="right")
    following, edges = np.maximum(reach, np.arange(len(levels)) + HEIGHTS).tolist(), [0]
    while edges[-1] < len(levels):
        edges.append(min(following[edges[-1]], len(levels)))
    lows, counts = np.array(edges[:-1])[:, np.newaxis], np.diff(edges)[:, np.newaxis]
    bottoms, tops, places = levels[lows], levels[lows + counts - 1], np.arange(HEIGHTS)
    # Heights to spare lie just above the last, and get no share.
    exact = levels[lows + np.minimum(places, counts - 1)] + np.maximum(places + 1 - counts, 0)
    nodes = np.where(counts <= HEIGHTS, exact, bottoms + np.rint((tops - bottoms) * _NODES).astype(np.int64))
    starts = firsts[lows[:, 0]]
    own = nodes.repeat(np.diff(starts, append=len(heights)), axis=0)
    shares = np.full(own.shape, _SHARE_PEAK)
    for k, other in zip(*np.nonzero(~np.eye(HEIGHTS, dtype=np.bool_)), strict=True):
        shares[:, k] *= (heights - own[:, other]) / (own[:, k] - own[:, other])
    # Rounding running sums makes a point's shares add up exactly. Most of a potential is common to a slab.
    units = np.rint(np.cumsum(shares, axis=1) * 2.0 ** (NARROW - 1)).astype(np.int64)
    return starts, nodes & (1 << TURN) - 1, np.diff(units, prepend=0) & (1 << NARROW) - 1
