"""Where in memory an access is, as a function of the loops around it."""

import math
from collections.abc import Collection, Set
from dataclasses import dataclass, replace
from typing import TypeVar

from tailrace.hw.programs.ir.statements import Array, Load, Store
from tailrace.hw.programs.ir.values import ADDRESS, FALSE, TRUE, Value, as_value, linear, terms_of, wrap

A = TypeVar("A", bound=Load | Store)

# Address arithmetic is modulo the size of memory. A signed operand may have one bit more.
_WIDEST = ADDRESS.width + 1


@dataclass(frozen=True)
class Position:
    """Elements from an array's `memory`: `start`, a stride for each index, and an `irregular` part.

    The first two stay the same while the loops run. The last depends on loads, or is not linear.
    """

    start: Value
    strides: dict[Value, Value]
    irregular: Value

    def stride(self, index: Value) -> Value:
        """Elements from one value of that index to the next."""
        return self.strides.get(index, FALSE)

    def total(self) -> Value:
        """All of it, as one sum."""
        return linear((1, x) for x in (self.start, self.irregular, *(i * s for i, s in self.strides.items())))


def position(access: Load | Store, indices: Collection[Value], varying: Set[Value]) -> Position:
    """Of an access inside loops with these indices. `varying` has them, and all else that changes there."""
    array = access.array
    terms: dict[Value, Value] = _expanded(array.offset, varying)
    for index, stride in zip(access.indices, array.strides, strict=True):
        _add(terms, _product(index, stride, varying))
    start = terms.pop(TRUE, FALSE)
    strides = {index: terms.pop(index) for index in indices if terms.get(index, FALSE) is not FALSE}
    return Position(start, strides, linear((1, _narrow(x) * _narrow(by)) for x, by in terms.items()))


def at_position(access: A, place: Position) -> A:
    """The access with one index, into its array's memory."""
    array = Array(access.array.memory, access.array.element, (as_value(ADDRESS.greatest),), (TRUE,))
    return replace(access, array=array, indices=(place.total(),))


def at_address(access: A, address: Value, length: int = 1, index: int = 0) -> A:
    """The access as one element of a vector at that byte address, which is how hardware takes it."""
    array = Array(address, access.array.element, (as_value(length),), (TRUE,))
    return replace(access, array=array, indices=(as_value(index),))


def byte_address(array: Array, elements: Value) -> Value:
    """Of the element that lies so far into the array's memory."""
    return modular(array.memory + array.element_bytes * elements)


def modular(value: Value) -> Value:
    """The integer modulo the size of memory, computed with no wider products than that takes."""
    return wrap(_narrow(value), ADDRESS)


def divisor(value: Value) -> int:
    """A number that is known to divide the integer. That of zero is zero."""
    if value.op == "multiply":
        return math.prod(map(divisor, value.operands))
    if value.op not in ("linear", "constant"):
        return 1
    terms, offset = terms_of(value)
    return math.gcd(offset, *(coefficient * divisor(term) for term, coefficient in terms.items()))


def _narrow(value: Value) -> Value:
    if value.range.width <= _WIDEST:
        return value
    if value.op == "linear":
        terms, offset = terms_of(value)
        return linear([(offset, 1), *((coefficient, _narrow(term)) for term, coefficient in terms.items())])
    if value.op == "multiply":
        a, b = (x if x.range.width <= _WIDEST else modular(x) for x in value.operands)
        value = a * b
    return wrap(value, ADDRESS) if value.range.width > _WIDEST else value


def _expanded(value: Value, varying: Set[Value]) -> dict[Value, Value]:
    """A steady factor for each varying term; `TRUE` stands for the steady part."""
    if varying.isdisjoint(value.symbols):
        return {TRUE: value}
    if value.op == "within":  # the promise holds wherever memory is touched
        return _expanded(value.operands[0], varying)
    if value.op == "multiply":
        return _product(value.operands[0], value.operands[1], varying)
    if value.op != "linear":
        return {value: TRUE}
    terms, offset = terms_of(value)
    total = {TRUE: as_value(offset)}
    for term, coefficient in terms.items():
        _add(total, {key: factor * coefficient for key, factor in _expanded(term, varying).items()})
    return total


def _product(a: Value, b: Value, varying: Set[Value]) -> dict[Value, Value]:
    if not varying.isdisjoint(b.symbols):
        a, b = b, a
    if not varying.isdisjoint(b.symbols):
        return {a * b: TRUE}
    terms = _expanded(a, varying)
    # Multiplying the offset apart lets neighbouring rows share a product.
    offset = terms_of(terms.get(TRUE, FALSE))[1]
    return {x: (by - offset) * b + offset * b if x is TRUE else by * b for x, by in terms.items()}


def _add(total: dict[Value, Value], terms: dict[Value, Value]) -> None:
    for key, factor in terms.items():
        total[key] = total.get(key, FALSE) + factor
