"""A shared statement as each device runs it."""

from dataclasses import replace

from tailrace.hw.programs.coprocessors.stencils.strips import on_strip, stencil_kind
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import substituted
from tailrace.hw.programs.ir.statements import Allocate, Axis, Block, Carried, Fold, Load, Loop, Nest, Store
from tailrace.hw.programs.ir.values import (
    ADDRESS,
    FALSE,
    INT64,
    SIZE,
    TRUE,
    Integer,
    Value,
    maximum,
    minimum,
    select,
    symbol,
    within,
)
from tailrace.hw.programs.loops.space import index_below
from tailrace.hw.programs.passes.effects import Access
from tailrace.hw.programs.split import sums
from tailrace.hw.programs.split.distribution import Distribution
from tailrace.hw.programs.split.partition import BEYOND, PITCH_PLACES, Rounds, Span
from tailrace.hw.programs.split.sharing import Share, along
from tailrace.hw.programs.split.transfers import Halo, Slab, all_gather, boundary, exchange

_STEPS = Integer(0, INT64.greatest)


def own_points(nest: Nest, share: Share, plan: Distribution) -> Block:
    """The points that store to the device's rows."""
    if share.row is not None:
        return (_between(nest, share, plan, share.slabs.low, share.slabs.high),)
    low, high, body = share.slabs.low, share.slabs.high, []
    for statement in nest.body:
        if isinstance(statement, Store) and (row := plan.row_of(Access(statement))) is not None:
            is_own = (low.equals(0) | (row >= low)) & (high.equals(BEYOND) | (row < high))
            statement = replace(statement, when=statement.when & is_own)
        body.append(statement)
    return (replace(nest, body=tuple(body)),)


def own_terms(fold: Fold, share: Share, plan: Distribution) -> Block:
    """A partial result for each of the device's slabs. All are then gathered, and combined in their order."""
    slabs, devices, origin = share.slabs, plan.devices, fold.origin
    array, fields = sums.records(fold, devices)
    count = within(slabs.last - slabs.first, slabs.last.range)
    turn = index_below("turn", count)
    number = within(slabs.first + turn, Integer(0, devices - 1))
    rows = number * slabs.pitch
    low, high = (
        within(x >> PITCH_PLACES, replace(SIZE, greatest=BEYOND - 1)) for x in (rows, rows + slabs.pitch)
    )
    part = _between(fold, share, plan, low, select(number.equals(devices - 1), BEYOND, high))
    assert isinstance(part, Fold)
    return (
        Allocate(array, origin=origin),
        Loop(turn, count, sums.stored(part, fields, number), origin=origin),
        all_gather(Slab(array, 0, slabs.first, slabs.last), devices, slabs.is_split, origin),
        sums.total(fold, fields),
    )


def own_elements(loop: Loop, share: Share, plan: Distribution) -> tuple[Block, Span | None]:
    """The turns of a sparse product for the device's rows."""
    starts, slabs = loop.row_starts, share.slabs
    assert starts and loop.count is not None and share.row is not None
    rows = (boundary(x, share.row, 1, maximum(starts.shape[0] - 1, 0)) for x in (slabs.low, slabs.high))
    first, last = (Load(symbol("start", starts.element), starts, (x,), origin=loop.origin) for x in rows)
    count = within(last.result - first.result, replace(loop.count.range, least=0))
    turn = index_below(loop.index.detail, count)
    shifted = substituted(loop, {loop.index: within(first.result + turn, loop.index.range)})
    total = plan.shapes.steady(loop.count)
    span = None if total is None else Span(slabs, first.result, last.result, total)
    return (first, last, replace(shifted, index=turn, count=count, row_starts=None)), span


def own_strip(call: Offload, share: Share, plan: Distribution, has_halos: bool) -> tuple[Block, Rounds]:
    """Rounds of time steps on the device's rows, with an exchange of halos that last for a round.

    The first round needs none if the device `has_halos` already.
    """
    assert share.row is not None
    kind = stencil_kind(call)
    stencil, slabs, origin = kind.stencil, share.slabs, call.origin
    count, *extents = kind.bound(call, (stencil.count, *stencil.extents))
    sources = kind.bound(call, [state.source.array.memory for state in stencil.states])
    targets = kind.bound(call, [state.target for state in stencil.states])
    grids = {
        source: Carried(symbol(source.detail, ADDRESS), source, target, symbol(source.detail, ADDRESS))
        for source, target in zip(sources, targets, strict=True)
    }
    steady = tuple(x for x in map(plan.shapes.steady, extents) if x is not None)
    rounds = Rounds(None, slabs, steady, plan.shapes.steady(count))
    turn, done = symbol("round", _STEPS), symbol("steps", _STEPS)
    steps = within(minimum(count - done, rounds.steps), _STEPS)
    rows = [boundary(x, share.row, 1, extents[0]) for x in (slabs.low, slabs.high)]
    strip = on_strip(call, rows, done, steps, [grids[source].current for source in sources])

    halos, (before, after) = [], stencil.reach[0]
    for source, grid in grids.items():
        layout, home = plan.shapes.layout(source), plan.home(source)
        assert layout and home
        slab, depth = Slab.owned(layout._replace(memory=grid.current), home), within(steps, SIZE)
        halos.append(Halo(slab, before * depth, after * depth))
    is_due = slabs.is_split & (done > 0 if has_halos else TRUE)
    body = (exchange(halos, is_due, origin), strip) if before or after else (strip,)
    counter = Carried(done, FALSE, within(done + steps, _STEPS), symbol("steps", _STEPS))
    stop = counter.next >= count if rounds.count is None else FALSE
    loop = Loop(turn, rounds.rounds, body, (counter, *grids.values()), stop, origin=origin)
    return (loop,), replace(rounds, kind=strip.kind)


def _between(
    statement: Nest | Fold, share: Share, plan: Distribution, low: Value, high: Value
) -> Nest | Fold:
    """With only the points that store to a row between those bounds."""
    assert share.row is not None
    found, spread = along(share.row, statement), plan.spread(statement, share)
    assert found and spread
    (axis, step), (least, greatest) = found, spread
    start = share.row - step * axis.index
    first, last = (
        boundary(low, start + greatest, step, axis.count),
        boundary(high, start + least, step, axis.count),
    )
    count = within(last - first, replace(axis.count.range, least=0))
    index = index_below(axis.index.detail, count)
    axes = tuple(Axis(index, count) if each is axis else each for each in statement.axes)
    return replace(substituted(statement, {axis.index: within(first + index, axis.index.range)}), axes=axes)
