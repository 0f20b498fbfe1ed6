"""What the compiler asks of a coprocessor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from amaranth.lib import wiring

from tailrace.cores.graph.storage import Area
from tailrace.hw.programs.device.ports import EnginePorts
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.statements import Block, Statement
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.target import Target


class Coprocessor(Protocol):
    """Hardware of one size, for all the calls of one kind. One thing runs at a time, between fences."""

    @property
    def name(self) -> str:
        """For its module."""

    @property
    def area(self) -> Area:
        """As predicted, without the memory system's side of its ports."""

    @property
    def ports(self) -> EnginePorts:
        """Of its component. There is a register for each of a call's `arguments`."""

    def arguments(self, call: Offload) -> Sequence[Value]:
        """What the sequencer computes for the call. Each is cut, or extended, to its register's width."""

    def cycles(self, call: Offload, estimates: Estimates) -> float:
        """From `start` to `done`, as predicted."""

    def ordered(self, call: Offload) -> Block:
        """Statements that give the hardware's bits in the model."""

    def component(self) -> wiring.Component:
        """A new one. It gets no reset between calls, and its `status` and `region` are not read.

        It is `done` once it has requested its last store, and taken the response to each load. A call's
        results are then side by side in `results`. A call that is on chip and has none may be `done` as soon
        as it is queued.
        """


class Kind(Protocol):
    """An `Offload`'s `kind`."""

    def options(self, calls: Sequence[Offload], target: Target, limit: Area) -> Sequence[Coprocessor]:
        """Those worth choosing from, smallest first. They should be cheap to make: only one gets built."""


@dataclass(frozen=True, eq=False)
class Original:
    """Holds a call where rewriting does not reach it."""

    call: Offload


@dataclass(frozen=True, eq=False)
class Invoke(Statement):
    """An `Offload` as the sequencer takes it."""

    coprocessor: Coprocessor
    original: Original
    arguments: tuple[Value, ...]
    results: tuple[Value, ...]
