"""The sizes of a systolic array."""

from dataclasses import dataclass

from amaranth.utils import ceil_log2

OPERAND_SLOTS = 4
"""The chunks that an operand's buffer holds."""
TILE_SLOTS = 2
"""The tiles of results that the cells hold, and of starting values."""


@dataclass(frozen=True)
class Shape:
    """A grid of `rows` × `columns` cells, each of which takes `terms` terms of one sum in a cycle.

    So the grid works on a *block* of sums at a time. The blocks of a *tile* take turns, which hides the
    cells' latency, and all take one *step* before any takes the next. Operands come in *chunks* of `steps`.
    """

    rows: int
    columns: int
    terms: int
    row_blocks: int
    column_blocks: int
    steps: int

    @property
    def cells(self) -> int:
        """In the grid."""
        return self.rows * self.columns

    @property
    def blocks(self) -> int:
        """In a tile."""
        return self.row_blocks * self.column_blocks

    @property
    def chunk_terms(self) -> int:
        """The terms of one sum in a chunk."""
        return self.steps * self.terms

    @property
    def block_bits(self) -> int:
        """Of a block's number in its tile."""
        return max(ceil_log2(self.blocks), 1)

    def lines(self, side: int) -> int:
        """The rows of cells, which the left operand (0) feeds, or the right one's (1) columns."""
        return (self.rows, self.columns)[side]

    def side_blocks(self, side: int) -> int:
        """Along that side of a tile."""
        return (self.row_blocks, self.column_blocks)[side]

    def tile(self, side: int) -> int:
        """A tile's rows (0) or columns (1)."""
        return self.lines(side) * self.side_blocks(side)

    def word_bits(self, side: int) -> int:
        """Of a word's place in a chunk of that operand."""
        return max(ceil_log2(self.side_blocks(side) * self.steps), 1)
