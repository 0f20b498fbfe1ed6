"""The rows that a device owns, as values, and the statements that send rows to other devices."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tailrace.hw.programs.coprocessors.router.coprocessor import RouterKind, Transfer
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.statements import Array, Axis, If, Load, Nest, Statement, Store
from tailrace.hw.programs.ir.values import (
    ADDRESS,
    FALSE,
    TRUE,
    Line,
    Operand,
    Value,
    as_value,
    maximum,
    minimum,
    select,
    symbol,
    within,
)
from tailrace.hw.programs.split.partition import BEYOND, Home


class Slab(NamedTuple):
    """A device's indices along an array's `axis`, from `first` up to `last`."""

    array: Array
    axis: int
    first: Value
    last: Value

    @classmethod
    def owned(cls, array: Array, home: Home) -> "Slab":
        """Of a contiguous array."""
        bounds, length = (home.slabs.low, home.slabs.high), array.shape[home.axis]
        return cls(array, home.axis, *(boundary(x, as_value(home.shift), 1, length) for x in bounds))

    def only(self, index: Value) -> "Slab":
        """That index if it is in the slab, and otherwise none."""
        first = within(minimum(maximum(index, self.first), self.last), self.last.range)
        return self._replace(first=first, last=first + ((self.first <= index) & (index < self.last)))


class Halo(NamedTuple):
    """Each device gets so many rows from before its slab, and so many from after it, around the ring."""

    slab: Slab
    before: Operand
    after: Operand


def boundary(bound: Value, start: Value, step: int, count: Value) -> Value:
    """The first index below `count` whose row, `start + step * index`, is no earlier than a slab's bound."""
    index = minimum(maximum((bound - start + step - 1) // step, 0), count)
    if start.range.signed:
        index = select(bound.equals(0), 0, index)
    is_exact = start is FALSE and step == 1 and count.range.greatest <= BEYOND
    return index if is_exact else select(bound.equals(BEYOND), count, index)


def exchange(halos: Sequence[Halo], is_split: Value, origin: Line | None) -> Statement:
    """All are sent before any is waited for, so the cables' latency counts once."""
    calls = []
    for at, (slab, before, after) in enumerate(halos, 1):
        north, south = (slab.first, as_value(after)), (slab.last - before, as_value(before))
        calls.append(_call(slab, north, south, int(at == len(halos)), origin))
    return If(is_split, tuple(calls), origin=origin)


def all_gather(slab: Slab, devices: int, is_split: Value, origin: Line | None) -> Statement:
    """Each device's slab goes half way round the ring in both directions."""
    rows = slab.first, within(slab.last - slab.first, ADDRESS)
    return If(is_split, (_call(slab, rows, rows, devices // 2, origin),), origin=origin)


def _call(
    slab: Slab, north: tuple[Value, Value], south: tuple[Value, Value], rounds: int, origin: Line | None
) -> Offload:
    """Sends a first row and a count of rows each way."""
    array, axis = slab.array, slab.axis
    row_bytes = array.strides[axis] * array.element_bytes
    blocks = (
        x for first, rows in (north, south) for x in (array.memory + first * row_bytes, rows * row_bytes)
    )
    runs = math.prod(array.shape[:axis], start=TRUE)
    stride = array.shape[axis] * row_bytes if axis else FALSE
    work = Transfer._make((*blocks, runs, stride, as_value(rounds)))
    return Offload(RouterKind(), work, (_touch_all(array),), origin=origin)


def _touch_all(array: Array) -> Nest:
    """Tells later passes that a transfer may read and write any element."""
    count = within(math.prod(array.shape, start=TRUE), ADDRESS)
    flat, index = Array.contiguous(array.memory, array.element, (count,)), symbol("i", ADDRESS)
    element = symbol("element", array.element)
    return Nest((Axis(index, count),), (Load(element, flat, (index,)), Store(flat, (index,), element)))
