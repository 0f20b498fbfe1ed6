"""The flux of point sources, L exp(-tau) / (4 pi d²), at the centres of the cells.

The method is that of Okamoto, Yoshikawa and Umemura, "ARGOT: accelerated radiative transfer on grids using
oct-tree". Every rank traces one segment of each ray, and the segments' optical depths are added exactly.
"""

import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from tailrace import InputError
from tailrace.designs.art.argot import octree
from tailrace.designs.art.argot.processors import CPU, Processor, find_gpu
from tailrace.designs.art.argot.segments import OPAQUE, QUANTUM, Medium, trace
from tailrace.designs.art.argot.sources import Integers, Reals, Sources
from tailrace.kit import Ranks

__all__ = ["Share", "Sources", "point_flux", "trace_share"]

# In cells. A nearer source is diluted as if it were this far: 1/NEAREST² is the mean of 1/d² over a cell
# with the source at its centre.
NEAREST = 7.67412422244374**-0.5
FARTHEST = 1e12  # cells from the mesh's corner, along an axis; there the octree still resolves 1e-3 cells
_THICK = 1  # the optical depth of a cell across which no sources are merged
HELD_BYTES = 2**28  # of segments that wait for the other ranks'


class _Batch(NamedTuple):
    cells: Integers  # [ray]
    undimmed: Reals  # [frequency, ray]: the flux that vacuum would let through
    depths: Integers  # [frequency, ray]: of this rank's segments


@dataclass(frozen=True)
class Share:
    """One rank's share of the point sources' flux, and the rays that remain to be merged with the others'."""

    _flux: Reals  # [frequency, x, y, z], so far
    _batches: Iterator[_Batch]
    _ranks: Ranks | None
    _digest: int

    def merge(self) -> Reals:
        """The flux, [x, y, z, frequency]. All ranks call this together, and all get the same bits."""
        if self._ranks:
            self._ranks.check_alike(
                self._digest, what="the medium, the point sources, theta or the use of a GPU"
            )
            for batch in self._batches:
                (depths,) = self._ranks.all_reduce([batch.depths], [lambda a, b: np.minimum(a + b, OPAQUE)])
                _deposit(self._flux, batch._replace(depths=depths))
        return np.ascontiguousarray(np.moveaxis(self._flux, 0, 3))


def check_theta(theta: float) -> None:
    if not 0 <= theta < math.inf:
        raise InputError(f"theta is {theta}; the opening angle must be finite, 0 or more")


def point_flux(
    kappa: Reals,
    dx: float,
    sources: Sources,
    *,
    theta: float = 0,
    gpu: bool = False,
    ranks: Ranks | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Reals:
    """The flux, indexed like `kappa` by [x, y, z, frequency]. Its bits do not depend on the ranks.

    `kappa` must be finite and 0 or more, and `dx` positive. A node of the octree counts as one source where
    its side is less than `theta` times its distance, and no cell among its sources is opaque. That is
    blind to what lies further along the rays, so the default is the direct sum. `on_progress` is told the
    fraction done.
    """
    return trace_share(kappa, dx, sources, theta=theta, gpu=gpu, ranks=ranks, on_progress=on_progress).merge()


def trace_share(
    kappa: Reals,
    dx: float,
    sources: Sources,
    *,
    theta: float = 0,
    gpu: bool = False,
    ranks: Ranks | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Share:
    """The half of `point_flux` that makes no MPI call, and so may run in any thread.

    A process on its own does all the work here. One of several stops when it holds HELD_BYTES of segments,
    and traces the others as it merges.
    """
    check_theta(theta)
    if len(remote := np.flatnonzero((np.abs(sources.positions) > FARTHEST * dx).any(axis=1))):
        raise InputError(
            f"source {remote[0]}, at {sources.positions[remote[0]].tolist()}, is more than {FARTHEST:.0e} "
            f"cells from the mesh; give positions in the units of dx, which is {dx:g}"
        )
    if not math.isfinite(float(sources.luminosities.sum()) / dx / dx):
        raise InputError("the flux would overflow binary64; give luminosities and dx in other units")
    flux = np.zeros((kappa.shape[3], *kappa.shape[:3]))
    batches = _batches(kappa, dx, sources, theta, find_gpu() if gpu else CPU, ranks, on_progress)
    if not ranks:
        for batch in batches:
            _deposit(flux, batch)
        return Share(flux, batches, None, 0)

    held, room = [], HELD_BYTES
    for batch in batches:
        held.append(batch)
        room -= sum(array.nbytes for array in batch)
        if room <= 0:
            break
    digest = 0
    for part in (*kappa.shape, dx, theta, gpu), kappa, sources.positions, sources.luminosities:
        digest = zlib.crc32(np.ascontiguousarray(part, np.float64).ravel().data, digest)
    return Share(flux, chain(held, batches), ranks, digest)


def _batches(
    kappa: Reals,
    dx: float,
    sources: Sources,
    theta: float,
    processor: Processor,
    ranks: Ranks | None,
    on_progress: Callable[[float], None] | None,
) -> Iterator[_Batch]:
    """Batches of rays, in the same order on every rank, with the optical depth of this rank's segments."""
    shining = sources.luminosities.any(axis=1)
    if not shining.any():
        return
    shape = kappa.shape[:3]
    tree = octree.build(sources.positions[shining] / dx, sources.luminosities[shining], shape)
    if theta:
        tree = octree.kept_apart(tree, kappa.max(axis=3) > _THICK / dx)
    pairs, done = math.prod(shape) * int(tree.populations[0]), 0
    tree = octree.Octree(*map(processor.send, tree))
    medium = Medium.of(kappa, dx)
    medium = medium._replace(quanta=processor.send(medium.quanta))
    segment = (ranks.rank, ranks.size) if ranks else (0, 1)
    for cells, nodes in octree.walk(tree, shape, theta, processor.batch):
        centres = octree.cell_centres(cells, shape)
        vectors = tree.centres.take(nodes, axis=1) - centres
        spheres = 4 * np.pi * np.maximum(octree.squared_lengths(vectors), NEAREST**2)
        undimmed = tree.luminosities.take(nodes, axis=1) / spheres / dx / dx
        depths = trace(medium, centres, vectors, *segment)
        if on_progress:
            done += int(tree.populations[nodes].sum())
            on_progress(done / pairs)
        yield _Batch(*map(processor.fetch, (cells, undimmed, depths)))


def _deposit(flux: Reals, batch: _Batch) -> None:
    """Adds a batch's flux to its cells, on the host: a GPU would add a cell's rays in no fixed order."""
    for band, undimmed, depths in zip(flux, batch.undimmed, batch.depths, strict=True):
        np.add.at(band.reshape(-1), batch.cells, undimmed * np.exp(-QUANTUM * depths))
