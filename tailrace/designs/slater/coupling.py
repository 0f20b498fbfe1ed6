"""The tuples that angular momentum allows."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from math import factorial, prod

import numpy as np
from numpy.typing import NDArray

from tailrace.designs.slater.mesh import Indices


def couple(a: Indices, b: Indices, c: Indices | int) -> NDArray[np.bool_]:
    """Whether they form a triangle with an even sum."""
    return np.asarray((abs(a - b) <= c) & (c <= a + b) & ((a + b + c) % 2 == 0))


def random_tuples(angular: Indices, count: int, rng: np.random.Generator) -> Indices:
    """Allowed tuples, each as likely as any other."""
    tuples = np.empty((0, 5), np.int64)
    while len(tuples) < count:
        drawn = rng.integers([len(angular)] * 4 + [2 * angular.max() + 1], size=(16 * count, 5))
        (l1, l2, l3, l4), order = angular[drawn[:, :4].T], drawn[:, 4]
        tuples = np.vstack([tuples, drawn[couple(l1, l3, order) & couple(l2, l4, order)]])
    return tuples[:count]


def symmetry_tuples(angular: Indices, total: int) -> Iterator[Indices]:
    """The list for a Hamiltonian of that total L and natural parity, in pieces, by λ, i2, i4, i1 and i3.

    A configuration is two orbitals, the lower first. Each pair of configurations in the upper triangle has
    direct tuples and, with i3 and i4 swapped, exchange ones. Both are listed, even where i3 = i4.
    """
    kinds, kind = np.unique(angular, return_inverse=True)

    @cache
    def partners(order: int, l2: int, l4: int) -> tuple[Indices, ...]:
        """i1 and i3."""
        allowed = np.array([[_contributes(l1, l2, l3, l4, order, total) for l3 in kinds] for l1 in kinds])
        return np.nonzero(allowed[np.ix_(kind, kind)])

    for order in range(2 * angular.max() + 1):
        for i2, i4 in np.argwhere(couple(angular[:, np.newaxis], angular, order)).tolist():
            i1, i3 = partners(order, angular[i2], angular[i4])
            low, high = np.minimum(i3, i4), np.maximum(i3, i4)
            copies = ((i1 <= i2) & ((i1 < low) | (i1 == low) & (i2 <= high))) * (1 + (i3 == i4))
            if copies.any():
                yield np.column_stack(
                    np.broadcast_arrays(i1.repeat(copies), i2, i3.repeat(copies), i4, order)
                )


def _contributes(l1: int, l2: int, l3: int, l4: int, order: int, total: int) -> bool:
    """Whether the 6j symbol {l1 l2 L; l4 l3 λ} differs from zero, by Racah's sum, and the parities agree."""
    triads = (l1, l2, total), (l3, l4, total), (l1, l3, order), (l2, l4, order)
    if not all(abs(a - b) <= c <= a + b and (a + b + c) % 2 == 0 for a, b, c in triads):
        return False
    lows = list(map(sum, triads))
    highs = list(map(sum, itertools.combinations([l1 + l4, l2 + l3, total + order], 2)))
    return bool(
        sum(
            Fraction((-1) ** int(t) * factorial(t + 1), prod(factorial(abs(t - end)) for end in lows + highs))
            for t in range(max(lows), min(highs) + 1)
        )
    )
