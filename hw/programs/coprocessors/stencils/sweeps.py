"""Run one turn of a time loop on symbols, to find each array's next contents as a function of taps.

Each store is a sweep. Its indices are the coordinates of a cell, its loads are taps around that cell, and the
ranges of its loops become a mask: a generated field that says where the store takes place.
"""

import itertools
from collections.abc import Mapping
from statistics import median_high
from typing import NamedTuple, TypeAlias

from tailrace.hw.programs.coprocessors.stencils.form import (
    Field,
    NoStencilError,
    Offset,
    Source,
    State,
    Stencil,
    abstracted,
)
from tailrace.hw.programs.coprocessors.stencils.loops import TimeLoop
from tailrace.hw.programs.coprocessors.stencils.offsets import Neighbours, bare, neighbours
from tailrace.hw.programs.coprocessors.stencils.stages import Dataflow
from tailrace.hw.programs.ir.statements import Allocate, Array, Axis, Block, Check, If, Load, Nest, Store
from tailrace.hw.programs.ir.values import (
    BOOL,
    FALSE,
    SIZE,
    TRUE,
    Value,
    fitted,
    maximum,
    select,
    substitute,
    symbol,
)
from tailrace.hw.programs.passes.facts import Facts, conjunction, slope

_Plane: TypeAlias = tuple[Value, tuple[Value, ...]]
"""An array's address, and its constant indices before those of the grid."""
_Contents: TypeAlias = Mapping[_Plane, Value]
"""At each cell, of the planes that the step has written so far."""


class _Place(NamedTuple):
    """Where a statement stands. `before` has the contents at the start of the nest, inside one."""

    facts: Facts
    axes: tuple[Axis, ...] = ()
    when: Value = TRUE
    before: _Contents | None = None


