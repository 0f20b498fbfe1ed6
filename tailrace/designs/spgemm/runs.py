"""The runs of tokens that make C: whole rows, and then panels of the rows that came back cut."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tailrace.designs.spgemm.matrices import Matrix
from tailrace.designs.spgemm.protocol import KEY_BITS, OFFSET_BITS, SpgemmPlan
from tailrace.hw.fabric.chunks.items import Integers
from tailrace.hw.fabric.runs import batches, places_in_runs, starts_of_runs

_BATCH = 1 << 23  # products of cut rows that are sorted at a time


class Runs(NamedTuple):
    """Sequences of `sizes` tokens. Each computes a row of C, from the block at which it `begins`."""

    rows: Integers
    begins: Integers
    sizes: Integers
    # For each token, a chunk of B and a stored entry of A.
    chunks: Integers
    entries: Integers


class Tiler:
    """`lengths` are those of B's chunks."""

    def __init__(self, plan: SpgemmPlan, a: Matrix, b: Matrix) -> None:
        self._plan, self._a, self._b = plan, a, b
        self.lengths = plan.entries.lengths(np.diff(b.indptr))

    def whole(self, rows: Integers) -> Runs:
        """A run for each of those rows, all of which have products."""
        a, pieces = self._a, self._plan.entries.pieces(np.diff(self._b.indptr))
        stored = np.diff(a.indptr)[rows]
        entries = _spans(a.indptr[rows], stored)
        firsts, repeats = (np.cumsum(pieces) - pieces)[a.indices[entries]], pieces[a.indices[entries]]
        sizes = np.add.reduceat(repeats, np.cumsum(stored) - stored)
        return Runs(rows, np.zeros_like(rows), sizes, _spans(firsts, repeats), np.repeat(entries, repeats))

    def panels(self, rows: Integers, begins: Integers, products: Integers) -> Iterator[Runs]:
        """The rest of those rows, in panels of as many blocks as an element holds.

        A panel names only the chunks that reach into it, so the work grows no faster than a row's length.
        """
        keys = self._b.indices.astype(np.int64) >> OFFSET_BITS
        chunks = np.repeat(np.arange(len(self.lengths)), self.lengths)
        distinct = starts_of_runs(chunks << KEY_BITS | keys)
        keys, counts = keys[distinct], np.bincount(chunks[distinct])
        for start, stop in pairwise(batches(products, _BATCH)):
            yield self._split(self.whole(rows[start:stop])._replace(begins=begins[start:stop]), keys, counts)

    def _split(self, runs: Runs, keys: Integers, counts: Integers) -> Runs:
        """`keys` are those of the blocks that each chunk touches, and `counts` how many they are."""
        touched = counts[runs.chunks]
        token = np.repeat(np.arange(len(touched)), touched)
        key = keys[_spans((np.cumsum(counts) - counts)[runs.chunks], touched)]
        run = np.repeat(np.arange(len(runs.rows)), runs.sizes)[token]
        is_left = key >= runs.begins[run]
        blocks, which = np.unique((run << KEY_BITS | key)[is_left], return_inverse=True)
        opens = places_in_runs(np.bincount(blocks >> KEY_BITS)) % self._plan.blocks == 0
        # Within a panel the tokens keep their order, which is that of the sums.
        pairs = np.sort((np.cumsum(opens) - 1)[which] * len(touched) + token[is_left])
        panel, token = np.divmod(pairs[starts_of_runs(pairs)], len(touched))
        owners, begins = np.divmod(blocks[opens], 1 << KEY_BITS)
        return Runs(runs.rows[owners], begins, np.bincount(panel), runs.chunks[token], runs.entries[token])


def _spans(starts: Integers, lengths: Integers) -> Integers:
    """The indices of those ranges, concatenated."""
    return np.asarray(np.repeat(starts, lengths) + places_in_runs(lengths))
