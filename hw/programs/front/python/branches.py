"""A branch on a condition that is known only at run time."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tailrace.hw.programs.front.builder import Builder, Kind, Region, as_count
from tailrace.hw.programs.front.errors import CompileError, StoppedError
from tailrace.hw.programs.front.objects import Choice, is_same
from tailrace.hw.programs.front.python import merging
from tailrace.hw.programs.front.python.merging import Merger, Role
from tailrace.hw.programs.front.python.state import Heap, State, pairs
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.statements import Check, If, Merge
from tailrace.hw.programs.ir.values import BOOL, FALSE, TRUE, Value

CHANGES_FORM = (
    "in a branch or loop that is decided at run time, a dict keeps its keys, and a list can only be appended "
    "to, with numbers or with arrays of one shape and dtype; fill an array such as np.zeros(n) instead"
)


@dataclass
class _Path:
    region: Region
    state: State
    result: Any = None
    stopped: StoppedError | None = None


def branch(
    b: Builder, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any], kind: Kind = "branch"
) -> Any:
    """Interpret both paths, merge what they change, and give the result of the one that runs.

    Of the kind "loop", it only skips a loop that has no turn, which is the second path.
    """
    condition = b.facts.decide(condition)
    if condition.constant is not None:
        return then() if condition is TRUE else otherwise()
    heap, line = Heap(b), b.line
    start, entry = values.symbol("start", BOOL), heap.read()
    paths = []
    for holds, run in ((condition, then), (~condition, otherwise)):
        heap.write(entry)
        with b.inside(kind, holds) as region:
            paths.append(path := _Path(region, {}))
            try:
                path.result, path.state = run(), heap.read()
            except StoppedError as error:
                path.stopped = error
            except CompileError:
                if not _is_switched_off(b, holds):
                    raise
                path.stopped = StoppedError(ValueError, "an argument that is fixed has another value", line)
        b.line = line
    first, second = paths
    if first.stopped or second.stopped:
        return _survivor(
            b, heap, *((condition, first, second) if first.stopped else (~condition, second, first))
        )
    return _Join(b, heap, condition, start, first, second, kind).result(entry)


def switch(b: Builder, cases: Sequence[tuple[Value, Any]], run: Callable[[Any], Any]) -> Any:
    """What `run` gives for the item whose condition holds. Exactly one does."""
    if len(cases) == 1:
        return run(cases[0][1])
    first, second = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    is_first = functools.reduce(Value.__or__, (when for when, _ in first))
    return branch(b, is_first, lambda: switch(b, first, run), lambda: switch(b, second, run))


def _is_switched_off(b: Builder, condition: Value) -> bool:
    """A path that cannot be compiled is left out if flags among the arguments, now fixed, rule it out."""
    if b.specialisation.in_example(condition) != 0 or any(x.type != BOOL for x in condition.symbols):
        return False
    b.specialisation.fix(condition, b.line)
    return True


def _survivor(b: Builder, heap: Heap, condition: Value, stopping: _Path, other: _Path) -> Any:
    """Where one path raises, the other is no branch: it follows a check."""
    error = stopping.stopped
    assert error is not None
    before = stopping.region.statements
    check = Check(FALSE if before else ~condition, error.exception, error.message, origin=error.line)
    b.stamp(condition)
    b.region.statements.append(If(condition, (*before, check), origin=b.line) if before else check)
    b.region.statements += other.region.statements
    b.region.facts = other.region.facts
    if other.stopped:
        raise other.stopped
    heap.write(other.state)
    return other.result


class _Join:
    """Two paths that both go on."""

    def __init__(
        self, b: Builder, heap: Heap, condition: Value, start: Value, first: _Path, second: _Path, kind: Kind
    ) -> None:
        self.b, self.heap, self.condition, self.start, self.kind = b, heap, condition, start, kind
        self.first, self.second = first, second
        self.merger = Merger(b, heap)
        self.merges: dict[tuple[Value, Value], Merge] = {}

    def result(self, entry: State) -> Any:
        state, changed = {}, set()
        for cell, x, y in pairs(self.first.state, self.second.state):
            if not self.heap.keeps_form(cell, x, y):
                raise self.b.unrolling(CompileError(CHANGES_FORM), self.condition)
            state[cell] = self._merged(x, y, cell.key if isinstance(cell.key, str) else "item")
            if not all(is_same(own, entry.get(cell)) for own in (x, y)):
                changed.add(cell.owner)
        result = self._merged(self.first.result, self.second.result, "chosen")
        for owner in changed.intersection(self.b.frozen):
            raise CompileError(self.b.frozen[owner][1])
        self.heap.write(state)
        then, otherwise = (tuple(path.region.statements) for path in (self.first, self.second))
        if then or otherwise or self.merges:
            self.b.emit(If, self.condition, then, otherwise, tuple(self.merges.values()))
        return result

    def _merged(self, x: Any, y: Any, name: str) -> Any:
        if is_same(x, y):
            return x
        x, y = self.merger.unify(x, y)
        both = zip(merging.leaves(x), merging.leaves(y), strict=True)
        item = merging.replaced(x, [self._leaf(p, q, role, name) for (p, role), (q, _) in both])
        is_after_loop = isinstance(item, Choice) and self.kind == "loop"
        return self.merger.finished(replace(item, after_loop=True) if is_after_loop else item)

    def _is_known(self, value: Value) -> bool:
        return value.rank < self.start.rank or all(x in self.b.constants for x in value.symbols)

    def _leaf(self, x: Value, y: Value, role: Role, name: str) -> Value:
        x, y = self.merger.fill(x, y, role, self._is_known), self.merger.fill(y, x, role, self._is_known)
        if role.kind in ("length", "place"):
            for path, own, other in ((self.first, x, y), (self.second, y, x)):
                if self._is_known(other) and path.region.facts.equal(own, other):
                    return other
        if role.kind != "memory" and self._is_known(x) and self._is_known(y):
            chosen = values.select(self.condition, x, y)
            self.b.stamp(chosen)
            return chosen
        if x is y:
            return x
        if (x, y) not in self.merges:
            if role.kind == "memory":
                self.merges[x, y] = Merge(self.b.chosen_memory(name), x, y)
            else:
                p, q = self._fitted(x, self.first, role), self._fitted(y, self.second, role)
                self.merges[x, y] = Merge(values.symbol(name, values.union(p.type, q.type)), p, q)
        return self.merges[x, y].result

    def _fitted(self, value: Value, path: _Path, role: Role) -> Value:
        if not isinstance(role.type, values.Integer) or value.constant is not None:
            return value
        value = values.within(value, role.type)
        return as_count(value) if role.kind == "int" and path.region.facts.ordered(0, value) else value
