"""Find what a loop carries from turn to turn, by interpreting its body until the guess holds.

The first guess is that only the scalars and addresses that the body assigns to change, that Python ints which
start at zero or above stay there, and that lengths which change only shrink. Each trial that shows otherwise
widens the guess, so few are needed.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from tailrace.hw.programs.front.builder import Builder, Region
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_scalar, held, number_of
from tailrace.hw.programs.front.objects import NUMBERS, Choice, Scalar, Tensor, like
from tailrace.hw.programs.front.python import merging
from tailrace.hw.programs.front.python.branches import CHANGES_FORM
from tailrace.hw.programs.front.python.merging import Copied, Merger, Role
from tailrace.hw.programs.front.python.state import Cell, Heap, State, pairs
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.statements import Carried, Loop
from tailrace.hw.programs.ir.values import TRUE, Integer, Value, fitted

Place: TypeAlias = tuple[Cell, int]
"""A cell, and the number of a leaf in it."""

MOST_TRIALS = 40
SHORTEST_LINE = 8


class FirstTurnError(Exception):
    """The first turn works in other types than the rest, so it needs its own copy of the body."""


@dataclass(frozen=True)
class Turns:
    """A loop. `run` interprets a turn, and gives the condition on which it is the last.

    The body assigns to the cells in `assigned`, and in place to those in `updated`. No turn reads what
    the last left in those that are `unread`.
    """

    index: Value
    count: Value | None
    run: Callable[[Value], Value]
    assigned: set[Cell]
    updated: set[Cell]
    unread: set[Cell]
    can_unroll: bool
    can_peel: bool


class _Guess(NamedTuple):
    """About a leaf that changes. Leaves with the same start and `group` stay equal."""

    group: Hashable
    is_bounded: bool


class Carrier:
    """Emits one loop, and leaves the variables as they are after it."""

    def __init__(self, b: Builder, heap: Heap, turns: Turns) -> None:
        self.b, self.heap, self.turns, self.merger = b, heap, turns, Merger(b, heap)
        self.head = heap.read()
        self.guesses: dict[Place, _Guess] = {}
        self.first_arithmetic: list[Hashable] | None = None
        self._starts: dict[Place, tuple[Value, Role]] = {}
        for cell in (turns.assigned | turns.updated).intersection(self.head):
            self.head[cell] = self._as_scalars(self.head[cell])
            for at, (_, role) in enumerate(merging.leaves(self.head[cell])):
                if role.kind in ("number", "int") or (role.kind == "memory" and cell in turns.assigned):
                    self.guesses[cell, at] = _Guess((cell, at), is_bounded=True)

    def emit(self) -> None:
        """Trials, until one changes no guess."""
        b, turns, line, logged = self.b, self.turns, self.b.line, len(self.b.arithmetic)
        for _ in range(MOST_TRIALS):
            del b.arithmetic[logged:]
            symbols = self._symbols()
            self.heap.write(self._state({place: self._seen(place, x) for place, x in symbols.items()}))
            inside = TRUE if turns.count is None else turns.index < turns.count
            with b.inside("loop", inside, turns.index if turns.can_unroll else None) as region:
                stop = turns.run(turns.index)
                b.line = line
                ends = self._ends(self.heap.read(), b.arithmetic[logged:])
            if ends is not None and self._holds(symbols, ends, region):
                if self.first_arithmetic not in (None, b.arithmetic[logged:]):
                    raise FirstTurnError
                self._close(symbols, ends, region, stop)
                return
        raise b.unrolling(CompileError("a variable keeps changing its type in this loop; give it one type"))

    def _as_scalars(self, item: Any) -> Any:
        if isinstance(item, tuple):
            return like(item, [self._as_scalars(part) for part in item])
        x = as_scalar(self.b, item) if isinstance(item, NUMBERS) else item
        return held(self.b, x, x.dtype) if isinstance(x, Scalar) else x

    def _leaves(self) -> Iterator[tuple[Place, Value, Role]]:
        for cell, item in self.head.items():
            for at, (leaf, role) in enumerate(merging.leaves(item)):
                yield (cell, at), leaf, role

    def _symbols(self) -> dict[Place, Value]:
        """What each leaf that changes is at the start of a turn."""
        made: dict[Hashable, Value] = {}
        symbols, self._starts = {}, {}
        for place, start, role in self._leaves():
            if (guess := self.guesses.get(place)) is None:
                continue
            name, type = self._name(place[0]), role.type
            if role.kind == "int" and guess.is_bounded and self.b.facts.ordered(0, start):
                assert isinstance(type, Integer)
                type = Integer(0, type.greatest)
            key = (guess, start, role)
            if key not in made:
                made[key] = self.b.chosen_memory(name) if role.kind == "memory" else values.symbol(name, type)
            symbols[place], self._starts[place] = made[key], (start, role)
        return symbols

    def _name(self, cell: Cell) -> str:
        """The items of a list go by the name of a variable that holds it."""
        if isinstance(cell.key, str):
            return cell.key
        names = (x.key for x, item in self.head.items() if id(item) == cell.owner and isinstance(x.key, str))
        return next(names, "item")

    def _seen(self, place: Place, symbol: Value) -> Value:
        """A length that only shrinks says so, which bounds the memory."""
        start, role = self._starts[place]
        is_shrinking = role.kind == "length" and self.guesses[place].is_bounded
        return values.minimum(symbol, start) if is_shrinking else symbol

    def _state(self, new: dict[Place, Value]) -> State:
        state = {}
        for cell, item in self.head.items():
            own = [new.get((cell, at), leaf) for at, (leaf, _) in enumerate(merging.leaves(item))]
            state[cell] = self.merger.finished(merging.replaced(item, own))
        return state

    def _is_known(self, value: Value) -> bool:
        return value.rank < self.turns.index.rank or all(x in self.b.constants for x in value.symbols)

    def _ends(self, state: State, arithmetic: list[Hashable]) -> dict[Place, Value] | None:
        """Each leaf at the end of a turn. None if a cell needed another form, which it now has."""
        ends, is_settled = {}, True
        for cell, start, end in pairs(self.head, state):
            if not self.heap.keeps_form(cell, start, end):
                raise self.b.unrolling(CompileError(CHANGES_FORM))
            wider, end = self.merger.unify(start, self._shifted(start, end))
            both = zip(merging.leaves(wider), merging.leaves(end), strict=True)
            filled = [self.merger.fill(x, y, role, self._is_known) for (x, role), (y, _) in both]
            if merging.form(wider) != merging.form(start) or filled != [x for x, _ in merging.leaves(start)]:
                if self.turns.can_peel and cell not in self.turns.unread:
                    self._note_change(start, wider, arithmetic)
                self.head[cell], is_settled = merging.replaced(wider, filled), False
                self.guesses = {place: guess for place, guess in self.guesses.items() if place[0] != cell}
                for at, (first, (last, role)) in enumerate(zip(filled, merging.leaves(end), strict=True)):
                    if role.kind in ("number", "int", "memory") and first is not last:
                        self.guesses[cell, at] = _Guess((cell, at), is_bounded=True)
            ends.update({(cell, at): leaf for at, (leaf, _) in enumerate(merging.leaves(end))})
        return ends if is_settled else None

    def _shifted(self, start: Any, end: Any) -> Any:
        """A long row of constants of which some change is taken for a delay line, where all will in time."""
        before, after = merging.copied(start), merging.copied(end)
        old, new = (x.items if isinstance(x, Copied) else x for x in (before, after))
        if start is end or not (isinstance(old, tuple) and isinstance(new, tuple) and len(old) == len(new)):
            return end
        changed = next((x for x in new if isinstance(x, Scalar) and x.parts[0].constant is None), None)
        constants = [x for x in old if isinstance(x, NUMBERS)]
        if changed is None or len(constants) < SHORTEST_LINE or len(set(map(repr, constants))) > 1:
            return end
        items = like(new, [changed if isinstance(x, NUMBERS) else x for x in new])
        return replace(after, items=items) if isinstance(after, Copied) else items

    def _note_change(self, old: Any, new: Any, arithmetic: list[Hashable]) -> None:
        """A start of another type needs no turn of its own if the operations are the same either way."""
        if isinstance(new, Choice):
            before = [x.item for x in old.options] if isinstance(old, Choice) else [old]
            kinds = [[x for x in group if _is_typed(x)] for group in (before, [x.item for x in new.options])]
            if 0 < len(kinds[0]) < len(kinds[1]):
                raise FirstTurnError
        elif isinstance(new, tuple | Copied) and isinstance(old, tuple | Copied | list):
            for x, y in zip(*(z.items if isinstance(z, Copied) else z for z in (old, new)), strict=True):
                self._note_change(x, y, arithmetic)
        elif isinstance(new, Scalar) and isinstance(old, (Scalar, *NUMBERS)):
            x = as_scalar(self.b, old)
            # In a stream a second copy is all that hardware again, and float64 computes as Python does.
            is_harmless = self.b.is_stream and x.dtype.weak and new.dtype.numpy in (float, complex)
            if x.dtype != new.dtype and not (
                is_harmless and number_of(x.parts[0]) == number_of(new.parts[0])
            ):
                if number_of(x.parts[0]) != number_of(new.parts[0]) and self.b.types.format is None:
                    raise FirstTurnError
                if self.first_arithmetic is None:
                    self.first_arithmetic = arithmetic

    def _holds(self, symbols: dict[Place, Value], ends: dict[Place, Value], region: Region) -> bool:
        """Whether the guesses were right. If not, they are widened."""
        facts, before = region.facts, dict(self.guesses)
        firsts: dict[Value, Value] = {}
        for place, start, role in self._leaves():
            end, is_layout = ends[place], role.kind in ("length", "place")
            if merging.is_junk(end):
                continue
            if place not in symbols:
                if end is not start and not (is_layout and facts.equal(start, end)):
                    self.guesses[place] = _Guess(None if is_layout else place, is_bounded=True)
                continue
            symbol, guess = symbols[place], self.guesses[place]
            first = firsts.setdefault(symbol, end)
            if first is not end and not facts.equal(first, end):
                guess = guess._replace(group=(guess.group, place))
            if role.kind == "length" and guess.is_bounded and not facts.ordered(end, start):
                guess = guess._replace(is_bounded=False)
            if role.kind == "int" and not symbol.range.signed and not facts.ordered(0, end):
                guess = guess._replace(is_bounded=False)
            self.guesses[place] = guess
        return self.guesses == before

    def _close(
        self,
        symbols: dict[Place, Value],
        ends: dict[Place, Value],
        region: Region,
        stop: Value,
    ) -> None:
        b, count = self.b, self.turns.count
        has_turn = TRUE if count is None else b.facts.decide(count > 0)
        carried: dict[Value, Carried] = {}
        finals = {}
        for place, current in symbols.items():
            (start, role), end = self._starts[place], ends[place]
            end = current if merging.is_junk(end) else end
            if current not in carried:
                is_memory = role.kind == "memory"
                final = (
                    b.chosen_memory(current.detail)
                    if is_memory
                    else values.symbol(current.detail, current.type)
                )
                carried[current] = Carried(
                    current, fitted(start, current.type), fitted(end, current.type), final
                )
            if end is current:
                finals[place] = start
            elif self._is_known(end) and role.kind != "memory":
                finals[place] = values.select(has_turn, end, start)
            else:
                finals[place] = self._seen(place, carried[current].final)
        for owner in {place[0].owner for place in symbols}.intersection(b.frozen):
            raise b.unrolling(CompileError(b.frozen[owner][1]))
        b.emit(Loop, self.turns.index, count, tuple(region.statements), tuple(carried.values()), stop)
        state = self._state(finals)
        self.heap.write({cell: _after_loop(item) for cell, item in state.items()})


def _after_loop(item: Any) -> Any:
    return replace(item, after_loop=True) if isinstance(item, Choice) else item


def _is_typed(item: Any) -> bool:
    """Whether operations on it depend on its type."""
    return isinstance(item, (Scalar, Tensor, tuple, list, Copied, *NUMBERS))
