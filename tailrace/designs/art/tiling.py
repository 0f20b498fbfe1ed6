"""How a mesh is cut: into a block for each element, and into tiles where it has more blocks than elements."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tailrace.designs.art.protocol import Route, Sizes, Triple
from tailrace.designs.art.rays import Array, Integers

# The most directions in a pass, and about the most rays that wait on the host between two tiles.
_DIRECTIONS = 1024
_WAITING_RAYS = 1 << 25

MOVES = np.kron(np.eye(3, dtype=np.int64), [[1], [-1]])
"""[heading, axis]: a step to the next block."""


class Pass(NamedTuple):
    """Directions, and an order of the tiles in which each comes after those upstream of it."""

    vectors: Array
    tiles: list[Integers]


@dataclass(frozen=True)
class Tiling:
    """A *tile* has a block for every element of every device. Blocks are alike, and vacuum pads the last."""

    shape: tuple[int, ...]
    sizes: Sizes
    devices: Triple

    @cached_property
    def span(self) -> Integers:
        """A tile's blocks along each axis."""
        return np.asarray(np.multiply(self.devices, self.sizes.elements))

    @cached_property
    def extent(self) -> Integers:
        """A block's cells along each axis: a whole number of groups, and no more than the tiles need."""
        tiles = _ceiling(np.array(self.shape), self.span * self.sizes.block)
        return self.sizes.lanes * _ceiling(np.array(self.shape), tiles * self.span * self.sizes.lanes)

    @cached_property
    def blocks(self) -> Integers:
        """Along each axis, those that hold cells."""
        return _ceiling(np.array(self.shape), self.extent)

    @cached_property
    def tiles(self) -> Integers:
        return _ceiling(self.blocks, self.span)

    def passes(self, vectors: Array) -> Iterator[Pass]:
        """Directions go together if they agree in sign along every axis that has several tiles."""
        is_back = (vectors < 0) & (self.tiles > 1)
        face = int(np.prod(self.shape)) // min(self.shape)
        most = _DIRECTIONS if self.tiles.max() == 1 else min(max(_WAITING_RAYS // face, 16), _DIRECTIONS)
        octants = is_back @ np.array([4, 2, 1], np.uint8)
        for octant in np.flatnonzero(np.bincount(octants)):
            signs = np.unravel_index(octant, (2, 2, 2))
            ranges = (
                range(count)[:: -1 if back else 1] for count, back in zip(self.tiles, signs, strict=True)
            )
            tiles, alike = (
                list(map(np.array, itertools.product(*ranges))),
                vectors[octants == octant],
            )
            count = -(-len(alike) // most)
            yield from (Pass(alike[start::count], tiles) for start in range(count))

    def places(self, tile: Integers, device: int) -> Integers:
        """[element, axis]: the block that each element of the device has in that tile."""
        corner = tile * self.span + np.multiply(np.unravel_index(device, self.devices), self.sizes.elements)
        return np.asarray(corner + list(np.ndindex(self.sizes.elements)))

    def holds_cells(self, places: Integers) -> Integers:
        """Whether these blocks [..., axis] are in the mesh."""
        return np.asarray(((places >= 0) & (places < self.blocks)).all(axis=-1))

    def routes(self, places: Integers) -> Integers:
        """[element, heading]: the way to the next block."""
        beyond = places[:, np.newaxis] + MOVES
        is_near = (beyond // self.span == places[:, np.newaxis] // self.span).all(axis=-1)
        return np.where(self.holds_cells(beyond), np.where(is_near, Route.NEIGHBOUR, Route.HOST), Route.VOID)

    def cells(self, place: Integers) -> tuple[slice, ...]:
        """A block's part of the mesh."""
        return tuple(map(slice, place * self.extent, (place + 1) * self.extent))


def _ceiling(a: Integers, b: Integers | int) -> Integers:
    return np.asarray(-(-a // b))
