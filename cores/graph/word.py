"""Words: integers that hardware will compute, each with a known range.

Arithmetic on words is exact, as on Python's integers, and widths follow from ranges. A width can
therefore shrink when an operand happens to be constant, so cores name bit positions explicitly.
Constants fold and equal expressions are shared as a graph is built.
"""

from __future__ import annotations

import enum
import operator
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

_ARITHMETIC = ("tailrace.cores.graph.", "tailrace.cores.scaled")


class Op(enum.Enum):
    """What a word computes from its operands and its `detail`."""

    CONSTANT = enum.auto()
    INPUT = enum.auto()
    STATE = enum.auto()  # the value that `Graph.updates` gave it one cycle ago
    SLICE = enum.auto()  # x >> detail, wrapped to the word's own width
    JOIN = enum.auto()  # high << detail | low
    ADD = enum.auto()  # a + b + carry
    MULTIPLY = enum.auto()
    AND = enum.auto()
    OR = enum.auto()
    XOR = enum.auto()
    ANY = enum.auto()  # x != 0
    LESS = enum.auto()
    CHOOSE = enum.auto()  # options[index]
    LOOKUP = enum.auto()  # detail.entries[index]
    SHIFT_LEFT = enum.auto()
    SHIFT_RIGHT = enum.auto()
    SHIFTED_OUT = enum.auto()  # whether x >> distance loses a one
    ADD_ALIGNED = enum.auto()  # see `bits.add_aligned`
    LEADING_ZEROS = enum.auto()  # in a field of `detail` bits
    NORMALIZE = enum.auto()  # x << its leading zeros


@dataclass(frozen=True)
class Table:
    """Unsigned entries, `width` bits each. A table with a name can be loaded at run time."""

    entries: tuple[int, ...] = field(repr=False)
    width: int
    name: str | None = None


class Graph:
    """Owns words. They are numbered in the order of their making, so operands come first.

    Each remembers the `origin` that was set when it was made, which says in a report what it is for.
    It also remembers its `site`, the file and line of the core that made it, which names it in the Verilog.
    A pass that rewrites a graph sets both.
    """

    def __init__(self) -> None:
        self.words: list[Word] = []
        self.updates: dict[Word, Word] = {}
        self.origin: Any = None
        self.site: tuple[str, int] | None = None
        self._known: dict[Hashable, Word] = {}

    def word(self, value: Operand) -> Word:
        """The value as a word of this graph."""
        return value if isinstance(value, Word) else self.make(Op.CONSTANT, (), int(value), int(value))

    def input(self, width: int) -> Word:
        """A new unsigned input."""
        return self.make(Op.INPUT, (), 0, (1 << width) - 1, len(self.words))

    def state(self, least: int, greatest: int) -> Word:
        """A new register, whose next value goes into `updates`. Only patterns have state."""
        return self.make(Op.STATE, (), least, greatest, len(self.words))

    def make(self, op: Op, operands: tuple[Word, ...], least: int, greatest: int, detail: Any = None) -> Word:
        """The one word with this definition, or a constant if its range leaves no choice."""
        if least == greatest:
            op, operands, detail = Op.CONSTANT, (), None
        key = (op, operands, least, greatest, detail)
        if (word := self._known.get(key)) is None:
            word = self._known[key] = Word(self, op, operands, least, greatest, detail)
            self.words.append(word)
        return word


