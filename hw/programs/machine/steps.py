"""What the sequencer does, step by step.

Each value outside a pipeline is computed once, as soon as its symbols are known, and then stands in a
register. So nothing that is steady in a loop is computed there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, TypeVar

from tailrace.hw.programs.coprocessors.protocol import Invoke
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.rewrite import defined_in, free_symbols, locals_of, mapped, results_of, walk
from tailrace.hw.programs.ir.statements import (
    Block,
    Carried,
    Check,
    If,
    Load,
    Loop,
    Merge,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import (
    BOOL,
    FALSE,
    TRUE,
    Line,
    Value,
    bracketed,
    fitted,
    linear,
    postorder,
    rebuilt,
    symbol,
    terms_of,
)
from tailrace.hw.programs.loops.flatten import Pipelined
from tailrace.hw.programs.schedule.modulo import LoopSchedule, schedule
from tailrace.hw.programs.schedule.operators import LONGEST_CHAIN, Catalog, normalized
from tailrace.hw.programs.schedule.stages import split
from tailrace.hw.programs.schedule.timetable import Reservations, Timetable

T = TypeVar("T")

MOST_LOADS_AT_ONCE = 16


@dataclass(eq=False)
class Step:
    """It starts when the one before has ended."""

    origin: Line | None


@dataclass(eq=False)
class Compute(Step):
    """Values, which have a timetable once all of them are known."""

    order: int
    table: Timetable
    values: list[Value] = field(default_factory=list)

    @property
    def cycles(self) -> int:
        """Until the last is in its register."""
        return max((time.cycle + 1 for time in self.table.ready.values()), default=0)


@dataclass(eq=False)
class Verify(Step):
    """Ends the run at the first check that fails."""

    checks: list[Check]


@dataclass(eq=False)
class Read(Step):
    """Loads that do not depend on each other."""

    loads: list[Load]


@dataclass(eq=False)
class Write(Step):
    """A store, which is not waited for."""

    store: Store


@dataclass(eq=False)
class Fence(Step):
    """Waits until later loads and stores are sure to come after the stores so far."""


@dataclass(eq=False)
class Branch(Step):
    """An `If`."""

    condition: Value
    then: list[Step]
    otherwise: list[Step]
    merges: tuple[Merge, ...]


@dataclass(eq=False)
class Repeat(Step):
    """A loop that the sequencer runs, if it `enters`, until a turn after which it `leaves`."""

    enters: Value
    body: list[Step]
    leaves: Value
    carried: tuple[Carried, ...]
    source: Loop


@dataclass(eq=False)
class Pipeline(Step):
    """A loop that runs by itself. The symbol `gives_up` stops it, once a check has failed or it has ended."""

    loop: Pipelined
    gives_up: Value
    schedule: LoopSchedule


@dataclass(eq=False)
class Call(Step):
    """Starts a coprocessor, and waits for it."""

    invoke: Invoke


def sequence(body: Block, registers: Sequence[Value], catalog: Catalog) -> list[Step]:
    """The scheduled steps of a flat block, whose free symbols are those registers."""
    sequencer = _Sequencer(catalog)
    steps = [sequencer.defining(registers, None), *sequencer.block(body)]
    for step in walk_steps(steps):
        if isinstance(step, Compute):
            step.table.place(step.values)
            slowest = max(step.table.ready, key=step.table.ready.__getitem__, default=None)
            step.origin = (slowest is not None and slowest.origin) or step.origin
    return steps


def walk_steps(steps: Sequence[Step]) -> Iterator[Step]:
    """Every step at any depth, each before those inside it."""
    for step in steps:
        yield step
        if isinstance(step, Branch):
            yield from walk_steps(step.then + step.otherwise)
        elif isinstance(step, Repeat):
            yield from walk_steps(step.body)


class _Sequencer:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._homes: dict[Value, Compute] = {}  # the step in which, or before which, each value is known
        self._prepared: dict[Value, Value] = {}
        self._count = 0
        self._has_stored = False  # since the last fence

    def defining(self, symbols: Sequence[Value], origin: Line | None) -> Compute:
        """The step for all that these symbols are the last thing missing from."""
        self._count += 1
        step = Compute(origin, self._count, Timetable(self._catalog, Reservations(None, {})))
        self._homes |= dict.fromkeys(symbols, step)
        return step

    def block(self, block: Block) -> list[Step]:
        steps: list[Step] = []
        simple: list[Any] = []
        for statement in block:
            if isinstance(statement, Load | Store | Check):
                simple.append(statement)
            else:
                steps += [*self._straight(simple), *self._compound(statement)]
                steps.append(self.defining(results_of(statement), statement.origin))
        return [*steps, *self._straight(simple)]

    def _straight(self, waiting: list[Any]) -> Iterator[Step]:
        """Takes all from the list. Checks go first, so that the loads between them can go together."""
        while waiting:
            checks = self._ready([s for s in waiting if isinstance(s, Check)])
            waiting[:] = [statement for statement in waiting if statement not in checks]
            if checks := [check for check in checks if check.condition is not TRUE]:
                yield Verify(checks[0].origin, [self._needed(check) for check in checks])
            if waiting and isinstance(waiting[0], Store):
                self._has_stored = True
                yield Write(waiting[0].origin, self._needed(waiting.pop(0)))
            elif loads := self._ready(waiting[:MOST_LOADS_AT_ONCE], Load):
                del waiting[: len(loads)]
                yield from self._fenced(loads[0].origin)
                after = self.defining([load.result for load in loads], loads[-1].origin)
                yield from (Read(loads[0].origin, [self._needed(load) for load in loads]), after)

    def _ready(self, statements: list[Any], kind: type = Check) -> list[Any]:
        """Those at the front that are of this kind, and whose symbols are known."""
        alike = takewhile(lambda statement: isinstance(statement, kind), statements)
        return list(takewhile(lambda statement: free_symbols((statement,)) <= self._homes.keys(), alike))

    def _fenced(self, origin: Line | None) -> list[Step]:
        has_stored, self._has_stored = self._has_stored, False
        return [Fence(origin)] if has_stored else []

    def _compound(self, statement: Statement) -> list[Step]:
        origin, before = statement.origin, self._has_stored
        if isinstance(statement, If):
            then = self.block(statement.then)
            after_then, self._has_stored = self._has_stored, before
            otherwise = self.block(statement.otherwise)
            self._has_stored |= after_then
            merges = tuple(
                m._replace(if_true=self._need(m.if_true), if_false=self._need(m.if_false))
                for m in statement.merges
            )
            return [Branch(origin, self._need(statement.condition), then, otherwise, merges)]
        if isinstance(statement, Pipelined):
            return [*self._fenced(origin), self._pipeline(statement), Fence(origin)]
        if isinstance(statement, Invoke) and statement.original.call.is_on_chip:
            return [Call(origin, self._needed(statement))]
        if isinstance(statement, Invoke):
            return [*self._fenced(origin), Call(origin, self._needed(statement)), Fence(origin)]
        assert isinstance(statement, Loop)
        index, count = statement.index, statement.count
        self._has_stored = before = before or _has_scalar_store(statement.body)
        body = [self.defining(locals_of(statement), origin), *self.block(statement.body)]
        self._has_stored = before
        counter = Carried(index, FALSE, fitted(index + 1, index.type), symbol("turns", index.type))
        leaves = statement.stop if count is None else statement.stop | index.equals(count - 1)
        carried = tuple(self._carried(carried) for carried in (counter, *statement.carried))
        enters = TRUE if count is None else self._need(count > 0)
        return [Repeat(origin, enters, body, self._need(leaves), carried, statement)]

    def _pipeline(self, loop: Pipelined) -> Pipeline:
        gives_up = symbol("gives_up", BOOL)
        inside = self.defining([gives_up, *defined_in([loop])], None)
        loop = replace(loop, stop=loop.stop | gives_up)
        loop = mapped(loop, lambda value: self._need(value, inside))
        stages = split(loop, [gives_up])
        assert stages
        return Pipeline(
            loop.origin, loop, gives_up, schedule(self._catalog, stages, loop.stop, loop.arrangement.interval)
        )

    def _carried(self, carried: Carried) -> Carried:
        assert carried.distance == 1
        return carried._replace(initial=self._need(carried.initial), next=self._need(carried.next))

    def _needed(self, item: T) -> T:
        return mapped(item, self._need)

    def _need(self, value: Value, pipeline: Compute | None = None) -> Value:
        """The value in operations that hardware has, each of which then has a step."""
        for part in postorder([value], self._prepared):
            new = rebuilt(part, tuple(self._prepared[operand] for operand in part.operands))
            new = self._added_in_turn(new, pipeline) if new.op == "linear" else normalized(new)
            self._prepared[part] = new
            for own in postorder([new], self._homes):
                if own.operands:
                    own.origin = own.origin or part.origin
                    self._homes[own] = self._home(own.operands)
                    self._homes[own].values.append(own)
        return self._prepared[value]

    def _home(self, operands: Sequence[Value]) -> Compute:
        return max((self._homes[x] for x in operands if x.constant is None), key=lambda step: step.order)

    def _added_in_turn(self, total: Value, pipeline: Compute | None) -> Value:
        """A sum as additions of two. The terms that are known soonest go first, where others share them."""
        terms, offset = terms_of(total)
        for term in terms:  # simplifying may have brought up a term that was not asked for
            self._need(term, pipeline) if term not in self._homes else None
        ordered = sorted(terms, key=lambda term: (self._homes[term].order, terms[term] < 0))
        addends = [linear([(terms[x], x)]) for x in ordered]
        addends = [
            x if abs(terms[term]).bit_count() == 1 else bracketed(x)
            for term, x in zip(ordered, addends, strict=True)
        ]
        if offset:
            steady = sum(self._homes[term] is not pipeline for term in ordered)
            addends.insert(steady or len(addends), values.as_value(offset))
        own = [x for x in addends if x.constant is None and self._home(list(x.symbols)) is pipeline]
        if len(own) > LONGEST_CHAIN:
            addends = [x for x in addends if x not in own] + [bracketed(_tree(own))]
        result = addends[0]
        for count, addend in enumerate(addends[1:]):
            result = (bracketed(result) if count else result) + addend
        return result


def _tree(addends: list[Value]) -> Value:
    """Their sum, by halves."""
    half = len(addends) // 2
    return bracketed(_tree(addends[:half])) + bracketed(_tree(addends[half:])) if half else addends[0]


def _has_scalar_store(block: Block) -> bool:
    pipelined = {inside for s in walk(block) if isinstance(s, Pipelined) for inside in s.body}
    return any(isinstance(statement, Store) and statement not in pipelined for statement in walk(block))
