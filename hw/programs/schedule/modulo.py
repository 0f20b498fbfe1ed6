"""Modulo scheduling: the least interval between a loop's turns that its recurrences and its units allow.

A loop's variable is read in one cycle of a turn and written in a later one, which must come before the turn
that reads it. Where it does not, the read moves later and all is placed again; if that does not settle, the
interval is too short (Rau, "Iterative Modulo Scheduling").
"""

from collections import Counter
from dataclasses import dataclass

from tailrace.hw.programs.ir.statements import Carried
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.schedule.operators import Catalog, Operator
from tailrace.hw.programs.schedule.stages import Access, Stage
from tailrace.hw.programs.schedule.timetable import Reservations, Time, Timetable, latency

# Reads settle in as many rounds as the longest chain of variables has links, or never.
MOST_ROUNDS = 16


@dataclass(frozen=True, eq=False)
class TimedStage:
    """A stage with the cycle of each of its effects. Its checks are made, and it sends, in its `last`."""

    stage: Stage
    table: Timetable
    writes: dict[Value, int]  # of each variable, by its `current`
    requests: dict[Access, int]
    last: int


@dataclass(frozen=True, eq=False)
class LoopSchedule:
    """A turn starts every `interval` cycles, and it is known in its cycle `stops` whether it is the last.

    `recurrence` names the variable that makes the interval longer than was asked for, if one does.
    """

    interval: int
    stages: list[TimedStage]
    stops: int
    recurrence: str | None


def unit_counts(catalog: Catalog, values: list[Value]) -> Counter[Operator]:
    """How many of these values each kind of unit computes."""
    return Counter(catalog[value] for value in values if catalog[value].is_unit)


def schedule(catalog: Catalog, stages: list[Stage], stop: Value, least: int) -> LoopSchedule:
    """The loop at an interval of at least `least`, with as few units as that takes."""
    counts = unit_counts(catalog, [value for stage in stages for value in stage.values])

    def attempt(interval: int, limits: dict[Operator, int] | None) -> LoopSchedule | None:
        timed = _settled(catalog, stages, interval, limits)
        if not timed or (stops := timed[0].table.earliest([stop], catalog.lut).cycle) >= interval:
            return None
        recurrence = _slowest(catalog, stages, stop) if interval > least and limits is not None else None
        return LoopSchedule(interval, timed, stops, recurrence)

    too_short, interval = least - 1, least
    while not attempt(interval, None):
        too_short, interval = interval, 2 * interval
    while too_short + 1 < interval:
        middle = (too_short + interval) // 2
        too_short, interval = (too_short, middle) if attempt(middle, None) else (middle, interval)
    while not (found := attempt(interval, {kind: -(-count // interval) for kind, count in counts.items()})):
        interval += 1 + interval // 32
    return found


def is_forwarded(table: Timetable, carried: Carried) -> bool:
    """Whether the variable can go from a unit straight to the next turn, past its own register."""
    return carried.distance == 1 and table.source(carried.next) in table.units


def _slowest(catalog: Catalog, stages: list[Stage], stop: Value) -> str | None:
    """The name of the variable that takes longest to affect itself, or whether the loop goes on."""
    variables = {carried.current: carried for stage in stages for carried in stage.carried}

    def cycles(carried: Carried) -> float:
        feeding = [carried]
        for one in feeding:  # which grows
            feeding += [c for x, c in variables.items() if x in one.next.symbols and c not in feeding]
        return latency(catalog, [carried.current], [stop, *(c.next for c in feeding)]) / carried.distance

    slowest = max(variables.values(), key=cycles, default=None)
    return slowest and slowest.current.detail


def _settled(
    catalog: Catalog, stages: list[Stage], interval: int, limits: dict[Operator, int] | None
) -> list[TimedStage] | None:
    reads = {carried.current: Time() for stage in stages for carried in stage.carried}
    for _ in range(MOST_ROUNDS):
        reservations, before = Reservations(interval, limits), dict(reads)
        timed = [_timed(Timetable(catalog, reservations), stage, reads) for stage in stages]
        for stage in timed:
            for carried in stage.stage.carried:
                forwarded = is_forwarded(stage.table, carried)
                cycle = stage.writes[carried.current] - carried.distance * interval + (not forwarded)
                delay = 2 * catalog.lut if carried.distance > 1 else catalog.lut * forwarded
                reads[carried.current] = Time(max(cycle, reads[carried.current].cycle), delay)
        if reads == before:
            return timed
    return None


def _timed(table: Timetable, stage: Stage, reads: dict[Value, Time]) -> TimedStage:
    arrivals = [*stage.received, *(result for access in stage.responses for result in access.results)]
    table.ready = dict.fromkeys(arrivals, Time()) | {c.current: reads[c.current] for c in stage.carried}
    table.place(stage.values)
    writes = {
        c.current: max(table.earliest([c.next], table.catalog.lut).cycle, reads[c.current].cycle)
        for c in stage.carried
    }
    requests = {access: table.multiplexed(access.operands) for access in stage.requests + stage.stores}
    last = table.multiplexed([*stage.sent, *(check.condition for check in stage.checks), *table.ready])
    return TimedStage(stage, table, writes, requests, max([last, *writes.values(), *requests.values()]))
