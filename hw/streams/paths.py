"""One way through the generators: where each stands, what its symbols hold, and on what conditions."""

import itertools
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import ADDRESS, FALSE, TRUE, Value, postorder, select
from tailrace.hw.streams import cells
from tailrace.hw.streams.cells import Cells
from tailrace.hw.streams.flow import ROOT, Flow
from tailrace.hw.streams.machine import all_of, remade

Item: TypeAlias = tuple[Value, ...]
Slot: TypeAlias = Value | tuple[Value, int, int]
"""What may hold state: a symbol, the array whose oldest pointer it is, or an element of a queued item."""

_tick = itertools.count().__next__


class Place(NamedTuple):
    """A step, and how often each loop around it has gone round in this turn."""

    step: int
    laps: tuple[int, ...] = ()


@dataclass(eq=False)
class Path:
    """`stack` has the generators that wait for an item, and last the one that runs.

    One that `is_parking` has yielded, and goes on only for as long as that has no effect, so that its paths
    can join. Each pass over an argument has a queue of the items that it has yet to take.
    """

    flow: Flow
    constants: Mapping[Value, Cells]
    places: dict[Value, Place]
    queues: dict[Value, tuple[Item, ...]]
    bound: dict[Value, Value]
    arrays: dict[Value, Cells] = field(default_factory=dict)
    stack: tuple[Value, ...] = (ROOT,)
    conditions: tuple[Value, ...] = ()
    has_ended: bool = False  # the input
    has_input: bool = False
    is_parking: bool = False
    outputs: int = 0
    visited: frozenset[Hashable] = frozenset()
    known: dict[Value, Value] = field(default_factory=dict)  # what the conditions make constant
    identity: object = field(default_factory=object)

    def __post_init__(self) -> None:
        self._cache: dict[Value, tuple[Value, int]] = {}
        self._times: dict[Value, int] = {}

    @property
    def is_taken(self) -> Value:
        """Whether the turn goes this way."""
        return all_of(self.conditions)

    @property
    def place(self) -> Place:
        """Of the generator that runs."""
        return self.places[self.stack[-1]]

    @property
    def time(self) -> tuple[tuple[int, ...], ...]:
        """Grows as the path goes on, so that paths can be joined in order."""
        places = (self.places[channel] for channel in self.stack)
        return tuple(
            (*itertools.chain(*zip(self.flow.loops[step], laps, strict=True)), step) for step, laps in places
        )

    def go(self, step: int) -> None:
        """Moves the generator that runs."""
        old, new, laps = self.flow.loops[self.place.step], self.flow.loops[step], self.place.laps
        if old is not new:
            laps = tuple(laps[k] if old[k : k + 1] == (head,) else 0 for k, head in enumerate(new))
        if step < self.place.step:
            laps = (*laps[:-1], laps[-1] + 1)
        self.places[self.stack[-1]] = Place(step, laps)

    def fork(self, *conditions: Value) -> "Path":
        """A copy, on which these hold too."""
        self.identity = object()
        tables = ("places", "queues", "bound", "arrays", "known")
        own: dict[str, Any] = {name: dict(getattr(self, name)) for name in tables}
        path = replace(self, **own, identity=object())
        for condition in conditions:
            path.assume(condition)
        return path

    def assume(self, condition: Value) -> None:
        """It holds from here on."""
        if condition is TRUE:
            return
        self.conditions += (condition,)
        self.known |= {condition: TRUE, ~condition: FALSE}
        holds, (a, b) = True, (*condition.operands, FALSE, FALSE)[:2]
        if condition.op == "xor" and a is TRUE:
            holds, condition, (a, b) = False, b, (*b.operands, FALSE, FALSE)[:2]
        if condition.op == "equal" and holds and a.constant is not None:
            self.known[b] = a
        elif (
            condition.op == "less" and b.constant is not None and not holds and a.range.greatest == b.constant
        ):
            self.known[a] = b
        self._cache = {}

    def bind(self, symbol: Value, value: Value) -> None:
        """Gives a symbol its value."""
        self.bound[symbol], self._times[symbol] = value, _tick()

    def __contains__(self, value: object) -> bool:
        """Whether it has been evaluated since its symbols last changed."""
        assert isinstance(value, Value)
        found = self._cache.get(value)
        return found is not None and all(self._times.get(x, 0) < found[1] for x in value.symbols)

    def __call__(self, value: Value) -> Value:
        """A value of the generators, in terms of the machine's symbols."""
        if value.op == "symbol":
            if value in self.constants:
                return self.allocate(self.constants[value])
            found = self.bound.get(value, value)
            return self.known.get(found, found)
        if value.op == "constant":
            return value
        for part in postorder([value], self):
            if part.operands:
                new = remade(part, tuple(self._cache[x][0] if x.operands else self(x) for x in part.operands))
                self._cache[part] = self.known.get(new, new), _tick()
        return self._cache[value][0]

    def allocate(self, array: Cells) -> Value:
        """A new pointer to it."""
        self.arrays[pointer := values.symbol("array", ADDRESS)] = array
        return pointer

    def array(self, memory: Value) -> Cells:
        """To be read."""
        return self.constants[memory] if memory in self.constants else self.arrays[self.bound[memory]]

    def own_array(self, memory: Value) -> Cells:
        """To be changed."""
        pointer = self.bound[memory]
        if self.arrays[pointer].owner is not self.identity:
            self.arrays[pointer] = self.arrays[pointer].copy(self.identity)
        return self.arrays[pointer]

    def tidy(self) -> None:
        """Forgets the symbols, arrays, generators and queues that nothing will read."""
        live = set[Value]()
        if self.is_parking:
            live |= self.flow.live[self.places[self.stack[-2]].step + 1]
        running, seen = list(self.stack), set(self.stack)
        for channel in running:  # which grows
            live |= self.flow.live[self.places[channel].step]
            running += (new := [x for x in self.places if x in live and x not in seen])
            seen.update(new)
        self.places = {x: self.places[x] for x in sorted(seen, key=_rank)}
        self.queues = {x: items for x, items in self.queues.items() if x in live}
        self.bound = {x: self.bound[x] for x in sorted(live.intersection(self.bound), key=_rank)}
        self.arrays = {x: self.arrays[x] for x in self.bound.values() if x in self.arrays}

    @property
    def control(self) -> Hashable:
        """Of a tidy path: where its generators stand, and how long its queues are."""
        queued = tuple((x, len(items)) for x, items in self.queues.items())
        return self.stack, tuple(self.places.items()), queued, self.has_ended, self.is_parking

    @property
    def shape(self) -> Hashable:
        """Equal for tidy paths that differ only in values, and so can be joined."""
        numbers = {pointer: (at, array.size) for at, (pointer, array) in enumerate(self.arrays.items())}
        return self.control, tuple((x, numbers[y]) for x, y in self.bound.items() if y in numbers)

    def contents(self) -> Iterator[tuple[Slot, Value | Cells]]:
        """All that a tidy path holds."""
        arrays = dict(self.arrays)
        for symbol, value in self.bound.items():
            if value not in self.arrays:
                yield symbol, value
            elif value in arrays:
                yield symbol, arrays.pop(value)
        for channel, items in self.queues.items():
            for place, item in enumerate(items):
                yield from (((channel, place, at), value) for at, value in enumerate(item))

    def holding(self, contents: Mapping[Slot, Value | Cells]) -> "Path":
        """A copy of a tidy path with other contents."""
        path = self.fork()
        for slot, item in contents.items():
            if isinstance(item, Cells):
                assert isinstance(slot, Value)
                path.arrays[path.bound[slot]] = item
            elif isinstance(slot, Value):
                path.bound[slot] = item
        path.queues = {
            x: tuple(tuple(contents[x, k, at] for at in range(len(item))) for k, item in enumerate(items))  # type: ignore[misc]
            for x, items in self.queues.items()
        }
        return path


