"""Compute one element of an array again, from the statements that wrote it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tailrace.hw.programs.ir.rewrite import copied, substituted
from tailrace.hw.programs.ir.statements import Axis, Block, Check, Load, Loop, Nest, Statement, Store
from tailrace.hw.programs.ir.values import FALSE, TRUE, Value, select, within
from tailrace.hw.programs.passes.dependences import Place, place, plain_indices
from tailrace.hw.programs.passes.effects import Access, accesses, effects, symbols_in
from tailrace.hw.programs.passes.facts import Facts, conjunction, slope
from tailrace.hw.programs.passes.pipelines import costs_of, is_straight
from tailrace.hw.programs.passes.prune import sliced
from tailrace.hw.programs.passes.scopes import let
from tailrace.hw.programs.passes.simplify import junk

_FREE_WORK = 3


class Formula(NamedTuple):
    """At each point of the axes, the body's loads and checks give an element to the store.

    Index `places[k]` of the store's place runs along axis k, forwards or backwards.
    """

    axes: tuple[Axis, ...]
    places: tuple[int, ...]
    body: Block
    store: Store

    @property
    def is_free(self) -> bool:
        """Whether it costs no more than loading its result: a copy along rows, or little arithmetic alone."""
        match self.body:
            case ():
                varying = frozenset(axis.index for axis in self.axes)
                return sum(costs_of([self.store.value], varying)) <= _FREE_WORK
            case (Load() as load,) if load.result is self.store.value:
                along = symbols_in(place(self.store).indices[-1:]).intersection(a.index for a in self.axes)
                return along.isdisjoint(symbols_in(place(load).indices[:-1]))
        return False

    def point(self, wanted: Place) -> dict[Value, Value]:
        """The indices of the axes at which it would write that element."""
        own, point = place(self.store).indices, {}
        for (index, _), at in zip(self.axes, self.places, strict=True):
            point[index] = index + (wanted.indices[at] - own[at]) * (slope(own[at], index) or 0)
        return point

    def covers(self, wanted: Place, facts: Facts) -> Value:
        """Whether it has a point for the element, which lies within the array."""
        point = self.point(wanted)
        own = substituted(place(self.store).indices, point.copy())
        conditions = [(i - j).equals(0) for i, j in zip(own, wanted.indices, strict=True)]
        for (index, count), at in zip(self.axes, self.places, strict=True):
            if point[index] is not wanted.indices[at] or count is not wanted.array.shape[at]:
                conditions += [point[index] >= 0, point[index] < count]
        return conjunction(map(facts.decide, conditions))

    def is_read_whole(self, loads: Sequence[Access], facts: Facts) -> bool:
        """Whether the loads, in all their turns, read each element that this writes, and once.

        Several share the elements out where a short axis has been unrolled, each taking one of its indices.
        """
        shares = {self._share(load, facts) for load in loads}
        whole = [share for share in shares if share is not None]
        if len(whole) != len(loads) or len(unrolled := {tuple(dict(share)) for share in whole}) != 1:
            return False
        return len(loads) == math.prod(dict(self.axes)[index].constant or 0 for index in unrolled.pop())

    def _share(self, load: Access, facts: Facts) -> tuple[tuple[Value, Value], ...] | None:
        """The axes at which the load stays at one index, if it reads all points along the others."""
        if load.statement.when is not TRUE or not all(map(_runs_every_point, load.path)):
            return None
        point, counts = self.point(place(load.statement)), dict(load.axes)
        fixed = {index: at for index, at in point.items() if at.constant is not None}
        running = [(point[index], count) for index, count in self.axes if index not in fixed]
        is_whole = (
            len(running) == len(counts)
            and {at for at, _ in running} == set(counts)
            and all(facts.equate(count, counts[at]) for at, count in running)
            and self.covers(place(load.statement), facts.over(load.axes)) is TRUE
        )
        return tuple(fixed.items()) if is_whole else None


def _runs_every_point(statement: Statement) -> bool:
    if isinstance(statement, Loop):
        return statement.count is not None and statement.stop is FALSE
    return hasattr(statement, "axes")


def formulas_of(statement: Statement, memory: Value) -> list[Formula] | None:
    """One for each of its stores to that memory, or None if any is not of that form."""
    axes, body = (statement.axes, statement.body) if isinstance(statement, Nest) else ((), (statement,))
    if not is_straight(body):
        return None
    formulas, varying = [], effects(statement).defines
    inputs = tuple(inner for inner in body if not isinstance(inner, Store))
    for store in (a.statement for a in accesses(body) if a.memory is memory):
        if isinstance(store, Store):
            indices = place(store).indices
            alone = {
                index: at
                for at, x in enumerate(indices)
                for index, _ in axes
                if x.symbols & varying == {index} and slope(x, index) in (1, -1)
            }
            if len(alone) < len(axes) or not symbols_in(indices) & varying <= alone.keys():
                return None
            places = tuple(alone[axis.index] for axis in axes)
            formulas.append(Formula(axes, places, sliced(inputs, [store.value, store.when]), store))
    return formulas


def recomputed(load: Load, formulas: list[Formula], facts: Facts) -> list[Statement]:
    """Statements that define the load's result, from all the formulas that wrote its array, in order."""
    wanted = place(load)
    facts = facts.given(load.when, wanted.in_bounds)
    statements: list[Statement] = []
    cases: list[tuple[Value, Value]] = []
    open = load.when
    for formula in reversed(formulas):
        covers = formula.covers(wanted, facts)
        if covers is FALSE:
            continue
        known = {index: within(x, index.range) for index, x in formula.point(wanted).items()}
        statements += [predicated(s, open & covers) for s in copied(formula.body, known)]
        when, value = substituted((formula.store.when, formula.store.value), known)
        cases.append((covers & when, value))
        if covers & when is TRUE:
            break
        if when is TRUE:
            open, facts = open & ~covers, facts.given(~covers)
    result = cases.pop()[1] if cases else junk(load.result)
    for condition, value in reversed(cases):
        result = select(condition, value, result)
    return [*statements, let(load.result, result)]


def predicated(statement: Statement, condition: Value) -> Statement:
    """A load, store or check that does nothing unless the condition holds."""
    if isinstance(statement, Check):
        return replace(statement, condition=~condition | statement.condition)
    assert isinstance(statement, Load | Store)
    return replace(statement, indices=plain_indices(statement), when=condition & statement.when)
