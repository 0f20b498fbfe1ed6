"""Move checks and loads out of loops.

A bounds check on an index that moves by a constant step becomes two checks before the loop.
"""

import functools
from dataclasses import replace

from tailrace.hw.programs.ir.rewrite import substituted, values_in
from tailrace.hw.programs.ir.statements import Check, Load, Loop, Statement
from tailrace.hw.programs.ir.values import BOOL, FALSE, TRUE, Value, minimum, postorder, select
from tailrace.hw.programs.passes.dependences import may_coincide, place, plain_indices
from tailrace.hw.programs.passes.effects import Repeated, accesses, axes_of, effects, symbols_in
from tailrace.hw.programs.passes.facts import conjunction, plain, slope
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
    rest = replace(loop, body=tuple(kept)) if before else loop
    new_rest = _with_checks_at_ends(rest) if isinstance(rest, Loop) else None
    return [*before, *(new_rest or [rest])]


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
        is_first = effects(ahead).failures <= effects(statement).failures
        return replace(statement, condition=~runs(loop) | statement.condition) if is_first else None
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


def _with_checks_at_ends(loop: Loop) -> list[Statement] | None:
    """The checks of the first turn and of the first that may fail, and then the loop without them."""
    if loop.count is None or loop.stop is not FALSE:
        return None
    last, others = plain(loop.count) - 1, effects(loop).defines - {loop.index}
    turns = {
        check: turn
        for check in loop.body
        if isinstance(check, Check) and others.isdisjoint(check.condition.symbols)
        if (turn := _first_failure(check.condition, True, loop.index, last)) is not None
    }
    rest = replace(loop, body=tuple(statement for statement in loop.body if statement not in turns))
    are_alike = len(effects(loop).failures) == 1
    if not turns or (effects(rest).failures and not are_alike):
        return None
    ends = (FALSE, last if are_alike else functools.reduce(minimum, turns.values()))
    checks = [
        replace(check, condition=~runs(loop) | _at(check.condition, loop.index, turn))
        for turn in ends
        for check in turns
    ]
    return [*checks, rest]


def _first_failure(condition: Value, is_wanted: bool, index: Value, last: Value) -> Value | None:
    """If the condition is as wanted in turn 0: the first turn in which it is not, or else the last.

    None unless it then stays so.
    """
    if index not in condition.symbols:
        return last
    match condition.op, condition.operands:
        case "xor", (a, b) if a is TRUE:
            return _first_failure(b, not is_wanted, index, last)
        case "and" | "or", (a, b) if BOOL.holds(a.range) and BOOL.holds(b.range):
            first, second = (_first_failure(part, is_wanted, index, last) for part in (a, b))
            if first is None or second is None:
                return None
            if (condition.op == "and") == is_wanted:
                return minimum(first, second)
            for fixed, turn in ((a, second), (b, first)):
                if index not in fixed.symbols:
                    return select(fixed if is_wanted else ~fixed, last, turn)
        case "less", (a, b):
            margin = plain(b - a - 1 if is_wanted else a - b)
            if step := slope(margin, index):
                return last if step > 0 else minimum(last, (margin - step * index) // -step + 1)
    return None


def _at(condition: Value, index: Value, turn: Value) -> Value:
    """The condition in that turn, even if an earlier turn would have failed and broken a promise of range."""
    comparisons = [x for x in postorder([condition]) if x.op == "less" and index in x.symbols]
    exact = {x: substituted(plain(x.operands[0]) < plain(x.operands[1]), {index: turn}) for x in comparisons}
    return substituted(condition, exact)
