"""Lower a linked program's loops: to pipelines where they can be, and to the sequencer's own elsewhere."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from tailrace.hw.programs.ir.rewrite import blocks_of, substituted, with_blocks
from tailrace.hw.programs.ir.statements import Block, Carried, Fold, Load, Loop, Nest, Statement, Store
from tailrace.hw.programs.ir.values import Value, symbol
from tailrace.hw.programs.loops.addresses import at_address, byte_address, position
from tailrace.hw.programs.loops.arrange import Target, arrange
from tailrace.hw.programs.loops.flatten import flatten
from tailrace.hw.programs.loops.space import Space, space_of
from tailrace.hw.programs.schedule.stages import split

# A loop with less than this share of the largest one's work gets no lanes.
HOT_SHARE = 1 / 24


class Lowered(NamedTuple):
    """Two blocks that give the same bits.

    `ordered` is for the model: it keeps the loop nests, with each sum in the hardware's order. `flat` has no
    `Nest` or `Fold`, and each of its accesses has an address of its own.
    """

    ordered: Block
    flat: Block


def lower(body: Block, target: Target) -> Lowered:
    """Of a block that allocates nothing."""
    spaces = dict(_spaces(body, target, 1))
    most = max((work for _, work in spaces.values()), default=0)
    flat: dict[Statement, Statement] = {}
    ordered: dict[Statement, Statement] = {}
    for statement, (space, work) in spaces.items():
        arrangement, summed = arrange(space, target, is_hot=work >= HOT_SHARE * most)
        replacement, loop = flatten(arrangement)
        if split(loop):
            flat[statement] = replacement
            ordered[statement] = summed.as_statement(arrangement.ways) if space.reductions else statement

    def for_model(block: Block) -> Iterator[Statement]:
        return (ordered.get(statement) or with_blocks(statement, for_model) for statement in block)

    def for_hardware(block: Block) -> Iterator[Statement]:
        return (
            flat.get(statement) or _sequential(with_blocks(statement, for_hardware)) for statement in block
        )

    return Lowered(tuple(for_model(body)), tuple(for_hardware(body)))


def _spaces(block: Block, target: Target, turns: int) -> Iterator[tuple[Statement, tuple[Space, int]]]:
    """The outermost nests that have the shape of a pipeline, each with its estimated points in all."""
    for statement in block:
        if space := space_of(statement):
            counts = [axis.count for axis in space.outer + space.inner]
            yield statement, (space, turns * math.prod(map(target.estimates.count, counts)))
            continue
        own = [axis.count for axis in getattr(statement, "axes", ())]
        own += [statement.count] if isinstance(statement, Loop) else []
        for inner in blocks_of(statement):
            yield from _spaces(inner, target, turns * math.prod(map(target.estimates.count, own)))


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
