"""See a product in an assignment: which axes are its rows and columns, and which values its operands."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from tailrace.hw.programs.coprocessors.products.assignments import Assignment
from tailrace.hw.programs.coprocessors.products.formulas import separate
from tailrace.hw.programs.coprocessors.products.product import (
    COLUMN,
    ROW,
    Operand,
    Product,
    Recurrence,
    can_stream,
    is_vector,
    pieces,
)
from tailrace.hw.programs.ir.rewrite import copied, substituted, values_in
from tailrace.hw.programs.ir.statements import Array, Axis, Load, Store
from tailrace.hw.programs.ir.values import (
    FALSE,
    SIZE,
    TRUE,
    Type,
    Value,
    linear,
    maximum,
    postorder,
    rebuilt,
    symbol,
    terms_of,
    within,
)
from tailrace.hw.programs.passes.dependences import place
from tailrace.hw.programs.passes.effects import symbols_in
from tailrace.hw.programs.passes.facts import Facts, conjunction, conjuncts, plain, slope
from tailrace.hw.programs.passes.scopes import Scope

A = TypeVar("A", Load, Store)
Names = Callable[[str, Type], Value]
"""Gives the same symbol for the same name and type, so that equal recurrences are equal."""


class Match(NamedTuple):
    """A product, to be run at each point of some `outer` axes.

    If it `needs_whole_rows`, it stores over its left operand, which is right only if a tile has every column.
    """

    outer: tuple[Axis, ...]
    product: Product
    needs_whole_rows: bool


def recognized(assignment: Assignment, scope: Scope, names: Names) -> Match | None:
    """The assignment as a product, if it is one and the array can stream all its loads and stores."""
    indices = [axis.index for axis in assignment.axes + assignment.terms]
    strides = {x: strides_of(x, indices) for x in assignment.accesses}
    if not assignment.carried or any(own is None for own in strides.values()):
        return None
    for column in reversed(assignment.axes):
        if all((strides[store] or {})[column.index] is TRUE for store in assignment.stores):
            return _Matcher(assignment, {x: own or {} for x, own in strides.items()}, scope, names).match(
                column
            )
    return None


def strides_of(access: Load | Store, indices: Sequence[Value]) -> dict[Value, Value] | None:
    """The elements from each index's value to its next, if that is steady."""
    array, own = place(access)
    slopes = [[slope(x, index) for x in own] for index in indices]
    if any(None in row for row in slopes) or not symbols_in(values_in(array)).isdisjoint(indices):
        return None
    return {
        index: linear((factor or 0, stride) for factor, stride in zip(row, array.strides, strict=True))
        for index, row in zip(indices, slopes, strict=True)
    }


def _monomials(value: Value) -> dict[tuple[Value, ...], int]:
    """A product of sums, multiplied out."""
    terms, offset = terms_of(plain(value))
    total = Counter[tuple[Value, ...]]({(): offset})
    for term, factor in terms.items():
        parts = (
            [_monomials(x).items() for x in term.operands]
            if term.op == "multiply"
            else [[((term,), 1)], [((), 1)]]
        )
        for (xs, a), (ys, b) in itertools.product(*parts):
            total[tuple(sorted(xs + ys, key=lambda x: x.rank))] += factor * a * b
    return {monomial: factor for monomial, factor in total.items() if factor}


