"""The data formats that the host, the hardware and its model share.

A row of A is a run of tokens. Each names a chunk of B's row k, and has a_ik as its operand. The run ends with
a token without a chunk, whose operand is the id for the row of C. Any other token without a chunk makes the
row begin at that block. Columns ascend within a chunk, and every row must yield an entry.

A row that has more `blocks` than an element holds is written up to there, and marked as cut.
"""

from functools import cached_property
from typing import Any

from amaranth.lib import data

from tailrace.cores.formats import Float
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.timing import Timing
from tailrace.cores.graph.word import Graph, select
from tailrace.cores.operators.unpacked import pack, unpack
from tailrace.designs.spgemm.presets import Preset
from tailrace.hw.fabric.chunks.items import Items
from tailrace.hw.fabric.chunks.store import ID_BITS
from tailrace.hw.hls.lower import inline
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.hls.trace import trace

COLUMN_BITS = 28
OFFSET_BITS = 4
KEY_BITS = COLUMN_BITS - OFFSET_BITS
BLOCK = 1 << OFFSET_BITS
"""A row of C is gathered in blocks of this many columns. A block's *key* is the top bits of those."""

_RETURNING = 8  # segments that may be on their way back to the free ones


def product(a: Any, b: Any) -> Any:
    return a * b


def accumulate(total: Any, product: Any) -> Any:
    return total + product


def operand_bits(format: Float) -> int:
    return max(format.width, ID_BITS)


class SpgemmPlan:
    """The layouts and kernels that follow from a preset."""

    def __init__(self, preset: Preset, timing: Timing) -> None:
        self.format, self.port, self.timing = preset.format, preset.port, timing
        self.blocks, self.cache = preset.blocks, preset.cache
        self.operand_bits = operand_bits(self.format)
        self.entries = Items(self.port, {"column": 32, "value": self.format.width})
        # While a chunk of B is merged, blocks enter before those that they push out have left.
        self.segments = self.blocks + self.entries.per_chunk + _RETURNING
        self.block = data.StructLayout(
            {"key": KEY_BITS, "segment": range(self.segments), "mask": BLOCK, "last": 1}
        )
        self.task = data.StructLayout({"has_chunk": 1, "ends_run": 1, "operand": self.operand_bits})

    @cached_property
    def product(self) -> Pipeline:
        return Pipeline(trace(product, format=self.format), self.timing)

    @cached_property
    def accumulate(self) -> Pipeline:
        return Pipeline(trace(accumulate, format=self.format), self.timing)

    @cached_property
    def sums(self) -> Model:
        """For the model: `accumulate` step after step, from zero wherever a product `is_first`."""
        graph, format = Graph(), self.format
        term, is_first = Port.input(graph, "product", format.width), Port.input(graph, "is_first", 1)
        earlier = graph.state(0, (1 << format.width) - 1)
        total = unpack(select(is_first.word, 0, earlier), format)
        graph.updates[earlier] = pack(inline(accumulate, total=total, product=unpack(term.word, format)))
        result = Port.of("total", format.width, [graph.updates[earlier]])
        return Model(Circuit(graph=graph, arguments=(term, is_first), results=(result,)))
