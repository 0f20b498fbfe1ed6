"""Turn the branches in a loop into selects and conditional accesses, so that the loop can be a pipeline."""

from tailrace.hw.programs.ir.rewrite import values_in, walk
from tailrace.hw.programs.ir.statements import Allocate, If, Statement
from tailrace.hw.programs.ir.values import select
from tailrace.hw.programs.passes.effects import Repeated, effects
from tailrace.hw.programs.passes.elements import predicated
from tailrace.hw.programs.passes.pipelines import COSTLY, costs_of, is_straight
from tailrace.hw.programs.passes.scopes import Scope, each, let


def _converted(branch: Statement, scope: Scope) -> list[Statement] | None:
    if not isinstance(branch, If) or not scope.loops or not is_straight(branch.then + branch.otherwise):
        return None
    if any(scope.aliases.roots(merge.result) for merge in branch.merges):
        return None
    loop = scope.loops[-1]
    is_sequential = sum(isinstance(statement, Repeated | Allocate) for statement in walk(loop.body)) > 1
    if is_sequential and COSTLY in costs_of(values_in(branch), effects(loop).defines):
        return None
    return [
        *(predicated(statement, branch.condition) for statement in branch.then),
        *(predicated(statement, ~branch.condition) for statement in branch.otherwise),
        *(let(m.result, select(branch.condition, m.if_true, m.if_false)) for m in branch.merges),
    ]


predicate = each(_converted)
