"""List scheduling: each value as early as its operands and a free unit allow."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tailrace.hw.programs.ir.values import Value, postorder
from tailrace.hw.programs.schedule.operators import WIRING, Catalog, Operator, is_wiring, wired_from

# The share of a cycle that is left for the multiplexer before a unit or a memory port.
MULTIPLEXER_SHARE = 0.6


class Time(NamedTuple):
    """A cycle, and nanoseconds into it."""

    cycle: int = 0
    delay: float = 0.0


class Reservations:
    """Which units are taken when. With an `interval`, cycles that are equal modulo it compete.

    There is one unit of each kind unless `limits` says otherwise. With no limits at all there are plenty.
    """

    def __init__(self, interval: int | None, limits: Mapping[Operator, int] | None) -> None:
        self._interval, self._limits = interval, limits
        self._taken: Counter[tuple[Operator, int]] = Counter()

    def take(self, operator: Operator, cycle: int) -> tuple[int, int]:
        """The first cycle from that one in which a unit of this kind is free, and the unit's number."""
        while True:
            slot = operator, cycle % self._interval if self._interval else cycle
            if self._limits is None or self._taken[slot] < self._limits.get(operator, 1):
                self._taken[slot] += 1
                return cycle, self._taken[slot] - 1
            cycle += 1


class Timetable:
    """When values are computed. One that is not in it, and is no wiring, stands still in a register.

    `starts` has the cycle in which each placed value reads its operands, and `units` the unit that does.
    `ready` has when it is there; enter values that come from outside there before placing their users.
    """

    def __init__(self, catalog: Catalog, reservations: Reservations) -> None:
        self.catalog, self._reservations = catalog, reservations
        self.ready: dict[Value, Time] = {}
        self.starts: dict[Value, int] = {}
        self.units: dict[Value, int] = {}
        self.bypassed: set[Value] = set()  # variables that take another's value straight to the next turn

    def source(self, value: Value) -> Value:
        """What the value is wired from, or else itself."""
        while value not in self.ready and is_wiring(value):
            value = wired_from(value)
        return value

    def earliest(self, values: Iterable[Value], delay: float) -> Time:
        """The first time at which all of them are there, with that much of the cycle left."""
        time = max((self.ready.get(self.source(value), Time()) for value in values), default=Time())
        return (
            Time(time.cycle + 1) if time.delay and time.delay + delay > self.catalog.timing.budget else time
        )

    def multiplexed(self, values: Iterable[Value]) -> int:
        """The first cycle in which they can go into something that others share."""
        return self.earliest(values, MULTIPLEXER_SHARE * self.catalog.timing.budget).cycle

    def place(self, values: Iterable[Value]) -> None:
        """Schedules values, which come after their operands."""
        for value in values:
            if (operator := self.catalog[value]) is WIRING:
                continue
            if operator.is_unit:
                start, self.units[value] = self._reservations.take(operator, self.multiplexed(value.operands))
                ready = Time(start + operator.cycles)
            elif operator.cycles:
                start = self.earliest(value.operands, self.catalog.timing.budget).cycle
                ready = Time(start + operator.cycles, operator.delay)
            else:
                start, delay = self.earliest(value.operands, operator.delay)
                ready = Time(start, delay + operator.delay)
            self.starts[value], self.ready[value] = start, ready


def latency(catalog: Catalog, sources: Iterable[Value], results: Iterable[Value]) -> int:
    """Cycles from symbols to values that depend on them, with a multiplexer before and after."""
    table, sources, results = Timetable(catalog, Reservations(None, None)), set(sources), list(results)
    table.ready = dict.fromkeys(sources, Time(0, 3 * catalog.lut))
    table.place(x for x in postorder(results, sources) if not sources.isdisjoint(x.symbols))
    return table.earliest(results, catalog.lut).cycle
