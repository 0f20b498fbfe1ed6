"""A proved bound on the distance between a function and a Chebyshev series, by branch and bound."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import arb, arb_poly, ctx, fmpz_poly
from numpy.polynomial.chebyshev import poly2cheb

from tailrace.cores.formats import EXPONENT_BITS, FIXED_WIDTHS, FRACTION_BITS
from tailrace.cores.tables.grid import TWO, floor_log2, roundest
from tailrace.cores.tables.interval import ONE, Ball, Interval, ball_of
from tailrace.cores.tables.taylor import CANCELLED_BITS, Enclosure, Window

# From an enclosure of x to one of the function, or to None if it may have no finite value there.
Enclose: TypeAlias = Callable[[Enclosure], Enclosure | None]

TERMS = 22
PRECISION = 128
# The proved bound may be this many times the greatest distance that was seen.
SLACK = 1.25
MOST_INTERVALS = 3000
# No format has an input with more significant bits than this, or one nearer to zero than that.
INPUT_BITS = FIXED_WIDTHS[-1]
LEAST_INPUT = TWO ** -(2 ** (EXPONENT_BITS[-1] - 1) + FRACTION_BITS[-1])


class UnprovedError(ArithmeticError):
    """The search gave up near `x`."""

    def __init__(self, x: Fraction) -> None:
        self.x = x


class Verdict(NamedTuple):
    """A proved bound or else, with a `counterexample`, the distance there."""

    distance: float
    counterexample: Fraction | None = None


class Proof:
    """Of how near Σ terms[k] × 2^-places × T_k(u) is to a function, as u goes from `start` to `stop`."""

    def __init__(
        self, enclose: Enclose, terms: Sequence[int], places: int, start: Fraction, stop: Fraction
    ) -> None:
        self._enclose, self._places, self._start, self._stop = enclose, places, start, stop
        self._polynomial = sum(
            (fmpz_poly.chebyshev_t(k) * int(term) for k, term in enumerate(terms)), fmpz_poly()
        )

    def search(self, distance: Callable[[Fraction], float], enough: float, too_far: float) -> Verdict:
        """Split the worst interval until all are near `enough`, or a point is `too_far`.

        `distance` is that at one point. The two ends are left to the caller.
        """
        low, high = sorted((self._start, self._stop))
        pending = [(-math.inf, high - low, low, high)]
        for _ in range(MOST_INTERVALS):
            if not pending or -pending[0][0] <= enough:
                return Verdict(enough)
            *_, low, high = heapq.heappop(pending)
            middle = roundest((3 * low + high) / 4, (low + 3 * high) / 4)
            if (seen := distance(middle)) > too_far:
                return Verdict(seen, middle)
            enough = max(enough, SLACK * seen)
            for a, b in (low, middle), (middle, high):
                if b - a > _spacing(min(abs(a), abs(b))) and (bound := self._bound(a, b, enough)) > enough:
                    heapq.heappush(pending, (-bound, b - a, a, b))
        raise UnprovedError(middle)

    def _bound(self, low: Fraction, high: Fraction, enough: float) -> float:
        """Strictly between two points: from their middle or, for a singular point's sake, from either."""
        # A formula such as (x - sin x) / x³ loses bits as an interval nears its singular point.
        bits = PRECISION + 4 * max(-floor_log2(high - low), 0) + max(floor_log2(max(-low, high)), 0)
        with _precision(bits):
            window = Window(Interval(-ONE, ONE), TERMS)
            bound, is_smooth = self._expand(window, (low + high) / 2, (high - low) / 2)
        inner, outer = sorted((low, high), key=abs)
        for anchor, far in (Fraction(0) if abs(inner) < abs(outer) / 256 else inner, outer), (outer, inner):
            if is_smooth or bound <= enough:
                break
            with _precision(bits + CANCELLED_BITS):
                nearest = ball_of(min(_spacing(abs(anchor)) / abs(far - anchor), Fraction(1, 4))).sqrt()
                other, is_smooth = self._expand(
                    Window(Interval(nearest.lower(), ONE), TERMS), anchor, far - anchor
                )
            bound = min(bound, other)
        return bound

    def _expand(self, window: Window, anchor: Fraction, reach: Fraction) -> tuple[float, bool]:
        """A bound for x = anchor + reach × t, and whether the function is smooth in t.

        On a one-sided window it is t², which makes a square root at the anchor smooth.
        """
        t, path = window.variable, arb_poly([0, 1])
        if window.is_one_sided:
            t, path = t * t, path * path
        function = self._enclose(window.constant(ball_of(anchor)) + window.constant(ball_of(reach)) * t)
        if function is None:
            return math.inf, False
        length = self._stop - self._start
        u = path * ball_of(2 * reach / length) + ball_of((2 * anchor - self._start - self._stop) / length)
        series = arb_poly(self._polynomial)(u) * arb(2) ** -self._places
        middle = function.bounds.ball
        bound = _greatest(series - middle.mid(), window) + middle.rad()
        if expansion := window.lowered(function.expansion):
            last = expansion.terms - 1
            taylor = _greatest(series - arb_poly(expansion.at.coeffs()[:last]), window) + abs(
                expansion.over[last]
            )
            bound = taylor if taylor.is_finite() and not bound < taylor else bound
        above = math.nextafter(float(bound.upper()), math.inf) if bound.is_finite() else math.inf
        return above, expansion is not None


def _spacing(magnitude: Fraction) -> Fraction:
    """A unit of which all inputs from that magnitude on are multiples."""
    return max(TWO ** (floor_log2(magnitude) - INPUT_BITS), LEAST_INPUT) if magnitude else LEAST_INPUT


def _greatest(polynomial: Any, window: Window) -> Ball:
    """A bound on its magnitude: the sum of those of its Chebyshev coefficients."""
    terms = (polynomial(arb_poly([0.5, 0.5])) if window.is_one_sided else polynomial).coeffs()
    total = sum((abs(term) for term in terms), arb(0)).upper()
    if not (total.is_finite() and total > 0):
        return total
    scaled = [term / total for term in terms]
    series = np.array([float(term) for term in scaled]) @ _chebyshev(len(terms))
    # The matrix is exact, and its rows add up to 1, so binary64 is off by far less than this.
    return total * (sum(term.rad() for term in scaled) + float(np.abs(series).sum()) + 2.0**-40)


@cache
def _chebyshev(count: int) -> Any:
    """Row k is u^k as a Chebyshev series."""
    return np.array([np.pad(poly2cheb([0] * k + [1]), (0, count - 1 - k)) for k in range(count)])


@contextmanager
def _precision(bits: int) -> Iterator[None]:
    before = ctx.prec, ctx.cap
    ctx.prec, ctx.cap = bits, TERMS
    try:
        yield
    finally:
        ctx.prec, ctx.cap = before
