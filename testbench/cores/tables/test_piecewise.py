import mpmath
import numpy as np
import pytest

from tailrace.cores.errors import InputError
from tailrace.cores.formats import parse_format
from tailrace.cores.tables import horner
from tailrace.cores.tables.curve import Curve
from tailrace.cores.tables.piecewise import Piecewise


def build(exact, estimate, error, breaks=(), name=None):
    options = {"domain": (0, 1), "error": error, "relative": False, "witnesses": np.linspace(0, 1, 99)}
    curve = Curve("f", exact, estimate, breaks=breaks, **options)
    return Piecewise([curve], parse_format("uq0.32"), parse_format("q2.30"), name)


def test_a_smooth_function_gets_uniform_segments():
    layout = build(mpmath.sin, np.sin, 1e-7).plan.layout
    assert len({zone.level for zone in layout.zones}) == 1
    assert not layout.thresholds


def test_a_root_gets_logarithmic_segments():
    layout = build(mpmath.sqrt, np.sqrt, 1e-5).plan.layout
    assert len({zone.level for zone in layout.zones}) > 20
    assert layout.rows < 512


@pytest.mark.parametrize("breaks", [[0.3], []])
def test_a_jump_is_found_in_any_case_and_takes_one_threshold_if_it_is_known(breaks):
    plan = build(lambda x: mpmath.mpf(x >= 0.3), lambda x: 1.0 * (x >= 0.3), 1e-6, breaks).plan
    assert plan.degree == 0
    assert (len(plan.layout.thresholds) == 1) == bool(breaks)


def test_the_check_sees_a_fault_in_the_arithmetic(monkeypatch):
    product = horner.truncated_product
    monkeypatch.setattr(horner, "truncated_product", lambda a, b, error: product(a, b, 16 * error))
    with pytest.raises(InputError, match="the result would be"):
        build(mpmath.sin, np.sin, 1e-7)
