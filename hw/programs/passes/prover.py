"""Show that truth values cannot all hold at once.

Comparisons become linear inequalities. Whatever is not linear is an unknown, with a definition where one is
known: a minimum is below both operands and equal to one. A choice is split only when a trial solution breaks
it, so most questions take one or two eliminations. A question that takes too many is left unproved.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from tailrace.hw.programs.ir.values import BOOL, TRUE, Value, terms_of
from tailrace.hw.programs.passes.inequalities import Inequality, solve
from tailrace.hw.programs.passes.witnesses import Witness

_MOST_UNKNOWNS = 40
_MOST_SPLITS = 60
_MOST_WITNESSES = 64
_FAR = 1 << 16
"""A bound of a range beyond this is left out until a trial solution breaks it."""


class _Junction(NamedTuple):
    is_choice: bool
    parts: tuple[_Formula, ...]


_Formula: TypeAlias = Inequality | _Junction


class Prover:
    """Remembers its answers."""

    def __init__(self) -> None:
        self._answers: dict[tuple[Value, ...], bool] = {}
        self._truths: dict[tuple[Value, bool], _Formula] = {}
        self._definitions: dict[Value, _Formula] = {}
        self._witnesses = deque[Witness](maxlen=_MOST_WITNESSES)
        self._question: tuple[Value, ...] = ()
        self._splits = 0

    def refutes(self, truths: tuple[Value, ...]) -> bool:
        """True only if they contradict each other. Those that matter most come first."""
        if truths not in self._answers:
            is_possible = any(witness.satisfies(truths) for witness in self._witnesses)
            self._question, self._splits = truths, 0
            self._answers[truths] = not is_possible and self._refutes([], [], self._formulas(truths))
        return self._answers[truths]

    def _formulas(self, truths: tuple[Value, ...]) -> list[_Formula]:
        """With the definitions of their unknowns, and of the unknowns in those."""
        formulas = [self._truth(truth, True) for truth in truths]
        unknowns: set[Value] = set()
        for formula in formulas:  # which grows
            for unknown in _unknowns(formula):
                if unknown not in unknowns and len(unknowns) < _MOST_UNKNOWNS:
                    unknowns.add(unknown)
                    formulas.append(self._definition(unknown))
        return formulas

    def _refutes(self, known: list[Inequality], choices: list[_Junction], new: list[_Formula]) -> bool:
        known, choices = known.copy(), choices.copy()
        for formula in new:  # which grows
            if isinstance(formula, Inequality):
                known.append(formula)
            elif formula.is_choice:
                choices.append(formula)
            else:
                new += formula.parts
        point = solve(known)
        if point is None:
            return True
        if (witness := Witness(point)).satisfies(self._question):
            self._witnesses.appendleft(witness)
            return False
        broken = [choice for choice in choices if not _holds(choice, point)]
        self._splits += 1
        if not broken or self._splits > _MOST_SPLITS:
            return False
        choice = min(broken, key=lambda choice: len(choice.parts))
        choices.remove(choice)
        return all(self._refutes(known, choices, [part]) for part in choice.parts)

    def _truth(self, value: Value, is_true: bool) -> _Formula:
        if (value, is_true) not in self._truths:
            self._truths[value, is_true] = self._translated(value, is_true)
        return self._truths[value, is_true]

    def _translated(self, value: Value, is_true: bool) -> _Formula:
        match value.op, value.operands:
            case "xor", (a, b) if a is TRUE:
                return self._truth(b, not is_true)
            case "and" | "or", (a, b) if BOOL.holds(a.range) and BOOL.holds(b.range):
                parts = (self._truth(a, is_true), self._truth(b, is_true))
                return _Junction((value.op == "or") == is_true, parts)
            case "less", (a, b):
                return _positive(b - a) if is_true else _positive(a - b + 1)
            case "equal", (a, b):
                return _zero(a - b) if is_true else _any(_positive(a - b), _positive(b - a))
        return _positive(value if is_true else 1 - value)

    def _definition(self, x: Value) -> _Formula:
        if x not in self._definitions:
            ends = Inequality(((x, 1),), -x.range.least), Inequality(((x, -1),), x.range.greatest)
            self._definitions[x] = _all(*(_any(e) if e.offset > _FAR else e for e in ends), self._meaning(x))
        return self._definitions[x]

    def _meaning(self, x: Value) -> _Formula:
        match x.op, x.operands:
            case "minimum" | "maximum", operands:
                gaps = [a - x if x.op == "minimum" else x - a for a in operands]
                return _all(
                    *(_positive(gap + 1) for gap in gaps), _any(*(_positive(1 - gap) for gap in gaps))
                )
            case "select", (condition, a, b):
                cases = ((True, a), (False, b))
                return _any(*(_all(self._truth(condition, case), _zero(x - y)) for case, y in cases))
            case "within" | "wrap", (a,):
                return _any(_zero(x - a), _positive(x.range.least - a), _positive(a - x.range.greatest))
            case "floor_divide" | "shift_right", (a, b) if b.constant is not None and 0 < b.constant < 2**32:
                divisor = b.constant if x.op == "floor_divide" else 1 << min(b.constant, a.range.width)
                return _all(_positive(a - divisor * x + 1), _positive(divisor * x + divisor - a))
            case "remainder", (a, b) if b.constant is not None:
                return _zero(a - b * (a // b) - x)
            case "remainder", (a, b):
                return _any(_positive(1 - b), _all(_positive(x + 1), _positive(b - x)))
            case "and", (a, b) if (
                a.constant is not None and a.constant > 0 and (a.constant + 1).bit_count() == 1
            ):
                return _zero(b - (a + 1) * (b // (a + 1)) - x)
            case "less" | "equal", _:
                cases = ((True, x), (False, 1 - x))
                return _any(*(_all(self._truth(x, case), _positive(y)) for case, y in cases))
        return _all()


def _positive(value: Value) -> Inequality:
    coefficients, offset = terms_of(value)
    return Inequality.of(coefficients, offset - 1)


def _zero(value: Value) -> _Formula:
    return _all(_positive(value + 1), _positive(1 - value))


def _all(*parts: _Formula) -> _Formula:
    return _Junction(False, parts)


def _any(*parts: _Formula) -> _Formula:
    return _Junction(True, parts)


def _unknowns(formula: _Formula) -> Iterable[Value]:
    if isinstance(formula, Inequality):
        return [unknown for unknown, _ in formula.terms]
    return dict.fromkeys(unknown for part in formula.parts for unknown in _unknowns(part))


def _holds(formula: _Formula, point: Mapping[Value, int]) -> bool:
    if isinstance(formula, Inequality):
        return formula.holds(point)
    return (any if formula.is_choice else all)(_holds(part, point) for part in formula.parts)
