"""Pure scalar expressions over symbols.

Integers are exact, like Python's, and each has a known range; truth values are the integers 0 and 1. Other
numbers are bit patterns of a format. Every operation is defined for all operands and has no effect, so a
value has no place in a program: it may be computed anywhere that its symbols are known.

Equal expressions are one object, so `is` and `==` compare structure. Sums are kept in one canonical form, so
`(n - 1) - (n - 2)` is the constant 1.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, TypeAlias

from tailrace.cores.formats import Format
from tailrace.cores.graph.word import width_of


@dataclass(frozen=True)
class Integer:
    """The whole numbers from `least` to `greatest`. Their patterns are in two's complement."""

    least: int
    greatest: int

    @classmethod
    def of(cls, bits: int, *, signed: bool) -> Integer:
        """All that so many bits hold."""
        least = -(1 << bits - 1) if signed else 0
        return cls(least, least + (1 << bits) - 1)

    def __str__(self) -> str:
        if self == Integer.of(self.width, signed=self.signed):
            return f"{'int' if self.signed else 'uint'}{self.width}"
        return f"{self.least}..{self.greatest}"

    @property
    def signed(self) -> bool:
        """Whether it holds a negative number."""
        return self.least < 0

    @property
    def width(self) -> int:
        """Bits in a pattern."""
        return max(width_of(self.least, self.greatest), 1)

    def holds(self, other: Integer) -> bool:
        """Whether the other range lies within this one."""
        return self.least <= other.least and other.greatest <= self.greatest

    def wrapped(self, number: int) -> int:
        """The number's low bits, read as a pattern of this type."""
        least = -(1 << self.width - 1) if self.signed else 0
        return (number - least) % (1 << self.width) + least


Type: TypeAlias = Integer | Format

BOOL = Integer(0, 1)
INT64 = Integer.of(64, signed=True)
SIZE = Integer(0, 2**31 - 1)
"""The length of an axis."""
ADDRESS = Integer.of(32, signed=False)
"""A byte's place in device memory."""


class Line(NamedTuple):
    """A line of the user's source."""

    file: str
    number: int


