"""One store of a nest of loops, with all that leads to it, as a statement over a box of indices."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from tailrace.hw.programs.coprocessors.products.triangles import gaps
from tailrace.hw.programs.ir.rewrite import substituted
from tailrace.hw.programs.ir.statements import Axis, Carried, Load, Store
from tailrace.hw.programs.ir.values import (
    FALSE,
    SIZE,
    TRUE,
    Line,
    Value,
    linear,
    maximum,
    minimum,
    select,
    symbol,
    within,
)
from tailrace.hw.programs.passes.dependences import place
from tailrace.hw.programs.passes.effects import symbols_in
from tailrace.hw.programs.passes.facts import Facts, conjunction, conjuncts, plain, slope


class Assignment(NamedTuple):
    """At each point of the `axes` where `guard` holds: the `carried` values, and then the `stores`.

    The carried values take a step at each point of the `terms` where `present` holds, in order if it
    `is_ordered`. Every load sees memory as it was before the first store.
    """

    axes: tuple[Axis, ...]
    guard: Value
    loads: tuple[Load, ...]
    stores: tuple[Store, ...]
    terms: tuple[Axis, ...] = ()
    present: Value = TRUE
    carried: tuple[Carried, ...] = ()
    is_ordered: bool = False

    @property
    def origin(self) -> Line | None:
        """The user's line."""
        return self.stores[0].origin

    @property
    def accesses(self) -> tuple[Load | Store, ...]:
        """The loads, and then the stores."""
        return *self.loads, *self.stores

    def loads_for(self, values: Iterable[Value]) -> tuple[Load, ...]:
        """Those on whose results the values depend."""
        symbols = symbols_in(values)
        return tuple(load for load in self.loads if load.result in symbols)

    @property
    def operand_loads(self) -> tuple[Load, ...]:
        """Those that the steps use."""
        return self.loads_for(c.next for c in self.carried)

    def inside(self, facts: Facts) -> Facts:
        """What holds at each point."""
        return facts.over(self.axes).given(self.guard)


def boxed(assignment: Assignment, order: Sequence[Axis], facts: Facts) -> Assignment | None:
    """The assignment over axes whose counts depend on no index, or None. `order` is outermost first.

    An index that is always used with the same others added, as that of `a[i + 1:]` is, takes those in.
    """
    indices = [axis.index for axis in order]
    new: dict[Value, Value] = {}
    axes: dict[Value, Axis] = {}
    conditions = []
    for at, (index, count) in enumerate(order):
        shift = _shift(assignment, index, indices[:at])
        greatest = _greatest(index + shift, order[: at + 1])
        if greatest is None:
            return None
        axes[index] = Axis(symbol(index.detail, SIZE), _count(greatest + 1))
        new[index] = axes[index].index - substituted(shift, dict(new))
        conditions += [new[index] >= 0, *(new[index] < substituted(x, dict(new)) for x in _limits(count))]
    bare = substituted(assignment._replace(axes=(), terms=()), new)
    moved = bare._replace(
        axes=tuple(axes[x] for x, _ in assignment.axes), terms=tuple(axes[x] for x, _ in assignment.terms)
    )
    summed = [axis.index for axis in moved.terms]
    present = [x for x in conditions if not x.symbols.isdisjoint(summed)]
    guard = [x for x in conditions if x not in present]
    # A point with no terms stores what it loaded, where the loops may have left it alone.
    guard += [place(store).in_bounds for store in moved.stores if moved.is_ordered and store.when is TRUE]
    points, guard_ = _tightened(moved.axes, conjunction([moved.guard, *guard]), facts)
    terms, present_ = _tightened(
        moved.terms,
        conjunction([moved.present, *present]),
        facts.over(points).given(guard_),
        [x for x, _ in points],
    )
    return moved._replace(axes=points, guard=guard_, terms=terms, present=present_)


