"""The octree of the sources, and the rays that its opening angle leaves. Lengths are in cells."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.designs.art.argot.sources import Integers, Reals

_LEVELS = 52  # binary64 tells no finer cubes of the root apart, so sources that share such a cube are a leaf


class Octree(NamedTuple):
    """Node 0 is the root. A cube with one child is left out: whoever accepts it accepts the child, which
    is the same source. So there are fewer than two nodes a source, however they cluster."""

    centres: Reals  # [axis, node], weighted by the luminosity of all frequencies
    luminosities: Reals  # [frequency, node]
    lows: Reals  # [axis, node]: the least coordinates of its sources
    highs: Reals
    sides: Reals  # 0 for a leaf, and infinite for a node that is always opened
    populations: Integers  # how many sources a node stands for
    children: Integers  # [node, octant], or -1


class Rays(NamedTuple):
    """Rays from the centres of mesh cells to the centres of octree nodes."""

    cells: Integers  # indices into the flattened mesh
    nodes: Integers


def build(positions: Reals, luminosities: Reals, shape: tuple[int, ...]) -> Octree:
    """The root is the smallest cube around the mesh and the sources. Every source must shine."""
    corner = np.minimum(positions.min(axis=0), 0)
    root = (np.maximum(positions.max(axis=0), shape) - corner).max()
    addresses = np.minimum((positions - corner) / root * 2**_LEVELS, 2**_LEVELS - 1).astype(np.int64)
    weights = luminosities.sum(axis=1)

    generations, nodes = [], 0
    members, starts = np.arange(len(positions)), np.zeros(1, np.int64)  # a generation's sources, by node
    while len(members):
        populations = np.diff(starts, append=len(members))
        owners = np.repeat(np.arange(len(starts)), populations)
        firsts = members[starts]
        # Offsets from a node's first source leave a leaf exactly where its source is.
        offsets = positions[members] - positions[firsts][owners]
        shares = weights[members] / np.add.reduceat(weights[members], starts)[owners]
        centres = positions[firsts] + np.add.reduceat(shares[:, None] * offsets, starts)
        spectra = np.add.reduceat(luminosities[members], starts)
        lows, highs = (extreme.reduceat(positions[members], starts) for extreme in (np.minimum, np.maximum))
        # The highest bit in which its sources' addresses differ gives a node's side, and their octants.
        differences = np.bitwise_or.reduce(addresses[members] ^ addresses[firsts][owners], axis=1)
        _, heights = np.frexp(np.bitwise_or.reduceat(differences, starts))
        sides = np.where(heights > 0, np.ldexp(root, heights - _LEVELS), 0)

        divided = heights[owners] > 0
        members, owners = members[divided], owners[divided]
        slots = 8 * owners + (addresses[members] >> (heights[owners, None] - 1) & 1) @ (4, 2, 1)
        order = np.argsort(slots, kind="stable")
        members = members[order]
        taken, starts = np.unique(slots[order], return_index=True)
        nodes += len(sides)
        children = np.full((len(sides), 8), -1)
        children.flat[taken] = nodes + np.arange(len(taken))
        generations.append((centres, spectra, lows, highs, sides, populations, children))
    fields = list(map(np.concatenate, zip(*generations, strict=True)))
    return Octree(*(field.T.copy() for field in fields[:4]), *fields[4:])


def kept_apart(tree: Octree, is_opaque: NDArray[np.bool_]) -> Octree:
    """Always opens a node with an opaque cell in the box around its sources: its centre might lie in that."""
    counts = np.pad(is_opaque.cumsum(0, np.int32).cumsum(1, np.int32).cumsum(2, np.int32), (1, 0))
    sizes = np.array(is_opaque.shape)[:, None]
    ends = [np.clip(x, 0, sizes).astype(np.int64) for x in (np.ceil(tree.lows) - 1, np.floor(tree.highs) + 1)]
    inside = sum(
        (-1) ** (1 + x + y + z) * counts[ends[x][0], ends[y][1], ends[z][2]]
        for x, y, z in np.ndindex(2, 2, 2)
    )
    return tree._replace(sides=np.where((inside > 0) & (tree.sides > 0), np.inf, tree.sides))


def cell_centres(cells: Integers, shape: tuple[int, ...]) -> Reals:
    """[axis, cell]."""
    rows = cells // shape[2]
    planes = rows // shape[1]
    return np.stack([planes, rows - planes * shape[1], cells - rows * shape[2]]) + 0.5


def squared_lengths(vectors: Reals) -> Reals:
    x, y, z = vectors
    squares: Reals = x * x + y * y + z * z
    return squares


def walk(tree: Octree, shape: tuple[int, ...], theta: float, batch: int) -> Iterator[Rays]:
    """For each cell, the rays to the leaves and to the nodes of side s at a distance d with s/d < theta,
    that lie in no larger such node. They come fewer than 2 × `batch` at a time, in a fixed order."""
    found: list[Rays] = []
    count = 0
    for rays in _descend(tree, shape, theta, batch):
        found.append(rays)
        count += len(rays.cells)
        if count >= batch:
            yield Rays(*map(np.concatenate, zip(*found, strict=True)))
            found, count = [], 0
    if count:
        yield Rays(*map(np.concatenate, zip(*found, strict=True)))


def _descend(tree: Octree, shape: tuple[int, ...], theta: float, batch: int) -> Iterator[Rays]:
    """Depth first, so that at most 8 × `batch` candidates a generation wait."""
    size = math.prod(shape)
    for first in range(0, size, batch):
        cells = np.arange(first, min(first + batch, size), like=tree.sides)
        waiting = [Rays(cells, np.zeros_like(cells))]
        while waiting:
            cells, nodes = waiting.pop()
            sides = tree.sides[nodes]
            squares = squared_lengths(tree.centres.take(nodes, axis=1) - cell_centres(cells, shape))
            accepted = (sides == 0) | (sides < theta * np.sqrt(squares))
            (chosen,), (opened,) = np.nonzero(accepted), np.nonzero(~accepted)
            yield Rays(cells[chosen], nodes[chosen])
            children = tree.children.take(nodes[opened], axis=0).ravel()
            (slots,) = np.nonzero(children >= 0)
            cells, nodes = cells[opened][slots // 8], children[slots]
            waiting += [Rays(cells[i : i + batch], nodes[i : i + batch]) for i in range(0, len(cells), batch)]
