"""How long a product takes, for many shapes of the array at once.

A tile takes as long as the slowest of the grid, its loaders and memory. Only the first chunk's loads and the
last tile's stores overlap nothing.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tailrace.hw.programs.coprocessors.products.product import (
    COLUMN,
    ROW,
    TERM,
    Product,
    is_vector,
    pieces,
)
from tailrace.hw.programs.coprocessors.products.shape import OPERAND_SLOTS, Shape
from tailrace.hw.programs.coprocessors.products.triangles import gaps, needed
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.ir.statements import Load, Store
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.passes.facts import slope

Numbers: TypeAlias = Any
"""An array with axes for shapes, rows of tiles and columns of tiles; or what broadcasts to one."""

_CONTROL_LATENCY = 90
"""Cycles through the walkers, the lanes and the ports, on the way in and on the way out."""
_NONE: Numbers = 0.0
_TILE_SAMPLES = 6
_POINT_SAMPLES = (1 / 8, 3 / 8, 5 / 8, 7 / 8)


class _Gap(NamedTuple):
    """`offset + Σ factors × indices ≥ 0`."""

    factors: tuple[int, ...]
    offset: float


class _Range(NamedTuple):
    first: Numbers
    count: Numbers


class Forecast:
    """The cycles of one product, with each of the example's sizes times `scale`."""

    def __init__(self, product: Product, estimates: Estimates, memory: MemoryPlan, scale: float = 1) -> None:
        self._product, self._estimates, self._memory, self._scale = product, estimates, memory, scale
        self.counts = [self._size(count) for _, count in product.axes]
        self._guard, self._needed = self._gaps(product.guard), self._gaps(needed(product))
        self._present = [self._gaps(product.left.present), self._gaps(product.right.present)]
        self._pieces = [pieces(product.left, ROW) or [], pieces(product.right, COLUMN) or []]

    def _size(self, count: Value) -> int:
        if count.constant is not None:
            return max(count.constant, 1)
        return max(round(self._scale * (self._estimates.number(count) or self._estimates.count(count))), 1)

    def _gaps(self, condition: Value) -> list[_Gap]:
        indices, found = self._product.indices, []
        for gap in gaps(condition, indices):
            factors = tuple(slope(gap, index) or 0 for index in indices)
            offset = self._estimates.number(gap - sum(map(Value.__mul__, indices, factors)))
            found += [] if offset is None or factors[0] else [_Gap(factors, self._scale * offset)]
        return found

    def cycles(self, shape: Shape, revisit: Numbers) -> Numbers:
        """The shape's fields may be arrays with three axes, of which the last two are 1 long."""
        has_triangle = any([self._guard, self._needed, *self._present])
        (rows, row_weights), (columns, column_weights) = (
            self._tiles(shape, side, has_triangle) for side in range(2)
        )
        tile = {ROW: rows, COLUMN: columns}
        weights = row_weights * column_weights * _may_hold(self._guard, tile)
        start, stop = _span([*self._present[0], *self._present[1]], TERM, tile, 0, self.counts[TERM])
        start = np.minimum(start, stop - 1).clip(0) // shape.chunk_terms * shape.chunk_terms
        steps = np.ceil((stop - start) * _may_hold(self._needed, tile) / shape.terms).clip(1)
        tile[TERM] = _Range(start, steps * shape.terms)

        grid = self._grid(shape, tile, steps, revisit)
        (left, left_lines), (right, right_lines) = (self._loader(shape, tile, side) for side in range(2))
        fill, fill_lines = self._rows(shape, tile, self._product.start.loads)
        drain, drain_lines = self._rows(shape, tile, [*self._product.loads, *self._product.stores])
        loads, lines = np.maximum(left, right), left_lines + right_lines + fill_lines
        chunks = np.ceil(steps / shape.steps)

        def total(x: Numbers) -> Numbers:
            return self.counts[0] * (weights * x).sum(axis=(1, 2))

        def at(x: Numbers, end: int) -> Numbers:
            return np.broadcast_to(x, weights.shape)[:, end, end]

        # A chunk's loads and its steps overlap those of other tiles only if the buffers hold a whole tile.
        share = np.minimum(shape.steps / steps, 1)
        working = np.where(chunks > OPERAND_SLOTS, np.maximum(grid, loads), grid)
        head = at(
            np.maximum(
                np.maximum(loads, left_lines + right_lines) * share + fill_lines * (fill_lines > 0),
                fill * (fill_lines > 0),
            ),
            0,
        )
        tail = at(np.maximum(drain, drain_lines), -1)
        # After a short last chunk is loaded, the grid may still be busy with the one before.
        rest = 1 - (chunks - 1) * share
        behind = (grid * share - np.maximum(loads, lines) * rest).clip(0) * (chunks > 1)
        ending = at(grid * rest + behind, -1)
        bounds = [
            head + total(working) + tail,
            np.maximum(total(left), total(right)) + ending + tail,
            total(lines + drain_lines) - at(drain_lines, -1) + ending + tail,
            head + at(working, 0) + total(drain),
        ]
        latency = _CONTROL_LATENCY + self._memory.dram.latency + revisit + 2 * (shape.rows + shape.columns)
        return _soft_maximum(bounds) + np.ravel(latency)

    def _tiles(self, shape: Shape, side: int, has_triangle: bool) -> tuple[_Range, Numbers]:
        """Samples of the whole tiles along a side, and then the last; and how many each stands for."""
        size, count, samples = (
            np.reshape(shape.tile(side), (-1, 1, 1)),
            self.counts[ROW + side],
            _TILE_SAMPLES if has_triangle else 1,
        )
        whole, at = (
            -(-count // size) - 1,
            np.arange(samples + 1).reshape((1, -1, 1) if side == 0 else (1, 1, -1)),
        )
        first = size * np.where(at < samples, (at + 0.5) * whole // samples, whole)
        return _Range(first, np.minimum(size, count - first)), np.where(at < samples, whole / samples, 1)

    def _grid(self, shape: Shape, tile: dict[int, _Range], steps: Numbers, revisit: Numbers) -> Numbers:
        grain = {ROW: shape.rows, COLUMN: shape.columns, TERM: shape.terms}
        row_blocks, column_blocks = (np.ceil(tile[axis].count / grain[axis]) for axis in (ROW, COLUMN))
        blocks = row_blocks * np.maximum(column_blocks * _share(self._needed, COLUMN, ROW, tile, grain), 1)
        share = _share(self._present[0], ROW, TERM, tile, grain) * _share(
            self._present[1], COLUMN, TERM, tile, grain
        )
        ends = np.minimum(steps, 2)
        return ends * np.maximum(blocks, revisit) + (steps - ends) * np.maximum(blocks * share, revisit)

    def _loader(self, shape: Shape, tile: dict[int, _Range], side: int) -> tuple[Numbers, Numbers]:
        """The cycles that one side takes, and its lines of memory."""
        cycles, lines, across = _NONE, _NONE, ROW + side
        grain = {across: shape.lines(side), TERM: shape.terms}
        chunks = np.ceil(tile[TERM].count / shape.chunk_terms)
        for along, covers, operand in self._pieces[side]:
            other = TERM if along == across else across
            runs = tile[other].count * (chunks if along == TERM else 1)
            vectors = np.ceil(tile[along].count / grain[along]) * tile[other].count / runs
            step = shape.chunk_terms if along == TERM else shape.tile(side)
            waits, own = self._runs(operand.loads, along, other, vectors, grain[along], step)
            share = _share([*self._present[side], *self._gaps(covers)], along, other, tile, grain)
            cycles, lines = cycles + runs * (vectors + waits * share), lines + runs * own * share
        return cycles, lines

    def _rows(
        self, shape: Shape, tile: dict[int, _Range], accesses: Sequence[Load | Store]
    ) -> tuple[Numbers, Numbers]:
        """The cycles that a pass over a tile's rows takes, and its lines of memory."""
        share = _share(self._guard, COLUMN, ROW, tile, {ROW: 1, COLUMN: shape.columns})
        vectors = np.maximum(np.ceil(tile[COLUMN].count / shape.columns) * share, 1)
        waits, lines = self._runs(accesses, COLUMN, ROW, vectors, shape.columns, shape.tile(1))
        return tile[ROW].count * (vectors + waits), tile[ROW].count * lines

    def _runs(
        self,
        accesses: Sequence[Load | Store],
        along: int,
        other: int,
        vectors: Numbers,
        lanes: Numbers,
        step: Numbers,
    ) -> tuple[Numbers, Numbers]:
        """The cycles that a run of vectors waits, and its lines. It starts at a multiple of `step`."""
        line, waits, lines = self._memory.line_bytes, _NONE, _NONE
        for access in accesses:
            size = access.array.element_bytes
            stride = size * abs(self._stride(access.array.strides[other]))
            port = 2 ** np.ceil(np.log2(lanes * size)) if isinstance(access, Load) else lanes * size
            length = (vectors - 1) * lanes * size + port if is_vector(access, along) else size
            alignment = np.gcd(math.gcd(stride, line), np.asarray(step * size, int))
            own = np.where(alignment < line, (length + line - alignment) / line, np.ceil(length / line))
            goes_on = (stride <= length) & (stride > 0) | (not is_vector(access, along) and stride < line)
            lines += np.where(goes_on, stride / line, own) * self._share_of(access)
            waits = np.maximum(waits, np.where(goes_on, 0, (port - alignment).clip(0) / line))
        return waits, lines

    def _stride(self, stride: Value) -> int:
        return (
            round(self._scale * (self._estimates.number(stride) or 0))
            if stride.constant is None
            else stride.constant
        )

    @functools.cache  # noqa: B019
    def _share_of(self, access: Load | Store) -> float:
        """Of the points at which a load or a store of the tile's own has its condition."""
        if access not in (*self._product.loads, *self._product.stores):
            return 1
        whole = {axis: _Range(0, self.counts[axis]) for axis in (ROW, COLUMN)}
        return float(_share(self._gaps(access.when), COLUMN, ROW, whole, {ROW: 1, COLUMN: 1}))


def _greatest(gap: _Gap, box: dict[int, _Range]) -> Numbers:
    return gap.offset + sum(
        gap.factors[axis] * (first + (count - 1) * (gap.factors[axis] > 0))
        for axis, (first, count) in box.items()
    )


def _may_hold(conditions: Sequence[_Gap], box: dict[int, _Range]) -> Numbers:
    return math.prod(_greatest(gap, box) >= 0 for gap in conditions)


def _span(
    conditions: Sequence[_Gap], axis: int, box: dict[int, _Range], start: Numbers, stop: Numbers
) -> tuple[Numbers, Numbers]:
    for gap in conditions:
        if gap.factors[axis] == 1:
            start = np.maximum(start, -_greatest(gap, box))
        elif gap.factors[axis] == -1:
            stop = np.minimum(stop, _greatest(gap, box) + 1)
    return start, stop


def _share(
    conditions: Sequence[_Gap], axis: int, other: int, tile: dict[int, _Range], grain: dict[int, Numbers]
) -> Numbers:
    """The share of a tile's blocks, on those two axes, in which the conditions may hold."""
    if not conditions:
        return 1
    (first, count), total = tile[axis], _NONE
    for place in _POINT_SAMPLES:
        point = _Range(tile[other].first + place * tile[other].count - (grain[other] - 1) / 2, grain[other])
        start, stop = _span(conditions, axis, {other: point}, first, first + count)
        total += np.where(stop > start, np.minimum((stop - start + grain[axis] / 2) / count, 1), 0)
    return total / len(_POINT_SAMPLES)


def _soft_maximum(bounds: Sequence[Numbers]) -> Numbers:
    """Bounds that are close get in each other's way."""
    top = functools.reduce(np.maximum, bounds)
    return top * sum((bound / top) ** 16 for bound in bounds) ** (1 / 16)
