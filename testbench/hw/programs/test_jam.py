import numpy as np
import pytest

from tailrace.hw.programs.loops.jam import jam
from tailrace.hw.programs.passes import optimize
from testbench.hw.programs.judge import assert_same, model_of, outcome, translated


def both_ways(a, p, r):
    return r @ a, a @ p


def updated(a, p, r):
    return np.abs(a).max(axis=1, initial=0) + r, (a * r[:, None]).sum(axis=0) - p


def one_after_the_other(a, p, r):
    return (a @ p) @ a


def whole(m, n):
    """Every sum of these is exact, in any order."""
    rng = np.random.default_rng([m, n])
    return [rng.integers(-9, 9, shape).astype(np.float32) + 20 for shape in ((m, n), n, m)]


@pytest.mark.parametrize("function", [both_ways, updated])
def test_a_matrix_that_is_read_once_gives_both_sums(function):
    translation = translated(function, *whole(20, 30))
    routine = optimize(translation.routine)
    jammed = jam(routine, 32)
    assert jammed is not routine
    model = model_of(translation, jammed)
    for sizes in (20, 30), (3, 8), (9, 1), (1, 17), (0, 5), (5, 0):
        assert_same(outcome(model, whole(*sizes), __file__), outcome(function, whole(*sizes), __file__))


def test_a_sum_that_needs_the_other_waits_for_it():
    routine = optimize(translated(one_after_the_other, *whole(20, 30)).routine)
    assert jam(routine, 32) is routine
