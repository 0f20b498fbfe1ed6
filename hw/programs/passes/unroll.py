"""Write out loops of a few constant turns, and drop axes of length 1."""

import itertools
import math
from collections import deque
from dataclasses import replace

from tailrace.hw.programs.ir.rewrite import copied, substituted, values_in
from tailrace.hw.programs.ir.statements import Allocate, Fold, Loop, Nest, Statement
from tailrace.hw.programs.ir.values import FALSE, TRUE, Value, as_value, postorder
from tailrace.hw.programs.passes.effects import Repeated, accesses, axes_of, effects, symbols_in
from tailrace.hw.programs.passes.pipelines import Size, is_straight, size
from tailrace.hw.programs.passes.scopes import Scope, each, let

_MOST_TURNS = 9
_MOST_VALUES = 1000


def _unrolled(statement: Statement, scope: Scope) -> list[Statement] | None:
    if not isinstance(statement, Repeated) or not axes_of(statement):
        return None
    counts = [axis.count.constant for axis in axes_of(statement)]
    known = [count for count in counts if count is not None]
    if 0 in known or (known == counts and _pays(statement, math.prod(known), scope)):
        points = list(itertools.product(*map(range, known)))
        if isinstance(statement, Loop):
            return _turns(statement, len(points))
        return _points(statement, points)
    if 1 in known and isinstance(statement, Nest | Fold):
        lets = [let(axis.index, FALSE) for axis in statement.axes if axis.count is TRUE]
        return [*lets, replace(statement, axes=tuple(a for a in statement.axes if a.count is not TRUE))]
    return None


unroll = each(_unrolled)


def _pays(loop: Repeated, turns: int, scope: Scope) -> bool:
    """A small nest or fold outside any other becomes scalar code. Otherwise the copies join a pipeline."""
    if turns == 1:
        return True
    if turns > _MOST_TURNS or turns * len(postorder(values_in(loop))) > _MOST_VALUES:
        return False
    copies = Size._make(turns * x for x in size(loop))
    if isinstance(loop, Loop):
        # Copies of a store that writes an element twice would break the promise of a loop around them.
        is_promised = any(not isinstance(outer, Loop) or outer.overlaps for outer in scope.loops)
        if loop.stop is not FALSE or (is_promised and effects(loop).writes):
            return False
        if _accumulates(loop):
            return scope.limits.allow(copies._replace(loads=copies.loads - turns + 1, stores=1))
    elif not any(isinstance(outer, Nest | Fold) for outer in scope.loops):
        return is_straight(loop.body)
    return is_straight(loop.body) and bool(scope.loops) and scope.limits.allow(copies)


def _accumulates(loop: Loop) -> bool:
    """Whether each turn is one nest that writes the same elements, as in a sum of a few arrays."""
    match [s for s in loop.body if not isinstance(s, Allocate) and not is_straight([s])]:
        case [Nest(body=body)] if is_straight(body) and not effects(body).failures:
            stores = [access.statement for access in accesses(loop) if access.is_store]
            return len(stores) == 1 and loop.index not in symbols_in(stores[0].indices)
    return False


def _turns(loop: Loop, count: int) -> list[Statement]:
    statements: list[Statement] = []
    histories = [[carried.initial] * carried.distance for carried in loop.carried]
    for turn in range(count):
        known = {c.current: history[turn] for c, history in zip(loop.carried, histories, strict=True)}
        known[loop.index] = as_value(turn)
        statements += copied(loop.body, known)
        for carried, history in zip(loop.carried, histories, strict=True):
            history.append(substituted(carried.next, known))
    return [*statements, *(let(c.final, h[-1]) for c, h in zip(loop.carried, histories, strict=True))]


def _points(loop: Nest | Fold, points: list[tuple[int, ...]]) -> list[Statement]:
    """A fold's terms are combined in the order that its `ways` fix."""
    reductions, ways = (loop.reductions, loop.ways) if isinstance(loop, Fold) else ((), 1)

    def combined(lefts: tuple[Value, ...], rights: tuple[Value, ...]) -> tuple[Value, ...]:
        symbols = [*(r.left for r in reductions), *(r.right for r in reductions)]
        return substituted(
            tuple(r.combined for r in reductions), dict(zip(symbols, lefts + rights, strict=True))
        )

    statements: list[Statement] = []
    partial = deque([tuple(r.identity for r in reductions)] * ways)
    for point in points:
        known = {axis.index: as_value(at) for axis, at in zip(loop.axes, point, strict=True)}
        statements += copied(loop.body, known)
        partial.append(combined(partial.popleft(), substituted(tuple(r.term for r in reductions), known)))
    while len(partial) > 1:
        partial.append(combined(partial.popleft(), partial.popleft()))
    return [*statements, *(let(r.result, value) for r, value in zip(reductions, partial[0], strict=True))]
