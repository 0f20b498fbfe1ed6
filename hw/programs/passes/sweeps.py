"""Move a loop that sweeps over the rows or columns of arrays inside the nest that does each of them.

Where each point of the nest needs only its own earlier results, as in a batch of tridiagonal solves or
recursive filters, those are then variables. The whole sweep is one pipeline, which is filled once.
"""

import itertools
from dataclasses import replace

from tailrace.hw.programs.ir.rewrite import copied
from tailrace.hw.programs.ir.statements import (
    Allocate,
    Array,
    If,
    Load,
    Loop,
    Nest,
    Routine,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import ADDRESS, FALSE, symbol
from tailrace.hw.programs.passes.dependences import are_independent
from tailrace.hw.programs.passes.effects import accesses, effects, symbols_in
from tailrace.hw.programs.passes.ends import check_at_ends
from tailrace.hw.programs.passes.facts import Facts
from tailrace.hw.programs.passes.hoist import runs
from tailrace.hw.programs.passes.parallelize import may_overlap
from tailrace.hw.programs.passes.pipelines import Limits
from tailrace.hw.programs.passes.recurrences import carry
from tailrace.hw.programs.passes.scopes import Scope, each, resolved, rewritten, run


def interchange_sweeps(routine: Routine) -> Routine:
    """The routine with each such sweep as one nest, or the same routine if there is none."""
    return run(each(_interchanged), routine, Facts().given(*routine.given), Limits())


def _interchanged(loop: Statement, scope: Scope) -> list[Statement] | None:
    if not isinstance(loop, Loop) or loop.count is None or loop.carried or loop.stop is not FALSE:
        return None
    *ahead, nest = loop.body or (loop,)
    if not isinstance(nest, Nest) or not _is_sweep(loop, nest):
        return None
    *checks, rest = rewritten(
        (replace(loop, body=(*ahead, *nest.body)),), scope.inside(nest)[0], check_at_ends
    )
    assert isinstance(rest, Loop)
    indices = {axis.index for axis in nest.axes}
    is_plain = all(isinstance(x, Load | Store) for x in rest.body) and not any(
        isinstance(x, Store) for x in ahead
    )
    if not is_plain or effects(nest).failures or not indices.isdisjoint(effects(tuple(checks)).uses):
        return None
    swapped = replace(nest, body=(rest,))
    pairs = itertools.combinations_with_replacement(accesses(swapped.body), 2)
    if not are_independent(pairs, swapped, scope):
        return None
    (inside,) = scope.inside(swapped)
    body = resolved(carry(swapped.body, inside), {})
    at, steps = next((at, x) for at, x in enumerate(body) if isinstance(x, Loop))
    if not may_overlap(steps, inside):
        return None
    gathering, firsts = _gathered(nest, [x for x in body[:at] if isinstance(x, Load)])
    whole = replace(nest, body=(*firsts, replace(steps, overlaps=True), *body[at + 1 :]))
    # The nest's counts mean something only if the loop has a turn.
    return [*checks, If(runs(loop), (*gathering, whole), origin=loop.origin)]


def _is_sweep(loop: Loop, nest: Nest) -> bool:
    """Whether each turn runs over the same points, and stores somewhere else."""
    stores = [access.statement for access in accesses(nest) if access.is_store]
    is_fixed = effects(loop).defines.isdisjoint(symbols_in(axis.count for axis in nest.axes))
    return is_fixed and any(loop.index in symbols_in(store.indices) for store in stores)


def _gathered(nest: Nest, loads: list[Load]) -> tuple[list[Statement], list[Load]]:
    """Statements that copy the variables' first values side by side, and loads of those copies.

    The sweep then neither loads from an array that it stores to, nor starts with a load across its rows.
    """
    indices, shape = zip(*nest.axes, strict=True)
    arrays = [Array.contiguous(symbol("first", ADDRESS), load.array.element, shape) for load in loads]
    pairs = list(zip(arrays, loads, strict=True))
    stores = (Store(array, indices, load.result, origin=load.origin) for array, load in pairs)
    copy = copied((replace(nest, body=(*loads, *stores)),), {}) if loads else ()
    firsts = [Load(load.result, array, indices, origin=load.origin) for array, load in pairs]
    return [*(Allocate(array, origin=nest.origin) for array in arrays), *copy], firsts
