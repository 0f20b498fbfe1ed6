from fractions import Fraction

import mpmath
import numpy as np
import pytest

from tailrace.cores.tables.chebyshev import Segment, Series, exact, rounding_gain

SEGMENTS = [Segment(Fraction(2 * k + 9, 16), Fraction(1, 16)) for k in range(4)]


def worst_error(function, segment, coefficients):
    with mpmath.workprec(200):
        centre, radius = (mpmath.mpf(x.numerator) / x.denominator for x in segment)
        return max(
            abs(sum(c * u**k for k, c in enumerate(coefficients)) - function(centre + radius * u))
            for u in mpmath.linspace(-1, 1, 41)
        )


def test_a_cubic_is_recovered():
    series = Series.fit(lambda x: 5 - 3 * x + 2 * x**3, [Segment(Fraction(0), Fraction(1))], 3, 2.0**-30)
    assert series.powers([10] * 4) == [[5 << 10], [-3 << 10], [0], [2 << 10]]
    assert series.errors(3)[0] < 2.0**-45 < 0.49 < series.errors(2)[0]


@pytest.mark.parametrize("degree", [0, 1, 3, 6])
@pytest.mark.parametrize("function", [mpmath.exp, mpmath.log, mpmath.erfc], ids=["exp", "log", "erfc"])
def test_the_stated_error_is_a_tight_bound(function, degree):
    series = Series.fit(function, SEGMENTS, degree, 2.0**-70)
    rows = zip(*series.powers([90] * (degree + 1)), strict=True)
    for segment, row, bound in zip(SEGMENTS, rows, series.errors(degree), strict=True):
        with mpmath.workprec(200):
            assert 0.8 * bound < worst_error(function, segment, [mpmath.ldexp(c, -90) for c in row]) <= bound


def test_lower_powers_make_up_for_a_coarse_one():
    series, places = Series.fit(mpmath.exp, SEGMENTS, 4, 2.0**-40), [40, 40, 40, 40, 17]
    bounds = series.errors(4) + sum(0.5 ** (at + 1) / rounding_gain(k) for k, at in enumerate(places))
    for segment, row, bound in zip(SEGMENTS, zip(*series.powers(places), strict=True), bounds, strict=True):
        assert worst_error(mpmath.exp, segment, np.ldexp(row, np.negative(places))) <= bound < 2.0**-20


def test_exact_ignores_the_working_precision():
    assert abs(exact(lambda: mpmath.sqrt(2), 300) ** 2 - 2) < Fraction(1, 2**298)
