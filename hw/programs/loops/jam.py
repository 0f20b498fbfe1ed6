"""Read a matrix once where one nest sums along its rows and another along its columns, as in `a @ p, r @ a`.

The column sums are unrolled to a line of memory a turn. Each turn also adds up its share of a row's sum, and
stores that; a short nest then finishes the rows. This changes the order of those sums.
"""

from collections.abc import Iterator
from dataclasses import replace

from tailrace.hw.programs.ir.rewrite import copied
from tailrace.hw.programs.ir.statements import Allocate, Array, Axis, Block, Load, Routine, Statement, Store
from tailrace.hw.programs.ir.values import ADDRESS, TRUE, Value, symbol, within
from tailrace.hw.programs.loops.lanes import lane_exists, tree, unrolled
from tailrace.hw.programs.loops.space import Space, index_below, masked, space_of
from tailrace.hw.programs.passes.effects import effects
from tailrace.hw.programs.passes.facts import Facts
from tailrace.hw.programs.passes.pipelines import Limits
from tailrace.hw.programs.passes.scopes import Scope, run


def jam(routine: Routine, line_bytes: int) -> Routine:
    """The routine with each such pair of neighbouring nests as one, or the same routine if there is none."""

    def change(block: Block, scope: Scope) -> list[Statement]:
        done: list[Statement] = []
        for statement, here in zip(block, scope.along(block), strict=False):
            at = max((k for k, each in enumerate(done) if not isinstance(each, Allocate)), default=None)
            if at is not None and (both := _jammed(done[at], statement, here, line_bytes)):
                done[at:] = [*done[at + 1 :], *both]
            else:
                done.append(statement)
        return done

    return run(change, routine, Facts().given(*routine.given), Limits())


def _jammed(first: Statement, second: Statement, scope: Scope, line_bytes: int) -> list[Statement]:
    spaces = [space for space in map(space_of, (first, second)) if space and _is_product(space)]
    if len(spaces) < 2:
        return []
    one, other, may_alias = effects(first), effects(second), scope.aliases.any_alias
    if one.failures or other.failures:
        return []
    if may_alias(one.writes, other.reads | other.writes) or may_alias(other.writes, one.reads):
        return []
    for columns, rows in spaces, spaces[::-1]:
        pairs = (rows.outer[0], columns.inner[0]), (rows.inner[0], columns.outer[0])
        if not all(scope.facts.equate(a.count, b.count) for a, b in pairs):
            continue
        turned = rows.substituted({a.index: within(b.index, a.index.range) for a, b in pairs})
        turned = replace(turned, outer=columns.inner, inner=columns.outer)
        if matrices := list(_shared_matrices(columns, turned)):
            return _in_one_pass(columns, rows, turned, line_bytes // max(x.element_bytes for x in matrices))
    return []


def _is_product(space: Space) -> bool:
    is_plain = all(isinstance(statement, Load) for statement in space.before + space.body)
    return len(space.outer) == len(space.inner) == 1 and bool(space.reductions) and is_plain


def _shared_matrices(columns: Space, rows: Space) -> Iterator[Array]:
    """Those of which both load the same element, and whose rows run along the columns' outer axis."""
    (i, _), (j, _) = *columns.inner, *columns.outer
    theirs = [(x.array, place) for x, place in rows.positions.items() if x in rows.body]
    for load, place in columns.positions.items():
        is_matrix = load in columns.body and place.stride(j) is TRUE and i in place.strides
        if is_matrix and (load.array, place) in theirs:
            yield load.array


def _in_one_pass(columns: Space, rows: Space, turned: Space, lanes: int) -> list[Statement]:
    """`turned` is `rows` in the indices of `columns`."""
    (i, height), (_, width), own = *columns.inner, *columns.outer, len(columns.reductions)
    both = replace(
        columns,
        body=columns.body + turned.before + turned.body,
        reductions=columns.reductions + turned.reductions,
    )
    wide = unrolled(both, lanes, across=True)
    ((turn, turns),), step = wide.outer, len(both.reductions)
    by_lane = [wide.reductions[at : at + step] for at in range(0, lanes * step, step)]
    terms = [
        masked(turned.reductions, lane_exists(turn, width, lanes, lane), (x.term for x in each[own:]))
        for lane, each in enumerate(by_lane)
    ]
    shares = [
        Array.contiguous(symbol("shares", ADDRESS), x.result.type, (height, turns)) for x in rows.reductions
    ]
    totals = zip(shares, tree(turned.reductions, terms), strict=True)
    stores = (Store(array, (i, turn), total, origin=rows.origin) for array, total in totals)
    wide = replace(
        wide, body=(*wide.body, *stores), reductions=tuple(x for each in by_lane for x in each[:own])
    )
    allocations = (Allocate(array, origin=rows.origin) for array in shares)
    return [*allocations, wide.as_statement(1), *copied((_summed(rows, shares, turns).as_statement(1),), {})]


def _summed(rows: Space, shares: list[Array], turns: Value) -> Space:
    """With the stored shares as its terms."""
    axis = Axis(index_below("share", turns), turns)
    loads = [
        Load(symbol("share", x.element), x, (rows.outer[0].index, axis.index), origin=rows.origin)
        for x in shares
    ]
    reductions = (x._replace(term=load.result) for x, load in zip(rows.reductions, loads, strict=True))
    return replace(rows, inner=(axis,), body=tuple(loads), reductions=tuple(reductions))
