"""The coprocessor as the compiler sees it, and the sizes that the budget is offered."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from amaranth.lib import wiring
from amaranth.utils import ceil_log2

from tailrace.cores.graph.storage import Area
from tailrace.hw.programs.coprocessors.resident.area import core_area, memory_area
from tailrace.hw.programs.coprocessors.resident.core import Core
from tailrace.hw.programs.coprocessors.resident.cycles import instruction_cycles, transfer_cycles
from tailrace.hw.programs.coprocessors.resident.encoding import (
    Encoder,
    Fields,
    TransferFields,
    field_widths,
    scalar_widths,
    transfer_widths,
)
from tailrace.hw.programs.coprocessors.resident.instructions import (
    ANSWER,
    Capacity,
    Instruction,
    Names,
    Receive,
    Transfer,
)
from tailrace.hw.programs.coprocessors.resident.plan import Plan, Units
from tailrace.hw.programs.coprocessors.resident.reductions import in_order
from tailrace.hw.programs.coprocessors.resident.transfers import Transfers
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import EnginePorts
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.statements import Block
from tailrace.hw.programs.ir.values import FALSE, TRUE, Integer, Type, Value
from tailrace.hw.programs.loops.estimates import GROWTH, Estimates
from tailrace.hw.programs.passes.scopes import let
from tailrace.hw.programs.target import Target

SIDES = (2, 4, 8, 16)
"""Of a tile. With a larger one, a factorization would mostly wait for its pivots."""
MEMORY_SHARE = 0.8
"""Of the budget's block RAM or UltraRAM. The rest is for the cache, its ports and the registers."""
LEAST_DEPTH = 512
RETURN_CYCLES = 2
"""That a forecast adds to those of a call."""


@dataclass(frozen=True, eq=False)
class ResidentKind:
    """All loops whose arrays have that `element` share one coprocessor."""

    element: Type
    names: Names

    def options(
        self, calls: Sequence[Offload], target: Target, limit: Area
    ) -> Sequence["ResidentCoprocessor"]:
        """One for each side of a tile at which the example's arrays fit."""
        instructions = [call.work.order for call in calls if isinstance(call.work.order, Instruction)]
        units = Units(instructions, self.element, self.names, target.catalog.timing)
        rounds = any(not isinstance(r.left.type, Integer) for unit in units.all for r in unit.reductions)
        if target.reproducible and rounds:
            return []
        found = []
        for side in SIDES:
            plan = _largest(units, side, calls, target.estimates, limit)
            if plan and side * units.element_bytes <= target.memory.line_bytes:
                found.append(ResidentCoprocessor(calls, plan, target.memory))
                if found[-1].area.luts > limit.luts / 2:
                    break
        return found


def _largest(
    units: Units, side: int, calls: Sequence[Offload], estimates: Estimates, limit: Area
) -> Plan | None:
    """With as much memory as the budget can spare, or as is of use."""
    rooms = [call.work.order.room for call in calls if isinstance(call.work.order, Capacity)]
    shapes = [[[estimates.count(length) for length in extent] for extent in room] for room in rooms]

    def depth(growth: int) -> int:
        def across(length: int) -> int:
            return -(-length * (growth if length > side else 1) // side)

        tiles = max(sum(across(rows) * (across(columns) | 1) for rows, columns in own) for own in shapes)
        return max(1 << ceil_log2(tiles), LEAST_DEPTH)

    longest = max(length for own in shapes for shape in own for length in shape)
    plan = Plan(
        units=units, side=side, depth=depth(GROWTH), length=1 << ceil_log2(GROWTH * max(longest, side) + side)
    )
    while plan.depth >= depth(1):
        if memory_area(plan).fits(limit * MEMORY_SHARE):
            return plan
        plan = replace(plan, depth=plan.depth // 2)
    return None


class ResidentCoprocessor:
    """Does the `calls`."""

    name = "resident"

    def __init__(self, calls: Sequence[Offload], plan: Plan, memory: MemoryPlan) -> None:
        self._calls, self.plan, self._memory = calls, plan, memory
        self._encoder, self._transfers = Encoder(plan), Transfers(plan, memory)
        self._fields = functools.cache(self._encoder.instruction)
        self._turn = functools.lru_cache(maxsize=8)(self._turn_cycles)

    @functools.cached_property
    def area(self) -> Area:
        """As predicted, without the memory system's side of its ports."""
        return core_area(self.plan) + self._transfers.walker.area

    @functools.cached_property
    def ports(self) -> EnginePorts:
        """Of its component."""
        plan = self.plan
        return EnginePorts(
            loads=self._transfers.loads,
            stores=self._transfers.stores,
            registers=(*transfer_widths(plan), *field_widths(plan), *scalar_widths(plan)),
            results=plan.units.widths.get(ANSWER, 0),
            queues=True,
        )

    def arguments(self, call: Offload) -> Sequence[Value]:
        """What the sequencer computes for the call."""
        if isinstance(order := call.work.order, Transfer):
            own = [*self._encoder.transfer(order)]
        elif isinstance(order, Receive):
            own = [TRUE]
        else:
            own = [*[FALSE] * len(TransferFields._fields), *self._fields(order), *order.scalars]
        return own + [FALSE] * (len(self.ports.registers) - len(own))

    def cycles(self, call: Offload, estimates: Estimates) -> float:
        """That it adds to the run. The sequencer seldom waits for the call itself, but for a later one."""
        if isinstance(order := call.work.order, Capacity):
            return 0
        if isinstance(order, Transfer):
            rows, columns = map(estimates.count, order.room[-1])
            return transfer_cycles(self.plan, self._memory, rows, columns, is_store=order.is_store)
        return self._turn(call.work.loop, estimates)[call] - RETURN_CYCLES

    def _turn_cycles(self, loop: int, estimates: Estimates) -> dict[Offload, int]:
        """Of each instruction of a loop. An index that data decides is taken as zero."""
        calls = [x for x in self._calls if x.work.loop == loop and x.is_on_chip]
        unknown = Fields(*[0] * len(Fields._fields))._replace(outer_more=-1, inner_more=-1)

        def numbers(call: Offload) -> Fields[int] | None:
            if isinstance(call.work.order, Receive):
                return None
            known = map(estimates.number, self._fields(call.work.order))
            return Fields(*(y if x is None else x for x, y in zip(known, unknown, strict=True)))

        return dict(zip(calls, instruction_cycles(self.plan, list(map(numbers, calls))), strict=True))

    def ordered(self, call: Offload) -> Block:
        """Statements that give the hardware's bits in the model."""
        if isinstance(call.work.order, Capacity):
            return (let(call.results[0], self._encoder.fits(call.work.order.room)),)
        orders = ((start, self.plan.reducer(unit).ways if unit else 1) for start, unit in call.work.folds)
        return tuple(in_order(call.body, orders, self.plan.side))

    def component(self) -> wiring.Component:
        """A new one."""
        return Core(self.plan, self._transfers, self.ports)
