"""Show that truth values cannot all hold at once.

Comparisons become linear inequalities. Whatever is not linear is an unknown, with a definition where one is
known: a minimum is below both operands and equal to one. A choice is split only when a trial solution breaks
it, so most questions take one or two eliminations. A question that takes too many is left unproved.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from tailrace.hw.programs.ir.values import BOOL, TRUE, Value, terms_of
from tailrace.hw.programs.passes.inequalities import Inequality, solve

_MOST_UNKNOWNS = 40
_MOST_SPLITS = 150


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
        self._splits = 0

    def refutes(self, truths: tuple[Value, ...]) -> bool:
        """True only if they contradict each other. Those that matter most come first."""
        if truths not in self._answers:
            formulas = [self._truth(truth, True) for truth in truths]
            unknowns: set[Value] = set()
            for formula in formulas:  # which grows
                for unknown in _unknowns(formula):
                    if unknown not in unknowns:
                        unknowns.add(unknown)
                        formulas += [self._definition(unknown)] if len(unknowns) < _MOST_UNKNOWNS else []
                if len(unknowns) >= 2 * _MOST_UNKNOWNS:
                    break
            self._splits = 0
            self._answers[truths] = self._refutes([], [], formulas)
        return self._answers[truths]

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
        broken = next((choice for choice in choices if not _holds(choice, point)), None)
        self._splits += 1
        if broken is None or self._splits > _MOST_SPLITS:
            return False
        choices.remove(broken)
        return all(self._refutes(known, choices, [part]) for part in broken.parts)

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
            least, greatest = Inequality(((x, 1),), -x.range.least), Inequality(((x, -1),), x.range.greatest)
            self._definitions[x] = _all(least, greatest, self._meaning(x))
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
