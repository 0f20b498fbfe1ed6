"""Replace a loop's bounds checks, on indices that move by a constant step, with checks before it."""

import functools
from dataclasses import replace

from tailrace.hw.programs.ir.rewrite import substituted
from tailrace.hw.programs.ir.statements import Check, Loop, Statement
from tailrace.hw.programs.ir.values import BOOL, FALSE, TRUE, Value, minimum, postorder, select
from tailrace.hw.programs.passes.effects import effects
from tailrace.hw.programs.passes.facts import plain, slope
from tailrace.hw.programs.passes.hoist import runs
from tailrace.hw.programs.passes.scopes import Scope, each


def _at_ends(loop: Statement, _: Scope) -> list[Statement] | None:
    """The checks of the first turn and of the first that may fail, and then the loop without them."""
    if not isinstance(loop, Loop) or loop.count is None or loop.stop is not FALSE:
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


check_at_ends = each(_at_ends)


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
