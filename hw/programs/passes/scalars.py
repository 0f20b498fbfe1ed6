"""Carry the elements of a small array that a loop makes anew in each turn, instead of its address."""

import itertools
import math
from dataclasses import replace

from tailrace.hw.programs.ir.rewrite import blocks_of, walk
from tailrace.hw.programs.ir.statements import (
    Allocate,
    Array,
    Carried,
    If,
    Load,
    Loop,
    Merge,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import ADDRESS, Value, as_value, symbol
from tailrace.hw.programs.passes.effects import effects, own_values
from tailrace.hw.programs.passes.hoist import runs
from tailrace.hw.programs.passes.scopes import Scope, each, holding, let

_MOST_ELEMENTS = 16


def _in_scalars(loop: Statement, scope: Scope) -> list[Statement] | None:
    if not isinstance(loop, Loop):
        return None
    made = {s.array.memory: s.array for s in loop.body if isinstance(s, Allocate)}
    before: list[Statement] = []
    after: list[Statement] = []
    for at in [c.current for c in loop.carried if c.next in made]:
        pointer = next(c for c in loop.carried if c.current is at)
        array = next(s.array for s in loop.body if isinstance(s, Allocate) and s.array.memory is pointer.next)
        if _is_only_read(pointer, array, loop, scope):
            loop = _replaced(pointer, array, loop, before, after)
    return [*before, loop, *after]


scalarize = each(_in_scalars)


def _points(array: Array) -> list[tuple[Value, ...]]:
    """The indices of each element of a small array. Any other has none."""
    lengths = [length.constant or 0 for length in array.shape]
    if math.prod(lengths) > _MOST_ELEMENTS or 0 in lengths:
        return []
    return [tuple(map(as_value, point)) for point in itertools.product(*map(range, lengths))]


def _is_only_read(pointer: Carried, array: Array, loop: Loop, scope: Scope) -> bool:
    """Whether a turn only loads fixed elements of the last turn's array, which has no other name."""
    points, layout = _points(array), array._replace(memory=pointer.current)
    if not points or scope.aliases.any_alias([pointer.current], effects(loop).writes):
        return False
    if any(
        origin._replace(memory=array.memory) != array for origin in scope.aliases.origins(pointer.initial)
    ):
        return False
    if any({c.initial, c.next} & {pointer.current, pointer.next} for c in loop.carried if c is not pointer):
        return False
    for statement in walk(loop.body):
        if pointer.current in own_values(statement):
            if not (
                isinstance(statement, Load) and statement.array == layout and statement.indices in points
            ):
                return False
        elif pointer.next in own_values(statement) and blocks_of(statement):
            return False
    return True


def _replaced(
    pointer: Carried, array: Array, loop: Loop, before: list[Statement], after: list[Statement]
) -> Loop:
    """After the loop, the last turn's array is made again. If there was no turn, it is still the first."""
    first, last = (
        array._replace(memory=pointer.initial),
        array._replace(memory=symbol(array.memory.detail, ADDRESS)),
    )
    variables: dict[tuple[Value, ...], Carried] = {}
    for point in _points(array):
        current, initial, following, final = (symbol(pointer.current.detail, array.element) for _ in range(4))
        variables[point] = Carried(current, initial, following, final)
    before += [Load(c.initial, first, point, origin=loop.origin) for point, c in variables.items()]
    stores = [Store(last, point, c.final, origin=loop.origin) for point, c in variables.items()]
    made = (Allocate(last, origin=loop.origin), *stores)
    after.append(
        If(runs(loop), made, (), (Merge(pointer.final, last.memory, pointer.initial),), origin=loop.origin)
    )

    def changed(statement: Statement) -> Statement:
        if isinstance(statement, Load) and statement.array.memory is pointer.current:
            return let(statement.result, variables[statement.indices].current)
        return holding(statement, *(map(changed, block) for block in blocks_of(statement)))

    ends = [Load(c.next, array, point, origin=loop.origin) for point, c in variables.items()]
    carried = (*(c for c in loop.carried if c is not pointer), *variables.values())
    return holding(replace(loop, carried=carried), [*map(changed, loop.body), *ends])
