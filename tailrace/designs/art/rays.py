"""HEALPix's directions, and how many steps their rays take."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import healpix
import numpy as np
from numpy.typing import NDArray

from tailrace.hw.hardware.settings import whole
from tailrace.hw.programs.blocks.rays import geometry

Array: TypeAlias = NDArray[np.float64]

LARGEST_NSIDE = 1024
_PIECE = 1 << 16  # directions


def directions(nside: int) -> Array:
    """[direction, axis]: the centres of HEALPix's 12 nside² pixels, in RING order."""
    nside = whole("nside", nside, 1, LARGEST_NSIDE)
    return np.column_stack(healpix.pix2vec(nside, np.arange(12 * nside**2)))


def count_steps(vectors: Array, shape: Sequence[int]) -> int:
    """The total number of steps of all rays: one for each layer, and one for each wall that they cross."""
    steps = 0
    for piece in np.split(vectors, range(_PIECE, len(vectors), _PIECE)):
        layers, (slopes, gaps) = np.take(shape, geometry.major_axes(piece)), geometry.drifts(piece)
        walls = np.ceil(slopes * layers[:, np.newaxis] - gaps).clip(0).sum(axis=1).astype(np.int64)
        steps += int((math.prod(shape) // layers * (layers + walls)).sum())
    return steps
