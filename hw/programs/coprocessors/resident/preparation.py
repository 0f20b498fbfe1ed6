"""Rewrites that bring a loop's statements into the forms for which there are instructions."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from tailrace.hw.programs.coprocessors.products.distribution import distributed
from tailrace.hw.programs.coprocessors.resident.instructions import UnfitError
from tailrace.hw.programs.coprocessors.stencils.layouts import settled
from tailrace.hw.programs.ir.rewrite import (
    blocks_of,
    copied,
    free_symbols,
    substituted,
    values_in,
    walk,
    with_blocks,
)
from tailrace.hw.programs.ir.statements import (
    Allocate,
    Array,
    Axis,
    Block,
    Check,
    Fold,
    If,
    Load,
    Loop,
    Nest,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import ADDRESS, FALSE, SIZE, TRUE, Type, Value, symbol
from tailrace.hw.programs.loops.estimates import SMALL_VECTOR
from tailrace.hw.programs.loops.space import guarded
from tailrace.hw.programs.passes.aliases import Aliases
from tailrace.hw.programs.passes.dependences import are_independent, has_hazard
from tailrace.hw.programs.passes.effects import accesses, axes_of, effects, symbols_in
from tailrace.hw.programs.passes.ends import check_at_ends
from tailrace.hw.programs.passes.facts import conjunction, plain
from tailrace.hw.programs.passes.scopes import Scope, holding, rewritten


class InPlace(NamedTuple):
    """Given the `guards`, these do what a loop does. Some of its variables then end as the `finals`."""

    before: Block
    loop: Loop
    guards: tuple[Value, ...]
    finals: dict[Value, Value]


def in_place(loop: Loop, aliases: Aliases, example: Mapping[Value, int]) -> InPlace:
    """A variable that takes a new array in each turn, as in `x = a @ x`, has it copied to one of its own."""
    loop, guards, finals = settled(loop, aliases, example)
    renewed = [carried for carried in loop.carried if aliases.roots(carried.current)]
    if not renewed:
        return InPlace((), loop, guards, finals)
    fresh = {x.array.memory: x.array for x in loop.body if isinstance(x, Allocate)}
    before, copies, own = list[Statement](), list[Statement](), effects(loop)
    known: dict[Value, Value] = {}
    for carried in renewed:
        array, others = fresh.pop(carried.next, None), (own.reads | own.writes) - own.defines
        layouts = {x.statement.array for x in accesses(loop.body) if x.memory is carried.current}
        if array is None or not layouts <= {array._replace(memory=carried.current)}:
            raise UnfitError("a variable changes its layout")
        if not layouts or own.defines.intersection(*(x.symbols for x in array.shape)):
            raise UnfitError("a variable is not read, or changes its shape")
        if carried.current in own.writes or aliases.any_alias(others & own.writes, [carried.initial]):
            raise UnfitError("a variable's first array is written")
        home = array._replace(memory=symbol(carried.current.detail, ADDRESS))
        before += [Allocate(home, origin=loop.origin), _copy(carried.initial, home, loop)]
        copies.append(_copy(carried.next, home, loop))
        known[carried.current] = finals[carried.final] = home.memory
    rest = tuple(carried for carried in loop.carried if carried not in renewed)
    new = substituted(replace(loop, body=(*loop.body, *copies), carried=rest), known)
    return InPlace(tuple(before), new, (*guards, TRUE if loop.count is None else loop.count > 0), finals)


def _copy(source: Value, target: Array, loop: Loop) -> Nest:
    axes = tuple(Axis(symbol("i", SIZE), length) for length in target.shape)
    indices, element = tuple(axis.index for axis in axes), symbol("element", target.element)
    body = Load(element, target._replace(memory=source), indices), Store(target, indices, element)
    return Nest(axes, body, origin=loop.origin)


def widened(block: Block, scope: Scope, element: Type) -> Iterator[Statement]:
    """With nests over two axes in place of the loops that work on a block of such elements, line by line.

    These are for the coprocessor alone: one of their points may load what a later one stores.
    """
    for statement, here in zip(block, scope.along(block), strict=False):
        is_block = _walks_block(statement, element)
        if is_block and (nests := _independent(statement, here) or _distributed(statement, here)):
            yield from nests
        elif isinstance(statement, Loop | If):
            inner = zip(blocks_of(statement), here.inside(statement), strict=True)
            yield holding(statement, *(widened(*pair, element) for pair in inner))
        else:
            yield statement


def _walks_block(statement: Statement, element: Type) -> bool:
    """Whether it has two axes, of which one is a loop's."""
    has_loop = any(isinstance(x, Loop) for x in walk([statement]))
    depth = max((len(access.axes) for access in accesses(statement)), default=0)
    is_own = all(access.statement.array.element == element for access in accesses(statement))
    return isinstance(statement, Loop | Nest) and has_loop and depth == 2 and is_own


