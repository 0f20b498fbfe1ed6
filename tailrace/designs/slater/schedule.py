"""Which inner integrals each engine holds in each round, and which densities it sums against them.

An engine multiplies one density u1 u3 with all its Ys at once. So Ys that need much the same densities go
into one *group*, and the group gets every density that any of them needs, once.
"""

from typing import NamedTuple

import numpy as np

from tailrace.designs.slater.machine import Indices, Sizes, in_rounds


class Schedule(NamedTuple):
    """Spare engines and sweeps repeat the work of others."""

    inner: Indices  # u2 and u4, as [round, engine, sweep, 2]
    outer: Indices  # u1 and u3, as [sum, engine, 2]
    rounds: Indices  # of each sum
    places: Indices  # of each tuple's integral among the results [sum, engine, sweep]


def schedule(tuples: Indices, sizes: Sizes, sums_in_a_sweep: int) -> Schedule:
    """For rows u1, u2, u3, u4 in any order. A sweep takes as long as `sums_in_a_sweep` outer sums."""
    (ys, y), (densities, density) = _distinct(tuples[:, 1::2]), _distinct(tuples[:, ::2])

    # Ys with equal lists of densities become neighbours, and lists that start alike are ordered by length.
    needs, _ = _distinct(np.column_stack([y, density]))
    starts, lengths = _runs(needs[:, 0])
    order = np.lexsort((needs[starts + lengths - 1, 1], lengths, needs[starts, 1]))
    group, column = np.divmod(np.argsort(order)[y], sizes.sweeps)
    members = ys[order[in_rounds(len(ys), sizes.sweeps)]]

    # A long list is cut into a part for each engine. Parts of similar length share a round.
    entries, entry = _distinct(np.column_stack([group, density]))
    starts, lengths = _runs(entries[:, 0])
    parts = np.where(lengths >= sizes.engines * sums_in_a_sweep, sizes.engines, 1)
    whole, part = _expanded(parts)
    starts = starts[whole] + part * lengths[whole] // parts[whole]
    lengths = np.diff(starts, append=len(entries))
    chosen = np.argsort(-lengths, kind="stable")[in_rounds(len(starts), sizes.engines)]

    rounds, turn = _expanded(lengths[chosen[:, 0]])
    summed = starts[chosen[rounds]] + np.minimum(turn[:, np.newaxis], lengths[chosen[rounds]] - 1)
    places = np.empty(len(entries), np.int64)
    places[summed.ravel()] = np.arange(summed.size)
    return Schedule(
        members[whole[chosen]], densities[entries[summed, 1]], rounds, sizes.sweeps * places[entry] + column
    )


def _distinct(pairs: Indices) -> tuple[Indices, Indices]:
    """The distinct rows of two columns, sorted, and which of them each row is."""
    keys, which = np.unique(pairs[:, 0] << 32 | pairs[:, 1], return_inverse=True)
    return np.column_stack(np.divmod(keys, 1 << 32)), which


def _runs(values: Indices) -> tuple[Indices, Indices]:
    """The start and the length of each run of equal values, which count up from 0."""
    lengths = np.bincount(values)
    return lengths.cumsum() - lengths, lengths


def _expanded(lengths: Indices) -> tuple[Indices, Indices]:
    """For runs of those lengths, each element's run and its place in it."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (lengths.cumsum() - lengths)[run]
