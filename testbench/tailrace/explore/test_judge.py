from fractions import Fraction

import numpy as np
import pytest

import tailrace as tr
from tailrace.explore import judge
from tailrace.hw.hls.trace import trace


def errors(function, format, *inputs, relative=True):
    kernel, probe = trace(function, format="binary64"), tr.compile(function, format=judge.PROBE)
    arrays = [np.array(values, float) for values in inputs]
    return judge.Judge(function, kernel, arrays, {}, relative=relative, probe=probe)(
        tr.compile(function, format=format)
    )


@pytest.fixture(autouse=True)
def few_inputs_in_mpmath(monkeypatch):
    monkeypatch.setattr(judge, "MOST", 200)


@pytest.mark.parametrize("relative", [True, False])
def test_the_errors_are_those_of_numpy_in_the_same_format(relative):
    a, b = np.random.default_rng(0).uniform(1, 9, (2, 3000))
    expected = abs(np.float32(a) * np.float32(b) - a * b) / (a * b if relative else 1)
    found = errors(np.multiply, "binary32", a, b, relative=relative)
    assert found[:2] == pytest.approx((expected.max(), np.sqrt(np.mean(expected**2))), rel=1e-6, abs=0)
    assert found[2:] == (expected.argmax(), 3000, "binary64")


def test_binary64_is_judged_by_mpmath_on_a_sample_with_the_hardest_input():
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 3000))
    a[1234], b[1234] = 1.1, 1.21 + 1e-9
    exact = Fraction(a[1234]) ** 2 - Fraction(b[1234])
    worst = float(abs(Fraction(a[1234] ** 2 - b[1234]) / exact - 1))
    found = errors(lambda a, b: a * a - b, "binary64", a, b)
    assert found[:2] == pytest.approx((worst, worst / np.sqrt(3000)), rel=1e-3, abs=0)
    assert found[2:] == (1234, 200, "mpmath")


def test_a_format_wider_than_binary64_shows_its_own_error():
    assert errors(lambda x: x / 3, "e11m70", [1]).worst == pytest.approx(2.0**-72, abs=0)


def test_a_cancellation_that_binary64_shares_is_an_error():
    assert errors(lambda x: (x + 1) - 1, "binary32", [1e-30]).worst == 1


def test_an_error_at_zero_is_relative_to_the_largest_value():
    found = errors(lambda a, b: a * a - b, "e5m2", [1.125, 4], [1.125**2, 8])
    assert (found.worst, found.at) == (0.25 / 8, 0)


def test_overflow_is_an_infinite_error_and_a_value_that_is_not_finite_is_left_out():
    assert errors(np.square, "binary16", [2, 300]).worst == np.inf
    assert errors(np.square, "binary16", [2, np.nan, np.inf])[:2] == (0, 0)
    with pytest.raises(tr.InputError, match="not finite on any"):
        errors(np.square, "binary16", [np.nan])
