"""The statements of generators. Only a stream has them, and `streams.turns` leaves none behind."""

from dataclasses import dataclass, field

from tailrace.hw.programs.ir.statements import Block, Statement
from tailrace.hw.programs.ir.values import Value


@dataclass(frozen=True, eq=False)
class Open(Statement):
    """Defines `channel` as a new generator, whose body runs only while another waits in a `Receive`."""

    channel: Value
    body: Block


@dataclass(frozen=True, eq=False)
class Receive(Statement):
    """Defines `results` as the next item of a generator, or of a pass over an argument, and `found` as
    whether there was one."""

    channel: Value
    found: Value
    results: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Emit(Statement):
    """A `yield`. Its `values` are filled in once all yields of the generator are known, and have one type."""

    values: list[Value] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class End(Statement):
    """The generator that holds it has no more items."""


@dataclass(frozen=True, eq=False)
class Assign(Statement):
    """Defines `result` as the number that the user's variable of that name has once it is given `value`."""

    result: Value
    value: Value
    name: str


@dataclass(frozen=True, eq=False)
class Name(Statement):
    """The array at `memory` now belongs to a variable with a format, to which its elements round.

    Without a name, something has a copy of it where Python would have the array itself, so it must not
    change.
    """

    memory: Value
    name: str | None
