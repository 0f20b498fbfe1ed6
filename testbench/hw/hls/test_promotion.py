"""Integers behave as NumPy's do, and constants and mixed formats lose nothing."""

import numpy as np
import pytest

import tailrace as tr
from testbench.hw.hls.kernels import by_numpy, check, model, refusal

INTEGER_KERNELS = [
    lambda a, b: (
        a + b,
        a - b,
        a * b,
        -a,
        abs(a),
        (a + b) // 2,
        a // b,
        a % b,
        np.fmod(a, b),
        divmod(a, 7)[1],
    ),
    lambda a, b: (a & b, a | b, a ^ b, ~a, a << b, a >> b, a << 3, 1 << (b & 7), a**3, a ** (b & 3)),
    lambda a, b: (a / 2, a * 0.7, np.floor(a / 7), (a * 0.7).astype(a.dtype) * (abs(a * 1.0) < 99), a < 2.5),
    lambda a, b: (
        np.sign(a),
        np.maximum(a, b),
        np.clip(a, 3, 100),
        np.where(a > b, a, 5),
        a > 1000,
        np.round(a),
    ),
]


@pytest.mark.parametrize("dtype", ["uint8", "int8", pytest.param("uint32", marks=pytest.mark.slow)])
def test_integer_types(dtype):
    limits = np.iinfo(dtype)
    values = np.array([0, 1, 2, 7, 20, 100, limits.max - 55, limits.max, limits.min, limits.min + 3], dtype)
    check(INTEGER_KERNELS, *(grid.ravel() for grid in np.meshgrid(values, values)), format=dtype)


def test_the_verilog_agrees():
    def kernel(a, b):
        return a // b, a % 7, a << b, a >> b, ~a ^ b, (a * 0.75).astype(np.float16) % 2.5

    a, b = np.random.default_rng(0).integers(-128, 128, (2, 200), np.int8) >> np.int8([[0], [3]])
    with np.errstate(all="ignore"):
        results = zip(
            tr.simulate(tr.compile(kernel, format="int8"), a, b, simulator="icarus"),
            kernel(a, b),
            strict=True,
        )
    assert all(np.array_equal(got, expected) for got, expected in results)


def test_integers_promote_as_in_numpy():
    def kernel(v):
        sums = v.sum(), np.cumsum(v), v @ v, v @ [1, 2, 1], v * np.int16(300), v + v.astype(np.int8), v.mean()
        copy = np.zeros_like(v)
        copy[0] = v[0] / 3
        return *sums, copy, np.where(v > 100, 1, 0) + v, np.sum([v[0], v[1]]), np.stack([v[0], 0.5]) + v[0]

    v = np.array([[200, 200, 255], [5, 0, 1]], np.uint8)
    check(kernel, v, format=np.uint8)
    assert [x.dtype for x in model(kernel, v, format=np.uint8)] == [x.dtype for x in by_numpy(kernel, v)]


def test_long_integers_keep_every_bit():
    assert tr.compile(np.subtract, format="q64.0").model(np.array([2**53 + 1]), np.array([2**53])) == [1]
    x = np.array([1, 3, 2**64 - 1, 2**53 + 1], np.uint64)
    check(lambda x: (x * 6364136223846793005 + 1442695040888963407, x == 2**53), x, format="uq64.0-wrap")
    pipe = tr.compile(lambda x, *, k=2**60 + 1: (x * x + k) % 1_000_000_007, format="q64.0")
    assert pipe.model([2**62 + 1]).tolist() == [((2**62 + 1) ** 2 + 2**60 + 1) % 1_000_000_007]
    assert tr.Float(15, 63).encode(2**63 + 1) & 1


def test_whole_numbers_that_saturate_are_exact_on_the_way():
    functions = [
        lambda a, b: (
            a // b,
            a % b,
            np.floor(a / b),
            (a * a * a) // (a * a),
            (a << 30) >> 30,
            (a + b) & b,
            ~a,
        ),
        lambda a, b: (
            np.rint(a / 255 * 100),
            (a * 0.7).astype(int),
            a / b > 2.9,
            np.rint(np.sqrt(abs(a)) * 10),
        ),
    ]
    check(functions, [20, -20, 100_000, 10], [7, 7, -3, 3], format="q32.0")


def test_a_choice_of_constants_takes_the_format_that_it_meets():
    def kernel(level, x):
        gain = np.where(level > 100, 0.5, 0.25)
        steps = np.select([level > 200, level > 100], [0.1, 0.2], 0.3)
        return (
            gain * x,
            gain,
            (level > 100) * 0.125 * x,
            (steps + 1).astype(np.float32) * x,
            (gain + gain) * x,
        )

    check(kernel, [200, 50], np.float32([8, 8]), format={"level": "uq8.0", "x": "binary32"})


def test_fixed_point_is_not_lost_in_a_short_float():
    def kernel(count, x):
        return count * x, count > x * 2**14

    check(kernel, [100_000, 2049], [2.0**-10, 0.125], format={"count": "q32.0", "x": "binary16"}, rtol=1e-3)


def test_a_constant_beyond_the_range_still_compares_and_bounds():
    check(lambda x: (x < 1e300, x > 1e-300, x == 1e-300, np.minimum(x, 1e300)), [0.0, 1.0], format="binary32")
    check(lambda x: (x < np.inf, x >= 0.001, x == 0.001, np.clip(x, -np.inf, 1e9)), [0.0, 1.0], format="q8.8")


@pytest.mark.parametrize(
    ("function", "format", "cause"),
    [
        (lambda k: 1.05e-34**2 * k, "e8m31", "the constant 1.1025e-68 would be 0 in e8m31"),
        (lambda k: k / 1e5, "binary16", "the constant 100000 would be inf in binary16"),
        (lambda k: k * 1e-7, "binary16", "would be 1.19209e-07"),
        (lambda k: np.where(k > 0, 1e-60, 0), "binary32", "would be 0"),
        (lambda k: np.log(np.maximum(k, 1e-300)), "binary32", "would be 0"),
        (lambda k: k + 300, "uint8", "the constant 300 lies outside uint8"),
        (lambda k: 2**k, "int8", "may be negative"),
        (lambda k: k >> 1, "q8.8", "need integers"),
        (lambda k: (k / 2) & 1, "q8.0", "need integers"),
        (lambda k: np.isfinite(1 / k), "q8.8", "no NaN or infinity to test for"),
    ],
)
def test_refusals(function, format, cause):
    assert cause in refusal(function, format=format)
