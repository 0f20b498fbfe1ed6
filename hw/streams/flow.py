"""Generators as one list of steps with jumps, and the symbols that are live at each."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.channels import Assign, End, Open, Receive
from tailrace.hw.programs.ir.rewrite import defined_in, results_of, substituted, values_in, walk
from tailrace.hw.programs.ir.statements import (
    Block,
    Carried,
    Check,
    Fold,
    If,
    Load,
    Loop,
    Nest,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import BOOL, FALSE, TRUE, Value

ROOT = values.symbol("root", BOOL)
"""Stands for the channel of the outermost generator."""


class Move(NamedTuple):
    """Gives symbols their values, all at once."""

    pairs: tuple[tuple[Value, Value], ...]


class Branch(NamedTuple):
    """Goes to `otherwise` unless the condition holds. With a `head`, it decides whether that loop goes on."""

    condition: Value
    otherwise: int
    head: int | None = None


class Jump(NamedTuple):
    """Goes to another step. An earlier one is a loop's head."""

    target: int


@dataclass(frozen=True)
class Head:
    """The start of a loop's turn. `count` is a symbol."""

    count: Value | None


Step: TypeAlias = Move | Branch | Jump | Head | Statement


class Flow:
    """`loops` has the heads of the loops around each step, and `entries` the first step of each generator."""

    def __init__(self, body: Block) -> None:
        self.steps: list[Step] = []
        self.loops: list[tuple[int, ...]] = []
        self.entries: dict[Value, int] = {}
        self.carried: set[Value] = set()
        self._around: tuple[int, ...] = ()
        self._generators = [Open(ROOT, body)]
        for generator in self._generators:  # which grows
            self.entries[generator.channel] = len(self.steps)
            self._block((*generator.body, End()))
        self.live = self._liveness()

    def _add(self, step: Step) -> int:
        self.steps.append(step)
        self.loops.append(self._around)
        return len(self.steps) - 1

    def _block(self, block: Iterable[Statement]) -> None:
        for statement in block:
            if isinstance(statement, If):
                self._branches(statement)
            elif isinstance(statement, Loop):
                self._loop(statement)
            elif isinstance(statement, Nest | Fold) and not _is_straight(statement):
                self._loop(_as_loop(statement))
            else:
                self._add(statement)
                if isinstance(statement, Open):
                    self._generators.append(statement)

    def _branches(self, statement: If) -> None:
        test = self._add(Jump(0))
        self._block(statement.then)
        self._add(Move(tuple((merge.result, merge.if_true) for merge in statement.merges)))
        skip = self._add(Jump(0))
        self._block(statement.otherwise)
        self._add(Move(tuple((merge.result, merge.if_false) for merge in statement.merges)))
        self.steps[test], self.steps[skip] = Branch(statement.condition, skip + 1), Jump(len(self.steps))

    def _loop(self, loop: Loop) -> None:
        index, count = loop.index, None if loop.count is None else values.symbol("count", loop.count.type)
        self.carried.update(c.current for c in loop.carried)
        starts = [(index, FALSE), *((x, c.initial) for c in loop.carried for x in (c.current, c.final))]
        self._add(Move((*starts, *([] if count is None or loop.count is None else [(count, loop.count)]))))
        entry = self._add(Jump(0))
        outer, self._around = self._around, (*self._around, head := len(self.steps))
        self._add(Head(count))
        self._block(loop.body)
        self._add(Move(tuple((c.final, c.next) for c in loop.carried)))
        test = self._add(Jump(0))
        following = values.within(index + 1, index.range)
        self._add(Move(((index, following), *((c.current, c.final) for c in loop.carried))))
        self._add(Jump(head))
        self._around, after = outer, len(self.steps)
        self.steps[entry] = Branch(TRUE if count is None else count > 0, after)
        self.steps[test] = Branch(~loop.stop & (TRUE if count is None else index + 1 < count), after, head)

    def _liveness(self) -> list[frozenset[Value]]:
        """Before each step. What only feeds dead symbols is dead too."""
        live = [frozenset[Value]()] * len(self.steps)
        is_settled = False
        while not is_settled:
            is_settled = True
            for at in reversed(range(len(self.steps))):
                if (new := self._live_before(at, live)) != live[at]:
                    live[at], is_settled = new, False
        return live

    def _live_before(self, at: int, live: list[frozenset[Value]]) -> frozenset[Value]:
        step = self.steps[at]
        if isinstance(step, End):
            return frozenset()
        after = live[step.target if isinstance(step, Jump) else at + 1]
        match step:
            case Move():
                used = (value.symbols for symbol, value in step.pairs if symbol in after)
                return after.difference(symbol for symbol, _ in step.pairs).union(*used)
            case Branch():
                taken = [after] * (step.condition is not FALSE)
                return step.condition.symbols.union(
                    *taken, *[live[step.otherwise]] * (step.condition is not TRUE)
                )
            case Open():
                return after - {step.channel} | (
                    live[self.entries[step.channel]] if step.channel in after else set()
                )
            case Statement():
                defined, read = symbols_of(step)
                is_idle = isinstance(step, Load | Assign) and after.isdisjoint(defined)
                return after if is_idle else after - defined | read
        return after


@functools.lru_cache(maxsize=1 << 14)
def symbols_of(statement: Statement) -> tuple[frozenset[Value], frozenset[Value]]:
    """Those that it defines, and those that it reads."""
    defined = results_of(statement)
    if isinstance(statement, Receive):
        defined = [statement.found, *statement.results]
    elif isinstance(statement, Assign):
        defined = [statement.result]
    named = frozenset().union(*(value.symbols for value in values_in(statement)))
    return frozenset(defined), named.difference(defined, defined_in([statement]))


def _is_straight(statement: Nest | Fold) -> bool:
    return all(isinstance(x, Load | Store | Check | Nest | Fold) for x in walk([statement]))


def _as_loop(statement: Nest | Fold) -> Loop:
    """Its points in row-major order."""
    (index, count), *others = statement.axes
    if isinstance(statement, Nest):
        body = (Nest(tuple(others), statement.body),) if others else statement.body
        return Loop(index, count, body, origin=statement.origin)
    reductions, body = statement.reductions, statement.body
    terms = [r.term for r in reductions]
    if others:
        inner = [r._replace(result=values.symbol(r.result.detail, r.result.type)) for r in reductions]
        body, terms = (Fold(tuple(others), body, tuple(inner)),), [r.result for r in inner]
    totals = [values.symbol(r.result.detail, r.result.type) for r in reductions]
    operands = dict(
        zip([*(r.left for r in reductions), *(r.right for r in reductions)], totals + terms, strict=True)
    )
    carried = (
        Carried(total, r.identity, substituted(r.combined, operands), r.result)
        for total, r in zip(totals, reductions, strict=True)
    )
    return Loop(index, count, body, tuple(carried), origin=statement.origin)
