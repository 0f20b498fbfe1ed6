"""Tie a routine to the device: its inputs become registers, and its arrays and outputs get places in memory.

Memory has 32-bit byte addresses. It holds the status word, the header with the outputs, the input
arrays, and the heap, in that order.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from tailrace.hw.programs.device.ports import Status
from tailrace.hw.programs.heap import ALIGNMENT, Demand, place_arrays
from tailrace.hw.programs.ir.rewrite import substituted, walk, with_blocks
from tailrace.hw.programs.ir.statements import Allocate, Array, Block, Check, Load, Routine, Statement, Store
from tailrace.hw.programs.ir.values import ADDRESS, INT64, Line, Value, as_value, symbol, within
from tailrace.hw.programs.ir.verify import input_symbols
from tailrace.hw.programs.split.partition import Partition

HEADER = ALIGNMENT
"""The address of the first output."""


class Failure(NamedTuple):
    """What the host raises for a `Check`, and for all copies of it."""

    exception: type[Exception]
    message: str
    origin: Line | None

    @classmethod
    def of(cls, check: Check) -> Self:
        """Of that statement."""
        return cls(check.exception, check.message, check.origin)


@dataclass(frozen=True, eq=False)
class Linked:
    """A routine as the device runs it.

    `body` has no `Allocate`, and its only free symbols are `registers`, whose last two are the heap's start
    and end. An array's `memory` is any integer value, and a later array may lie in the room of an earlier
    one. The body ends with the stores of `header`, which has the place of each scalar output, and of each
    number in an output array's layout that the registers do not decide.
    """

    name: str
    inputs: tuple[Value | Array, ...]
    registers: tuple[Value, ...]
    body: Block
    outputs: tuple[Value | Array, ...]
    header: dict[Value, Array]
    checks: tuple[Failure, ...]
    demand: Demand
    example: dict[Value, int]
    partition: Partition | None

    @property
    def results(self) -> tuple[Value | Array, ...]:
        """The outputs, without those that only serve to gather them."""
        return self.outputs[: len(self.outputs) - len(self.partition.gathered if self.partition else ())]

    @cached_property
    def loads_temporaries(self) -> bool:
        """Whether it reads anything from the heap."""
        arguments = {x.memory for x in self.inputs if isinstance(x, Array)}
        return any(isinstance(x, Load) and x.array.memory not in arguments for x in walk(self.body))

    @property
    def header_end(self) -> int:
        """The first address after the header."""
        return HEADER + sum(place.element_bytes for place in self.header.values())

    def code(self, check: Check) -> int:
        """The status of a run that this check has stopped."""
        return Status.FAILED + self.checks.index(Failure.of(check))


def link(routine: Routine) -> Linked:
    """The routine on the device."""
    heap = symbol("heap_start", ADDRESS), symbol("heap_end", ADDRESS)
    registers = (*input_symbols(routine), *heap)
    if routine.partition:
        routine = replace(routine, body=tuple(_allocating_alike(routine.body, routine.partition.all_rows)))
    placed, demand = place_arrays(routine, *heap)
    stores = _header(placed.outputs, set(registers))
    checks = (Failure.of(statement) for statement in walk(placed.body) if isinstance(statement, Check))
    return Linked(
        name=routine.name,
        inputs=routine.inputs,
        registers=registers,
        body=(*placed.body, *stores.values()),
        outputs=placed.outputs,
        header={value: store.array for value, store in stores.items()},
        checks=tuple(dict.fromkeys(checks)),
        demand=demand,
        example=routine.example,
        partition=routine.partition,
    )


def _allocating_alike(block: Block, all_rows: dict[Value, Value]) -> Iterator[Statement]:
    """A temporary for a device's own rows gets room for all, so that every device has the same addresses."""
    for statement in block:
        if isinstance(statement, Allocate):
            yield substituted(statement, all_rows)
        else:
            yield with_blocks(statement, lambda inner: _allocating_alike(inner, all_rows))


def _header(outputs: tuple[Value | Array, ...], registers: set[Value]) -> dict[Value, Store]:
    """A store for each value that the host cannot know. The widest come first, so that all are aligned."""
    stored: dict[Value, Value] = {}
    for output in outputs:
        if isinstance(output, Array):
            layout = (output.memory, output.offset, *output.shape, *output.strides)
            stored |= {x: stored.get(x, within(x, INT64)) for x in layout if not x.symbols <= registers}
        elif output.constant is None:
            stored[output] = output
    places = {value: Array(as_value(HEADER), kept.type, (), ()) for value, kept in stored.items()}
    stores, used = {}, 0
    for value, place in sorted(places.items(), key=lambda item: -item[1].element_bytes):
        stores[value] = Store(place._replace(offset=as_value(used // place.element_bytes)), (), stored[value])
        used += place.element_bytes
    return stores
