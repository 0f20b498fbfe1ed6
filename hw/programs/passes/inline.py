"""Compute the elements of a temporary array where they are read, so that it never reaches memory."""

from collections.abc import Iterable

from tailrace.hw.programs.ir.rewrite import blocks_of, copied
from tailrace.hw.programs.ir.statements import Allocate, Block, Check, If, Load, Loop, Statement
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.passes.dependences import place
from tailrace.hw.programs.passes.effects import Access, accesses, effects, relies_on_earlier_checks
from tailrace.hw.programs.passes.elements import Formula, formulas_of, recomputed
from tailrace.hw.programs.passes.forward import forward
from tailrace.hw.programs.passes.pipelines import size
from tailrace.hw.programs.passes.prune import without_stores
from tailrace.hw.programs.passes.scopes import Scope, rewritten

_MOST_FORMULAS = 32

_History = dict[Value, list[tuple[int, Formula]]]
"""For each temporary, what has written it so far, with the writer's position."""


def inline(block: Block, scope: Scope, *, slack: int = 0) -> list[Statement]:
    """The pass. Each temporary that goes may add `slack` to the work of its users, in one turn of each."""
    temporaries = [s.array.memory for s in block if isinstance(s, Allocate)]
    if not temporaries:
        return list(block)
    inliner = _Inliner(block, scope, slack)
    left = dict.fromkeys(memory for memory in temporaries if not scope.aliases.escapes(memory))
    for memory in list(left):
        if memory in left:
            siblings = inliner.written_with(memory) & left.keys()
            for group in dict.fromkeys([frozenset({memory, *siblings}), frozenset([memory])]):
                if inliner.remove(group):
                    left = {other: None for other in left if other not in group}
                    break
    return [statement for slot in inliner.slots for statement in slot]


