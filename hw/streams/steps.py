"""Run the generators on symbolic values for one turn: until each path waits for the next input.

Both sides of a branch are taken, and joined again. A loop is written out, unless it must be `rolled`, and a
path that would go round a rolled loop twice without an input ends the turn there instead.
"""

import functools
import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tailrace.cores.formats import Fixed, Format
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.python.imports import CONSTANT
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.channels import Assign, Emit, End, Name, Open, Receive
from tailrace.hw.programs.ir.statements import Allocate, Check, Fold, Load, Nest, Statement, Store
from tailrace.hw.programs.ir.values import FALSE, TRUE, Integer, Value, as_value, select, zero
from tailrace.hw.streams.cells import Cells
from tailrace.hw.streams.flow import ROOT, Branch, Flow, Head, Jump, Move
from tailrace.hw.streams.machine import Output, Saturation, Write, assigned
from tailrace.hw.streams.paths import Path, Place, joined

MOST_ELEMENTS = 1 << 17
MOST_STEPS = 400_000
"""In one turn, with its loops written out."""
MOST_LAPS = 4096
MOST_UNSURE_LAPS = 64
"""Of a loop that is written out though its count varies."""
MOST_QUEUED = 32
KEPT = (
    "this changes an array that has been yielded or stored, and Python would change that too; use a .copy()"
)


class RollError(Exception):
    """The loops with these heads cannot be written out."""

    def __init__(self, heads: Iterable[int]) -> None:
        self.heads = set(heads)


@dataclass(eq=False, kw_only=True)
class Rules:
    """How turns are run. `formats` are the user's, and variables of `state` round too."""

    b: Builder
    flow: Flow
    formats: Mapping[str, Format]
    most_outputs: int
    rolled: set[int] = field(default_factory=set)
    state: set[str] = field(default_factory=set)


