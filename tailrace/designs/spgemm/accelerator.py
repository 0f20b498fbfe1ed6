"""The host program: it puts the rows into the store, and takes those of C out."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tailrace.cores.limbs import Patterns
from tailrace.designs.spgemm.hardware import SpgemmHardware
from tailrace.designs.spgemm.matrices import Matrix, count_products
from tailrace.designs.spgemm.protocol import BLOCK, OFFSET_BITS
from tailrace.designs.spgemm.runs import Runs, Tiler
from tailrace.hw.fabric.chunks.items import CONTINUES, IS_CUT, Integers
from tailrace.hw.fabric.chunks.port import ENDS_RUN, NO_CHUNK
from tailrace.hw.fabric.chunks.store import Chunk, Partition
from tailrace.hw.fabric.runs import batches
from tailrace.hw.hardware import Host
from tailrace.hw.patterns.scripted import Script

_COLLECTED = 1 << 13  # chunks of C at a time


def multiply(host: Host, a: Matrix, b: Matrix) -> Matrix:
    """A·B in the hardware's format, unscaled. A row that overflows its buffer is finished in panels."""
    hardware = host.hardware
    assert isinstance(hardware, SpgemmHardware)
    tiler, factors = Tiler(hardware.plan, a, b), hardware.format.encode(a.data)
    entries = {"column": b.indices, "value": hardware.format.encode(b.data)}
    hardware.publish(host, Partition.DATA, hardware.plan.entries.to_chunks(entries, tiler.lengths))
    products, shape = count_products(a, b), (a.shape[0], b.shape[1])
    if not len(rows := np.flatnonzero(products)):
        return sparse.csr_array(shape)

    def make(runs: Runs) -> tuple[Matrix, NDArray[np.bool_]]:
        """A row for each run, and whether it is cut."""
        work = np.add.reduceat(tiler.lengths[runs.chunks], np.cumsum(runs.sizes) - runs.sizes)
        room = hardware.plan.entries.pieces(np.minimum(work, min(hardware.plan.blocks * BLOCK, shape[1])))
        ids = Partition.RESULTS.first + np.cumsum(room) - room
        hardware.publish(host, Partition.RESULTS, room=int(room.sum()))
        hardware.follow(host, _script(hardware, runs, factors, ids, work), work=int(work.sum()))
        pieces = (ids[start:stop] for start, stop in pairwise(batches(room, _COLLECTED)))
        parts, cuts = zip(*(_collect(host, hardware, piece, shape[1]) for piece in pieces), strict=True)
        return sparse.vstack(parts, "csr"), np.concatenate(cuts)

    made, is_cut = make(tiler.whole(rows))
    if is_cut.any():
        begins = (made.indices[made.indptr[1:][is_cut] - 1].astype(np.int64) >> OFFSET_BITS) + 1
        rests = tiler.panels(rows[is_cut], begins, products[rows[is_cut]])
        owners, parts = zip((rows, made), *((runs.rows, make(runs)[0]) for runs in rests), strict=True)
        order = np.argsort(rows := np.concatenate(owners), kind="stable")
        rows, made = rows[order], sparse.vstack(parts, "csr")[order]
    starts = made.indptr[np.searchsorted(rows, np.arange(shape[0] + 1))]
    return sparse.csr_array((made.data, made.indices, starts), shape)


def _script(hardware: SpgemmHardware, runs: Runs, factors: Patterns, ids: Integers, work: Integers) -> Script:
    """The runs write to those `ids`. The devices get equal `work`."""
    is_resumed = runs.begins > 0
    sizes = runs.sizes + is_resumed + 1
    ends = np.cumsum(sizes) - 1
    starts = (ends - sizes + 1)[is_resumed]

    chunk, operand = np.zeros(sizes.sum(), np.int64), np.zeros(sizes.sum(), factors.dtype)
    chunk[starts], operand[starts] = NO_CHUNK, runs.begins[is_resumed]
    chunk[ends], operand[ends] = NO_CHUNK | ENDS_RUN, ids
    is_product = chunk == 0
    chunk[is_product], operand[is_product] = Partition.DATA.first + runs.chunks, factors[runs.entries]

    devices = hardware.topology.devices
    device = (np.cumsum(work) - work) * devices // work.sum()
    return Script(
        tokens={"chunk": chunk, "operand": operand},
        lengths=hardware.tokens.lengths(sizes),
        chunks=np.bincount(device, hardware.tokens.pieces(sizes), devices).astype(np.int64),
        results=np.bincount(device, minlength=devices),
    )


def _collect(
    host: Host, hardware: SpgemmHardware, ids: Integers, width: int
) -> tuple[Matrix, NDArray[np.bool_]]:
    """The row that starts at each id, and whether it is cut."""
    found, going = dict[int, Chunk](), ids.tolist()
    while going:
        found.update(zip(going, host.store.read(going), strict=True))
        going = [id + 1 for id in going if found[id].metadata & CONTINUES]
    chunks = [found[id] for id in sorted(found)]
    entries, counts = hardware.plan.entries.from_chunks(chunks)
    flags = np.array([chunk.metadata for chunk in chunks])
    is_last = flags & CONTINUES == 0
    columns, starts = (
        entries["column"].astype(np.int32),
        np.r_[0, np.cumsum(counts)[is_last]].astype(np.int32),
    )
    rows = sparse.csr_array((hardware.format.decode(entries["value"]), columns, starts), (len(ids), width))
    return rows, flags[is_last] & IS_CUT > 0
