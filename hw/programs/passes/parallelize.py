"""Prove that the turns of a loop may overlap, or are independent altogether."""

import itertools
from dataclasses import replace

from tailrace.hw.programs.ir.statements import Check, Load, Loop, Nest, Statement
from tailrace.hw.programs.ir.values import FALSE
from tailrace.hw.programs.passes.dependences import are_independent, has_hazard, may_coincide, may_follow
from tailrace.hw.programs.passes.effects import accesses, axes_of, effects, symbols_in
from tailrace.hw.programs.passes.ends import check_at_ends
from tailrace.hw.programs.passes.pipelines import is_pipeline, is_straight
from tailrace.hw.programs.passes.scopes import Scope, each, rewritten


def _parallel(statement: Statement, scope: Scope) -> list[Statement] | None:
    if isinstance(statement, Nest):
        flat = _flattened(statement, scope)
        return [flat] if is_pipeline(flat) else None
    if not isinstance(statement, Loop) or (
        statement.overlaps and any(isinstance(x, Nest) for x in scope.loops)
    ):
        return None
    if new := _as_nest(statement, scope):
        return new
    if not statement.overlaps and is_straight(statement.body) and may_overlap(statement, scope):
        return [replace(statement, overlaps=True)]
    return None


parallelize = each(_parallel)


def may_overlap(loop: Loop, scope: Scope) -> bool:
    """Whether the loop can keep the promise of `Loop.overlaps`."""
    pairs = itertools.product(accesses(loop.body), repeat=2)
    return not has_hazard(loop.body, *scope.inside(loop)) and not any(
        may_follow(a, b, loop, scope) for a, b in pairs if a.is_store and a is not b
    )


def _as_nest(loop: Loop, scope: Scope) -> list[Statement] | None:
    """Points run in any order, so they may fail in one way only. Other checks must move out."""
    if loop.count is None or loop.carried or loop.stop is not FALSE:
        return None
    unchecked = replace(loop, body=tuple(s for s in loop.body if not isinstance(s, Check)))
    if not is_pipeline(_nest(unchecked, scope)) or has_hazard(loop.body, *scope.inside(loop)):
        return None
    if not are_independent(itertools.combinations_with_replacement(accesses(loop.body), 2), loop, scope):
        return None
    *checks, rest = rewritten((loop,), scope, check_at_ends)
    assert isinstance(rest, Loop)
    nest = _nest(rest, scope)
    return [*checks, nest] if is_pipeline(nest) and len(effects(nest).failures) <= 1 else None


def _nest(loop: Loop, scope: Scope) -> Nest:
    return _flattened(Nest(axes_of(loop), loop.body, origin=loop.origin), scope)


def _flattened(nest: Nest, scope: Scope) -> Nest:
    """With the axes of a nest inside it as its own or, failing that, with that nest as a loop."""
    inners = [statement for statement in nest.body if not is_straight([statement])]
    if len(inners) != 1 or not isinstance(inner := inners[0], Nest):
        return nest
    *ahead, last = nest.body
    is_fixed = effects(nest).defines.isdisjoint(symbols_in(axis.count for axis in inner.axes))
    if last is inner and is_fixed and all(isinstance(statement, Load) for statement in ahead):
        pairs = itertools.product(accesses(tuple(ahead)), accesses(inner))
        if not any(b.is_store and may_coincide(a, b, *scope.inside(nest)) for a, b in pairs):
            return replace(inner, axes=nest.axes + inner.axes, body=(*ahead, *inner.body))
    if len(inner.axes) == 1:
        loop = Loop(*inner.axes[0], inner.body, overlaps=True, origin=inner.origin)
        return replace(nest, body=tuple(loop if statement is inner else statement for statement in nest.body))
    return nest
