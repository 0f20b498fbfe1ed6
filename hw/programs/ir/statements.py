"""Statements: structured control flow, and reads and writes of arrays in device memory.

The form is static single assignment. Each symbol is defined by one input or one statement, and is known from
there to the end of the block that holds that statement. So a copy of a statement needs new symbols, which
`rewrite.copied` gives it.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from tailrace.hw.programs.ir.values import FALSE, TRUE, Line, Type, Value

if TYPE_CHECKING:
    from tailrace.hw.programs.split.partition import Partition


class Array(NamedTuple):
    """Where elements lie: element i is `offset + Σ i × strides` elements from the byte address `memory`.

    `memory` is a symbol: an input's, an `Allocate`'s, or one that control flow chooses among those. Slices
    and transposes keep their base's `Array` and change the indices, so that accesses compare axis by axis.
    Different indices within `shape` are different elements.
    """

    memory: Value
    element: Type
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]
    offset: Value = FALSE

    @classmethod
    def contiguous(cls, memory: Value, element: Type, shape: tuple[Value, ...]) -> Array:
        """In row-major order, with no gaps."""
        strides = [TRUE]
        for length in reversed(shape[1:]):
            strides.append(strides[-1] * length)
        return cls(memory, element, shape, tuple(reversed(strides))[: len(shape)])

    @property
    def element_bytes(self) -> int:
        """The least power of two that holds an element."""
        return 1 << ((self.element.width - 1) // 8).bit_length()


@dataclass(frozen=True, eq=False, kw_only=True)
class Statement:
    """`origin` is the user's line that it serves."""

    origin: Line | None = None


Block: TypeAlias = tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Allocate(Statement):
    """Defines `array.memory` as new room for a contiguous array, which holds junk until it is written.

    The room lasts for as long as any symbol may still hold that address.
    """

    array: Array


@dataclass(frozen=True, eq=False)
class Load(Statement):
    """Defines `result` as an element. Unless `when` holds, memory is not touched and the result is junk.

    Where `when` holds, the indices lie within the shape: a `Check` before it sees to that.
    """

    result: Value
    array: Array
    indices: tuple[Value, ...]
    when: Value = TRUE


@dataclass(frozen=True, eq=False)
class Gather(Load):
    """A load of a pipeline that makes one request with the others there of the same `batch`."""

    batch: int = field(kw_only=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class TableLoad(Load):
    """A load through a table port that keeps at least so many `words`; see `device.tables`."""

    words: int
    begins_row: Value


@dataclass(frozen=True, eq=False)
class Store(Statement):
    """Writes an element, if `when` holds. An integer lies within the element's range."""

    array: Array
    indices: tuple[Value, ...]
    value: Value
    when: Value = TRUE


@dataclass(frozen=True, eq=False)
class Check(Statement):
    """Unless the condition holds, the run stops, and the host raises that exception with the line."""

    condition: Value
    exception: type[Exception]
    message: str


class Merge(NamedTuple):
    """Defines `result`, after an `If`, as a value from the end of the branch that ran."""

    result: Value
    if_true: Value
    if_false: Value


@dataclass(frozen=True, eq=False)
class If(Statement):
    """Runs one of two blocks."""

    condition: Value
    then: Block
    otherwise: Block = ()
    merges: tuple[Merge, ...] = ()


class Carried(NamedTuple):
    """A variable of a loop. The name of its `current` symbol is the user's name for it.

    In a turn, `current` is what `next` was at the end of the turn `distance` turns before, or else `initial`.
    After the loop, `final` is the last turn's `next`, or `initial` if there was no turn. The type of
    `current` and `final` holds `initial` and `next`.
    """

    current: Value
    initial: Value
    next: Value
    final: Value
    distance: int = 1


@dataclass(frozen=True, eq=False)
class Loop(Statement):
    """Runs the body in order, with `index` from 0: `count` times, or without end if that is None.

    `count` is not negative. The loop also ends after a turn at whose end `stop` holds.

    `overlaps` is a promise that lets hardware start a turn before the last has ended: in one run of the loop,
    nothing is loaded after it was stored, and no two different `Store` statements write the same element.

    `row_starts` is a promise that lets devices share the turns: those from element r of that array up to
    element r + 1 store only to row r, and what they store depends on no other turn.
    """

    index: Value
    count: Value | None
    body: Block
    carried: tuple[Carried, ...] = ()
    stop: Value = FALSE
    overlaps: bool = False
    row_starts: Array | None = field(default=None, kw_only=True)


class Axis(NamedTuple):
    """Defines `index` as each number below `count`, which is not negative and depends on no other axis."""

    index: Value  # type: ignore[assignment]
    count: Value  # type: ignore[assignment]


@dataclass(frozen=True, eq=False)
class Nest(Statement):
    """Runs the body at every point of one or more axes, in any order.

    No point touches an element that another writes, and the promise of `Loop.overlaps` holds.
    """

    axes: tuple[Axis, ...]
    body: Block


class Reduction(NamedTuple):
    """Defines `result` as all the values of `term` put together.

    `combined` says how, in terms of the symbols `left` and `right`: this reduction's, and those of others in
    the same `Fold`. It is associative and commutative but for rounding, and `identity` changes nothing.
    `left`, `right` and `result` have one type, which holds the rest.
    """

    result: Value
    term: Value
    identity: Value
    left: Value
    right: Value
    combined: Value


@dataclass(frozen=True, eq=False)
class Fold(Statement):
    """Reductions over every point of one or more axes. The body keeps the promises of a `Nest`'s.

    `ways` is a power of two, and fixes the order. So many partial results start as the identity. For each
    point, in row-major order, the first of them is `left` and the term is `right`, and their combination goes
    to the end of the row of partial results. At last, neighbours in that row are combined in a balanced tree.
    """

    axes: tuple[Axis, ...]
    body: Block
    reductions: tuple[Reduction, ...]
    ways: int = 1


@dataclass(frozen=True, eq=False)
class Routine:
    """A whole program.

    An input is a symbol, or a contiguous array that shares no memory with another. Each length in its shape
    is a constant or a symbol, and arrays may share such a symbol. Outputs are values and arrays from the end
    of the body; an input array that is written is among them. `example` has the integers among the inputs,
    lengths included, as they were in the example call; it may steer speed, but never results. `given` has
    truth values about the inputs, which the host has checked. If it is split over devices, its `partition`
    accounts for the last inputs and outputs.
    """

    name: str
    inputs: tuple[Value | Array, ...]
    body: Block
    outputs: tuple[Value | Array, ...]
    example: dict[Value, int]
    given: tuple[Value, ...] = ()
    partition: Partition | None = None