class Value:
    """One operation on other values. `origin` is the line that first asked for it, once that is known.

    | op | operands | detail |
    |---|---|---|
    | constant | | the integer, or the bit pattern |
    | symbol | | a name for people |
    | linear | terms | (a coefficient for each term, an offset) |
    | multiply, floor_divide, remainder, minimum, maximum, and, or, xor, shift_left, shift_right | two | |
    | less, equal | two integers | |
    | select | a truth value, if true, if false | |
    | wrap, within, bits | one | |
    | primitive | floats; or, for a cast, any number | (a primitive of the kernel graph, its detail) |
    | circuit | one for each word of the circuit's arguments | a `Circuit`; its results are joined |
    """

    __slots__ = ("_users", "detail", "op", "operands", "origin", "rank", "symbols", "type")

    def __init__(self, op: str, operands: tuple[Value, ...], detail: Any, type: Type) -> None:
        self.op, self.operands, self.detail, self.type = op, operands, detail, type
        self.origin: Line | None = None
        self.symbols: frozenset[Value] = frozenset().union(*(operand.symbols for operand in operands))
        self.rank = (0, 0)  # orders operands, the same way in every run; operands rank below their users
        self._users: dict[Hashable, Value] = {}  # of a symbol: the values whose youngest symbol it is

    def __repr__(self) -> str:
        if self.op in ("constant", "symbol"):
            return str(self.detail)
        return f"<{self.op} of {len(self.operands)} in {self.type}>"

    def __bool__(self) -> NoReturn:
        raise TypeError("a value has no truth until run time; use select(), or compare with `is TRUE`")

    @property
    def constant(self) -> int | None:
        """The integer or bit pattern, if it is known at compile time."""
        return self.detail if self.op == "constant" else None

    @property
    def range(self) -> Integer:
        """The type of an integer."""
        assert isinstance(self.type, Integer), f"{self!r} is no integer"
        return self.type

    def __add__(self, other: Operand) -> Value:
        return linear([(1, self), (1, other)])

    def __sub__(self, other: Operand) -> Value:
        return linear([(1, self), (-1, other)])

    def __rsub__(self, other: int) -> Value:
        return linear([(-1, self), (1, other)])

    def __neg__(self) -> Value:
        return linear([(-1, self)])

    def __mul__(self, other: Operand) -> Value:
        a, b = _ordered(self, other)
        if a.constant is not None:
            return linear([(a.constant, b)])
        for x, y in ((a, b), (b, a)):  # a constant factor goes outside, so that equal products are one value
            if x.op == "linear" and len(x.operands) == 1 and not x.detail[1]:
                return linear([(x.detail[0][0], x.operands[0] * y)])
        return _make("multiply", (a, b), None, _corners(operator.mul, a.range, b.range))

    def __floordiv__(self, other: Operand) -> Value:
        """Rounds down. Division by zero gives zero."""
        return _divided("floor_divide", self, as_value(other))

    def __mod__(self, other: Operand) -> Value:
        """Has the divisor's sign. Division by zero gives zero."""
        return _divided("remainder", self, as_value(other))

    def __lshift__(self, other: Operand) -> Value:
        """The distance's range must be small, and not negative."""
        by = as_value(other)
        if by.constant is not None:
            return self * (1 << by.constant)
        return _make("shift_left", (self, by), None, _corners(operator.lshift, self.range, by.range))

    def __rshift__(self, other: Operand) -> Value:
        """The distance's range must not be negative."""
        by = as_value(other)
        if by is FALSE:
            return self
        return _make("shift_right", (self, by), None, _corners(operator.rshift, self.range, by.range))

    def __and__(self, other: Operand) -> Value:
        return _bitwise("and", *_ordered(self, other))

    def __or__(self, other: Operand) -> Value:
        return _bitwise("or", *_ordered(self, other))

    def __xor__(self, other: Operand) -> Value:
        return _bitwise("xor", *_ordered(self, other))

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __invert__(self) -> Value:
        """Logical not, of a truth value."""
        assert BOOL.holds(self.range)
        return self ^ 1

    def __lt__(self, other: Operand) -> Value:
        gap = (self - other).range
        if gap.greatest < 0 or gap.least >= 0:
            return as_value(gap.greatest < 0)
        return _make("less", (self, as_value(other)), None, BOOL)

    def __gt__(self, other: Operand) -> Value:
        return as_value(other) < self

    def __le__(self, other: Operand) -> Value:
        return ~(self > other)

    def __ge__(self, other: Operand) -> Value:
        return ~(self < other)

    def equals(self, other: Operand) -> Value:
        """Whether two integers are the same at run time."""
        gap = (self - other).range
        if gap.least > 0 or gap.greatest < 0 or gap.least == gap.greatest:
            return as_value(gap.least == 0)
        a, b = _ordered(self, other)
        if a.constant is not None and b.type == BOOL:
            return b if a.constant else ~b
        return _make("equal", (a, b), None, BOOL)


Operand: TypeAlias = Value | int

_serial_numbers = itertools.count(1)


def symbol(name: str, type: Type) -> Value:
    """A new unknown, which an input or one statement defines."""
    value = Value("symbol", (), name, type)
    value.symbols, value.rank = frozenset([value]), (next(_serial_numbers), 0)
    return value


@functools.cache
def constant(number: int, format: Format | None, /) -> Value:
    """A bit pattern of the format or, without one, an integer."""
    return Value("constant", (), number, format or Integer(number, number))


def as_value(operand: Operand) -> Value:
    """A Python integer as a constant."""
    return operand if isinstance(operand, Value) else constant(int(operand), None)


FALSE, TRUE = as_value(0), as_value(1)


def zero(type: Type) -> Value:
    """A constant of that type, for where any will do."""
    return (
        constant(min(max(type.least, 0), type.greatest), None)
        if isinstance(type, Integer)
        else constant(0, type)
    )


def terms_of(value: Value) -> tuple[dict[Value, int], int]:
    """An integer as a coefficient for each of its terms, and an offset."""
    if value.op == "linear":
        return dict(zip(value.operands, value.detail[0], strict=True)), value.detail[1]
    return ({value: 1}, 0) if value.constant is None else ({}, value.constant)


def linear(pairs: Iterable[tuple[int, Operand]]) -> Value:
    """The sum of integers, each times its coefficient."""
    total: Counter[Value] = Counter()
    offset = 0
    for factor, operand in pairs:
        terms, own = terms_of(as_value(operand))
        offset += factor * own
        for term, coefficient in terms.items():
            total[term] += factor * coefficient
    kept = sorted((term for term in total if total[term]), key=lambda term: term.rank)
    coefficients = tuple(total[term] for term in kept)
    if coefficients == (1,) and not offset:
        return kept[0]
    ends = [sorted((total[x] * x.range.least, total[x] * x.range.greatest)) for x in kept]
    span = Integer(offset + sum(low for low, _ in ends), offset + sum(high for _, high in ends))
    return _make("linear", tuple(kept), (coefficients, offset), span)


