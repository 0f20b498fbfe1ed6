"""The cycles of a call of the merger, predicted from the patterns of A and B, or from their sizes alone."""

import heapq
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tailrace.hw.fabric.runs import runs_of, starts_of_runs
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.merger import sums, trie
from tailrace.hw.programs.merger.model import Array, products_of_rows
from tailrace.hw.programs.merger.plan import DIGIT_BITS, INDEX_BITS, MergerPlan

SAMPLE = 256
"""Rows of C that are looked at. The others are taken to be like those with as many products."""
_FOLLOWED = 1 << 14  # rows whose schedule is followed; the others are taken to be like them
_INTERLEAVED = 1 << 17  # likewise, words of B whose order in time is followed
_HIT = 16  # cycles from an element's request to its answer
# These are fitted to simulated RTL. A miss delays that many rows. The elements' cycles and the memory's add
# up in the first norm, since C is stored in bursts, which hold up the loads. The second adds the caches'.
_DELAYED, _BLEND, _BUSIEST = 3, 2.4, 8


class Patterns(NamedTuple):
    a_indptr: Array
    a_indices: Array
    b_indptr: Array
    b_indices: Array

    def are_sound(self) -> bool:
        """Whether each index lies in the array that it points into."""
        pairs = (self.a_indptr, self.a_indices), (self.b_indptr, self.b_indices)
        ascend = all(len(x) and (np.diff(x, prepend=0, append=len(y)) >= 0).all() for x, y in pairs)
        return ascend and bool(np.all((self.a_indices >= 0) & (self.a_indices < len(self.b_indptr) - 1)))


def from_sizes(plan: MergerPlan, memory: MemoryPlan, a_entries: int, b_rows: int, b_entries: int) -> float:
    """As if B's rows were equally long, and every other product made an entry of C."""
    products = a_entries * b_entries / max(b_rows, 1)
    moved = a_entries + len(plan.clusters) * b_entries + products / 2
    return _latency(plan, memory) + max(1.5 * products / plan.elements, _lines(plan, memory, moved))


def from_patterns(plan: MergerPlan, memory: MemoryPlan, patterns: Patterns) -> float:
    """The elements' schedule, slowed by the device's memory and by the busiest cluster's caches."""
    products = products_of_rows(patterns.a_indptr, patterns.a_indices, patterns.b_indptr)
    if not products.any():
        return _latency(plan, memory) + len(products)
    cycles, entries, passes = _rows(plan, patterns, products)
    owners = np.arange(len(products)) // plan.batch % len(plan.clusters)
    loads = np.array([_load(plan, patterns, np.flatnonzero(owners == k), passes) for k in np.unique(owners)])
    of_a, of_pointers, of_b = loads[:, 1:].sum(axis=0)
    moved = entries.sum() + plan.line * (of_a + of_pointers / 2 + of_b + len(products) / plan.batch)
    misses = -np.expm1(-_DELAYED * loads[:, 1:].sum(axis=0) / len(products))
    followed = slice(_FOLLOWED)
    scheduled = _schedule(plan, cycles[followed], entries[followed], _latency(plan, memory, misses.sum()))
    scheduled *= cycles.sum() / cycles[followed].sum()
    blended = np.linalg.norm([scheduled, _lines(plan, memory, moved)], _BLEND)
    return _latency(plan, memory) + float(np.linalg.norm([blended, loads[:, 0].max()], _BUSIEST))


def _latency(plan: MergerPlan, memory: MemoryPlan, misses: float = 3) -> float:
    """Of a row, if that many miss of its entry of A, its row pointers and its entry of B."""
    miss = memory.hit_latency + memory.miss_penalty + plan.line // plan.word
    return misses * miss + 5 * _HIT + trie.latency(plan) + sums.spacing(plan)


