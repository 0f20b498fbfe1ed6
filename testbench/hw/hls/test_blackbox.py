"""Tables of functions that cannot be traced."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from scipy import integrate, interpolate, special

import tailrace as tr

KNOTS = np.linspace(0, 3, 8)
# The function, its domain and bound, and the most rows that it may take.
CASES = {
    "interp": (lambda x: np.interp(x, KNOTS, np.cos(3 * KNOTS)), (0, 3), 1e-6, 64),
    "interp of dense data": (lambda x: np.interp(x, DENSE, np.sin(DENSE)), (0, 3), 1e-5, 256),
    "spline": (interpolate.CubicSpline(KNOTS, np.sin(KNOTS)), (0, 3), 1e-6, 256),
    "j0": (special.j0, (0, 20), 1e-7, 256),
    "gamma": (special.gamma, (0.5, 5), 1e-6, 256),
    "ndtri": (special.ndtri, (1e-2, 1 - 1e-2), 1e-4, 256),
    "a branch": (lambda x: 1.0 if x < 0.3 else math.sqrt(x), (0, 1), 1e-5, 128),
    "0/0": (lambda x: math.sin(x) / x, (0, 3), 1e-5, 256),
    "an integral": (lambda x: integrate.quad(math.cos, 0, x)[0], (0, 1), 1e-4, 256),
    "mpmath": (lambda x: mpmath.cbrt(float(x)), (1, 2), 1e-4, 256),
    "a cast": (lambda x: (2 * x).astype(int) + 0.5, (0, 3), 1e-4, 16),
    "wrong on arrays": (lambda x: np.mean([special.j1(x), special.j0(x)]), (0, 1), 1e-4, 256),
}
DENSE = np.linspace(0, 3, 2000)


@pytest.mark.one_in(5)
@pytest.mark.parametrize("case", CASES)
def test_the_bound_holds_and_is_called_sampled(case):
    function, domain, error, rows = CASES[case]
    table = tr.tabulate(function, domain=domain, error=error)
    assert not table.proved and "sampled" in repr(table)
    near = np.add.outer([0.3, *KNOTS], np.linspace(-1e-6, 1e-6, 21)).ravel()
    x = tr.cast(np.append(np.random.default_rng(0).uniform(*domain, 1500), near), "e11m31")
    x = x[(domain[0] <= x) & (x <= domain[1]) & (x != 0)]
    wanted = [float(function(each)) for each in x]
    assert np.abs(tr.compile(table).model(x) - wanted).max() <= error
    np.testing.assert_allclose(table(x), wanted, rtol=1e-12)
    assert table.design(tr.Float(11, 31), tr.Float(11, 31)).plan.layout.rows <= rows


def test_a_formula_around_a_black_box_is_sampled_too():
    inner = tr.tabulate(math.erf, domain=(0, 1), error=1e-3)
    assert not tr.tabulate(lambda x: 2 * inner(x), domain=(0, 1), error=1e-3).proved


def test_one_can_be_loaded():
    pipe = tr.compile(tr.tabulate(np.cos, domain=(0, 1), error=1e-4, loadable=True), format="binary32")
    assert pipe.model(0.5, table=special.j0) == pytest.approx(special.j0(0.5), abs=1e-4)


@pytest.mark.parametrize(
    ("function", "domain", "message"),
    [
        (special.gamma, (0, 1), "x = 0: it is infinite"),
        (special.gamma, (-1.3, -0.4), "x = -(1|0.9999)"),
        (math.log, (0, 1), "x = 0: it is infinite"),
        (math.sqrt, (-1, 1), "x = -1: it has no real value"),
        (lambda x: np.ma.log(float(x) - 0.5), (0, 1), "no real value"),
        (lambda x: complex(x, 1), (0, 1), "no real value"),
        (lambda x: math.frexp(x), (0, 1), "must return one number"),
        (lambda x: str(float(x)), (0, 1), "must return one number"),
        (lambda x, calls=itertools.count(): float(x) + next(calls), (0, 1), "another value each time"),  # noqa: B008
        (lambda x: math.sin(x) + {}[0], (0, 1), r"test_blackbox.py:\d+: KeyError"),
        (lambda x: 1e12 * math.exp(x), (0, 1), "over 50 bits"),
    ],
)
def test_refused(function, domain, message):
    with pytest.raises(tr.InputError, match=message):
        tr.tabulate(function, domain=domain, error=1e-4)
