"""Instruction selection: a loop nest over one or two axes, as instructions."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tailrace.hw.programs.coprocessors.products.arithmetic import Arithmetic
from tailrace.hw.programs.coprocessors.products.formulas import by_rank, separate
from tailrace.hw.programs.coprocessors.products.product import Recurrence
from tailrace.hw.programs.coprocessors.resident.instructions import (
    ANSWER,
    MEMORY,
    Extent,
    File,
    Instruction,
    Names,
    Operation,
    Place,
    Register,
    Room,
    Span,
    Summation,
    UnfitError,
    Unit,
)
from tailrace.hw.programs.coprocessors.resident.reductions import terms_of
from tailrace.hw.programs.ir.rewrite import substituted, walk
from tailrace.hw.programs.ir.statements import Fold, Load, Nest, Reduction, Store
from tailrace.hw.programs.ir.values import FALSE, TRUE, Type, Value, symbol
from tailrace.hw.programs.passes.effects import accesses, effects, symbols_in
from tailrace.hw.programs.passes.facts import Facts, plain, slope


class Rooms:
    """Where the arrays of one loop lie on chip, by their symbols. `all` has every extent.

    An array with a skew starts at that column of its room.
    """

    def __init__(self, extents: Mapping[Value, Extent], skews: Mapping[Value, Value]) -> None:
        self._skews = skews
        self.all: Room = ()
        self.of = {memory: self.add(extent) for memory, extent in extents.items()}

    def add(self, extent: Extent) -> Room:
        """One more."""
        self.all += (extent,)
        return self.all

    def coordinates(self, access: Load | Store) -> tuple[Value, Value]:
        """The row and the column of its element, in its room."""
        row, column = map(plain, (FALSE, *access.indices)[-2:])
        return row, column + self._skews.get(access.array.memory, FALSE)


class _Walk(NamedTuple):
    """How an access moves: the indices that its row and its column grow with, if any."""

    place: Place
    down: Value | None
    along: Value | None

    @property
    def indices(self) -> set[Value]:
        return {x for x in (self.down, self.along) if x is not None}


def scalar_access(access: Load | Store, rooms: Rooms, names: Names) -> Instruction:
    """For an element that the sequencer reads or writes."""
    row, column = rooms.coordinates(access)
    place = Place(rooms.of[access.array.memory], row, column, is_down=False)
    if isinstance(access, Load):
        return Instruction(
            Unit(Operation.MAP, (names(MEMORY, access.result.type), TRUE)), Span(), place, ANSWER
        )
    unit = Unit(Operation.MAP, (names(Register(File.SCALAR), access.array.element), TRUE))
    return Instruction(unit, Span(column, access.when), None, place, scalars=(access.value,))


class Selection:
    """The `instructions` for a nest or a fold, and how its `folds` are run; or else `UnfitError`.

    No load of a nest sees one of its stores. So the instructions that fill registers come first, and read all
    that a store of another instruction could change.
    """

    def __init__(self, statement: Nest | Fold, rooms: Rooms, names: Names, facts: Facts) -> None:
        self._rooms, self._names, self._facts = rooms, names, facts
        self._own, self._first = effects(statement).defines, statement.axes[0].index
        self._parse(statement)
        self._numbers: dict[File, Iterator[int]] = defaultdict(itertools.count)
        self._vectors: dict[tuple[Value | Place, Value], Register | Place] = {}
        self._summations: dict[Fold, Summation] = {}
        self.instructions: list[Instruction] = []
        answers = [self._fold(statement)] if isinstance(statement, Fold) else []
        writes = [self._store(store) for store in self._stores]
        updates = [x for x in writes if x.unit.operation is Operation.UPDATE]
        if len({x.source.room for x in updates if x.source}) < len(updates):
            raise UnfitError("a nest updates a matrix twice")
        writes.sort(key=lambda x: x not in updates)  # since they read memory
        self.instructions += answers + writes
        self.folds = tuple(
            self._summations.get(x, Summation()) for x in walk([statement]) if isinstance(x, Fold)
        )

    def _parse(self, statement: Nest | Fold) -> None:
        inside = list(walk([statement]))
        if not all(isinstance(x, Nest | Fold | Load | Store) for x in inside):
            raise UnfitError("a nest has control flow or checks")
        self._counts = {i: plain(n) for x in inside if isinstance(x, Nest | Fold) for i, n in x.axes}
        folds = [x for x in inside if isinstance(x, Fold)]
        if symbols_in(self._counts.values()) & self._own or any(len(x.axes) > 1 for x in folds):
            raise UnfitError("a nest is not a rectangle, or a reduction has two axes")
        self._folds = {r.result: x for x in folds if x is not statement for r in x.reductions}
        self._walks: dict[Load | Store, _Walk] = {}
        for access in accesses(statement):
            walked = self._walks[access.statement] = self._walk(access.statement)
            around = {axis.index for axis in access.axes}
            if len(around) > 2 or not walked.indices or (access.is_store and walked.indices != around):
                raise UnfitError("an access does not move with its loops")
        self._loads = {x.result: walked for x, walked in self._walks.items() if isinstance(x, Load)}
        self._stores = [x for x in self._walks if isinstance(x, Store)]
        for index, count in self._counts.items():
            if not self._is_bounded(index, count):
                raise UnfitError("an axis may be longer than any array")

    def _is_bounded(self, index: Value, count: Value) -> bool:
        moving = [access for access, walked in self._walks.items() if index in walked.indices]
        lengths = (length for access in moving for length in access.array.shape)
        return any(x.when is TRUE for x in moving) or any(self._facts.prove(count <= x) for x in lengths)

    def _walk(self, access: Load | Store) -> _Walk:
        starts, indices = [], list[Value | None]()
        for coordinate in self._rooms.coordinates(access):
            index = next(iter(moving := coordinate.symbols & self._own), None)
            if index is not None and (
                len(moving) > 1 or index not in self._counts or slope(coordinate, index) != 1
            ):
                raise UnfitError("an access is not along a row or down a column")
            starts.append(coordinate if index is None else coordinate - index)
            indices.append(index)
        down, along = indices
        if access.array.memory not in self._rooms.of or (down is not None and down is along):
            raise UnfitError("an access is to a diagonal, or to device memory")
        return _Walk(
            Place(self._rooms.of[access.array.memory], starts[0], starts[1], down is not None), down, along
        )

    def _indices(self, value: Value) -> set[Value]:
        """Those that it depends on. What is in a register already counts as depending on all."""
        found = set()
        for x in value.symbols:
            if x in self._loads:
                found |= self._loads[x].indices
            elif x in self._names.registers:
                found |= self._counts.keys()
            elif x in self._own:
                found.add(self._first if x in self._folds else x)
        return found

    def _register(self, file: File) -> Register:
        return Register(file, next(self._numbers[file]))

    # Lines

    def _store(self, store: Store) -> Instruction:
        (place, down, along), values = self._walks[store], (store.value, store.when)
        if down is not None and along is not None:
            return self._update(values, self._walks[store], down, along)
        (index,) = self._walks[store].indices
        span = Span(place.outer, self._counts[index])
        return self._line(Operation.MAP, values, span, place, may_read=len(self._stores) == 1)

    def _fold(self, fold: Fold) -> Instruction:
        terms = terms_of(fold.reductions)
        lines = [self._loads[x].place for x in by_rank(symbols_in(terms)) if x in self._loads]
        start = lines[0].outer if lines else FALSE
        line = self._line(Operation.FOLD, terms, Span(start, self._counts[self._first]), ANSWER)
        unit = Unit(Operation.FOLD, line.unit.values, self._renamed(fold.reductions))
        self._summations[fold] = Summation(start, unit)
        return line._replace(unit=unit)

    def _line(
        self,
        operation: Operation,
        values: Sequence[Value],
        span: Span,
        target: Place | Register,
        *,
        may_read: bool = True,
    ) -> Instruction:
        """If it `may_read`, one input comes straight from memory. The others are put in registers first."""
        rest, scalars = separate(values, lambda x: self._own.isdisjoint(x.symbols))
        known = {x: self._names(Register(File.SCALAR, at), x.type) for at, x in enumerate(scalars)}
        source = None
        for x in by_rank(symbols_in(rest) & self._own):
            found = self._loads[x].place if x in self._loads else Register(File.INDEX)
            found = self._sum(x, span) if x in self._folds else found
            is_direct = may_read and source in (None, found)
            if isinstance(found, Place) and is_direct and (target != ANSWER or found.outer is span.start):
                source, found = found, MEMORY
            known[x] = self._names(self._gathered(found, x.type, span), x.type)
        unit = Unit(operation, substituted(rest, known))
        return Instruction(unit, span, source, target, scalars=tuple(scalars.values()))

    def _gathered(self, line: Place | Register, type: Type, span: Span) -> Register:
        if isinstance(line, Register):
            return line
        if (line, span.start) not in self._vectors:
            self._vectors[line, span.start] = register = self._register(File.OPERAND)
            unit = Unit(Operation.MAP, (self._names(MEMORY, type), TRUE))
            self.instructions.append(Instruction(unit, span, line, register))
        return self._gathered(self._vectors[line, span.start], type, span)

    # Blocks

    def _elements(self, values: Sequence[Value]) -> dict[Value, _Walk]:
        """The loads from blocks that they depend on."""
        loads = (x for x in by_rank(symbols_in(values)) if x in self._loads)
        return {x: self._loads[x] for x in loads if len(self._loads[x].indices) == 2}

    def _update(self, values: Sequence[Value], block: _Walk, down: Value, along: Value) -> Instruction:
        if any(x != block for x in self._elements(values).values()):
            raise UnfitError("an update reads another block")
        # As in a systolic array, subnormal factors are normalised at the edge and not in each cell.
        rest, parts = separate(values, lambda x: len(self._indices(x)) < 2)
        recurrence = Recurrence(tuple(symbol("_", x.type) for x in rest), tuple(parts), (), rest, True)
        arithmetic = Arithmetic(recurrence, (False, False))
        values = arithmetic.step([arithmetic.encode(0, list(parts.values()), TRUE)], [()])
        place = block.place
        outer, inner = Span(place.row, self._counts[down]), Span(place.column, self._counts[along])
        unit = Unit(Operation.UPDATE, self._cells(values, (down, outer), (along, inner)))
        return Instruction(unit, outer, place, place, inner)

    def _sum(self, result: Value, span: Span) -> Register | Place:
        """Where its line is. One whose lanes are not the span's goes through memory."""
        if (result, span.start) in self._vectors:
            return self._vectors[result, span.start]
        fold = self._folds[result]
        terms, ((index, _),) = terms_of(fold.reductions), fold.axes
        elements = self._elements(terms)
        blocks = {x.place._replace(is_down=x.down is self._first) for x in elements.values()}
        if len(blocks) != 1 or len(fold.reductions) != 1:
            raise UnfitError("a sum does not read one block")
        (source,) = blocks
        outer, inner = Span(source.outer, span.count), Span(source.inner, self._counts[index])
        values = self._cells(terms, (self._first, outer), (index, inner))
        target: Register | Place
        if self._facts.equate(outer.start, span.start):
            target = self._register(File.OPERAND)
        elif any(x.type == result.type for x in elements):
            scratch = self._rooms.add(Extent(TRUE, source.room[-1][not source.is_down]))
            target = Place(scratch, FALSE, outer.start, is_down=False)
        else:
            raise UnfitError("memory cannot hold a sum")
        unit = Unit(Operation.SUM, values, self._renamed(fold.reductions))
        self.instructions.append(Instruction(unit, outer, source, target, inner))
        self._vectors[result, span.start], self._summations[fold] = target, Summation(inner.start, unit)
        return target

    def _cells(
        self, values: Sequence[Value], outer: tuple[Value, Span], inner: tuple[Value, Span]
    ) -> tuple[Value, ...]:
        """What is left for each cell, once the lanes have put all that has one index in registers."""
        values = self._edge(self._edge(values, File.RIGHT, *inner), File.LEFT, *outer)
        return substituted(values, {x: self._names(MEMORY, x.type) for x in self._elements(values)})

    def _edge(self, values: Sequence[Value], file: File, index: Value, span: Span) -> tuple[Value, ...]:
        """Scalars go with the left edge, which comes second."""
        cut = [{index}] if file is File.RIGHT else [{index}, set()]
        rest, parts = separate(
            values, lambda x: self._indices(x) in cut, lambda _, type: self._names(self._register(file), type)
        )
        for name, part in parts.items():
            line = self._line(Operation.MAP, (part, TRUE), span, self._names.registers[name])
            self.instructions.append(line)
        return rest

    def _renamed(self, reductions: Sequence[Reduction]) -> tuple[Reduction, ...]:
        """With only their identities and combinations."""
        if any(reduction.identity.constant is None for reduction in reductions):
            raise UnfitError("a reduction starts from a variable")
        operands = [x for r in reductions for x in (r.left, r.right)]
        known = {x: self._names(Register(File.TOTAL, at), x.type) for at, x in enumerate(operands)}
        if not symbols_in(reduction.combined for reduction in reductions) <= known.keys():
            raise UnfitError("a reduction combines with a variable")
        return substituted(tuple(r._replace(result=r.left, term=r.right) for r in reductions), known)