def _load(plan: MergerPlan, patterns: Patterns, rows: Array, passes: Array) -> tuple[float, ...]:
    """The cycles of the busiest cache in the cluster that has those rows, and the misses of each."""
    a_indptr, a_indices, b_indptr, _ = patterns
    stored = np.diff(a_indptr)[rows]
    named = a_indices[runs_of(a_indptr[rows], stored)]
    starts, finals = b_indptr[named], np.maximum(b_indptr[named + 1] - 1, b_indptr[named])
    first, counts = starts // plan.word, finals // plan.word - starts // plan.word + 1
    words = counts @ np.repeat(passes[rows], stored)
    lines = runs_of(starts // plan.line, finals // plan.line - starts // plan.line + 1)
    of_pointers = _misses(named // plan.line, plan.cache_lines["pointers_of_b"])
    of_b, fill = _misses(lines, plan.cache_lines["entries_of_b"]), plan.line // plan.word
    of_b += counts.sum() * _evictions(plan, first, counts, np.repeat(np.arange(len(rows)), stored))
    busiest = max(words + fill * of_b, len(named) + fill * of_pointers)
    return busiest, len(named) / plan.line + len(rows) / plan.batch, of_pointers, of_b


def _evictions(plan: MergerPlan, first: Array, counts: Array, rows: Array) -> float:
    """The further misses for each word of B, since the elements read in turns and not row after row.

    Each entry of A has the number of its row in the cluster, and names `counts` words from the `first` on.
    """
    head = slice(min(np.searchsorted(np.cumsum(counts), _INTERLEAVED) + 1, _FOLLOWED))
    lines = runs_of(first[head], counts[head]) * plan.word // plan.line
    lengths = np.bincount(rows[head], counts[head]).astype(np.int64)
    free = [0] * max(plan.clusters)  # when each element takes its next row
    times = runs_of(np.array([heapq.heapreplace(free, free[0] + n) for n in lengths.tolist()], int), lengths)
    slots = plan.cache_lines["entries_of_b"]
    more = _misses(lines[np.argsort(times, kind="stable")], slots) - _misses(lines, slots)
    return more / max(len(lines), 1)


@dataclass
class _Element:
    """The `ends` of its latest rows, and the words of C that it holds, with the time at which each leaves."""

    ends: deque[float]
    backlog: deque[tuple[float, float]] = field(default_factory=deque)
    held: float = 0


class _Cluster:
    """When each of its latest rows was `given` to an element, and when it was `written`."""

    def __init__(self, plan: MergerPlan, size: int, latency: float) -> None:
        self._plan, self._latency = plan, latency
        self._elements = deque(_Element(_times(plan.rows)) for _ in range(size))
        self.given, self.written = _times(2 * plan.batch), _times(plan.rows_in_flight)

    def make(self, cycles: float, words: float, arrives: float, placed: float) -> float:
        """Follows a row that is stored once it is `placed`. Gives the time at which its length is known."""
        plan, ready = self._plan, max(arrives, self.given[-1] + 2, self.written[0])
        given, turn = min((max(ready, element.ends[0]), k) for k, element in enumerate(self._elements))
        self._elements.rotate(-1 - turn)
        element = self._elements[-1]
        end = max(element.ends[-1], given + self._latency) + cycles
        element.held += words
        while element.backlog and element.held > plan.backlog:
            freed, leaves = element.backlog.popleft()
            element.held, end = element.held - freed, max(end, leaves)
        self.given.append(given)
        self.written.append(max(max(self.written[-1], placed) + words, end))
        element.ends.append(end)
        element.backlog.append((words, self.written[-1]))
        return end


def _times(count: int) -> deque[float]:
    return deque([0.0] * count, count)


def _schedule(plan: MergerPlan, cycles: Array, entries: Array, latency: float) -> float:
    """Follows rows of those cycles and entries through the elements, and out of them in order."""
    clusters = [_Cluster(plan, size, latency) for size in plan.clusters]
    arrives = counted = placed = 0.0
    for row, (own, count) in enumerate(zip(cycles.tolist(), entries.tolist(), strict=True)):
        cluster = clusters[row // plan.batch % len(clusters)]
        arrives, placed = max(arrives + 1, cluster.given[0]), placed if row % plan.batch else counted
        counted = max(counted + 1, cluster.make(own, count / plan.word + 0.5, arrives, placed))
    return max(cluster.written[-1] for cluster in clusters) - latency


def _lines(plan: MergerPlan, memory: MemoryPlan, entries: float) -> float:
    """The cycles that the device's memory takes for that many."""
    return entries * (INDEX_BITS + plan.value_stride) / memory.line_bits / memory.dram.rate


def _misses(lines: Array, slots: int) -> int:
    """Of a direct-mapped cache that is asked for those lines in order."""
    return len(starts_of_runs(lines[np.argsort(lines % slots, kind="stable")]))


def _rows(plan: MergerPlan, patterns: Patterns, products: Array) -> list[Array]:
    """Each row's cycles in its element, its entries and its passes, from a sample of rows."""
    order = np.argsort(products, kind="stable")
    running = np.cumsum(products[order] + 1)
    sample = order[np.searchsorted(running, np.linspace(0, running[-1], SAMPLE))]
    rows, which = np.unique(sample, return_inverse=True)
    figures = np.array([_row(plan, patterns, row) for row in rows])[which]
    counts, group, sizes = np.unique(products[sample], return_inverse=True, return_counts=True)
    return [np.interp(products, counts, np.bincount(group, column) / sizes) for column in figures.T]


def _row(plan: MergerPlan, patterns: Patterns, row: int) -> tuple[int, int, int]:
    a_indptr, a_indices, b_indptr, b_indices = patterns
    named = a_indices[a_indptr[row] : a_indptr[row + 1]]
    columns = b_indices[runs_of(b_indptr[named], b_indptr[named + 1] - b_indptr[named])]
    distinct = np.unique(columns)
    passes = _passes(plan, distinct)
    again = (passes - 1) * (len(columns) + 4 * _HIT + trie.latency(plan))
    return (
        len(columns) + _stalls(columns, sums.spacing(plan)) + len(distinct) + 1 + again,
        len(distinct),
        passes,
    )


def _stalls(columns: Array, spacing: int) -> int:
    """The cycles that products wait for an earlier addition to their column."""
    order = np.argsort(columns, kind="stable")
    is_close = (np.diff(columns[order]) == 0) & (np.diff(order) < spacing)
    waits = np.zeros(len(columns), np.int64)
    for later, earlier in sorted(zip(order[1:][is_close], order[:-1][is_close], strict=True)):
        waits[later] = max(spacing - (later - earlier) - waits[earlier + 1 : later].sum(), 0)
    return int(waits.sum())


def _passes(plan: MergerPlan, columns: Array) -> int:
    """Over a row with those columns, which ascend; see `Passes`."""
    blocks, count = np.unique(columns >> DIGIT_BITS), 0
    bits = None  # of a window of blocks
    while len(blocks):
        inside = (
            blocks if bits is None else blocks[: np.searchsorted(blocks >> bits, blocks[0] >> bits, "right")]
        )
        count += 1
        if len(inside) <= plan.blocks and int(inside[0] ^ inside[-1]) << DIGIT_BITS < 1 << plan.reach_bits:
            blocks = blocks[len(inside) :]
        else:
            bits = (
                min(int(blocks[-1]).bit_length() - 1, plan.reach_bits - DIGIT_BITS)
                if bits is None
                else bits - 1
            )
    return max(count, 1)
