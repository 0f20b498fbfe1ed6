"""Take element-wise work into a product, so that it costs no pass over memory of its own."""

from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from tailrace.hw.programs.coprocessors.products.assignments import Assignment
from tailrace.hw.programs.coprocessors.products.recognition import Match
from tailrace.hw.programs.ir.rewrite import copied, substituted, values_in
from tailrace.hw.programs.ir.statements import Allocate, Block, Load
from tailrace.hw.programs.ir.values import TRUE, Value
from tailrace.hw.programs.passes.dependences import place
from tailrace.hw.programs.passes.effects import Effects, effects, symbols_in
from tailrace.hw.programs.passes.facts import Facts, conjunction, plain
from tailrace.hw.programs.passes.scopes import Scope

_MOST_LOADS = 8
"""Of a product that has taken in element-wise work. Each needs a port of its own."""

Matcher = Callable[[Assignment, Scope, bool], Match | None]
"""The product in an assignment at that place, which may be one that has taken in the copy of its result."""


class Item(NamedTuple):
    """Statements of a block, with what they do as an assignment, and as a product, if they are one."""

    scope: Scope
    loops: Block
    assignment: Assignment | None = None
    match: Match | None = None

    @property
    def effects(self) -> Effects:
        """What it uses, reads and writes."""
        if not self.match or not (own := self.assignment):
            return effects(self.loops)
        reads, writes = (frozenset(x.array.memory for x in some) for some in (own.loads, own.stores))
        return Effects(uses=symbols_in(values_in(own)), reads=reads, writes=writes)


def fused(items: Sequence[Item], matcher: Matcher) -> list[Item]:
    """A block's items, with as many of its element-wise assignments taken into products as can be."""
    fuser, at = _Fuser(list(items), matcher), 0
    while at < len(fuser.items):
        own = fuser.items[at].assignment
        if own and (fuser.chain(at, own) or fuser.inline(at, own)):
            del fuser.items[at]
        else:
            at += 1
    return fuser.items


class _Fuser:
    def __init__(self, items: list[Item], matcher: Matcher) -> None:
        self.items, self.matcher, self.aliases = items, matcher, items[0].scope.aliases
        made = (s.array.memory for item in items for s in item.loops if isinstance(s, Allocate))
        self.temporaries = {memory for memory in made if not self.aliases.escapes(memory)}

    def conflicts(self, a: Effects, b: Effects) -> bool:
        pairs = ((a.writes, b.reads | b.writes), (a.reads, b.writes))
        return any(self.aliases.any_alias(x, y) for x, y in pairs)

    def users(self, memories: Set[Value]) -> list[int]:
        return [at for at, item in enumerate(self.items) if not memories.isdisjoint(item.effects.uses)]

    def product(self, assignment: Assignment | None, scope: Scope, *, saves_copy: bool) -> Item | None:
        if not assignment or not assignment.stores or len(assignment.loads) > _MOST_LOADS:
            return None
        match = self.matcher(assignment, scope, saves_copy)
        return match and Item(scope, (), assignment, match)

    def chain(self, at: int, first: Assignment) -> bool:
        """Moves an assignment into the next one that it must precede."""
        own = self.items[at]
        later = (
            k for k in range(at + 1, len(self.items)) if self.conflicts(own.effects, self.items[k].effects)
        )
        if (to := next(later, None)) is None:
            return False
        scope, _, second, match = self.items[to]
        if not second or not (own.match or match):
            return False
        unread = {x for x in self.temporaries & own.effects.writes if {at, to}.issuperset(self.users({x}))}
        if item := self.product(_chained(first, second, unread, scope), scope, saves_copy=True):
            self.items[to] = item
        return bool(item)

    def inline(self, at: int, writer: Assignment) -> bool:
        """Computes a temporary in the products that read it, if nothing else does."""
        own = self.items[at].effects
        first, *readers = self.users(own.writes)
        is_simple = not writer.carried and len(writer.stores) == 1 and own.writes.isdisjoint(own.reads)
        if not is_simple or not own.writes <= self.temporaries or first != at or not readers:
            return False
        if any(self.conflicts(Effects(reads=own.reads), x.effects) for x in self.items[at + 1 : readers[-1]]):
            return False
        new = list(self.items)
        for k in readers:
            scope, _, reader, match = new[k]
            if not match or not reader or own.writes & new[k].effects.writes:
                return False
            if not (item := self.product(_inlined(writer, reader), scope, saves_copy=match.needs_whole_rows)):
                return False
            new[k] = item
        self.items = new
        return True


