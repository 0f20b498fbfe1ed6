"""Sums in two stages, so that devices can each make some of the partial sums."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tailrace.hw.programs.ir.rewrite import copied, with_blocks
from tailrace.hw.programs.ir.statements import (
    Allocate,
    Array,
    Axis,
    Block,
    Fold,
    If,
    Load,
    Loop,
    Nest,
    Routine,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import ADDRESS, TRUE, Integer, Value, as_value, symbol
from tailrace.hw.programs.loops.estimates import SMALL_VECTOR
from tailrace.hw.programs.loops.space import index_below
from tailrace.hw.programs.passes.pipelines import is_straight


def is_exact(fold: Fold) -> bool:
    """Whether its order changes no bit."""
    return all(isinstance(reduction.result.type, Integer) for reduction in fold.reductions)


def by_rows(routine: Routine) -> Routine:
    """With each rounded sum over several axes as a sum of its rows' sums, which no cut changes."""

    def change(block: Block) -> Iterator[Statement]:
        for statement in block:
            if isinstance(statement, Fold) and _has_rows(statement):
                yield from _by_rows(statement)
            elif isinstance(statement, If | Loop) and not getattr(statement, "overlaps", False):
                yield with_blocks(statement, change)
            else:
                yield statement

    body = tuple(change(routine.body))
    return routine if body == routine.body else replace(routine, body=body)


def records(fold: Fold, count: int) -> tuple[Array, list[Array]]:
    """A new array with so many records of the fold's results, and a view of each result in it."""
    memory, shape = symbol("partials", ADDRESS), (as_value(count),)
    fields = [Array(memory, reduction.result.type, shape, (TRUE,)) for reduction in fold.reductions]
    size = max(field.element_bytes for field in fields)
    views = [
        x._replace(
            strides=(as_value(len(fields) * size // x.element_bytes),),
            offset=as_value(at * size // x.element_bytes),
        )
        for at, x in enumerate(fields)
    ]
    return Array.contiguous(
        memory, Integer.of(8 * size, signed=False), (*shape, as_value(len(fields)))
    ), views


def stored(fold: Fold, arrays: Sequence[Array], index: Value) -> Block:
    """A copy of the fold, and stores of its results to that element of each array."""
    pairs = zip(arrays, fold.reductions, strict=True)
    return copied((fold, *(Store(x, (index,), r.result, origin=fold.origin) for x, r in pairs)), {})


def total(fold: Fold, arrays: Sequence[Array]) -> Fold:
    """Defines the fold's results from arrays of partial ones."""
    count = arrays[0].shape[0]
    index = index_below("part", count)
    loads = [Load(symbol("partial", x.element), x, (index,), origin=fold.origin) for x in arrays]
    reductions = tuple(r._replace(term=load.result) for r, load in zip(fold.reductions, loads, strict=True))
    return Fold((Axis(index, count),), tuple(loads), reductions, origin=fold.origin)


def _has_rows(fold: Fold) -> bool:
    is_long = all(axis.count.range.greatest > SMALL_VECTOR for axis in fold.axes)
    return len(fold.axes) > 1 and is_long and not is_exact(fold) and is_straight(fold.body)


def _by_rows(fold: Fold) -> Block:
    rows, origin = fold.axes[0], fold.origin
    arrays = [
        Array.contiguous(symbol("rows", ADDRESS), r.result.type, (rows.count,)) for r in fold.reductions
    ]
    nest = Nest((rows,), stored(replace(fold, axes=fold.axes[1:]), arrays, rows.index), origin=origin)
    return (*(Allocate(array, origin=origin) for array in arrays), nest, total(fold, arrays))
