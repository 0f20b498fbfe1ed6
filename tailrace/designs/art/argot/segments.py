"""Optical depths along segments of rays. Lengths are in cells.

A ray is followed from its cell's centre towards its source, so it never runs along a face or an edge. It
advances a layer of cells at a time along its largest component, and meets at most three cells in a layer.
A layer's depth depends on no other layer's, and is rounded to a whole number of quanta. So the depths of a
ray's segments add up to the same bits wherever it is cut.
"""

from typing import NamedTuple

import numpy as np

from tailrace.designs.art.argot.octree import squared_lengths
from tailrace.designs.art.argot.sources import Integers, Reals

QUANTUM = 2.0**-43
# Binary64 adds whole numbers exactly up to here. It is a depth of 1024, and exp(-746) is 0 already.
OPAQUE = 2**53
_DENSEST = 1e100  # the depth of a cell, kept so far below overflow that a piece of length 0 adds 0
_MARGIN = 2  # the vacuum around the mesh, where the pieces of length 0 at a ray's end may lie


class Medium(NamedTuple):
    shape: tuple[int, ...]
    quanta: Reals  # [frequency, x, y, z]: the depth of a cell's side, with the margin

    @classmethod
    def of(cls, kappa: Reals, dx: float) -> "Medium":
        with np.errstate(over="ignore"):
            depths = np.minimum(np.moveaxis(kappa, 3, 0) * np.float64(dx), _DENSEST)
        padded = np.pad(depths / QUANTUM, [(0, 0)] + [(_MARGIN, _MARGIN)] * 3)
        return cls(kappa.shape[:3], np.ascontiguousarray(padded))


@np.errstate(divide="ignore", over="ignore")  # a ray parallel to a plane meets it at infinity
def trace(medium: Medium, centres: Reals, vectors: Reals, segment: int = 0, segments: int = 1) -> Integers:
    """The depth in quanta, [frequency, ray], of one of the equal segments of each ray, up to OPAQUE.

    Rays go from the cells' `centres` to `centres + vectors`, both [axis, ray].
    """
    frequencies, _, rows, columns = medium.quanta.shape
    quanta = medium.quanta.reshape(frequencies, -1)
    sizes, strides = np.asarray([medium.shape, (rows * columns, columns, 1)], float, like=quanta)[:, :, None]
    origins = ((centres + (_MARGIN - 0.5)) * strides).sum(axis=0)
    spans, forward = np.abs(vectors), vectors > 0
    # Places on a ray are fractions of it, each one rounded quotient. So those that coincide, as at an edge,
    # are equal, and a cell that the ray only touches adds nothing, however opaque it is.
    ends = np.minimum((np.where(forward, sizes - centres, centres) / spans).min(axis=0), 1)
    layers = np.ceil(ends * spans.max(axis=0) + 0.5)
    firsts = np.floor(layers * segment / segments)
    counts = (np.floor(layers * (segment + 1) / segments) - firsts).astype(np.int64)

    # With the longest first, the rays that are still under way are a slice.
    longest = int(counts.max())
    order = np.argsort((longest - counts).astype(np.min_scalar_type(longest)), kind="stable")
    under_way = (len(counts) - np.cumsum(np.bincount(counts))[:-1]).tolist()
    spans, steps = _largest_first(spans, np.where(forward, strides, -strides))
    lengths = np.sqrt(squared_lengths(vectors))
    table = np.stack([origins, firsts, ends, lengths, *spans, *steps]).take(order, axis=1)

    sums = np.zeros_like(quanta, shape=(frequencies, len(order)))
    for advanced, count in enumerate(under_way):
        sums[:, :count] += _cross_layer(quanta, table[:, :count], advanced)
    depths = np.empty_like(sums, dtype=np.int64)
    depths[:, order] = np.minimum(sums, OPAQUE).astype(np.int64)
    return depths


def _largest_first(spans: Reals, steps: Reals) -> tuple[Reals, Reals]:
    """Both with their axes rotated, ray by ray, so that the first has the largest span."""
    x, y, z = spans
    x_leads, y_leads = (x >= y) & (x >= z), y >= z

    def rotated(rows: Reals) -> Reals:
        return np.where(x_leads, rows, np.where(y_leads, np.roll(rows, -1, axis=0), np.roll(rows, 1, axis=0)))

    return rotated(spans), rotated(steps)


def _cross_layer(quanta: Reals, rays: Reals, advanced: int) -> Reals:
    """The optical depth, in whole quanta, of each segment's layer number `advanced`. Axis a leads."""
    origin, first, end, length, span_a, span_b, span_c, step_a, step_b, step_c = rays
    layer = first + advanced
    enter = np.minimum(np.maximum((layer - 0.5) / span_a, 0), end)
    leave = np.minimum((layer + 0.5) / span_a, end)
    b, c = np.rint(enter * span_b), np.rint(enter * span_c)
    cross_b = np.minimum(np.maximum((b + 0.5) / span_b, enter), leave)
    cross_c = np.minimum(np.maximum((c + 0.5) / span_c, enter), leave)
    sooner, later = np.minimum(cross_b, cross_c), np.maximum(cross_b, cross_c)

    cell = origin + layer * step_a + b * step_b + c * step_c
    between = cell + step_c + (cross_b < cross_c) * (step_b - step_c)
    depth: Reals = quanta.take(cell.astype(np.int64), axis=1) * (sooner - enter)
    depth += quanta.take(between.astype(np.int64), axis=1) * (later - sooner)
    depth += quanta.take((cell + step_b + step_c).astype(np.int64), axis=1) * (leave - later)
    depth *= length
    return np.rint(depth, out=depth)