class _Inliner:
    """Each statement of the block has a slot, which later holds whatever stands for it."""

    def __init__(self, block: Block, scope: Scope, slack: int) -> None:
        self.slots: list[Block] = [(statement,) for statement in block]
        self.effects = [effects(slot) for slot in self.slots]
        self.scopes = scope.along(block)
        self.slack = slack

    def written_with(self, memory: Value) -> frozenset[Value]:
        return frozenset().union(*(own.writes for own in self.effects if memory in own.writes))

    def remove(self, group: frozenset[Value]) -> bool:
        """Inlines these temporaries in all their readers, if that is right and pays."""
        users = [at for at, own in enumerate(self.effects) if not group.isdisjoint(own.uses)]
        history: _History = {memory: [] for memory in group}
        new: dict[int, Block] = {}
        for at in users:
            slot = (
                self._reading(at, history) if not group.isdisjoint(self.effects[at].reads) else self.slots[at]
            )
            if slot is None or not all(self._record(at, statement, history) for statement in slot):
                return False
            new[at] = tuple(kept for statement in slot for kept in without_stores(statement, group))
        copies = self._unrolled_copies(users, history) if self.slack else 1
        checkers = {
            at for formulas in history.values() for at, formula in formulas if effects(formula.body).failures
        }
        if checkers and not self._move_checks(checkers, users, history, new):
            return False
        if not self._pays(new, copies):
            return False
        for at, slot in new.items():
            self.slots[at], self.effects[at] = slot, effects(slot)
        return True

    def _pays(self, new: dict[int, Block], copies: int) -> bool:
        """Copies along an unrolled axis repeat no work, and their loads go as vectors."""
        before, after = [size(self.slots[at]) for at in new], [size(slot) for slot in new.values()]
        if copies == 1 and sum(x.work for x in after) > sum(x.work for x in before) + self.slack:
            return False
        ports = (x._replace(loads=-(-x.loads // copies)) for x in after)
        return all(map(self.scopes[0].limits.allow, ports, before))

    def _unrolled_copies(self, users: list[int], history: _History) -> int:
        """The loads among which one reader shares out one writer's elements, or else 1."""
        formulas = [formula for own in history.values() for _, formula in own]
        if len(users) != 2 or len(formulas) != 1:
            return 1
        loads = [a for a in accesses(self.slots[users[1]]) if a.memory in history]
        return len(loads) if formulas[0].is_read_whole(loads, self.scopes[users[1]].facts) else 1

    def _record(self, at: int, statement: Statement, history: _History) -> bool:
        for memory in effects(statement).writes & history.keys():
            formulas = formulas_of(statement, memory)
            if formulas is None or len(history[memory]) + len(formulas) > _MOST_FORMULAS:
                return False
            history[memory] += [(at, formula) for formula in formulas]
        return True

    def _reading(self, at: int, history: _History) -> Block | None:
        """The slot without its loads of the temporaries."""
        loads = [a for a in accesses(self.slots[at]) if a.memory in history and not a.is_store]
        if len(self.slots[at]) > 1 and not self.effects[at].writes.isdisjoint(history):
            return None
        for load in loads:
            for start, formula in history[load.memory]:
                if place(formula.store).array != place(load.statement).array:
                    return None
                if not (formula.is_free or _reads_once(load)) or not self._is_fresh(formula, start, at):
                    return None

        def replace_loads(block: Block, scope: Scope) -> Iterable[Statement]:
            new: list[Statement] = []
            for s, here in zip(block, scope.along(block), strict=False):
                if isinstance(s, Load) and s.array.memory in history:
                    new += recomputed(s, [formula for _, formula in history[s.array.memory]], here.facts)
                else:
                    new.append(s)
            return new

        scope = self.scopes[at]
        slot = rewritten(self.slots[at], scope, replace_loads)
        return (
            tuple(rewritten(slot, scope, forward)) if any(map(blocks_of, slot)) and len(slot) == 1 else slot
        )

    def _is_fresh(self, formula: Formula, start: int, end: int) -> bool:
        """Whether nothing that the formula reads is written from the one position to the other."""
        reads, aliases = effects(formula.body).reads, self.scopes[end].aliases
        return not any(aliases.any_alias(reads, own.writes) for own in self.effects[start : end + 1])

    def _move_checks(
        self, checkers: set[int], users: list[int], history: _History, new: dict[int, Block]
    ) -> bool:
        """Leaves a writer's checks to a reader that makes them all, so that the writer can go.

        A check in between, such as that of two lengths, must not come first. Where it is about to fail, the
        writer's checks run after all.
        """
        if len(users) != 2 or checkers != {users[0]} or effects(new[users[0]]).writes:
            return False
        start, end = users
        failures, facts = self.effects[start].failures, self.scopes[end].facts
        loads = [a for a in accesses(self.slots[end]) if a.memory in history]
        if (
            self.effects[end].failures - failures
            or len(failures) > 1
            or relies_on_earlier_checks(self.slots[end])
        ):
            return False
        readers = [*([load] for load in loads), *([a for a in loads if a.memory is x] for x in history)]
        if not any(f.is_read_whole(x, facts) for x in readers if x for _, f in history[x[0].memory][-1:]):
            return False
        rest, new[start] = new[start], ()
        for at in range(start + 1, end):
            match self.slots[at]:
                case (Check() as check,):
                    new[at] = (If(~check.condition, copied(rest, {}), origin=check.origin), check)
                case slot if self.effects[at].failures - failures or relies_on_earlier_checks(slot):
                    return False
        return True


def _reads_once(access: Access) -> bool:
    """Whether each turn of the loops around it reads another element, and in a pipeline."""
    if access.path and isinstance(access.path[-1], Loop) and not access.path[-1].overlaps:
        return False
    indices = {axis.index for axis in access.axes}
    varying = effects(access.path[0]).defines if access.path else frozenset()
    alone = {i for x in access.statement.indices for i in indices if x.symbols & varying == {i}}
    return indices == alone and not any(isinstance(s, Loop) and s.count is None for s in access.path)
