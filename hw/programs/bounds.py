"""Bound a program's integers before it runs, by interval arithmetic from the values of its registers."""

import math
from collections.abc import Mapping

from tailrace.hw.programs.ir.rewrite import locals_of, results_of, walk
from tailrace.hw.programs.ir.statements import Block, Carried, Fold, If, Loop, Nest, Reduction, Statement
from tailrace.hw.programs.ir.values import Integer, Value, as_value, substitute, symbol, union


class Bounds:
    """Gives the range of any integer of a block. Whatever is loaded from memory may be anything."""

    def __init__(self, block: Block, known: Mapping[Value, Value]) -> None:
        self._statements = {x: s for s in walk(block) for x in locals_of(s) + results_of(s)}
        self._narrowed = dict(known)

    def __call__(self, value: Value) -> Integer:
        """A range that holds the value in every run with these known values."""
        for unknown in sorted(value.symbols, key=lambda x: x.rank):
            if unknown not in self._narrowed:
                self._narrowed[unknown] = (
                    unknown  # for as long as its range is sought, since loops are cycles
                )
                if isinstance(unknown.type, Integer):
                    self._narrowed[unknown] = _narrowed(
                        unknown, self._range(unknown, self._statements[unknown])
                    )
        return substitute(value, {x: self._narrowed[x] for x in value.symbols}).range

    def _range(self, unknown: Value, statement: Statement) -> Integer | None:
        if isinstance(statement, If):
            merge = next(merge for merge in statement.merges if merge.result is unknown)
            return _hull(self(merge.if_true), self(merge.if_false))
        if isinstance(statement, Loop):
            turns = None if statement.count is None else self(statement.count).greatest
            for carried in statement.carried:
                if unknown in (carried.current, carried.final):
                    return self._carried(carried, turns)
            return None if turns is None else Integer(0, turns - 1)
        if isinstance(statement, Nest | Fold):
            counts = {axis.index: self(axis.count).greatest for axis in statement.axes}
            if unknown in counts:
                return Integer(0, counts[unknown] - 1)
            for reduction in statement.reductions if isinstance(statement, Fold) else ():
                if reduction.result is unknown:
                    return self._reduced(reduction, math.prod(counts.values()))
        return None

    def _carried(self, carried: Carried, turns: int | None) -> Integer:
        initial, step = self(carried.initial), self._step(carried.next, carried.current)
        if step is None or turns is None:
            return _hull(initial, self(carried.next))
        return _sum(initial, step, turns)

    def _step(self, new: Value, old: Value) -> Integer | None:
        """The range of `new - old`, if `new` is `old` plus something. Counters are taken not to wrap."""
        if new.op in ("within", "wrap"):
            return self._step(new.operands[0], old)
        if new.op == "select":
            a, b = (self._step(option, old) for option in new.operands[1:])
            return a and b and _hull(a, b)
        return None if old in (new - old).symbols else self(new - old)

    def _reduced(self, reduction: Reduction, points: int) -> Integer | None:
        combined = reduction.combined
        while combined.op in ("within", "wrap"):
            combined = combined.operands[0]
        if combined is reduction.left + reduction.right:
            return _sum(Integer(0, 0), self(reduction.term), points)
        if combined.op in ("minimum", "maximum"):
            return _hull(self(reduction.identity), self(reduction.term))
        return None


def _narrowed(unknown: Value, found: Integer | None) -> Value:
    if found is None or not unknown.range.holds(Integer(found.least, max(found.least, found.greatest))):
        return unknown
    return as_value(found.least) if found.least >= found.greatest else symbol(unknown.detail, found)


def _hull(a: Integer, b: Integer) -> Integer:
    hull = union(a, b)
    assert isinstance(hull, Integer)
    return hull


def _sum(start: Integer, step: Integer, count: int) -> Integer:
    """After any number of steps up to that count."""
    return Integer(start.least + count * min(step.least, 0), start.greatest + count * max(step.greatest, 0))
