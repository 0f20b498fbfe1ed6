"""The pass that keeps a loop's arrays on chip, and turns the statements that use them into instructions.

The sequencer still runs the loop, with its scalars, branches and checks. The loop as it was stays too, for
runs whose arrays are too large.
"""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tailrace.hw.programs.coprocessors.resident.coprocessor import ResidentKind
from tailrace.hw.programs.coprocessors.resident.instructions import (
    Capacity,
    Extent,
    Instruction,
    Names,
    Operation,
    Receive,
    Summation,
    Transfer,
    UnfitError,
    Work,
)
from tailrace.hw.programs.coprocessors.resident.overlap import Item, overlapped
from tailrace.hw.programs.coprocessors.resident.preparation import (
    fused,
    handed_on,
    hoisted,
    in_place,
    stepped,
    widened,
)
from tailrace.hw.programs.coprocessors.resident.selection import Rooms, Selection, scalar_access
from tailrace.hw.programs.ir.exchange import Exchange
from tailrace.hw.programs.ir.offload import Offload, Query
from tailrace.hw.programs.ir.rewrite import blocks_of, copied, results_of, substituted, values_in, walk
from tailrace.hw.programs.ir.statements import (
    Allocate,
    Array,
    Block,
    Fold,
    If,
    Load,
    Loop,
    Merge,
    Nest,
    Routine,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import BOOL, FALSE, TRUE, Type, Value, fitted, symbol
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.passes.aliases import Aliases
from tailrace.hw.programs.passes.effects import accesses, effects, symbols_in
from tailrace.hw.programs.passes.facts import Facts, conjunction, plain
from tailrace.hw.programs.passes.pipelines import Limits
from tailrace.hw.programs.passes.scopes import Scope, holding, let

LEAST_COUNT = 16
"""Of a loop's turns, and of both sides of a block in it, in the example. Less would not repay the copies."""


def offload_resident(routine: Routine) -> Routine:
    """The routine with instructions in each outermost loop that works on blocks of a matrix."""
    if not any(len(access.axes) >= 2 for access in accesses(routine.body)):
        return routine
    scope = Scope(Facts().given(*routine.given), Aliases(routine), Limits())
    body = tuple(_Finder(routine).block(routine.body, scope))
    return routine if body == routine.body else replace(routine, body=body)


class _Finder:
    def __init__(self, routine: Routine) -> None:
        self.estimates, self.example = Estimates(routine.body, routine.example), routine.example
        self.kinds: dict[Type, ResidentKind] = {}
        self.numbers = itertools.count()

    def block(self, block: Block, scope: Scope) -> Iterator[Statement]:
        for statement, here in zip(block, scope.along(block), strict=False):
            if isinstance(statement, Loop):
                with contextlib.suppress(UnfitError):
                    yield from self.guarded(statement, here)
                    continue
            if isinstance(statement, Loop | If):
                inner = zip(blocks_of(statement), here.inside(statement), strict=True)
                statement = holding(statement, *itertools.starmap(self.block, inner))
            yield statement

    def is_long(self, count: Value | None) -> bool:
        number = None if count is None else self.estimates.number(count)
        return number is None or number >= LEAST_COUNT

    def element(self, loop: Loop) -> Type:
        """That of the first matrix of which it uses a large block."""
        if self.is_long(loop.count) and not any(isinstance(x, Offload | Exchange) for x in walk(loop.body)):
            for access in accesses(loop.body):
                array, moving = access.statement.array, symbols_in(access.statement.indices)
                axes = [axis for axis in access.axes if axis.index in moving]
                if len(array.shape) == len(axes) == 2 and all(self.is_long(count) for _, count in axes):
                    return array.element
        raise UnfitError("the loop has no large block")

    def guarded(self, loop: Loop, scope: Scope) -> Block:
        """What takes the loop's place."""
        element = self.element(loop)
        kind = self.kinds.setdefault(element, ResidentKind(element, Names()))
        before, steady, guards, finals = in_place(loop, scope.aliases, self.example)
        resident = _Resident(steady, scope.given(*guards), kind, next(self.numbers))
        query, new = resident.statements()
        second: dict[Value, Value] = {}
        first: dict[Value, Value] = {}
        fast, slow = copied((*before, *new), first), copied((loop,), second)
        ends = [substituted(finals.get(c.final, c.final), first) for c in loop.carried]
        merges = tuple(
            Merge(c.final, fitted(end, c.final.type), second[c.final])
            for c, end in zip(loop.carried, ends, strict=True)
        )
        return query, If(conjunction([*guards, *query.results]), fast, slow, merges, origin=loop.origin)


class _Resident:
    """One loop. Its resident arrays are those of the kind's element that its nests use."""

    def __init__(self, loop: Loop, scope: Scope, kind: ResidentKind, number: int) -> None:
        self._loop, self._scope, self._kind, self._number = loop, scope, kind, number
        self._body = fused(tuple(widened(loop.body, scope.inside(loop)[0], kind.element)))
        self._varying = effects(loop).defines | effects(self._body.visible).defines
        in_nests = (
            x for x in accesses(self._body.visible) if any(isinstance(s, Nest | Fold) for s in x.path)
        )
        arrays = (x.statement.array for x in in_nests)
        self._arrays = {x.memory: x for x in arrays if x.element == kind.element}
        self._require_plain()
        self._outer = [x for x in self._arrays.values() if x.memory not in self._varying]
        extents = {x.memory: Extent(*(TRUE, *x.shape)[-2:]) for x in self._outer}
        self._skews: dict[Value, Value] = {}
        extents |= dict(self._local_extents(self._body.visible, scope.inside(loop)[0]))
        if extents.keys() != self._arrays.keys():
            raise UnfitError("control flow chooses an array")
        self._rooms, self._has_block = Rooms(extents, self._skews), False

    def _require_plain(self) -> None:
        """Each array is seen in one way, and through one symbol."""
        used, aliases = {x.statement.array for x in accesses(self._body.visible)}, self._scope.aliases
        for own, other in itertools.product(self._arrays.values(), used):
            if own != other and aliases.may_alias(own.memory, other.memory):
                raise UnfitError("an array has two views")
        if not handed_on((self._loop,)).isdisjoint(self._arrays):
            raise UnfitError("control flow hands an array on")
        for array in self._arrays.values():
            if len(array.shape) not in (1, 2) or array.strides[-1] is not TRUE:
                raise UnfitError("an array does not lie in rows")
            is_steady = self._varying.isdisjoint(symbols_in(values_in(array)))
            if array.memory not in self._varying and not (is_steady and self._exists(array)):
                raise UnfitError("an array cannot be copied before the loop")

    def _exists(self, array: Array) -> bool:
        """Whether all its elements do before the loop, whatever becomes of the checks in it."""
        facts, aliases = self._scope.facts, self._scope.aliases
        layout = list(values_in(array))[1:]
        return aliases.is_whole(array) or all(
            len(x.shape) == len(array.shape) and all(map(facts.equate, list(values_in(x))[1:], layout))
            for x in aliases.origins(array.memory)
        )

    def _local_extents(self, block: Block, scope: Scope) -> Iterator[tuple[Value, Extent]]:
        """A length that changes is bounded by one of the outer arrays'.

        A vector that is shorter by some k, as `a[k:, k]` is, starts at k, and so in the lane of its source.
        """
        lengths = list(dict.fromkeys(x for array in self._outer for x in array.shape))

        def bound(length: Value, facts: Facts) -> Value:
            if self._varying.isdisjoint(length.symbols):
                return length
            if (found := next((x for x in lengths if facts.prove(length <= x)), None)) is None:
                raise UnfitError("a temporary has no bound")
            return found

        for statement, here in zip(block, scope.along(block), strict=False):
            if isinstance(statement, Allocate) and statement.array.memory in self._arrays:
                if statement.array != self._arrays[statement.array.memory]:
                    raise UnfitError("a temporary is reshaped")
                shape = (TRUE, *statement.array.shape)[-2:]
                extent = Extent(*(bound(x, here.facts) for x in shape))
                if (skew := plain(extent.columns) - plain(shape[1])).symbols <= self._varying:
                    self._skews[statement.array.memory] = skew
                yield statement.array.memory, extent
            elif isinstance(statement, Loop | If):
                for inner in zip(blocks_of(statement), here.inside(statement), strict=True):
                    yield from self._local_extents(*inner)

    def statements(self) -> tuple[Query, Block]:
        """Whether the arrays fit; and, if they do, the copies around the loop of instructions."""
        (loop,) = self._block((replace(self._loop, body=self._body.visible),), self._scope)
        if not self._has_block:
            raise UnfitError("the loop has no block")
        fits, written = symbol("fits", BOOL), effects(self._loop).writes
        work = Work(self._number, Capacity(self._rooms.all))
        query = Query(self._kind, work, (let(fits, TRUE),), (fits,), origin=loop.origin)
        loads = [self._transfer(x, is_store=False) for x in self._outer]
        stores = [self._transfer(x, is_store=True) for x in self._outer if x.memory in written]
        return query, (*loads, loop, *stores)

    def _transfer(self, array: Array, *, is_store: bool) -> Offload:
        """The model has one copy of each array, so to it this is nothing."""
        size, stride = array.element_bytes, (FALSE, *array.strides)[-2]
        transfer = Transfer(
            self._rooms.of[array.memory], array.memory + size * array.offset, size * stride, is_store
        )
        return Offload(self._kind, Work(self._number, transfer), (), origin=self._loop.origin)

    def _block(self, block: Block, scope: Scope) -> list[Statement]:
        return overlapped(self._items(block, scope))

    def _items(self, block: Block, scope: Scope) -> Iterator[Item]:
        for statement, here in zip(block, scope.along(block), strict=False):
            used, originals = effects(statement), self._body.originals.get(statement, (statement,))
            new: Iterable[Statement]
            if (used.reads | used.writes).isdisjoint(self._arrays):
                new = originals
            elif isinstance(statement, Load | Store):
                new = self._calls([scalar_access(statement, self._rooms, self._kind.names)], originals)
            elif isinstance(statement, Loop) and any(x.distance > 1 for x in statement.carried):
                raise UnfitError("only a pipeline keeps a variable for several turns")
            elif not isinstance(statement, Nest | Fold):
                inner = zip(blocks_of(statement), here.inside(statement), strict=True)
                outer = holding(statement, *itertools.starmap(self._block, inner))
                new = [replace(outer, overlaps=False) if isinstance(outer, Loop) else outer]
            elif len(originals) == 1 and (simpler := stepped(statement) or hoisted(statement)):
                yield from self._items(simpler, here)
                continue
            else:
                selection = Selection(statement, self._rooms, self._kind.names, here.facts)
                new = self._calls(selection.instructions, originals, selection.folds)
            yield from (Item(x, statement, here) for x in new)

    def _calls(
        self, instructions: Sequence[Instruction], body: Block, folds: tuple[Summation, ...] = ()
    ) -> Iterator[Offload]:
        """The last has all the work in the model, and gives the results."""
        self._has_block |= any(x.unit.operation in (Operation.UPDATE, Operation.SUM) for x in instructions)
        results, origin = tuple(results_of(body[-1])), body[-1].origin
        orders: list[Instruction | Receive] = [*instructions, Receive()] if results else [*instructions]
        *others, last = orders
        for order in others:
            yield Offload(self._kind, Work(self._number, order), (), is_on_chip=True, origin=origin)
        yield Offload(self._kind, Work(self._number, last, folds), body, results, True, origin=origin)