class Turn:
    """What these paths do, and where they are then `waiting`. A prelude waits before its first yield."""

    def __init__(self, rules: Rules, paths: Iterable[Path], *, is_prelude: bool = False) -> None:
        self._rules, self._flow, self._is_prelude = rules, rules.flow, is_prelude
        self.outputs: list[Output] = []
        self.saturations: list[Saturation] = []
        self.checks: list[Check] = []
        self._waiting: dict[Hashable, list[Path]] = defaultdict(list)
        self._pending: list[tuple[Hashable, int, Path]] = []
        self._numbers, self._steps = itertools.count(), 0
        for path in paths:
            if self._step(path):  # alone, or it could be joined with one that is to wait there
                self._defer(path)
        while self._pending:
            earliest = self._earliest()
            for path in earliest:
                self._run(path, is_alone=len(earliest) == 1)
        self.waiting = {shape: joined(own) for shape, own in self._waiting.items()}

    def _defer(self, path: Path) -> None:
        heapq.heappush(self._pending, (path.time, next(self._numbers), path))

    def _earliest(self) -> list[Path]:
        time, _, first = heapq.heappop(self._pending)
        if not self._pending or self._pending[0][0] != time:
            return [first]
        paths, alike = [first], defaultdict[Hashable, list[Path]](list)
        while self._pending and self._pending[0][0] == time:
            paths.append(heapq.heappop(self._pending)[2])
        for path in paths:
            path.tidy()
            alike[path.shape].append(path)
        return list(map(joined, alike.values()))

    def _run(self, path: Path, *, is_alone: bool) -> None:
        """One step or, while no other path may be joined with it, many."""
        while self._step(path):
            if not is_alone or (self._pending and self._pending[0][0] <= path.time):  # type: ignore[operator]
                self._defer(path)
                return

    def _step(self, path: Path) -> bool:
        """Whether the path goes on."""
        at = path.place.step
        step = self._flow.steps[at]
        self._count(path)
        if path.is_parking and not isinstance(step, Move | Branch | Assign) and not _is_forward(step, at):
            self._hand_over(path)
            return True
        match step:
            case Move():
                live = self._flow.live[at + 1]
                for symbol, value in [(x, path(y)) for x, y in step.pairs if x in live]:
                    path.bind(symbol, value)
            case Jump():
                path.go(step.target)
                return True
            case Branch():
                return self._branch(path, step)
            case Head():
                if not self._enter(path, step):
                    return self._wait(path)
            case Open():
                path.places[step.channel] = Place(self._flow.entries[step.channel])
            case Receive():
                return self._receive(path, step)
            case Emit():
                return self._emit(path, step)
            case End():
                return self._wait(path) if len(path.stack) == 1 else self._finish(path)
            case Load() | Assign() if step.result not in self._flow.live[at + 1]:
                pass
            case Statement():
                self._rules.b.line = step.origin or self._rules.b.line
                if not self._execute(path, step, TRUE):
                    return False
        path.go(at + 1)
        return True

    def _count(self, path: Path) -> None:
        self._steps += 1
        if self._steps > MOST_STEPS:
            if heads := self._unrolled(path):
                raise RollError(heads[:1])
            raise CompileError("one turn has too many operations for any part; use smaller arrays")

    def _unrolled(self, path: Path) -> list[int]:
        """The heads of the loops that the path is in, and that are being written out."""
        heads = (head for place in path.places.values() for head in self._flow.loops[place.step])
        return [head for head in heads if head not in self._rules.rolled]

    def _branch(self, path: Path, step: Branch) -> bool:
        condition, at = path(step.condition), path.place.step
        if condition.constant is None:
            if step.head is not None and step.head not in self._rules.rolled:
                head = self._flow.steps[step.head]
                assert isinstance(head, Head)
                if head.count is None or not _is_bounded(path(head.count)):
                    raise RollError([step.head])
            other = path.fork(~condition)
            other.go(step.otherwise)
            self._defer(other)
            path.assume(condition)
        path.go(step.otherwise if condition is FALSE else at + 1)
        return True

    def _enter(self, path: Path, head: Head) -> bool:
        """Whether the loop has another lap in this turn."""
        at, laps = path.place
        if at not in self._rules.rolled:
            count = None if head.count is None or laps[-1] else path(head.count).constant
            if max(laps[-1], count or 0) > (MOST_ELEMENTS if self._is_prelude else MOST_LAPS):
                raise RollError([at])
            return True
        path.tidy()
        control = self._at_rest(path.fork(), path.places).control
        is_new, path.visited = control not in path.visited, path.visited | {control}
        return is_new

    def _at_rest(self, path: Path, channels: Iterable[Value]) -> Path:
        """With no count of the laps that these generators have made of rolled loops."""
        for channel in channels:
            step, laps = path.places[channel]
            pairs = zip(self._flow.loops[step], laps, strict=True)
            path.places[channel] = Place(step, tuple(0 if x in self._rules.rolled else n for x, n in pairs))
        return path

    def _wait(self, path: Path) -> bool:
        """The path's part in this turn ends."""
        path.tidy()
        if heads := self._unrolled(path):
            raise RollError(heads)
        for channel, items in path.queues.items():
            if len(items) > MOST_QUEUED:
                self._rules.b.line = channel.origin
                raise CompileError(
                    f"this pass over {channel.detail} falls ever further behind another; take all items from "
                    f"one `it = iter({channel.detail})`, and zip only streams that yield for each input"
                )
        self._waiting[self._at_rest(path, path.places).shape].append(path)
        return False

    def _receive(self, path: Path, step: Receive) -> bool:
        if step.channel not in path.queues:
            path.stack += (step.channel,)
            return True
        items = path.queues[step.channel]
        if not items and not path.has_ended:
            return self._wait(path)
        self._deliver(path, step, items[0] if items else None)
        path.queues[step.channel] = items[1:]
        path.go(path.place.step + 1)
        return True

    def _deliver(self, path: Path, step: Receive, item: Sequence[Value] | None) -> None:
        path.bind(step.found, as_value(item is not None))
        for at, result in enumerate(step.results):
            path.bind(result, zero(result.type) if item is None else item[at])

    def _caller(self, path: Path) -> Receive:
        step = self._flow.steps[path.places[path.stack[-2]].step]
        assert isinstance(step, Receive)
        return step

    def _finish(self, path: Path) -> bool:
        self._deliver(path, self._caller(path), None)
        self._hand_over(path)
        return True

    def _hand_over(self, path: Path) -> None:
        """From a generator to the one that has asked it for an item."""
        self._at_rest(path, path.stack[-1:])
        path.stack, path.is_parking = path.stack[:-1], False
        path.go(path.place.step + 1)

    def _emit(self, path: Path, step: Emit) -> bool:
        item = tuple(map(path, step.values))
        if path.stack[-1] is not ROOT:
            self._deliver(path, self._caller(path), item)
            path.is_parking = True
        elif self._is_prelude or path.outputs >= (self._rules.most_outputs if path.has_input else 1):
            return self._wait(path)
        else:
            when = path.is_taken
            if path.outputs == len(self.outputs):
                self.outputs.append(Output(when, FALSE, item))
            else:
                other = self.outputs[path.outputs]
                both = tuple(select(when, x, y) for x, y in zip(item, other.values, strict=True))
                self.outputs[path.outputs] = Output(
                    TRUE if when is ~other.when else when | other.when, FALSE, both
                )
            path.outputs += 1
        path.go(path.place.step + 1)
        return True

    def _execute(self, path: Path, statement: Statement, when: Value) -> bool:
        """A statement without control flow, which takes effect where `when` holds. False if it must raise."""
        match statement:
            case Allocate():
                path.bind(statement.array.memory, path.allocate(self._new_array(path, statement)))
            case Load():
                found = path.array(statement.array.memory).read(_address(path, statement))
                path.bind(statement.result, path.known.get(found, found))
            case Store():
                self._store(path, statement, when & path(statement.when))
            case Assign():
                path.bind(statement.result, self._rounded(path, path(statement.value), statement.name, when))
            case Name():
                self._name(path, statement)
            case Check():
                if (holds := path(statement.condition) | ~when) is not TRUE:
                    self.checks.append(replace(statement, condition=holds | ~path.is_taken))
                return holds is not FALSE
            case Nest():
                if not self._fill(path, statement, when):
                    return all(
                        self._block(path, statement, own) for own in self._points(path, statement, when)
                    )
            case Fold():
                return self._fold(path, statement, when)
            case _:
                raise CompileError(
                    "a stream cannot call hand-made hardware; join their components in Amaranth"
                )
        return True

    def _block(self, path: Path, statement: Nest | Fold, when: Value) -> bool:
        return all(self._execute(path, inner, when) for inner in statement.body)

    def _points(self, path: Path, statement: Nest | Fold, when: Value) -> Iterator[Value]:
        """Binds the indices of each point in turn, and gives whether it exists."""
        counts = [path(axis.count) for axis in statement.axes]
        first = next((x for x in statement.body if isinstance(x, Load)), None)
        indices = []
        for axis, count in zip(statement.axes, counts, strict=True):
            forwards = list(map(as_value, range(self._most(count))))
            indices.append([(index, index < count) for index in forwards])
            if count.constant is None and first and len(counts) == 1:
                path.bind(axis.index, count)  # the items of a deque stand still when counted from the end
                if _address(path, first).constant is not None:
                    indices[-1] = [(count - 1 - index, exists) for index, exists in indices[-1]]
        for point in itertools.product(*indices):
            self._count(path)
            exists = when
            for axis, (index, is_inside) in zip(statement.axes, point, strict=True):
                path.bind(axis.index, index)
                exists = exists if is_inside is TRUE else exists & is_inside
            yield exists

    def _fill(self, path: Path, nest: Nest, when: Value) -> bool:
        """A long array that is filled with one constant needs no step for each element."""
        store = nest.body[0] if len(nest.body) == 1 else None
        if not isinstance(store, Store) or store.value.constant is None or (when & store.when) is not TRUE:
            return False
        array = path.array(store.array.memory)
        size = math.prod(path(axis.count).constant or 0 for axis in nest.axes)
        if (
            size != array.size
            or store.indices != tuple(x.index for x in nest.axes)
            or array.name
            or array.is_kept
        ):
            return False
        array = path.own_array(store.array.memory)
        array.base, array.writes = [store.value] * size, ()
        return True

    def _fold(self, path: Path, fold: Fold, when: Value) -> bool:
        """In a balanced tree."""
        reductions, terms = fold.reductions, []
        identities = tuple(path(r.identity) for r in reductions)
        for exists in self._points(path, fold, TRUE):
            if not self._block(path, fold, when & exists):
                return False
            terms.append(
                [select(exists, path(r.term), x) for r, x in zip(reductions, identities, strict=True)]
            )
        operands = [*(r.left for r in reductions), *(r.right for r in reductions)]
        while len(terms) > 1:
            pairs, terms = zip(terms[::2], terms[1::2], strict=False), terms[len(terms) & ~1 :]
            for left, right in reversed(list(pairs)):
                for symbol, value in zip(operands, left + right, strict=True):
                    path.bind(symbol, value)
                terms.insert(0, [path(r.combined) for r in reductions])
        for reduction, total in zip(reductions, terms[0] if terms else identities, strict=True):
            path.bind(reduction.result, total)
        return True

    def _most(self, length: Value) -> int:
        """The greatest that a length can be. Parameters that it depends on become fixed."""
        specialisation = self._rules.b.specialisation
        if length.range.greatest > (MOST_LAPS if length.constant is None else MOST_ELEMENTS):
            if length.constant is None and specialisation.decides(length):
                specialisation.fix(length, self._rules.b.line)
            raise CompileError(
                f"a stream's arrays have a fixed shape, with at most {MOST_ELEMENTS:,} elements; "
                "keep history in a deque with a maxlen, or in an array with a running index"
            )
        return max(length.range.greatest, 0)

    def _new_array(self, path: Path, statement: Allocate) -> Cells:
        size = self._most(as_value(math.prod(self._most(path(length)) for length in statement.array.shape)))
        element = statement.array.element
        return Cells([zero(element)] * size, size, element, owner=path.identity)

    def _store(self, path: Path, store: Store, when: Value) -> None:
        if when is FALSE:
            return
        if path.array(store.array.memory).owner is CONSTANT:
            raise CompileError(
                "this writes to a global or to a parameter, which is constant; write to a .copy()"
            )
        array, value = path.own_array(store.array.memory), path(store.value)
        if array.is_kept:
            raise CompileError(KEPT)
        value = self._rounded(path, value, array.name, when) if array.name else value
        array.write(Write(_address(path, store), value, when))

    def _name(self, path: Path, statement: Name) -> None:
        if path.array(statement.memory).owner is CONSTANT:
            return
        array = path.own_array(statement.memory)
        if (name := statement.name) is None:
            array.is_kept = True
        elif array.name != name:
            round_one = functools.cache(lambda x: self._rounded(path, x, name, TRUE))
            array.base, array.writes = list(map(round_one, array.elements())), ()
            array.name = statement.name

    def _rounded(self, path: Path, value: Value, name: str, when: Value) -> Value:
        """What a variable of that name holds once it is given the value."""
        format = self._rules.formats.get(name)
        if not isinstance(value.type, Integer):
            if format is None and (name not in self._rules.state or not value.operands):
                return value
            self.saturations.append(Saturation(name, when & path.is_taken, new := assigned(value, name)))
            return new
        if not isinstance(format, Fixed) or format.fraction_bits:
            return value
        if format.overflow == "wrap":
            return values.wrap(value, Integer(*format.limits))
        least, greatest = format.limits
        self.saturations.append(
            Saturation(name, when & path.is_taken & ((value < least) | (value > greatest)))
        )
        return values.minimum(values.maximum(value, least), greatest)


def _is_forward(step: object, at: int) -> bool:
    return isinstance(step, Jump) and step.target > at


def _is_bounded(count: Value) -> bool:
    return count.constant is not None or count.range.greatest <= MOST_UNSURE_LAPS


def _address(path: Path, access: Load | Store) -> Value:
    array = access.array
    pairs = [
        (path(array.offset), TRUE),
        *zip(map(path, access.indices), map(path, array.strides), strict=True),
    ]
    if all(x.op == y.op == "constant" for x, y in pairs):
        return as_value(sum(x.detail * y.detail for x, y in pairs))
    return values.linear((1, x * y) for x, y in pairs)
