"""What a stream takes of its part, predicted from its timeline without synthesis."""

from collections import defaultdict
from itertools import pairwise

from tailrace.cores.graph.storage import Area, delay_line, memory, multiplexer
from tailrace.hw.fabric.delay import LONGEST_IN_REGISTERS
from tailrace.hw.fabric.elastic import SHALLOW
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.streams.catalog import columns_of
from tailrace.hw.streams.timeline import MOST_HOLDING_REGISTERS, Timeline

_CONTROL, _REGISTER_PORT = Area(luts=40, ffs=20), Area(luts=40, ffs=60)
_FOR_A_PARAMETER_BIT = Area(luts=0.7, ffs=2)


def area_of(timeline: Timeline) -> Area:
    """All of it, with its queue and its AXI4-Lite port."""
    machine, table, family = timeline.machine, timeline.table, timeline.table.catalog.timing.family
    total = _CONTROL + Area(ffs=timeline.last + sum(x.current.type.width for x in machine.registers))
    total = sum((table.catalog[x].area for x in table.starts if x not in table.units), total)
    for (operator, _), values in timeline.units.items():
        total += operator.area + Area(luts=len(values) / 2)
        for column in columns_of(operator, values):
            varying = {x for x in column if x.constant is None}
            options = len(varying) + min(len(set(column) - varying), 1 + len(column) // 32)
            total += multiplexer(options, max(x.type.width for x in column), family)
    for ram in machine.rams:
        ports = sum(x.op == "load" and x.operands[0] is ram.token for x in machine.values)
        total += memory(len(ram.initial), ram.element.width, family) * ports
        total += Area(luts=ram.element.width + 2 * len(ram.initial).bit_length()) * max(len(ram.writes), 1)
    width = 1 + sum(
        max(x.type.width for x in own) for own in zip(*(x.values for x in machine.outputs), strict=True)
    )
    depth = timeline.words_in_flight + 1
    total += memory(depth, width, family, is_clocked=depth > SHALLOW) + multiplexer(
        len(machine.outputs), width, family
    )
    if machine.parameters or machine.saturations:
        bits = sum(x.type.width for x in machine.parameters) + len(machine.saturations)
        total += _REGISTER_PORT + _FOR_A_PARAMETER_BIT * bits
    return total + _waiting(timeline)


def _waiting(timeline: Timeline) -> Area:
    """The registers and delay lines in which values wait."""
    table, total = timeline.table, Area()
    family, ages = table.catalog.timing.family, defaultdict[Value, set[int]](set)
    for value, cycle in timeline.reads():
        if (source := table.source(value)) in table.ready:
            ages[source].add(timeline.age(source, cycle))
    for value, own in ages.items():
        turns, width = -(-max(own) // timeline.interval), value.type.width
        if timeline.interval > 1 and turns <= MOST_HOLDING_REGISTERS:
            total += Area(ffs=turns * width)
            continue
        if timeline.waits_in_step(turns):
            stops = sorted({0, *(-(-age // timeline.interval) for age in own)})
            total = sum((delay_line(stop - before, width, family) for before, stop in pairwise(stops)), total)
            continue
        for before, age in pairwise(sorted({0, *own})):
            is_ring = age - before > LONGEST_IN_REGISTERS and width > 1
            total += (memory if is_ring else delay_line)(age - before, width, family)
    return total
