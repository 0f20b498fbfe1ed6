"""What the host prepares for a mesh and its directions: the cells in the lanes' order, and a schedule.

A *tile* has a block for every element of every device. A larger mesh is folded like a fan, so that every
other tile lies mirrored along an axis. The rays that leave one tile then enter the next at the very same
element, and wait for it in that device's own memory. A *pass* takes some directions through all tiles, each
after those that are upstream of it.

Along the major axis the layers of blocks form a pipeline, which directions enter from both ends in turn. All
devices follow one order, in which each step comes after those that feed it and no queue has to hold more than
two planes. So the earliest unfinished step can always go on, and there is no deadlock.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from amaranth.lib import data
from numpy.typing import ArrayLike, NDArray

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.packing import pack
from tailrace.hw.programs.blocks.rays import geometry
from tailrace.hw.programs.blocks.rays.geometry import Reals
from tailrace.hw.programs.blocks.rays.kernel import StepKernel
from tailrace.hw.programs.blocks.rays.layout import (
    DIRECTION,
    ROW_BITS,
    VISIT,
    Integers,
    Route,
    TracerSizes,
    lateral,
)
from tailrace.hw.programs.device.ports import ADDRESS_BITS

# The most directions in a pass, the fewest that it is worth loading tiles for, and about the most rays that
# wait in memory between two tiles.
_MOST_DIRECTIONS, _FEWEST_DIRECTIONS, _WAITING_RAYS = 1024, 16, 1 << 23
# A direction takes two slots for each before it, and this many for each block. A plane then has time to
# cross a cable before it is needed.
_SLOTS_A_BLOCK = 3
_TOTALS_A_LINE, _SAMPLED_PASSES = 8, 8
_LATERAL = np.array([lateral(axis) for axis in range(3)])
_HANDOVER = 8  # cycles that rays take into the next element, besides their last step
LINK_CYCLES, CABLE_CYCLES = 40, 150
"""What a link adds to that, and the default cable."""


class Schedule(NamedTuple):
    """One device's, for its `size` cells. Its `rows` begin with one for each visit of a tile by a pass.

    `visits` has the word at which that tile begins, and each has so many `words`. So many rays may be
    `waiting` in memory. `work` is the predicted cycles of an average visit, without moving cells and first
    totals.
    """

    size: int
    rows: NDArray[np.uint64]
    visits: NDArray[np.int32]
    words: int
    waiting: int
    work: int


class _Pass(NamedTuple):
    vectors: Reals
    is_back: NDArray[np.bool_]  # along each axis that has several tiles


class Tiling:
    """A mesh of that `shape` on a grid of `devices`. Its blocks are alike, and padding fills the last."""

    def __init__(
        self, shape: Sequence[int], sizes: TracerSizes, kernel: StepKernel, devices: Sequence[int]
    ) -> None:
        self._sizes, self._kernel = sizes, kernel
        self._shape, self._devices = np.array(shape, np.int64), np.array(devices, np.int64)
        span = self._devices * sizes.elements
        self._tiles = _ceiling(self._shape, span * sizes.block)
        self._extent = sizes.lanes * _ceiling(self._shape, self._tiles * span * sizes.lanes)
        self._box = self._extent * sizes.elements  # a device's part of a tile

    def cells(self, **fields: ArrayLike) -> list[NDArray[Any]]:
        """For each device, its cells, from an array [x, y, z] for each of the kernel's fields."""
        patterns = self._kernel.cell_patterns(fields, tuple(self._shape))
        return [patterns[index].ravel() for index in self._indices]

    def is_padding(self) -> list[NDArray[np.bool_]]:
        """For each device, whether each of its cells lies outside the mesh."""
        return [index < 0 for index in self._indices]

    def mesh(self, totals: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """An array [x, y, z], from each device's value for each of its cells."""
        whole = np.empty(self._shape.prod() + 1, totals[0].dtype)
        for index, own in zip(self._indices, totals, strict=True):
            whole[index] = own
        return whole[:-1].reshape(self._shape)

    def schedules(self, directions: ArrayLike, cable_cycles: int = CABLE_CYCLES) -> list[Schedule]:
        """Each device's, for vectors [direction, axis] of any length. The cable is for forecasts."""
        passes = list(self._passes(vectors := _unit_vectors(directions)))
        visits = len(passes) * int(self._tiles.prod())
        if (visits + len(vectors) * max(self._sizes.elements)) * ROW_BITS // 8 >> ADDRESS_BITS:
            raise InputError(
                f"the schedule of {len(vectors):,} directions outgrows a device's memory; take fewer"
            )
        most, work = max(len(each.vectors) for each in passes), self._work(passes, cable_cycles + LINK_CYCLES)
        words, entries = self._sizes.order(self._extent).shape
        tiles = np.concatenate(
            [np.ravel_multi_index(self._tile_order(each).T, self._tiles) for each in passes]
        )
        waiting = int(self._slot_words(most) @ self._slots) * self._sizes.lanes
        size, starts = words * entries * int(self._tiles.prod()), (words * tiles).astype(np.int32)
        work += words * -(-entries // _TOTALS_A_LINE) * (len(passes) - 1) // len(passes)
        schedules = []
        for device in np.ndindex(*self._devices):
            directed = [self._directions(each.vectors, np.array(device)) for each in passes]
            firsts = np.cumsum([visits, *map(len, directed)]).tolist()
            headers = [
                self._visits(
                    each, np.array(device), most, first_row=first, rows=len(own), adds=first > visits
                )
                for each, first, own in zip(passes, firsts, directed, strict=False)
            ]
            schedules.append(
                Schedule(size, np.vstack(headers + directed).ravel(), starts, words, waiting, work)
            )
        return schedules

    @cached_property
    def _indices(self) -> list[Integers]:
        """For each cell of each device, its flat index in the mesh, or -1."""
        order, indices = self._sizes.order(self._extent).ravel(), []
        tiles = np.array(list(np.ndindex(*self._tiles)))[:, np.newaxis]
        local = np.column_stack(np.unravel_index(np.maximum(order, 0), self._box))
        for device in np.ndindex(*self._devices):
            own = np.empty((len(tiles), len(order)), np.int64)
            for number, tile in enumerate(tiles):
                places = self._coordinates(tile, np.array(device), local)
                is_inside = (order >= 0) & (places < self._shape).all(axis=1)
                own[number] = np.where(
                    is_inside, np.ravel_multi_index(places.T, self._shape, mode="clip"), -1
                )
            indices.append(own.ravel())
        return indices

    def _coordinates(self, tile: Integers, device: Integers, local: Integers | int) -> Integers:
        """In the mesh, of a place in a device's part of a tile."""
        side, within = self._devices * self._box, device * self._box + local
        return np.asarray(tile * side + np.where(tile % 2, side - 1 - within, within))

    def _passes(self, vectors: Reals) -> Iterator[_Pass]:
        """Directions go together if they agree in sign along every axis that has several tiles."""
        is_back = (vectors < 0) & (self._tiles > 1)
        waiting = int(self._slot_words(1) @ self._slots) * self._sizes.lanes
        most = min(max(_WAITING_RAYS // max(waiting, 1), _FEWEST_DIRECTIONS), _MOST_DIRECTIONS)
        octants = is_back @ np.array([4, 2, 1], np.uint8)
        for octant in np.unique(octants):
            alike, signs = vectors[octants == octant], is_back[np.argmax(octants == octant)]
            count = -(-len(alike) // most)
            yield from (_Pass(alike[start::count], signs) for start in range(count))

    def _tile_order(self, given: _Pass) -> Integers:
        turns = np.array(list(np.ndindex(*self._tiles)))
        return np.where(given.is_back, self._tiles - 1 - turns, turns)

    @property
    def _slots(self) -> Integers:
        """Along each axis, the faces whose rays wait at once. Tiles along that axis use two sets in turn."""
        return np.array([2 * self._tiles[axis + 1 :].prod() * (self._tiles[axis] > 1) for axis in range(3)])

    def _slot_words(self, directions: int) -> Integers:
        """Along each axis: a direction sends at most one ray through each cell of a face."""
        return np.asarray(directions * (self._box.prod() // self._box) // self._sizes.lanes)

    def _visits(self, given: _Pass, device: Integers, most: int, **others: int) -> NDArray[np.uint64]:
        tiles, shape = self._tile_order(given), self._shape
        is_mirrored, low, high = tiles % 2, *(self._coordinates(tiles, device, k) for k in (0, self._box - 1))
        entry = [np.where(is_mirrored, shape - 1 - low, low), np.where(is_mirrored, high, shape - 1 - high)]

        def route(is_back: bool) -> Integers:
            beyond = tiles + np.where(is_mirrored ^ is_back, -1, 1)
            at_fold = np.where((beyond >= 0) & (beyond < self._tiles), Route.MEMORY, Route.VOID)
            return np.where(device == (0 if is_back else self._devices - 1), at_fold, Route.NEIGHBOUR)

        sizes = self._slot_words(most)
        bases = np.cumsum(sizes * self._slots) - sizes * self._slots
        faces = np.column_stack([tiles[:, 1] * self._tiles[2] + tiles[:, 2], tiles[:, 2], 0 * tiles[:, 2]])
        fields = {
            **others,
            "extent": self._extent,
            "rest": self._rest,
            "layers": shape,
            "is_mirrored": is_mirrored,
            "entry": np.stack(entry, axis=-1).reshape(len(tiles), -1).astype(np.uint16),
            "routes": np.stack([route(False), route(True)], axis=-1).reshape(len(tiles), -1),
            "sources": bases + (2 * faces + 1 - is_mirrored) * sizes,
            "sinks": bases + (2 * faces + is_mirrored) * sizes,
        }
        return _rows(VISIT, fields)

    def _directions(self, vectors: Reals, device: Integers) -> NDArray[np.uint64]:
        """A row for each direction and each layer of the device's blocks, in the order of their steps."""
        axes, is_back = geometry.major_axes(vectors), vectors < 0
        goes_back, (turns, copies) = is_back[np.arange(len(axes)), axes], self._turns(vectors)
        blocks = np.take(self._sizes.elements, axes)
        upstream = np.where(goes_back, self._devices[axes] - 1 - device[axes], device[axes]) * blocks
        which, passed = np.nonzero(np.arange(blocks.max()) < blocks[:, np.newaxis])
        slots = 2 * turns[which] + _SLOTS_A_BLOCK * (upstream[which] + passed)
        order = np.lexsort((copies[which], goes_back[which], slots, axes[which]))
        which, passed = which[order], passed[order]
        fields = {"axis": axes, "is_back": is_back, "copy": copies, **geometry.constants(vectors)}
        progress = {"blocks_passed": passed, "layers_passed": passed * self._extent[axes[which]]}
        return _rows(DIRECTION, {name: values[which] for name, values in fields.items()} | progress)

    @property
    def _beats(self) -> Integers:
        """Of a step along each axis."""
        return np.asarray(self._extent.prod() // self._extent // self._sizes.lanes)

    @property
    def _rest(self) -> Integers:
        """The idle cycles after such a step, in which a ray that moves back by a row gets there."""
        groups = self._extent[_LATERAL[:, 1]] // self._sizes.lanes
        return np.asarray(np.maximum(self._kernel.spacing + groups - self._beats, 0))

    def _work(self, passes: Sequence[_Pass], link_cycles: int) -> int:
        """The cycles of an average visit's steps, going by a few of the passes."""
        span = self._devices * self._sizes.elements
        ways = (span - 1) * (self._kernel.spacing + _HANDOVER) + (self._devices - 1) * link_cycles
        periods, layers = self._beats + self._rest, np.minimum(self._extent, self._shape / self._tiles)
        samples, total = passes[:: -(-len(passes) // _SAMPLED_PASSES)], 0.0
        for vectors, _ in samples:
            axes, slopes = geometry.major_axes(vectors), geometry.drifts(vectors)[0]
            cycles = (self._extent[axes] + layers[axes] * slopes.sum(axis=1)) * periods[
                axes
            ] + self._kernel.settling
            total += max(np.bincount(self._turns(vectors)[1], cycles))
            for axis in np.unique(axes):
                own, way = vectors[axes == axis] < 0, ways[_LATERAL[axis]]
                # The blocks fill, from both ends if they can. Each new drift waits for rays to cross.
                ends = len(np.unique(own[:, axis]))
                total += (span[axis] - 1) * cycles[axes == axis].min() / ends**2 + ways[axis]
                total += way.sum() * (len(np.unique(own[:, _LATERAL[axis]], axis=0)) - 1) / 2
        return round(total / len(samples))

    def _turns(self, vectors: Reals) -> tuple[Integers, Integers]:
        """Each direction's rank among its copy's with the same major axis and sign, and that copy.

        Neighbours in that order take about as long and mostly drift the same way, so blocks seldom wait for
        each other. The first and the last, which fill and drain the pipeline, are the quickest.
        """
        axes, costs, copies = (
            geometry.major_axes(vectors),
            geometry.drifts(vectors)[0].sum(axis=1),
            self._sizes.copies,
        )
        major, row, column = np.take_along_axis(
            vectors < 0, np.column_stack([axes, _LATERAL[axes]]), axis=1
        ).T
        heading, drift = 2 * axes + major, 2 * row + (row ^ column)
        ranking = np.lexsort((np.where(drift % 2, -costs, costs), drift, heading))
        rank = np.argsort(ranking)
        return (rank - np.searchsorted(heading[ranking], heading)) // copies, rank % copies


def _unit_vectors(directions: ArrayLike) -> Reals:
    vectors = np.asarray(directions)
    if vectors.dtype.kind not in "iuf" or vectors.shape[1:] != (3,) or not len(vectors):
        raise InputError(
            f"directions are rows of x, y and z, not {vectors.dtype} of the shape {vectors.shape}"
        )
    lengths = np.hypot.reduce(vectors.astype(np.float64), axis=1, keepdims=True)
    if not (is_sound := (lengths > 0) & (lengths < np.inf)).all():
        raise InputError(
            f"direction {is_sound.argmin()} is {vectors[is_sound.argmin()]}; it must be finite and not zero"
        )
    return np.asarray(vectors / lengths)


def _rows(layout: data.StructLayout, fields: dict[str, Any]) -> NDArray[np.uint64]:
    packed = pack(layout, fields)
    return np.pad(packed, [(0, 0), (0, ROW_BITS // 8 - packed.shape[1])]).view(np.uint64)


def _ceiling(a: Integers, b: Integers | int) -> Integers:
    return np.asarray(-(-a // b))
