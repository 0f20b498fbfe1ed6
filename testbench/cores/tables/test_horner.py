from fractions import Fraction

import mpmath
import pytest

from tailrace.cores.tables.chebyshev import Segment, Series
from tailrace.cores.tables.horner import Polynomials
from testbench.cores.test_scaled import Bench


def polynomials(count, degree, error):
    segments = [Segment(Fraction(2 * k + 1, 2 * count), Fraction(1, 2 * count)) for k in range(count)]
    return Polynomials(Series.fit(mpmath.cospi, segments, degree, error), degree, error)


@pytest.mark.parametrize(("count", "degree", "bits"), [(64, 0, 4), (32, 1, 10), (512, 2, 29), (16, 7, 48)])
def test_evaluation_is_within_the_error(count, degree, bits):
    bench, table = Bench(degree, cases=600), polynomials(count, degree, 2.0**-bits)
    (segment, numbers), (position, us) = (
        bench.argument(0, count - 1, 0),
        bench.argument(-(2**50), 2**50 - 1, 50),
    )
    assert table.is_feasible
    (found,) = bench.values(table.evaluate(segment.word, position))
    with mpmath.workprec(120):
        xs = [(2 * number + 1 + u) / (2 * count) for number, u in zip(numbers, us, strict=True)]
        worst = max(abs(mpmath.cospi(x) - y) for x, y in zip(xs, found, strict=True))
    assert table.error / 5 < worst <= table.error


def test_too_low_a_degree_is_not_feasible():
    assert not polynomials(16, 2, 2.0**-30).is_feasible


def test_area_grows_with_accuracy():
    assert polynomials(16, 5, 2.0**-20).area(16) < polynomials(16, 5, 2.0**-32).area(16)
