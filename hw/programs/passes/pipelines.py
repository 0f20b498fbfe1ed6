"""Which loops become one pipeline, and how large it is."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tailrace.hw.programs.ir.rewrite import walk
from tailrace.hw.programs.ir.statements import Block, Check, Fold, Load, Loop, Statement, Store
from tailrace.hw.programs.ir.values import FALSE, Value, postorder
from tailrace.hw.programs.passes.effects import Repeated, accesses, axes_of, effects, own_values, symbols_in

COSTLY = 64
"""The work of a quotient, a root or any other function, where a sum or a product is 1."""

_FREE = frozenset(["negative", "absolute", "copysign", "is_nan", "is_inf"])
_SIMPLE = frozenset(["add", "subtract", "multiply", "fma", "less", "less_equal", "equal", "cast", "round"])


class Size(NamedTuple):
    """What one turn does. `work` counts loads, stores and operations together, each by its cost."""

    loads: int
    stores: int
    operations: int
    work: int


@dataclass(frozen=True)
class Limits:
    """The most loads, stores and floating-point operations that fusing or unrolling puts in one pipeline.

    Pipelines share their arithmetic, so area follows the largest.
    """

    loads: int = 12
    stores: int = 8
    operations: int = 80
    splits: bool = False  # whether a flat nest may be split, to join a nest with an inner loop

    def allow(self, new: Size, *parts: Size) -> bool:
        """Whether it is within each limit, or no larger there than one of the parts that it is made of."""
        limits = (self.loads, self.stores, self.operations)
        return all(new[at] <= max([limit, *(part[at] for part in parts)]) for at, limit in enumerate(limits))


@functools.lru_cache(maxsize=4096)
def size(item: Statement | Block) -> Size:
    """Without the operations that are the same in every turn."""
    block = item if isinstance(item, tuple) else (item,)
    values = [value for statement in walk(block) for value in own_values(statement)]
    costs = costs_of(values, effects(item).defines)
    stores = sum(access.is_store for access in accesses(item))
    return Size(len(accesses(item)) - stores, stores, len(costs), len(accesses(item)) + sum(costs))


def costs_of(values: Iterable[Value], varying: frozenset[Value]) -> list[int]:
    """The cost of each floating-point or costly operation in the values that depends on those symbols."""
    costs = [_cost(value) for value in postorder(values) if not varying.isdisjoint(value.symbols)]
    return [cost for cost in costs if cost]


def _cost(value: Value) -> int:
    if value.op == "primitive":
        return 0 if value.detail[0] in _FREE else 1 if value.detail[0] in _SIMPLE else COSTLY
    return COSTLY if value.op in ("circuit", "floor_divide", "remainder") else 0


def is_straight(block: Iterable[Statement]) -> bool:
    """Whether it has only loads, stores and checks."""
    return all(isinstance(statement, Load | Store | Check) for statement in block)


def is_pipeline(statement: Repeated) -> bool:
    """Whether its turns may overlap: around straight-line code, and at most one such loop of fixed length."""
    if isinstance(statement, Loop):
        return statement.overlaps and is_straight(statement.body)
    match [inner for inner in statement.body if not is_straight([inner])]:
        case []:
            return True
        case [Fold() | Loop(overlaps=True, count=Value()) as inner] if not isinstance(statement, Fold):
            counts = symbols_in(axis.count for axis in axes_of(inner))
            stops = isinstance(inner, Loop) and inner.stop is not FALSE
            return is_straight(inner.body) and not stops and counts.isdisjoint(effects(statement).defines)
    return False
