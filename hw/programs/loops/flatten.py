"""Write an arranged loop nest as one loop with a straight-line body, which hardware runs as a pipeline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tailrace.hw.programs.ir.rewrite import substituted
from tailrace.hw.programs.ir.statements import (
    Carried,
    Check,
    Gather,
    If,
    Load,
    Loop,
    Merge,
    Statement,
    Store,
    TableLoad,
)
from tailrace.hw.programs.ir.values import (
    FALSE,
    TRUE,
    Integer,
    Value,
    as_value,
    fitted,
    linear,
    maximum,
    select,
    substitute,
    symbol,
    within,
    zero,
)
from tailrace.hw.programs.loops.addresses import Position, at_address, byte_address, modular
from tailrace.hw.programs.loops.arrangement import Arrangement, Walk
from tailrace.hw.programs.loops.counters import Counters, Variables, all_of
from tailrace.hw.programs.loops.space import ENDLESS, combine, guarded, masked
from tailrace.hw.programs.loops.tables import TableGroup
from tailrace.hw.programs.loops.vectors import Group


@dataclass(frozen=True, eq=False, kw_only=True)
class Pipelined(Loop):
    """A loop for hardware to pipeline. Each access is to a vector; see `addresses.at_address`.

    `walks` says how each address goes through memory. Unless `has_ended` is false, it is a variable's
    `final`, and once that variable is true no further turn has an effect.
    """

    arrangement: Arrangement
    walks: tuple[tuple[Value, Walk], ...]
    has_ended: Value


def flatten(arrangement: Arrangement) -> tuple[Statement, Pipelined]:
    """A statement that does what the arranged nest does, and the loop that is in it."""
    return _Flattener(arrangement).finish()


class _Flattener:
    """The levels are the outer axes, then the inner ones, then the turns of a tile if there is one."""

    def __init__(self, arrangement: Arrangement) -> None:
        self._arrangement, self._space = arrangement, arrangement.space
        space, tile, lead = arrangement.space, arrangement.tile, arrangement.lead
        axes, fastest = space.outer + space.inner, arrangement.fastest
        self._is_bare_loop = not space.outer and not space.reductions
        # A sum of nothing still has its result, so inner axes run once at least, to no effect.
        idle = () if self._is_bare_loop else space.inner
        self._exists = all_of([axis.count > 0 for axis in axes if axis not in idle])
        is_live = all_of([axis.count > 0 for axis in idle])
        counts = [maximum(axis.count, 1) if axis in idle else axis.count for axis in axes]
        names = [str(axis.index.detail) for axis in axes]
        if tile:
            counts[len(space.outer) - 1] = (fastest.count + tile - 1) // tile
            counts, names = [*counts, as_value(tile)], [*names, f"{fastest.index.detail}_in_tile"]
        row = counts[-1]
        counts[-1] = self._turns = row + lead if row is not ENDLESS else row

        self._variables = Variables()
        self._counters = counters = Counters(self._variables, names, counts)
        turn = counters.indices[-1]
        self._known = {axis.index: index for axis, index in zip(axes, counters.indices, strict=False)}
        self._levels = {axis.index: level for level, axis in enumerate(axes)}
        self._ahead = ahead = turn + (tile * counters.indices[len(space.outer) - 1] if tile else 0)
        self._known[fastest.index] = within(ahead - lead, fastest.index.range)
        self._is_working = turn >= lead
        self._is_reading = TRUE
        if tile:
            self._is_reading = ahead < fastest.count + lead
            self._is_working &= self._is_reading

        inner = range(len(space.outer), len(axes))
        ends = [counters.ends[level] for level in inner]
        self._inner, self._is_last, self._is_live = inner, all_of(ends), is_live
        self._body: list[Statement] = []
        self._passed: dict[Statement, Value] = {}  # of each check
        self._walks: list[tuple[Value, Walk]] = []
        self._merges: list[Merge] = []
        self._has_ended = FALSE

    def finish(self) -> tuple[Statement, Pipelined]:
        space, arrangement = self._space, self._arrangement
        self._part(space.before, self._is_first() if space.before and space.only_begins else TRUE)
        if space.reductions:
            self._part(space.body, self._is_live)
            self._reduce()
        elif space.inner:
            self._carry()
        self._part(space.after, self._is_last)
        loop = Pipelined(
            symbol("turn", Integer(0, 2**63 - 1)),
            None,
            tuple(self._body),
            tuple(self._variables.carried),
            all_of(self._counters.ends) | self._value(space.stop),
            overlaps=True,
            origin=space.origin,
            arrangement=arrangement,
            walks=tuple(self._walks),
            has_ended=self._has_ended,
        )
        if self._exists is TRUE and not self._merges:
            return loop, loop
        return If(self._exists, (loop,), (), tuple(self._merges), origin=space.origin), loop

    def _value(self, value: Value) -> Value:
        return substitute(value, self._known)

    def _is_first(self) -> Value:
        return all_of([self._counters.begins(level) for level in self._inner])

    def _distance(self) -> int:
        """Turns from one inner point to the next."""
        return int(self._turns.detail) if self._arrangement.tile else 1

    def _carry(self) -> None:
        """An inner loop, whose variables start afresh at each outer point."""
        space, variables = self._space, self._variables
        stored = [symbol(carried.current.detail, carried.current.type) for carried in space.carried]
        for carried, register in zip(space.carried, stored, strict=True):
            # The first turns of a longer delay may read junk.
            is_kept = self._is_bare_loop or carried.distance > 1
            self._known[carried.current] = (
                register if is_kept else select(self._is_first(), self._value(carried.initial), register)
            )
        self._part(space.body, self._is_live)
        for carried, register in zip(space.carried, stored, strict=True):
            initial, following = self._value(carried.initial), self._value(carried.next)
            if self._is_bare_loop:
                variables.add(register, initial, following, carried.distance)
                self._merges.append(Merge(carried.final, variables.carried[-1].final, initial))
                if carried.current is space.has_ended:
                    self._has_ended = variables.carried[-1].final
            else:
                variables.add(register, zero(register.type), following, carried.distance * self._distance())
                self._known[carried.final] = select(self._is_live, following, initial)

    def _reduce(self) -> None:
        """Partial results, and a tree that puts the last `ways` of them together in every turn."""
        reductions, variables, ways = self._space.reductions, self._variables, self._arrangement.ways
        terms = masked(
            reductions, self._is_live & self._is_working, (self._value(r.term) for r in reductions)
        )
        reductions = substituted(reductions, self._known)
        age = FALSE  # the turns that this sum has had, up to `ways`
        if ways > 1:
            type, ends = Integer(0, ways), all_of([self._counters.ends[level] for level in self._inner])
            steps = self._counters.ends[-1] if self._arrangement.tile else TRUE
            age = variables.running(
                "age", type, FALSE, lambda n: select(steps, select(ends, 0, within(n + (n < ways), type)), n)
            )

        def names() -> Iterator[str]:
            return (str(reduction.result.detail) for reduction in reductions)

        stored = [symbol(name, r.left.type) for name, r in zip(names(), reductions, strict=True)]
        totals = combine(
            reductions, masked(reductions, age >= ways if ways > 1 else ~self._is_first(), stored), terms
        )
        for register, total in zip(stored, totals, strict=True):
            variables.add(
                register, zero(register.type), fitted(total, register.type), ways * self._distance()
            )
        for distance in (1 << level for level in range(ways.bit_length() - 1)):
            turns = distance * self._distance()
            before = [variables.earlier(x, name, turns) for x, name in zip(totals, names(), strict=True)]
            totals = combine(reductions, masked(reductions, age >= distance, before), totals)
        for reduction, total in zip(reductions, totals, strict=True):
            result = reduction.result
            if self._space.outer:
                self._known[result] = fitted(total, result.type)
            else:
                kept = symbol(result.detail, result.type)
                variables.carried.append(Carried(kept, zero(kept.type), fitted(total, result.type), result))

    def _part(self, block: Sequence[Statement], runs: Value) -> None:
        """Straight-line code that takes effect in the working turns in which `runs` holds."""
        vectors = (*self._arrangement.groups, *self._arrangement.tables)
        groups = {access: group for group in vectors for access in group.members.values()}
        batches: dict[Statement, int] = {x: k for k, own in enumerate(self._arrangement.gathers) for x in own}
        waiting: dict[Group, dict[Statement, Store]] = {}
        for statement in block:
            group = groups.get(statement) if isinstance(statement, Load | Store) else None
            if isinstance(statement, Load) and group:
                if statement.result in self._known:
                    continue
                if isinstance(group, TableGroup):
                    self._load_word(group, runs)
                else:
                    self._load_vector(group, runs)
                continue
            new = guarded(substituted(statement, self._known), runs & self._is_working)
            if isinstance(new, Check):
                self._passed[statement] = new.condition
                self._body.append(new)
                continue
            assert isinstance(statement, Load | Store) and isinstance(new, Load | Store)
            new = replace(
                new, when=all_of([new.when, *(self._passed[c] for c in self._space.checks_on(statement))])
            )
            if group and isinstance(new, Store):
                waiting.setdefault(group, {})[statement] = new
                continue
            if statement in batches:
                new = Gather(**vars(new), batch=batches[statement])
            self._body.append(at_address(new, self._address(statement, self._arrangement.lead)))
        for group, stores in waiting.items():
            address = self._address(group.first, self._arrangement.lead)
            self._body += [
                at_address(stores[x], address, group.length, at) for at, x in group.members.items()
            ]

    def _row(self, place: Position) -> tuple[Value, Value]:
        """The elements from `start` to this row's first, and from there to this turn's."""
        counters, tile, fastest = self._counters, self._arrangement.tile, self._arrangement.fastest.index
        slow = [
            counters.multiple(self._levels[index], stride * (tile if index is fastest else 1))
            for index, stride in place.strides.items()
            if tile or index is not fastest
        ]
        return linear((1, x) for x in slow), counters.multiple(
            len(counters.indices) - 1, place.stride(fastest)
        )

    def _address(self, access: Load | Store, lead: int) -> Value:
        """Of one of the arrangement's ports, that many turns behind the loads that run ahead."""
        address = self._moved(
            access, -lead * self._space.positions[access].stride(self._arrangement.fastest.index)
        )
        self._walks.append((address, self._arrangement.walk(access)))
        return address

    def _moved(self, access: Load | Store, steady: Value, varying: Value = FALSE) -> Value:
        """Its address in this turn, and so many elements further."""
        place = self._space.positions[access]
        moved = linear((1, x) for x in (*self._row(place), self._value(place.irregular), varying))
        return modular(byte_address(access.array, place.start + steady) + access.array.element_bytes * moved)

    def _load_word(self, group: TableGroup, runs: Value) -> None:
        """Each turn asks for the word that it is in, and picks its own part."""
        first, turns, step = group.first, group.turns, group.step
        assert isinstance(first, Load)
        index = self._known[self._arrangement.row_axis.index]
        part = index & turns - 1
        address = self._moved(first, as_value(min(step, 0) * (turns - 1)), -step * part)
        passed = (self._passed[check] for check in self._space.checks_on(first))
        when = all_of([self._value(first.when), runs, self._is_working, *passed])
        places = {
            at: [at + abs(step) * k for k in range(turns)][:: 1 if step > 0 else -1] for at in group.members
        }
        word = {at: symbol(first.result.detail, first.array.element) for own in places.values() for at in own}
        words, origin = self._arrangement.tables[group], first.origin
        for at, element in word.items():
            load = TableLoad(
                element, first.array, (), when, words=words, begins_row=index < turns, origin=origin
            )
            self._body.append(at_address(load, address, group.length, at))
        for offset, member in group.members.items():
            assert isinstance(member, Load)
            choices = [word[at] for at in places[offset]]
            for bit in range(turns.bit_length() - 1):
                choices = [
                    select(part >> bit & 1, b, a) for a, b in zip(choices[::2], choices[1::2], strict=True)
                ]
            self._known[member.result] = fitted(choices[0], member.result.type)

    def _load_vector(self, group: Group, runs: Value) -> None:
        """It is loaded `reach` turns ahead, and the work picks its elements from those that it has kept."""
        first, behind = group.first, self._arrangement.lead - group.reach
        assert isinstance(first, Load)
        address = self._address(first, behind)
        when = self._value(first.when) & runs & self._is_reading & (self._counters.indices[-1] >= behind)
        when = all_of([when, *(self._passed[check] for check in self._space.checks_on(first))])
        places = range(group.step) if group.reach else group.members
        window = {at: symbol(first.result.detail, first.array.element) for at in places}
        self._body += [
            at_address(replace(first, result=x, when=when), address, group.length, at)
            for at, x in window.items()
        ]
        for _ in range(group.reach):
            older = {at: self._variables.earlier(window[at], first.result.detail) for at in places}
            window = older | {at + group.step: x for at, x in window.items()}
        for offset, load in group.members.items():
            assert isinstance(load, Load)
            self._known[load.result] = fitted(window[offset], load.result.type)
