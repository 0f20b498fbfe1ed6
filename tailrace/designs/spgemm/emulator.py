"""The untimed model of a device: the same chunks from the same script, through the kernels' word graphs."""

from itertools import pairwise

import numpy as np

from tailrace.cores.limbs import Patterns
from tailrace.designs.spgemm.protocol import COLUMN_BITS, OFFSET_BITS, SpgemmPlan
from tailrace.hw.fabric.chunks.items import CONTINUES, IS_CUT, Integers
from tailrace.hw.fabric.chunks.port import ENDS_RUN, NO_CHUNK
from tailrace.hw.fabric.chunks.store import Chunk, Store
from tailrace.hw.fabric.runs import places_in_runs, starts_of_runs

_BATCH = 1 << 14  # tokens, in whole rows


def interpret(plan: SpgemmPlan, store: Store, chunk: Integers, operand: Patterns) -> list[Chunk]:
    """Writes each row of C, and gives the chunks."""
    ends = np.flatnonzero(chunk & ENDS_RUN) + 1
    cuts = np.unique(np.r_[0, ends[np.searchsorted(ends, np.arange(_BATCH, len(chunk), _BATCH))], len(chunk)])
    return [each for a, b in pairwise(cuts) for each in _rows(plan, store, chunk[a:b], operand[a:b])]


def _rows(plan: SpgemmPlan, store: Store, chunk: Integers, operand: Patterns) -> list[Chunk]:
    is_end, has_chunk = chunk & ENDS_RUN > 0, chunk & NO_CHUNK == 0
    row: Integers = np.cumsum(is_end) - is_end
    begins = np.zeros(is_end.sum(), np.int64)
    begins[row[~has_chunk & ~is_end]] = operand[~has_chunk & ~is_end]

    ids, which = np.unique(chunk[has_chunk], return_inverse=True)
    entries, lengths = plan.entries.from_chunks(store.read(ids.tolist()))
    counts = lengths[which]
    at = np.repeat((np.cumsum(lengths) - lengths)[which], counts) + places_in_runs(counts)
    token, column = np.repeat(np.flatnonzero(has_chunk), counts), entries["column"][at].astype(np.int64)

    # Products of one place in C become neighbours, in the order of their tokens.
    place = row[token] << COLUMN_BITS | column
    order = np.flatnonzero(column >> OFFSET_BITS >= begins[row[token]])
    order = order[np.argsort(place[order], kind="stable")]
    blocks = np.cumsum(np.diff(place[order] >> OFFSET_BITS, prepend=-1) != 0)
    rows = row[token[order]]
    is_kept = blocks - blocks[starts_of_runs(rows)][rows] < plan.blocks
    order, is_cut = order[is_kept], np.bincount(rows, ~is_kept) > 0

    products = plan.product.model(operand[token[order]], entries["value"][at[order]], raw=True)
    starts = starts_of_runs(place[order])
    is_first = np.zeros(len(order), np.uint64)
    is_first[starts] = 1
    running = plan.sums({"product": products[:, None], "is_first": is_first[:, None]}, every_step=True)
    totals = running["total"][np.append(starts[1:], len(order)) - 1, 0]

    sizes = np.bincount(row[token[order[starts]]])
    pieces = plan.entries.pieces(sizes)
    piece, owner = places_in_runs(pieces), np.repeat(np.arange(len(pieces)), pieces)
    flags = CONTINUES * (piece < pieces[owner] - 1) | IS_CUT * is_cut[owner]
    patterns = {"column": column[order[starts]], "value": totals}
    results = plan.entries.to_chunks(patterns, plan.entries.lengths(sizes), flags)
    store.write((operand[is_end].astype(np.int64)[owner] + piece).tolist(), results)
    return results
