"""The values that a coprocessor's walkers and lanes compute, for all the products that share it."""

from collections.abc import Sequence
from typing import NamedTuple

from tailrace.hw.programs.coprocessors.products.edges import Edge, Lane, Walk
from tailrace.hw.programs.coprocessors.products.product import (
    BATCH,
    COLUMN,
    ROW,
    TERM,
)
from tailrace.hw.programs.coprocessors.products.shape import Shape
from tailrace.hw.programs.coprocessors.products.triangles import Box, may_hold, needed, span
from tailrace.hw.programs.coprocessors.products.walker import Level, Walker
from tailrace.hw.programs.coprocessors.products.work import AXES, Loader, Output, Work
from tailrace.hw.programs.ir.rewrite import substituted
from tailrace.hw.programs.ir.values import (
    BOOL,
    FALSE,
    SIZE,
    TRUE,
    Integer,
    Value,
    maximum,
    minimum,
    select,
    within,
)
from tailrace.hw.programs.passes.facts import conjunction


class Chunk(NamedTuple):
    """Some steps of a tile: where they begin on each axis, and how many rows, columns and steps there are.

    It may be the first and the last of its tile, and that tile may be the final one.
    """

    batch: Value
    row: Value
    column: Value
    term: Value
    rows: Value
    columns: Value
    steps: Value
    is_first: Value
    is_last: Value
    is_final: Value


class Turn(NamedTuple):
    """One step of one block, with the place of each operand in its chunk."""

    block: Value
    left: Value
    right: Value
    is_first: Value
    is_last: Value
    ends_step: Value
    ends_chunk: Value


