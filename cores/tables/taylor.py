"""Taylor models: rigorous bounds on a function of t, built up operation by operation in ball arithmetic.

A function carries two power series: its Taylor coefficients at t = 0, and balls that hold them for every
t of the window. By Taylor's theorem, the first n terms of the one and term n of the other enclose it
(Moore, Kearfott and Cloud, "Introduction to Interval Analysis"). It also carries plain bounds on its
values, which go on where the series end: at a kink, a jump or a singular point.

A window that starts at t = 0 leaves that point out, and keeps powers of t apart from the series. They
then cancel exactly in a quotient such as sin(t) / t.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from flint import arb, arb_series

from tailrace.cores.tables.interval import EVERYTHING, ONE, Ball, Interval, ball_of

# At the start of a window, a coefficient has cancelled if it cannot be told from zero to this many bits.
CANCELLED_BITS = 256


class UnboundedError(ArithmeticError):
    """An operation may have a pole or no real value in the window."""


class Expansion(NamedTuple):
    """t^order times a smooth function, whose series is `at` t = 0, and within `over` throughout."""

    at: Any
    over: Any
    order: Fraction = Fraction(0)

    @property
    def terms(self) -> int:
        """How many coefficients are known."""
        return int(min(self.at.prec, self.over.prec))


@dataclass(frozen=True, eq=False)
class Window:
    """The values of t: from -1 to 1, or from a tiny positive number to 1."""

    span: Interval
    terms: int

    @property
    def is_one_sided(self) -> bool:
        """Whether t is positive."""
        return bool(self.span.low > 0)

    @cached_property
    def variable(self) -> Enclosure:
        """t itself."""
        if self.is_one_sided:
            one = arb_series([1], prec=self.terms)
            return Enclosure(self, self.span, Expansion(one, one, Fraction(1)))
        return Enclosure(self, self.span, self._plain)

    def constant(self, value: Ball) -> Enclosure:
        """A finite number."""
        series = arb_series([value], prec=self.terms)
        return Enclosure(self, Interval.of(value), Expansion(series, series))

    def lowered(self, expansion: Expansion | None, order: Fraction = Fraction(0)) -> Expansion | None:
        """With only that power of t kept apart, if what remains is smooth."""
        if expansion is None or expansion.order == order:
            return expansion
        if (excess := expansion.order - order) < 0 or excess.denominator != 1:
            return None
        at, over, _ = self._plain
        return Expansion(expansion.at * at**excess.numerator, expansion.over * over**excess.numerator, order)

    @cached_property
    def _plain(self) -> Expansion:
        whole = arb(0.5, 0.5) if self.is_one_sided else arb(0, 1)
        return Expansion(*(arb_series([value, 1], prec=self.terms) for value in (0, whole)))


class Enclosure:
    """A real function on a window. It has an `expansion` where it is known to be smooth."""

    def __init__(self, window: Window, bounds: Interval, expansion: Expansion | None = None) -> None:
        if expansion is not None and not (expansion.terms > 2 and expansion.over[0].is_finite()):
            expansion = None
        if expansion is not None:
            values = Interval.of(expansion.over[0])
            bounds = bounds.meet(
                values.times(window.span.power(expansion.order)) if expansion.order else values
            )
        self.window, self.bounds, self.expansion = window, bounds, expansion

    @property
    def is_positive(self) -> bool:
        """Whether all its values are."""
        return bool(self.bounds.low > 0)

    @property
    def is_negative(self) -> bool:
        """Whether all its values are."""
        return bool(self.bounds.high < 0)

    def constant(self, value: Ball | float) -> Enclosure:
        """A number, on the same window."""
        return self.window.constant(arb(value))

    def within(self, bounds: Interval) -> Enclosure:
        """Any function with such values, on the same window."""
        return Enclosure(self.window, bounds)

    def __neg__(self) -> Enclosure:
        own = self.expansion
        return Enclosure(self.window, self.bounds.negated(), own and Expansion(-own.at, -own.over, own.order))

    def __add__(self, other: Enclosure) -> Enclosure:
        window, bounds = self.window, self.bounds.plus(other.bounds)
        if self.expansion is None or other.expansion is None:
            return self.within(bounds)
        order = min(self.expansion.order, other.expansion.order)
        a, b = (window.lowered(operand.expansion, order) for operand in (self, other))
        if a is None or b is None:
            return self.within(bounds)
        total = Expansion(a.at + b.at, a.over + b.over, order)
        if window.is_one_sided:
            total = _cancelled(total)
        if total.terms > 2 and not total.order:
            # Where the operands cancel, the sum of their bounds is far too wide. Taylor's theorem is not.
            curvature = Interval.of(total.over[2]).times(window.span.magnitudes().power(Fraction(2)))
            slope = Interval.of(total.at[1]).times(window.span)
            bounds = bounds.meet(Interval.of(total.at[0]).plus(slope).plus(curvature))
        return Enclosure(window, bounds, total)

    def __sub__(self, other: Enclosure) -> Enclosure:
        return self + -other

    def __mul__(self, other: Enclosure) -> Enclosure:
        a, b = self.expansion, other.expansion
        bounds = (
            self.bounds.magnitudes().power(Fraction(2)) if other is self else self.bounds.times(other.bounds)
        )
        return Enclosure(
            self.window, bounds, a and b and Expansion(a.at * b.at, a.over * b.over, a.order + b.order)
        )

    def __truediv__(self, other: Enclosure) -> Enclosure:
        return self * other.power(Fraction(-1))

    def power(self, exponent: Fraction) -> Enclosure:
        """To a constant power."""
        if exponent.denominator == 1 and exponent >= 0:
            if exponent < 2:
                return self if exponent else self.constant(1)
            root = self.power(Fraction(exponent.numerator // 2))
            return root * root * self if exponent.numerator % 2 else root * root
        if exponent.denominator == 1 and self.is_negative:
            return -(-self).power(exponent) if exponent.numerator % 2 else (-self).power(exponent)
        if not (self.is_positive or (exponent > 0 and self.bounds.low >= 0)):
            raise UnboundedError
        bounds, own, value = self.bounds.power(exponent), self._tightened(), ball_of(exponent)
        if own is None or not own.over[0] > 0:
            return self.within(bounds)
        at, over = (series.inv() if exponent == -1 else series**value for series in own[:2])
        return Enclosure(self.window, bounds, Expansion(at, over, own.order * exponent))

    def exp(self) -> Enclosure:
        """e to its power."""
        return self._composed(arb_series.exp, self.bounds.exp())

    def log(self) -> Enclosure:
        """Its natural logarithm."""
        if not self.is_positive:
            raise UnboundedError
        return self._composed(arb_series.log, self.bounds.rising(arb.log, EVERYTHING))

    def sin(self) -> Enclosure:
        """Its sine."""
        return self._composed(arb_series.sin, Interval.of(self.bounds.ball.sin()).meet(_UNIT))

    def cos(self) -> Enclosure:
        """Its cosine."""
        return self._composed(arb_series.cos, Interval.of(self.bounds.ball.cos()).meet(_UNIT))

    def arctan(self) -> Enclosure:
        """Its inverse tangent."""
        return self._composed(arb_series.atan, Interval.between(*(end.atan() for end in self.bounds)))

    def erf(self) -> Enclosure:
        """Its error function."""
        return self._composed(arb_series.erf, self.bounds.rising(arb.erf, _UNIT))

    def erfc(self) -> Enclosure:
        """One minus that."""
        bounds = self.bounds.negated().rising(lambda x: (-x).erfc(), Interval(arb(0), arb(2)))
        return self._composed(arb_series.erfc, bounds)

    def _composed(self, function: Callable[[Any], Any], bounds: Interval) -> Enclosure:
        own = self.window.lowered(self._tightened())
        if own is None:
            return self.within(bounds)
        result = Expansion(function(own.at), function(own.over))
        return Enclosure(self.window, bounds, _cancelled(result) if self.window.is_one_sided else result)

    def _tightened(self) -> Expansion | None:
        """The expansion, with what the bounds add. Those of a one-sided window do not hold at t = 0."""
        own, ball = self.expansion, self.bounds.ball
        if own is None or self.window.is_one_sided or not ball.rad() < own.over[0].rad() / 2:
            return own
        return own._replace(over=arb_series([ball, *own.over.coeffs()[1:]], prec=own.terms))


_UNIT = Interval(-ONE, ONE)


def _cancelled(expansion: Expansion) -> Expansion:
    """With leading zeros turned into powers of t.

    If f(0) = 0, each coefficient of f(t) / t is a mean of the next one of f over [0, t].
    """
    if not expansion.at[0].contains(0):
        return expansion
    at, over = expansion.at.coeffs(), expansion.over.coeffs()
    noise = max((term.abs_lower() for term in at), default=0) * arb(2) ** -CANCELLED_BITS
    zeros = next((k for k, term in enumerate(at) if not (term.contains(0) and term.rad() <= noise)), 0)
    at, over = (arb_series(each[zeros:], prec=expansion.terms - zeros) for each in (at, over))
    return Expansion(at, over, expansion.order + zeros)
