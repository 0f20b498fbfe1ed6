"""Kernels as people write them: each must trace, and agree with itself run on arrays."""

import math

import numpy as np
import pytest
from numpy.polynomial import Polynomial, chebyshev
from scipy import special

import tailrace as tr

MATRIX = np.array([[1, 2, 0], [0, 1, 3], [0.5, 0, 1]])


def newton(x):
    y = np.ones_like(x)
    for _ in range(3):
        y = 0.5 * (y + x / y)
    return y


def in_place(v):
    w = v * 1
    w += 1
    w[0] = v[1]
    w[w < 2] = 0.5
    w /= np.linalg.norm(w)
    return w


def accumulated(v):
    total = np.zeros(3)
    for k in range(3):
        total += v[k] * np.roll(v, k)
    return total


def unpacked(v):
    a, b, c = v
    return np.array([a * b, np.sin(c), 1.0])


SCALAR = {
    "arithmetic": [
        lambda x: (2 - x) * (x + 1) / -x,
        lambda x: np.square(x) + np.reciprocal(x) + abs(x - 1) + np.copysign(x, 1 - x),
        lambda x: tr.fma(x, x, -1),
        lambda x: np.float64(2) * x + np.array(3.0) / x,
        lambda x: np.radians(x) + np.rad2deg(x),
    ],
    "powers": [
        *(lambda x, n=n: x**n for n in (0, 1, 2, 7, -1, np.int64(-4), 0.5, -0.5, 1.5, 4.5, -5.5, 1 / 3)),
        lambda x: 2**x + 10**x + np.power(x, x),
    ],
    "choices": [
        lambda x: np.where(x > 1, x, 0) + np.where((x <= 0.5) | ~(x < 2), 1, -1),
        lambda x: (x >= 1) * x + (x == 1) - (x != 1) * 3.0,
        lambda x: np.minimum(x, 1) + np.maximum(x, 2) + np.fmin(x, np.nan) + np.fmax(np.nan, x),
        lambda x: np.clip(x, 0.5, 2) + x.clip(1, np.inf) + np.clip(x, None, 1),
        lambda x: np.sign(x - 1) + np.heaviside(x - 1, 0.5) + np.signbit(1 - x),
        lambda x: np.select([x < 1, x < 2], [x, 2 * x], 7),
        lambda x: np.piecewise(x, [x < 2, x < 1], [5, lambda t: t * t, -1]),
        lambda x: np.isfinite(x) & np.logical_xor(x > 1, np.isnan(x)),
    ],
    "whole numbers": [
        lambda x: np.floor(3 * x) + np.ceil(-x) + np.trunc(1 - 4 * x) + np.rint(x),
        lambda x: round(x) + np.round(x, 1),
    ],
    "functions": [
        *(np.exp, np.expm1, np.exp2, np.log, np.log2, np.log10, np.log1p, np.sin, np.cos, np.tanh, np.arctan),
        *(special.erf, special.erfc, special.ndtr, special.log1p),
    ],
    "formulas": [
        *(np.tan, np.sinh, np.cosh, special.expit),
        lambda x: np.arcsin(x / 3) + 2 * np.arccos(-x / 3) + np.arctanh(x / 4),
        lambda x: np.sinc(x - 1) + np.logaddexp(x, 1),
    ],
    "polynomials and loops": [
        lambda x: np.polyval([1, 2, 3], x) + np.poly1d([1, 2])(x),
        lambda x: Polynomial([1, 2, 3])(x) + chebyshev.chebval(x, [1, 2, 3, 4]),
        lambda x: sum(x**k / math.factorial(k) for k in np.arange(5)),
        newton,
        lambda x: np.sum(x[..., None] * np.arange(3), axis=-1) + np.asarray(x).real,
        lambda x: np.linalg.norm(np.stack([x, 2 * x, 1.0])) + np.dot([x, 1], [2, x]),
    ],
}
VECTOR = {
    "products": [
        lambda v: MATRIX @ v + v @ MATRIX + MATRIX.dot(v) * v.dot(v),
        lambda v: np.cross(v, MATRIX[0]) * np.vdot(v, v) / np.vecdot(v, v[::-1]),
        lambda v: np.outer(v, v).T + np.einsum("i,ij->ij", v, MATRIX) + np.subtract.outer(v, v),
        lambda v: np.convolve(v, [1, 2]) + np.polyval(v, v[0]),
    ],
    "reductions": [
        lambda v: np.sum(v, dtype=float) + v.prod() + v.max() - np.min(v) + v.mean() + sum(v),
        lambda v: v.std() + np.var(v, ddof=1),
        lambda v: (v > 1).sum() + np.count_nonzero(v > 2) + 4 * (v > 2).any() + 8 * np.all(v > 1),
        lambda v: (
            v / np.linalg.norm(v, axis=-1, keepdims=True) + np.linalg.norm(v, 1) + np.linalg.norm(v, np.inf)
        ),
        lambda v: np.concatenate([np.cumsum(v), np.diff(v), [1]]),
    ],
    "assignment": [in_place, accumulated, unpacked, lambda v: np.where(v > 1, v ** np.arange(3), v.round())],
}


def check(kernel, functions, inputs, **options):
    results = tr.compile(kernel, format="e8m19", **options).model(inputs)
    for number, (function, got) in enumerate(zip(functions, results, strict=True)):
        expected = np.array([function(row.copy()) for row in inputs])
        assert got.shape == expected.shape, number
        np.testing.assert_allclose(got, expected, rtol=3e-5, atol=1e-5, err_msg=str(number))


@pytest.mark.one_in(2)
@pytest.mark.parametrize("functions", SCALAR.values(), ids=SCALAR)
def test_scalar_kernels(functions):
    check(lambda x: [f(x) for f in functions], functions, np.arange(1, 45) / 16)


@pytest.mark.parametrize("functions", VECTOR.values(), ids=VECTOR)
def test_vector_kernels(functions):
    inputs = np.random.default_rng(0).integers(1, 48, (40, 3)) / 16
    check(lambda v: [f(v) for f in functions], functions, inputs, shapes={"v": 3})


def test_special_values_are_numpys():
    def kernel(a, b):
        extremes = [f(a, b) for f in (np.minimum, np.maximum, np.fmin, np.fmax, np.heaviside, np.logaddexp)]
        return [*extremes, np.sign(a), np.clip(a, -1, b), a**0, np.sinh(a), special.expit(a)]

    a, b = np.meshgrid(*[[-np.inf, -2, 0, 1, np.inf, np.nan]] * 2)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(tr.compile(kernel).model(a, b), kernel(a, b), rtol=1e-8)


@pytest.mark.parametrize(
    ("a", "b", "c", "expected"),
    [
        (1 + 2**-30, 1 - 2**-30, -1, -(2.0**-60)),
        (1e308, 2, -1e308, 1e308),
        (1e308, -2, 0, -np.inf),
        (1e308, 2, -np.inf, -np.inf),
        (np.inf, 0, 1, np.nan),
        (-0.0, 1, -0.0, -0.0),
        (-1e-200, 1e-200, 0, -0.0),
    ],
)
def test_fma_on_numbers_rounds_once(a, b, c, expected):
    assert float(tr.fma(a, b, c)).hex() == expected.hex()


def test_fma_on_arrays_is_the_reference_of_the_core():
    a, b = np.random.default_rng(0).normal(size=(2, 50, 3))
    assert np.array_equal(tr.fma(a, b, -a * b), tr.compile(tr.fma, format="binary64").model(a, b, -a * b))
    assert tr.fma(a, b, -a * b).any()
