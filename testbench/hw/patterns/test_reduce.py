import math
from fractions import Fraction

import gmpy2
import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.parts import PARTS
from testbench.hw.patterns.benches import under_cocotb
from testbench.judge import rounded


def identity(x):
    return x


def exact_sum(values, format):
    total = sum(map(Fraction, values))
    return float(rounded(lambda: gmpy2.mpfr(gmpy2.mpq(total)), (), format))


def spread(rng, shape, binades):
    return rng.normal(size=shape) * 2.0 ** rng.integers(-binades, binades + 1, shape)


@pytest.mark.parametrize(
    "format", [tr.Float(3, 2), tr.Float(5, 10, True), tr.Float(8, 31), tr.Float(11, 52, True)], ids=str
)
def test_a_sum_within_the_window_is_rounded_once(format):
    terms = tr.cast(spread(np.random.default_rng(0), (60, 9), min(8, format.bias - 2)) / 8, format)
    assert tr.reduce(identity, format=format).model(terms).tolist() == [exact_sum(x, format) for x in terms]


def test_no_order_changes_a_bit_over_the_whole_exponent_range():
    rng, total = np.random.default_rng(1), tr.reduce(identity)
    large = spread(rng, (40, 10), 110)
    terms = tr.cast(np.hstack([large, -large[:, :8], spread(rng, (40, 30), 110)]), "e8m31")
    sums = total.model(terms)
    assert all(np.array_equal(total.model(rng.permuted(terms, axis=1)), sums) for _ in range(10))
    error = np.abs(sums - [math.fsum(row) for row in terms])
    assert np.all(error <= np.abs(sums) * 2**-32 + 48 * 2**-64 * np.abs(terms).max(axis=1))


def test_a_wide_window_survives_any_cancellation():
    assert tr.reduce(identity).model([1e30, 1.0, -1e30]) == 1
    assert tr.reduce(identity, format="e8m31", window=300).model([1e30, 2.0**-120, -1e30]) == 2.0**-120


def test_terms_that_are_not_finite_and_overflow_are_reported():
    rows = [[1, np.inf], [-np.inf, 1], [np.inf, -np.inf], [np.nan, 1], [3e38, 3e38], [-3e38, -3e38], [1, -1]]
    with pytest.warns(RuntimeWarning, match="6 sums of identity are not finite"):
        sums = tr.reduce(identity, format="e8m31").model(rows)
    np.testing.assert_equal(sums, [np.inf, -np.inf, np.nan, np.nan, np.inf, -np.inf, 0.0])


def test_fixed_point_is_exact_and_wraps_only_if_its_format_does():
    assert tr.reduce(identity, format="q4.4").model(np.full(1000, -7.9375)) == -7937.5
    assert tr.reduce(identity, format="q40.40").model([2.0**38, 2.0**-10, 2.0**38]) == 2.0**39 + 2.0**-10
    assert tr.reduce(identity, format="uq4.4-wrap").model([15, 2.5]) == 1.5


@pytest.mark.parametrize(
    ("term", "format", "a", "b"),
    [
        (lambda a, b: a * b, "q4.12", [4, -8, -8], [4, -8, 7]),
        (lambda a, b: a - b, "uq8.0", [1, 200, 3], [250, 1, 9]),
        (lambda a, b: np.exp(a) / b, "q4.12", [5, -1, 3], [0.5, 2, -1]),
        (lambda a, b: a + b, "uint8", np.uint8([200, 200, 9]), np.uint8([1, 100, 0])),
    ],
)
def test_fixed_point_terms_do_not_overflow(term, format, a, b):
    sums = np.cumsum(term(np.asarray(a), np.asarray(b)))
    assert tr.reduce(term, format=format).model(a, b) == pytest.approx(sums[-1], abs=1e-3)
    assert tr.scan(term, format=format).model(a, b) == pytest.approx(sums, abs=1e-3)


def test_terms_that_fit_keep_their_format():
    for term, format in [(identity, "q64.0"), (lambda x: tr.cast(x * x, "q4.12"), "q4.12")]:
        assert str(tr.reduce(term, format=format).kernel.results[0].format) == format


def test_empty_batches_sum_to_zero():
    assert tr.reduce(identity).model(np.zeros((3, 0))).tolist() == [0, 0, 0]


def test_a_window_narrower_than_the_format_is_refused():
    with pytest.raises(tr.InputError, match="window is a number of bits, at least 32"):
        tr.reduce(identity, window=8)


def test_a_huge_window_covers_every_exponent_or_is_refused():
    assert (
        tr.reduce(identity, format="e10m4", window=600).model([2.0**510, 2.0**-510, -(2.0**510)]) == 2.0**-510
    )
    with pytest.raises(tr.InputError, match="window is at most 512 bits"):
        tr.reduce(identity, format="e15m31", window=30000)


@pytest.mark.one_in(2)
@pytest.mark.parametrize("simulator", ["verilator", "icarus"])
def test_the_verilog_sums_each_batch(simulator):
    def moments(x, weight, *, scale):
        return x * weight * scale, weight > 0, tr.cast(weight, "q8.4")

    rng = np.random.default_rng(2)
    x, weight = spread(rng, (12, 7, 2), 50), rng.integers(-9, 9, (12, 7))
    total = tr.reduce(moments, format="bfloat16", shapes={"x": 2})
    moment, positives, mass = under_cocotb(total, simulator, x, weight, scale=0.5)
    terms = x * weight[..., None] / 2
    assert np.all(np.abs(moment - terms.sum(axis=1)) <= 2**-6 * np.abs(terms).sum(axis=1))
    assert np.array_equal(positives, (weight > 0).sum(axis=1))
    assert np.array_equal(mass, weight.sum(axis=1))


@pytest.mark.parametrize("part", PARTS)
def test_a_sum_closes_at_the_default_clock_of_every_part(part):
    assert tr.reduce(lambda x: x * x, part=part).model([3.0, 4.0]) == 25


@pytest.mark.one_in(2)
@pytest.mark.parametrize("format", ["bfloat16", "q20.20"])
def test_a_sum_too_wide_for_a_cycle_goes_in_pieces(format):
    x = np.random.default_rng(0).normal(size=(6, 9)) * 2.0 ** np.arange(-8, 19, 3)
    fast, slow = (tr.reduce(identity, format=format, part="xc7a100t", mhz=mhz) for mhz in (150, 50))
    assert np.array_equal(under_cocotb(fast, "icarus", x), slow.model(x))
