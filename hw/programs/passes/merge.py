"""Run loops over equal counts as one, wherever no point then touches what another writes."""

import itertools
from dataclasses import replace
from typing import TypeAlias

from tailrace.hw.programs.ir.rewrite import substituted
from tailrace.hw.programs.ir.statements import Allocate, Axis, Block, Check, Fold, Nest, Statement
from tailrace.hw.programs.ir.values import Value, within
from tailrace.hw.programs.passes.aliases import Aliases
from tailrace.hw.programs.passes.dependences import are_independent, has_hazard, place
from tailrace.hw.programs.passes.effects import (
    Effects,
    accesses,
    effects,
    relies_on_earlier_checks,
    symbols_in,
)
from tailrace.hw.programs.passes.forward import forward
from tailrace.hw.programs.passes.pipelines import is_pipeline, is_straight, size
from tailrace.hw.programs.passes.prune import without_stores
from tailrace.hw.programs.passes.scopes import Scope, holding

_Parallel: TypeAlias = Nest | Fold

_FARTHEST = 200
"""How many statements back a partner is looked for."""


def merge(block: Block, scope: Scope) -> list[Statement]:
    """The pass.

    Half-merged loops store temporaries that the rest will consume, so it first tries with room for those.
    """
    if sum(isinstance(statement, _Parallel) for statement in block) < 2:
        return list(block)
    limits = scope.limits
    roomy = replace(limits, loads=4 * limits.loads, stores=4 * limits.stores)
    new = _merged_block(block, scope._replace(limits=roomy))
    fits = all(limits.allow(size(statement)) for statement in set(new).difference(block))
    return new if fits else _merged_block(block, scope)


def merge_into_products(block: Block, scope: Scope) -> list[Statement]:
    """The pass, where a matrix that must be stored may also be made inside the product that reads it."""
    return merge(block, scope._replace(limits=replace(scope.limits, splits=True)))


def _merged_block(block: Block, scope: Scope) -> list[Statement]:
    last_uses = {memory: at for at, statement in enumerate(block) for memory in effects(statement).uses}
    local = [
        s.array.memory for s in block if isinstance(s, Allocate) and not scope.aliases.escapes(s.array.memory)
    ]
    done: list[Statement] = []
    for at, (statement, here) in enumerate(zip(block, scope.along(block), strict=False)):
        done.append(statement)
        if isinstance(statement, _Parallel):
            _merge_last(done, {memory for memory in local if last_uses.get(memory, 0) <= at}, here)
    return done


def _merge_last(done: list[Statement], finished: set[Value], scope: Scope) -> None:
    """Merges the last statement with each earlier one that it can. No later one uses the `finished` arrays.

    What it depends on in between moves ahead of the two, and the rest behind.
    """
    last = done.pop()
    assert isinstance(last, _Parallel)
    ahead: list[Statement] = []
    behind: list[Statement] = []
    needed, start, tail = Effects(), len(done), list[Statement]([last])
    for at in reversed(range(max(len(done) - _FARTHEST, 0), len(done))):
        other = done[at]
        is_needed = _must_precede(other, needed, scope.aliases)
        if isinstance(other, _Parallel) and not is_needed and (both := _merged(other, last, scope)):
            unread = finished.difference(effects(both).reads, *(effects(s).reads for s in behind))
            both = next((s for s in without_stores(both, unread) if isinstance(s, _Parallel)), both)
            if scope.limits.allow(size(both), size(other), size(last)):
                last, start, tail = both, at, [*reversed(ahead), both, *reversed(behind)]
                continue
        if is_needed or _must_precede(other, effects(last), scope.aliases):
            ahead.append(other)
            needed = needed.joined(effects(other))
        else:
            behind.append(other)
    done[start:] = tail


def _must_precede(statement: Statement, later: Effects, aliases: Aliases) -> bool:
    """What may fail stays ahead of all that may rely on it."""
    own = effects(statement)
    return (
        isinstance(statement, Check)
        or bool(own.failures and (later.reads or later.writes or later.failures))
        or not own.defines.isdisjoint(later.uses)
        or aliases.any_alias(own.writes, later.reads | later.writes)
        or aliases.any_alias(own.reads, later.writes)
    )