def minimum(a: Operand, b: Operand) -> Value:
    """The lesser of two integers."""
    return _extreme("minimum", *_ordered(a, b))


def maximum(a: Operand, b: Operand) -> Value:
    """The greater of two integers."""
    return _extreme("maximum", *_ordered(a, b))


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """One of two integers, or of two numbers of one format."""
    a, b = as_value(if_true), as_value(if_false)
    assert BOOL.holds(condition.range)
    if condition.constant is not None or a is b:
        return a if condition is TRUE else b
    if condition.op == "xor" and condition.operands[0] is TRUE:
        return select(~condition, b, a)
    type = union(a.type, b.type)
    if type == BOOL and b.constant is not None:
        return ~condition | a if b.constant else condition & a
    if type == BOOL and a.constant is not None:
        return condition | b if a.constant else ~condition & b
    return _make("select", (condition, a, b), None, type)


def union(a: Type, b: Type) -> Type:
    """The type that holds both."""
    if isinstance(a, Integer) and isinstance(b, Integer):
        return Integer(min(a.least, b.least), max(a.greatest, b.greatest))
    assert a == b, f"{a} and {b} have no common type"
    return a


def wrap(x: Value, type: Integer) -> Value:
    """The integer's low bits, as a type made by `Integer.of`."""
    if type.holds(x.range):
        return x
    if x.op == "wrap" and x.range.width >= type.width:
        return wrap(x.operands[0], type)
    return _make("wrap", (x,), None, type)


def within(x: Value, type: Integer) -> Value:
    """The integer, with a promise that it lies in this range whenever it matters. Elsewhere it is junk."""
    if type.holds(x.range):
        return x
    least, greatest = max(type.least, x.range.least), min(type.greatest, x.range.greatest)
    return (
        _make("within", (x,), None, Integer(least, greatest)) if least <= greatest else as_value(type.least)
    )


def bracketed(x: Value) -> Value:
    """The same integer, which a sum will not take apart."""
    return _make("within", (x,), None, x.type) if x.constant is None else x


def fitted(value: Value, type: Type) -> Value:
    """`within` for a number of any type. Only an integer has a range to narrow."""
    return within(value, type) if isinstance(type, Integer) else value


def bits(x: Value, type: Type) -> Value:
    """The low bits of a pattern, or of an integer in two's complement, read as another type."""
    return x if x.type == type else _make("bits", (x,), None, type)


def operation(op: str, operands: Iterable[Value], detail: Hashable, type: Type) -> Value:
    """A `primitive`, a `circuit` or a `flagged` float; see `operations` and `circuits`."""
    return _make(op, tuple(operands), detail, type)


