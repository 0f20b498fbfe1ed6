"""Fixed-point intermediates and constants take the bits that they need. Arguments must fit."""

import numpy as np
import pytest

import tailrace as tr
from tailrace.hw.hls.trace import trace
from testbench.hw.hls.kernels import check, model, refusal


@pytest.mark.parametrize(
    ("function", "format", "x", "ulps"),
    [
        (lambda x: np.sin(np.pi * x), "q1.15", [0.5, -0.9, 0.25], 2),
        (lambda x: np.cos(2 * np.pi * x), "uq0.32-wrap", [0.25, 0, 0.125], 2),
        (lambda x: ((x + x) / 2, (x - 255) * -1, x * x / 255, x / 255 * 100), "uq8.0", [200, 0, 255], 0.5),
        (
            lambda x: (x * x / 100, (x + x) / 2, 1 / (1 / (x / 64)), np.sqrt(x * x + x * x) / 2),
            "q8.8-wrap",
            [100],
            3,
        ),
        (lambda x: (x * 0.001, x / 1000.1, 0.001 * x * x, (x + 0.001 - x) * 1000), "q8.8", [100, -3], 1),
        (lambda x: (1e-12 * x * x * 1e6, np.log(x + 1e-9), x * 1e-30 * 1e30), "q16.16", [1000, 0], 2),
        (lambda x: (1 / (1 + np.exp(-x)), np.log(1 + np.exp(x))), "q10.6", [-500, -3, 0, 30, 500], 2),
        (lambda x: (x * 0.1, x * 0.7), "q8.0-floor", [10, 20], 0),
        (lambda x: (x % 0.1, x // 0.1, np.fmod(x, 2 * np.pi), x % 1), "q8.8", [1, -2.75, 12], 0.5),
    ],
)
def test_only_results_saturate(function, format, x, ulps):
    step = 2.0 ** -trace(function, format=format).results[0].format.fraction_bits
    x = np.array(x, float)
    check(function, x, format=format, atol=ulps * step)


def test_results_and_casts_saturate_or_wrap():
    def kernel(x):
        return (
            x * x,
            tr.cast(x * x, "q4.4") / 4,
            1 / (x - x) + 1,
            np.log(x - x) - 1,
            tr.cast(x + x, "q4.4-wrap") / 2,
        )

    assert np.ravel(model(kernel, [6], format="q4.4")).tolist() == [7.9375, 2, 7.9375, -8, -2]


def test_whole_numbers_wrap_at_each_step():
    assert np.ravel(
        model(lambda a: ((a + a) // 2, (a * 1.0 + a) / 2), [200], format="uq8.0-wrap")
    ).tolist() == [72, 200]


def test_a_python_integer_in_a_product_of_arrays_is_an_int64():
    def kernel(v):
        return np.dot(v, 2), np.inner(-2, v), np.kron(v, 2), np.outer(2, v), np.add.outer(v, 100), v * 2

    check(kernel, np.array([[200, 100, 3]], np.uint8), format="uint8")


def test_a_dot_product_rounds_once():
    def kernel(v):
        return (
            np.dot(v, v),
            v @ v,
            np.einsum("i,i", v, v),
            np.vecdot(v, v),
            np.convolve(v, v)[7],
            np.sum(v * v),
        )

    assert np.ravel(model(kernel, np.full((1, 8), 0.125), format="q4.4")).tolist() == [0.125] * 5 + [0]


def iterated(z):
    for _ in range(8):
        z = z * z - 0.5
    return z


def test_a_range_that_explodes_goes_into_a_float_unless_it_must_wrap():
    assert np.allclose(model(iterated, [0.5, 2], format="q4.8")[0], [iterated(0.5), 8], atol=2**-7)
    assert "bound what it is made of with ranges=" in refusal(iterated, format="q4.8-wrap")
    check(iterated, [0.5], format="q4.8-wrap", ranges={"z": (-1, 1)}, atol=2**-7)


def test_a_declared_range_narrows_the_hardware():
    def widest(**options):
        return max(
            word.width for word in tr.compile(lambda x: x * x * x, format="q16.8", **options).circuit.words
        )

    assert widest(ranges={"x": (-1, 1)}) <= 24 < widest()


@pytest.mark.parametrize(
    ("format", "ranges", "value", "cause"),
    [
        ("q4.12", {}, 20, "x: 20 lies outside q4.12, which holds -8 to 7.9997"),
        ("q4.12-wrap", {}, -np.inf, "x: -inf lies outside"),
        ("uint8", {}, 256, "x: 256 lies outside uint8"),
        ("uq8.0", {}, -1, "x: -1 lies outside"),
        ("int64", {}, 2**63, "x: 9223372036854775808 lies outside"),
        ("q8.8", {"x": (0, 1)}, 50, "x: 50 lies outside its declared range, 0 to 1"),
        ("binary16", {"x": (0, 1)}, 50, "x: 50 lies outside its declared range"),
    ],
)
def test_an_argument_that_does_not_fit_is_refused(format, ranges, value, cause):
    pipe = tr.compile(lambda x: np.sin(x) > 0 if ranges else x // 4, format=format, ranges=ranges)
    with pytest.raises(tr.InputError, match=cause):
        pipe.model([0, value])


def test_the_end_of_a_format_counts_as_rounding():
    assert model(lambda x: x, [-1, 1], format="q1.3-wrap")[0].tolist() == [-1, 0.875]


@pytest.mark.parametrize(
    ("format", "value", "cause"),
    [
        ("q4.12", 10, "gain: 10 lies outside q4.12"),
        ("q8.8", 0.001, "gain: 0.001 would be 0 in q8.8"),
        ("binary16", 1e5, "gain: 100000 would be inf"),
        ("binary32", 1e-68, "gain: 1e-68 would be 0"),
    ],
)
def test_a_parameter_that_does_not_fit_is_refused(format, value, cause):
    with pytest.raises(tr.InputError, match=cause):
        tr.compile(lambda x, *, gain=value: gain * x, format=format)
    with pytest.raises(tr.InputError, match=cause):
        tr.compile(lambda x, *, gain: gain * x, format=format).model(1, gain=value)
