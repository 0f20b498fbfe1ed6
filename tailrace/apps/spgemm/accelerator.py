"""The host program: it puts the rows into the store, and takes those of C out."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse

from tailrace.apps import ranges
from tailrace.apps.spgemm.matrices import Matrix, count_products, locate
from tailrace.cores.limbs import Patterns
from tailrace.hw.designs.spgemm.hardware import SpgemmHardware
from tailrace.hw.designs.spgemm.protocol import BLOCK, OFFSET_BITS
from tailrace.hw.fabric.chunks.items import CONTINUES, IS_CUT, Integers
from tailrace.hw.fabric.chunks.port import ENDS_RUN, NO_CHUNK
from tailrace.hw.fabric.chunks.store import Shelf
from tailrace.hw.hardware import Host
from tailrace.hw.patterns.scripted import Script
from tailrace.hw.runs import places_in_runs


def multiply(host: Host, a: Matrix, b: Matrix) -> Matrix:
    """Rows that come back cut go through again, from where they ended, until none is left."""
    hardware = host.hardware
    assert isinstance(hardware, SpgemmHardware)
    format, entries = hardware.format, hardware.plan.entries
    factors = ranges.encode(format, a.data, "A's entries", partial(locate, a, "A"))
    values = factors if b is a else ranges.encode(format, b.data, "B's entries", partial(locate, b, "B"))
    lengths = entries.lengths(np.diff(b.indptr))
    hardware.publish(host, Shelf.DATA, entries.to_chunks({"column": b.indices, "value": values}, lengths))

    products = count_products(a, b)
    rows = np.flatnonzero(products)
    begins, parts = np.zeros_like(rows), [(rows[:0], rows[:0], rows[:0], values[:0])]
    while len(rows):
        room = entries.pieces(np.minimum(products[rows], min(hardware.plan.blocks * BLOCK, b.shape[1])))
        ids = Shelf.RESULTS.first + np.cumsum(room) - room
        hardware.publish(host, Shelf.RESULTS, room=int(room.sum()))
        script = _script(hardware, a, factors, b, rows, begins=begins, ids=ids, work=products[rows])
        hardware.follow(host, script, work=int(products[rows].sum()))
        begins = np.zeros_like(rows)
        for which, is_cut, counts, columns, sums in _collect(host, hardware, ids):
            parts.append((rows[which], counts, columns, sums))
            begins[which[is_cut]] = (columns[np.cumsum(counts)[is_cut] - 1] >> OFFSET_BITS) + 1
        rows, begins = rows[begins > 0], begins[begins > 0]

    owners, counts, columns, sums = map(np.concatenate, zip(*parts, strict=True))
    pieces = np.argsort(owners, kind="stable")
    order = np.repeat((np.cumsum(counts) - counts)[pieces], counts[pieces]) + places_in_runs(counts[pieces])
    starts = np.r_[0, np.cumsum(np.bincount(owners, counts, a.shape[0]).astype(np.int64))]
    c = sparse.csr_array((np.zeros(len(order)), columns[order], starts), shape=(a.shape[0], b.shape[1]))
    c.data = ranges.decode(format, sums[order], partial(locate, c, "C"))
    return c


def _script(
    hardware: SpgemmHardware,
    a: Matrix,
    factors: Patterns,
    b: Matrix,
    rows: Integers,
    *,
    begins: Integers,
    ids: Integers,
    work: Integers,
) -> Script:
    """A run for each of those rows of A. The devices get equal `work`."""
    stored = np.diff(a.indptr)[rows]
    at = np.repeat(a.indptr[rows], stored) + places_in_runs(stored)
    pieces = hardware.plan.entries.pieces(np.diff(b.indptr))
    firsts, repeats = (np.cumsum(pieces) - pieces)[a.indices[at]], pieces[a.indices[at]]
    sizes = np.add.reduceat(repeats, np.cumsum(stored) - stored) + (begins > 0) + 1
    ends = np.cumsum(sizes) - 1
    starts = (ends - sizes + 1)[begins > 0]

    chunk, operand = np.zeros(sizes.sum(), np.int64), np.zeros(sizes.sum(), factors.dtype)
    chunk[starts], operand[starts] = NO_CHUNK, begins[begins > 0]
    chunk[ends], operand[ends] = NO_CHUNK | ENDS_RUN, ids
    is_product = chunk == 0
    chunk[is_product] = Shelf.DATA.first + np.repeat(firsts, repeats) + places_in_runs(repeats)
    operand[is_product] = np.repeat(factors[at], repeats)

    devices = hardware.topology.devices
    device = (np.cumsum(work) - work) * devices // work.sum()
    return Script(
        tokens={"chunk": chunk, "operand": operand},
        lengths=hardware.tokens.lengths(sizes),
        chunks=np.bincount(device, hardware.tokens.pieces(sizes), devices).astype(np.int64),
        results=np.bincount(device, minlength=devices),
    )


def _collect(host: Host, hardware: SpgemmHardware, ids: Integers) -> Iterator[tuple[Patterns, ...]]:
    """The rows' first chunks, then their second, and so on: which rows, whether cut, and the entries."""
    which = np.arange(len(ids))
    while len(which):
        chunks = host.store.read(ids[which].tolist())
        flags = np.array([chunk.metadata for chunk in chunks])
        entries, counts = hardware.plan.entries.from_chunks(chunks)
        yield which, flags & IS_CUT > 0, counts, entries["column"].astype(np.int64), entries["value"]
        which, ids = which[flags & CONTINUES > 0], ids + 1
