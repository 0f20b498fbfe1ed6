"""Cut a pipelined loop where it waits for memory.

Each stage runs free, with a fixed latency. A load is requested in one stage and its result is used in the
next, and a queue takes the other values there. So a stage starts a turn only when all that it needs has come,
and the first runs far enough ahead to hide the memory's latency. A gather makes one more stage.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tailrace.hw.programs.ir.statements import Carried, Check, Gather, Load, Loop, Store, TableLoad
from tailrace.hw.programs.ir.values import Value, postorder

# A value this narrow is computed before a queue, so that its wider operands need not pass through.
NARROW_BITS = 5


@dataclass(eq=False)
class Access:
    """Loads, or stores, of one aligned vector in memory, which are one request. They go by their index.

    Or else it is a batch of `Gather`s, which go by their lane.
    """

    parts: dict[int, Load | Store]

    @property
    def first(self) -> Load | Store:
        """Any of them."""
        return next(iter(self.parts.values()))

    @property
    def lanes(self) -> int:
        """Its addresses."""
        return len(self.parts) if isinstance(self.first, Gather) else 1

    @property
    def address(self) -> Value:
        """Of the vector's first byte."""
        return self.first.array.memory

    @property
    def bytes(self) -> int:
        """The size of the vector."""
        (length,) = self.first.array.shape
        return int(length.detail) * self.first.array.element_bytes

    @property
    def results(self) -> list[Value]:
        """The symbols that its loads define."""
        return [part.result for part in self.parts.values() if isinstance(part, Load)]

    @property
    def operands(self) -> list[Value]:
        """The values that a request is made of."""
        stored = [part.value for part in self.parts.values() if isinstance(part, Store)]
        hints = [self.first.begins_row] if isinstance(self.first, TableLoad) else []
        addresses = [part.array.memory for part in self.parts.values()][: self.lanes]
        return list(dict.fromkeys([*addresses, *(x.when for x in self.parts.values()), *stored, *hints]))

    @property
    def table_words(self) -> int:
        """That its table port keeps, if it has one."""
        return self.first.words if isinstance(self.first, TableLoad) else 0


@dataclass(eq=False)
class Stage:
    """What a turn does between two waits. `values` come after their operands."""

    received: list[Value] = field(default_factory=list)
    responses: list[Access] = field(default_factory=list)
    carried: list[Carried] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    requests: list[Access] = field(default_factory=list)
    sent: list[Value] = field(default_factory=list)
    stores: list[Access] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)


def accesses(statements: Iterable[Load | Store]) -> list[Access]:
    """Statements of one kind, each of one element of a vector, grouped by that vector."""
    groups: dict[tuple[object, ...], list[Access]] = defaultdict(list)
    for statement in statements:
        if isinstance(statement, Gather):
            (batch,) = groups.setdefault((statement.batch,), [Access({})])
            batch.parts[len(batch.parts)] = statement
            continue
        alike = groups[statement.array, statement.when if isinstance(statement, Load) else None]
        index = int(statement.indices[0].detail)
        if not alike or index in alike[-1].parts:
            alike.append(Access({}))
        alike[-1].parts[index] = statement
    return [access for alike in groups.values() for access in alike]


def split(loop: Loop, inputs: Sequence[Value] = ()) -> list[Stage] | None:
    """The stages of a loop with a straight-line body. The first receives `inputs`, which `stop` may use.

    There are none if the next turn's addresses, or whether there is one, wait for this turn's loads.
    Everything goes as late as it can, except where going early makes the queues narrower.
    """
    cut = _Cut(loop, inputs)
    if not cut.advance([*cut.effects, *cut.variables], 0, len(cut.loads)):
        return None
    first = max((cut.lead[result] + 1 for result in cut.source if result in cut.lead), default=0)
    if not cut.advance([loop.stop], first, first):
        return None
    choices = [cut.stages(first)]
    # A store's address may be narrower than the counters that it shares with the loads.
    if cut.advance([access.address for access in cut.stores], first, first):
        choices.append(cut.stages(first))
    return min(choices, key=lambda stages: sum(x.type.width for stage in stages for x in stage.sent))


class _Cut:
    """`lead` says how many stages follow that of each value which changes as the loop runs."""

    def __init__(self, loop: Loop, inputs: Sequence[Value]) -> None:
        self._stop, self._inputs = loop.stop, inputs
        self._checks = [statement for statement in loop.body if isinstance(statement, Check)]
        self.loads = accesses(statement for statement in loop.body if isinstance(statement, Load))
        self.stores = accesses(statement for statement in loop.body if isinstance(statement, Store))
        self.effects = [x for access in self.stores for x in access.operands]
        self.effects += [check.condition for check in self._checks]
        self.source = {result: access for access in self.loads for result in access.results}
        self.variables = {carried.current: carried for carried in loop.carried}
        self._varying = {*self.source, *self.variables, *inputs}
        self.lead: dict[Value, int] = {}

    def advance(self, roots: Iterable[Value], lead: int, most: int) -> bool:
        """Gives these that lead at least, and moves all that they need. Fails if any would pass `most`."""
        pending = [(root, lead) for root in roots]
        while pending:
            value, wanted = pending.pop()
            if self._varying.isdisjoint(value.symbols) or self.lead.get(value, -1) >= wanted:
                continue
            if wanted + (value in self.source) > most:
                return False
            self.lead[value] = wanted
            pending += [(operand, wanted) for operand in value.operands]
            if value in self.variables:
                pending.append((self.variables[value].next, wanted))
            elif access := self.source.get(value):
                self.lead |= dict.fromkeys(access.results, wanted)
                pending += [(operand, wanted + 1) for operand in access.operands]
        return True

    def stages(self, first: int) -> list[Stage]:
        """Of which the first has that lead."""
        for value in list(self.lead):
            if value.type.width <= NARROW_BITS < max((x.type.width for x in value.operands), default=0):
                self.advance([value], min(self.lead[x] for x in value.symbols & self._varying), first)
        lead, stages = self.lead, [Stage() for _ in range(first + 1)]
        stages[0].received, stages[-1].stores, stages[-1].checks = (
            list(self._inputs),
            self.stores,
            self._checks,
        )
        for value in (value for value in postorder(self.lead) if value in lead):
            if value in self.variables:
                stages[first - lead[value]].carried.append(self.variables[value])
            elif value.operands:
                stages[first - lead[value]].values.append(value)
        for access in self.loads:
            if access.results[0] in lead:
                stages[first - lead[access.results[0]]].responses.append(access)
                stages[first - lead[access.results[0]] - 1].requests.append(access)

        needed = [*self.effects, self._stop]
        for following, stage in enumerate(reversed(stages[1:])):
            needed += [operand for value in stage.values for operand in value.operands]
            needed += [operand for access in stage.requests for operand in access.operands]
            needed += [carried.next for carried in stage.carried]
            needed = [value for value in dict.fromkeys(needed) if lead.get(value, -1) > following]
            stage.received = stages[first - following - 1].sent = list(needed)
        return stages
