"""A scheduled machine: the cycle of each of a turn's effects, and where each value waits until it is read."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from tailrace.hw.fabric.elastic import QUEUE_LATENCY
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.schedule.modulo import LoopSchedule
from tailrace.hw.programs.schedule.operators import Operator
from tailrace.hw.programs.schedule.timetable import Timetable
from tailrace.hw.streams.machine import Machine

MOST_HOLDING_REGISTERS = 4
"""A value that must outlast more turns goes down a delay line, and not from register to register."""
LONGEST_IN_STEP = 96
"""Turns. A longer delay line is a RAM."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """Cycle 0 of a turn is the one in which it takes its input. Its words wait `delay` cycles on purpose."""

    machine: Machine
    schedule: LoopSchedule
    delay: int = 0

    @property
    def interval(self) -> int:
        """Cycles between the starts of turns. One that is late waits for the next such cycle."""
        return self.schedule.interval

    @property
    def table(self) -> Timetable:
        """When each value is computed."""
        return self.schedule.stages[0].table

    @property
    def writes(self) -> dict[Value, int]:
        """The cycle in which each register is written."""
        return self.schedule.stages[0].writes

    @cached_property
    def first_output(self) -> int:
        """The cycle of the first word. The others follow, one a cycle."""
        outputs = enumerate(self.machine.outputs)
        return self.delay + max(self.ready([x.when, x.is_last, *x.values]) - at for at, x in outputs)

    @property
    def latency(self) -> int:
        """Cycles from an input to the first word that it can give."""
        return self.first_output + QUEUE_LATENCY

    @cached_property
    def last(self) -> int:
        """The last cycle in which anything happens."""
        flags = (self.ready([x.when]) for x in self.machine.saturations)
        return max(self.first_output + len(self.machine.outputs) - 1, self.schedule.stages[0].last, *flags)

    @property
    def words_in_flight(self) -> int:
        """The most that the turns which have started may still give."""
        count = len(self.machine.outputs)
        return count * ((self.first_output + count - 1) // self.interval + 1)

    @cached_property
    def units(self) -> dict[tuple[Operator, int], list[Value]]:
        """The values of each unit, by its kind and number, in the order of their cycles."""
        units = defaultdict(list)
        for value in sorted(self.table.units, key=self.table.starts.__getitem__):
            units[self.table.catalog[value], self.table.units[value]].append(value)
        return dict(units)

    def ready(self, values: list[Value]) -> int:
        """The first cycle in which they can all go into a register or a queue."""
        return self.table.earliest(values, 2 * self.table.catalog.lut).cycle

    def age(self, source: Value, cycle: int) -> int:
        """How long a computed value or a register's has had to be kept by then. A steady one only once."""
        age = max(cycle - self.writes.get(source, self.table.ready[source].cycle), 0)
        return min(age, 1) if source.symbols <= self._steady else age

    def waits_in_step(self, turns: int) -> bool:
        """Whether that wait is in a line that shifts once an interval. With units, turns keep in step."""
        return bool(self.units) and MOST_HOLDING_REGISTERS < turns <= LONGEST_IN_STEP

    @cached_property
    def _steady(self) -> frozenset[Value]:
        return frozenset(self.machine.parameters)

    def reads(self) -> Iterator[tuple[Value, int]]:
        """Each value that is read, with that cycle, but for the steps of banks and stores."""
        machine = self.machine
        for value, start in self.table.starts.items():
            yield from ((operand, start + (value.op == "bank")) for operand in value.operands)
        yield from ((x.next, self.writes[x.current]) for x in machine.registers)
        for at, output in enumerate(machine.outputs):
            yield from ((x, self.first_output + at) for x in (output.when, output.is_last, *output.values))
