"""Unroll a loop nest, so that each turn does several points."""

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any

from tailrace.hw.programs.ir.rewrite import copied, defined_in, free_symbols, substituted, values_in
from tailrace.hw.programs.ir.statements import Axis, Block, Check, Load, Reduction, Statement
from tailrace.hw.programs.ir.values import FALSE, Value, fitted, rebuilt, select, symbol, within
from tailrace.hw.programs.loops.space import (
    PARTS,
    Space,
    combine,
    guarded,
    index_below,
    with_positions,
)
from tailrace.hw.programs.loops.vectors import WIDEST_GAP
from tailrace.hw.programs.passes.effects import symbols_in


def unrolled(space: Space, lanes: int, *, across: bool) -> Space:
    """With that many points in each turn of the last outer axis or, unless `across`, of the last inner one.

    Lanes beyond the end have no effect. They do read neighbouring elements, which keeps vectors whole.
    """
    if lanes == 1:
        return space
    if across:
        return without_repeats(joined_lanes(space, *lane_copies(space, [{} for _ in range(lanes)])))
    *others, (index, count) = space.inner
    axis, variables = _in_turns(space.inner[-1], lanes), {c.current: c.current for c in space.carried}
    needed = symbols_in(values_in(space.after))
    must_stop = not needed.isdisjoint(carried.final for carried in space.carried)
    copies, terms = list[Space](), []
    for lane in range(lanes):
        exists = lane_exists(axis.index, count, lanes, lane)
        known = {index: within(lanes * axis.index + lane, index.range), **variables}
        copy = _lane(space, index, known, exists, across=False)
        copies.append(copy)
        terms.append(
            [_counted(r, exists, own.term) for r, own in zip(space.reductions, copy.reductions, strict=True)]
        )
        variables = {
            old: fitted(select(exists, new.next, now) if must_stop else new.next, old.type)
            for (old, now), new in zip(variables.items(), copy.carried, strict=True)
        }
    totals = tree(space.reductions, terms)
    body = _in_order(space, copies, "body") if space.reductions else sum((x.body for x in copies), ())
    return without_repeats(
        replace(
            space,
            inner=(*others, axis),
            body=body,
            reductions=tuple(r._replace(term=x) for r, x in zip(space.reductions, totals, strict=True)),
            carried=tuple(c._replace(next=variables[c.current]) for c in space.carried),
        )
    )


def lane_copies(space: Space, given: Sequence[dict[Value, Value]]) -> tuple[Axis, list[Space]]:
    """The turns of the last outer axis, and a copy of the space for each lane, with the values `given` it."""
    (index, count), lanes = space.outer[-1], len(given)
    axis, copies = _in_turns(space.outer[-1], lanes), []
    for lane, own in enumerate(given):
        known = {**own, index: within(lanes * axis.index + lane, index.range)}
        copies.append(_lane(space, index, known, lane_exists(axis.index, count, lanes, lane), across=True))
    return axis, copies


def joined_lanes(space: Space, axis: Axis, copies: Sequence[Space]) -> Space:
    """The `lane_copies` side by side."""
    joined: Any = {
        name: tuple(dict.fromkeys(x for copy in copies for x in getattr(copy, name)))
        for name in ("reductions", "carried")
    }
    joined |= {name: _in_order(space, copies, name) for name in PARTS}
    return replace(space, outer=(*space.outer[:-1], axis), **joined)


def _in_turns(axis: Axis, lanes: int) -> Axis:
    turns = (axis.count + lanes - 1) // lanes
    return Axis(index_below(axis.index.detail, turns), turns)


def _counted(reduction: Reduction, counts: Value, term: Value) -> Value:
    """The term or else the identity. A product of integers gets a zero factor, which other sums may share."""

    def zeroed(x: Value) -> Value | None:
        if x.op == "multiply":
            first, second = sorted(x.operands, key=lambda factor: not factor.operands)
            return select(counts, first, 0) * second
        if x.op in ("wrap", "shift_right") and (inner := zeroed(x.operands[0])) is not None:
            return rebuilt(x, (inner, *x.operands[1:]))
        return None

    product = zeroed(term) if reduction.identity is FALSE else None
    return select(counts, term, reduction.identity) if product is None else product


