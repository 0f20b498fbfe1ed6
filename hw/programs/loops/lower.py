"""Lower a linked program's loops: to pipelines where they can be, and to the sequencer's own elsewhere."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from tailrace.cores.graph.storage import Area
from tailrace.hw.programs.ir.rewrite import blocks_of, substituted, with_blocks
from tailrace.hw.programs.ir.statements import Block, Carried, Fold, Load, Loop, Nest, Statement, Store
from tailrace.hw.programs.ir.values import Value, symbol
from tailrace.hw.programs.loops.addresses import at_address, byte_address, position
from tailrace.hw.programs.loops.arrange import Option, options
from tailrace.hw.programs.loops.flatten import flatten
from tailrace.hw.programs.loops.space import Space, space_of, speculative
from tailrace.hw.programs.schedule.modulo import schedule
from tailrace.hw.programs.schedule.stages import split
from tailrace.hw.programs.target import Target


class Lowered(NamedTuple):
    """Two blocks that give the same bits.

    `ordered` is for the model: it keeps the loop nests, with each sum in the hardware's order. `flat` has no
    `Nest` or `Fold`, and each of its accesses has an address of its own.
    """

    ordered: Block
    flat: Block


class Candidate(NamedTuple):
    """A nest that can be a pipeline, with its estimated points in a whole run."""

    points: int
    options: list[Option]


def candidates(block: Block, target: Target, limit: Area, turns: int = 1) -> dict[Statement, Candidate]:
    """The outermost of them, in a block that allocates nothing and runs so many times."""
    found = {}
    for statement in block:
        space = space_of(statement)
        if space and (
            own := _pipelined(space, target, limit) or _pipelined(speculative(space), target, limit)
        ):
            counts = [axis.count for axis in space.outer + space.inner]
            found[statement] = Candidate(turns * math.prod(map(target.estimates.count, counts)), own)
            continue
        counts = [axis.count for axis in getattr(statement, "axes", ())]
        runs = math.prod(
            map(target.estimates.count, [statement.count] if isinstance(statement, Loop) else counts)
        )
        for inner in blocks_of(statement):
            found |= candidates(inner, target, limit, turns * runs)
    return found


def lower(body: Block, chosen: Mapping[Statement, Option]) -> Lowered:
    """With those nests as pipelines."""

    def for_model(block: Block) -> Iterator[Statement]:
        for statement in block:
            if (option := chosen.get(statement)) and option.summed.reductions:
                yield option.summed.as_statement(option.arrangement.ways)
            else:
                yield with_blocks(statement, for_model)

    def for_hardware(block: Block) -> Iterator[Statement]:
        for statement in block:
            if option := chosen.get(statement):
                yield flatten(option.arrangement)[0]
            else:
                yield _sequential(with_blocks(statement, for_hardware))

    return Lowered(tuple(for_model(body)), tuple(for_hardware(body)))


def _pipelined(space: Space | None, target: Target, limit: Area) -> list[Option]:
    """The options, if its turns can overlap, with no more speed than a loop's variables allow."""
    found = options(space, target, limit) if space else []
    if not space or not (stages := split(loop := flatten(found[-1].arrangement)[1])):
        return []
    if found[-1].arrangement.tile or not space.carried:
        return found
    least = schedule(target.catalog, stages, loop.stop, 1).interval
    return [replace(option, cycles=max(option.cycles, least)) for option in found]


def _sequential(statement: Statement) -> Statement:
    """As the sequencer takes it."""
    if isinstance(statement, Load | Store):
        address = byte_address(statement.array, position(statement, (), set()).start)
        return at_address(statement, address)
    if not isinstance(statement, Nest | Fold):
        return statement
    reductions = statement.reductions if isinstance(statement, Fold) else ()
    # Each axis has variables of its own, which start as those of the axis around it.
    currents = [[symbol(r.result.detail, r.left.type) for r in reductions] for _ in statement.axes]
    finals = [
        [r.result for r in reductions],
        *([symbol(x.detail, x.type) for x in row] for row in currents[1:]),
    ]
    initials = [[r.identity for r in reductions], *currents[:-1]]
    known: dict[Value, Value] = {r.left: x for r, x in zip(reductions, currents[-1], strict=True)}
    following = [r.combined for r in substituted(reductions, known | {r.right: r.term for r in reductions})]
    body = statement.body
    for axis, *columns in reversed(list(zip(statement.axes, currents, initials, finals, strict=True))):
        carried = tuple(Carried(c, i, n, f) for n, c, i, f in zip(following, *columns, strict=True))
        body, following = (Loop(axis.index, axis.count, body, carried, origin=statement.origin),), columns[-1]
    return body[0]