class Word:
    """One integer between `least` and `greatest`. Bit operations see it in two's complement."""

    __slots__ = (
        "detail",
        "graph",
        "greatest",
        "least",
        "number",
        "op",
        "operands",
        "origin",
        "signed",
        "site",
        "width",
    )

    def __init__(
        self, graph: Graph, op: Op, operands: tuple[Word, ...], least: int, greatest: int, detail: Any
    ) -> None:
        self.graph, self.op, self.operands, self.detail = graph, op, operands, detail
        self.least, self.greatest = least, greatest
        self.number, self.origin = len(graph.words), graph.origin
        self.site = graph.site or _caller()
        self.signed = least < 0
        self.width = width_of(least, greatest)

    def __repr__(self) -> str:
        return f"<{self.op.name.lower()} {self.number} in [{self.least}, {self.greatest}]>"

    def __bool__(self) -> NoReturn:
        raise TypeError("a word has no truth value until run time; use select()")

    @property
    def constant(self) -> int | None:
        """The value, if there is only one."""
        return self.least if self.op is Op.CONSTANT else None

    @property
    def signed_width(self) -> int:
        """Its width in two's complement."""
        return self.width + (not self.signed)

    @property
    def is_bit(self) -> bool:
        """Whether it can only be 0 or 1."""
        return self.least >= 0 and self.greatest <= 1

    def __getitem__(self, key: int | slice) -> Word:
        """One bit, or the unsigned field `[start:stop]`."""
        start, stop = (key.start or 0, key.stop) if isinstance(key, slice) else (key, key + 1)
        return (self >> start).within(0, (1 << stop - start) - 1)

    def wrap(self, width: int) -> Word:
        """The low `width` bits as a signed number."""
        return self.within(-(1 << width - 1), (1 << width - 1) - 1)

    def within(self, least: int, greatest: int) -> Word:
        """Wrap to the width of this range, and promise that the result lies in it whenever it matters."""
        if least <= self.least and self.greatest <= greatest:
            return self
        period = 1 << width_of(least, greatest)
        base = -period // 2 if least < 0 else 0
        turns = (self.least - base) // period
        if turns == (self.greatest - base) // period:
            low, high = self.least - turns * period, self.greatest - turns * period
            if low == high or max(low, least) > min(high, greatest):
                return self.graph.word(low)
            least, greatest = max(low, least), min(high, greatest)
        if self.op is Op.JOIN and period <= 1 << self.detail:
            return self.operands[1].within(least, greatest)
        return self.graph.make(Op.SLICE, (self,), least, greatest, 0)

    def __rshift__(self, distance: Operand) -> Word:
        """Divide by a power of two, rounding down. A run-time distance needs an unsigned word."""
        if isinstance(distance, Word):
            if distance.constant is not None:
                return self >> distance.constant
            assert not self.signed and not distance.signed
            bounds = self.least >> distance.greatest, self.greatest >> distance.least
            return self.graph.make(Op.SHIFT_RIGHT, (self, distance), *bounds)
        if distance <= 0:
            return self << -distance if distance else self
        if self.op is Op.JOIN:
            high, low = self.operands
            rest: int = self.detail - distance
            return join(high, low >> distance, rest) if rest > 0 else high >> -rest
        return self.graph.make(Op.SLICE, (self,), self.least >> distance, self.greatest >> distance, distance)

    def __lshift__(self, distance: Operand) -> Word:
        if isinstance(distance, Word):
            if distance.constant is not None:
                return self << distance.constant
            assert not self.signed and not distance.signed
            bounds = self.least << distance.least, self.greatest << distance.greatest
            return self.graph.make(Op.SHIFT_LEFT, (self, distance), *bounds)
        return join(self, 0, distance) if distance >= 0 else self >> -distance

    def __add__(self, other: Operand) -> Word:
        # Constants move outwards, where they merge: that is how exponent biases cancel.
        (a, a_offset), (b, b_offset) = _split_offset(self), _split_offset(self.graph.word(other))
        return add(add(a, b), a_offset + b_offset)

    def __sub__(self, other: Operand) -> Word:
        (a, a_offset), (b, b_offset) = _split_offset(self), _split_offset(self.graph.word(other))
        if a.constant == 0:
            return add(b ^ -1, a_offset - b_offset + 1)
        return add(add(a, b ^ -1, 1), a_offset - b_offset)

    def __rsub__(self, other: int) -> Word:
        return self.graph.word(other) - self

    def __neg__(self) -> Word:
        return self.wrap(1) if self.is_bit else 0 - self

    def __mul__(self, other: Operand) -> Word:
        a, b = _constant_last(self, self.graph.word(other))
        if b.constant is not None and b.constant > 0 and (b.constant % 2 == 0 or b.constant == 1):
            zeros = (b.constant & -b.constant).bit_length() - 1
            return (a if b.constant >> zeros == 1 else a * (b.constant >> zeros)) << zeros
        corners = [x * y for x in (a.least, a.greatest) for y in (b.least, b.greatest)]
        least = max(0, min(corners)) if a is b else min(corners)
        return self.graph.make(Op.MULTIPLY, (a, b), least, max(corners))

    def __and__(self, other: Operand) -> Word:
        a, b = _constant_last(self, self.graph.word(other))
        if a is b or b.constant == -1 or (b.constant == 1 and a.is_bit):
            return a
        unsigned = [word.greatest for word in (a, b) if not word.signed]
        return _bitwise(Op.AND, a, b, (0, min(unsigned)) if unsigned else None)

    def __or__(self, other: Operand) -> Word:
        a, b = _constant_last(self, self.graph.word(other))
        if a is b or b.constant == 0:
            return a
        if b.constant == -1 or (b.constant == 1 and a.is_bit):
            return b
        return _bitwise(Op.OR, a, b)

    def __xor__(self, other: Operand) -> Word:
        a, b = _constant_last(self, self.graph.word(other))
        if a is b:
            return self.graph.word(0)
        if b.constant == 0:
            return a
        if a.op is Op.XOR and a.operands[1] is b:
            return a.operands[0]
        if a.least >= -1 and a.greatest <= 0 and b.constant is None:
            a, b = b, a
        if -1 <= b.least <= b.greatest <= 0:
            ends = [~a.least, ~a.greatest] + [a.least, a.greatest] * (b.greatest == 0)
            return _bitwise(Op.XOR, a, b, (min(ends), max(ends)))
        return _bitwise(Op.XOR, a, b)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __invert__(self) -> Word:
        """Logical not, of one bit."""
        assert self.is_bit
        return self ^ 1

    def __lt__(self, other: Operand) -> Word:
        a, b = self, self.graph.word(other)
        if a.greatest < b.least or a.least >= b.greatest or a is b:
            return self.graph.word(a.greatest < b.least)
        if b.constant == 0:
            return a[a.width - 1]
        (a_base, a_offset), (b_base, b_offset) = _split_offset(a), _split_offset(b)
        if a.constant is not None:
            return ~(b < a.constant + 1)
        if b.constant is not None and a_offset:
            return a_base < b.constant - a_offset
        if a_offset == b_offset:
            a, b = a_base, b_base
        return self.graph.make(Op.LESS, (a, b), 0, 1)

    def __gt__(self, other: Operand) -> Word:
        return self.graph.word(other) < self

    def __le__(self, other: Operand) -> Word:
        return ~(self > other)

    def __ge__(self, other: Operand) -> Word:
        return ~(self < other)

    def any(self) -> Word:
        """Whether it differs from zero."""
        if self.is_bit:
            return self
        if self.constant is not None or not self.least <= 0 <= self.greatest:
            return self.graph.word(1)
        return self.graph.make(Op.ANY, (self,), 0, 1)

    def equals(self, other: Operand) -> Word:
        """Whether the two are the same number."""
        other = self.graph.word(other)
        if self.greatest < other.least or other.greatest < self.least:
            return self.graph.word(0)
        return ~(self ^ other).any()


