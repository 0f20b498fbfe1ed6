"""Whether two accesses touch the same element."""

import functools
import itertools
from collections.abc import Iterable
from typing import NamedTuple

from tailrace.hw.programs.ir.rewrite import substituted, values_in
from tailrace.hw.programs.ir.statements import Array, Block, Load, Store
from tailrace.hw.programs.ir.values import FALSE, TRUE, Value, symbol
from tailrace.hw.programs.passes.effects import Access, Repeated, accesses, axes_of, effects, symbols_in
from tailrace.hw.programs.passes.facts import Facts, conjunction, plain, slope
from tailrace.hw.programs.passes.scopes import Scope


class Place(NamedTuple):
    """An element, without the axes of length 1."""

    array: Array
    indices: tuple[Value, ...]

    @property
    def in_bounds(self) -> Value:
        """Whether the indices lie within the shape."""
        return conjunction((i >= 0) & (i < n) for i, n in zip(self.indices, self.array.shape, strict=True))

    def equals(self, other: "Place", facts: Facts) -> bool:
        """True only if they are one element."""
        return self.array == other.array and all(map(facts.equate, self.indices, other.indices))


@functools.lru_cache(maxsize=4096)
def place(statement: Load | Store) -> Place:
    """The element that it touches."""
    array = statement.array
    kept = [at for at, length in enumerate(array.shape) if length is not TRUE]
    shape, strides = tuple(array.shape[at] for at in kept), tuple(array.strides[at] for at in kept)
    return Place(
        array._replace(shape=shape, strides=strides), tuple(plain(statement.indices[at]) for at in kept)
    )


def plain_indices(statement: Load | Store) -> tuple[Value, ...]:
    """Its indices in a form that is the element's own even where the statement touches nothing."""
    pairs = zip(statement.indices, statement.array.shape, strict=True)
    return tuple(FALSE if length is TRUE else plain(index) for index, length in pairs)


def may_coincide(a: Access, b: Access, scope: Scope) -> bool:
    """Whether accesses from two different statements of one block may touch one element."""
    return scope.aliases.may_alias(a.memory, b.memory) and _may_meet(a, b, {}, scope.facts)


def may_follow(a: Access, b: Access, loop: Repeated, scope: Scope, *, in_any_order: bool = False) -> bool:
    """Whether `b` may touch what `a` did in an earlier turn of the loop or, `in_any_order`, in any other.

    Both are from the loop's body, and the scope is where the loop stands.
    """
    varying = effects(loop).defines
    if a.memory in varying or b.memory in varying:
        return not scope.aliases.roots(a.memory).isdisjoint(scope.aliases.roots(b.memory))
    if not scope.aliases.may_alias(a.memory, b.memory):
        return False
    indices = [axis.index for axis in axes_of(loop)]
    first, second = place(a.statement), place(b.statement)
    if first.array == second.array and varying.isdisjoint(symbols_in(values_in(first.array))):
        common = [i for i, j in zip(first.indices, second.indices, strict=True) if i is j]
        if indices and all(any(slope(x, i) and x.symbols & varying == {i} for x in common) for i in indices):
            return False
    later = {old: symbol(old.detail, old.type) for old in sorted(varying, key=lambda x: x.rank)}
    facts = scope.facts.over(axes_of(loop)).over(substituted(axes_of(loop), later))
    if in_any_order:
        return _may_meet(a, b, later, facts, ~conjunction(i.equals(later[i]) for i in indices))
    return _may_meet(a, b, later, facts, *(i < later[i] for i in indices))


def _may_meet(a: Access, b: Access, renamed: dict[Value, Value], facts: Facts, *conditions: Value) -> bool:
    first = place(a.statement)
    second, axes, known = substituted((place(b.statement), tuple(b.axes), b.conditions), renamed)
    if first.array != second.array:
        return True
    same = [(i - j).equals(0) for i, j in zip(first.indices, second.indices, strict=True)]
    if FALSE in same:
        return False
    facts = facts.over(a.axes).over(axes).given(*a.conditions[:-1], *known[:-1], first.in_bounds)
    return not facts.exclude(*same, *conditions, a.conditions[-1], known[-1])


def has_hazard(body: Block, scope: Scope) -> bool:
    """Whether, in one turn, a statement may touch what an earlier one has stored."""
    return any(
        may_coincide(a, b, scope)
        for earlier, later in itertools.combinations(filter(accesses, body), 2)
        for a in accesses(earlier)
        if a.is_store
        for b in accesses(later)
    )


def are_independent(pairs: Iterable[tuple[Access, Access]], loop: Repeated, scope: Scope) -> bool:
    """Whether, in each pair from the loop's body, neither touches what the other writes in another turn."""
    return not any(
        may_follow(a, b, loop, scope, in_any_order=True) for a, b in pairs if a.is_store or b.is_store
    )
