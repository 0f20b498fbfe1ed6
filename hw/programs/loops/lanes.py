"""Unroll a loop nest, so that each turn does several points."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tailrace.hw.programs.ir.rewrite import copied, defined_in, free_symbols, substituted
from tailrace.hw.programs.ir.statements import Axis, Block, Check, Load, Reduction, Statement
from tailrace.hw.programs.ir.values import Value, symbol, within
from tailrace.hw.programs.loops.space import (
    PARTS,
    Space,
    combine,
    guarded,
    index_below,
    masked,
    with_positions,
)
from tailrace.hw.programs.loops.vectors import WIDEST_GAP


def unrolled(space: Space, lanes: int, *, across: bool) -> Space:
    """With that many points in each turn of the last outer axis or, unless `across`, of a fold's last axis.

    Lanes beyond the end have no effect. They do read neighbouring elements, which keeps vectors whole.
    """
    if lanes == 1:
        return space
    *others, (index, count) = space.outer if across else space.inner
    turns = (count + lanes - 1) // lanes
    axis = Axis(index_below(index.detail, turns), turns)
    copies = []
    for lane in range(lanes):
        exists = lane_exists(axis.index, count, lanes, lane)
        known = {index: within(lanes * axis.index + lane, index.range)}
        copies.append((_lane(space, index, known, exists, across), exists))
    if across:
        names = ("reductions", "carried")
        joined: Any = {
            name: tuple(dict.fromkeys(x for copy, _ in copies for x in getattr(copy, name))) for name in names
        }
        joined |= {name: _in_order(space, [copy for copy, _ in copies], name) for name in PARTS}
        return _without_repeats(replace(space, outer=(*others, axis), **joined))
    terms = [masked(space.reductions, exists, (r.term for r in copy.reductions)) for copy, exists in copies]
    totals = tree(space.reductions, terms)
    reductions = tuple(r._replace(term=term) for r, term in zip(space.reductions, totals, strict=True))
    body = _in_order(space, [copy for copy, _ in copies], "body")
    return _without_repeats(replace(space, inner=(*others, axis), body=body, reductions=reductions))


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


def _alike_in_all_lanes(space: Space, index: Value) -> set[Value]:
    """The symbols of the inner loop's variables that depend neither on that index nor on memory."""
    different, alike = {index, *space.loaded}, list(space.carried)
    while found := [c for c in alike if different & (c.initial.symbols | c.next.symbols)]:
        different.update(c.current for c in found)
        alike = [c for c in alike if c.current not in different]
    return {x for c in alike for x in (c.current, c.final)}


def _lane(space: Space, index: Value, known: dict[Value, Value], exists: Value, across: bool) -> Space:
    """A copy of what the index is known in."""

    def is_harmless(statement: Statement) -> bool:
        if isinstance(statement, Check):
            return space.is_steady(statement.condition, index)
        if not isinstance(statement, Load):
            return False
        if not space.is_steady((place := space.positions[statement]).irregular, index):
            return False
        return place.stride(index).constant in range(-1, WIDEST_GAP + 1)

    if across:
        indices = {axis.index for axis in space.outer + space.inner}
        shared = indices | _alike_in_all_lanes(space, index)
        own = sorted(space.varying - shared - set(defined_in(space.statements)), key=lambda x: x.rank)
        known |= {old: symbol(old.detail, old.type) for old in own}
    parts: Any = {}
    for name in PARTS if across else ("body",):
        pairs = zip(getattr(space, name), copied(getattr(space, name), known), strict=True)
        parts[name] = tuple(new if is_harmless(old) else guarded(new, exists) for old, new in pairs)
    reductions, carried = substituted((space.reductions, space.carried), known)
    return replace(space, reductions=reductions, carried=carried, **parts)


def _without_repeats(space: Space) -> Space:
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
