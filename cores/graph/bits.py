"""Operations on words that look at bit positions: tables, lost bits and normalisation."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tailrace.cores.graph.word import Op, Table, Word, width_of


def lookup(index: Word, entries: Sequence[int]) -> Word:
    """entries[index], for any integers. An index beyond them gives the last."""
    assert not index.signed
    reachable = [entries[min(at, len(entries) - 1)] for at in range(index.greatest + 1)]
    least, greatest = min(reachable[index.least :]), max(reachable[index.least :])
    if least == greatest:
        return index.graph.word(least)
    width = width_of(least, greatest)
    table = Table(tuple(entry % (1 << width) for entry in reachable), width)
    return read(index, table).within(least, greatest)


class Digit(NamedTuple):
    """A part of a word that is worth values[bits] << start."""

    start: int
    bits: Word
    values: list[int]


def digits(x: Word, first_width: int, width: int) -> list[Digit]:
    """x as a sum of digits, the lowest first. High bits that never change take no place in an index."""
    varying = x.width if x.signed else (x.least ^ x.greatest).bit_length()
    starts = [0, *range(first_width, varying, width)]
    lower = [Digit(start, x[start:stop], list(range(1 << stop - start))) for start, stop in pairwise(starts)]
    least, count = x.least >> starts[-1], 1 << varying - starts[-1]
    top = [least + (index - least) % count for index in range(count)]
    return [*lower, Digit(starts[-1], x[starts[-1] : varying], top)]


def read(index: Word, table: Table) -> Word:
    """An entry of the table. An index beyond its end gives zero."""
    assert not index.signed
    if index.constant is not None and table.name is None:
        return index.graph.word(table.entries[index.constant] if index.constant < len(table.entries) else 0)
    return index.graph.make(Op.LOOKUP, (index,), 0, (1 << table.width) - 1, table)


def shifted_out(x: Word, distance: Word) -> Word:
    """Whether `x >> distance` loses a one: the sticky bit."""
    assert not x.signed and not distance.signed
    if distance.constant is not None:
        return x[: min(distance.constant, x.width)].any()
    return x.graph.make(Op.SHIFTED_OUT, (x, distance), 0, min(x.greatest, 1))


def add_aligned(a: Word, b: Word, distance: Word, subtracts: Word, is_absent: Word, guard: int) -> Word:
    """a ± (b >> distance), with `guard` more bits on the right and then a sticky one.

    If b `is_absent` it counts as zero, whatever the distance.
    """
    assert not a.signed and not b.signed and not distance.signed
    most = b.greatest << guard + 1
    bounds = (a.least << guard + 1) - most, (a.greatest << guard + 1) + most
    return a.graph.make(Op.ADD_ALIGNED, (a, b, distance, subtracts, is_absent), *bounds, guard)


def leading_zeros(x: Word, width: int) -> Word:
    """Zeros above the highest one of a `width`-bit field. If x is zero, the count is arbitrary."""
    assert not x.signed and x.width <= width
    least, greatest = (width - max(end, 1).bit_length() for end in (x.greatest, x.least))
    return x.graph.make(Op.LEADING_ZEROS, (x,), 0, greatest - least, x.width) + least


def normalize(x: Word, width: int) -> Word:
    """x << leading_zeros(x, width). Its top bit is clear only if x is zero."""
    if leading_zeros(x, width).constant is None:
        least = 1 << x.width - 1 if x.least else 0
        x = x.graph.make(Op.NORMALIZE, (x,), least, (1 << x.width) - 1, x.width)
    return x << width - x.width
