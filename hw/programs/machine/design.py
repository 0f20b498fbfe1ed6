"""A scheduled program, with the units, queues and memory ports that its steps share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

from amaranth.utils import ceil_log2

from tailrace.hw.programs.coprocessors.protocol import Coprocessor
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import EnginePorts, LoadPort, StorePort
from tailrace.hw.programs.device.tables import TablePort, fill_port, lookahead
from tailrace.hw.programs.ir.statements import Check, Load, Store
from tailrace.hw.programs.ir.values import Line, Value
from tailrace.hw.programs.loops.arrangement import Walk
from tailrace.hw.programs.machine.steps import Call, Compute, Pipeline, Read, Step, Write, walk_steps
from tailrace.hw.programs.schedule.operators import Catalog, Operator
from tailrace.hw.programs.schedule.stages import Access
from tailrace.hw.programs.schedule.timetable import Timetable

CREDIT_SLACK = 8
"""Turns that may start after a queue has filled up, since the news takes some cycles."""
# Cycles from a store's request to the return of its credit, if nothing waits.
_STORE_ROUND_TRIP = 15


@dataclass(frozen=True, eq=False)
class Design:
    """`code` gives the status by which the host knows a failed check.

    The sequencer uses the first load port, which does not coalesce, and the first store port. The ports of
    coprocessors come after the `shared_ports`.
    """

    steps: list[Step]
    registers: Sequence[Value]
    code: Callable[[Check], int]
    catalog: Catalog
    memory: MemoryPlan

    @cached_property
    def pipelines(self) -> list[Pipeline]:
        """In the program's order."""
        return [step for step in walk_steps(self.steps) if isinstance(step, Pipeline)]

    @cached_property
    def coprocessors(self) -> list[Coprocessor]:
        """In the order of their first calls."""
        calls = (step.invoke.coprocessor for step in walk_steps(self.steps) if isinstance(step, Call))
        return list({id(coprocessor): coprocessor for coprocessor in calls}.values())

    def tables(self) -> Iterator[tuple[Step, Timetable]]:
        """Every timetable, with its step."""
        for step in walk_steps(self.steps):
            if isinstance(step, Compute):
                yield step, step.table
            elif isinstance(step, Pipeline):
                yield from ((step, stage.table) for stage in step.schedule.stages)

    @cached_property
    def units(self) -> Counter[Operator]:
        """How many there are of each kind."""
        counts: Counter[Operator] = Counter()
        for _, table in self.tables():
            for value, number in table.units.items():
                counts[self.catalog[value]] = max(counts[self.catalog[value]], number + 1)
        return counts

    @cached_property
    def inlined(self) -> Counter[Operator]:
        """How many values each operator computes, of those that are no units."""
        operators = (self.catalog[value] for _, table in self.tables() for value in table.starts)
        return Counter(operator for operator in operators if not operator.is_unit)

    @cached_property
    def regions(self) -> dict[Pipeline | Call | Line | None, int]:
        """The number under which cycles are counted: of each pipeline and call, and else of each line."""
        keys = dict.fromkeys([None, *map(region_of, walk_steps(self.steps))])
        return {key: number for number, key in enumerate(keys)}

    @cached_property
    def queue_widths(self) -> list[int]:
        """Bits in the queue after each stage."""
        sent = ([stage.stage.sent for stage in pipeline.schedule.stages[:-1]] for pipeline in self.pipelines)
        levels = zip_longest(*sent, fillvalue=())
        return [max(1, *(sum(x.type.width for x in values) for values in level)) for level in levels]

    @cached_property
    def depth(self) -> int:
        """Turns that can be between one stage's start and the next one's."""
        inside = (s.last // p.schedule.interval for p in self.pipelines for s in p.schedule.stages[:-1])
        least = lookahead(self.memory) if self.table_of else self.memory.depth
        return max(least, 1 << ceil_log2(max(inside, default=0) + self.memory.depth * 3 // 4))

    @cached_property
    def port_of(self) -> dict[Access, int]:
        """Each access of a pipeline has a port to itself. The widest get the first ones of their kind."""
        plain = max(len(row) for row in self._loads(coalesce=False))
        rows = [(self._loads(coalesce=False), 0), (self._loads(coalesce=True), plain), (self._stores(), 0)]
        rows.append((self._gathers(), plain + max(map(len, self._loads(coalesce=True)))))
        return {access: first + k for kind, first in rows for row in kind for k, access in enumerate(row)}

    @cached_property
    def table_of(self) -> dict[Access, int]:
        """The table port of each access that has one."""
        return {access: k for k, users in enumerate(self._table_users) for access in users}

    @cached_property
    def table_ports(self) -> list[TablePort]:
        """The last of the shared load ports fills them."""
        stages = (stage for pipeline in self.pipelines for stage in pipeline.schedule.stages)
        cycles = (cycle for x in stages for access, cycle in x.requests.items() if access.table_words)
        slack = max(cycles, default=0) + CREDIT_SLACK
        return [
            TablePort(8 * max(x.bytes for x in users), max(x.table_words for x in users), self.depth, slack)
            for users in self._table_users
        ]

    @cached_property
    def _table_users(self) -> list[list[Access]]:
        """The deepest of each pipeline share a port, and so on."""
        rows = ([x for x in _requests(pipeline) if x.table_words] for pipeline in self.pipelines)
        return _columns([sorted(row, key=lambda x: (-x.table_words, -x.bytes)) for row in rows])

    @cached_property
    def shared_ports(self) -> EnginePorts:
        """Those of the sequencer and the pipelines."""
        flights = [p.schedule.stages[-1].last // p.schedule.interval for p in self.pipelines]
        depth = 1 << ceil_log2(max(flights, default=0) + CREDIT_SLACK + _STORE_ROUND_TRIP)
        loads, stores = [], []
        for coalesce in (False, True):
            for users in _columns(self._loads(coalesce=coalesce)):
                width, granule, straddles = self._shape(users)
                repeats = any(self._walks[access].repeats for access in users)
                loads.append(LoadPort(width, granule, self.depth, coalesce, straddles, repeats))
        for users in _columns(self._gathers()):
            width, granule, _ = self._shape(users)
            loads.append(LoadPort(width, granule, self.depth, False, lanes=max(x.lanes for x in users)))
        if self.table_of:
            loads.append(fill_port(min(x.first.array.element_bytes for x in self.table_of), self.memory))
        for width, granule, straddles in map(self._shape, _columns(self._stores())):
            stores.append(StorePort(width, depth, granule if straddles else None))
        return EnginePorts(
            loads=tuple(loads),
            stores=tuple(stores),
            registers=tuple(register.type.width for register in self.registers),
            regions=len(self.regions),
        )

    @cached_property
    def ports(self) -> EnginePorts:
        """What the engine needs of its device."""
        parts = [self.shared_ports, *(coprocessor.ports for coprocessor in self.coprocessors)]
        loads, stores = sum((x.loads for x in parts), ()), sum((x.stores for x in parts), ())
        links = next((x.links for x in parts if x.links), None)
        return replace(self.shared_ports, loads=loads, stores=stores, links=links)

    @cached_property
    def _walks(self) -> dict[Access, Walk]:
        walks: dict[Access, Walk] = defaultdict(Walk)
        for pipeline in self.pipelines:
            for access in (access for stage in pipeline.schedule.stages for access in stage.requests):
                alike = (walk for address, walk in pipeline.loop.walks if address is access.address)
                walks[access] = Walk(*map(any, zip(*alike, strict=True)))
        return walks

    def _shape(self, users: Sequence[Access]) -> tuple[int, int, bool]:
        """The width and granule of a port for these, and whether it must straddle."""
        straddles = any(self._walks[access].straddles for access in users)
        granule = min(x.first.array.element_bytes if straddles else x.bytes for x in users)
        return 8 * max(access.bytes for access in users), granule, straddles

    def _widest_first(self, rows: list[list[Access]], scalars: Sequence[Load | Store]) -> list[list[Access]]:
        def demand(access: Access) -> tuple[int, Walk]:
            return access.bytes, self._walks[access]

        own = [[Access({0: scalar})] for scalar in scalars]
        return [[], *own, *(sorted(row, key=demand, reverse=True) for row in rows)]

    def _loads(self, *, coalesce: bool) -> list[list[Access]]:
        rows = [
            [
                x
                for x in _requests(pipeline)
                if x.lanes == 1 and not x.table_words and self._walks[x].coalesces == coalesce
            ]
            for pipeline in self.pipelines
        ]
        scalars = [load for step in walk_steps(self.steps) if isinstance(step, Read) for load in step.loads]
        return self._widest_first(rows, [] if coalesce else scalars)

    def _gathers(self) -> list[list[Access]]:
        rows = map(_requests, self.pipelines)
        return [sorted((x for x in row if x.lanes > 1), key=lambda x: (-x.lanes, -x.bytes)) for row in rows]

    def _stores(self) -> list[list[Access]]:
        rows = [pipeline.schedule.stages[-1].stage.stores for pipeline in self.pipelines]
        return self._widest_first(
            rows, [step.store for step in walk_steps(self.steps) if isinstance(step, Write)]
        )


def region_of(step: Step) -> Pipeline | Call | Line | None:
    """What its cycles are counted under."""
    return step if isinstance(step, Pipeline | Call) else step.origin


def _requests(pipeline: Pipeline) -> list[Access]:
    return [access for stage in pipeline.schedule.stages for access in stage.stage.requests]


def _columns(rows: list[list[Access]]) -> list[list[Access]]:
    """The accesses of each port."""
    return [[access for access in column if access] for column in zip_longest(*rows)]
