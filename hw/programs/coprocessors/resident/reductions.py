"""The order in which reductions take their terms, for the hardware and for the model.

The terms of one beat are combined at once. Those results go in turn to a few partial results, as many as hide
the latency of one combination, and at the end a tree joins these.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tailrace.cores.formats import Float
from tailrace.cores.operators.dot import dot_circuit, prepare_circuit, prepared_width
from tailrace.hw.programs.ir import operations
from tailrace.hw.programs.ir.rewrite import substituted, with_blocks
from tailrace.hw.programs.ir.statements import Block, Carried, Fold, If, Loop, Merge, Reduction, Statement
from tailrace.hw.programs.ir.values import SIZE, Integer, Type, Value, as_value, fitted, symbol, union, within
from tailrace.hw.programs.loops.space import combine

Totals = Sequence[Value]
"""A value for each reduction."""


def terms_of(reductions: Sequence[Reduction]) -> tuple[Value, ...]:
    """Their terms or, for a fused dot product, its two factors as `cores.operators.dot` prepares them."""
    first = reductions[0]
    is_sum = _is(first.combined, "add") and set(first.combined.operands) == {first.left, first.right}
    is_sum &= first.identity.constant == 0
    if len(reductions) == 1 and is_sum and _is(first.term, "multiply") and first.term.type == first.left.type:
        return tuple(map(_prepared, first.term.operands))
    return tuple(reduction.term for reduction in reductions)


def neutral_terms(reductions: Sequence[Reduction], terms: Sequence[Value]) -> list[Value]:
    """What a lane outside the span has instead of such terms."""
    if len(terms) == len(reductions):
        return [reduction.identity for reduction in reductions]
    return [_prepared(operations.number(0.0, _format(reductions[0].left.type)))] * 2


def across(reductions: Sequence[Reduction], lanes: Sequence[Sequence[Value]]) -> Totals:
    """The terms of one beat, combined."""
    if len(lanes[0]) == len(reductions):
        return joined(reductions, lanes)
    format = _format(reductions[0].left.type)
    circuit = dot_circuit(format, len(lanes), format, accumulates=False)
    return operations.call(circuit, [lane[side] for side in range(2) for lane in lanes], [format])


def combined(reductions: Sequence[Reduction], left: Totals, right: Totals) -> Totals:
    """Two partial results, put together."""
    return [fitted(x, r.left.type) for r, x in zip(reductions, combine(reductions, left, right), strict=True)]


def joined(reductions: Sequence[Reduction], parts: Sequence[Totals]) -> Totals:
    """Any number of them, in a balanced tree."""
    if half := len(parts) // 2:
        return combined(reductions, joined(reductions, parts[:half]), joined(reductions, parts[half:]))
    return parts[0]


def in_order(block: Block, orders: Iterator[tuple[Value, int]], side: int) -> Iterator[Statement]:
    """With loops in place of its folds. `orders` has each fold's start and its number of partial results."""
    for statement in block:
        order = next(orders) if isinstance(statement, Fold) else None
        statement = with_blocks(statement, functools.partial(in_order, orders=orders, side=side))
        yield from _loops(statement, *order, side) if order and isinstance(statement, Fold) else [statement]


def _loops(fold: Fold, start: Value, ways: int, side: int) -> Block:
    """Lanes and partial results are rows of variables, which move up by one at each turn."""
    ((index, count),), reductions, head = fold.axes, fold.reductions, start & side - 1
    beat, lane = symbol("beat", SIZE), symbol("lane", Integer(0, side - 1))
    at = side * beat + lane - head
    body, terms = substituted((fold.body, terms_of(reductions)), {index: within(at, index.range)})
    neutral = neutral_terms(reductions, terms)
    merges = [Merge(symbol("term", union(x.type, y.type)), x, y) for x, y in zip(terms, neutral, strict=True)]

    lanes = _rows(side, [merge.result.type for merge in merges], neutral)
    point = If((at >= 0) & (at < count), body, (), tuple(merges))
    gather = Loop(lane, as_value(side), (point,), _shifted(lanes, [merge.result for merge in merges]))

    partials = _rows(ways, [r.left.type for r in reductions], [r.identity for r in reductions])
    term = across(reductions, [[x.final for x in row] for row in lanes])
    newest = combined(reductions, [x.current for x in partials[0]], term)
    rounds = (head + count + side * ways - 1) // (side * ways)
    beats = Loop(beat, ways * rounds, (gather,), _shifted(partials, newest))
    totals = joined(reductions, [[x.final for x in row] for row in partials])
    results = tuple(Merge(r.result, total, total) for r, total in zip(reductions, totals, strict=True))
    return replace(beats, origin=fold.origin), If(as_value(1), (), (), results)


def _rows(count: int, types: Sequence[Type], initials: Sequence[Value]) -> list[list[Carried]]:
    pairs = list(zip(types, initials, strict=True))
    return [[Carried(symbol("part", x), y, y, symbol("part", x)) for x, y in pairs] for _ in range(count)]


def _shifted(rows: Sequence[Sequence[Carried]], newest: Sequence[Value]) -> tuple[Carried, ...]:
    following = [*(x.current for row in rows[1:] for x in row), *newest]
    return tuple(x._replace(next=y) for x, y in zip((x for row in rows for x in row), following, strict=True))


def _is(value: Value, name: str) -> bool:
    """Whether it is that primitive, of floats in its own format."""
    is_own = isinstance(value.type, Float) and all(x.type == value.type for x in value.operands)
    return value.op == "primitive" and value.detail[0] == name and is_own


def _format(type: Type) -> Float:
    assert isinstance(type, Float)
    return type


def _prepared(factor: Value) -> Value:
    format = _format(factor.type)
    pattern = Integer.of(prepared_width(format), signed=False)
    return operations.call(prepare_circuit(format, 1), [factor], [pattern])[0]