Operand: TypeAlias = Word | int


def width_of(least: int, greatest: int) -> int:
    """Bits that hold the range: unsigned if it has no negative number, else two's complement."""
    if least >= 0:
        return greatest.bit_length()
    return 1 + max((~least).bit_length(), max(greatest, 0).bit_length())


def join(high: Word, low: Operand, low_width: int) -> Word:
    """`high` written to the left of the unsigned `low_width`-bit field `low`."""
    low = high.graph.word(low)
    assert not low.signed and low.width <= low_width
    if low_width == 0 or high.constant == 0:
        return low if low_width else high
    bounds = (high.least << low_width) + low.least, (high.greatest << low_width) + low.greatest
    return high.graph.make(Op.JOIN, (high, low), *bounds, low_width)


def add(a: Word, b: Operand, carry: Operand = 0) -> Word:
    """a + b + carry, in one carry chain."""
    b, carry = a.graph.word(b), a.graph.word(carry)
    assert carry.is_bit
    if a.constant is not None:
        a, b = b, a
    if b.constant is not None and carry.constant is not None:
        b, carry = a.graph.word(b.constant + carry.constant), a.graph.word(0)
        if b.constant == 0:
            return a
    least, greatest = a.least + b.least + carry.least, a.greatest + b.greatest + carry.greatest
    return a.graph.make(Op.ADD, (a, b, carry), least, greatest)


def choose(index: Word, options: Sequence[Operand]) -> Word:
    """options[index]; the last option if the index is beyond it."""
    assert not index.signed
    words = [index.graph.word(options[min(at, len(options) - 1)]) for at in range(1 << index.width)]
    possible = words[index.least : index.greatest + 1]
    if len(set(possible)) == 1:
        return possible[0]
    if index.width == 1 and all(word.is_bit for word in words):
        if words[0].constant is not None:
            return ~index | words[1] if words[0].constant else index & words[1]
        if words[1].constant is not None:
            return index | words[0] if words[1].constant else ~index & words[0]
    offsets = {_split_offset(word)[1] for word in words}
    if len(offsets) == 1 and (offset := offsets.pop()):
        return choose(index, [word - offset for word in words]) + offset
    bounds = min(word.least for word in possible), max(word.greatest for word in possible)
    return index.graph.make(Op.CHOOSE, (index, *words), *bounds)


def select(condition: Word, if_true: Operand, if_false: Operand) -> Word:
    """One of two values."""
    assert condition.is_bit
    return choose(condition, [if_false, if_true])


def clamp(x: Word, least: int, greatest: int) -> Word:
    """The number of that range nearest to x."""
    return select(x < least, least, select(x > greatest, greatest, x.within(least, greatest)))


def _caller() -> tuple[str, int]:
    """The innermost line that is running outside the arithmetic of words."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_ARITHMETIC):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def _split_offset(word: Word) -> tuple[Word, int]:
    """The word as something plus a constant."""
    if word.constant is not None:
        return word.graph.word(0), word.constant
    if word.op is Op.ADD and word.operands[2].constant == 0 and word.operands[1].constant is not None:
        return word.operands[0], word.operands[1].constant
    return word, 0


def _constant_last(a: Word, b: Word) -> tuple[Word, Word]:
    """One order for the operands of a commutative operation."""
    return (a, b) if (a.op is Op.CONSTANT, a.number) <= (b.op is Op.CONSTANT, b.number) else (b, a)


def _bitwise(op: Op, a: Word, b: Word, bounds: tuple[int, int] | None = None) -> Word:
    if a.constant is not None and b.constant is not None:
        fold = {Op.AND: operator.and_, Op.OR: operator.or_, Op.XOR: operator.xor}[op]
        return a.graph.word(fold(a.constant, b.constant))
    if bounds is None:
        least = min(a.least, b.least)
        span = 1 << width_of(least, max(a.greatest, b.greatest))
        bounds = (-span // 2, span // 2 - 1) if least < 0 else (0, span - 1)
    return a.graph.make(op, (a, b), *bounds)
