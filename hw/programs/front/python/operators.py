"""Python's operators, on whatever a variable can hold."""

import ast
import operator
from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from tailrace.hw.programs.front.arrays.elementwise import call_ufunc
from tailrace.hw.programs.front.arrays.lengths import same_length
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers import builtin
from tailrace.hw.programs.front.numbers.convert import as_scalar, is_nonzero, plain, static_integer
from tailrace.hw.programs.front.objects import (
    NUMBERS,
    Choice,
    Record,
    Rows,
    Scalar,
    Series,
    Source,
    Tensor,
    described,
    is_static,
    truth_value,
)
from tailrace.hw.programs.front.python import choices, lists, wholes
from tailrace.hw.programs.front.python.host import on_host
from tailrace.hw.programs.front.python.imports import check_mutable
from tailrace.hw.programs.front.registry import RULES
from tailrace.hw.programs.ir.values import FALSE, TRUE, Value, as_value


class Operator(NamedTuple):
    """What it does to constants, and to NumPy's numbers."""

    function: Callable[..., Any]
    ufunc: np.ufunc


OPERATORS: dict[type, Operator] = {
    ast.Add: Operator(operator.add, np.add),
    ast.Sub: Operator(operator.sub, np.subtract),
    ast.Mult: Operator(operator.mul, np.multiply),
    ast.Div: Operator(operator.truediv, np.divide),
    ast.FloorDiv: Operator(operator.floordiv, np.floor_divide),
    ast.Mod: Operator(operator.mod, np.remainder),
    ast.Pow: Operator(operator.pow, np.power),
    ast.MatMult: Operator(operator.matmul, np.matmul),
    ast.LShift: Operator(operator.lshift, np.left_shift),
    ast.RShift: Operator(operator.rshift, np.right_shift),
    ast.BitAnd: Operator(operator.and_, np.bitwise_and),
    ast.BitOr: Operator(operator.or_, np.bitwise_or),
    ast.BitXor: Operator(operator.xor, np.bitwise_xor),
    ast.USub: Operator(operator.neg, np.negative),
    ast.UAdd: Operator(operator.pos, np.positive),
    ast.Invert: Operator(operator.invert, np.invert),
    ast.Lt: Operator(operator.lt, np.less),
    ast.LtE: Operator(operator.le, np.less_equal),
    ast.Gt: Operator(operator.gt, np.greater),
    ast.GtE: Operator(operator.ge, np.greater_equal),
    ast.Eq: Operator(operator.eq, np.equal),
    ast.NotEq: Operator(operator.ne, np.not_equal),
}
ABSOLUTE = Operator(operator.abs, np.absolute)


def operate(b: Builder, op: Operator, *items: Any) -> Any:
    """An operator, on one operand or two."""
    if is_static(items):
        return on_host(b, op.function, *items)
    if any(isinstance(x, Source) for x in items) and op.ufunc is not np.matmul:
        return wholes.mapped(b, op.function, items)
    name = op.function.__name__.strip("_")
    for method, order in ((f"__{name}__", items), (f"__r{name}__", items[::-1])):
        if type(order[0]) is Record and hasattr(order[0].cls, method):
            return b.call(getattr(order[0].cls, method), *order)
    numbers = [as_scalar(b, x) for x in items if isinstance(x, (Scalar, *NUMBERS))]
    if len(numbers) == len(items) and all(x.dtype.weak for x in numbers) and op.ufunc is not np.matmul:
        return plain(builtin.operate(b, op.ufunc, numbers))
    if not any(isinstance(x, Tensor) for x in items) and len(numbers) < len(items):
        return _on_sequences(b, op, *items)
    if op.ufunc is np.power and isinstance(items[0], Tensor) and type(items[1]) is int and items[1] == 2:
        return b.call(np.square, items[0])  # as NumPy does, which makes truth values int8
    return b.call(op.ufunc, *choices.settled_within(b, items))


def operate_in_place(b: Builder, op: Operator, target: Any, item: Any) -> Any:
    """`target op= item`."""
    method = f"__i{op.function.__name__.strip('_')}__"
    if isinstance(target, Tensor):
        return b.call(op.ufunc, target, item, out=target)
    if isinstance(target, Source):
        raise CompileError("a whole stream cannot be changed in place; write `x = x + ...`")
    if type(target) is Record and hasattr(target.cls, method):
        return b.call(getattr(target.cls, method), target, item)
    if isinstance(target, list | Rows) and op.ufunc is np.add:
        b.call(b.call(getattr, target, "extend"), item)
        return target
    if isinstance(target, list | dict):
        check_mutable(b, target)
        return getattr(target, method)(
            static_integer(b, item, "a count") if isinstance(target, list) else item
        )
    return operate(b, op, target, item)


def compare(b: Builder, op: ast.cmpop, x: Any, y: Any) -> Any:
    """One link of a chain of comparisons. Its operands may still be choices."""
    if isinstance(op, ast.Is | ast.IsNot):
        same = _is(b, x, y)
        return truth_value(same if isinstance(op, ast.Is) else ~same)
    if isinstance(op, ast.In | ast.NotIn):
        found = _contains(b, choices.settled(b, y), x)
        return truth_value(found if isinstance(op, ast.In) else ~found)
    for length, bound in ((x, y), (y, x)):  # a deque needs room for a length that is waited for
        if isinstance(length, Scalar) and length.parts[0] in b.measured:
            if isinstance(bound, Scalar) and bound.dtype.is_whole and b.specialisation.decides(bound.value):
                bound = b.static(bound.value, "a list's length")
            habits = b.specialisation.habits[site := b.measured[length.value]]
            if isinstance(bound, int) and bound > habits.longest:
                b.specialisation.learn(site, habits._replace(longest=bound))
    options = [*choices.items_of(x), *choices.items_of(y)]
    is_named = any(map(choices.is_name, options)) and not any(isinstance(own, Tensor) for own in options)
    if isinstance(op, ast.Eq | ast.NotEq) and is_named:
        same = equal(b, x, y)
        return truth_value(same if isinstance(op, ast.Eq) else ~same)
    return operate(b, OPERATORS[type(op)], choices.settled(b, x), choices.settled(b, y))


