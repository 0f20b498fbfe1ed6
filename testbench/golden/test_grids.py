import math

import numpy as np
import pytest

from tailrace.golden.exact import real
from tailrace.golden.grids import FixedGrid, FloatGrid

HALF, FLUSHING = FloatGrid(5, 10, subnormals=True), FloatGrid(5, 10, subnormals=False)


def test_binary16_is_numpys():
    patterns = np.arange(0, 2**16, 37, dtype=np.uint16)
    np.testing.assert_array_equal([float(HALF.value(int(p))) for p in patterns], patterns.view(np.float16))
    values = [*np.geomspace(1e-9, 7e4, 500), 2049, 2051, 65519.9, 65520, 2.0**-25, -1e-9]
    with np.errstate(over="ignore"):
        assert [float(HALF.rounded(real(x))) for x in values] == np.array(values).astype(np.float16).tolist()


def test_flushing_follows_rounding():
    least = 2.0**-14
    assert float(FLUSHING.value(1023)) == 0
    assert [float(FLUSHING.rounded(real(least * (1 - gap)))) for gap in (2.0**-12, 2.0**-11)] == [least, 0]


@pytest.mark.parametrize(
    ("grid", "got", "exact", "ulps"),
    [
        (HALF, 1, 1 + 2**-12, 0.25),
        (HALF, 1 + 2**-10, 1 - 2**-11, 2),
        (HALF, 2**-24, -(2**-24), 2),
        (HALF, 65504, 1e9, 1),
        (HALF, math.inf, 1e9, 0),
        (HALF, math.inf, 65472, 2),
        (HALF, math.nan, math.nan, 0),
        (HALF, math.nan, 1, math.inf),
        (HALF, 1, math.nan, math.inf),
        (HALF, -math.inf, math.inf, math.inf),
        (FLUSHING, 0, 0.75 * 2**-14, 0),
        (FLUSHING, 2**-14, 0.75 * 2**-14, 0.25),
        (FixedGrid(4, 2, True), 7.75, 100, 0),
        (FixedGrid(4, 2, True), 1, 1.5, 2),
        (FixedGrid(4, 2, True, overflow="wrap"), -8, 8.125, 0.5),
    ],
)
def test_ulps(grid, got, exact, ulps):
    assert grid.ulps(real(got), real(exact)) == ulps


def test_correct_rounding_knows_ties_and_zeros():
    assert [HALF.is_rounding(real(got), real(2049)) for got in (2048, 2050)] == [True, False]
    assert [HALF.is_rounding(real(got), real(-1e-30)) for got in (-0.0, 0.0)] == [True, False]


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [("nearest", [-2, 2, 7]), ("floor", [-3, 2, 7]), ("ceil", [-2, 3, 7]), ("trunc", [-2, 2, 7])],
)
def test_fixed_point_rounding(rounding, expected):
    grid = FixedGrid(4, 0, True, rounding)
    assert [float(grid.rounded(real(x))) for x in (-2.5, 2.5, 9)] == expected