def accumulated(assignment: Assignment) -> Assignment | None:
    """Loops that update one element again and again, as a sum in their order that is stored once."""
    (store, *others), target = assignment.stores, place(assignment.stores[0])
    terms = tuple(axis for axis in assignment.axes if axis.index not in symbols_in(target.indices))
    if not terms:
        return _without_test_for_terms(assignment)
    olds = [load for load in assignment.loads if place(load) == target]
    if others or assignment.carried or not olds or olds[0].result.type != store.array.element:
        return None
    current, final = (symbol("total", store.array.element) for _ in range(2))
    first = replace(olds[0], result=symbol("start", current.type), when=TRUE)
    value, when = substituted((store.value, store.when), {old.result: current for old in olds})
    loads = tuple(load for load in assignment.loads if load not in olds)
    data = {current, *(load.result for load in loads)}
    known = [x for x in conjuncts(when) if data.isdisjoint(x.symbols)]
    step = select(conjunction(x for x in conjuncts(when) if x not in known), value, current)
    summing = [x for x in conjuncts(assignment.guard) if any(index in x.symbols for index, _ in terms)]
    return Assignment(
        axes=tuple(axis for axis in assignment.axes if axis not in terms),
        guard=conjunction(x for x in conjuncts(assignment.guard) if x not in summing),
        loads=(first, *loads),
        stores=(replace(store, value=final, when=TRUE),),
        terms=terms,
        present=conjunction([*summing, *known]),
        carried=(Carried(current, first.result, step, final),),
        is_ordered=True,
    )


def _without_test_for_terms(assignment: Assignment) -> Assignment:
    """An update in order need not ask whether it has terms: with none, it stores what it loaded."""
    match assignment:
        case Assignment(stores=[store], carried=[total], is_ordered=True) if store.value is total.final:
            if store.when is TRUE and any(
                x.result is total.initial and x.when is TRUE and place(x) == place(store)
                for x in assignment.loads
            ):
                tests = [count > 0 for _, count in assignment.terms]
                return assignment._replace(
                    guard=conjunction(x for x in conjuncts(assignment.guard) if x not in tests)
                )
    return assignment


def greatest_count(count: Value, axes: Sequence[Axis]) -> Value | None:
    """A count that is no less than this one at any point of the axes, if all is affine."""
    bounds = [x for limit in _limits(count) if (x := _greatest(limit, axes)) is not None]
    return _count(functools.reduce(minimum, bounds)) if bounds else None


def _shift(assignment: Assignment, index: Value, outer: Sequence[Value]) -> Value:
    for accesses in (assignment.operand_loads, assignment.stores, assignment.loads):
        uses = [x for access in accesses for x in place(access).indices if index in x.symbols]
        shifts = {linear((slope(x, other) or 0, other) for other in outer) for x in uses}
        if len(shifts) == 1 and all(slope(x, index) == 1 for x in uses):
            return shift if (shift := shifts.pop()).range.least >= 0 else FALSE
        if uses:
            break
    return FALSE


def _limits(count: Value) -> list[Value]:
    """Integers that an index is below just where it is below the count."""
    count = plain(count)
    if count.op == "minimum":
        return [limit for operand in count.operands for limit in _limits(operand)]
    if count.op == "maximum" and count.operands[0].constant == 0:
        return _limits(count.operands[1])
    return [count]


def _greatest(value: Value, axes: Sequence[Axis]) -> Value | None:
    """No less than the value at any point, if all is affine."""
    if not axes:
        return value
    index, count = axes[-1]
    if (factor := slope(value, index)) is None:
        return None
    ends = [x - 1 for x in _limits(count)] if factor > 0 else [FALSE]
    bounds = [x for end in ends if (x := _greatest(value + factor * (end - index), axes[:-1])) is not None]
    return functools.reduce(minimum, bounds) if bounds else None


def _count(value: Value) -> Value:
    return within(maximum(value, 0), SIZE)


def _tightened(
    axes: tuple[Axis, ...], condition: Value, facts: Facts, others: Sequence[Value] = ()
) -> tuple[tuple[Axis, ...], Value]:
    """The axes take in the conditions that only end one of them, and what the rest imply is dropped."""
    counts, kept = dict(axes), list[Value]()
    indices = [*counts, *others]
    for part in conjuncts(condition):
        if facts.over(map(Axis._make, counts.items())).given(*kept).prove(part):
            continue
        ends = [(index, gap + index + 1) for gap in gaps(part, indices) for index in counts]
        for index, end in ends:
            if end.symbols.isdisjoint(indices):
                counts[index] = _count(minimum(counts[index], end))
                break
        else:
            kept.append(part)
    return tuple(map(Axis._make, counts.items())), conjunction(kept)