class _Matcher:
    def __init__(
        self,
        assignment: Assignment,
        strides: dict[Load | Store, dict[Value, Value]],
        scope: Scope,
        names: Names,
    ) -> None:
        self.assignment, self.strides, self.scope, self.names = assignment, strides, scope, names
        self.indices = frozenset(axis.index for axis in assignment.axes + assignment.terms)
        self.terms = frozenset(axis.index for axis in assignment.terms)
        self.loads = {load.result: load for load in assignment.loads}

    def depends(self, values: Iterable[Value]) -> frozenset[Value]:
        """The indices on which the values depend, directly or through loads."""
        symbols = symbols_in(values)
        return (
            symbols | symbols_in(i for x in symbols if x in self.loads for i in place(self.loads[x]).indices)
        ) & self.indices

    def match(self, column: Axis) -> Match | None:
        own = self.assignment
        varying = [self.depends([load.result]) for load in own.operand_loads]
        of_right = frozenset().union(*(x for x in varying if column.index in x))
        of_left = frozenset().union(*(x for x in varying if column.index not in x))
        rows = [axis for axis in own.axes if axis.index in of_left - of_right]
        columns = [axis for axis in own.axes if axis.index in of_right - of_left]
        if not rows or column not in columns:
            return None
        groups = [
            self.joined(rows[-1], rows),
            self.joined(column, columns),
            self.joined(own.terms[-1], own.terms),
        ]
        rest = [axis for axis in own.axes if axis not in groups[0] + groups[1]]
        groups.insert(0, self.joined(rest[-1], rest) if rest else [])
        outer = tuple(axis for axis in rest if axis not in groups[0])
        is_in_order = not own.is_ordered or tuple(groups[-1]) == own.terms
        if len(groups[-1]) < len(own.terms) or not is_in_order:
            return None
        product = self.product(groups)
        if product is None or not _can_stream(product):
            return None
        batch = [*outer, *groups[0]]
        for needs_whole_rows, axes in ((False, groups[ROW] + groups[COLUMN]), (True, groups[ROW])):
            if self.loads_precede_stores(batch, axes):
                return Match(outer, product, needs_whole_rows)
        return None

    def joined(self, inner: Axis, axes: Sequence[Axis]) -> list[Axis]:
        """Axes that run as one with the inner one, outermost first: each goes on where the next ends."""
        own = self.assignment
        values = [
            own.guard,
            own.present,
            *values_in(own.carried),
            *(x.value for x in own.stores),
            *(x.when for x in self.strides),
        ]
        used, group = symbols_in(values), [inner]
        for _ in axes:
            index, count = group[0]
            for axis in axes:
                if (
                    axis not in group
                    and used.isdisjoint((index, axis.index))
                    and all(
                        _monomials(x[axis.index]) == _monomials(x[index] * count)
                        for x in self.strides.values()
                    )
                ):
                    group.insert(0, axis)
                    break
        return group

    def product(self, groups: Sequence[Sequence[Axis]]) -> Product | None:
        own = self.assignment
        axes = tuple(
            Axis(group[-1].index, within(functools.reduce(Value.__mul__, (x.count for x in group)), SIZE))
            if group
            else Axis(symbol("batch", SIZE), TRUE)
            for group in groups
        )
        rows, columns = ({axis.index for axis in groups[at]} for at in (ROW, COLUMN))
        split = self.recurrence(rows, columns)
        presents = [x for x in conjuncts(own.present) if x.symbols.isdisjoint(columns)]
        right_present = conjunction(x for x in conjuncts(own.present) if x not in presents)
        initials = tuple(c.initial for c in own.carried)
        stored = [x for store in own.stores for x in (store.value, store.when)]
        if (
            split is None
            or not right_present.symbols.isdisjoint(rows)
            or not self.terms.isdisjoint(self.depends([*initials, *stored]))
        ):
            return None
        recurrence, left, right = split

        def operand(
            values: tuple[Value, ...], present: Value, known: Value, unknown: Iterable[Value]
        ) -> Operand:
            """With loads of its own, which the array may make wherever `known` holds in its own axes."""
            facts = self.scope.facts.over(own.axes + own.terms).given(known)
            loads = tuple(
                self.flat(x, groups, axes, self.safe(x, facts, unknown)) for x in own.loads_for(values)
            )
            fresh: dict[Value, Value] = {}
            return Operand(
                tuple(x for x in copied(loads, fresh) if isinstance(x, Load)),
                substituted(values, fresh),
                present,
            )

        finish = operand(tuple(stored), TRUE, own.guard, self.terms)
        values = substituted(
            finish.values, {c.final: total for c, total in zip(own.carried, recurrence.totals, strict=True)}
        )
        stores = (
            replace(self.flat(store, groups, axes, when), value=value)
            for store, value, when in zip(own.stores, values[::2], values[1::2], strict=True)
        )
        return Product(
            axes=axes,
            guard=own.guard,
            start=operand(initials, TRUE, own.guard, self.terms),
            left=operand(left, conjunction(presents), conjunction(presents), columns),
            right=operand(right, right_present, right_present, rows),
            recurrence=recurrence,
            loads=finish.loads,
            stores=tuple(stores),
        )

    def safe(self, load: Load, facts: Facts, unknown: Iterable[Value]) -> Value:
        """A condition on known indices that holds wherever the load's own does, and keeps it in its array."""
        hidden = {*unknown, *self.loads, *(x for c in self.assignment.carried for x in (c.current, c.final))}
        when = conjunction(x for x in conjuncts(load.when) if hidden.isdisjoint(x.symbols))
        bounds = (x for x in conjuncts(place(load).in_bounds) if not facts.given(when).prove(x))
        return conjunction([when, *bounds])

    def flat(self, access: A, groups: Sequence[Sequence[Axis]], axes: Sequence[Axis], when: Value) -> A:
        """The access with the product's four indices."""
        array, indices = place(access)
        zeros = dict.fromkeys((axis.index for group in groups for axis in group), FALSE)
        corner = (x * stride for x, stride in zip(substituted(indices, zeros), array.strides, strict=True))
        strides = tuple(self.strides[access][group[-1].index] if group else FALSE for group in groups)
        own = Array(
            array.memory,
            array.element,
            tuple(maximum(x.count, 1) for x in axes),
            strides,
            sum(corner, array.offset),
        )
        return replace(access, array=own, indices=tuple(axis.index for axis in axes), when=when)

    def recurrence(
        self, rows: set[Value], columns: set[Value]
    ) -> tuple[Recurrence, tuple[Value, ...], tuple[Value, ...]] | None:
        """The steps with symbols for their operands, and the values of the left and the right ones."""
        carried = self.assignment.carried
        totals = tuple(self.names(f"total{at}", c.current.type) for at, c in enumerate(carried))
        steps = substituted(
            tuple(c.next for c in carried), {c.current: x for c, x in zip(carried, totals, strict=True)}
        )

        def namer(side: str) -> Names:
            numbers = itertools.count()
            return lambda _, type: self.names(f"{side}{next(numbers)}", type)

        def is_right(x: Value) -> bool:
            indices = self.depends([x])
            return (
                x.symbols.isdisjoint(totals) and indices.isdisjoint(rows) and not indices.isdisjoint(columns)
            )

        steps, right = separate(steps, is_right, namer("right"))
        steps, left = separate(steps, lambda x: x.symbols.isdisjoint((*totals, *right)), namer("left"))
        if not left or not right or not self.depends(left.values()).isdisjoint(columns):
            return None
        order = [*totals, *left, *right]
        recurrence = Recurrence(
            totals, tuple(left), tuple(right), _commuted(steps, order), self.assignment.is_ordered
        )
        return recurrence, tuple(left.values()), tuple(right.values())

    def loads_precede_stores(self, batch: Sequence[Axis], rising: Sequence[Axis]) -> bool:
        """Whether what is stored is loaded only in that batch, and no later on the rising axes."""
        own, aliases = self.assignment, self.scope.aliases
        other = {axis.index: symbol(axis.index.detail, SIZE) for axis in own.axes + own.terms}
        axes, guard = substituted((own.axes, own.guard), dict(other))
        facts = own.inside(self.scope.facts).over(axes).given(guard)
        late = [x < other[x] for x, _ in (*rising, *batch)] + [other[x] < x for x, _ in batch]
        summing = conjunction([own.present, *(index < count for index, count in own.terms)])
        for load, store in itertools.product(own.loads, own.stores):
            if aliases.may_alias(load.array.memory, store.array.memory):
                is_summed = not self.terms.isdisjoint(self.depends([load.result]))
                read, when = substituted((place(load), summing if is_summed else TRUE), dict(other))
                same = [(i - j).equals(0) for i, j in zip(read.indices, place(store).indices, strict=False)]
                if read.array != place(store).array or not all(facts.exclude(x, *same, when) for x in late):
                    return False
        return True


def _can_stream(product: Product) -> bool:
    return (
        pieces(product.left, ROW) is not None
        and pieces(product.right, COLUMN) is not None
        and all(can_stream(load, COLUMN) for load in product.start.loads + product.loads)
        and all(is_vector(store, COLUMN) for store in product.stores)
    )


def _commuted(values: Sequence[Value], order: Sequence[Value]) -> tuple[Value, ...]:
    """Sums and products of floats with their operands in one order: that of the first symbol in each."""
    new: dict[Value, Value] = {}
    for value in postorder(values):
        operands = tuple(new[x] for x in value.operands)
        if value.op == "primitive" and value.detail[0] in ("add", "multiply"):
            operands = tuple(
                sorted(operands, key=lambda x: min(map(order.index, x.symbols), default=len(order)))
            )
        new[value] = rebuilt(value, operands)
    return tuple(new[value] for value in values)
