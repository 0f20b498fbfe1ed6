"""Split routines agree with NumPy on a ring of models, at any size, and send no more than they must."""

import random

import numpy as np
import pytest

from tailrace.hw.programs.ir.rewrite import walk
from tailrace.hw.programs.passes import optimize
from tailrace.hw.programs.split.distribution import is_stencil
from tailrace.hw.programs.split.forms import forms_of
from testbench.hw.programs import random_programs
from testbench.hw.programs.judge import assert_same, function_of, model_of, outcome, translated
from testbench.hw.programs.split import cases
from testbench.hw.programs.split.ring import Ring

QUICK = [cases.relax, cases.drift, cases.boundaries, cases.probe, cases.sparse_powers]


def rings(function, example, devices, *, reproducible=False):
    """Each form, but for those with the stencil coprocessor, which has no model of a strip."""
    translation = translated(function, *example)
    forms = forms_of(optimize(translation.routine), devices, reproducible=reproducible)
    return [Ring(translation, x) for x in forms if x.partition and not any(map(is_stencil, walk(x.body)))]


@pytest.mark.parametrize(
    "function", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in cases.CASES]
)
def test_each_form_is_numpy_at_any_size(function):
    arguments, file = cases.CASES[function], cases.__file__
    found = rings(function, arguments(40), 3)
    assert found
    for ring in found:
        for size in 40, 1, 2, 3, 4, 7, 11:
            expected = outcome(function, arguments(size), file)
            assert_same(outcome(ring, arguments(size), file), expected, f"size {size}")
        assert_same(outcome(ring.alone, arguments(11), file), outcome(function, arguments(11), file))
    assert found[-1].received


@pytest.mark.parametrize("function", [cases.boundaries, cases.ghost_rows, cases.swapped, cases.red_black])
def test_a_stencil_sends_only_halos(function):
    (ring,) = rings(function, cases.CASES[function](40), 4)
    sent = []
    for rows in 40, 400:
        ring.received = 0
        ring(*cases.CASES[function](rows))
        sent.append(ring.received)
    assert sent[0] == sent[1] > 0


def test_an_error_on_one_device_is_numpys():
    table, indices = cases.CASES[cases.look_up](40)
    ring = rings(cases.look_up, (table, indices), 4)[-1]
    indices[29] = 40
    with pytest.raises(IndexError, match=r"cases\.py:\d+: index"):
        ring(table, indices)


def test_the_model_adds_in_the_order_of_the_devices():
    def moments(x):
        return x.sum(), x @ x

    x = np.random.default_rng(0).normal(size=1000).astype(np.float32)
    (ring,) = rings(moments, (x,), 5)
    assert ring(x) == ring.alone(x) and ring.received
    np.testing.assert_allclose(ring(x), moments(x), rtol=1e-5)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 60))])
def test_random_programs(seed):
    function = function_of(random_programs.program(random.Random(seed), 3))
    example, file = random_programs.arguments(0, 12, 10), function.__code__.co_filename
    translation = translated(function, *example)
    whole = model_of(translation, translation.routine)
    for ring in rings(function, example, 2 + seed % 3, reproducible=seed % 2 == 1):
        for at, sizes in enumerate([(19, 23), (0, 0), (1, 1), (4, 3), (8, 9)]):
            arguments = random_programs.arguments(at, *sizes)
            assert_same(outcome(ring, arguments, file), outcome(whole, arguments, file), f"sizes {sizes}")
