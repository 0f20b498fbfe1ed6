"""Move out of a loop the checks and loads that are the same in every turn."""

from dataclasses import replace

from tailrace.hw.programs.ir.rewrite import values_in
from tailrace.hw.programs.ir.statements import Check, Load, Statement
from tailrace.hw.programs.ir.values import TRUE, Value
from tailrace.hw.programs.passes.dependences import may_coincide, place, plain_indices
from tailrace.hw.programs.passes.effects import Repeated, accesses, axes_of, effects, symbols_in
from tailrace.hw.programs.passes.facts import conjunction
from tailrace.hw.programs.passes.pipelines import is_straight
from tailrace.hw.programs.passes.scopes import Scope, each


def _hoisted(loop: Statement, scope: Scope) -> list[Statement] | None:
    if not isinstance(loop, Repeated):
        return None
    before: list[Statement] = []
    kept: list[Statement] = []
    varying = effects(loop).defines
    for statement in loop.body:
        new = _lifted(statement, loop, tuple(kept), varying, scope)
        if new is None:
            kept.append(statement)
        else:
            before.append(new)
            varying -= effects(statement).defines
    return [*before, replace(loop, body=tuple(kept))] if before else None


hoist = each(_hoisted)


def runs(loop: Repeated) -> Value:
    """Whether it has any turn."""
    return conjunction(axis.count > 0 for axis in axes_of(loop))


def _lifted(
    statement: Statement,
    loop: Repeated,
    ahead: tuple[Statement, ...],
    varying: frozenset[Value],
    scope: Scope,
) -> Statement | None:
    """What does the statement's work before the loop, if it is the same in every turn."""
    if isinstance(statement, Check) and varying.isdisjoint(statement.condition.symbols):
        is_tight = sum(not is_straight([inner]) for inner in loop.body) <= 1  # or else a check costs little
        is_first = effects(ahead).failures <= effects(statement).failures
        return (
            replace(statement, condition=~runs(loop) | statement.condition) if is_first and is_tight else None
        )
    if not isinstance(statement, Load) or varying & symbols_in(
        values_in((statement.array, statement.indices))
    ):
        return None
    (load,), stores = accesses(statement), [access for access in accesses(loop.body) if access.is_store]
    load = load._replace(conditions=(TRUE,))
    (inside,) = scope.inside(loop)
    if any(may_coincide(load, store, inside) for store in stores):
        return None
    when = runs(loop) & statement.when if varying.isdisjoint(statement.when.symbols) else None
    if when is None or effects(ahead).failures:
        if not scope.aliases.is_whole(statement.array):
            return None
        when = (runs(loop) if when is None else when) & place(statement).in_bounds
    return replace(statement, indices=plain_indices(statement), when=when)
