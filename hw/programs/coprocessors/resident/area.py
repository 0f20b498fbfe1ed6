"""What the coprocessor takes of its part, predicted without synthesis."""

from dataclasses import replace

from tailrace.cores.graph.storage import Area, delay_line, memory, multiplexer
from tailrace.hw.fabric.area import queue
from tailrace.hw.programs.coprocessors.products.formulas import width_of
from tailrace.hw.programs.coprocessors.resident.core import QUEUE_DEPTH
from tailrace.hw.programs.coprocessors.resident.instructions import ANSWER, MEMORY, Operation, Unit
from tailrace.hw.programs.coprocessors.resident.issue import KEY_BITS, STAMP_BITS, instruction_layout
from tailrace.hw.programs.coprocessors.resident.plan import TRACKED, Plan
from tailrace.hw.programs.device.shifters import shifter_cycles

ARITHMETIC_SHARE = 0.9
"""Of a formula's predicted LUTs. Yosys maps cells, dividers and reducers to 82 to 89 % of those."""


def memory_area(plan: Plan) -> Area:
    """Of the resident arrays alone."""
    return memory(plan.depth, plan.side * plan.units.element.width, plan.units.timing.family) * plan.side


def core_area(plan: Plan) -> Area:
    """Without its transfers' counters."""
    arithmetic = sum((_unit(plan, unit) for unit in plan.units.all), Area())
    if plan.units.of(Operation.UPDATE):
        cell = plan.units.cell
        arithmetic += (cell.area + Area(ffs=width_of(cell.inputs))) * plan.side**2
    arithmetic = replace(arithmetic, luts=ARITHMETIC_SHARE * arithmetic.luts)
    return arithmetic + memory_area(plan) + _control(plan) + _lines(plan) + _targets(plan)


def _control(plan: Plan) -> Area:
    family, bits = plan.units.timing.family, instruction_layout(plan).size
    total = queue(QUEUE_DEPTH, bits, family) + Area(luts=3 * bits + 12 * plan.side, ffs=3 * bits)
    for file in {x.file for x in plan.units.written}.intersection(TRACKED):
        total += memory(1 << KEY_BITS[file], STAMP_BITS, family, is_clocked=False)
        total += Area(luts=5 * STAMP_BITS + plan.longest, ffs=3 * STAMP_BITS + plan.longest)
    followed = plan.address_bits + 2 * plan.side + 8
    return (
        total
        + delay_line(plan.line_stage, bits, family)
        + delay_line(4, followed, family) * len(plan.units.all)
    )


def _lines(plan: Plan) -> Area:
    """From the tile to the lanes, and from the write buses to the memory."""
    family, line = plan.units.timing.family, plan.side * plan.units.element.width
    total = multiplexer(2 * plan.side // plan.group, line, family) * plan.group + multiplexer(
        plan.group, line, family
    )
    total += (multiplexer(4, line, family) + Area(ffs=line)) * (1 + shifter_cycles(plan.side_bits))
    return total + Area(luts=line, ffs=2 * line) * (plan.side + plan.group)


def _targets(plan: Plan) -> Area:
    units, total = plan.units, Area()
    for target in units.written:
        width = units.widths[target] * (1 if target == ANSWER else plan.side)
        writers = sum(target in own for own in units.targets.values())
        total += Area(luts=width * (writers // 2), ffs=width)
        if target not in (MEMORY, ANSWER):
            total += memory(plan.entries, width, units.timing.family) + Area(ffs=2 * width)
    return total


def _unit(plan: Plan, unit: Unit) -> Area:
    if unit.operation is Operation.UPDATE:
        return Area()
    if unit.operation is Operation.MAP:
        return lane.area * plan.side if (lane := plan.units.lane(unit)) else Area()
    _, across, combine, join, _, ways = plan.reducer(unit)
    width, family = sum(join.widths), plan.units.timing.family
    total = across.area + combine.area + join.area + multiplexer(ways + 1, width, family)
    total += Area(luts=30, ffs=width_of(across.inputs) + (ways + 1) * width)
    if unit.operation is Operation.FOLD:
        return total
    turns = len(plan.units.directions[unit]) > 1
    return (total + Area(luts=turns * plan.side * plan.units.element.width)) * plan.side
