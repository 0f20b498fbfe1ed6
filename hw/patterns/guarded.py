"""Float sums that detect when cancellation makes the bits dropped below their window matter.

Each term loses less than one unit of the lowest bin. So the rounded sum of n terms is faithful if nothing
was dropped, or if n such units are under a quarter of its last place. Otherwise it is *in doubt*. Like the
sum, that does not depend on the order of the terms.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.graph.word import Operand, Word, select
from tailrace.cores.limbs import Patterns
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.hw.patterns.sums import DIGIT_BITS, FloatSum, Part, Running, Sum, Unrounded

# Python integers, in units of the lowest bit of level 0.
Totals = NDArray[Any]


def guarded(sum: Sum) -> Sum:
    """The same sum, with a guard if it can drop bits."""
    if isinstance(sum, FloatSum) and sum.bins < sum.levels:
        return GuardedSum(sum.format, sum.window, sum.headroom)
    return sum


class GuardedSum(FloatSum):
    """A float sum with one more part, `depth`: the levels from the top down to its lowest nonzero digit."""

    @cached_property
    def parts(self) -> tuple[Part, ...]:  # type: ignore[override]
        return (*self._plain.parts, Part("depth", self.levels.bit_length(), signed=False))

    @property
    def doubtful(self) -> int:
        """The pattern of a sum in doubt: a NaN with every bit set, which nothing else gives."""
        return (1 << self.format.width) - 1

    def _add(self, term: Unpacked, counts: Word, ceiling: Word | None) -> Running:
        before, after = self._plain._add(term, counts, ceiling)
        level, digits, adds = self._aligned(term, counts)
        lowest = counts.graph.word(len(digits) - 1)
        for k in reversed(range(len(digits) - 1)):
            lowest = select(digits[k].any(), k, lowest)
        depth = select(adds, (self.levels - level - lowest).within(0, self.levels), 0)
        old = counts.graph.state(0, self.levels)
        return Running([*before, old], [*after, select(old < depth, depth, old)])

    def round(self, parts: Sequence[Word], overflowed: Operand = 0, count: Operand | None = None) -> Word:
        """The result's bit pattern, which for a `count` of terms may be `doubtful`."""
        *plain, depth = parts
        pattern = self._plain.round(plain, overflowed)
        if count is None:
            return pattern
        base, flags, *bins = plain
        is_small = self._total(base, bins)[1] >> self._margin < count
        return select((base + depth > self.levels) & is_small & ~flags.any(), self.doubtful, pattern)

    def merge(self, a: Unrounded, b: Unrounded) -> Unrounded:
        merged = self._plain.merge(a[..., :-1], b[..., :-1])
        return np.concatenate([merged, np.maximum(a[..., -1:], b[..., -1:])], axis=-1)

    def finish(self, sums: Unrounded, count: int | None = None) -> Patterns:
        patterns = self._plain.finish(sums[..., :-1])
        if count is not None:
            patterns[Refinement(self, sums, count).is_doubtful] = self.doubtful
        return patterns

    @cached_property
    def _plain(self) -> FloatSum:
        return FloatSum(self.format, self.window, self.headroom)

    @property
    def _margin(self) -> int:
        return self.format.precision + 2


class Refinement:
    """Resolves sums of `count` terms that are in doubt, by further passes over the same terms.

    A pass keeps its window at or below a `ceiling`, and so gives the exact totals of lower levels.
    """

    def __init__(self, sum: GuardedSum, sums: Unrounded, count: int) -> None:
        self._sum, self._sums, self._count = sum, sums, count
        self.is_doubtful = np.array((sums[..., 0] + sums[..., -1] > sum.levels) & (sums[..., 1] == 0))
        dropping = sums[self.is_doubtful]
        self._floors, self._lowest = dropping[:, 0], sum.levels - dropping[:, -1]
        self._totals = self._below(dropping, sum.levels)
        self.is_doubtful[self.is_doubtful.copy()] = kept = self._is_open
        self._floors, self._lowest, self._totals = self._floors[kept], self._lowest[kept], self._totals[kept]

    @property
    def ceiling(self) -> int | None:
        """The highest base that the next pass may have, or None if no sum is in doubt any more."""
        floors = self._floors[self._is_open]
        return max(int(floors.max()) - self._sum.bins, 0) if len(floors) else None

    def extend(self, sums: Unrounded) -> None:
        """Adds the sums of a pass whose ceiling was no lower than `ceiling`."""
        lower, is_open = sums[self.is_doubtful], self._is_open
        self._totals += np.where(is_open, self._below(lower, self._floors[:, np.newaxis]), 0)
        self._floors = np.where(is_open, np.minimum(self._floors, lower[:, 0]), self._floors)

    def settled(self) -> Unrounded:
        """The resolved sums. Each that was in doubt has its window at the top of its total."""
        sum, sums = self._sum, self._sums.copy()
        rows = sums[self.is_doubtful]
        for row, total in zip(rows, self._totals.tolist(), strict=True):
            top = (abs(total).bit_length() - 1) // DIGIT_BITS
            row[0] = base = min(max(top + 1 - sum.bins, 0), sum.levels - sum.bins)
            kept, rest = divmod(abs(total), 1 << base * DIGIT_BITS)
            for k, level in enumerate(sum.holdings[base].tolist()):
                digit = (kept | bool(rest)) >> (level - base) * DIGIT_BITS
                is_top = level == base + sum.bins - 1
                row[2 + k] = (digit if is_top else digit % (1 << DIGIT_BITS)) * (-1 if total < 0 else 1)
        sums[self.is_doubtful] = rows
        return sums

    @property
    def _is_open(self) -> NDArray[np.bool_]:
        places = self._floors.astype(object) * DIGIT_BITS + self._sum._margin
        return np.asarray(
            (self._lowest < self._floors) & (np.abs(self._totals) >> places < self._count), bool
        )

    def _below(self, sums: Unrounded, limit: Any) -> Totals:
        """The total of the bins whose levels are below the limit."""
        levels = self._sum.holdings[sums[:, 0]]
        bins = np.where(levels < limit, sums[:, 2:-1], 0).astype(object)
        return np.asarray((bins << levels.astype(object) * DIGIT_BITS).sum(axis=1), object)