def _independent(loop: Statement, scope: Scope) -> Block:
    """A loop over rectangular nests and folds, as a nest, if no turn depends on another."""
    if not isinstance(loop, Loop) or loop.carried or loop.stop is not FALSE:
        return ()
    *checks, loop = rewritten((loop,), scope, check_at_ends)
    assert isinstance(loop, Loop)
    inside, own = list(walk(loop.body)), effects(loop).defines
    counts = symbols_in(count for x in inside for _, count in axes_of(x))
    if (
        loop.count is None
        or counts & own
        or not all(isinstance(x, Nest | Fold | Load | Store) for x in inside)
    ):
        return ()
    pairs = itertools.combinations_with_replacement(accesses(loop.body), 2)
    if has_hazard(loop.body, *scope.inside(loop)) or not are_independent(pairs, loop, scope):
        return ()
    return *checks, Nest(axes_of(loop), loop.body, origin=loop.origin)


def _distributed(statement: Statement, scope: Scope) -> Block:
    """A rectangular nest for each store, in which a triangle's other half is masked."""
    checks, parts = distributed(statement, scope) or ((), [])
    found = [own for _, own in parts if own and not own.carried]
    if not found or len(found) < len(parts):
        return ()
    bodies = (tuple(guarded(x, own.guard) for x in own.accesses) for own in found)
    nests = (Nest(own.axes, body, origin=own.origin) for own, body in zip(found, bodies, strict=True))
    return (*checks, *(x for nest in nests for x in copied((nest,), {})))


class Fused(NamedTuple):
    """A block as the coprocessor sees it. Some of its nests stand for two, their `originals`."""

    visible: Block
    originals: dict[Statement, Block]


def fused(block: Block) -> Fused:
    """Without the temporary matrices that only keep a statement from reading what it has written.

    An update needs none, since it takes its rows and columns into registers first.
    """
    uses, originals = Counter(access.memory for access in accesses(block)), dict[Statement, Block]()
    local = {x.array.memory for x in walk(block) if isinstance(x, Allocate) and uses[x.array.memory] == 2}
    local -= handed_on(block)

    def change(block: Block) -> list[Statement]:
        new: list[Statement] = []
        for statement in block:
            is_new = new and new[-1] not in originals
            if is_new and (both := _joined(new[-1], statement, local)):
                originals[both] = new.pop(), statement
                statement = both
            new.append(with_blocks(statement, change) if isinstance(statement, Loop | If) else statement)
        return new

    return Fused(tuple(change(block)), originals)


def handed_on(block: Block) -> set[Value]:
    """What its loops and branches give to their variables, and those variables."""
    carried = (value for x in walk(block) if isinstance(x, Loop) for value in values_in(x.carried))
    return {*carried, *(value for x in walk(block) if isinstance(x, If) for value in values_in(x.merges))}


def _joined(first: Statement, second: Statement, local: set[Value]) -> Nest | None:
    if not (
        isinstance(first, Nest) and isinstance(second, Nest) and len(first.axes) == len(second.axes) == 2
    ):
        return None
    pairs = list(zip(first.axes, second.axes, strict=True))
    if any(plain(a.count) is not plain(b.count) for a, b in pairs):
        return None
    *loads, store = copied(first.body, {a.index: b.index for a, b in pairs})
    if not isinstance(store, Store) or store.array.memory not in local or store.when is not TRUE:
        return None
    for x in second.body:
        is_own = isinstance(x, Load) and (x.array, x.indices) == (store.array, store.indices)
        if is_own and isinstance(x, Load) and all(isinstance(load, Load) for load in loads):
            rest = substituted(tuple(y for y in second.body if y is not x), {x.result: store.value})
            return replace(second, body=(*loads, *rest))
    return None


def stepped(nest: Nest | Fold) -> Block:
    """A nest over a few rows, as in `a[[i, j]]`, as a loop for the sequencer. For any other, nothing."""
    (index, count), *others = nest.axes
    if isinstance(nest, Fold) or count.range.greatest > SMALL_VECTOR:
        return ()
    body = (replace(nest, axes=tuple(others)),) if others else nest.body
    return (Loop(index, count, body, origin=nest.origin),)


def hoisted(nest: Nest | Fold) -> Block:
    """The loads and checks that are the same at every point, and then the rest. Without any, nothing."""
    varying, is_run = set(effects(nest).defines), conjunction(count > 0 for _, count in nest.axes)
    steady: list[Statement] = []

    def rest(block: Block) -> Iterator[Statement]:
        for statement in block:
            if isinstance(statement, Load | Check) and varying.isdisjoint(free_symbols((statement,))):
                steady.append(guarded(statement, is_run))
                varying.difference_update(effects(statement).defines)
            else:
                yield statement

    remainder = with_blocks(nest, rest)
    return (*steady, remainder) if steady else ()
