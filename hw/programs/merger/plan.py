"""The merger's sizes, and the words that pass between its parts."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from amaranth.hdl import ShapeLike
from amaranth.lib import data, wiring
from amaranth.utils import ceil_log2, exact_log2

from tailrace.cores.formats import Float
from tailrace.cores.graph.timing import Timing
from tailrace.hw.fabric.elastic import SHALLOW
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.hls.trace import trace
from tailrace.hw.programs.blocks.interface import ArrayPort, word_bytes

INDEX_BITS = 32
"""Of an element of `indices` or `indptr` in memory."""
COLUMN_BITS = 28
DIGIT_BITS = 4
RADIX = 1 << DIGIT_BITS
"""Children of a node of the trie, and so the columns in a *block*, which is a leaf."""
CLUSTER = 8
"""The most processing elements that share caches and ports."""


def product(a: Any, b: Any) -> Any:
    return a * b


def accumulate(total: Any, product: Any) -> Any:
    return total + product


@dataclass(frozen=True, kw_only=True)
class MergerPlan:
    """`elements` each make a row of C at a time. A cluster of them caches about `cache` entries of B.

    One pass over a row can hold `blocks` blocks, within an aligned range of `RADIX ** levels` columns.
    An element queues up to `backlog` words of C while it waits for earlier rows.
    """

    format: Float
    timing: Timing
    elements: int
    cache: int
    blocks: int = 512
    levels: int = 6
    backlog: int = 512

    @property
    def clusters(self) -> list[int]:
        """The number of elements in each."""
        count = math.ceil(self.elements / CLUSTER)
        return [(self.elements + k) // count for k in range(count)]

    @property
    def word(self) -> int:
        """Entries in a word. A cluster moves a word a cycle, and an element an entry."""
        return max(1 << ceil_log2(max(self.clusters)), 2)

    @property
    def line(self) -> int:
        """Entries that a cache fetches at a miss: fewer in a small cache, which keeps its number of lines."""
        share = 1 << ceil_log2(self.cache // self._fewest_lines)
        return min(max(share, 2 * self.word), self.word * max(self.word, 4))

    @property
    def _fewest_lines(self) -> int:
        """With fewer, the elements, which read in turns, would evict the lines that the others are using."""
        return 16 * self.word

    @property
    def batch(self) -> int:
        """Consecutive rows that go to one cluster."""
        return 2 * self.word

    @property
    def depth(self) -> int:
        """Of an element's queues of requests under way: about as many products as DRAM takes cycles."""
        return 8 * self.word

    @property
    def rows(self) -> int:
        """The most that an element has at a time. Requests for the later ones hide the memory's latency."""
        return max(self.word, 4)

    @property
    def cache_lines(self) -> dict[str, int]:
        """Of a cluster's caches. A is read once, and needs only a few lines for each element."""
        lines = max(1 << ceil_log2(self.cache // self.line), self._fewest_lines)
        return {"entries_of_a": min(lines, 8 * CLUSTER), "pointers_of_b": lines // 2, "entries_of_b": lines}

    @property
    def rows_in_flight(self) -> int:
        """The most rows that a cluster has begun and not written."""
        return 512 if self.clusters[1:] else min(self.depth, SHALLOW)

    @property
    def position_bits(self) -> int:
        """Of an entry's place in its matrix. An entry takes over four of the bytes that a program has."""
        memory = self.timing.part.memory
        return int(min(ceil_log2(memory.banks * memory.bank_bytes), 32)) - 2

    @property
    def value_stride(self) -> int:
        """Bits from one value to the next in memory."""
        return 8 * word_bytes(self.format.width)

    @property
    def reach_bits(self) -> int:
        """The low bits of a column, which the trie tells apart."""
        return DIGIT_BITS * self.levels

    def nodes(self, level: int) -> int:
        """The most nodes on a level of the trie. The root is on level 0."""
        return int(min(RADIX**level, self.blocks))

    @cached_property
    def multiplier(self) -> Pipeline:
        return Pipeline(trace(product, format=self.format), self.timing)

    @cached_property
    def adder(self) -> Pipeline:
        return Pipeline(trace(accumulate, format=self.format), self.timing)

    def load(self, stride: int) -> wiring.Signature:
        """One load port of an array whose elements take `stride` bits."""
        return ArrayPort(self.word * stride).members["loads"].signature

    def store(self, stride: int) -> wiring.Signature:
        """One store port of such an array."""
        return ArrayPort(self.word * stride).members["stores"].signature

    def span(self, payload: ShapeLike = 0) -> data.StructLayout:
        """The positions from `start` up to `end`."""
        return data.StructLayout({"start": self.position_bits, "end": self.position_bits, "payload": payload})

    def step(self, word: int, payload: ShapeLike = 0) -> data.StructLayout:
        """The part of a span that is in one word of `word` entries, from the `first` to the `final` place.

        An empty span has one step, which `is_void`.
        """
        bits = exact_log2(word)
        places = {"index": self.position_bits - bits, "first": bits, "final": bits}
        return data.StructLayout({**places, "is_void": 1, "last": 1, "payload": payload})

    @property
    def factor(self) -> data.StructLayout:
        """An entry of A, by which a row of B is multiplied. It may be the `last` of its own row."""
        return data.StructLayout({"value": self.format.width, "last": 1})

    @property
    def entry(self) -> data.StructLayout:
        return data.StructLayout({"column": COLUMN_BITS, "value": self.format.width})

    @property
    def entries(self) -> data.ArrayLayout:
        return data.ArrayLayout(self.entry, self.word)

    @property
    def result(self) -> data.StructLayout:
        """The next `count` entries of a row of C, which may be its `last`."""
        return data.StructLayout({"entries": self.entries, "count": range(self.word + 1), "last": 1})
