"""The order in which a pass visits the grid, and the addresses and masks of each word on its way.

A *word* is as many cells along the last axis as there are lanes. The pass streams along the first axis on
which the stencil has an offset, and the line buffers span the axes after it. Where those are longer than the
buffers, they are cut into equal *tiles*. Tiles overlap by the *halo* that the chain of steps uses up.

A periodic axis is unrolled: the pass goes on past its end for both halos, and keeps one whole turn.

A device's *strip* of the first axis has the halo of all the call's steps, and every pass covers that.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from tailrace.hw.programs.coprocessors.stencils.form import Field, Offset, Source, State, Stencil
from tailrace.hw.programs.ir.statements import Array
from tailrace.hw.programs.ir.values import (
    ADDRESS,
    BOOL,
    FALSE,
    SIZE,
    Integer,
    Value,
    as_value,
    bits,
    linear,
    maximum,
    minimum,
    postorder,
    rebuilt,
    select,
    substitute,
    symbol,
    within,
    wrap,
)
from tailrace.hw.programs.passes.facts import conjunction, slope

BLOCK_DEPTH = 512
"""The most words for which a buffer takes no more block RAMs than for one."""
LEAST_SPAN = 2
"""Words along each axis of a tile. A line buffer cannot delay by fewer."""
MOST_STRIP_STEPS = 1023
"""In one call for a strip that is not the whole grid."""
_STRIP_STEPS = Integer(0, MOST_STRIP_STEPS)
_BALANCED_TILES = (8, 4, 2)
"""Up to so many tiles are narrowed to fit the axis, by a shift rather than a divider."""


class Size(NamedTuple):
    """Cells in a word, time steps in a pass, and words in a line buffer: of a row, or in 3D of a plane.

    Large buffers have `read_registers` behind their ports, which count among the words that they hold.
    """

    lanes: int
    chain: int
    capacity: int
    read_registers: int = 0


class Cut(NamedTuple):
    """One axis, in words. Tiles of `span` start every `stride`, until they cover the `total`.

    `before` and `after` are the halos, and `capacity` is the greatest span, if the axis is tiled at all.
    """

    total: Value
    span: Value
    stride: Value
    before: Value
    after: Value
    capacity: int | None


def tiled_axes(stencil: Stencil) -> range:
    """Those that the line buffers span."""
    taps = stencil.taps_of(value for stage in stencil.stages for value in stage.values()).values()
    moved = [axis for tap in taps for axis, offset in enumerate(tap.offset) if offset]
    return range(min(moved, default=stencil.rank) + 1, stencil.rank)


class Tiling:
    """For one size of coprocessor. Given constants as `extents` and `count`, all its values are constants.

    `strip` has the rows that it is for, if it is one of several devices'.
    """

    def __init__(
        self,
        stencil: Stencil,
        size: Size,
        tiled: range,
        extents: Sequence[Value],
        count: Value,
        strip: tuple[Value, Value] | None,
    ) -> None:
        self.strip, self.is_part = strip, strip[1] - strip[0] < extents[0] if strip else FALSE
        self.stencil, self.size, self.tiled, self.extents, self.count = stencil, size, tiled, extents, count
        self.units = (*[1] * (stencil.rank - 1), size.lanes)
        rings = [axis for axis, is_periodic in enumerate(stencil.is_periodic) if is_periodic]
        has_room = conjunction(extents[axis] >= size.chain * sum(stencil.reach[axis]) for axis in rings)
        # The halos of a ring may go round it only once, so a tiny one gets a step a pass.
        self.chain = select(has_room, size.chain, 1)

    @cached_property
    def capacities(self) -> dict[int, int]:
        """The greatest span of each tiled axis, where the grid needs tiles. Those of a plane are square."""
        lanes, capacity = self.size.lanes, self.size.capacity
        if len(self.tiled) < 2:
            return dict.fromkeys(self.tiled, capacity)
        columns = min(max(math.isqrt(capacity // lanes), self._least_span(self.tiled[-1])), BLOCK_DEPTH)
        return dict(zip(self.tiled, (capacity // columns, columns), strict=True))

    @property
    def is_possible(self) -> bool:
        """Whether at least a third of a tile is no halo."""
        halos = {axis: self._halo(axis, as_value(self.size.chain)) for axis in self.tiled}
        return all(
            max(3 * (before + after).range.greatest, 2 * self._least_span(axis)) <= 2 * self.capacities[axis]
            for axis, (before, after) in halos.items()
        )

    @cached_property
    def cuts(self) -> list[Cut]:
        """Of each axis."""
        return [self._cut(axis) for axis in range(self.stencil.rank)]

    @cached_property
    def is_in_order(self) -> Value:
        """Whether a pass reads each word just where the last pass wrote it, so that the two may overlap."""
        is_whole = conjunction(self.cuts[axis].span >= self.cuts[axis].total for axis in self.tiled)
        return FALSE if any(self.stencil.is_periodic) else is_whole

    @cached_property
    def is_one_pass(self) -> Value:
        """One pass cannot do where it would overwrite the cells of a halo before it has read them."""
        return (self.count <= self.chain) & (self.is_in_order | (not self.stencil.reads_neighbours))

    @cached_property
    def visited(self) -> tuple[Value, Value]:
        """The strip with its halos. Around a ring, it may begin before row 0 and end after the last."""
        assert self.strip
        (low, high), (before, after), is_ring = self.strip, self.stencil.reach[0], self.stencil.is_periodic[0]
        steps = select(self.is_part, within(self.count, _STRIP_STEPS), self.chain * is_ring)
        low, high = low - before * steps, high + after * steps
        return (low, high) if is_ring else (maximum(low, 0), minimum(high, self.extents[0]))

    def distance(self, rows: Offset) -> Value:
        """Words between two cells that are so far apart along all axes but the last."""
        total = FALSE
        for axis, offset in enumerate(rows):
            total = (total + offset) * self.cuts[axis + 1].span if offset or total is not FALSE else FALSE
        return total

    def longest(self, rows: Offset) -> int:
        """The greatest that such a distance can be."""
        capacity, streamed = self.size.capacity, self.tiled.start - 1
        words = {streamed: capacity, streamed + 1: min(capacity, BLOCK_DEPTH)}
        return sum(offset * words[axis] for axis, offset in enumerate(rows) if offset > 0)

    @cached_property
    def _totals(self) -> list[Value]:
        halos = (self.chain * sum(reach) for reach in self.stencil.reach)
        totals = [
            _words(extent, unit) + _words(halo, unit) * is_periodic
            for extent, unit, halo, is_periodic in zip(
                self.extents, self.units, halos, self.stencil.is_periodic, strict=True
            )
        ]
        if self.strip:
            totals[0] = _words(within(self.visited[1] - self.visited[0], ADDRESS), self.units[0])
        return totals

    @cached_property
    def _plane_fits(self) -> Value:
        """Whether a whole plane does, though it is longer one way than a tile."""
        if len(self.tiled) < 2:
            return FALSE
        rows, columns = (maximum(self._totals[axis], self._least_span(axis)) for axis in self.tiled)
        capacity = self.size.capacity
        narrow = (within(x, Integer(0, capacity)) for x in (rows, columns))
        return (rows <= capacity) & (columns <= min(capacity, BLOCK_DEPTH)) & (math.prod(narrow) <= capacity)

    def _halo(self, axis: int, chain: Value) -> tuple[Value, Value]:
        before, after = (_words(chain * cells, self.units[axis]) for cells in self.stencil.reach[axis])
        return before, after

    def _least_span(self, axis: int) -> int:
        """A plane has room for all the rows that one stage reads."""
        if len(self.tiled) < 2 or axis != self.tiled.start:
            return LEAST_SPAN + self.size.read_registers
        offsets = [0, *(tap.offset[axis] for tap in self.stencil.taps.values())]
        return max(max(offsets) - min(offsets) + 1, LEAST_SPAN)

    def _cut(self, axis: int) -> Cut:
        total, (before, after) = self._totals[axis], self._halo(axis, self.chain)
        span, capacity = maximum(total, self._least_span(axis)), self.capacities.get(axis)
        if capacity is None:
            return Cut(total, span, span, before, after, None)
        inner, stride = total - before - after, capacity - before - after
        for tiles in _BALANCED_TILES:
            stride = select(inner <= tiles * (capacity - before - after), _words(inner, tiles), stride)
        tile = maximum(stride + before + after, self._least_span(axis))
        spans = Integer(LEAST_SPAN, self.size.capacity)
        span = within(select(self._plane_fits | (total <= capacity), span, tile), spans)
        return Cut(total, span, span - before - after, before, after, capacity)


class Position:
    """Symbols for a word's place in the run, and values that follow from them.

    It is at `offsets` in the tile that starts at `origins`, in a pass whose first step is `first_step`.
    Passes alternate in `parity`. Before its cells, a pass has a `header` word for each step.
    """

    def __init__(self, tiling: Tiling) -> None:
        self._tiling, stencil = tiling, tiling.stencil
        self.offsets = [symbol("offset", Integer(0, cut.span.range.greatest - 1)) for cut in tiling.cuts]
        self.origins = [
            symbol("origin", Integer(0, cut.total.range.greatest)) if cut.capacity else FALSE
            for cut in tiling.cuts
        ]
        self.is_first, self.is_last, self.parity = (
            symbol(x, BOOL) for x in ("is_first", "is_last", "parity")
        )
        self.first_step = symbol("first_step", Integer(0, tiling.count.range.greatest + tiling.size.chain))
        self.header = symbol("header", Integer(0, max(tiling.size.chain - 1, 1)))

        # A ring's first word starts early, so that the word in which the ring closes is whole.
        cells = Integer(-tiling.size.lanes, SIZE.greatest + tiling.size.lanes)
        self._cells = [symbol("cell", cells) for _ in tiling.cuts]
        self._places: dict[Value, Value] = {}
        self._has_turned = []
        for axis, (extent, unit) in enumerate(zip(tiling.extents, tiling.units, strict=True)):
            is_ring = stencil.is_periodic[axis]
            if axis == 0 and tiling.strip:
                place = tiling.visited[0] + self.offsets[0] * unit
                is_before, is_after = (place < 0, place >= extent) if is_ring else (FALSE, FALSE)
                self._has_turned.append(is_before | is_after)
                self._places[self._cells[0]] = place + select(is_before, extent, select(is_after, -extent, 0))
                continue
            early = (_words(extent, unit) * unit - extent) * is_ring
            place = (self.origins[axis] + self.offsets[axis]) * unit - early
            self._has_turned.append(place >= extent if is_ring else FALSE)
            self._places[self._cells[axis]] = place - select(self._has_turned[-1], extent, 0)

    @property
    def is_active(self) -> Value:
        """Whether the header's step is one of the loop's."""
        return (self.header < self._tiling.chain) & (self.first_step + self.header < self._tiling.count)

    def table_address(self, address: Value) -> Value:
        """Of the header's step."""
        return wrap(substitute(address, {self._tiling.stencil.step: self.first_step + self.header}), ADDRESS)

    def generated(self, field: Field) -> list[Value]:
        """That field in each lane, or once if it is uniform."""
        lanes = self._in_lanes(self._of_cells(self._tiling.stencil.generated[field]))
        return [bits(value, field.type) for value in lanes[: 1 if field.is_uniform else None]]

    def load(self, source: Source) -> tuple[Value, Value]:
        """The word's address, and whether any of it lies in the array."""
        state = next((state for state in self._tiling.stencil.states if state.source == source), None)
        memory = source.array.memory
        if state:
            memory = select(self.is_first, memory, select(self.parity, *state.scratch))
        return self._address(source, memory), substitute(self._is_inside(source), dict(self._places))

    def store(self, state: State) -> tuple[Value, list[Value]]:
        """The word's address, and whether each lane holds a result."""
        tiling, kept = self._tiling, [self._is_inside(state.source)]
        for axis, cut in enumerate(tiling.cuts):
            origin, offset, cell = self.origins[axis], self.offsets[axis], self._cells[axis]
            if cut.capacity:
                kept.append(origin.equals(0) | (offset >= cut.before))
                kept.append((origin >= cut.total - cut.span) | (offset < cut.span - cut.after))
            if axis == 0 and tiling.strip:
                kept.append(tiling.is_part | ~self._has_turned[0])
            elif tiling.stencil.is_periodic[axis]:
                kept.append(
                    (cell >= tiling.chain * tiling.stencil.reach[axis].before) ^ self._has_turned[axis]
                )
        memory = select(self.is_last, state.target, select(~self.parity, *state.scratch))
        return self._address(state.source, memory), self._in_lanes(conjunction(kept))

    def _of_cells(self, value: Value) -> Value:
        return substitute(value, dict(zip(self._tiling.stencil.coordinates, self._cells, strict=True)))

    def _is_inside(self, source: Source) -> Value:
        pairs = zip(source.indices, source.array.shape, strict=True)
        return self._of_cells(conjunction((index >= 0) & (index < length) for index, length in pairs))

    def _address(self, source: Source, memory: Value) -> Value:
        array = source.array._replace(
            memory=memory, strides=tuple(wrap(x, ADDRESS) for x in source.array.strides)
        )
        indices = [substitute(self._of_cells(index), dict(self._places)) for index in source.indices]
        return wrap(address_of(array, indices), ADDRESS)

    def _in_lanes(self, value: Value) -> list[Value]:
        """A comparison is made in full for the first lane, and in a few bits for each."""
        cell, lanes, results = self._cells[-1], self._tiling.size.lanes, []
        for lane in range(lanes):
            new = self._places | {cell: self._places[cell] + lane}
            for part in postorder([value], new):
                gap = part.operands[0] - part.operands[1] if part.op in ("less", "equal") else FALSE
                if lanes > 1 and (direction := slope(gap, cell)) in (1, -1):
                    near = minimum(maximum(substitute(gap, dict(self._places)), -lanes), lanes)
                    new[part] = (
                        near < -direction * lane if part.op == "less" else near.equals(-direction * lane)
                    )
                else:
                    new[part] = rebuilt(part, tuple(new[operand] for operand in part.operands))
            results.append(new[value])
        return results


def address_of(array: Array, indices: Sequence[Value]) -> Value:
    """An element's, in bytes."""
    terms = [
        (array.element_bytes, index * stride) for index, stride in zip(indices, array.strides, strict=True)
    ]
    return linear([(1, array.memory), (array.element_bytes, array.offset), *terms])


def _words(cells: Value, unit: int) -> Value:
    return (cells + unit - 1) // unit
