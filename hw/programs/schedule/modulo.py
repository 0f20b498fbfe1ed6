"""Modulo scheduling: the least interval between a loop's turns that its recurrences and its units allow.

A loop's variable is read in one cycle of a turn and written in a later one, which must come before the turn
that reads it. Where it does not, the read moves later and all is placed again; if that does not settle, the
interval is too short (Rau, "Iterative Modulo Scheduling").
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from tailrace.hw.programs.device.tables import LONGEST_LAG, read_cycles
from tailrace.hw.programs.ir.statements import Carried
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.schedule.operators import Catalog, Operator, is_wiring, wired_from
from tailrace.hw.programs.schedule.stages import Access, Stage
from tailrace.hw.programs.schedule.timetable import Reservations, Time, Timetable, latency

# Reads settle in as many rounds as the longest chain of variables has operations between them, or never.
MOST_ROUNDS = 16


@dataclass(frozen=True, eq=False)
class TimedStage:
    """A stage with the cycle of each of its effects. Its checks are made, and it sends, in its `last`."""

    stage: Stage
    table: Timetable
    writes: dict[Value, int]  # of each variable, by its `current`
    requests: dict[Access, int]
    last: int
    lags: dict[Access, int]  # by which each table's word is read late

    def ages(self) -> dict[Value, set[int]]:
        """How many cycles after it was made each value is read."""
        table = self.table
        reads = [(value.operands, cycle) for value, cycle in table.starts.items()]
        reads += [(tuple(access.operands), cycle) for access, cycle in self.requests.items()]
        reads += [((c.next,), self.writes[c.current]) for c in self.stage.carried]
        reads.append(((*self.stage.sent, *(check.condition for check in self.stage.checks)), self.last))
        ages: dict[Value, set[int]] = defaultdict(set)
        for values, cycle in reads:
            for source in map(table.source, values):
                if source in table.ready:
                    ages[source].add(cycle - table.ready[source].cycle)
        return ages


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
    interval = least_interval(catalog, stages, stop, least)
    while not (found := schedule_at(catalog, stages, stop, interval)):
        interval += 1 + interval // 32
    return replace(found, recurrence=slowest(catalog, stages, stop)) if interval > least else found


def least_interval(catalog: Catalog, stages: list[Stage], stop: Value, least: int) -> int:
    """From `least` on, with as many units as it takes."""
    too_short, interval = least - 1, least
    while not schedule_at(catalog, stages, stop, interval, None):
        too_short, interval = interval, 2 * interval
    while too_short + 1 < interval:
        middle = (too_short + interval) // 2
        is_enough = schedule_at(catalog, stages, stop, middle, None)
        too_short, interval = (too_short, middle) if is_enough else (middle, interval)
    return interval


def schedule_at(
    catalog: Catalog, stages: list[Stage], stop: Value, interval: int, spare: int | None = 0
) -> LoopSchedule | None:
    """The loop at just that interval, with `spare` more units of each kind than the fewest, or any."""
    counts = unit_counts(catalog, [value for stage in stages for value in stage.values])
    limits = (
        None if spare is None else {kind: -(-count // interval) + spare for kind, count in counts.items()}
    )
    links = _links(stages)
    for bypassed in [set(), set(links)] if links else [set()]:
        timed = _settled(catalog, stages, interval, limits, links, bypassed)
        if timed and (stops := timed[0].table.earliest([stop], catalog.lut).cycle) < interval:
            return LoopSchedule(interval, timed, stops, None)
    return None


def is_forwarded(table: Timetable, carried: Carried) -> bool:
    """Whether the variable's next value can go straight to the next turn, past its own register."""
    is_early = table.source(carried.next) in table.units or carried.current in table.bypassed
    return carried.distance == 1 and is_early


