"""The pass that hands time loops of stencil sweeps to a coprocessor.

A loop is split in three. Its checks and scalars run first, for all steps, and leave a table of each scalar
that the sweeps use. Then a short loop finds which array each variable will hold in the end. Last come the
sweeps, in an `Offload` whose body is the loop itself, for the model.
"""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

from tailrace.hw.programs.coprocessors.stencils.coprocessor import StencilKind
from tailrace.hw.programs.coprocessors.stencils.form import Field, NoStencilError
from tailrace.hw.programs.coprocessors.stencils.layouts import settled
from tailrace.hw.programs.coprocessors.stencils.loops import TimeLoop
from tailrace.hw.programs.coprocessors.stencils.sweeps import Sweeps
from tailrace.hw.programs.coprocessors.stencils.tiling import address_of
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import blocks_of, copied, substituted, values_in, with_blocks
from tailrace.hw.programs.ir.statements import (
    Allocate,
    Array,
    Axis,
    Block,
    Carried,
    Check,
    If,
    Load,
    Loop,
    Merge,
    Nest,
    Routine,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import (
    ADDRESS,
    FALSE,
    SIZE,
    TRUE,
    Value,
    fitted,
    minimum,
    select,
    symbol,
    within,
)
from tailrace.hw.programs.passes.aliases import Aliases
from tailrace.hw.programs.passes.effects import effects, own_values, symbols_in
from tailrace.hw.programs.passes.facts import Facts, conjunction
from tailrace.hw.programs.passes.pipelines import Limits
from tailrace.hw.programs.passes.prune import sliced
from tailrace.hw.programs.passes.scopes import Scope, holding


def offload_stencils(routine: Routine) -> Routine:
    """The routine with an `Offload` for each outermost loop that is a stencil."""
    scope = Scope(Facts().given(*routine.given), Aliases(routine), Limits())
    named = symbols_in(values_in((routine.inputs, routine.outputs)))
    body = tuple(_block(routine.body, scope, named, routine.example))
    return routine if body == routine.body else replace(routine, body=body)


def _block(
    block: Block, scope: Scope, used_after: frozenset[Value], example: Mapping[Value, int]
) -> Iterator[Statement]:
    for at, (statement, here) in enumerate(zip(block, scope.along(block), strict=False)):
        if not isinstance(statement, Loop | If):
            yield statement
            continue
        later = used_after | effects(block[at + 1 :]).uses
        if isinstance(statement, Loop):
            with contextlib.suppress(NoStencilError):
                yield from _guarded(statement, here, later, example)
                continue
        later |= effects(statement).uses | symbols_in(own_values(statement))
        inner = zip(blocks_of(statement), here.inside(statement), strict=True)
        yield holding(statement, *(_block(body, inside, later, example) for body, inside in inner))


def _guarded(loop: Loop, scope: Scope, used_after: frozenset[Value], example: Mapping[Value, int]) -> Block:
    """What takes the loop's place, or `NoStencilError`. The loop itself stays for runs that break a guard."""
    steady, guards, finals = settled(loop, scope.aliases, example)
    new, more = _offloaded(TimeLoop(steady, scope.given(*guards), used_after))
    guard = conjunction([*guards, *more])
    if guard is FALSE:
        raise NoStencilError("the grid is too small for its stencil")
    if guard is TRUE and not finals:
        return new
    second: dict[Value, Value] = {}
    fast, slow = copied(new, finals), copied((loop,), second)
    merges = tuple(
        Merge(c.final, fitted(finals[c.final], c.final.type), second[c.final]) for c in loop.carried
    )
    return (If(guard, fast, slow, merges, origin=loop.origin),)


def _offloaded(time: TimeLoop) -> tuple[Block, list[Value]]:
    """The three parts, and the conditions on which they are right."""
    loop, sweeps = time.loop, Sweeps(time)
    rooms = {memory: (_like(time.arrays[memory]), _like(time.arrays[memory])) for memory in sweeps.states}
    scalars, tables = _scalars(time, sweeps.step_values)
    stencil = sweeps.stencil({x: (a.memory, b.memory) for x, (a, b) in rooms.items()}, tables)
    temporaries, model = _model(time, rooms)
    kind = StencilKind(stencil)
    arrays = [*(array for pair in rooms.values() for array in pair), *temporaries]
    run = (
        *(Allocate(array, origin=loop.origin) for array in arrays),
        Offload(kind, kind.symbols, model, origin=loop.origin),
    )
    steps = If(time.count > 0, run, origin=loop.origin)
    return (*time.counting(), *scalars, *_final_addresses(time), steps), sweeps.guards


def _scalars(time: TimeLoop, step_values: Mapping[Value, Field]) -> tuple[Block, dict[Field, Value]]:
    """The loop without its grid, and where each step then finds its scalars."""
    loop, body = time.loop, time.checks()
    loads = {s.result: s for s in body if isinstance(s, Load) and s.when is TRUE}
    tables: dict[Field, Value] = {}
    new: list[Statement] = []
    for value, field in step_values.items():
        load = loads.get(value)
        is_in_memory = load and effects(load).uses & time.varying <= {loop.index}
        if load and is_in_memory and load.array.element == field.type:
            tables[field] = address_of(load.array, load.indices)
        else:
            table = Array.contiguous(symbol("table", ADDRESS), field.type, (time.count,))
            new.append(Allocate(table, origin=loop.origin))
            body += (Store(table, (loop.index,), value, origin=loop.origin),)
            tables[field] = address_of(table, (loop.index,))
    body = sliced(body, [carried.next for carried in time.variables])
    if body or time.variables:
        is_repeated = time.variables or loop.index in effects(body).uses or effects(body).writes
        count = time.count if is_repeated else minimum(time.count, 1)
        overlaps = bool(is_repeated) and not any(map(blocks_of, body))
        new.append(replace(loop, count=count, body=body, carried=time.variables, overlaps=overlaps))
    return tuple(new), tables


def _final_addresses(time: TimeLoop) -> Block:
    """A loop that hands the arrays on as the whole one would, without the turns that only repeat."""
    if not time.roles:
        return ()
    first = len(time.roles)
    count = select(time.count < first, time.count, first + (time.count - first) % time.period)
    count = within(count, replace(SIZE, greatest=first + time.period - 1))
    handed_on = {carried.next for carried in time.roles.values()}
    body = tuple(allocate for memory, allocate in time.allocated.items() if memory in handed_on)
    return (Loop(symbol("turn", SIZE), count, body, tuple(time.roles.values()), origin=time.loop.origin),)


def _model(time: TimeLoop, rooms: Mapping[Value, tuple[Array, Array]]) -> tuple[list[Array], Block]:
    """The arrays that the loop needs in order to allocate nothing, and that form of it.

    A variable that takes a new array at each step takes its two `rooms` in turn.
    """
    loop = time.loop
    renewed = [role for role in time.roles if role in rooms and role not in time.swapped]
    carried = [c for c in loop.carried if c.current in time.swapped or c.current not in time.roles]
    addresses: dict[Value, Value] = {}
    before, each_step, after = [], [], []
    for role in renewed:
        array, (own, spare), old = time.arrays[role], rooms[role], time.roles[role]
        free, last = symbol("spare", ADDRESS), symbol("last", ADDRESS)
        carried += [
            Carried(role, own.memory, free, last),
            Carried(free, spare.memory, role, symbol("_", ADDRESS)),
        ]
        before.append(_copy(array, old.initial, own.memory))
        after.append(_copy(array, last, old.final))
        if old.next in time.allocated and old.next not in addresses:
            addresses[old.next] = free
        else:
            each_step.append(_copy(array, old.next, free))
    temporaries = {x: _like(allocate.array) for x, allocate in time.allocated.items() if x not in addresses}
    addresses |= {memory: array.memory for memory, array in temporaries.items()}
    body = substituted((*_unchecked(loop.body), *each_step), addresses)
    steps = replace(loop, body=body, carried=tuple(carried), overlaps=False)
    return list(temporaries.values()), copied((*before, steps, *after), {})


def _unchecked(block: Block) -> Iterator[Statement]:
    return (with_blocks(s, _unchecked) for s in block if not isinstance(s, Allocate | Check))


def _like(array: Array) -> Array:
    return array._replace(memory=symbol("scratch", ADDRESS))


def _copy(layout: Array, source: Value, target: Value) -> Nest:
    axes = tuple(Axis(symbol("i", SIZE), length) for length in layout.shape)
    indices, element = tuple(axis.index for axis in axes), symbol("element", layout.element)
    load = Load(element, layout._replace(memory=source), indices)
    return Nest(axes, (load, Store(layout._replace(memory=target), indices, element)))
