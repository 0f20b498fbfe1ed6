"""What a product asks of the hardware. The shapes of C's rows come from a sample of them."""

import numpy as np

from tailrace.designs.spgemm import merger
from tailrace.designs.spgemm.cluster import LOOKUP_CYCLES
from tailrace.designs.spgemm.hardware import SpgemmHardware
from tailrace.designs.spgemm.matrices import Matrix, count_products
from tailrace.designs.spgemm.protocol import OFFSET_BITS, SpgemmPlan
from tailrace.sim.store_forecast import Load

SAMPLE = 256


class Forecast:
    """Predicts the cycles of a product on hardware with that plan and any number of elements."""

    def __init__(self, plan: SpgemmPlan, a: Matrix, b: Matrix) -> None:
        self._plan, self._a, self._b = plan, a, b
        products = count_products(a, b)
        self._rows = int(np.count_nonzero(products))
        # Each row is as likely as its share of the products.
        marks = (np.arange(SAMPLE) + 0.5) * products.sum() / SAMPLE
        rows, times = np.unique(np.searchsorted(np.cumsum(products), marks[marks > 0]), return_counts=True)
        figures = np.array([self._follow(row) for row in rows]).reshape(-1, 4)
        self._cycles, self._entries, self._written, _ = (
            times / SAMPLE * products.sum() / products[rows] @ figures
        )
        self._longest, _, _, self._rounds = figures.max(axis=0, initial=1)
        self._repeats = max(times @ figures[:, 3] / SAMPLE, 1)

    def _follow(self, row: int) -> tuple[float, int, int, int]:
        """An element's cycles, the row's entries and chunks, and the rounds that it takes."""
        plan, a, b = self._plan, self._a, self._b
        parts = [
            b.indices[b.indptr[k] : b.indptr[k + 1]] for k in a.indices[a.indptr[row] : a.indptr[row + 1]]
        ]
        blocks, cycles = set[int](), 0
        for columns in filter(len, parts):
            keys = set((columns >> OFFSET_BITS).tolist())
            blocks |= keys
            passed = max(
                min(len(blocks), plan.blocks) * int(plan.entries.pieces(len(columns))[0]) - len(keys), 0
            )
            cycles += max(len(columns) + passed, merger.round_trip(plan))
        entries = len(np.unique(np.concatenate(parts)))
        rounds = 1 + (len(blocks) > plan.blocks)
        return (
            rounds * cycles + entries + len(blocks) + 2 * merger.round_trip(plan),
            entries,
            int(plan.entries.pieces(entries)[0]),
            rounds,
        )

    def load(self, hardware: SpgemmHardware) -> Load:
        plan, a, clusters = self._plan, self._a, len(hardware.clusters)
        lengths, stored = np.diff(self._b.indptr), np.diff(a.indptr)
        pieces, words = plan.entries.pieces(lengths)[a.indices], plan.entries.words(lengths)[a.indices]

        # Rows of B get serials in the order of their first use, and rows of A go to the clusters in turn.
        _, firsts, which = np.unique(a.indices, return_index=True, return_inverse=True)
        is_first = np.zeros(a.nnz, np.bool_)
        is_first[firsts] = True
        fetched = np.cumsum(is_first * pieces)
        serial, is_miss = fetched[firsts][which], np.ones(a.nnz, np.bool_)
        is_fetched = is_first | (fetched - serial >= hardware.regions["data"][1] // 2)
        if plan.cache:
            line = np.repeat(np.arange(len(stored)) % clusters, stored) * plan.cache + serial % plan.cache
            order = np.argsort(line, kind="stable")
            is_miss[order] = np.diff((serial * clusters + line // plan.cache)[order], prepend=-1) != 0

        tokens = self._repeats * (pieces.sum() + self._rows)
        script = tokens / hardware.tokens.per_word + self._rows / 2
        results = self._entries / plan.entries.per_word + self._written / 2
        feeding = max(self._repeats * words.sum() + self._rows, tokens * LOOKUP_CYCLES * bool(plan.cache))
        return Load(
            cycles=max(
                self._cycles / hardware.elements + self._longest,
                max(feeding, self._entries + self._written) / clusters,
            ),
            read_words=script + self._repeats * words[is_miss].sum(),
            fetched_words=script + words[is_fetched].sum(),
            written_words=results,
            tokens=tokens,
            script_chunks=max(self._rows, tokens / hardware.tokens.per_chunk),
            fetched_chunks=pieces[is_fetched].sum(),
            written_chunks=self._written,
            rounds=int(self._rounds),
        )
