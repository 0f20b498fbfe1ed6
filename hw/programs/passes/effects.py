"""What statements use, define, read, write and may raise."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import fields
from typing import NamedTuple, TypeAlias

from tailrace.hw.programs.ir.exchange import Exchange
from tailrace.hw.programs.ir.rewrite import blocks_of, locals_of, results_of, values_in
from tailrace.hw.programs.ir.statements import (
    Axis,
    Block,
    Check,
    Fold,
    If,
    Load,
    Loop,
    Nest,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import FALSE, SIZE, TRUE, Value, symbol

Repeated: TypeAlias = Loop | Nest | Fold


class Access(NamedTuple):
    """A load or store, the statements around it (outermost first), and what holds: last, its `when`."""

    statement: Load | Store
    path: tuple[Statement, ...] = ()
    conditions: tuple[Value, ...] = ()

    @property
    def memory(self) -> Value:
        """The symbol with the array's address."""
        return self.statement.array.memory

    @property
    def is_store(self) -> bool:
        """Whether it writes."""
        return isinstance(self.statement, Store)

    @property
    def axes(self) -> list[Axis]:
        """Those of the loops around it."""
        return [axis for statement in self.path for axis in axes_of(statement)]


class Effects(NamedTuple):
    """`uses` has the symbols that come from outside, and `defines` the rest, at any depth.

    `reads` and `writes` have addresses. `failures` has each distinct way in which the run may end there: an
    exception and its line, or a loop that may never stop.
    """

    uses: frozenset[Value] = frozenset()
    defines: frozenset[Value] = frozenset()
    reads: frozenset[Value] = frozenset()
    writes: frozenset[Value] = frozenset()
    failures: frozenset[object] = frozenset()

    def joined(self, other: Effects) -> Effects:
        """Those of both. Each keeps its uses of the other."""
        return Effects._make(a | b for a, b in zip(self, other, strict=True))


@functools.lru_cache(maxsize=4096)
def effects(item: Statement | Block) -> Effects:
    """Those of a statement, or of several in a row."""
    if isinstance(item, tuple):
        parts = [effects(statement) for statement in item]
    else:
        parts = [_own_effects(item), *map(effects, blocks_of(item))]
    total = Effects._make(frozenset().union(*sets) for sets in zip(Effects(), *parts, strict=True))
    return total._replace(uses=total.uses - total.defines)


def _own_effects(statement: Statement) -> Effects:
    own = Effects(symbols_in(own_values(statement)), frozenset(results_of(statement) + locals_of(statement)))
    match statement:
        case Load():
            return own._replace(reads=frozenset([statement.array.memory]))
        case Store():
            return own._replace(writes=frozenset([statement.array.memory]))
        case Check():
            return own._replace(failures=frozenset([(statement.exception, statement.origin)]))
        case Exchange():  # whose model may raise
            reads, writes = (frozenset(a.memory for a in x) for x in (statement.arrays, statement.targets))
            return own._replace(reads=reads, writes=writes, failures=frozenset([statement]))
        case Loop(count=None):
            return own._replace(failures=frozenset([statement.index]))
    return own


def own_values(statement: Statement) -> list[Value]:
    """The values that it names outside its blocks."""
    parts = [getattr(statement, field.name) for field in fields(statement)]
    blocks = blocks_of(statement)
    return list(values_in([part for part in parts if not any(part is block for block in blocks)]))


def symbols_in(values: Iterable[Value]) -> frozenset[Value]:
    """Those on which any of the values depends."""
    return frozenset().union(*(value.symbols for value in values))


@functools.lru_cache(maxsize=4096)
def accesses(item: Statement | Block) -> tuple[Access, ...]:
    """The loads and stores at any depth, in order."""
    found: list[Access] = []
    if isinstance(item, Load | Store):
        found.append(Access(item, (), (item.when,)))
    elif isinstance(item, Exchange):
        anywhere = (symbol("anywhere", SIZE),)
        found += [Access(Load(FALSE, array, anywhere), (item,), (TRUE,)) for array in item.arrays]
        found += [Access(Store(array, anywhere, FALSE), (item,), (TRUE,)) for array in item.targets]
    elif isinstance(item, tuple):
        checked: tuple[Value, ...] = ()
        for statement in item:
            found += [a._replace(conditions=checked + a.conditions) for a in accesses(statement)]
            checked += (statement.condition,) if isinstance(statement, Check) else ()
    else:
        conditions = (item.condition, ~item.condition) if isinstance(item, If) else (TRUE,)
        for block, condition in zip(blocks_of(item), conditions, strict=False):
            found += [
                Access(a.statement, (item, *a.path), (condition, *a.conditions)) for a in accesses(block)
            ]
    return tuple(found)


def relies_on_earlier_checks(item: Statement | Block) -> bool:
    """Whether it loads an index and uses it with no check of its own."""
    loaded = {a.statement.result for a in accesses(item) if isinstance(a.statement, Load)}
    return any(
        (symbols_in(a.statement.indices) & loaded) - symbols_in(a.conditions[:-1]) for a in accesses(item)
    )


def axes_of(statement: Statement) -> tuple[Axis, ...]:
    """Those that it runs over. A loop without a count has none."""
    if isinstance(statement, Loop):
        return () if statement.count is None else (Axis(statement.index, statement.count),)
    return statement.axes if isinstance(statement, Nest | Fold) else ()
