"""The order of a tile's steps, which is one for all its devices.

Along the major axis the layers of blocks form a pipeline. Directions enter it from both ends in turn, so that
it fills and drains at half the cost. Each step comes after all that it needs, and no queue ever has to hold
more than two planes for that order to work. So the earliest unfinished step can always go on, and there is no
deadlock.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tailrace.designs.art import rays
from tailrace.designs.art.protocol import Crossing, lateral
from tailrace.designs.art.rays import Array, Integers
from tailrace.designs.art.tiling import Tiling

# A direction takes two slots for each before it, and this many for each block. A plane then has time to
# cross a cable before it is needed.
_SLOTS_A_BLOCK = 3
_LATERAL = np.array([lateral(axis) for axis in range(3)])


@dataclass(frozen=True)
class Schedule:
    """Arrays with an entry for each step. `order` has the whole numbers of its command."""

    order: dict[str, Integers]
    block: Integers  # the step is for every block with this place along its axis
    direction: Integers
    length: Array
    share: Array
    lanes: int

    @cached_property
    def beats(self) -> Integers:
        return (self.order["last_row"] + 1) * (self.order["last_group"] + 1)

    def words(self, end: str) -> Integers:
        """How many "enter" or "leave" a block in each step."""
        rows, groups = self.order["last_row"] + 1, self.order["last_group"] + 1
        return np.asarray(
            np.choose(self.order[f"{end}_crossing"], [0, self.beats, groups, rows // self.lanes])
        )


class Sweep:
    """A pass's directions through a whole mesh. `spacing` is the fewest cycles between two steps of a ray."""

    def __init__(self, tiling: Tiling, vectors: Array, spacing: int) -> None:
        self._tiling, self._spacing = tiling, spacing
        self._steps, axes = rays.march(vectors, tiling.shape), rays.major_axes(vectors)
        is_back = np.take_along_axis(vectors < 0, np.column_stack([axes, _LATERAL[axes]]), axis=1)
        self._axis, self._is_back = axes[self._steps.direction], is_back[self._steps.direction, 0]
        self._turn = _turns(axes, is_back, np.bincount(self._steps.direction))[self._steps.direction]
        self._block, self._layer = np.divmod(self._steps.layer, tiling.extent[self._axis])
        is_new = (np.diff(self._block, prepend=-1) != 0) | (np.diff(self._steps.direction, prepend=-1) != 0)
        self._at_face = {"enter": is_new, "leave": np.roll(is_new, -1)}

    def through(self, tile: Integers) -> Schedule:
        """The tile's steps, and then those that report its totals."""
        tiling, steps = self._tiling, self._steps
        own = np.flatnonzero(self._block // tiling.span[self._axis] == tile[self._axis])
        slot = 2 * self._turn[own] + _SLOTS_A_BLOCK * self._blocks_before(tile, own)
        own = own[np.lexsort((self._is_back[own], slot, self._axis[own]))]
        axis = self._axis[own]
        order = {"axis": axis, "layer": self._layer[own], "reports": np.zeros_like(axis)}
        for end, heading in {"enter": steps.enter[own], "leave": steps.leave[own]}.items():
            sideways = np.where(heading // 2 == _LATERAL[axis, 0], Crossing.ROW, Crossing.COLUMN)
            onward = np.where(self._at_face[end][own], Crossing.FACE, Crossing.LAYER)
            order |= {
                f"{end}_crossing": np.where(heading // 2 == axis, onward, sideways),
                f"{end}_heading": heading,
            }

        first, end = np.minimum(
            np.array([tile[0], tile[0] + 1]) * tiling.span[0] * tiling.extent[0], tiling.shape[0]
        )
        block, layer = np.divmod(np.arange(first, end), tiling.extent[0])
        reports: dict[str, Integers | int] = {
            "layer": layer,
            "reports": 1,
            "enter_crossing": Crossing.FACE,
            "leave_crossing": Crossing.FACE,
        }
        order = {
            name: np.append(x, np.broadcast_to(reports.get(name, 0), len(layer))) for name, x in order.items()
        }
        block = np.append(self._block[own], block)
        order |= self._shapes(order, block)
        return Schedule(
            order,
            block,
            np.pad(steps.direction[own], (0, len(layer)), constant_values=-1),
            np.pad(steps.length[own], (0, len(layer))),
            np.pad(steps.share[own], (0, len(layer))),
            tiling.sizes.lanes,
        )

    def _blocks_before(self, tile: Integers, own: Integers) -> Integers:
        """For these steps, how many of the tile's blocks their direction has passed."""
        tiling, axis = self._tiling, self._axis[own]
        first, end = tile * tiling.span, np.minimum((tile + 1) * tiling.span, tiling.blocks)
        block = self._block[own]
        return np.asarray(np.where(self._is_back[own], end[axis] - 1 - block, block - first[axis]))

    def _shapes(self, order: dict[str, Integers], block: Integers) -> dict[str, Integers]:
        """Each step's plane and idle cycles: a ray may move back a row, and a new axis reorders the cells."""
        rows, columns = self._tiling.extent[_LATERAL[order["axis"]]].T
        groups = columns // self._tiling.sizes.lanes
        rest = np.maximum(self._spacing + groups - rows * groups, 0)
        stretch = (2 * order["axis"] + order["reports"]) * self._tiling.blocks.max() + block
        rest[len(rest) - 1 - np.unique(stretch[::-1], return_index=True)[1]] = self._spacing
        return {"last_row": rows - 1, "last_group": groups - 1, "rest": rest}


def _turns(axes: Integers, is_back: NDArray[np.bool_], costs: Integers) -> Integers:
    """Each direction's rank among those with the same major axis and sign.

    Neighbours in that order take about as long and mostly drift the same way, so blocks seldom wait for each
    other. The first and the last, which fill and drain the pipeline, are the quickest.
    """
    heading, drift = 2 * axes + is_back[:, 0], 2 * is_back[:, 1] + (is_back[:, 1] ^ is_back[:, 2])
    ranking = np.lexsort((np.where(drift % 2, -costs, costs), drift, heading))
    turns = np.empty_like(ranking)
    turns[ranking] = np.arange(len(ranking)) - np.searchsorted(heading[ranking], heading[ranking])
    return turns
