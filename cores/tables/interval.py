"""Interval arithmetic with exact ends, which are rounded outwards and may be infinite.

Arb's own balls have a midpoint and a short radius, so they cannot tell [1e-300, 1] from [-1e-300, 1].
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from flint import arb

Ball: TypeAlias = Any

ZERO, ONE, INFINITY = arb(0), arb(1), arb.pos_inf()
# Arb gives up on exponentials far beyond this.
_REACH = arb(2**40)


def ball_of(x: Fraction | float) -> Ball:
    """The number, to the working precision."""
    return arb(x.numerator) / x.denominator if isinstance(x, Fraction) else arb(x)


class Interval(NamedTuple):
    """The real numbers from `low` to `high`."""

    low: Ball
    high: Ball

    @classmethod
    def between(cls, low: Ball, high: Ball) -> Interval:
        """From the least number of one ball to the greatest of another."""
        return cls(
            low.lower() if low.is_finite() else -INFINITY, high.upper() if high.is_finite() else INFINITY
        )

    @classmethod
    def of(cls, ball: Ball) -> Interval:
        """The numbers of a ball."""
        return cls.between(ball, ball)

    @property
    def ball(self) -> Ball:
        """A ball around it."""
        return self.low.union(self.high)

    @property
    def is_point(self) -> bool:
        """Whether it holds one number."""
        return bool(self.low == self.high)

    def hull(self, other: Interval) -> Interval:
        """The least interval around both."""
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def meet(self, other: Interval) -> Interval:
        """What lies in both."""
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def plus(self, other: Interval) -> Interval:
        """All sums."""
        return Interval.between(self.low + other.low, self.high + other.high)

    def negated(self) -> Interval:
        """All negatives."""
        return Interval(self.high.neg(exact=True), self.low.neg(exact=True))

    def times(self, other: Interval) -> Interval:
        """All products."""
        lows, highs = zip(*(_product(a, b) for a in self for b in other), strict=True)
        return Interval(min(lows), max(highs))

    def magnitudes(self) -> Interval:
        """All absolute values."""
        return Interval(max(self.low, self.negated().low, ZERO), max(self.high, self.negated().high))

    def reciprocals(self) -> Interval:
        """All reciprocals, provided that it does not hold zero."""
        return Interval.between(*(1 / end if end.is_finite() else ZERO for end in (self.high, self.low)))

    def rising(self, function: Callable[[Ball], Ball], limits: Interval) -> Interval:
        """The values of an increasing function, which lie within those limits."""
        return Interval.between(function(self.low), function(self.high)).meet(limits)

    def exp(self) -> Interval:
        """All exponentials."""
        ends = Interval(min(self.low, _REACH), max(self.high, -_REACH))
        return ends.rising(arb.exp, Interval(ZERO, INFINITY))

    def power(self, exponent: Fraction) -> Interval:
        """Of numbers that are positive, or for a positive exponent at least zero."""
        if exponent < 0:
            return self.reciprocals().power(-exponent)
        return self.rising(lambda x: x ** ball_of(exponent), Interval(ZERO, INFINITY))


EVERYTHING = Interval(-INFINITY, INFINITY)


def _product(a: Ball, b: Ball) -> Interval:
    if a.is_finite() and b.is_finite():
        return Interval.of(a * b)
    end = ZERO if a.is_zero() or b.is_zero() else INFINITY if (a > 0) == (b > 0) else -INFINITY
    return Interval(end, end)
