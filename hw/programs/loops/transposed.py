"""Lanes across rows, for a loop that walks along the rows of some arrays and down the columns of others.

Each turn moves a vector along one row, and the turns of a block take its rows one after another. A network of
delays and swaps, as in a pipelined FFT, turns each square block over (Järvinen et al., "Stride Permutation
Networks for Array Processors"). So the work runs a block behind its loads, and the stores a block behind it.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

from amaranth.utils import ceil_log2

from tailrace.hw.programs.ir.rewrite import substituted
from tailrace.hw.programs.ir.statements import Axis, Carried, Check, Load, Statement, Store
from tailrace.hw.programs.ir.values import FALSE, Value, fitted, select, symbol, union, within, zero
from tailrace.hw.programs.loops.lanes import joined_lanes, lane_copies, without_repeats
from tailrace.hw.programs.loops.space import Space, guarded, index_below
from tailrace.hw.programs.loops.vectors import WIDEST_GAP
from tailrace.hw.programs.passes.facts import conjunction, conjuncts

_Window = list[tuple[int, Load | Store]]
"""Accesses to one column of neighbouring rows, each with its row's offset from the first."""


def with_inner_loop(space: Space) -> Space:
    """A flat nest with an axis along which it could be transposed as its inner loop, or else the same."""
    for axis in () if space.inner else space.outer[-2::-1]:
        outer = tuple(other for other in space.outer if other is not axis)
        nested = replace(space, outer=outer, inner=(axis,), body=space.after, after=())
        if row_walks(nested):
            return nested
    return space


def row_walks(space: Space) -> list[Load | Store]:
    """The accesses that the network can take: the inner loop walks along a row, and each lane has its own."""
    if not space.outer or len(space.inner) != 1 or space.reductions or space.stop is not FALSE:
        return []
    row, column = space.outer[-1].index, space.inner[0].index
    data = space.varying - {axis.index for axis in space.outer + space.inner}

    def is_walk(access: Load | Store) -> bool:
        place = space.positions[access]
        pitch, parts = place.stride(row).constant, conjuncts(access.when) if isinstance(access, Load) else []
        return (
            place.irregular is FALSE
            and place.stride(column).constant in (1, -1)
            and (pitch is None or abs(pitch) > WIDEST_GAP)
            and all(data.isdisjoint(x.symbols) and not {row, column} <= x.symbols for x in parts)
        )

    gathers = any(not data.isdisjoint(place.irregular.symbols) for place in space.positions.values())
    if gathers or any(isinstance(statement, Check) for statement in space.statements):
        return []
    return [x for x in space.body if isinstance(x, Load | Store) and is_walk(x)]


def block_side(space: Space, lanes: int) -> int:
    """Rows and columns in a block. It has the rows of all lanes, and their neighbours."""
    reach: int = max(offset for window in _windows(space) for offset, _ in window)
    return 1 << (lanes + reach - 1).bit_length()


def transposed(space: Space, lanes: int) -> Space:
    """With that many points of the last outer axis in each turn, and the `row_walks` as vectors."""
    return _Transposer(space, lanes).finish()


def _windows(space: Space) -> list[_Window]:
    windows: list[_Window] = []
    for access in row_walks(space):
        place = space.positions[access]
        stride = place.stride(space.outer[-1].index)
        for window in windows if isinstance(access, Load) else ():
            first = window[0][1]
            own = space.positions[first]
            offsets = [x for x in range(-WIDEST_GAP, WIDEST_GAP + 1) if own.start + stride * x is place.start]
            if (
                offsets
                and isinstance(first, Load)
                and (first.array, own.strides) == (access.array, place.strides)
            ):
                window.append((offsets[0], access))
                break
        else:
            windows.append([(0, access)])
    return [[(x - min(x for x, _ in window), access) for x, access in window] for window in windows]


