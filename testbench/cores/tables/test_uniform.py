import mpmath
import pytest

from tailrace.cores.errors import InputError
from tailrace.cores.tables.uniform import approximate
from testbench.cores.test_scaled import Bench


@pytest.mark.parametrize(
    ("function", "least", "limit", "places", "bits"),
    [
        (mpmath.exp, 0, 1, 3, 20),
        (mpmath.exp, -2, 1, 10, 9),
        (mpmath.sin, -3, 3, 24, 22),
        (mpmath.log, 1, 2, 34, 33),
        (mpmath.erf, 0, 5, 56, 54),
        (abs, -2, 2, 12, 14),
        (lambda x: mpmath.mpf(3), 0, 1, 8, 8),
    ],
)
def test_the_error_is_kept(function, least, limit, places, bits):
    bench = Bench(bits, cases=600)
    x, xs = bench.argument(least << places, (limit << places) - 1, places)
    (found,) = bench.values(approximate(function, x, 2.0**-bits))
    with mpmath.workprec(120):
        assert max(abs(function(mpmath.mpf(1) * x) - y) for x, y in zip(xs, found, strict=True)) <= 2.0**-bits


def test_a_function_that_is_not_smooth_is_refused():
    x, _ = Bench(0).argument(0, 2**30 - 1, 30)
    with pytest.raises(InputError, match="no table of up to 4096 segments reaches 30 bits"):
        approximate(lambda x: mpmath.sqrt(abs(x)), x, 2.0**-30)
