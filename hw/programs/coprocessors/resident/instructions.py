"""What the coprocessor is asked to do, in terms that do not depend on its size."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from tailrace.hw.programs.ir.statements import Reduction
from tailrace.hw.programs.ir.values import FALSE, TRUE, Type, Value, symbol


class UnfitError(Exception):
    """The coprocessor cannot run this loop."""


class File(Enum):
    """Where an instruction finds an input, or leaves its result."""

    MEMORY = "element"
    """The resident arrays."""
    LEFT = "left"
    """Vector registers with a value for each outer index of a block."""
    RIGHT = "right"
    """Vector registers with a value for each inner index of a block."""
    OPERAND = "operand"
    """Vector registers that the lanes read."""
    INDEX = "index"
    """The outer index itself."""
    SCALAR = "scalar"
    """Numbers that come with the instruction."""
    ANSWER = "answer"
    """A queue of scalars for the sequencer."""
    TOTAL = "total"
    """The two operands of each reduction."""


class Register(NamedTuple):
    """One of a file."""

    file: File
    number: int = 0


MEMORY, ANSWER = Register(File.MEMORY), Register(File.ANSWER)


class Names:
    """A symbol for each register and type, so that instructions with equal arithmetic have equal units."""

    def __init__(self) -> None:
        self._symbols: dict[tuple[Register, Type], Value] = {}
        self.registers: dict[Value, Register] = {}

    def __call__(self, register: Register, type: Type) -> Value:
        if (register, type) not in self._symbols:
            new = self._symbols[register, type] = symbol(f"{register.file.value}{register.number}", type)
            self.registers[new] = register
        return self._symbols[register, type]


class Operation(Enum):
    """The lanes work on a *line*, which is part of a row or column, and the grid on a rectangular *block*."""

    MAP = "map"
    """A value for each index of a line."""
    FOLD = "fold"
    """Reductions over a line."""
    UPDATE = "update"
    """A new value for each element of a block."""
    SUM = "sum"
    """A reduction over the inner index of a block, for each outer index."""


@dataclass(frozen=True)
class Unit:
    """An operation with its arithmetic, in the symbols of `Names`.

    The `values` of a map or an update are what to write, and whether to. Those of the others are the terms of
    their `reductions`: see `reductions.terms_of`.
    """

    operation: Operation
    values: tuple[Value, ...]
    reductions: tuple[Reduction, ...] = ()


class Extent(NamedTuple):
    """The most that a resident array has. A vector is one row."""

    rows: Value
    columns: Value


Room = tuple[Extent, ...]
"""A resident array's extent, after those of all that lie before it."""


class Place(NamedTuple):
    """The first element of a line or block. The outer index runs down a column, or else along a row."""

    room: Room
    row: Value
    column: Value
    is_down: bool

    @property
    def outer(self) -> Value:
        """The coordinate that the outer index adds to."""
        return self.row if self.is_down else self.column

    @property
    def inner(self) -> Value:
        """The other one."""
        return self.column if self.is_down else self.row


class Span(NamedTuple):
    """The indices below `count`. Index i has the lane `start + i`, modulo the number of lanes."""

    start: Value = FALSE
    count: Value = TRUE  # type: ignore[assignment]


class Instruction(NamedTuple):
    """Runs a unit over the `outer` indices and, for a block, the `inner` ones.

    A `target` in memory starts where the outer span does. So does the `source` of a block, while that of a
    line may start anywhere. A vector register is read with the span with which it was written.
    """

    unit: Unit
    outer: Span
    source: Place | None
    target: Place | Register
    inner: Span = Span()
    scalars: tuple[Value, ...] = ()


class Transfer(NamedTuple):
    """Copies a whole array from device memory into its room, or back. Its rows are `stride` bytes apart."""

    room: Room
    address: Value
    stride: Value
    is_store: bool


@dataclass(frozen=True)
class Receive:
    """Waits for the oldest answer that has not been taken."""


class Capacity(NamedTuple):
    """Asks whether the coprocessor can hold all that."""

    room: Room


class Summation(NamedTuple):
    """How a fold is run: by that unit, over a span with that start. One that nothing uses has no unit."""

    start: Value = FALSE
    unit: Unit | None = None


class Work(NamedTuple):
    """An `Offload`'s. `loop` numbers the loop that it serves, and `folds` has each one of its body."""

    loop: int
    order: Instruction | Transfer | Receive | Capacity
    folds: tuple[Summation, ...] = ()
