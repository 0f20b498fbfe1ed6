"""Directions, and the one sequence of steps that all rays of a direction share."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import healpix
import numpy as np
from numpy.typing import NDArray

from tailrace.designs.art.protocol import lateral
from tailrace.hw.hardware.settings import whole

Array: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]

LARGEST_NSIDE = 1024
# Rays start a little off their cell's centre, so that they miss the mesh's edges.
_LAUNCH = np.array([0.5212, 0.5085, 0.4683])
_TIE = 1e-12
_PIECE = 1 << 16  # directions


def directions(nside: int) -> Array:
    """[direction, axis]: the centres of HEALPix's 12 nside² pixels, in RING order."""
    nside = whole("nside", nside, 1, LARGEST_NSIDE)
    return np.column_stack(healpix.pix2vec(nside, np.arange(12 * nside**2)))


def major_axes(vectors: Array) -> Integers:
    """The axis of each direction's largest component; in a tie, the first."""
    sizes = np.abs(vectors)
    return np.asarray((sizes >= sizes.max(axis=1, keepdims=True) - _TIE).argmax(axis=1))


class Steps(NamedTuple):
    """For each step: its direction, layer and `length` in cells, the `share` of the layer's thickness that it
    covers, and the headings by which it starts and ends.
    """

    direction: Integers
    layer: Integers
    length: Array
    share: Array
    enter: Integers
    leave: Integers


def march(vectors: Array, shape: Sequence[int]) -> Steps:
    """Each direction's steps in turn, from the upstream face of a mesh to the downstream one."""
    parts = []
    for number, (vector, axis) in enumerate(zip(vectors, major_axes(vectors).tolist(), strict=True)):
        layers, is_back = shape[axis], vector < 0
        depths, axes = [np.arange(1.0, layers + 1)], [axis]
        for side in lateral(axis):
            depths.append(_side_crossings(vector, axis, side, layers))
            axes.append(side)
        depth = np.concatenate(depths)
        ranking = np.argsort(depth, kind="stable")
        crossed = np.repeat(axes, list(map(len, depths)))[ranking]
        passed = np.cumsum(crossed == axis) - (crossed == axis)
        share, leave = np.diff(depth[ranking], prepend=0), 2 * crossed + is_back[crossed]
        layer = layers - 1 - passed if is_back[axis] else passed
        parts.append(
            (np.full(len(share), number), layer, share / abs(vector[axis]), share, np.roll(leave, 1), leave)
        )
    return Steps(*map(np.concatenate, zip(*parts, strict=True)))


def count_steps(vectors: Array, shape: Sequence[int]) -> int:
    """The total number of steps of all rays."""
    cells, steps = int(np.prod(shape)), 0
    for start in range(0, len(vectors), _PIECE):
        piece = vectors[start : start + _PIECE]
        axes = major_axes(piece)
        for axis, layers in enumerate(shape):
            own = piece[axes == axis]
            crossings = sum(
                np.ceil(slope * layers - first).clip(0).sum()
                for slope, first in (_drift(own.T, axis, side) for side in lateral(axis))
            )
            steps += cells // layers * (layers * len(own) + int(crossings))
    return steps


def _drift(vector: Array, axis: int, side: int) -> tuple[Array, Array]:
    """Along that side's axis, in cells: how far a ray moves in a layer, and how far it is from a face."""
    return abs(vector[side] / vector[axis]), np.where(vector[side] < 0, _LAUNCH[side], 1 - _LAUNCH[side])


def _side_crossings(vector: Array, axis: int, side: int, layers: int) -> Array:
    """The depths, in layers, at which a ray crosses a face along that side's axis."""
    slope, first = map(float, _drift(vector, axis, side))
    return np.asarray(np.arange(first, slope * layers) / (slope or 1))