def joined(paths: list[Path]) -> Path:
    """Tidy paths of one shape as one. Those that parted last are joined first."""
    paths = sorted(paths, key=lambda path: [x.rank for x in path.conditions])
    while len(paths) > 1:
        at = max(range(len(paths) - 1), key=lambda at: _shared(*paths[at : at + 2]))
        paths[at : at + 2] = [_joined(*paths[at : at + 2])]
    return paths[0]


def _shared(a: Path, b: Path) -> int:
    """How many conditions they begin with alike."""
    pairs = zip(a.conditions, b.conditions, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] is pair[1], pairs))


def _joined(a: Path, b: Path) -> Path:
    shared = _shared(a, b)
    first, second = (all_of(path.conditions[shared:]) for path in (a, b))
    theirs = dict(b.contents())

    def either(x: Value | Cells, y: Value | Cells) -> Value | Cells:
        if isinstance(x, Cells):
            assert isinstance(y, Cells)
            return cells.chosen(first, x, y)
        assert isinstance(y, Value)
        return select(first, x, y)

    path = a.holding({slot: either(item, theirs.get(slot, item)) for slot, item in a.contents()})
    path.conditions = a.conditions[:shared] + (() if first is ~second else (first | second,))
    path.known = {x: y for x, y in a.known.items() if b.known.get(x) is y}
    path.has_input, path.outputs = a.has_input or b.has_input, max(a.outputs, b.outputs)
    path.visited = a.visited | b.visited
    return path


def _rank(symbol: Value) -> tuple[int, int]:
    return symbol.rank
