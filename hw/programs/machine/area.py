"""What an engine takes of its part, predicted from its schedule without synthesis."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from tailrace.cores.graph.storage import Area, delay_line, memory
from tailrace.hw.fabric.area import fifo_area
from tailrace.hw.fabric.delay import LONGEST_IN_REGISTERS
from tailrace.hw.programs.device.ports import ADDRESS_BITS
from tailrace.hw.programs.ir.values import Line, Value
from tailrace.hw.programs.machine.design import Design
from tailrace.hw.programs.machine.section import MOST_HOLDING_REGISTERS
from tailrace.hw.programs.machine.steps import (
    Branch,
    Call,
    Compute,
    Pipeline,
    Read,
    Repeat,
    Step,
    Verify,
    Write,
    walk_steps,
)
from tailrace.hw.programs.schedule.modulo import TimedStage
from tailrace.hw.programs.schedule.operators import Operator

# The token's flip-flops and gates in a step, and a pipeline's control and flow control.
_STEP, _PIPELINE, _QUEUE_CONTROL = Area(luts=4, ffs=3), Area(luts=16, ffs=8), Area(luts=30, ffs=16)
_TABLE_FILL = Area(luts=300, ffs=200)


def engine_area(design: Design) -> Area:
    """All of it, without the device around it."""
    return sum(areas_by_line(design).values(), Area())


def areas_by_line(design: Design) -> dict[Line | None, Area]:
    """By the user's line. A unit is shared out among the values that it computes; queues have no line."""
    areas: dict[Line | None, Area] = defaultdict(Area)
    for line, area in _Tally(design).parts():
        areas[line] += area
    return dict(areas)


class _Tally:
    def __init__(self, design: Design) -> None:
        self._design, self._catalog, self._family = design, design.catalog, design.catalog.timing.family
        self._uses = Counter(self._catalog[value] for _, table in design.tables() for value in table.units)

    def parts(self) -> Iterator[tuple[Line | None, Area]]:
        design = self._design
        for width in design.queue_widths:
            yield None, fifo_area(design.depth, width, self._family) + _QUEUE_CONTROL + Area(ffs=2 * width)
        for load in design.shared_ports.loads:
            yield None, Area(luts=2, ffs=load.width + ADDRESS_BITS) * load.lanes
        for table in design.table_ports:
            yield None, table.area(design.memory) + self._source(2 * ADDRESS_BITS)
        if design.table_ports:
            yield None, _TABLE_FILL + Area(ffs=design.memory.line_bits)
        for store in design.shared_ports.stores:
            yield None, _QUEUE_CONTROL + Area(luts=store.width, ffs=store.width + ADDRESS_BITS)
        calls = [step for step in walk_steps(design.steps) if isinstance(step, Call)]
        for call in calls:
            coprocessor = call.invoke.coprocessor
            share = 1 / sum(other.invoke.coprocessor is coprocessor for other in calls)
            bits = sum(coprocessor.ports.registers)
            yield call.origin, (coprocessor.area + Area(ffs=bits)) * share + self._source(bits) * (share < 1)
        for step, timetable in design.tables():
            yield from ((value.origin or step.origin, self._operator(value)) for value in timetable.starts)
        for step in walk_steps(design.steps):
            yield step.origin, self._step(step)

    def _source(self, width: int) -> Area:
        """One more input of a shared multiplexer."""
        return Area(luts=width / (self._family.lut_inputs - 1) * 2)

    def _operator(self, value: Value) -> Area:
        operator: Operator = self._catalog[value]
        if not operator.is_unit:
            return operator.area
        share = self._design.units[operator] / self._uses[operator]
        inputs = sum(operand.type.width for operand in value.operands if operand.constant is None)
        return operator.area * share + self._source(inputs) * (share < 1)

    def _step(self, step: Step) -> Area:
        match step:
            case Compute():
                return Area(ffs=step.cycles + sum(value.type.width for value in step.table.starts))
            case Verify():
                return _STEP * len(step.checks)
            case Read():
                loaded = Area(ffs=sum(load.result.type.width for load in step.loads))
                return (_STEP + self._source(ADDRESS_BITS)) * len(step.loads) + loaded
            case Write():
                return _STEP + self._source(ADDRESS_BITS + step.store.array.element.width)
            case Branch():
                return _STEP + _chosen(merge.result for merge in step.merges)
            case Repeat():
                return _STEP + _chosen(carried.current for carried in step.carried)
            case Pipeline():
                return sum(
                    (self._stage(stage, step.schedule.interval) for stage in step.schedule.stages), _PIPELINE
                )
        return _STEP

    def _stage(self, timed: TimedStage, interval: int) -> Area:
        stage, total = timed.stage, Area(ffs=timed.last)
        for carried in stage.carried:
            width = carried.current.type.width
            if carried.distance > 1:
                total += memory(carried.distance, width, self._family, is_clocked=False)
            else:
                total += Area(luts=width * (carried.initial.constant is None), ffs=width)
        for access in timed.requests:
            total += self._source(ADDRESS_BITS * access.lanes + 9 * access.bytes * (access in stage.stores))
        total += self._source(sum(value.type.width for value in stage.sent))
        for value, ages in timed.ages().items():
            turns = -(-max(ages) // interval)
            if interval > 1 and turns <= MOST_HOLDING_REGISTERS:
                total += Area(ffs=turns * value.type.width)
                continue
            ends = sorted(ages)
            for before, age in zip([0, *ends], ends, strict=False):
                is_ring = age - before > LONGEST_IN_REGISTERS and value.type.width > 1
                total += (memory if is_ring else delay_line)(age - before, value.type.width, self._family)
        return total


def _chosen(symbols: Iterable[Value]) -> Area:
    bits = sum(symbol.type.width for symbol in symbols)
    return Area(luts=bits, ffs=bits)
