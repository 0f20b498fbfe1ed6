"""Loop distribution: give each store of a nest of loops its own nest, in an order that keeps every result."""

import graphlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tailrace.hw.programs.coprocessors.products.assignments import Assignment, accumulated, boxed
from tailrace.hw.programs.ir.rewrite import blocks_of, copied, results_of, substituted, walk, with_blocks
from tailrace.hw.programs.ir.statements import (
    Axis,
    Block,
    Carried,
    Check,
    Fold,
    If,
    Load,
    Loop,
    Nest,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import FALSE, TRUE, Value, symbol
from tailrace.hw.programs.passes.dependences import place
from tailrace.hw.programs.passes.effects import Access, accesses, axes_of, effects, symbols_in
from tailrace.hw.programs.passes.facts import Facts, conjunction, slope
from tailrace.hw.programs.passes.prune import without_stores
from tailrace.hw.programs.passes.scopes import Scope

_MOST_ACCESSES = 40
"""Of a nest that is worth the proofs."""


class Part(NamedTuple):
    """Some of a nest's stores, as loops of their own and, if they are one, as an assignment."""

    loops: Block
    assignment: Assignment | None


class _Slice(NamedTuple):
    """Stores, the loads that lead to them, and the loops that give them sums, with those sums alone."""

    stores: list[Access]
    loads: list[Access]
    sums: list[Fold | Loop]


def distributed(nest: Statement, scope: Scope) -> tuple[Block, list[Part]] | None:
    """Statements that make the nest's checks, and then its parts; or None if it has to stay whole."""
    if not _is_simple(nest) or (checks := _checks(nest, scope.facts)) is None:
        return None
    slices, prover = _slices(nest), _Dependences(nest, scope)
    order = graphlib.TopologicalSorter[int]({at: [] for at in range(len(slices))})
    for (at, one), (to, other) in itertools.permutations(enumerate(slices), 2):
        if prover.any_precedes(one.stores + one.loads, other.stores + other.loads):
            order.add(to, at)
    try:
        ordered = [slices[at] for at in order.static_order()]
    except graphlib.CycleError:
        return None
    return checks, [Part(_only(nest, part), _assignment(part, prover, scope.facts)) for part in ordered]


def _is_simple(nest: Statement) -> bool:
    """Whether it has only loops and branches, whose counts, conditions and checks depend on no data."""
    indices = {axis.index for statement in walk([nest]) for axis in axes_of(statement)}
    data = effects(nest).defines - indices

    def is_simple(statement: Statement) -> bool:
        match statement:
            case Load() | Store():
                return data.isdisjoint(symbols_in([statement.array.memory]))
            case Check():
                return data.isdisjoint(statement.condition.symbols)
            case If():
                return not statement.merges and data.isdisjoint(statement.condition.symbols)
            case Loop() if statement.count is None or statement.stop is not FALSE:
                return False
            case Loop() | Nest() | Fold():
                return data.isdisjoint(symbols_in(axis.count for axis in axes_of(statement)))
        return False

    return (
        not results_of(nest) and len(accesses(nest)) <= _MOST_ACCESSES and all(map(is_simple, walk([nest])))
    )


def _checks(nest: Statement, facts: Facts) -> Block | None:
    """The nest with nothing but its checks. It runs only if one fails at a corner, where that decides it."""
    if not effects(nest).failures:
        return ()

    def corners(block: Block, axes: tuple[Axis, ...]) -> Iterator[Value]:
        for statement in block:
            if isinstance(statement, Check):
                yield _sufficient(statement.condition, axes, facts)
            for inner in blocks_of(statement):
                yield from corners(inner, axes + axes_of(statement))

    passes = conjunction(dict.fromkeys(corners((nest,), ())))
    return (If(~passes, copied(without_stores(nest, effects(nest).writes), {}), origin=nest.origin),)


def _sufficient(condition: Value, axes: tuple[Axis, ...], facts: Facts) -> Value:
    """A condition without the indices, which implies this one at every point."""
    corners = [condition]
    for index, count in reversed(axes):
        corners = [substituted(x, {index: end}) for x in corners for end in (count - 1, FALSE)]
    for some in (corners[:1], corners):
        if facts.given(enough := conjunction(dict.fromkeys(some))).over(axes).prove(condition):
            return enough
    return FALSE


def _slices(nest: Statement) -> list[_Slice]:
    """Stores stay together only if they have the same sums and the same indices."""
    found: dict[object, _Slice] = {}
    for store in accesses(nest):
        if isinstance(store.statement, Store):
            own = _slice(nest, [store])
            sums = tuple(result for loop in own.sums for result in results_of(loop))
            key = (sums, store.path, place(store.statement).indices) if sums else store.statement
            found[key] = _slice(nest, [*found[key].stores, store]) if key in found else own
    return list(found.values())


def _slice(nest: Statement, stores: list[Access]) -> _Slice:
    needed, size = set().union(*(effects(store.statement).uses for store in stores)), 0
    loads = [access for access in accesses(nest) if isinstance(access.statement, Load)]
    loops = [loop for loop in walk([nest]) if isinstance(loop, Fold | Loop)]
    while size < len(needed):
        size = len(needed)
        for load in loads:
            needed |= (
                effects(load.statement).uses if not needed.isdisjoint(results_of(load.statement)) else set()
            )
        for sum_ in (
            x for loop in loops for x in _carried(loop) if not needed.isdisjoint((x.current, x.final))
        ):
            needed |= symbols_in(sum_[:4])
    return _Slice(
        stores,
        [load for load in loads if not needed.isdisjoint(results_of(load.statement))],
        [_with_results(loop, needed) for loop in loops if not needed.isdisjoint(results_of(loop))],
    )


def _carried(loop: Fold | Loop) -> tuple[Carried, ...]:
    if isinstance(loop, Loop):
        return loop.carried
    terms = {x.right: x.term for x in loop.reductions}
    return tuple(
        Carried(x.left, x.identity, substituted(x.combined, dict(terms)), x.result) for x in loop.reductions
    )


def _with_results(loop: Fold | Loop, needed: set[Value]) -> Fold | Loop:
    if isinstance(loop, Loop):
        return replace(loop, carried=tuple(x for x in loop.carried if x.final in needed))
    return replace(loop, reductions=tuple(x for x in loop.reductions if x.result in needed))


def _only(nest: Statement, part: _Slice) -> Block:
    """The loops with these stores alone. What no longer leads to a store is left for `prune`."""
    kept = {store.statement for store in part.stores}

    def lighter(block: Block) -> Block:
        return tuple(with_blocks(s, lighter) for s in block if s in kept or not isinstance(s, Store | Check))

    return copied(lighter((nest,)), {})


def _assignment(part: _Slice, prover: "_Dependences", facts: Facts) -> Assignment | None:
    path, loads = part.stores[0].path, tuple(x.statement for x in part.loads if isinstance(x.statement, Load))
    stores = tuple(x.statement for x in part.stores if isinstance(x.statement, Store))
    axes = tuple(part.stores[0].axes)
    terms = tuple(axis for loop in part.sums for axis in axes_of(loop))
    carried = tuple(x for loop in part.sums for x in _carried(loop))
    data = {*(load.result for load in loads), *(x for c in carried for x in (c.current, c.final))}
    is_gather = any(not data.isdisjoint(symbols_in(x.statement.indices)) for x in part.loads + part.stores)
    if (
        is_gather
        or len(part.sums) > 1
        or any(c.distance > 1 for c in carried)
        or not set(terms).isdisjoint(axes)
    ):
        return None
    is_ordered = any(isinstance(loop, Loop) for loop in part.sums)
    branches = (x.condition if stores[0] in walk(x.then) else ~x.condition for x in path if isinstance(x, If))
    whole = accumulated(
        Assignment(axes, conjunction(branches), loads, stores, terms, TRUE, carried, is_ordered)
    )
    if whole is None or not _is_one_to_one(whole) or any(len(x.path) > len(path) + 1 for x in part.loads):
        return None
    # An update sees the one before, so it must load its element anew in each turn.
    updates = [x for x in part.loads if x.statement not in whole.loads]
    others = [x for x in part.loads if x not in updates]
    if any(x.path != path for x in updates) or prover.any_precedes(part.stores, others):
        return None
    if any(prover.any_precedes([a], [b]) for a, b in itertools.permutations(part.stores, 2)):
        return None
    return boxed(whole, axes + terms, facts)


def _is_one_to_one(assignment: Assignment) -> bool:
    """Whether each store's indices tell the points apart, one more with each index."""
    for store in assignment.stores:
        unknown = {axis.index for axis in assignment.axes}
        for _ in assignment.axes:
            for x in place(store).indices:
                unknown -= alone if len(alone := unknown & x.symbols) == 1 and slope(x, *alone) else set()
        if unknown:
            return False
    return True


class _Dependences:
    """Of the accesses of one nest, as it runs."""

    def __init__(self, nest: Statement, scope: Scope) -> None:
        self._scope, self._positions = scope, {x.statement: at for at, x in enumerate(accesses(nest))}
        own = sorted(effects(nest).defines, key=lambda x: x.rank)
        self._later = {old: symbol(old.detail, old.type) for old in own}

    def any_precedes(self, firsts: Sequence[Access], seconds: Sequence[Access]) -> bool:
        """Whether one of the seconds may touch an element after one of the firsts, and either writes it."""
        return any((a.is_store or b.is_store) and self._precedes(a, b) for a in firsts for b in seconds)

    def _precedes(self, a: Access, b: Access) -> bool:
        if not self._scope.aliases.may_alias(a.memory, b.memory):
            return False
        first = place(a.statement)
        second, axes, known = substituted(
            (place(b.statement), tuple(b.axes), b.conditions), dict(self._later)
        )
        if first.array != second.array:
            return True
        facts = self._scope.facts.over(a.axes).over(axes).given(*a.conditions[:-1], *known[:-1])
        same = [(i - j).equals(0) for i, j in zip(first.indices, second.indices, strict=True)]
        same += [a.conditions[-1], known[-1]]
        for loop, _ in itertools.takewhile(
            lambda pair: pair[0] is pair[1], zip(a.path, b.path, strict=False)
        ):
            if isinstance(loop, Loop) and not facts.exclude(*same, loop.index < self._later[loop.index]):
                return True
            same += [index.equals(self._later[index]) for index, _ in axes_of(loop)]
        return self._positions[a.statement] < self._positions[b.statement] and not facts.exclude(*same)