def slowest(catalog: Catalog, stages: list[Stage], stop: Value) -> str | None:
    """The name of the variable that takes longest to affect itself, or whether the loop goes on."""
    variables = {carried.current: carried for stage in stages for carried in stage.carried}

    def cycles(carried: Carried) -> float:
        feeding = {carried.current: None}
        pending = [carried]
        while pending:
            for symbol in pending.pop().next.symbols.intersection(variables).difference(feeding):
                feeding[symbol] = None
                pending.append(variables[symbol])
        ends = [stop, *(variables[symbol].next for symbol in sorted(feeding, key=lambda x: x.rank))]
        return latency(catalog, [carried.current], ends) / carried.distance

    found = max(variables.values(), key=cycles, default=None)
    return found and found.current.detail


def _links(stages: list[Stage]) -> dict[Value, Value]:
    """The variables that only delay another, each with that one, and after it."""
    sources = {}
    for stage in stages:
        own = {carried.current for carried in stage.carried}
        for carried in stage.carried:
            source = carried.next
            while is_wiring(source):
                source = wired_from(source)
            if source in own and source is not carried.current:
                sources[carried.current] = source
    links: dict[Value, Value] = {}
    for link in sources:
        chain = {}
        while link in sources and link not in links and link not in chain:
            chain[link], link = sources[link], sources[link]
        links.update(reversed(chain.items()))
    return links


def _settled(
    catalog: Catalog,
    stages: list[Stage],
    interval: int,
    limits: dict[Operator, int] | None,
    links: dict[Value, Value],
    bypassed: set[Value],
) -> list[TimedStage] | None:
    """A read that moves takes the whole chain of its `links` along, so that a long one settles at once."""
    reads = {carried.current: Time() for stage in stages for carried in stage.carried}
    order = {link: at for at, link in enumerate(links)}
    for _ in range(MOST_ROUNDS):
        reservations, before = Reservations(interval, limits), dict(reads)
        timed = [_timed(Timetable(catalog, reservations), stage, reads) for stage in stages]
        for stage in timed:
            stage.table.bypassed = bypassed
            for carried in sorted(stage.stage.carried, key=lambda c: order.get(c.current, -1)):
                forwarded, source = is_forwarded(stage.table, carried), reads.get(links.get(carried.current))  # type: ignore[arg-type]
                writes = max(stage.writes[carried.current], source.cycle if source else 0)
                cycle = writes - carried.distance * interval + (not forwarded)
                delay = 2 * catalog.lut if carried.distance > 1 else catalog.lut * forwarded
                if source and forwarded:
                    delay = (delay + source.delay) * (cycle >= reads[carried.current].cycle)
                reads[carried.current] = Time(max(cycle, reads[carried.current].cycle), delay)
        if reads == before:
            return timed
    return None


def _timed(table: Timetable, stage: Stage, reads: dict[Value, Time]) -> TimedStage:
    table.ready = dict.fromkeys(stage.received, Time())
    for access in stage.responses:  # a stage's first cycle follows the one in which it takes them
        wait = read_cycles(table.catalog.timing.family) - 1 if access.table_words else 0
        table.ready |= dict.fromkeys(access.results, Time(wait))
    table.ready |= {c.current: reads[c.current] for c in stage.carried}
    table.place(stage.values)
    writes = {
        c.current: max(table.earliest([c.next], table.catalog.write_delay).cycle, reads[c.current].cycle)
        for c in stage.carried
    }
    requests = {access: table.multiplexed(access.operands) for access in stage.requests + stage.stores}
    last = table.multiplexed([*stage.sent, *(check.condition for check in stage.checks), *table.ready])
    timed = TimedStage(stage, table, writes, requests, max([last, *writes.values(), *requests.values()]), {})
    tables = [access for access in stage.responses if access.table_words]
    ages = timed.ages() if tables else {}
    for access in tables:
        timed.lags[access] = lag = min(
            [LONGEST_LAG, *(age for x in access.results for age in ages.get(x, ()))]
        )
        table.ready |= dict.fromkeys(access.results, Time(table.ready[access.results[0]].cycle + lag))
    return timed
