"""The normal form of a stencil: fields on one grid, and the stages that make one time step of them.

Its values use the symbols of taps, and any that keep still while the loop runs.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from tailrace.cores.graph.word import Table
from tailrace.hw.programs.coprocessors.stencils.tables import table_operands
from tailrace.hw.programs.ir.statements import Array
from tailrace.hw.programs.ir.values import Type, Value, linear, postorder, rebuilt, terms_of

Offset: TypeAlias = tuple[int, ...]
"""Cells along each axis of the grid. The lanes lie along the last."""


class NoStencilError(Exception):
    """The loop has no normal form, and stays with the engine. The message says why."""


@dataclass(frozen=True, eq=False)
class Field:
    """A number at each cell of the grid. One that `is_uniform` does not vary along the last axis."""

    name: str
    type: Type
    is_uniform: bool = False


class Tap(NamedTuple):
    """A field's number at that offset from the cell being computed."""

    field: Field
    offset: Offset


class Source(NamedTuple):
    """A field in memory. Each index is a coordinate of the grid, or keeps still."""

    field: Field
    array: Array
    indices: tuple[Value, ...]


class State(NamedTuple):
    """A source that each step replaces by `result`.

    After the last pass it lies at the address `target`, and after the others at the two of `scratch` in turn.
    """

    source: Source
    result: Field
    target: Value
    scratch: tuple[Value, Value]


Stage: TypeAlias = Mapping[Field, Value]
"""New fields, as functions of taps on earlier ones."""


class Reach(NamedTuple):
    """How many cells along an axis, on each side of a cell, its next value depends on."""

    before: int
    after: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Stencil:
    """`count` time steps on a grid of these `extents`, which is a ring along each axis that `is_periodic`.

    Beside the `sources`, a step reads the `generated` fields, which are functions of the `coordinates`, and
    two kinds of field that are the same all over the grid. `tables` gives the address of each such number, in
    terms of `step`. With `active` low, a step changes nothing.

    With a `strip`, results are wanted only from its first row of the first axis up to its second. Unless that
    is all, the rows that `count` steps reach from there must be valid, and hold junk afterwards.
    """

    count: Value
    extents: tuple[Value, ...]
    is_periodic: tuple[bool, ...]
    coordinates: tuple[Value, ...]
    step: Value
    sources: tuple[Source, ...]
    states: tuple[State, ...]
    generated: Mapping[Field, Value]
    tables: Mapping[Field, Value]
    active: Field
    taps: Mapping[Value, Tap]
    stages: tuple[Stage, ...]
    strip: tuple[Value, Value] | None = None

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.extents)

    @property
    def streamed(self) -> list[Field]:
        """The fields that go from one step to the next."""
        return [*(source.field for source in self.sources), *self.generated]

    @cached_property
    def loadable_tables(self) -> dict[Value, Table]:
        """By their addresses; see `tables`."""
        return table_operands(value for stage in self.stages for value in stage.values())

    def taps_of(self, values: Iterable[Value]) -> dict[Value, Tap]:
        """Those that the values read, by their symbols."""
        return {part: self.taps[part] for part in postorder(values) if part in self.taps}

    @cached_property
    def reach(self) -> tuple[Reach, ...]:
        """Of one step, along each axis."""
        return self._reach(self.streamed)

    @cached_property
    def reads_neighbours(self) -> bool:
        """Whether a cell's next value depends on the state of another cell."""
        return any(map(any, self._reach([state.source.field for state in self.states])))

    def _reach(self, fields: list[Field]) -> tuple[Reach, ...]:
        origin = (0,) * self.rank
        corners: dict[Field, list[Offset]] = {field: [origin] for field in fields}
        for stage in self.stages:
            for field, value in stage.items():
                taps = self.taps_of([value]).values()
                read = [added(tap.offset, corner) for tap in taps for corner in corners.get(tap.field, ())]
                corners[field] = [tuple(map(end, zip(*read, strict=True))) for end in (min, max) if read]
        read = [origin, *(corner for state in self.states for corner in corners.get(state.result, ()))]
        return tuple(Reach(-min(along), max(along)) for along in zip(*read, strict=True))


def added(a: Offset, b: Offset) -> Offset:
    """One offset after another."""
    return tuple(x + y for x, y in zip(a, b, strict=True))


def abstracted(value: Value, belongs: Callable[[Value], bool], stand_in: Callable[[Value], Value]) -> Value:
    """The value with a stand-in for each largest part that belongs. Terms of one sum make one part."""
    new: dict[Value, Value] = {}

    def own(part: Value) -> Value:
        return part if part.constant is not None else stand_in(part) if belongs(part) else new[part]

    for part in postorder([value], _Those(belongs)):
        terms, offset = terms_of(part) if part.op == "linear" else ({}, 0)
        kept = linear([*((factor, term) for term, factor in terms.items() if belongs(term)), (offset, 1)])
        if kept.symbols and belongs(kept):
            others = [(factor, new[term]) for term, factor in terms.items() if not belongs(term)]
            new[part] = linear([*others, (1, stand_in(kept))])
        else:
            new[part] = rebuilt(part, tuple(map(own, part.operands)))
    return own(value)


@dataclass(frozen=True)
class _Those:
    """The values that pass a test, as a container."""

    test: Callable[[Value], bool]

    def __contains__(self, value: object) -> bool:
        return isinstance(value, Value) and self.test(value)
