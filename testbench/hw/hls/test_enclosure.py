"""Interval arithmetic, and the bounds that it proves. MPFR and mpmath are the judges."""

from fractions import Fraction

import gmpy2
import mpmath
import numpy as np
import pytest
from flint import arb
from scipy.special import erf, erfc, ndtr

import tailrace as tr
from tailrace.cores.tables import proof
from tailrace.cores.tables.interval import ONE, Interval
from tailrace.cores.tables.taylor import Window
from tailrace.hw.hls import enclosure, exact
from tailrace.hw.hls.trace import trace

FUNCTIONS = [
    *(np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.sqrt, np.reciprocal, np.sin, np.cos),
    *(np.tanh, np.arctan, np.arcsin, np.floor, np.ceil, np.trunc, np.rint, np.abs, np.sign, erf, erfc, ndtr),
    lambda x: x**-1.5 + x**0.3,
    lambda x: x**-3 - x**x,
    lambda x: np.arctan2(np.sin(3 * x), np.cos(3 * x)),
    lambda x: np.hypot(x, 1 - x) * np.copysign(x, 1 - x),
    lambda x: np.where((x > 0.5) ^ (x <= 1), np.maximum(x, x * x), np.fmax(np.sqrt(x), 0.2)),
    lambda x: (x - np.sin(x)) / x**3,
    lambda x: np.frexp(x)[0] + np.frexp(3 * x)[1],
    lambda x: tr.fma(x, x, -1) / (x - 1),
]


def as_mpf(x):
    return mpmath.ldexp(*map(int, x.man_exp())) if x.is_finite() else mpmath.mpf(float(x))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_bounds_and_taylor_models_hold_the_function(function):
    formula = exact.Formula(trace(function, format="binary64").results[0].nodes.item())
    rng, smooth = np.random.default_rng(0), 0
    for case in range(40):
        anchor = rng.choice([0, 0.5, 1, -1.5, *rng.uniform(-3, 3, 2), rng.random()])
        reach, is_one_sided = rng.choice([-1, 1]) * 2 ** rng.uniform(-8, 1), case % 2
        with proof._precision(400), mpmath.workprec(400):
            window = Window(Interval(arb(2) ** -80 if is_one_sided else -ONE, ONE), 6)
            value = formula.enclose(
                window.constant(arb(anchor)) + window.constant(arb(reach)) * window.variable
            )
            if value is None:
                continue
            expansion = window.lowered(value.expansion)
            smooth += expansion is not None
            for t in (1, 2.0**-30, *rng.uniform(is_one_sided - 1, 1, 4)):
                wanted = formula.exact(anchor + mpmath.mpf(reach) * t, (-9, 9))
                found = [value.bounds]
                if expansion:
                    *terms, _ = (expansion.at[k] for k in range(expansion.terms))
                    terms.append(expansion.over[len(terms)])
                    found.append(Interval.of(sum(term * arb(t) ** k for k, term in enumerate(terms))))
                slack = 2.0**-100 * (1 + abs(wanted))
                assert all(as_mpf(low) - slack <= wanted <= as_mpf(high) + slack for low, high in found)
    assert smooth >= 3


def test_every_exact_primitive_has_a_rule():
    assert set(exact.RULES) <= {*enclosure.RULES, *enclosure.LOGIC_RULES}


@pytest.mark.one_in(2)
@pytest.mark.parametrize(
    ("function", "judge", "centre"),
    [
        (lambda x: np.exp(1e13 * (np.sin(x) - 1)), lambda x: gmpy2.exp(1e13 * (gmpy2.sin(x) - 1)), np.pi / 2),
        (lambda x: 1.0 * (np.sin(x) > 1 - 2**-43), lambda x: gmpy2.sin(x) > 1 - 2**-43, np.pi / 2),
        pytest.param(
            lambda x: x + np.exp(-1e14 * (np.exp(x) - 2 * x - 0.6137056388801094)),
            lambda x: x + gmpy2.exp(-1e14 * (gmpy2.exp(x) - 2 * x - 0.6137056388801094)),
            np.log(2),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_feature_between_all_samples_is_found(function, judge, centre):
    table = tr.tabulate(function, domain=(0, 3), error=1e-4)
    x = tr.cast(centre + np.linspace(-1e-6, 1e-6, 401), "e11m31")
    with gmpy2.context(precision=200):
        wanted = np.array([float(judge(gmpy2.mpfr(each))) for each in x])
    assert "proved" in repr(table) and np.ptp(wanted) > 0.9
    assert np.abs(tr.compile(table).model(x) - wanted).max() <= 1e-4


def test_a_hole_between_all_samples_is_refused():
    with pytest.raises(tr.InputError, match=r"x = 1.57079.* no real value"):
        tr.tabulate(lambda x: x + 0 * np.sqrt(1 - 2**-43 - np.sin(x)), domain=(0, 3), error=1e-4)


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda x: np.sinc(3 * x - 1), marks=pytest.mark.slow),
        lambda x: x // 0.3 + x % 0.4,
        lambda x: 1 / np.tanh(x) - 1 / x,
        lambda x: x**1.3 / np.expm1(x),
        lambda x: (np.exp(x / 3) - 1 - x / 3) / x**2,
        lambda x: -x * np.log(x) - (1 - x) * np.log(1 - x),
        lambda x: np.clip(x, 0.5, np.inf) + np.arccos(x),
    ],
)
def test_singular_points_do_not_stop_the_proof(function):
    assert tr.tabulate(function, domain=(0, 1), error=1e-3).proved


def test_what_cannot_be_proved_is_refused_unless_sampling_is_asked_for(monkeypatch):
    monkeypatch.setattr(proof, "MOST_INTERVALS", 30)
    options = {"function": lambda x: x + 1e-9 * np.sin(1e9 * x), "domain": (0, 1), "error": 1e-7}
    with pytest.raises(tr.InputError, match=r"cannot prove the bound.*prove=False"):
        tr.tabulate(**options)
    assert not tr.tabulate(**options, prove=False).proved


def test_the_proved_distance_is_no_less_than_the_true_one():
    """x³ is (3 T₁ + T₃) / 4, so it is 1/4 from its first term."""
    cube = proof.Proof(lambda x: x * x * x, [0, 3], 2, Fraction(-1), Fraction(1))
    verdict = cube.search(lambda x: abs(float(x**3 - 3 * x / 4)), enough=0.01, too_far=1)
    assert verdict.counterexample is None and 0.25 <= verdict.distance <= 0.25 * proof.SLACK
