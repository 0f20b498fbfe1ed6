import mpmath
import numpy as np
import pytest

from tailrace.hw.hls.exact import RULES, Formula
from tailrace.hw.hls.trace import trace

LOGIC = ("and", "or", "xor", "not", "where", "table")
OPERANDS = {
    **dict.fromkeys(("less", "less_equal", "equal", "copysign", "add", "subtract", "multiply"), (0.7, -1.3)),
    **dict.fromkeys(
        ("divide", "floor_divide", "remainder", "fmod", "hypot", "power", "arctan2"), (0.7, -1.3)
    ),
    "fma": (0.7, -1.3, 2.0),
    "half_power": (0.7, -3),
    "round": (-2.5, "trunc"),
}


def formula(function):
    return Formula(trace(function, format="binary16").results[0].nodes.item())


@pytest.mark.parametrize("primitive", [name for name in RULES if name not in LOGIC])
def test_mpmath_and_numpy_agree(primitive):
    operands = OPERANDS.get(primitive, (0.7,))
    exact = RULES[primitive].exact(*(mpmath.mpf(x) if isinstance(x, float) else x for x in operands))
    assert float(exact) == pytest.approx(float(RULES[primitive].estimate(*operands)), rel=1e-14)


def test_nothing_rounds_or_cancels():
    value = formula(lambda x: (x - np.sin(x)) / x**3).exact(mpmath.mpf(2) ** -200, (0, 1))
    assert float(value) == 1 / 6


def test_a_limit_is_taken_from_inside_the_domain():
    sign = formula(lambda x: abs(x) / x)
    assert [sign.exact(mpmath.mpf(0), domain) for domain in ((0, 1), (-1, 0))] == [1, -1]
    assert mpmath.isnan(formula(lambda x: np.sin(1 / x)).exact(mpmath.mpf(0), (0, 1)))


def test_breaks_are_found_to_the_last_bit_however_close_together():
    window = formula(lambda x: np.where((x >= 0.3) & (x <= 0.3000001), 1, abs(x + 0.25)))
    assert window.breaks(np.array([-1.0, 1.0])).tolist() == [-0.25, 0.3, np.nextafter(0.3000001, 1)]
