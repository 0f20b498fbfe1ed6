"""The commands of an array of elements, and where its cells and rays lie.

All rays of a direction cross the same faces in the same order, so they move as one *plane*. A *step* takes
every ray of the plane through one segment, in one layer of an element's block. The plane has *rows* along the
first of the two other axes, and each row has *groups* of as many columns as there are lanes.

Cell (x, y, z) belongs to lane (x + y + z) mod lanes. So each group has a cell in every lane, and whatever
face a ray crosses, it moves on to the next lane or to the one before.

A job loads its cells, takes its steps, and has the totals reported. Its last reply has `last` set.
"""

import enum
import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from amaranth.lib import data
from numpy.typing import ArrayLike, NDArray

from tailrace.hw.hardware.commands import Commands

Triple: TypeAlias = tuple[int, int, int]

HEADINGS = 6
"""A heading is twice an axis, plus one towards lower coordinates."""
REST_BITS = 8


class Kind(enum.IntEnum):
    """The kinds of command."""

    CELLS = 0  # a cell for each lane of an element, whose totals it clears
    RAYS = 1  # a word of intensities, for an element's next step that takes them from the host
    STEP = 2


class Crossing(enum.IntEnum):
    """How a plane moves between two steps, and so which of its rays change elements."""

    LAYER = 0  # to the block's next layer: none
    FACE = 1  # through the block's face: all
    ROW = 2  # sideways by a row: the outermost
    COLUMN = 3  # sideways by a column: the outermost


class Route(enum.IntEnum):
    """Where an element's rays come from in a step, or go to."""

    IDLE = 0  # the step is not for this element
    VOID = 1  # they enter dark, or are lost
    NEIGHBOUR = 2
    HOST = 3


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """A device has `elements` along each axis. Each holds a cube of `block` cells a side."""

    elements: Triple
    block: int
    lanes: int

    @property
    def count(self) -> int:
        return math.prod(self.elements)

    @property
    def groups(self) -> int:
        """The number of groups in a whole row."""
        return self.block // self.lanes

    @property
    def plane_words(self) -> int:
        return self.block * self.groups

    @property
    def queue_depth(self) -> int:
        """The depth of a queue of rays. The host's order of steps leaves at most two planes in one."""
        return max(4 * self.plane_words, 64)

    def address(self, x: Any, y: Any, group: Any) -> Any:
        """A cell's address in its lane's memories; `group` counts along z."""
        return (x * self.block + y) * self.groups + group


def order_layout(sizes: Sizes, width: int) -> data.StructLayout:
    """The fields of a step that are the same for all elements. `rest` is the idle cycles after it."""
    coordinate = range(max(sizes.block, 2))
    moves = {
        f"{end}_{name}": shape
        for end in ("enter", "leave")
        for name, shape in {"crossing": 2, "heading": 3}.items()
    }
    place = {"axis": 2, "layer": coordinate, "last_row": coordinate, "last_group": coordinate}
    return data.StructLayout(
        {**place, **moves, "reports": 1, "rest": REST_BITS, "length": width, "weight": width}
    )


def commands(sizes: Sizes, width: int) -> Commands:
    """The commands for values of that width. Each element whose sink is the host replies with `words`."""
    element, word = range(max(sizes.count, 2)), data.ArrayLayout(width, sizes.lanes)
    routes = data.ArrayLayout(2, sizes.count)
    address = range(sizes.block * sizes.plane_words)
    return Commands(
        {
            Kind.CELLS: {"element": element, "address": address, "kappa": word, "source": word},
            Kind.RAYS: {"element": element, "intensity": word},
            Kind.STEP: {
                **order_layout(sizes, width).members,
                "sources": routes,
                "sinks": routes,
                "words": range(sizes.plane_words + 1),
            },
        }
    )


def lateral(axis: int) -> tuple[int, int]:
    """The axes that a plane's rows and columns count along."""
    return int(axis == 0), 2 - (axis == 2)


def to_lanes(values: NDArray[Any], offset: ArrayLike, lanes: int) -> NDArray[Any]:
    """Lines of cells [..., cell] as [..., group, lane]. `offset` [...] sums their other coordinates."""
    grouped = values.reshape(*values.shape[:-1], -1, lanes)
    index = (np.arange(lanes) - np.asarray(offset)[..., np.newaxis, np.newaxis]) % lanes
    return np.take_along_axis(grouped, np.broadcast_to(index, grouped.shape), -1)


def from_lanes(words: NDArray[Any], offset: ArrayLike) -> NDArray[Any]:
    """The inverse of `to_lanes`."""
    values = words.reshape(*words.shape[:-2], -1)
    return to_lanes(values, -np.asarray(offset), words.shape[-1]).reshape(values.shape)
