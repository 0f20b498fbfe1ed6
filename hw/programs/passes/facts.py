"""What is known about integers at a place in a routine: loop ranges, branch conditions and passed checks."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from dataclasses import dataclass, field

from tailrace.hw.programs.ir.statements import Axis
from tailrace.hw.programs.ir.values import BOOL, FALSE, TRUE, Value, linear, terms_of
from tailrace.hw.programs.passes.prover import Prover

_MOST_TRUTHS = 24


@dataclass(frozen=True, eq=False)
class Facts:
    """Truth values that hold, oldest first, and the axes of the enclosing loops."""

    truths: tuple[Value, ...] = ()
    axes: tuple[Axis, ...] = ()
    prover: Prover = field(default_factory=Prover)

    def given(self, *conditions: Value) -> Facts:
        """These facts, where the conditions hold too."""
        truths = dict.fromkeys([*self.truths, *(part for c in conditions for part in conjuncts(c))])
        return self if len(truths) == len(self.truths) else Facts(tuple(truths), self.axes, self.prover)

    def over(self, axes: Iterable[Axis]) -> Facts:
        """These facts, at a point of the axes."""
        axes = tuple(Axis(index, plain(count)) for index, count in axes)
        return Facts(self.truths, self.axes + axes, self.prover).given(*(count > 0 for _, count in axes))

    @functools.cached_property
    def symbols(self) -> frozenset[Value]:
        """Those of which something is known."""
        return frozenset().union(*(x.symbols for x in (*self.truths, *(x for a in self.axes for x in a))))

    def prove(self, condition: Value) -> bool:
        """True only if the condition holds."""
        return all(part in self.truths or self.exclude(~part) for part in conjuncts(condition))

    def exclude(self, *conditions: Value) -> bool:
        """True only if the conditions cannot all hold."""
        conditions = tuple(condition for condition in conditions if condition is not TRUE)
        return FALSE in conditions or self.prover.refutes(self._relevant(conditions))

    def equate(self, a: Value, b: Value) -> bool:
        """True only if two counts or indices are equal."""
        gap = plain(a) - plain(b)
        return gap is FALSE if gap.constant is not None else self.prove(gap.equals(0))

    def decide(self, condition: Value) -> Value:
        """TRUE or FALSE where that is known, and otherwise the condition."""
        if condition.constant is not None:
            return condition
        return TRUE if self.prove(condition) else FALSE if self.exclude(condition) else condition

    def _relevant(self, conditions: tuple[Value, ...]) -> tuple[Value, ...]:
        """The conditions, then the facts that share symbols with them, then those that share with these..."""
        found = dict.fromkeys(conditions)
        size = -1
        while size < len(found) < _MOST_TRUTHS:
            size, symbols = len(found), frozenset().union(*(truth.symbols for truth in found))
            found |= {x: None for i, count in self.axes if i in symbols for x in (i < count, i >= 0)}
            near = [x for x in reversed(self.truths) if x not in found and not symbols.isdisjoint(x.symbols)]
            near.sort(key=lambda truth: len(truth.symbols - symbols))
            found |= dict.fromkeys(near[: max(_MOST_TRUTHS - len(found), 0)])
        return tuple(found)


def conjuncts(condition: Value) -> list[Value]:
    """Truth values that all hold just where the condition does."""
    if condition.op == "and" and all(BOOL.holds(operand.range) for operand in condition.operands):
        return list(dict.fromkeys(part for operand in condition.operands for part in conjuncts(operand)))
    return [] if condition is TRUE else [condition]


def conjunction(conditions: Iterable[Value]) -> Value:
    """Whether they all hold."""
    return functools.reduce(operator.and_, conditions, TRUE)


@functools.lru_cache(maxsize=4096)
def plain(value: Value) -> Value:
    """An integer that is known to matter, as a sum whose terms carry no promises of their ranges."""
    terms, offset = terms_of(value)
    if all(term.op != "within" for term in terms):
        return value
    pairs = [(factor, plain(x.operands[0]) if x.op == "within" else x) for x, factor in terms.items()]
    return linear([*pairs, (offset, 1)])


def slope(value: Value, index: Value) -> int | None:
    """How much the integer grows with each step of the index, if that is a constant."""
    terms, _ = terms_of(plain(value))
    return None if any(x is not index and index in x.symbols for x in terms) else terms.get(index, 0)