class Sweeps:
    """The sweeps of a time loop, or `NoStencilError`. The normal form is right wherever the `guards` hold.

    `step_values` has the scalars that differ from step to step.
    """

    def __init__(self, time: TimeLoop) -> None:
        self._time, self._flow = time, Dataflow(time.rank)
        self._coordinates = tuple(symbol(f"x{axis}", SIZE) for axis in range(time.rank))
        self._active = Field("active", BOOL, is_uniform=True)
        self._sources: dict[tuple[Array, tuple[Value, ...]], Source] = {}
        self._generated: dict[Value, Field] = {}
        self._origins: dict[Value, Offset] = {}
        self._periods: dict[int, Value] = {}
        self._contents: dict[_Plane, Value] = {}
        self._loads: dict[Value, tuple[Load, _Contents]] = {}
        self.step_values: dict[Value, Field] = {}
        self.guards: list[Value] = []
        self._facts = time.scope.facts.given(
            *(s.condition for s in time.scalars if isinstance(s, Check) and time.is_steady(s.condition))
        )
        self._block(time.loop.body, _Place(self._facts))
        self._results = self._next_states()
        self._stages = self._flow.stages(self._results.values())

    @property
    def states(self) -> list[Value]:
        """The addresses, as the loop names them, of the arrays that outlive a step and change."""
        return list(dict.fromkeys(memory for memory, _ in self._results))

    def stencil(self, scratch: Mapping[Value, tuple[Value, Value]], tables: Mapping[Field, Value]) -> Stencil:
        """The normal form, given room for each of the `states`, and the addresses of the `step_values`."""
        roles, states = self._time.roles, []
        for (memory, planes), result in self._results.items():
            target = roles[memory].final if memory in roles else memory
            states.append(State(self._source((memory, planes)), result, target, scratch[memory]))
        extents = tuple(map(self._extent, range(self._time.rank)))
        stencil = Stencil(
            count=self._time.count,
            extents=tuple(self._periods.get(axis, extent) for axis, extent in enumerate(extents)),
            is_periodic=tuple(axis in self._periods for axis in range(len(extents))),
            coordinates=self._coordinates,
            step=self._time.loop.index,
            sources=tuple(self._sources.values()),
            states=tuple(states),
            generated={field: value for value, field in self._generated.items() if self._is_read(field)},
            tables={field: address for field, address in tables.items() if self._is_read(field)},
            active=self._active,
            taps=self._flow.taps,
            stages=self._stages,
        )
        for axis, period in self._periods.items():
            self.guards += [extents[axis] <= period, period >= sum(stencil.reach[axis])]
        self.guards = [self._facts.decide(guard) for guard in self.guards]
        return stencil

    def _block(self, block: Block, place: _Place) -> None:
        for statement in block:
            before = dict(self._contents) if place.before is None else place.before
            match statement:
                case Check():
                    place = place._replace(facts=place.facts.given(statement.condition))
                case Allocate() if statement.array.memory in self._time.allocated:
                    pass
                case _ if statement in self._time.scalars:
                    pass
                case Load():
                    self._loads[statement.result] = statement, before
                case Store():
                    self._store(statement, place)
                case Nest():
                    axes = tuple(Axis(index, bare(count)) for index, count in statement.axes)
                    inside = _Place(place.facts.over(axes), place.axes + axes, place.when, before)
                    self._block(statement.body, inside)
                case If(merges=()) if statement.condition.symbols.isdisjoint(self._loads):
                    for body, when in (
                        (statement.then, statement.condition),
                        (
                            statement.otherwise,
                            ~statement.condition,
                        ),
                    ):
                        self._block(
                            body, place._replace(facts=place.facts.given(when), when=place.when & when)
                        )
                case _:
                    raise NoStencilError("a sweep depends on its own results")

    def _store(self, store: Store, place: _Place) -> None:
        time, memory = self._time, store.array.memory
        plane, indices = self._split(store)
        loads = sorted((store.value.symbols | store.when.symbols) & self._loads.keys(), key=lambda x: x.rank)
        if memory not in self._origins:
            self._origins[memory] = self._centre(memory, indices, [self._loads[x][0] for x in loads])
        cell = tuple(index + shift for index, shift in zip(indices, self._origins[memory], strict=True))
        known, mask = self._mask(cell, place.axes)
        reads = {result: self._read(*self._loads[result], cell, place) for result in loads}
        known |= {result: substitute(value, dict(known)) for result, value in reads.items()}
        when = self._on_fields(mask & substitute(place.when, known)) & self._on_fields(
            substitute(store.when, known)
        )
        value = fitted(self._on_fields(substitute(store.value, known)), store.array.element)
        value = self._flow.centred(value, str(memory.detail))
        if memory not in time.allocated:
            when &= self._flow.tap(self._active)
        old = self._held(plane, self._contents)
        self._contents[plane] = value if old is None else select(when, value, old)

    def _split(self, access: Load | Store) -> tuple[_Plane, tuple[Value, ...]]:
        """The plane of an array that changes, and the indices along the grid."""
        indices, rank = tuple(map(bare, access.indices)), self._time.rank
        if len(indices) < rank or any(index.constant is None for index in indices[:-rank]):
            raise NoStencilError("an array that changes has other axes than the grid")
        return (access.array.memory, indices[:-rank]), indices[-rank:]

    def _centre(self, memory: Value, indices: tuple[Value, ...], loads: list[Load]) -> Offset:
        """The cell of an array's first element. A temporary lies amid the cells that it is made from."""
        time, rank = self._time, self._time.rank
        if memory not in time.allocated or any(memory in family for family in time.families):
            return self._flow.origin
        offsets: list[list[int]] = [[] for _ in indices]
        for load in loads:
            origin = self._origins.get(load.array.memory, self._flow.origin)
            for axis, index in enumerate(load.indices[-rank:] if len(load.indices) >= rank else ()):
                if (gap := (bare(index) - indices[axis]).constant) is not None:
                    offsets[axis].append(gap + origin[axis])
        return tuple(max(median_high(along or [0]), 0) for along in offsets)

    def _mask(self, cell: tuple[Value, ...], axes: tuple[Axis, ...]) -> tuple[dict[Value, Value], Value]:
        """Each index of the loops as a function of the coordinates, and where they are all in range."""
        indices: dict[Value, Value] = {}
        conditions = []
        for position, coordinate in zip(cell, self._coordinates, strict=True):
            index = next((axis.index for axis in axes if axis.index in position.symbols), FALSE)
            stride = 1 if index is FALSE else slope(position, index) or 0
            start = position - stride * index
            if stride < 1 or stride.bit_count() != 1 or index in indices or not self._time.is_steady(start):
                raise NoStencilError("a store does not go along the grid's axes")
            if index is FALSE:
                conditions.append(coordinate.equals(start))
            else:
                indices[index] = (coordinate - start) // stride
                count = next(axis.count for axis in axes if axis.index is index)
                is_on_stride = ((coordinate - start) % stride).equals(0)
                conditions += [coordinate >= start, coordinate < start + stride * count, is_on_stride]
        if len(indices) < len(axes):
            raise NoStencilError("a sweep stores to one cell many times")
        return indices, substitute(conjunction(conditions), dict(indices))

    def _read(self, load: Load, contents: _Contents, cell: tuple[Value, ...], place: _Place) -> Value:
        """What a load gives to the store at that cell."""
        array, name = load.array, str(load.array.memory.detail)
        if array.memory in self._time.arrays:
            plane, indices = self._split(load)
            origin = self._origins.get(array.memory, self._flow.origin)
            along = {
                axis: (indices[axis] + origin[axis], array.shape[axis - len(cell)])
                for axis in range(len(cell))
            }
            value = self._held(plane, contents)
        else:
            along, value = self._coefficient(load, cell, place)
        if value is None:
            raise NoStencilError("a sweep reads an array that holds nothing yet")
        choices = [
            self._neighbours(axis, *along[axis], position, place) if axis in along else Neighbours({0: TRUE})
            for axis, position in enumerate(cell)
        ]
        result = None
        for choice in itertools.product(*(each.offsets.items() for each in choices)):
            offset, conditions = zip(*choice, strict=True)
            tap = self._flow.shifted(value, offset, name, array.element)
            result = tap if result is None else select(conjunction(conditions), tap, result)
        assert result is not None
        return result

    def _neighbours(
        self, axis: int, index: Value, length: Value, position: Value, place: _Place
    ) -> Neighbours:
        if not index.symbols & self._time.varying <= {each.index for each in place.axes}:
            raise NoStencilError("an index depends on data, or on the step")
        found = neighbours(index - position, bare(length), place.axes, place.facts)
        if not self._time.is_steady(found.guards):
            raise NoStencilError("an index is not at a constant offset")
        self.guards += found.guards
        if found.wraps:
            self.guards.append(self._periods.setdefault(axis, length).equals(length))
        return found

    def _coefficient(
        self, load: Load, cell: tuple[Value, ...], place: _Place
    ) -> tuple[dict[int, tuple[Value, Value]], Value]:
        """An array that keeps still, which may lack some axes. Gives the index and length along the rest."""
        array, loop_indices = load.array, {axis.index for axis in place.axes}
        along: dict[int, tuple[Value, Value]] = {}
        indices = []
        for at, (index, length) in enumerate(zip(map(bare, load.indices), array.shape, strict=True)):
            axes = [k for k, position in enumerate(cell) if index.symbols & position.symbols & loop_indices]
            own = at + len(cell) - len(load.indices)
            if not axes and own >= 0 and len(load.indices) >= len(cell) and (index - cell[own]) is FALSE:
                axes = [own]
            if (
                len(axes) > 1
                or along.keys() & axes
                or (len(cell) - 1 in axes and array.strides[at] is not TRUE)
            ):
                raise NoStencilError("an array is read across the grid's rows")
            along |= dict.fromkeys(axes, (index, length))
            indices.append(self._coordinates[axes[0]] if axes else index)
        if not self._time.is_steady(array, indices):
            raise NoStencilError("an index depends on data, or on the step")
        return along, self._flow.tap(self._loaded(array, tuple(indices)).field)

    def _held(self, plane: _Plane, contents: _Contents) -> Value | None:
        """None stands for the junk in a new array."""
        if plane in contents or plane[0] in self._time.allocated:
            return contents.get(plane)
        return self._flow.tap(self._source(plane).field)

    def _source(self, plane: _Plane) -> Source:
        return self._loaded(self._time.arrays[plane[0]], (*plane[1], *self._coordinates))

    def _loaded(self, array: Array, indices: tuple[Value, ...]) -> Source:
        if (array, indices) not in self._sources:
            field = Field(str(array.memory.detail), array.element, self._coordinates[-1] not in indices)
            role = self._time.roles.get(array.memory)
            self._sources[array, indices] = Source(
                field, array._replace(memory=role.initial) if role else array, indices
            )
        return self._sources[array, indices]

    def _on_fields(self, value: Value) -> Value:
        """With a field for each function of the coordinates, and for each scalar of the step."""
        time, flow, coordinates = self._time, self._flow, frozenset(self._coordinates)

        def is_positional(part: Value) -> bool:
            is_own = time.is_steady(part) and part.symbols.isdisjoint(flow.taps)
            return is_own and not part.symbols.isdisjoint(coordinates)

        def generated(part: Value) -> Value:
            field = Field("mask", part.type, self._coordinates[-1] not in part.symbols)
            return flow.tap(self._generated.setdefault(part, field))

        def is_of_step(part: Value) -> bool:
            return time.is_scalar(part) and not time.is_steady(part) and part.symbols.isdisjoint(flow.taps)

        def step_value(part: Value) -> Value:
            return flow.tap(self.step_values.setdefault(part, Field("scalar", part.type, is_uniform=True)))

        new = abstracted(abstracted(value, is_positional, generated), is_of_step, step_value)
        if not time.is_steady(new):
            raise NoStencilError("a sweep uses an array's address")
        return new

    def _next_states(self) -> dict[_Plane, Field]:
        """Each plane that outlives the step and changes, with its contents for the next step."""
        time, flow = self._time, self._flow
        touched = [*self._contents, *((a.memory, i[: -time.rank]) for a, i in self._sources)]
        values = {
            plane: value
            for plane, value in self._contents.items()
            if plane[0] not in time.allocated and plane[0] not in time.roles
        }
        for family in time.families:
            for planes in dict.fromkeys(planes for memory, planes in touched if memory in family):
                for role in filter(time.roles.__contains__, family):
                    old = self._held((role, planes), self._contents)
                    new = self._held((time.roles[role].next, planes), self._contents)
                    assert old is not None
                    values[role, planes] = old if new is None else select(flow.tap(self._active), new, old)
        if not values:
            raise NoStencilError("no array outlives a step")
        fields = {plane: self._source(plane).field for plane in values}
        return {plane: flow.field(values[plane], field.name, field.type) for plane, field in fields.items()}

    def _extent(self, axis: int) -> Value:
        """Enough cells for each array."""
        coordinate, rank = self._coordinates[axis], self._time.rank
        sources = [source for source in self._sources.values() if coordinate in source.indices]
        lengths = [source.array.shape[source.indices.index(coordinate)] for source in sources]
        spans = [(0, length) for length in lengths]
        spans += [(o[axis], self._time.arrays[x].shape[axis - rank]) for x, o in self._origins.items()]
        extent = lengths[0]
        for start, length in spans:
            if not self._facts.exclude(bare(length) > 0, start + bare(length) > bare(extent)):
                extent = maximum(extent, start + length)
        return extent

    def _is_read(self, field: Field) -> bool:
        symbols = (symbol for stage in self._stages for value in stage.values() for symbol in value.symbols)
        return any(self._flow.taps[symbol].field is field for symbol in symbols if symbol in self._flow.taps)
