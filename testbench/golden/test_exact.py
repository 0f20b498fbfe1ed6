import itertools

import numpy as np
import pytest

from tailrace.golden.exact import REACH, Real, each, mp, real
from tailrace.hw.hls.tracer import UFUNCS

VALUES = [0.0, -0.0, 1.0, -1.0, 0.3, -0.7, 2.5, -3.0, 4.0, np.inf, -np.inf, np.nan]
ON_NUMBERS = [
    ufunc for ufunc in UFUNCS if not ufunc.__name__.startswith(("bitwise", "invert", "left_", "right_"))
]


def floats(values):
    return np.array([float(value) for value in np.array(values, dtype=object).flat])


@pytest.mark.parametrize("ufunc", ON_NUMBERS, ids=lambda ufunc: ufunc.__name__)
def test_every_traceable_ufunc_agrees_with_numpy(ufunc):
    operands = np.array(list(itertools.product(VALUES, repeat=ufunc.nin))).T
    with np.errstate(all="ignore"):
        expected, got = ufunc(*operands).astype(float), floats(ufunc(*(each(real, x) for x in operands)))
    np.testing.assert_allclose(got, expected, rtol=1e-14)
    if ufunc.__name__ not in ("minimum", "maximum", "fmin", "fmax"):  # NumPy's choice of zero varies
        assert np.signbit(got[expected == 0]).tolist() == np.signbit(expected[expected == 0]).tolist()


def in_place(v):
    total = np.zeros_like(v)
    total += v
    total[0] = v[1] * v[2]
    return total


FORMULAS = [
    in_place,
    lambda v: np.sum(v) + v.sum() + np.prod(v) + np.mean(v) + np.max(v) + v.min() + np.sum(v > 0),
    lambda v: np.std(v) + np.var(v) + np.count_nonzero(v > 1) + np.any(v > 9) + np.all(v < 9),
    lambda v: (
        np.dot(v, v) + v @ v + np.vdot(v, v) + np.vecdot(v, v) + np.einsum("i,i", v, v) + np.inner(v, v)
    ),
    lambda v: np.cross(v, v[::-1]) + np.linalg.cross(v, v * v) + np.convolve(v, [1, 2])[1:],
    lambda v: np.linalg.norm(v) + np.linalg.norm(v, 1) + np.linalg.norm(np.outer(v, v), axis=1),
    lambda v: np.where((v > 0) & ~(v > 2), v, 0) + np.select([v < 0, v > 1], [-v, 7], 0.5),
    lambda v: np.where(v[0] > 0, v[1], 2) + np.clip(v[2], 0, 1) + np.clip(v, 0, None) + v.clip(-1, 1),
    lambda v: np.piecewise(v, [v < 0, v >= 0], [lambda x: -x, np.sqrt]),
    lambda v: np.piecewise(v[0], [v[0] < 0, v[0] >= 0], [lambda x: -x, np.sqrt]),
    lambda v: np.round(v, 1) + np.round(v[0]) + np.sinc(v) + np.sinc(v[0]) + np.real(v[1]),
    lambda v: np.polyval([1, 2, 3], v[0]) + np.polyval(v, 0.5) + np.cumsum(v) + np.diff(v, prepend=0),
    lambda v: np.exp(np.stack([v[0], v[1]])) + np.sin(np.array([v[0], v[2]])) * np.ones_like(v[0]),
    lambda v: v.astype(np.float16).astype(float) + v[0].astype(np.float32),
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_array_functions_agree_with_numpy(formula):
    v = np.array([0.37, -1.25, 2.9])
    np.testing.assert_allclose(floats(formula(each(real, v))), np.ravel(formula(v)), rtol=1e-13)


def test_nothing_cancels_overflows_or_underflows():
    tiny, huge = real(1e-30), real(1e300)
    assert float((1 - np.cos(tiny)) / tiny**2) == 0.5
    assert float(huge * huge / huge) == 1e300
    assert float(huge + 1 / huge - huge) == pytest.approx(1e-300, rel=1e-15, abs=0)


def test_towers_stay_within_reach():
    huge = real(1e300)
    assert np.exp(np.exp(huge)).value == (huge**huge).value == mp.ldexp(1, REACH)
    assert np.exp(-huge).value > 0
    assert np.signbit(Real(mp.zero, is_negative=True))
