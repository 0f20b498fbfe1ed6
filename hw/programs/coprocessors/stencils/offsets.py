"""Which neighbour a load reads, where its index is no plain offset from the store's."""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from tailrace.hw.programs.coprocessors.stencils.form import NoStencilError
from tailrace.hw.programs.ir.statements import Axis
from tailrace.hw.programs.ir.values import FALSE, TRUE, Integer, Value, evaluate, postorder, rebuilt
from tailrace.hw.programs.passes.facts import Facts

LARGEST_OFFSET = 64
_LONG = 1000
"""Stands for each length while an index is sampled. What the samples suggest is then proved."""


class Neighbours(NamedTuple):
    """Each offset that a load may have along one axis, with the condition for it.

    If it `wraps`, they count modulo the axis's length. All this holds only given the `guards`.
    """

    offsets: dict[int, Value]
    wraps: bool = False
    guards: tuple[Value, ...] = ()


def bare(value: Value) -> Value:
    """An integer that is known to matter, without the promises about its parts' ranges."""
    new: dict[Value, Value] = {}
    for part in postorder([value]):
        operands = tuple(new[operand] for operand in part.operands)
        new[part] = operands[0] if part.op == "within" else rebuilt(part, operands)
    return new[value]


def neighbours(gap: Value, length: Value, axes: Sequence[Axis], facts: Facts) -> Neighbours:
    """For an index that is `gap` past the cell being computed, at each point of these axes.

    That covers `np.roll`, a row that is copied from the far edge, and an index that is clamped.
    """
    if gap.constant is not None:
        return Neighbours({_small(gap.constant): TRUE})
    gap, guards = _without_remainders(gap)
    symbols = gap.symbols.union(length.symbols, *(axis.count.symbols for axis in axes))
    if not all(isinstance(symbol.type, Integer) for symbol in symbols):
        raise NoStencilError("an index depends on a float")
    long = dict.fromkeys(symbols, _LONG)
    period = max(evaluate(length, long) or 0, 1)
    cases: dict[tuple[int, int], Value] = {}
    for place in range(-LARGEST_OFFSET - 1, LARGEST_OFFSET + 1):
        point = {axis.index: place % max(evaluate(axis.count, long) or 0, 1) for axis in axes}
        sample = evaluate(gap, long | point) or 0
        turns = round(sample / period)
        offset = _small(sample - turns * period)
        cases[offset, turns] = gap.equals(offset + turns * length)
    if not facts.given(*guards).exclude(*(~condition for condition in cases.values())):
        raise NoStencilError("an index is not at a constant offset")
    offsets = {
        offset: functools.reduce(operator.or_, (c for key, c in cases.items() if key[0] == offset), FALSE)
        for offset, _ in cases
    }
    return Neighbours(offsets, any(turns for _, turns in cases), guards)


def _small(offset: int) -> int:
    if abs(offset) > LARGEST_OFFSET:
        raise NoStencilError(f"an offset is beyond {LARGEST_OFFSET}")
    return offset


def _without_remainders(value: Value) -> tuple[Value, tuple[Value, ...]]:
    """`np.roll` takes its shift modulo the length, which does little to it unless the axis is tiny."""
    new: dict[Value, Value] = {}
    guards = []
    for part in postorder([value]):
        new[part] = rebuilt(part, tuple(new[operand] for operand in part.operands))
        if part.op == "remainder" and (shift := part.operands[0].constant) is not None:
            length = new[part.operands[1]]
            guards.append(length > abs(shift))
            new[part] = part.operands[0] if shift >= 0 else length + shift
    return new[value], tuple(guards)