class Plan:
    """The walkers for one shape. That of the `chunks` leads, and all others follow it at their own pace."""

    def __init__(self, work: Work, shape: Shape, depth: int) -> None:
        self.work, self.shape, self._timing, self._depth = work, shape, work.timing, depth
        self.chunk_values, self.chunks = self._chunks()
        self.chunk = Chunk._make(
            work.merge.symbol(name, x.type) for name, x in self.chunk_values._asdict().items()
        )
        self.turn, self.turns = self._turns()
        self.loaders = [self._loader(loader) for loader in work.loaders]
        self.filler = work.filler and self._tile_edge("start", work.filler, self.chunk.is_first, ())
        self.drainer = self._tile_edge("result", work.drainer, self.chunk.is_last, work.outputs)

    @property
    def edges(self) -> list[Edge]:
        """In the order of their load ports."""
        return [*self.loaders, *([self.filler] if self.filler else []), self.drainer]

    @property
    def walkers(self) -> list[Walker]:
        """All of them."""
        return [self.chunks, self.turns, *(edge.walker for edge in self.edges)]

    def _level(
        self, name: str, stop: Value, most: int, start: Value = FALSE, step: int = 1, when: Value = TRUE
    ) -> Level:
        """A loop whose index is below `most`."""
        new = self.work.merge.symbol
        return Level(
            new(name, Integer(0, max(most - 1, 1))), new(f"is_last_{name}", BOOL), stop, start, step, when
        )

    def _box(self, *ranges: tuple[Value, Value | int]) -> Box:
        """From each index's first value and count."""
        return {
            index: (first, first + count - 1)
            for index, (first, count) in zip(self.work.indices, ranges, strict=False)
        }

    def _chunks(self) -> tuple[Chunk, Walker]:
        work, shape, term = self.work, self.shape, self.work.indices[TERM]
        steps = (1, shape.tile(0), shape.tile(1))
        levels = [
            self._level(AXES[at], work.counts[at], work.counts[at].range.greatest, step=steps[at])
            for at in range(TERM)
        ]
        origins = [level.index for level in levels]
        if work.counts[BATCH] is TRUE:
            levels, origins[BATCH] = levels[1:], FALSE
        rows, columns = (_clamped(work.counts[at] - origins[at], 1, steps[at]) for at in (ROW, COLUMN))
        batch, row, column = origins
        tile = self._box((batch, 1), (row, rows), (column, columns))
        is_final = conjunction(level.is_last for level in levels)
        spans = [
            span(x.left.present & x.right.present, term, tile, FALSE, x.axes[TERM].count)
            for x in work.products
        ]
        start = work.merge(first for first, _ in spans)
        stop = work.merge(
            select(may_hold(needed(x), tile), end, 0)
            for x, (_, end) in zip(work.products, spans, strict=True)
        )
        is_stored = work.merge(may_hold(x.guard, tile) for x in work.products)
        chunk = self._level("term", stop, SIZE.greatest, step=shape.chunk_terms, when=is_stored | is_final)
        count = _ceiling(_clamped(stop - chunk.index, 1, shape.chunk_terms), shape.terms)
        values = Chunk(
            batch,
            row,
            column,
            chunk.index,
            rows,
            columns,
            count,
            chunk.index <= start,
            chunk.is_last,
            is_final,
        )
        is_live = (chunk.index + shape.chunk_terms > start) | chunk.is_last
        return values, Walker((), [*levels, chunk], values, self._timing, when=is_live)

    def _turns(self) -> tuple[Turn, Walker]:
        """A step leaves out the blocks that have no term in it, unless it starts or ends their sums."""
        chunk, shape = self.chunk, self.shape
        step = self._level("step", chunk.steps, shape.steps)
        is_first, is_last = chunk.is_first & step.index.equals(0), chunk.is_last & step.is_last
        terms = (chunk.term + shape.terms * step.index, shape.terms)
        box = self._box((chunk.batch, 1), (chunk.row, chunk.rows), (chunk.column, chunk.columns), terms)
        products = self.work.products
        row = self._blocks(
            "row_block",
            0,
            box,
            [TRUE for _ in products],
            [x.left.present for x in products],
            is_first | is_last,
        )
        first_row = chunk.row + shape.rows * row.index
        box = {**box, self.work.indices[ROW]: (first_row, first_row + shape.rows - 1)}
        column = self._blocks(
            "column_block",
            1,
            box,
            list(map(needed, products)),
            [x.right.present for x in products],
            is_first | is_last,
        )
        ends_step = row.is_last & column.is_last
        turn = Turn(
            block=self._block(row.index, column.index),
            left=self._word(0, step.index, row.index),
            right=self._word(1, step.index, column.index),
            is_first=is_first,
            is_last=is_last,
            ends_step=ends_step,
            ends_chunk=ends_step & step.is_last,
        )
        return turn, Walker(chunk, [step, row, column], turn, self._timing)

    def _blocks(
        self,
        name: str,
        side: int,
        box: Box,
        always: Sequence[Value],
        mostly: Sequence[Value],
        is_exempt: Value,
    ) -> Level:
        """A loop over the blocks along one side of a tile, where each call's conditions may hold."""
        index, lines, tile = self.work.indices[ROW + side], self.shape.lines(side), self.shape.tile(side)
        origin, count = self.chunk[ROW + side], (self.chunk.rows, self.chunk.columns)[side]
        starts, stops = [], []
        for sure, usual in zip(always, mostly, strict=True):
            wide = span(sure, index, box, origin, origin + count)
            start, stop = (
                select(is_exempt, *ends) for ends in zip(wide, span(usual, index, box, *wide), strict=True)
            )
            starts.append(start - origin)
            stops.append(stop - origin)
        start, stop = (
            _clamped(self.work.merge(starts), 0, tile - 1),
            _clamped(self.work.merge(stops), 0, tile),
        )
        return self._level(name, _ceiling(stop, lines), self.shape.side_blocks(side), start // lines)

    def _block(self, row: Value, column: Value) -> Value:
        return within(self.shape.column_blocks * row + column, Integer(0, self.shape.blocks - 1))

    def _word(self, side: int, step: Value, block: Value) -> Value:
        blocks = self.shape.side_blocks(side)
        return within(blocks * step + block, Integer(0, blocks * self.shape.steps - 1))

    def _loader(self, loader: Loader) -> Edge:
        chunk, shape, side = self.chunk, self.shape, loader.side
        lines, count = shape.lines(side), (chunk.rows, chunk.columns)[side]
        if loader.is_across:
            outer = self._level("term", shape.terms * chunk.steps, shape.chunk_terms, when=loader.serves)
            inner = self._level("block", _ceiling(count, lines), shape.side_blocks(side))
            line, term, select_ = lines * inner.index, outer.index, outer.index % shape.terms
            word = self._word(side, outer.index // shape.terms, inner.index)
        else:
            outer = self._level("line", count, shape.tile(side), when=loader.serves)
            inner = self._level("step", chunk.steps, shape.steps)
            line, term, select_ = outer.index, shape.terms * inner.index, outer.index % lines
            word = self._word(side, inner.index, outer.index // lines)
        first = list(chunk[: TERM + 1])
        first[ROW + side] += line
        first[TERM] += term
        tags = {"select": select_, "address": word, "ends": outer.is_last & inner.is_last}
        walk = Walk(chunk, [outer, inner], dict(zip(self.work.indices, first, strict=True)), tags)
        name = ("left", "right")[side] + "_across" * loader.is_across
        return Edge(name, loader.lane, lines if loader.is_across else shape.terms, walk, self._depth)

    def _tile_edge(self, name: str, lane: Lane, when: Value, outputs: Sequence[Output]) -> Edge:
        """Goes through a tile row by row, with a lane for each column of cells."""
        chunk, shape, products = self.chunk, self.shape, self.work.products
        row = self._level("row", chunk.rows, shape.tile(0), when=when)
        box = self._box((chunk.batch, 1), (chunk.row + row.index, 1))
        column = self._blocks("block", 1, box, [x.guard for x in products], [TRUE for _ in products], TRUE)
        point = (chunk.batch, chunk.row + row.index, chunk.column + shape.columns * column.index, FALSE)
        first = dict(zip(self.work.indices, point, strict=True))
        tags = {
            "select": row.index % shape.rows,
            "address": self._block(row.index // shape.rows, column.index),
            "ends": row.is_last & column.is_last,
            "is_final": chunk.is_final,
        }
        tags |= {f"store{at}": substituted(x.address, dict(first)) for at, x in enumerate(outputs)}
        return Edge(name, lane, shape.columns, Walk(chunk, [row, column], first, tags), self._depth)


def _clamped(x: Value, least: int, greatest: int) -> Value:
    return maximum(minimum(x, greatest), least)


def _ceiling(x: Value, divisor: int) -> Value:
    return (x + divisor - 1) // divisor
