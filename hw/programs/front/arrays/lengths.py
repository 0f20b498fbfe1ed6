"""Lengths of axes: when two are the same, and how shapes broadcast."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_integer, static_integer
from tailrace.hw.programs.front.objects import Shape, Tensor
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import FALSE, SIZE, TRUE, Value

Polynomial: TypeAlias = dict[tuple[Value, ...], int]


def as_length(b: Builder, item: Any) -> Value:
    """The length that a user asks for."""
    length = as_integer(b, item, "a length")
    if len(b.regions) == 1:
        b.specialisation.narrow(length, SIZE, b.line)
    b.check(length >= 0, ValueError, "negative dimensions are not allowed")
    if not b.is_trusted:
        b.check(length <= SIZE.greatest, MemoryError, f"an axis is longer than {SIZE.greatest:,}")
    return length


def listed(b: Builder, item: Any) -> list[Any]:
    """The integers of a shape or of a list of axes, which may be one alone."""
    if isinstance(item, Tensor) and len(item.shape) == 1:
        return [b.load(item, [values.as_value(k)]) for k in range(b.static(item.shape[0], "a rank"))]
    return list(item) if isinstance(item, tuple | list | range) else [item]


def as_shape(b: Builder, item: Any) -> Shape:
    """The shape that a user asks for."""
    return tuple(as_length(b, length) for length in listed(b, item))


def as_axis(b: Builder, item: Any, rank: int) -> int:
    """An axis, counted from the first."""
    axis = static_integer(b, item, "an axis")
    if not -rank <= axis < rank:
        raise CompileError(f"axis {axis} is out of bounds for an array of dimension {rank}")
    return axis % rank


def as_axes(b: Builder, item: Any, rank: int) -> list[int]:
    """One axis or several, or all of them for None."""
    axes = list(range(rank)) if item is None else [as_axis(b, axis, rank) for axis in listed(b, item)]
    if len(set(axes)) < len(axes):
        raise CompileError(f"the axes {tuple(axes)} name one twice")
    return axes


def size_of(shape: Iterable[Value]) -> Value:
    """The number of elements."""
    return math.prod(shape, start=TRUE)


def same_length(b: Builder, x: Value, y: Value, message: str) -> Value:
    """The length of two axes that must be equal. Otherwise the run raises ValueError."""
    if not b.facts.equal(x, y):
        known = [b.specialisation.in_example(length) for length in (x, y)]
        is_certain = len(b.regions) == 1 or not (x.symbols or y.symbols or b.is_conditional)
        if None not in known and known[0] != known[1] and is_certain:
            raise CompileError(f"{message} (the lengths are {known[0]} and {known[1]})")
        if not b.is_conditional and b.specialisation.unify(*_unclamped(x, y), b.line):
            b.assume(x.equals(y))
        b.require(x.equals(y), message)
    return min(b.facts.canonical(x), b.facts.canonical(y), key=lambda length: length.rank)


def is_one(b: Builder, length: Value) -> bool:
    """Whether an axis is taken to have length 1, as it does in the example. If so, it must."""
    if not b.facts.equal(length, TRUE):
        is_at_most_one = length.constant is None and b.facts.ordered(length, 1)
        known = b.specialisation.in_example(length)
        if known != 1 and (known is not None or not is_at_most_one):
            return False
        same_length(b, length, TRUE, "an axis that broadcasts must have length 1, as in the example")
    return True


def broadcast_length(b: Builder, x: Value, y: Value) -> Value:
    """The length of the result along an axis of two operands."""
    if x is TRUE or y is TRUE or x is y:
        return y if x is TRUE else x
    if _may_differ(b, x, y):
        if is_one(b, x):
            return y
        if is_one(b, y):
            return x
    return same_length(b, x, y, _MISMATCH)


def broadcast_shape(b: Builder, shapes: Iterable[Shape]) -> Shape:
    """The shape of an element-wise result."""
    result: list[Value] = []
    for shape in shapes:
        pairs = itertools.zip_longest(result, reversed(shape), fillvalue=TRUE)
        result = [broadcast_length(b, x, y) for x, y in pairs]
    return tuple(reversed(result))


def broadcast(b: Builder, x: Tensor, shape: Shape) -> Tensor:
    """A view of that shape. Leading axes of length 1 may go, as they do in an assignment."""
    extra = len(x.shape) - len(shape)
    for length in x.shape[: max(extra, 0)]:
        same_length(b, length, TRUE, _MISMATCH)
    axes: list[tuple[Value, dict[int, int]]] = []
    for old, length in enumerate(shape, extra):
        is_repeated = old < 0 or x.shape[old] is TRUE
        is_repeated = is_repeated or (_may_differ(b, x.shape[old], length) and is_one(b, x.shape[old]))
        if not is_repeated:
            same_length(b, x.shape[old], length, _MISMATCH)
        axes.append((length, {} if is_repeated else {old: 1}))
    return x.view(axes)


def polynomial(b: Builder, value: Value) -> Polynomial:
    """A normal form, in which products of lengths compare equal."""
    value = b.facts.canonical(value)
    total: Counter[tuple[Value, ...]] = Counter()
    if value.op == "within":
        return polynomial(b, value.operands[0])
    if value.op == "multiply":
        for (x, c), (y, d) in itertools.product(*(polynomial(b, part).items() for part in value.operands)):
            total[tuple(sorted(x + y, key=lambda factor: factor.rank))] += c * d
    elif value.op in ("linear", "constant"):
        terms, total[()] = values.terms_of(value)
        for term, coefficient in terms.items():
            total.update({factors: c * coefficient for factors, c in polynomial(b, term).items()})
    else:
        total[(value,)] = 1
    return {factors: c for factors, c in total.items() if c}


def same_product(b: Builder, x: Value, y: Value) -> bool:
    """Whether two products of lengths are known to be equal."""
    return x is y or not polynomial(b, x - y)


def quotient(b: Builder, dividend: Sequence[Value], divisor: Sequence[Value]) -> Value:
    """The floor of one product of lengths over another, with no division where factors cancel."""
    above, below = polynomial(b, size_of(dividend)), polynomial(b, size_of(divisor))
    if len(below) == 1:
        ((factors, c),) = below.items()
        if all(Counter(factors) <= Counter(own) for own in above):
            rest = ((d, size_of((Counter(own) - Counter(factors)).elements())) for own, d in above.items())
            return values.linear(rest) // c
    return size_of(dividend) // size_of(divisor)


_MISMATCH = "operands could not be broadcast together; a length of 1 broadcasts if it does in the example"


def _may_differ(b: Builder, x: Value, y: Value) -> bool:
    known = b.specialisation.in_example(x - y) if x is not y else 0
    return known != 0 and not b.facts.equal(x, y)


def _unclamped(x: Value, y: Value) -> tuple[Value, Value]:
    """Two lengths without the clamp at zero, if both have it or the other is a positive constant."""
    inner = [n.operands[1] if n.op == "maximum" and n.operands[0] is FALSE else None for n in (x, y)]
    first, second = (n if n.constant else own for n, own in zip((x, y), inner, strict=True))
    return (x, y) if first is None or second is None else (first, second)
