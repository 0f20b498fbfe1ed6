"""Numbers for the symbols, kept because one counterexample usually answers many questions."""

import operator
from collections.abc import Callable, Iterable, Mapping

from tailrace.hw.programs.ir.values import Value

_RULES: dict[str, Callable[..., int]] = {
    "multiply": operator.mul,
    "floor_divide": lambda a, b: b and a // b,
    "remainder": lambda a, b: b and a % b,
    "minimum": min,
    "maximum": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shift_right": operator.rshift,
    "less": operator.lt,
    "equal": operator.eq,
    "select": lambda condition, a, b: a if condition else b,
    "within": int,
    "wrap": int,
}
_DEEPEST = 100


class Witness:
    """Whatever is neither given nor computed from integers is as near to zero as its range allows."""

    def __init__(self, point: Mapping[Value, int]) -> None:
        self._numbers = {x: _clamped(number, x) for x, number in point.items() if x.op not in _RULES}

    def satisfies(self, truths: Iterable[Value]) -> bool:
        """Whether they all hold here."""
        return all(self._number(truth, 0) for truth in truths)

    def _number(self, value: Value, depth: int) -> int:
        if value not in self._numbers:
            operands = (self._number(operand, depth + 1) for operand in value.operands)
            if depth > _DEEPEST or (value.op != "linear" and value.op not in _RULES):
                number = 0
            elif value.op == "linear":
                number = sum(map(operator.mul, value.detail[0], operands)) + value.detail[1]
            else:
                number = _RULES[value.op](*operands)
            self._numbers[value] = _clamped(number, value)
        return self._numbers[value]


def _clamped(number: int, value: Value) -> int:
    return min(max(number, value.range.least), value.range.greatest)
