"""A library function is right wherever its argument and its result fit the format."""

import numpy as np
import pytest
from scipy.special import expit

from tailrace.cores.formats import Fixed, parse_format
from testbench.hw.hls.kernels import by_numpy, check, model

OF_SCALARS = [
    *(expit, np.sinh, np.cosh, np.tan, np.arcsin, np.arccos, np.arctanh, np.arcsinh, np.arccosh, np.cbrt),
    *(np.rad2deg, lambda x: np.logaddexp(x, -x)),
    *(lambda x, n=n: x**n for n in (-2, -3, 5, 4.5)),
]
OF_VECTORS = [np.mean, np.std, np.var, np.linalg.norm, lambda v: np.polyval([0.01, -0.03, 0.2, 0.1], v[0])]
SLOW = [
    pytest.param(name, marks=pytest.mark.slow) for name in ("q1.15", "q4.12", "uq0.12-wrap", "q8.0", "e5m7")
]


def assert_right(functions, x, format, ulps):
    def kernel(x):
        return [function(x) for function in functions]

    results = zip(functions, model(kernel, x, format=format), by_numpy(kernel, x), strict=True)
    for function, got, exact in results:
        if isinstance(format, Fixed):
            step = 2.0**-format.fraction_bits
            fits = (format.limits[0] * step <= exact) & (exact <= format.limits[1] * step)
        else:
            smallest = 2.0 ** (1 - format.bias)
            step = np.maximum(abs(exact), smallest) * 2.0**-format.fraction_bits
            fits = (abs(exact) < 0.99 * format.largest) & (format.subnormals | (abs(exact) > 1.1 * smallest))
        with np.errstate(invalid="ignore"):
            errors = np.where(fits, abs(got - exact) / step, 0)
        assert errors.max() <= ulps, (function, x[errors.argmax()], got[errors.argmax()])


def every_value(format):
    values = format.decode(np.arange(2**format.width))
    return values[np.isfinite(values)]


@pytest.mark.parametrize("name", ["q4.6", "binary16", *SLOW])
def test_functions_of_one_number(name):
    format = parse_format(name)
    assert_right(OF_SCALARS, every_value(format), format, 1 if isinstance(format, Fixed) else 6)


@pytest.mark.parametrize("name", ["q4.6", "binary16", *SLOW])
def test_statistics(name):
    format = parse_format(name)
    v = np.random.default_rng(0).choice(every_value(format), (2000, 3))
    if isinstance(format, Fixed):
        assert_right([*OF_VECTORS, lambda v: np.sinc(v[0]), lambda v: np.round(v[0], 2)], v, format, 1)
    else:
        assert_right(OF_VECTORS[:4], abs(v[:, :1]) * [1, 1, 0], format, 6)


def test_the_largest_results():
    check(
        lambda x: (np.sinh(x), np.cosh(x), expit(-x - 11)), [89.0], format="binary32", rtol=1e-6, atol=2e-45
    )
    check(lambda x: np.round(x, 2), [1000.0, 1.25], format="binary16")
    check(lambda x: x**301, [-1.0], format="bfloat16")


def test_round_has_numpys_bits():
    x = np.array([650000.0, 2.675, -0.125, 1e15 + 50, 1250])
    check(lambda x: (np.round(x, -5), np.round(x, -2), np.round(x, 2)), x, format="binary64")
    check(lambda x: np.round(x, -2), np.int16([1250, 1350, -49]), format="int16")
    check(lambda x: np.round(x, -1), [25.0, 35, 25 + 2**-8], format="q8.8")


def test_half_powers_of_negative_infinity_and_zero():
    x = np.array([-np.inf, -0.0, -2, 4])
    check(lambda x: (x**1.5, x**-1.5, x**4.5, x**-4.5, x**-5.5), x, rtol=1e-3, format="binary16")


def test_a_product_keeps_what_later_factors_scale_up():
    v = np.array([[1 / 128, 1 / 32, 100], [100, 100, 1 / 128], [-3, 0.5, 2]])
    check(lambda v: (np.prod(v), v.prod(where=v > 0)), v, atol=2**-8, format="q8.8")
