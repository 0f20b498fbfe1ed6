"""Simplify indices, counts and conditions by what is known where they stand.

Inside a loop over `a[1:-1]`, the slice is not empty, so its start `min(1, n)` is 1. A check that repeats an
earlier one, or that the loop's range implies, goes.
"""

from dataclasses import replace

from tailrace.hw.programs.ir.rewrite import substituted
from tailrace.hw.programs.ir.statements import Axis, Check, Fold, If, Load, Loop, Nest, Statement, Store
from tailrace.hw.programs.ir.values import BOOL, FALSE, TRUE, Integer, Value, constant, rebuilt, within
from tailrace.hw.programs.passes.dependences import plain_indices
from tailrace.hw.programs.passes.facts import Facts, conjunction, conjuncts, plain
from tailrace.hw.programs.passes.scopes import Scope, each, let

_ARITHMETIC = frozenset(["linear", "multiply", "floor_divide", "remainder", "within", "wrap", "select"])
_LOGIC = frozenset(["minimum", "maximum", "less", "equal", "and", "or", "xor"])
_DEEPEST = 24


def _simplified(statement: Statement, scope: Scope) -> list[Statement] | None:
    facts = scope.facts
    match statement:
        case Load() | Store():
            return _access(statement, facts)
        case Check():
            condition = _condition(statement.condition, facts)
            if condition is not statement.condition or condition is TRUE:
                return [] if condition is TRUE else [replace(statement, condition=condition)]
        case If():
            return _branches(statement, facts)
        case Loop():
            return _loop(statement, scope)
        case Fold(reductions=()):
            return [Nest(statement.axes, statement.body, origin=statement.origin)]
        case Nest() | Fold():
            axes = tuple(Axis(index, _count(count, facts)) for index, count in statement.axes)
            if axes != statement.axes:
                return [replace(statement, axes=axes)]
    return None


simplify = each(_simplified)


def junk(symbol: Value) -> Value:
    """Some value of the symbol's type."""
    return within(FALSE, symbol.type) if isinstance(symbol.type, Integer) else constant(0, symbol.type)


def _access(statement: Load | Store, facts: Facts) -> list[Statement] | None:
    when = _condition(statement.when, facts)
    if when is FALSE:
        return [let(statement.result, junk(statement.result))] if isinstance(statement, Load) else []
    there = facts.given(when)
    indices = tuple(plain(_integer(index, there)) for index in plain_indices(statement))
    if (indices, when) == (statement.indices, statement.when):
        return None
    return [replace(statement, indices=indices, when=when)]


def _branches(statement: If, facts: Facts) -> list[Statement] | None:
    condition = _condition(statement.condition, facts)
    same = [merge for merge in statement.merges if merge.if_true is merge.if_false]
    if condition is statement.condition and not same:
        return None
    merges = tuple(merge for merge in statement.merges if merge not in same)
    return [replace(statement, condition=condition, merges=merges), *(let(m.result, m.if_true) for m in same)]


def _loop(loop: Loop, scope: Scope) -> list[Statement] | None:
    """Drops each carried value that stays as it began, given that the others do."""
    count = None if loop.count is None else _count(loop.count, scope.facts)
    fixed, size = list(loop.carried), -1
    while size != len(fixed):
        size, initial = len(fixed), {c.current: c.initial for c in fixed}
        fixed = [c for c in fixed if substituted(c.next, initial) is c.initial]
    if count is loop.count and not fixed:
        return None
    rest = replace(loop, count=count, carried=tuple(c for c in loop.carried if c not in fixed))
    return [*(let(symbol, c.initial) for c in fixed for symbol in (c.current, c.final)), rest]


def _count(count: Value, facts: Facts) -> Value:
    new = _integer(plain(count), facts)
    return count if new is plain(count) else within(plain(new), count.range)


def _condition(condition: Value, facts: Facts) -> Value:
    parts = conjuncts(condition)
    new = [TRUE if facts.prove(part) else _integer(part, facts) for part in parts]
    return condition if new == parts else conjunction(new)


def _integer(root: Value, facts: Facts) -> Value:
    """An equal value, whose range may be wider."""
    done: dict[Value, Value] = {}

    def visit(value: Value, depth: int) -> Value:
        is_known = value.op in _ARITHMETIC or value.op in _LOGIC
        if (
            value not in done
            and is_known
            and depth < _DEEPEST
            and not facts.symbols.isdisjoint(value.symbols)
        ):
            operands = tuple(visit(operand, depth + 1) for operand in value.operands)
            new = _decided(rebuilt(value, operands), facts)
            done[value] = within(new, BOOL) if value.type == BOOL else new
        return done.get(value, value)

    return visit(root, 0)


def _decided(value: Value, facts: Facts) -> Value:
    match value.op, value.operands:
        case "less" | "equal", _:
            return facts.decide(value)
        case "minimum" | "maximum", (a, b):
            for low, high in ((a, b), (b, a)):
                if facts.exclude(high < low):
                    return low if value.op == "minimum" else high
        case "wrap", (a,) if facts.prove((a >= value.range.least) & (a <= value.range.greatest)):
            return within(a, value.range)
        case "remainder", (a, b) if facts.prove((a >= 0) & (a < b)):
            return within(a, value.range)
    return value