def _chained(first: Assignment, second: Assignment, unread: Set[Value], scope: Scope) -> Assignment | None:
    """One assignment for two with the same points, if the second loads what the first stores at that point.

    At most one has sums. Nothing else loads the `unread` arrays, so the first may have more points of those.
    """
    aliases = scope.aliases
    pairs = [
        (load, store)
        for load in second.loads
        for store in first.stores
        if aliases.may_alias(load.array.memory, store.array.memory)
    ]
    if not pairs or (first.carried and second.carried) or len(first.axes) != len(second.axes):
        return None
    points = _points(place(pairs[0][0]).indices, place(pairs[0][1]).indices, second, first)
    if points is None:
        return None
    second = substituted(second, points)
    is_seen = any(store.array.memory not in unread for store in first.stores)
    if not _covers(first, second, scope.facts) or (is_seen and not _covers(second, first, scope.facts)):
        return None
    known: dict[Value, Value] = {}
    for load, store in (
        (x, y)
        for x in second.loads
        for y in first.stores
        if aliases.may_alias(x.array.memory, y.array.memory)
    ):
        if place(load) != place(store) or store.when is not TRUE or load in second.operand_loads:
            return None
        known[load.result] = store.value
    kept = []
    for store in first.stores:
        later = [
            other for other in second.stores if aliases.may_alias(other.array.memory, store.array.memory)
        ]
        if any(place(other) != place(store) or other.when is not TRUE for other in later):
            return None
        kept += [] if later or store.array.memory in unread else [store]
    rest = substituted(second._replace(loads=tuple(x for x in second.loads if x.result not in known)), known)
    sums = first if first.carried else rest
    return sums._replace(
        axes=rest.axes, guard=rest.guard, loads=first.loads + rest.loads, stores=(*kept, *rest.stores)
    )


def _inlined(writer: Assignment, reader: Assignment) -> Assignment | None:
    """The reader without its loads of the array that the writer fills, which has no sums and one store."""
    (store,), counts = writer.stores, dict(writer.axes)
    array, indices = place(store)
    is_whole = len(indices) == len(counts) and all(
        plain(counts.get(x, x)) is plain(n) for x, n in zip(indices, array.shape, strict=True)
    )
    if not is_whole or writer.guard is not TRUE or store.when is not TRUE:
        return None
    loads: list[Load] = []
    known: dict[Value, Value] = {}
    for load in reader.loads:
        if load.array.memory is not array.memory:
            loads.append(load)
        elif place(load).array == array:
            point = dict(zip(indices, place(load).indices, strict=True))
            loads += [
                replace(x, when=load.when & x.when)
                for x in copied(writer.loads, point)
                if isinstance(x, Load)
            ]
            known[load.result] = substituted(store.value, point)
        else:
            return None
    return substituted(reader._replace(loads=tuple(loads)), known)


def _points(
    read: tuple[Value, ...], written: tuple[Value, ...], reader: Assignment, writer: Assignment
) -> dict[Value, Value] | None:
    """For each of the reader's indices, the writer's that stands in its place in those accesses."""
    points: dict[Value, Value] = {}
    for _ in reader.axes:
        for x, y in zip(read, written, strict=False):
            ours = [index for index, _ in reader.axes if index in x.symbols and index not in points]
            theirs = [
                index for index, _ in writer.axes if index in y.symbols and index not in points.values()
            ]
            if len(ours) == len(theirs) == 1:
                points[ours[0]] = theirs[0]
    return points if len(points) == len(reader.axes) else None


def _covers(outer: Assignment, inner: Assignment, facts: Facts) -> bool:
    """Whether each point of the inner one is a point of the outer one."""
    always = (x for x in (inner.stores if inner.carried else inner.accesses) if x.when is TRUE)
    inside = conjunction([outer.guard, *(index < count for index, count in outer.axes)])
    return inner.inside(facts).given(*(place(x).in_bounds for x in always)).prove(inside)
