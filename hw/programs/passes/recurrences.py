"""Carry from turn to turn what a loop would store and then load again."""

from dataclasses import replace

from tailrace.hw.programs.ir.rewrite import substituted, values_in
from tailrace.hw.programs.ir.statements import Carried, Load, Loop, Statement, Store
from tailrace.hw.programs.ir.values import BOOL, FALSE, TRUE, Value, as_value, select, symbol
from tailrace.hw.programs.passes.dependences import may_coincide, may_follow, place, plain_indices
from tailrace.hw.programs.passes.effects import Access, accesses, effects, symbols_in
from tailrace.hw.programs.passes.facts import slope
from tailrace.hw.programs.passes.hoist import runs
from tailrace.hw.programs.passes.pipelines import is_straight
from tailrace.hw.programs.passes.scopes import Scope, each, holding, let

_FARTHEST = 8
"""The most turns for which an element is carried."""


def _carrying(loop: Statement, scope: Scope) -> list[Statement] | None:
    if not isinstance(loop, Loop) or loop.overlaps or not is_straight(loop.body):
        return None
    before: list[Statement] = []
    after: list[Statement] = []
    for position in range(sum(isinstance(statement, Store) for statement in loop.body))[::-1]:
        stores = [access for access in accesses(loop.body) if access.is_store]
        varying = effects(loop).defines
        if position < len(stores) and _is_movable(store := stores[position], varying, scope):
            moves = not varying.isdisjoint(symbols_in(store.statement.indices))
            loop = (_delayed if moves else _kept)(loop, store, scope, before, after)
    return [*before, loop, *after]


carry = each(_carrying)


def _is_movable(store: Access, varying: frozenset[Value], scope: Scope) -> bool:
    array = store.statement.array
    return varying.isdisjoint(symbols_in(values_in(array))) and scope.aliases.is_whole(array)


def _kept(loop: Loop, access: Access, scope: Scope, before: list[Statement], after: list[Statement]) -> Loop:
    """Keeps an element at a fixed place in a variable, and stores it after the loop."""
    store, (inside,) = access.statement, scope.inside(loop)
    assert isinstance(store, Store)
    group = [a.statement for a in accesses(loop.body) if place(a.statement) == place(store)]
    always = access._replace(conditions=(TRUE,))
    others = [a for a in accesses(loop.body) if a.statement not in group]
    if len(group) == 1 or any(may_coincide(always, a, inside) for a in others):
        return loop
    current, final = _variable(store)
    value, is_written = current, FALSE
    body = []
    for statement in loop.body:
        if statement not in group:
            body.append(statement)
        elif isinstance(statement, Store):
            value, is_written = select(statement.when, statement.value, value), is_written | statement.when
        elif isinstance(statement, Load):
            body.append(let(statement.result, value))
    carried = [Carried(current, _loaded(store, plain_indices(store), runs(loop), before), value, final)]
    when = runs(loop)
    if is_written is not TRUE:
        so_far, when = symbol("is_written", BOOL), symbol("is_written", BOOL)
        carried.append(Carried(so_far, FALSE, so_far | is_written, when))
    after.append(replace(store, indices=plain_indices(store), value=final, when=when))
    return holding(replace(loop, carried=(*loop.carried, *carried)), body)


def _delayed(loop: Loop, access: Access, scope: Scope, before: list[Statement], _: list[Statement]) -> Loop:
    """Gives what the store wrote to the loads of it a few turns later, through a chain of variables."""
    store = access.statement
    assert isinstance(store, Store)
    rivals = [a for a in accesses(loop.body) if a.is_store and a.statement is not store]
    (inside,) = scope.inside(loop)
    distances = {
        a.statement: distance
        for a in accesses(loop.body)
        if not a.is_store and (distance := _distance(a, store, loop, inside))
        if not any(may_follow(rival, a, loop, scope) or may_coincide(rival, a, inside) for rival in rivals)
    }
    if not distances:
        return loop
    indices, old = plain_indices(store), list[Statement]()
    value = (
        store.value
        if store.when is TRUE
        else select(store.when, store.value, _loaded(store, indices, TRUE, old))
    )
    chain = []
    for distance in range(1, max(distances.values()) + 1):
        current, final = _variable(store)
        start = substituted(indices, {loop.index: as_value(-distance)})
        chain.append(Carried(current, _loaded(store, start, runs(loop), before), value, final))
        value = current
    body: list[Statement] = []
    for statement in loop.body:
        if isinstance(statement, Load) and statement in distances:
            body.append(let(statement.result, chain[distances[statement] - 1].current))
        else:
            body += [*old, store] if statement is store else [statement]
    return holding(replace(loop, carried=(*loop.carried, *chain)), body)


def _distance(load: Access, store: Store, loop: Loop, scope: Scope) -> int | None:
    """How many turns earlier the store wrote the load's element, if that is a small constant."""
    read, written = place(load.statement), place(store)
    steps = [slope(index, loop.index) for index in written.indices]
    others = effects(loop).defines - {loop.index}
    if read.array != written.array or None in steps or not others.isdisjoint(symbols_in(written.indices)):
        return None
    for step, i, j in zip(steps, written.indices, read.indices, strict=True):
        gap = (i - j).constant
        if step and gap is not None and 0 < gap // step <= _FARTHEST:
            earlier = written._replace(
                indices=substituted(written.indices, {loop.index: loop.index - gap // step})
            )
            return gap // step if earlier.equals(read, scope.facts.given(*load.conditions)) else None
    return None


def _variable(store: Store) -> tuple[Value, Value]:
    name, type = store.array.memory.detail, store.array.element
    return symbol(name, type), symbol(name, type)


def _loaded(store: Store, indices: tuple[Value, ...], when: Value, statements: list[Statement]) -> Value:
    """An element of the store's array, if it has one there. Its load is added to the statements."""
    load = Load(_variable(store)[0], store.array, indices, origin=store.origin)
    statements.append(replace(load, when=when & place(load).in_bounds))
    return load.result
