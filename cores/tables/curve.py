"""A function to be tabulated, and Chebyshev series that stand in for it.

Evaluating a function exactly is slow. So it is sampled only until a long series matches it far more
closely than the table must, and that series then gives the one on any part of its interval. How closely
is proved, if the function can be enclosed in interval arithmetic.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from typing import Any, Self

import mpmath
import numpy as np
from numpy.polynomial.chebyshev import chebder, chebroots, chebtrim, chebval
from numpy.typing import NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.tables.chebyshev import EXTRA_TERMS, Function, Segment, Series
from tailrace.cores.tables.proof import SLACK, Enclose, Proof, UnprovedError

TERMS = 16
# A series stands in for the function once it is off by no more than this share of the bound.
SETTLED_SHARE = 2.0**-10
# A function that is only sampled may have noise of up to this share of the bound.
NOISE_SHARE = 0.5
# No table resolves more bits than this.
MOST_BITS = 64
# Magnitudes are compared in binary64, so they must stay well inside its range.
SMALLEST, LARGEST = 1e-280, 1e280
_MATRIX_BITS = 128

Reals = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Fit:
    """Σ terms[k] × 2^-places × T_k(u), within `doubt` of the function as u goes from `start` to `stop`."""

    start: Fraction
    stop: Fraction
    terms: NDArray[Any]
    places: int
    doubt: float
    is_noisy: bool = False  # the doubt is the function's own noise, which shorter fits would have too

    @cached_property
    def reals(self) -> Reals:
        """The terms in binary64."""
        return np.ldexp(self.terms.astype(np.float64), -self.places)

    @property
    def span(self) -> tuple[float, float]:
        """Bounds on the function's values."""
        swing = float(np.abs(self.reals[1:]).sum()) + self.doubt
        return self.reals[0] - swing, self.reals[0] + swing

    @property
    def turning_points(self) -> Reals:
        """Some x of its interval, among which are those where the series has an extreme."""
        slope = chebder(self.reals / (np.abs(self.reals).max() or 1))
        u = np.clip(chebroots(chebtrim(slope, 2.0**-60)).real, -1, 1)
        return np.asarray(float(self.start) + (u + 1) / 2 * float(self.stop - self.start))

    def __call__(self, x: NDArray[Any]) -> NDArray[Any]:
        """The series, in the precision of x."""
        real, nearest = x.dtype.type, float(self.start)
        distance = x - nearest - float(self.start - Fraction(nearest))
        length = self.stop - self.start or Fraction(1)
        u = 2 * distance / (real(float(length)) + float(length - Fraction(float(length)))) - 1
        return np.asarray(chebval(u, np.ldexp(np.array(list(map(real, self.terms))), -self.places)))

    def cut(self, count: int) -> Self:
        """Without the terms from that one on."""
        terms = self.terms.copy()
        terms[count:] = 0
        return replace(self, terms=terms, doubt=self.doubt + float(np.abs(self.reals[count:]).sum()))

    def over(self, start: Fraction, stop: Fraction) -> Self:
        """The same polynomial, as a series on another interval."""
        terms, length = self.terms, self.stop - self.start
        if length and (start, stop) != (self.start, self.stop):
            offset = (start + stop - self.start - self.stop) / length
            terms = terms.dot(_substitution(offset, (stop - start) / length)) >> _MATRIX_BITS
        return replace(self, start=start, stop=stop, terms=terms)


@lru_cache(maxsize=256)
def _substitution(offset: Fraction, slope: Fraction) -> NDArray[Any]:
    """Row k is T_k(offset + slope × u) as a series in u, in units of 2^-_MATRIX_BITS."""
    one = 1 << _MATRIX_BITS
    a, b = round(offset * one), round(slope * one)
    rows = np.zeros((TERMS, TERMS), dtype=object)
    rows[0, 0], rows[1, :2] = one, (a, b)
    for k in range(2, TERMS):
        last = rows[k - 1]
        times_2u = np.append(last[1:], 0) + np.append(0, last[:-1])  # 2 u T_j = T_|j-1| + T_j+1
        times_2u[1] += last[0]
        rows[k] = (2 * a * last + b * times_2u >> _MATRIX_BITS) - rows[k - 2]
    return rows


# From a series' terms to those on its lower and its upper half.
HALVES = np.ldexp(
    np.array([_substitution(Fraction(side, 2), Fraction(1, 2)) for side in (-1, 1)], dtype=np.float64),
    -_MATRIX_BITS,
)


