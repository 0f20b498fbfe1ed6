"""The one sequence of segments that all rays of a direction share.

A ray advances by *layers* of cells along its *major* axis, that of its largest component, and distances are
counted in layers. In each layer it crosses at most one wall along each of the other two axes. Where it does
is a function of the layer's number alone, so it does not depend on how the mesh is cut.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.formats import FLOAT64_PRECISION, Fixed, Float, Format
from tailrace.cores.graph.timing import Timing
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.hls.trace import trace
from tailrace.hw.hls.tracer import cast

Reals: TypeAlias = NDArray[np.float64]

LONGEST_SIDE = 4096
LAUNCH = np.array([0.5212, 0.5085, 0.4683])
"""Where rays start in their cells. They are a little off the centre, so that they miss the mesh's edges."""
MOST_GAIN = 2.0**500
PARTS = 3
"""The most segments in a layer."""
SIDEWAYS = 2
"""What `segment` says of one that ends at a wall along the first other axis. The second is one more."""


def _bits(integer: int, fraction: int = 0, *, signed: bool = False) -> Fixed:
    return Fixed(integer, fraction, signed, rounding="floor", overflow="wrap")


# The shortest of HEALPix's segments are a millionth of a layer, and keep seven figures.
DISTANCE, SECANT, SLOPE = _bits(14, 44), _bits(1, 44), _bits(1, 16)
_AHEAD, _WITHIN, _LAYER = _bits(16, 44, signed=True), _bits(1, 44), _bits(12)
_GUARD_BITS = 6
_TIE = 1e-12
_PIECE = 1 << 16  # directions


def major_axes(vectors: Reals) -> NDArray[np.int64]:
    """The axis of each direction's largest component; in a tie, the first."""
    sizes = np.abs(vectors)
    return np.asarray((sizes >= sizes.max(axis=1, keepdims=True) - _TIE).argmax(axis=1))


def drifts(vectors: Reals) -> tuple[Reals, Reals]:
    """[direction, other axis], in cells: how far a ray moves in a layer, and starts from a wall."""
    is_major = major_axes(vectors)[:, np.newaxis] == np.arange(3)
    slopes = np.abs(vectors[~is_major].reshape(-1, 2) / vectors[is_major][:, np.newaxis])
    return np.minimum(slopes, 1), np.where(vectors < 0, LAUNCH, 1 - LAUNCH)[~is_major].reshape(-1, 2)


def count_steps(vectors: Reals, shape: Sequence[int]) -> int:
    """The total number of steps of all rays: one for each layer, and one for each wall that they cross."""
    steps = 0
    for piece in np.split(vectors, range(_PIECE, len(vectors), _PIECE)):
        layers, (slopes, gaps) = np.take(shape, major_axes(piece)), drifts(piece)
        walls = np.ceil(slopes * layers[:, np.newaxis] - gaps).clip(0).sum(axis=1).astype(np.int64)
        steps += int((math.prod(shape) // layers * (layers + walls)).sum())
    return steps


def constants(vectors: Reals) -> dict[str, Any]:
    """The bit patterns that `segment` takes for each direction."""
    slopes, gaps = drifts(vectors)
    spacings = 1 / np.maximum(slopes, 1 / (3 * LONGEST_SIDE))  # at that slope, no wall is ever reached
    nearest = replace(DISTANCE, rounding="nearest")
    return {
        "slopes": SLOPE.encode(slopes),
        "spacings": nearest.encode(spacings),
        "firsts": nearest.encode(gaps * spacings),
        "secant": nearest.encode(np.sqrt(1 + (slopes**2).sum(axis=1))),
    }


def pipeline(length: Format, weight: Format, tag_bits: int, timing: Timing) -> Pipeline:
    """`segment`, with results in those formats."""
    precision = max(x.precision if isinstance(x, Float) else x.width for x in (length, weight))
    wide = Float(11, min(precision + _GUARD_BITS, FLOAT64_PRECISION - 1))

    def segment(
        layer: Any,
        layers: Any,
        part: Any,
        slopes: Any,
        spacings: Any,
        firsts: Any,
        secant: Any,
        tag: Any,
        *,
        gain: Any,
    ) -> tuple[Any, ...]:
        """A `part` of a ray's way through a layer: its length, weight and ending, and whether it exists.

        Along each other axis, walls lie `spacings` apart from the `firsts` on. The `slopes` are rounded down,
        so they count the walls behind the ray, or one fewer. Beyond the mesh's `layers` there are none.
        """
        number = cast(layer, _LAYER)
        ahead = cast(firsts + np.floor(number * slopes) * spacings - number, _AHEAD)
        ahead = np.where(ahead < 0, ahead + spacings, ahead)
        is_crossed = (ahead < 1) & (layer >= 0) & (layer < layers)
        walls = cast(np.where(is_crossed, cast(ahead, _bits(0, 44)), 1), _WITHIN)
        is_swapped = walls[1] < walls[0]
        near, far = np.where(is_swapped, walls[::-1], walls)
        begin = np.select([part == 0, part == 1], [0, near], far)
        end = np.select([part == 0, part == 1], [near, far], 1)
        share = cast(cast(end - begin, _WITHIN), wide)
        ending = np.where(end < 1, np.where(is_swapped == (part == 0), SIDEWAYS + 1, SIDEWAYS), 0)
        lengths = cast(share * cast(secant, wide), length), cast(share * cast(gain, wide), weight)
        return *lengths, cast(ending, _bits(2)), begin < 1, tag

    formats = {"layer": _bits(16, signed=True), "layers": _bits(13), "part": _bits(2), "tag": _bits(tag_bits)}
    formats |= {"slopes": SLOPE, "spacings": DISTANCE, "firsts": DISTANCE, "secant": SECANT}
    kernel = trace(
        segment,
        format={**formats, "gain": "binary64"},
        shapes=dict.fromkeys(("slopes", "spacings", "firsts"), 2),
        ranges={"secant": (1, 1.75), "gain": (0, MOST_GAIN)},
        fuse=True,
    )
    return Pipeline(kernel, timing)
