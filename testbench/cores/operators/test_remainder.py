"""Floating-point `%`, `//` and `fmod`, which have NumPy's bits."""

import numpy as np
import pytest

import tailrace as tr

UFUNCS = [np.fmod, np.remainder, np.floor_divide]


def operands(dtype, count=60):
    """Pairs of special values, of any patterns, and of numbers near 1."""
    rng, limits = np.random.default_rng(1), np.finfo(dtype)
    special = [0, 1, 3, 0.1, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal]
    patterns = np.frombuffer(rng.bytes(count * limits.bits // 8), dtype)
    near = rng.normal(size=count) * 2.0 ** rng.integers(-8, 12, count)
    values = np.concatenate([special, np.negative(special), patterns, near], dtype=dtype)
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def check(kernel, *arguments):
    pipe = tr.compile(kernel, format=f"binary{8 * arguments[0].itemsize}")
    with np.errstate(all="ignore"):
        for number, (got, expected) in enumerate(
            zip(pipe.model(*arguments), kernel(*arguments), strict=True)
        ):
            assert np.array_equal(got, expected, equal_nan=True), number
            assert np.array_equal(np.signbit(got), np.signbit(expected) & ~np.isnan(expected)), number


@pytest.mark.parametrize("dtype", [np.float16, *(pytest.param(t, marks=pytest.mark.slow) for t in "fd")])
def test_any_two_operands(dtype):
    check(lambda a, b: [ufunc(a, b) for ufunc in UFUNCS], *operands(dtype))


@pytest.mark.parametrize("dtype", [np.float16, pytest.param(np.float64, marks=pytest.mark.slow)])
def test_constant_divisors(dtype):
    values = np.unique(operands(dtype, 500)[0])
    check(lambda x: [ufunc(x, c) for ufunc in UFUNCS for c in (1, -0.25, 360, 2 * np.pi)], values)
