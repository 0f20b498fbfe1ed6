"""The order of the passes."""

import functools

from tailrace.hw.programs.ir.statements import Routine
from tailrace.hw.programs.passes.ensembles import interchange
from tailrace.hw.programs.passes.facts import Facts
from tailrace.hw.programs.passes.forward import forward
from tailrace.hw.programs.passes.hoist import hoist
from tailrace.hw.programs.passes.inline import inline
from tailrace.hw.programs.passes.merge import merge, merge_into_products
from tailrace.hw.programs.passes.parallelize import parallelize
from tailrace.hw.programs.passes.pipelines import Limits
from tailrace.hw.programs.passes.predicate import predicate
from tailrace.hw.programs.passes.prune import prune
from tailrace.hw.programs.passes.recurrences import carry
from tailrace.hw.programs.passes.scalars import scalarize
from tailrace.hw.programs.passes.scopes import Pass, run
from tailrace.hw.programs.passes.simplify import simplify
from tailrace.hw.programs.passes.unroll import unroll

_SLACKS = (8, 20)
"""The cheap operations and loads that may be repeated to keep one temporary out of memory, fewest first."""

_STAGES: tuple[tuple[Pass, ...], ...] = (
    (simplify, unroll, predicate, forward, inline),
    (scalarize, hoist, carry, parallelize),
    (merge,),
    *((functools.partial(inline, slack=slack),) for slack in _SLACKS),
    (interchange, merge_into_products),
)
"""A stage runs once those before it find nothing more to do."""

_MOST_ROUNDS = 100


def optimize(routine: Routine, limits: Limits = Limits()) -> Routine:  # noqa: B008
    """A routine with the same results, bit for bit, or with an exception of the same type from the same line.

    After an exception, the arrays hold anything.
    """
    facts, stage = Facts().given(*routine.given), 0
    routine = prune(routine)
    for _ in range(_MOST_ROUNDS):
        before = routine
        for change in _STAGES[stage]:
            new = run(change, routine, facts, limits)
            routine = routine if new is routine else prune(new)
        stage = stage + 1 if routine is before else 0
        if stage == len(_STAGES):
            break
    return routine
