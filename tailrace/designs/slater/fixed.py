"""The sweeps in fixed point.

Powers of r span far more than a word, but along a sweep they only grow, and the host knows how. So each
point has an exponent in the table, and the running sums are halved as often as it rises. A last shift, also
from the table, brings a sum's largest possible value to the top of the word before it meets the outer factor.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.formats import Fixed
from tailrace.cores.graph.word import Word, select
from tailrace.cores.operators import fixed
from tailrace.cores.scaled import Scaled, either, truncated_product
from tailrace.designs.slater.arithmetic import Arithmetic, Record, previous
from tailrace.designs.slater.mesh import MOST_POINTS, Array, Factors

WIDTHS = range(16, 65)

_GROWTH = 8  # integer bits of a running sum
_RISE_BITS = 4  # of an exponent's rise in one step
_SHIFT_BITS = 5
_LONGEST_LIFT = (1 << _SHIFT_BITS) - 1 - _GROWTH
# The first odd point magnifies u2 u4 by 2^λ. A λ is refused if room for that costs Y more bits than this.
_MOST_LOST_BITS = 10
_MARGIN = 1.01


class FixedArithmetic(Arithmetic[Scaled]):
    """Fixed-point sweeps. Factors have `bits` bits, and each product is within their last place."""

    sample: Fixed
    result: Fixed

    def __init__(self, bits: int, sample_bits: int | None = None) -> None:
        self.bits = bits
        self.sample = Fixed(1, (sample_bits or bits) - 1)
        self.result = Fixed(1 + MOST_POINTS.bit_length(), bits + 3)
        self._inner, self._outer = Fixed(0, bits, signed=False), Fixed(1, bits - 1, signed=False)
        self.fields = {
            "inner": bits,
            "outer": bits,
            "rise": _RISE_BITS,
            "leap": _RISE_BITS + 1,
            "shift": _SHIFT_BITS,
        }

    def _encode(self, factors: Factors, bounds: Array) -> tuple[dict[str, NDArray[Any]], int]:
        exponents = _exponents(np.maximum(factors.inner, np.ldexp(1.25 * bounds, -_GROWTH)))
        rise = np.diff(exponents, prepend=exponents[:, :1])
        # Each step adds a few units of rounding, and that of the samples.
        noise = np.ldexp(np.arange(bounds.shape[1]) + 4.0, 4 - self.sample.width)
        sums = _MARGIN * np.ldexp(bounds, -exponents) + noise
        tops = np.clip(np.frexp(sums)[1], -_LONGEST_LIFT, _GROWTH)
        outer = np.ldexp(factors.outer, exponents + tops)
        outward, inward = outer * np.ldexp(sums, -tops)
        scale = math.frexp(_MARGIN * max((outward + inward[::-1]).max(), outer.max() / 2))[1]
        if scale + factors.exponent - math.log2(factors.heaviest) > _MOST_LOST_BITS:
            raise OverflowError
        fields = {
            "inner": self._inner.encode(np.ldexp(factors.inner, -exponents)),
            "outer": self._outer.encode(np.ldexp(outer, -scale)),
            "rise": rise,
            "leap": rise + np.roll(rise, -1, axis=1),
            "shift": tops + _LONGEST_LIFT,
        }
        return fields, scale

    def unpack(self, sample: Word) -> Scaled:
        return fixed.unpack(sample, self.sample)

    def share(self, u2: Scaled, u4: Scaled, record: Record) -> Scaled:
        ahead = self._product(self._product(u2, u4), fixed.unpack(record["inner"], self._inner))
        f = _previous(ahead)
        before = _halved(_previous(f), record["rise"])
        earlier = _halved(_previous(before), record["rise"])
        starts = record["starts"]
        ends = either(starts, before, earlier) + either(starts, f.scale(1), f)
        gain = ends + either(starts, (before - ahead).scale(-2).truncate(f.places), before.scale(2))

        # The two sums go round two registers: through the adder, and then through the shifter.
        graph, limit = starts.graph, 1 << _GROWTH + f.places
        latest, due = (Scaled(graph.state(-limit, limit - 1), f.places) for _ in range(2))
        running = (due + gain).word.within(-limit, limit - 1)
        graph.updates[latest.word] = select(record["live"], running, 0)
        graph.updates[due.word] = select(record["live"], _halved(latest, record["leap"]).word, 0)

        lifted = (running[: running.width] << _LONGEST_LIFT >> record["shift"]).wrap(f.places + 1)
        return self._product(Scaled(lifted, f.places), fixed.unpack(record["outer"], self._outer))

    def term(self, u1: Scaled, u3: Scaled, share: Scaled) -> Scaled:
        return self._product(_previous(self._product(u1, u3)), share)

    def total(self, terms: Sequence[Scaled], live: Sequence[Word], ends: Word) -> Word:
        places, limits = self.result.fraction_bits, self.result.limits
        gain = sum(select(counts, x.units(places), 0) for x, counts in zip(terms, live, strict=True))
        earlier = ends.graph.state(*limits)
        total = (earlier + gain).within(*limits)
        ends.graph.updates[earlier] = select(ends, 0, total)
        return total[: self.result.width]

    def _product(self, a: Scaled, b: Scaled) -> Scaled:
        """The table's scales keep every product below 1 in magnitude."""
        return truncated_product(a, b, 2.0 ** (1 - self.bits)).within(-1, 1)


def _exponents(magnitudes: Array) -> NDArray[np.int64]:
    """Powers of two above these, which never fall and rise by no more than a record can say.

    A sweep's first three points have the same, since its first odd sum takes all three.
    """
    exponents = np.frexp(np.maximum.accumulate(magnitudes, axis=1)[:, 2:])[1]
    steepest = ((1 << _RISE_BITS) - 1) * np.arange(exponents.shape[1])
    raised = np.maximum.accumulate((exponents - steepest)[:, ::-1], axis=1)[:, ::-1] + steepest
    return np.pad(raised, [(0, 0), (2, 0)], mode="edge")


def _previous(x: Scaled) -> Scaled:
    return Scaled(previous(x.word), x.places)


def _halved(x: Scaled, times: Word) -> Scaled:
    """x shifted right arithmetically. The sign's mask does not depend on x, so a loop gains one gate."""
    width = x.word.width
    ones = x.word.graph.word((1 << width) - 1)
    return Scaled((x.word[:width] >> times | (ones >> times ^ ones) & -(x.word < 0)).wrap(width), x.places)