class _Transposer:
    """The inner loop's turns are *steps*. A column's work is done `lead` steps after its own."""

    def __init__(self, space: Space, lanes: int) -> None:
        self._space, self._lanes, self._side = space, lanes, block_side(space, lanes)
        self._windows, side = _windows(space), self._side
        has_loads, has_stores = (
            any(isinstance(window[0][1], kind) for window in self._windows) for kind in (Load, Store)
        )
        self._lead, ((column, columns),) = (side - 1) * has_loads, space.inner
        steps = self._lead + ((columns + side - 1) // side * side + side - 1 if has_stores else columns)
        self._axis = Axis(index_below(column.detail, steps), steps)
        self._delays: list[Carried] = []

    def finish(self) -> Space:
        space, step, ((column, columns),) = self._space, self._axis.index, self._space.inner
        walks = {access for window in self._windows for _, access in window}
        inputs: list[dict[Value, Value]] = [
            {column: within(step - self._lead, column.range)} for _ in range(self._lanes)
        ]
        vectors: dict[Load, tuple[_Window, list[Value]]] = {}
        for window in self._windows:
            if isinstance(first := window[0][1], Load):
                elements = [symbol(first.result.detail, first.array.element) for _ in range(self._side)]
                vectors[first], turned = (window, elements), self._turned(elements, step)
                for lane, known in enumerate(inputs):
                    known |= {
                        x.result: fitted(turned[lane + offset], x.result.type)
                        for offset, x in window
                        if isinstance(x, Load)
                    }
        kept = replace(space, body=tuple(x for x in space.body if isinstance(x, Store) or x not in walks))
        rows, copies = lane_copies(kept, inputs)
        works = (step >= self._lead) & (step < columns + self._lead)
        copies = [replace(copy, body=tuple(guarded(x, works) for x in copy.body)) for copy in copies]
        loads = [x for vector in vectors.values() for x in self._loads(rows.index, *vector)]
        stores = [
            x
            for at, store in enumerate(kept.body)
            if isinstance(store, Store) and store in walks
            for x in self._stores(rows.index, store, [copy.body[at] for copy in copies])
        ]
        rest = [at for at, x in enumerate(kept.body) if x not in walks]
        own, *copies = (replace(x, body=tuple(x.body[at] for at in rest)) for x in (kept, *copies))
        whole = joined_lanes(own, rows, copies)
        carried = [c._replace(next=select(works, c.next, c.current)) for c in whole.carried]
        body = (*loads, *whole.body, *stores)
        return without_repeats(
            replace(whole, inner=(self._axis,), body=body, carried=(*carried, *self._delays))
        )

    def _delayed(self, value: Value, steps: int) -> Value:
        type = union(value.type, zero(value.type).type)
        current, final = symbol("turning", type), symbol("turning", type)
        self._delays.append(Carried(current, zero(type), value, final, steps))
        return current

    def _turned(self, vector: Sequence[Value], step: Value) -> list[Value]:
        """The columns of each block whose rows come in steps from `step` 0 on, `side` - 1 steps later."""
        lanes = list(vector)
        for level in range(ceil_log2(self._side)):
            distance = 1 << level
            swaps = (step - (distance - 1)) >> level & 1
            for low in (lane for lane in range(self._side) if not lane & distance):
                a, b = lanes[low], self._delayed(lanes[low + distance], distance)
                lanes[low], lanes[low + distance] = (
                    self._delayed(select(swaps, b, a), distance),
                    select(swaps, a, b),
                )
        return lanes

    def _vector(self, access: Load | Store, row: Value, step: Value) -> list[tuple[Value, ...]]:
        """The indices of that row's elements, in the block that has that step's column."""
        space, place = self._space, self._space.positions[access]
        own = {space.outer[-1].index: row, space.inner[0].index: step - (step & self._side - 1)}
        first = place.start + sum((own.get(index, index) * by for index, by in place.strides.items()), FALSE)
        return [(first + place.stride(space.inner[0].index) * at,) for at in range(self._side)]

    def _loads(self, turn: Value, window: _Window, elements: list[Value]) -> list[Load]:
        """A row is loaded if any lane may use one of its elements."""
        space, step, side = self._space, self._axis.index, self._side
        (row, rows), ((column, columns),) = space.outer[-1], space.inner
        place, start, wanted = step & side - 1, step - (step & side - 1), []
        for offset, load in window:
            lane = place - offset
            own = {row: self._lanes * turn + lane}
            parts = conjuncts(load.when)
            along = [x for x in parts if column in x.symbols]
            inside = conjunction([*along, column < columns])
            anywhere = reduce(
                or_, (substituted(inside, {column: start + at}) for at in range(side if along else 1))
            )
            across = substituted(conjunction(x for x in parts if column not in x.symbols), own)
            wanted.append((lane >= 0) & (lane < self._lanes) & (own[row] < rows) & across & anywhere)
        first, when = next(x for offset, x in window if not offset), reduce(or_, wanted)
        assert isinstance(first, Load)
        indices = self._vector(first, self._lanes * turn + place, step)
        return [
            replace(first, result=x, indices=at, when=when) for x, at in zip(elements, indices, strict=True)
        ]

    def _stores(self, turn: Value, store: Store, lanes: Sequence[Statement]) -> list[Store]:
        """Whether to store goes through a network as well."""
        own = [x for x in lanes if isinstance(x, Store)]
        idle, step = self._side - len(own), self._axis.index - self._lead
        values = self._turned([x.value for x in own] + [zero(store.array.element)] * idle, step)
        whens = self._turned([x.when for x in own] + [FALSE] * idle, step)
        step -= self._side - 1
        indices = self._vector(store, self._lanes * turn + (step & self._side - 1), step)
        return [
            replace(store, indices=at, value=fitted(value, store.array.element), when=when & (step >= 0))
            for at, value, when in zip(indices, values, whens, strict=True)
        ]