def postorder(roots: Iterable[Value], known: Container[Value] = ()) -> list[Value]:
    """The roots and what they are computed from, operands first, without those that are `known`."""
    order: dict[Value, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        value, is_expanded = pending.pop()
        if is_expanded:
            order[value] = None
        elif value not in order and value not in known:
            pending += [(value, True), *((operand, False) for operand in reversed(value.operands))]
    return list(order)


def substitute(value: Value, replacements: dict[Value, Value]) -> Value:
    """The value with some parts replaced, and simplified again. Results are added to `replacements`."""
    for part in postorder([value], replacements):
        replacements[part] = rebuilt(part, tuple(replacements[operand] for operand in part.operands))
    return replacements[value]


def evaluate(value: Value, integers: Mapping[Value, int]) -> int | None:
    """The integer, if these values of its symbols decide it."""
    return substitute(value, {known: as_value(number) for known, number in integers.items()}).constant


def rebuilt(value: Value, operands: tuple[Value, ...]) -> Value:
    """The same operation on other operands."""
    if operands == value.operands:
        return value
    if value.op == "linear":
        coefficients, offset = value.detail
        new = linear([*zip(coefficients, operands, strict=True), (offset, 1)])
    elif value.op == "within" and value.type == value.operands[0].type:
        new = bracketed(operands[0])
    elif value.op in _WITH_TYPE:
        new = _WITH_TYPE[value.op](operands[0], value.type)
    elif value.op in _BUILDERS:
        new = _BUILDERS[value.op](*operands)
    else:
        new = _make(value.op, operands, value.detail, value.type)
    if new.operands:
        new.origin = new.origin or value.origin
    return new


def _make(op: str, operands: tuple[Value, ...], detail: Hashable, type: Type) -> Value:
    if isinstance(type, Integer) and type.least == type.greatest:
        return as_value(type.least)
    symbols = [symbol for operand in operands for symbol in operand.symbols]
    if not symbols:
        return _folded(op, operands, detail, type)
    owner = max(symbols, key=lambda symbol: symbol.rank)
    key = (op, operands, detail, type)
    if key not in owner._users:
        value = owner._users[key] = Value(*key)
        value.rank = (owner.rank[0], len(owner._users))
    return owner._users[key]


def _folded(op: str, operands: tuple[Value, ...], detail: Hashable, type: Type) -> Value:
    """An operation on constants. The word graph folds it, so it has the bits that the hardware would give."""
    from tailrace.hw.programs.ir.operations import Operation  # which is built on this module

    pattern = Operation(op, operands, detail, type).folded()
    return as_value(type.wrapped(pattern)) if isinstance(type, Integer) else constant(pattern, type)


def _ordered(a: Operand, b: Operand) -> tuple[Value, Value]:
    """One order for the operands of a commutative operation, with a constant first."""
    a, b = as_value(a), as_value(b)
    return (a, b) if a.rank <= b.rank else (b, a)


def _corners(function: Callable[[int, int], int], a: Integer, b: Integer) -> Integer:
    corners = [function(x, y) for x in (a.least, a.greatest) for y in (b.least, b.greatest)]
    return Integer(min(corners), max(corners))


def _divided(op: str, a: Value, b: Value) -> Value:
    is_quotient, divisor = op == "floor_divide", b.constant
    if divisor == 0:
        return FALSE
    if divisor is not None:
        terms, offset = terms_of(a)
        if not any(coefficient % divisor for coefficient in terms.values()):
            quotient = linear([*((c // divisor, term) for term, c in terms.items()), (offset // divisor, 1)])
            return quotient if is_quotient else as_value(offset % divisor)
        if divisor > 0 and divisor.bit_count() == 1:
            return a >> divisor.bit_length() - 1 if is_quotient else a & divisor - 1
    if not is_quotient:
        return _make(op, (a, b), None, Integer(min(b.range.least + 1, 0), max(b.range.greatest - 1, 0)))
    if b.range.least > 0:
        return _make(op, (a, b), None, _corners(operator.floordiv, a.range, b.range))
    unit = Integer(-1 if b.range.signed else 0, 1)
    return _make(op, (a, b), None, _corners(operator.mul, a.range, unit))


def _bitwise(op: str, a: Value, b: Value) -> Value:
    if a.constant is not None and b.constant is not None:
        return as_value(getattr(operator, f"__{op}__")(a.constant, b.constant))
    if a is b:
        return FALSE if op == "xor" else a
    if a is FALSE:
        return a if op == "and" else b
    is_all_ones = a.constant == -1 or (not b.range.signed and a.constant == (1 << b.range.width) - 1)
    if is_all_ones and op != "xor":
        return b if op == "and" else a
    if op == "xor" and b.op == "xor" and b.operands[0] is a:
        return b.operands[1]
    both = Integer(min(a.range.least, b.range.least), max(a.range.greatest, b.range.greatest))
    unsigned = [x.range.greatest for x in (a, b) if not x.range.signed and op == "and"]
    span = Integer(0, min(unsigned)) if unsigned else Integer.of(both.width, signed=both.signed)
    return _make(op, (a, b), None, span)


def _extreme(op: str, a: Value, b: Value) -> Value:
    gap, pick = (a - b).range, min if op == "minimum" else max
    if gap.greatest <= 0 or gap.least >= 0:
        return a if (gap.greatest <= 0) == (op == "minimum") else b
    if b.op == op and a in b.operands:
        return b
    span = Integer(pick(a.range.least, b.range.least), pick(a.range.greatest, b.range.greatest))
    return _make(op, (a, b), None, span)


_WITH_TYPE: dict[str, Callable[[Value, Any], Value]] = {"wrap": wrap, "within": within, "bits": bits}
_BUILDERS: dict[str, Callable[..., Value]] = {
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "minimum": minimum,
    "maximum": maximum,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
    "less": operator.lt,
    "equal": Value.equals,
    "select": select,
}
