import numpy as np
import pytest

import tailrace as tr
from tailrace.sim import stimulus
from tailrace.sim.agreement import Comparison

LOOSE = tr.tabulate(np.exp, domain=(0.1, 1.1), error=1e-2)


def verdict(compiled, judge, format, **options):
    pipe, rng = tr.compile(compiled, format=format, **options), np.random.default_rng(0)
    found = (
        Comparison(judge, pipe.kernel, batch, {}).disagreement(
            [pipe.model(*batch, raw=True)], is_ordinary=kind == "ordinary"
        )
        for kind, batch in stimulus.batches(pipe, {}, rng, 150).items()
    )
    return next(filter(None, found), None)


def in_place(x, y):
    z = 2 * x
    np.maximum(z, y, out=z)
    return z


@pytest.mark.parametrize(
    ("function", "format"),
    [
        (lambda x, y: np.sqrt(x * x + y * y) - x, "binary16"),
        (lambda x, y: np.where(x / y > 1, np.floor(3.3 * x), x % y), "e5m8"),
        (lambda x, y: LOOSE(x) * y, "e11m31"),
        (lambda x, y: tr.cast(tr.cast(x, "e5m3") * tr.cast(y, "e5m3"), "binary32"), "binary32"),
        (lambda x, y: 0.3 * x / y + np.log(x), "q8.8"),
        (lambda x, y: tr.cast(x + y, "q4.4-wrap"), "q8.8"),
        (lambda x, y: (x * 6364136223846793005 >> 7) ^ y, "uint64"),
        (lambda x, y: (x + y) // 2, "uq12.0-wrap"),
        (lambda x, y: abs(x - y) + (x << 3), "uq64.0"),
        (in_place, "binary16"),
    ],
)
def test_rounding_is_no_disagreement(function, format):
    assert verdict(function, function, format) is None


@pytest.mark.parametrize(
    ("compiled", "judge", "format"),
    [
        (lambda x, y: 2 * x + 0 * y, in_place, "binary16"),
        (lambda x: x * 1.000001, lambda x: x, "e11m31"),
        (lambda x: np.where(x > 20, 0, x), lambda x: x, "binary32"),
        (lambda x: np.sqrt(x), lambda x: np.sqrt(abs(x)), "binary32"),
        (lambda x: x > 1, lambda x: x > 2, "binary16"),
        (lambda x: 0.3 * x, lambda x: 0.31 * x, "q8.8"),
        (lambda x: x * 6364136223846793004, lambda x: x * 6364136223846793005, "uint64"),
    ],
)
def test_another_function_is(compiled, judge, format):
    assert "which rounding does not explain" in verdict(compiled, judge, format)


def test_so_is_a_format_that_overflows_on_the_way():
    def force(m, r):
        return 6.674e-11 * m * 2e30 / r**2

    ranges = {"m": (1e24, 1e25), "r": (1e11, 2e11)}
    assert "is inf for NumPy's" in verdict(force, force, "e8m31", ranges=ranges)
    assert verdict(force, force, "e11m31", ranges=ranges) is None


def test_a_function_that_numpy_cannot_run_is_an_error():
    with pytest.raises(tr.InputError, match=r"NumPy cannot run .*test_agreement.py:\d+: KeyError"):
        verdict(np.negative, lambda x: {}[0], "binary16")
