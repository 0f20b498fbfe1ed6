"""All that is decided about the hardware of one size, before any of it is built."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

from tailrace.cores.graph.timing import Timing
from tailrace.hw.programs.coprocessors.stencils.counters import GridLimits
from tailrace.hw.programs.coprocessors.stencils.form import Stencil
from tailrace.hw.programs.coprocessors.stencils.formulas import Formula, Registers
from tailrace.hw.programs.coprocessors.stencils.step import StepPlan, step_settings
from tailrace.hw.programs.coprocessors.stencils.tables import entry_port
from tailrace.hw.programs.coprocessors.stencils.tiling import BLOCK_DEPTH, Position, Size, Tiling
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import EnginePorts, LoadPort, StorePort
from tailrace.hw.programs.ir.statements import Array
from tailrace.hw.programs.ir.values import FALSE
from tailrace.hw.programs.passes.facts import conjunction

LEAD = 256
"""A pass starts once the last has stored so many words. Then it needs a fence no more often than that."""
_RESULT_SLACK = 32
"""Cycles that a credit is away, beside those in the chain."""

T = TypeVar("T")


class StencilPlan:
    """`reading` and `writing` turn the `position` of a word into addresses and masks.

    All `steps` of the chain have the words and the settings of the first, which is `step`. The chain has
    `crossings` registers between dies along its length, and as many on the way back.
    """

    def __init__(
        self,
        steps: Sequence[StepPlan],
        crossings: int,
        tiling: Tiling,
        registers: Registers,
        timing: Timing,
        memory: MemoryPlan,
    ) -> None:
        self.steps, self.crossings, step = steps, crossings, steps[0]
        self.step, self.tiling, self.memory, self.family = step, tiling, memory, timing.family
        self.stencil, self.position = stencil, position = step.stencil, Position(tiling)
        self.registers = registers = Registers(registers.steady, registers.symbols)
        self.step_settings = step_settings(step, tiling, registers)
        self.limits, self.is_in_order = GridLimits(tiling, position, registers), registers(tiling.is_in_order)

        loads = [position.load(source) for source in stencil.sources]
        loads += [
            (position.table_address(address), position.is_active) for address in stencil.tables.values()
        ]
        masks = [mask for field in stencil.generated for mask in position.generated(field)]
        addresses, enables = zip(*loads, strict=True)
        self.reading = Formula([*addresses, *enables, position.is_active, *masks], registers, timing)
        places = []
        for address, kept in map(position.store, stencil.states):
            places += [address, ~conjunction(~each for each in kept), *kept]
        self.writing = Formula(places, registers, timing)

    @cached_property
    def ports(self) -> EnginePorts:
        """A load port for each source, each table and each loadable one, and a store port for each state."""
        widths = tuple(symbol.type.width for symbol in self.registers.symbols.values())
        return memory_ports(self.stencil, self.tiling.size, self.memory, widths)

    @property
    def store_latency(self) -> int:
        """Cycles from the writer's count to its request. The queue of results takes two to read."""
        return max(self.writing.latency, 2)

    @property
    def result_depth(self) -> int:
        """Of the queue behind the chain."""
        return result_depth(self.steps, self.crossings)

    def split_reading(self, results: Sequence[T]) -> tuple[Sequence[T], Sequence[T], Sequence[T]]:
        """Each load port's address, each one's enable, and what goes into the chain."""
        count = len(self.stencil.sources) + len(self.stencil.tables)
        return results[:count], results[count : 2 * count], results[2 * count :]


def chain_latency(steps: Sequence[StepPlan], crossings: int) -> int:
    """Cycles from a word that enters the chain to the one that it pushes out."""
    return sum(step.latency for step in steps) + 2 * crossings


def result_depth(steps: Sequence[StepPlan], crossings: int) -> int:
    """Room for all the words that are on their way through the chain, since it cannot stall."""
    return max(1 << (chain_latency(steps, crossings) + _RESULT_SLACK).bit_length(), BLOCK_DEPTH)


def memory_ports(
    stencil: Stencil, size: Size, memory: MemoryPlan, registers: tuple[int, ...] = ()
) -> EnginePorts:
    """Each is as wide as a word of its field, and takes the address of any element."""

    def bits(array: Array, lanes: int) -> int:
        return 8 << (array.element_bytes * lanes - 1).bit_length()

    loads = []
    for field, array, _ in stencil.sources:
        lanes = 1 if field.is_uniform else size.lanes
        loads.append(
            LoadPort(bits(array, lanes), array.element_bytes, memory.depth, True, straddles=lanes > 1)
        )
    for field in stencil.tables:
        table = Array(FALSE, field.type, (), ())
        loads.append(LoadPort(bits(table, 1), table.element_bytes, min(size.chain, memory.depth), False))
    loads += (entry_port(table, memory.depth) for table in stencil.loadable_tables.values())
    stores = tuple(
        StorePort(bits(array, size.lanes), memory.depth, array.element_bytes if size.lanes > 1 else None)
        for _, array, _ in (state.source for state in stencil.states)
    )
    return EnginePorts(loads=tuple(loads), stores=stores, registers=registers)