def truth(b: Builder, item: Any) -> Value:
    """`bool(item)`."""
    match item:
        case Choice() if any(isinstance(option.item, Tensor) for option in item.options):
            return truth(b, choices.settled(b, item))
        case Choice():
            return _any([when & truth(b, option) for when, option in item.options])
        case Scalar():
            return is_nonzero(item)
        case Tensor():
            for length in item.shape:
                same_length(b, length, TRUE, "the truth of an array is ambiguous; use .any() or .all()")
            return is_nonzero(b.load(item, [FALSE] * len(item.shape)))
        case Rows():
            return item.tensor.shape[0] > 0
        case Series() | Record():
            raise CompileError(f"{described(item)} cannot be a condition; compare its len() with 0")
    return as_value(bool(item))


def _any(conditions: list[Value]) -> Value:
    result = FALSE
    for condition in conditions:
        result |= condition
    return result


def _is(b: Builder, x: Any, y: Any) -> Value:
    x, y = (y, x) if isinstance(y, Choice | Scalar) else (x, y)
    if isinstance(x, Choice) and (y is None or (isinstance(y, Enum) and choices.is_name(y))):
        return choices.when_is(x, y)
    x, y = choices.settled(b, x), choices.settled(b, y)
    if isinstance(x, Scalar) and isinstance(y, bool):
        return x.value.equals(y) if x.dtype.python is bool else FALSE
    are_chosen = (
        all(isinstance(z, Tensor) for z in (x, y))
        and x.array.memory is not y.array.memory
        and b.may_overlap(x, y)
    )
    if x is not y and (are_chosen or (isinstance(x, Scalar) and isinstance(y, (Scalar, *NUMBERS)))):
        raise CompileError("`is` cannot be decided for these at compile time; use ==, or keep a flag")
    return as_value(x is y)


def equal(b: Builder, x: Any, y: Any) -> Value:
    """As the items of sequences are compared."""
    if isinstance(x, Choice) or isinstance(y, Choice):
        choice, other = (x, y) if isinstance(x, Choice) else (y, x)
        return _any([when & equal(b, option, other) for when, option in choice.options])
    if is_static((x, y)):
        return as_value(bool(x == y))
    if isinstance(x, tuple | list) and isinstance(y, tuple | list):
        if isinstance(x, tuple) != isinstance(y, tuple) or len(x) != len(y):
            return FALSE
        return ~_any([~equal(b, *pair) for pair in zip(x, y, strict=True)])
    if all(isinstance(own, (Scalar, Tensor, *NUMBERS)) for own in (x, y)):
        return truth(b, operate(b, OPERATORS[ast.Eq], x, y))
    if any(map(choices.is_name, (x, y))):
        return FALSE
    raise CompileError(f"{described(x)} cannot be compared with {described(y)}; compare arrays or numbers")


def _contains(b: Builder, container: Any, item: Any) -> Value:
    if isinstance(container, Tensor | Rows):
        return truth(b, b.call(np.any, call_ufunc(b, np.equal, container, item)))
    if is_static(item) and (isinstance(container, dict) or is_static(container)):
        return as_value(item in container)
    if isinstance(container, range) and container.step == 1 and as_scalar(b, item).dtype.is_whole:
        return (item.value >= container.start) & (item.value < container.stop)  # type: ignore[no-any-return]
    return _any([equal(b, item, own) for own in b.call(tuple, container)])


def _on_sequences(b: Builder, op: Operator, *items: Any) -> Any:
    are_sequences = [isinstance(x, tuple | list) for x in items]
    if op.ufunc in (np.equal, np.not_equal) and all(are_sequences):
        same = equal(b, *items)
        return truth_value(same if op.ufunc is np.equal else ~same)
    if op.ufunc is np.add and all(are_sequences):
        return op.function(*items)
    if op.ufunc is np.multiply and sum(are_sequences) == 1:
        sequence, count = items if are_sequences[0] else items[::-1]
        is_one_number = isinstance(sequence, list) and [
            isinstance(x, (Scalar, *NUMBERS)) for x in sequence
        ] == [True]
        if is_one_number and isinstance(count, Scalar) and count.dtype.is_whole:
            return lists.repeated(b, sequence[0], count.value)
        if isinstance(count, int) or (isinstance(count, Scalar) and count.dtype.is_whole):
            return sequence * static_integer(b, count, "the length of a list")
    if any(isinstance(x, np.generic) or (isinstance(x, Scalar) and not x.dtype.weak) for x in items):
        return b.call(op.ufunc, *items)
    raise CompileError(
        f"this operator cannot take {' and '.join(map(described, items))}; use numbers and NumPy arrays"
    )


def _rule_of(op: Operator) -> Callable[..., Any]:
    return lambda b, *items: operate(b, op, *items)


RULES.update({op.function: _rule_of(op) for op in (*OPERATORS.values(), ABSOLUTE)})
RULES[abs] = RULES[operator.abs]
