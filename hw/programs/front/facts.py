"""What is known about the integers at a point of the program, and what follows from it.

Inequalities are linear in *atoms*: symbols, and results of other operations. The prover eliminates the
youngest atom first, as in Fourier–Motzkin elimination, and gives up after a fixed number of steps.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import BOOL, FALSE, TRUE, Integer, Operand, Value, as_value

MOST_STEPS = 150
MOST_BOUNDS = 8


class _Form(NamedTuple):
    """Σ coefficient × atom + offset, which is claimed not to be negative."""

    terms: dict[Value, int]
    offset: int

    @classmethod
    def of(cls, value: Value) -> _Form:
        return cls(*values.terms_of(value))

    @property
    def youngest(self) -> Value:
        return max(self.terms, key=lambda atom: atom.rank)

    @property
    def least(self) -> int:
        ends = (c * (atom.range.least if c > 0 else atom.range.greatest) for atom, c in self.terms.items())
        return self.offset + sum(ends)

    def without(self, atom: Value, other: _Form, sign: int) -> _Form:
        """The sum (sign 1) or difference (-1) of the multiples of two forms in which the atom cancels."""
        own, theirs = abs(other.terms[atom]), sign * abs(self.terms[atom])
        terms = {term: own * c for term, c in self.terms.items()}
        for term, c in other.terms.items():
            terms[term] = terms.get(term, 0) + theirs * c
        offset = own * self.offset + theirs * other.offset + (own - 1 if sign < 0 else 0)
        divisor = math.gcd(*terms.values()) or 1
        return _Form({term: c // divisor for term, c in terms.items() if c}, offset // divisor)

    def replaced(self, atom: Value, value: Operand) -> _Form:
        gap = atom - value
        return self.without(atom, _Form.of(gap if self.terms[atom] > 0 else -gap), -1)


class Facts:
    """Conditions that hold. Assuming one more gives new facts, and leaves these as they are."""

    def __init__(self) -> None:
        self._truths: frozenset[Value] = frozenset([TRUE])
        self._bounds: dict[Value, tuple[_Form, ...]] = {}  # by their youngest atom
        self._aliases: dict[Value, Value] = {}
        self._pending: list[Value] = []
        self._ordered: dict[Value, bool] = {}
        self._steps = 0

    def assuming(self, condition: Value) -> Facts:
        """These facts and the condition."""
        if condition.constant is not None or condition in self._truths:
            return self
        new = Facts()
        new._truths, new._bounds, new._aliases = self._truths, dict(self._bounds), dict(self._aliases)
        new._pending = [*self._pending, condition]
        if condition.op != "less":  # most of those bound the index of a nest, and are never needed
            new._catch_up()
        return new

    def decide(self, condition: Value) -> Value:
        """A constant if the facts settle the condition, or else the condition."""
        if condition.constant is not None:
            return condition
        return TRUE if self._shows(condition, True) else FALSE if self._shows(condition, False) else condition

    def proves(self, condition: Value) -> bool:
        """Whether the condition follows."""
        return condition is TRUE or (condition is not FALSE and self._shows(condition, True))

    def ordered(self, low: Operand, high: Operand) -> bool:
        """Whether `low <= high` follows."""
        gap = as_value(high) - low
        if gap.range.least >= 0:
            return True
        self._catch_up()
        if gap not in self._ordered:
            self._steps = MOST_STEPS
            self._ordered[gap] = self._search(_Form.of(gap))
        return self._ordered[gap]

    def equal(self, a: Value, b: Value) -> bool:
        """Whether `a == b` follows."""
        return self.canonical(a) is self.canonical(b) or (self.ordered(a, b) and self.ordered(b, a))

    def inside(self, value: Value, type: Integer) -> bool:
        """Whether it follows that the value lies in that range."""
        return self.ordered(type.least, value) and self.ordered(value, type.greatest)

    def canonical(self, value: Value) -> Value:
        """The oldest of the values that were assumed equal to this one."""
        while value in self._aliases:
            value = self._aliases[value]
        return value

    def minimum(self, a: Operand, b: Operand) -> Value:
        """The lesser, with no comparison if the facts say which."""
        return as_value(a if self.ordered(a, b) else b if self.ordered(b, a) else values.minimum(a, b))

    def maximum(self, a: Operand, b: Operand) -> Value:
        """The greater, with no comparison if the facts say which."""
        return as_value(a if self.ordered(b, a) else b if self.ordered(a, b) else values.maximum(a, b))

    def _catch_up(self) -> None:
        pending, self._pending = self._pending, []
        for condition in pending:
            self._add(condition, True)
            self._ordered = {}

    def _shows(self, condition: Value, truth: bool) -> bool:
        self._catch_up()
        if (condition if truth else ~condition) in self._truths:
            return True
        if (negated := _negation(condition)) is not None:
            return self._shows(negated, not truth)
        match condition.op, condition.operands:
            case "and" | "or", operands if all(x.type == BOOL for x in operands):
                return (all if truth == (condition.op == "and") else any)(
                    self._shows(x, truth) for x in operands
                )
            case "less", (a, b):
                return self.ordered(a + 1, b) if truth else self.ordered(b, a)
            case "equal", (a, b):
                return self.equal(a, b) if truth else self.ordered(a + 1, b) or self.ordered(b + 1, a)
        return False

    def _add(self, condition: Value, truth: bool) -> None:
        self._truths |= {condition if truth else ~condition}
        if (negated := _negation(condition)) is not None:
            self._add(negated, not truth)
        match condition.op, condition.operands:
            case "and" | "or", operands if all(x.type == BOOL for x in operands):
                for operand in operands if truth == (condition.op == "and") else ():
                    self._add(operand, truth)
            case "less", (a, b):
                self._bound(_Form.of(b - a - 1 if truth else a - b))
            case "equal", (a, b) if truth:
                older, younger = sorted(map(self.canonical, (a, b)), key=lambda x: x.rank)
                if older is not younger and younger.constant is None:
                    self._aliases[younger] = older
                self._bound(_Form.of(a - b))
                self._bound(_Form.of(b - a))
            case "equal", (a, b):
                for low, high in ((a, b), (b, a)):
                    if self.ordered(low, high):
                        self._bound(_Form.of(high - low - 1))

    def _bound(self, form: _Form, depth: int = 4) -> None:
        """Keep an inequality, and what it says about older atoms."""
        self._steps = MOST_STEPS
        if not form.terms or self._search(form):
            return
        atom = form.youngest
        is_lower = form.terms[atom] > 0
        others = [x for x in self._bounds_of(atom) if (x.terms[atom] > 0) != is_lower]
        self._bounds[atom] = (form, *self._bounds.get(atom, ()))[:MOST_BOUNDS]
        if not depth:
            return
        for other in others:
            self._bound(form.without(atom, other, 1), depth - 1)
        if atom.op == ("maximum" if is_lower else "minimum"):
            for a, b in (atom.operands, atom.operands[::-1]):
                case, self._steps = form.replaced(atom, a), MOST_STEPS
                if self._search(_Form({x: -c for x, c in case.terms.items()}, -case.offset - 1)):
                    self._bound(form.replaced(atom, b), depth - 1)
        if not is_lower and not atom.range.signed:
            self._bound(form.replaced(atom, atom.range.least), depth - 1)

    def _search(self, form: _Form) -> bool:
        if form.least >= 0:
            return True
        self._steps -= 1
        if not form.terms or self._steps < 0:
            return False
        atom = form.youngest
        needs_lower = form.terms[atom] > 0
        for bound in self._bounds_of(atom):
            if (bound.terms[atom] > 0) == needs_lower and self._search(form.without(atom, bound, -1)):
                return True
        if atom.op in ("select", "minimum" if needs_lower else "maximum"):
            return all(self._search(form.replaced(atom, case)) for case in atom.operands[-2:])
        rest = {term: c for term, c in form.terms.items() if term is not atom}
        end = atom.range.least if needs_lower else atom.range.greatest
        return self._search(_Form(rest, form.offset + form.terms[atom] * end))

    def _bounds_of(self, atom: Value) -> Iterator[_Form]:
        yield from self._bounds.get(atom, ())
        yield from map(_Form.of, self._by_definition(atom))

    def _by_definition(self, atom: Value) -> list[Value]:
        """Values that are not negative because of the operation that gives the atom."""
        match atom.op, atom.operands:
            case "minimum", operands:
                return [x - atom for x in operands]
            case "maximum", operands:
                return [atom - x for x in operands]
            case "within", (x,):
                return [x - atom, atom - x]
            case "shift_right" | "floor_divide", (a, b) if b.constant is not None and b.constant > 0:
                divisor = 1 << b.constant if atom.op == "shift_right" else b.constant
                return [a - atom * divisor, atom * divisor + (divisor - 1) - a]
            case "remainder", (_, b) if self._search(_Form.of(b - 1)):
                return [atom, b - 1 - atom]
            case "multiply" | "floor_divide", (a, b) if all(self._search(_Form.of(x)) for x in (a, b)):
                return [atom] if atom.op == "multiply" else [atom, a - atom]
        return []


def _negation(condition: Value) -> Value | None:
    """x, if the condition is `not x`."""
    return condition.operands[1] if condition.op == "xor" and condition.operands[0] is TRUE else None
