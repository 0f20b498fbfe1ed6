"""The sizes of a ray tracer, the rows of its schedule, and where its cells lie.

All rays of a direction cross the same faces in the same order, so they move as one *plane*. A *step* takes
every ray of the plane through one segment, in one layer of an element's block. The plane has *rows* along the
first of the two other axes, and each row has *groups* of as many columns as there are lanes.

Cell (x, y, z) belongs to lane (x + y + z) mod lanes. So each group has a cell in every lane, and whatever
face a ray crosses, it moves on to the next lane or to the one before.
"""

import enum
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from amaranth.hdl import signed
from amaranth.lib import data
from numpy.typing import NDArray

from tailrace.hw.fabric.link.plan import WORD_BITS, Channel, LinkPlan
from tailrace.hw.programs.blocks.rays.geometry import DISTANCE, SECANT, SLOPE

Triple: TypeAlias = tuple[int, int, int]
Integers: TypeAlias = NDArray[np.int64]

HEADINGS = 6
"""A heading is twice an axis, plus one towards lower coordinates. It also names the face ahead."""
PORTS = [(f"{axis}_low", f"{axis}_high") for axis in "xyz"]
TOTAL_BITS = 64
ROW_BITS = 512
REST_BITS = 8
_TOTALS_A_WORD = 8
_FLAG_DEPTH = 64


class Crossing(enum.IntEnum):
    """How a plane moves between two steps, and so which of its rays change elements."""

    LAYER = 0  # to the block's next layer: none
    FACE = 1  # through the block's face: all
    ROW = 2  # sideways by a row: the outermost
    COLUMN = 3  # sideways by a column: the outermost


class Route(enum.IntEnum):
    """Where the rays at a face come from, or go to."""

    VOID = 0  # they enter as zeros, or are lost
    NEIGHBOUR = 1  # the next element, on this device or over a link
    MEMORY = 2  # they wait there between two tiles


VISIT = data.StructLayout(
    {
        "first_row": 32,
        "rows": 16,
        "adds": 1,
        "extent": data.ArrayLayout(7, 3),
        "rest": data.ArrayLayout(REST_BITS, 3),
        "layers": data.ArrayLayout(13, 3),
        "is_mirrored": data.ArrayLayout(1, 3),
        "entry": data.ArrayLayout(signed(16), HEADINGS),
        "routes": data.ArrayLayout(2, HEADINGS),
        "sources": data.ArrayLayout(32, 3),
        "sinks": data.ArrayLayout(32, 3),
    }
)
"""The schedule's row for one tile in one pass, whose directions are in `rows` other rows.
Every pass but the first `adds` to the totals.

For each axis it has a block's `extent`, the idle cycles after a step, the mesh's `layers`, and the words of
memory at which rays wait before and after the tile. For each heading it has the layers that rays have passed
at their `entry` to the device's part of the tile, which are negative in the padding.
"""

DIRECTION = data.StructLayout(
    {
        "axis": 2,
        "is_back": data.ArrayLayout(1, 3),
        "copy": 6,
        "blocks_passed": 6,
        "layers_passed": 13,
        "slopes": data.ArrayLayout(SLOPE.width, 2),
        "spacings": data.ArrayLayout(DISTANCE.width, 2),
        "firsts": data.ArrayLayout(DISTANCE.width, 2),
        "secant": SECANT.width,
    }
)
"""The schedule's row for one direction in one layer of a device's blocks. See `geometry.segment`."""


class Passage(NamedTuple):
    """A connection for the rays of one heading. With a `channel`, the receiver is on the next device."""

    heading: int
    sender: int
    receiver: int
    channel: str | None


@dataclass(frozen=True, kw_only=True)
class TracerSizes:
    """Each of a grid of `devices` has `copies` of an array of `elements`, which trace different directions.

    An element holds a cube of `block` cells a side, and has `lanes`.
    """

    elements: Triple
    block: int
    lanes: int
    copies: int
    devices: Triple

    @property
    def count(self) -> int:
        """The elements of one array."""
        return math.prod(self.elements)

    @property
    def places(self) -> list[tuple[int, ...]]:
        """Each element's coordinates in its array. The elements are numbered copy by copy."""
        return list(np.ndindex(self.elements)) * self.copies

    @property
    def plane_words(self) -> int:
        return self.block**2 // self.lanes

    @property
    def queue_depth(self) -> int:
        """Of a queue of rays. The order of the steps leaves at most two planes in one."""
        return max(4 * self.plane_words, 64)

    @property
    def elements_a_word(self) -> int:
        """A word of cells or of totals has an entry for each lane of so many elements."""
        return min(1 << (self.count - 1).bit_length(), max(_TOTALS_A_WORD // self.lanes, 1))

    @property
    def words_an_address(self) -> int:
        return -(-self.count // self.elements_a_word)

    def order(self, extent: Integers) -> Integers:
        """[word, entry]: the flat index of each cell among an array's blocks of that extent, or -1."""
        lanes, shape = self.lanes, np.column_stack([self.elements, extent])
        cells = np.arange(shape.prod()).reshape(*shape.flat[:-1], -1, lanes).transpose(1, 3, 5, 0, 2, 4, 6)
        cells = cells.reshape(*cells.shape[:3], self.count, lanes)
        x, y, _, _, lane = np.ogrid[tuple(map(slice, cells.shape))]
        cells = np.take_along_axis(cells, (lane - x - y) % lanes, axis=-1).reshape(-1, self.count, lanes)
        padding = [(0, 0), (0, -self.count % self.elements_a_word), (0, 0)]
        return np.pad(cells, padding, constant_values=-1).reshape(-1, self.elements_a_word * lanes)

    def passages(self) -> Iterator[Passage]:
        """Every connection from an element of one device."""
        for heading, (sender, place) in itertools.product(range(HEADINGS), enumerate(self.places)):
            axis, beyond, copy = heading // 2, list(place), sender // self.count
            beyond[axis] += -1 if heading % 2 else 1
            receiver = copy * self.count + int(np.ravel_multi_index(beyond, self.elements, mode="wrap"))
            if 0 <= beyond[axis] < self.elements[axis]:
                yield Passage(heading, sender, receiver, None)
            elif self.devices[axis] > 1:
                row, column = (place[k] for k in lateral(axis))
                yield Passage(heading, sender, receiver, f"to_{port_of(heading)}_{copy}_{row}_{column}")

    @property
    def linked_headings(self) -> list[int]:
        """Those in which there may be another device."""
        return [heading for heading in range(HEADINGS) if self.devices[heading // 2] > 1]

    def links(self, ray_bits: int) -> LinkPlan | None:
        """A channel for each element of such a face, and one for the devices' flags."""

        def channel(name: str, width: int, heading: int, depth: int = Channel.depth) -> Channel:
            return Channel(name, width, send=port_of(heading), receive=port_of(heading ^ 1), depth=depth)

        rays = (channel(x.channel, ray_bits * self.lanes, x.heading) for x in self.passages() if x.channel)
        flags = (channel(flag_channel(k), WORD_BITS, k, depth=_FLAG_DEPTH) for k in self.linked_headings)
        return LinkPlan((*rays, *flags)) if self.linked_headings else None


def lateral(axis: int) -> tuple[int, int]:
    """The axes that a plane's rows and columns count along."""
    return int(axis == 0), 2 - (axis == 2)


def port_of(heading: int) -> str:
    """The link's port that it leaves by."""
    return PORTS[heading // 2][1 - heading % 2]


def flag_channel(heading: int) -> str:
    return f"flag_to_{port_of(heading)}"