def lane_exists(turn: Value, count: Value, lanes: int, lane: int) -> Value:
    """Whether that lane has one of `count` points in that turn."""
    return (turn < count // lanes) | (count % lanes > lane)


def tree(reductions: Sequence[Reduction], terms: list[list[Value]]) -> list[Value]:
    """Each lane's terms of those reductions, put together in pairs."""
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        terms = [combine(reductions, *pair) for pair in pairs] + terms[len(terms) & ~1 :]
    return terms[0]


def _in_order(space: Space, copies: Sequence[Space], part: str) -> Block:
    """That part of all lanes. The loads that wait for nothing go first, before other lanes' checks."""
    early, own = set[Value](), set(defined_in(getattr(space, part)))
    for x in getattr(space, part):
        if isinstance(x, Load) and not space.checks_on(x) and free_symbols((x,)) & own <= early:
            early.add(x.result)
    pairs = [pair for copy in copies for pair in zip(getattr(space, part), getattr(copy, part), strict=True)]
    pairs.sort(key=lambda pair: not (isinstance(pair[0], Load) and pair[0].result in early))
    return tuple(new for _, new in pairs)


def _alike_in_all_lanes(space: Space, own: Set[Value]) -> set[Value]:
    """The symbols of the inner loop's variables that depend neither on a lane's `own` ones nor on memory."""
    different, alike = {*own, *space.loaded}, list(space.carried)
    while found := [c for c in alike if different & (c.initial.symbols | c.next.symbols)]:
        different.update(c.current for c in found)
        alike = [c for c in alike if c.current not in different]
    return {x for c in alike for x in (c.current, c.final)}


def _lane(space: Space, index: Value, known: dict[Value, Value], exists: Value, *, across: bool) -> Space:
    """A copy of what the index is known in."""

    def is_harmless(statement: Statement) -> bool:
        if isinstance(statement, Check):
            return space.is_steady(statement.condition, index)
        if not isinstance(statement, Load):
            return False
        if not space.is_steady((place := space.positions[statement]).irregular, index):
            return False
        stride = place.stride(index).constant
        return stride in range(-1, WIDEST_GAP + 1) or (stride is not None and place.irregular is not FALSE)

    if across:
        indices = {axis.index for axis in space.outer + space.inner}
        shared = indices | _alike_in_all_lanes(space, known.keys() - {x.index for x in space.inner})
        own = sorted(space.varying - shared - set(defined_in(space.statements)), key=lambda x: x.rank)
        known |= {old: symbol(old.detail, old.type) for old in own}
    parts: Any = {}
    for name in PARTS if across else ("body",):
        pairs = zip(getattr(space, name), copied(getattr(space, name), known), strict=True)
        parts[name] = tuple(new if is_harmless(old) else guarded(new, exists) for old, new in pairs)
    reductions, carried = substituted((space.reductions, space.carried), known)
    return replace(space, reductions=reductions, carried=carried, **parts)


def without_repeats(space: Space) -> Space:
    """Without the loads and checks that an earlier one has made."""
    space = with_positions(space)
    parts: Any = {}
    same: dict[Value, Value] = {}
    for name in PARTS:
        seen: dict[tuple[object, ...], Value] = {}
        kept, checked = [], set[Value]()
        for statement in getattr(space, name):
            if isinstance(statement, Load):
                key = (statement.array, *substituted((statement.indices, statement.when), same))
                same[statement.result] = seen.setdefault(key, statement.result)
                if same[statement.result] is not statement.result:
                    continue
            elif isinstance(statement, Check):
                if (condition := substituted(statement.condition, same)) in checked:
                    continue
                checked.add(condition)
            kept.append(statement)
        parts[name] = tuple(kept)
    return replace(space, **parts).substituted(same)