def _merged(first: _Parallel, second: _Parallel, scope: Scope) -> _Parallel | None:
    first = _split_like(first, second) if scope.limits.splits else first
    if len(first.axes) != len(second.axes) or not _may_share_turns(first, second):
        return None
    pairs = list(zip(first.axes, _aligned(first, second), strict=True))
    if not all(scope.facts.equate(a.count, b.count) for a, b in pairs):
        return None
    second = substituted(second, {b.index: within(a.index, b.index.range) for a, b in pairs})
    if not _pays(first, second):
        return None
    folds = [statement for statement in (first, second) if isinstance(statement, Fold)]
    both: _Parallel = replace([*folds, second][0], axes=first.axes, body=first.body + second.body)
    if isinstance(both, Fold):
        both = replace(both, reductions=tuple(reduction for fold in folds for reduction in fold.reductions))
    if not are_independent(itertools.product(accesses(first.body), accesses(second.body)), both, scope):
        return None
    (inside,) = scope.inside(both)
    both = holding(both, forward(both.body, inside))
    both = holding(both, merge(both.body, inside))
    return both if is_pipeline(both) and not has_hazard(both.body, inside) else None


def _split_like(first: _Parallel, second: _Parallel) -> _Parallel:
    """A nest over a matrix as two, if the second reads that matrix along an inner loop, as a product does."""
    is_flat = isinstance(first, Nest) and len(first.axes) == 2 and is_straight(first.body)
    if not is_flat or not isinstance(second, Nest) or len(second.axes) != 1:
        return first
    for a, b in itertools.product(accesses(first.body), accesses(second.body)):
        written, read = place(a.statement), place(b.statement)
        if a.is_store and b.path and written.array == read.array:
            partners = dict(zip(read.indices, written.indices, strict=True))
            for outer, inner in first.axes, first.axes[::-1]:
                if partners.get(second.axes[0].index) is outer.index:
                    return replace(first, axes=(outer,), body=(replace(first, axes=(inner,)),))
    return first


def _aligned(first: _Parallel, second: _Parallel) -> tuple[Axis, ...]:
    """The second's axes. A nest that reads the results of inner loops takes the order of their nest."""
    if isinstance(second, Nest) and not is_straight(first.body):
        axes = {axis.index: axis for axis in second.axes}
        for a, b in itertools.product(accesses(first.body), accesses(second.body)):
            written, read = place(a.statement), place(b.statement)
            if a.is_store and written.array == read.array:
                partners = dict(zip(written.indices, read.indices, strict=True))
                if {partners.get(axis.index) for axis in first.axes} == axes.keys():
                    return tuple(axes[partners[axis.index]] for axis in first.axes)
    return second.axes


def _may_share_turns(first: _Parallel, second: _Parallel) -> bool:
    one, other = effects(first), effects(second)
    if not one.defines.isdisjoint(other.uses):
        return False
    if isinstance(first, Fold) and isinstance(second, Fold) and first.ways != second.ways:
        return False
    return not one.failures or (
        len(one.failures | other.failures) == 1 and not relies_on_earlier_checks(second)
    )


def _pays(first: _Parallel, second: _Parallel) -> bool:
    """A loop around another has far more turns than elements. It takes in only what shares an array with it,
    and only such loops as run along rows in the same way.
    """
    nested = [statement for statement in (first, second) if not is_straight(statement.body)]
    if len(nested) == 2 and _runs_along_rows(first, first) != _runs_along_rows(second, first):
        return False
    one, other = effects(first), effects(second)
    return len(nested) != 1 or not (one.reads | one.writes).isdisjoint(other.reads | other.writes)


def _runs_along_rows(statement: _Parallel, outer: _Parallel) -> set[Value]:
    """Those axes of `outer` along which the statement's inner loop reads the rows of matrices."""
    rows = [place(access.statement).indices for access in accesses(statement.body) if access.path]
    along = symbols_in(indices[-1] for indices in rows if len(indices) > 1)
    return {axis.index for axis in outer.axes if axis.index in along}
