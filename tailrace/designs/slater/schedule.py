"""The order of the work, in which each of a device's rows stays on chip for as long as it is needed.

`factored` multiplies one density u1 u3 with several Ys at once, one in each *column* of a *row* of work.
"""

from typing import NamedTuple

import numpy as np

from tailrace.designs.slater.mesh import TUPLE, Indices

_BLOCK_SAMPLES = 160_000
"""Of the Ys that are dealt to the columns together. A column keeps about half as many on chip."""
_MOST_YS = 256
"""In a block, so that an offset takes a byte."""
_MOST_WASTE = 1.15


class Schedule(NamedTuple):
    """The rows of `factored.slater`. A spare column repeats the Y above it in its block."""

    inner: Indices
    outer: Indices
    offsets: Indices
    places: Indices  # of each tuple's integral among the results, row by row


def in_order(tuples: Indices, held: int) -> Indices:
    """Sorts tuples by λ and by Y. If the chip holds only so many of the orbitals, by their blocks first."""
    i1, i2, i3, i4, order = tuples.T
    return np.lexsort((i4, i2, i3 // held, i1 // held, i4 // held, i2 // held, order))


def schedule(tuples: Indices, columns: int, points: int, held: int) -> Schedule:
    """For rows i1, i2, i3, i4 and a table's number, in any order. Equal ones are computed once."""
    (ys, y), (densities, density) = _distinct(tuples[:, [1, 3, TUPLE]]), _distinct(tuples[:, [0, 2]])

    # For each λ, Ys with equal lists of densities become neighbours. Lists that start alike go by length.
    needs, _ = _distinct(np.column_stack([y, density]))
    starts, lengths = _runs(needs[:, 0])
    order = np.lexsort((needs[starts + lengths - 1, 1], lengths, needs[starts, 1], ys[:, 2]))
    rank = np.argsort(order)[y]

    # Each density has a list of Ys in each block, and each list gets rows of its own.
    size = columns * max(min(_BLOCK_SAMPLES // points, _MOST_YS) // columns, 1)
    block = rank // size
    entries, entry = _distinct(np.column_stack([_distinct(np.column_stack([block, density]))[1], rank]))
    row, column = _dealt(entries[:, 0], entries[:, 1], columns)
    table = np.full((row.max(initial=-1) + 1, columns), -1)
    table[row, column] = entries[:, 1]
    pairs, blocks = np.empty((len(table), 2), np.int64), np.empty(len(table), np.int64)
    pairs[row[entry]], blocks[row[entry]] = densities[density], block

    # New Ys then come a few at a time, and are fetched while others are used.
    middle = np.bincount(row, entries[:, 1]).astype(np.int64) // np.bincount(row) // columns
    sequence = np.lexsort((*pairs.T[::-1], middle, *(pairs // held).T, blocks))
    table = table[sequence]
    above = np.maximum.accumulate(np.where(table >= 0, np.arange(len(table))[:, np.newaxis], 0))
    first = size * blocks[sequence, np.newaxis]
    offsets = (np.take_along_axis(table, above, axis=0) - first).clip(0)
    places = (columns * np.argsort(sequence)[row] + column)[entry]
    return Schedule(ys[order], np.hstack([pairs[sequence], first]), offsets, places)


def _dealt(lists: Indices, ranks: Indices, columns: int) -> tuple[Indices, Indices]:
    """A row and a column for each entry of the lists, which are sorted by rank.

    A Y keeps to one column, which alone must fetch it, unless that leaves a list many more rows. Such a list
    is dealt in order, so that each column still sees only some of the Ys.
    """
    starts, lengths = _runs(lists)
    place, fewest = np.arange(len(lists)) - starts[lists], -(-lengths // columns)
    homes = columns * lists + ranks % columns
    counts = np.bincount(homes, minlength=columns * len(starts))
    depth = np.argsort(np.argsort(homes, kind="stable")) - (counts.cumsum() - counts)[homes]
    deepest = counts.reshape(-1, columns).max(axis=1, initial=0)
    is_home = deepest <= _MOST_WASTE * fewest
    heights = np.where(is_home, deepest, fewest)
    spread = (2 * (place // fewest[lists]) + 1) * columns // (2 * -(-lengths // fewest))[lists]
    row = (heights.cumsum() - heights)[lists] + np.where(is_home[lists], depth, place % fewest[lists])
    return row, np.where(is_home[lists], ranks % columns, spread)


def _distinct(rows: Indices) -> tuple[Indices, Indices]:
    """The distinct rows, sorted, and which of them each row is."""
    shape = tuple(rows.max(axis=0, initial=0) + 1)
    keys, which = np.unique(np.ravel_multi_index(tuple(rows.T), shape), return_inverse=True)
    return np.column_stack(np.unravel_index(keys, shape)), which


def _runs(values: Indices) -> tuple[Indices, Indices]:
    """The start and the length of each run of equal values, which count up from 0."""
    lengths = np.bincount(values)
    return lengths.cumsum() - lengths, lengths