class Curve:
    """A function on a closed domain, wanted within `error`, or within that share of its value.

    `exact` takes and gives mpmath numbers, and `estimate` binary64 arrays. Each of the `breaks` is the
    first binary64 number on a new branch of the formula. Every series is compared with the estimate at
    the ascending `witnesses`, which shows most narrow features that its samples would miss. With `enclose`,
    the doubt of any series that a table could use is a proved bound. `bits` is how many `exact` resolves.
    """

    def __init__(
        self,
        name: str,
        exact: Function,
        estimate: Callable[[Reals], Reals],
        *,
        domain: tuple[float, float],
        error: float,
        relative: bool,
        breaks: Sequence[float | Fraction],
        witnesses: Reals,
        enclose: Enclose | None = None,
        bits: int = MOST_BITS,
    ) -> None:
        self.name, self.domain, self.error, self.relative = name, domain, error, relative
        self.breaks = [Fraction(x) for x in breaks]
        self._exact, self._enclose, self._bits = exact, enclose, bits
        self._counterexamples: list[Fraction] = []
        self._values: dict[Any, Any] = {}
        self._fits: dict[tuple[Fraction, Fraction], Fit] = {}
        self.witnesses, self.estimates = witnesses, estimate(witnesses)
        for x in (*domain, *breaks, *witnesses[~np.isfinite(self.estimates)][:4]):
            self.value(Fraction(x))

    @property
    def is_proved(self) -> bool:
        """Whether its fits hold at every input, and not just at those that were sampled."""
        return self._enclose is not None

    def refusal(self, x: Any, cause: str) -> InputError:
        """An error that says where the function cannot be tabulated."""
        return InputError(f"{self.name} cannot be tabulated near x = {float(x):.10g}: {cause}")

    def value(self, x: Any) -> Any:
        """The function at a fraction or an mpmath number, provided that a table could hold it."""
        if isinstance(x, Fraction):
            with mpmath.workprec(x.numerator.bit_length() + 1):
                x = mpmath.ldexp(x.numerator, 1 - x.denominator.bit_length())
        if x not in self._values:
            self._values[x] = value = self._exact(x)
            if not mpmath.isfinite(value):
                cause = "has no real value" if mpmath.isnan(value) else "is infinite"
                raise self.refusal(x, f"it {cause} there; leave that point out of the domain")
            if abs(value) > (LARGEST if self.relative else min(math.ldexp(self.error, self._bits), LARGEST)):
                raise self.refusal(
                    x,
                    f"it reaches {mpmath.nstr(value, 3)}, and an error of {self.error:g} in that takes over "
                    f"{self._bits} bits; leave out a pole, loosen the bound or make it relative",
                )
            if self.relative and abs(value) < SMALLEST:
                raise self.zero_at(x)
        return self._values[x]

    def zero_at(self, x: Any) -> InputError:
        """The refusal of a zero under a relative bound."""
        return self.refusal(
            x,
            "it is zero there, so no relative bound can be met; divide the zero out, or use an absolute one",
        )

    def allowance(self, fit: Fit) -> float:
        """The error that is allowed throughout the fit's interval."""
        least, greatest = fit.span
        return self.error * max(least, -greatest, 0) if self.relative else self.error

    def is_settled(self, fit: Fit) -> bool:
        """Whether the fit can stand in for the function."""
        return fit.is_noisy or fit.doubt <= SETTLED_SHARE * self.allowance(fit)

    def fit(self, start: Fraction, stop: Fraction) -> Fit:
        """The function between two inputs, from samples."""
        fit = self._sampled(start, stop)
        if self.is_proved or self.is_settled(fit) or fit.doubt > NOISE_SHARE * self.allowance(fit):
            return fit
        middle = (start + stop) / 2
        halves = self._sampled(start, middle), self._sampled(middle, stop)
        return replace(fit, is_noisy=all(half.doubt > fit.doubt / 4 for half in halves))

    def _sampled(self, start: Fraction, stop: Fraction) -> Fit:
        if (start, stop) not in self._fits:
            self._fits[start, stop] = self._sample(start, stop)
        return self._fits[start, stop]

    def _sample(self, start: Fraction, stop: Fraction) -> Fit:
        ends = self.value(start), self.value(stop)
        size = max(abs(ends[0]), abs(ends[1]), 0 if self.relative else self.error)
        scale = int(mpmath.frexp(size)[1])
        series = Series.fit(
            lambda x: mpmath.ldexp(self.value(x if start != stop else start), -scale),
            [Segment((start + stop) / 2, (stop - start) / 2)],
            TERMS - 1 - EXTRA_TERMS,
            self.error if self.relative else math.ldexp(self.error, -scale),
        )
        fit = Fit(
            start, stop, series.terms[0], series.places - scale, math.ldexp(TERMS, scale - series.places)
        )
        doubt = fit.doubt + float(np.abs(fit.reals[-2:]).sum())
        found = (x for x in self._counterexamples if min(start, stop) < x < max(start, stop))
        points = [start, stop, *self._worst_witness(fit), *found]
        return self._proved(replace(fit, doubt=doubt + max(self._miss(fit, x) for x in points)))

    def _proved(self, fit: Fit) -> Fit:
        """With a proved doubt, or with one that rules it out."""
        allowance = self.allowance(fit)
        if self._enclose is None or fit.start == fit.stop or fit.doubt > allowance:
            return fit
        proof = Proof(self._enclose, fit.terms.tolist(), fit.places, fit.start, fit.stop)
        enough = max(SLACK * fit.doubt, SETTLED_SHARE / 4 * allowance)
        try:
            doubt, counterexample = proof.search(partial(self._miss, fit), enough, allowance)
        except UnprovedError as error:
            raise self.refusal(
                error.x,
                "interval arithmetic cannot prove the bound there; simplify the formula, "
                "or pass prove=False to have the bound only sampled",
            ) from None
        if counterexample is not None:
            self._counterexamples.append(counterexample)
        return replace(fit, doubt=doubt)

    def _worst_witness(self, fit: Fit) -> list[Fraction]:
        """Where the estimate is furthest from the fit. The estimate may be at fault, so it only points."""
        low, high = sorted((float(fit.start), float(fit.stop)))
        inside = slice(np.searchsorted(self.witnesses, low, "right"), np.searchsorted(self.witnesses, high))
        x = self.witnesses[inside]
        if not x.size:
            return []
        return [Fraction(x[np.argmax(np.nan_to_num(np.abs(fit(x) - self.estimates[inside])))])]

    def _miss(self, fit: Fit, x: Fraction) -> float:
        at_x = fit.over(x, x).terms[0]
        return abs(float(mpmath.ldexp(at_x - int(mpmath.ldexp(self.value(x), fit.places)), -fit.places)))
