"""Random programs agree with NumPy before and after the passes and in RTL, at any size."""

import functools
import random

import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

import tailrace as tr
from tailrace.hw.programs.passes import Limits, optimize
from tailrace.sim.memory_mapped import Conditions
from testbench.hw.programs.judge import assert_same, function_of, model_of, outcome, translated
from testbench.hw.programs.promises import strained
from testbench.hw.programs.random_programs import arguments, program

EXAMPLE = arguments(0, 6, 5)
SIZES = [(5, 4), (0, 0), (1, 1), (2, 3), (3, 0), (1, 5), (19, 23)]
SOURCES = st.builds(program, st.randoms(use_true_random=False), st.just(3))
LIMITS = st.sampled_from([Limits(), Limits(loads=4, stores=2, operations=6)])


def assert_like_numpy(actual, expected):
    """The host refuses lengths that differ before the run, so ahead of any other exception."""
    if not (isinstance(expected, str) and isinstance(actual, str) and actual.startswith("refusal")):
        assert_same(actual, expected)


def check_models(source, limits):
    note(source)
    function = function_of(source)
    translation, file = translated(function, *EXAMPLE), function.__code__.co_filename
    before = model_of(translation, translation.routine)
    after = model_of(translation, strained(optimize(translation.routine, limits)))
    for seed, sizes in enumerate(SIZES):
        regular, ragged = arguments(seed, *sizes), arguments(seed, *sizes, ragged=True)
        expected = outcome(before, regular, file)
        assert_like_numpy(expected, outcome(function, regular, file))
        assert_same(outcome(after, regular, file), expected)
        assert_same(outcome(after, ragged, file), outcome(before, ragged, file))


@settings(max_examples=10, suppress_health_check=list(HealthCheck))
@given(SOURCES, LIMITS)
def test_models(source, limits):
    check_models(source, limits)


@pytest.mark.slow
@settings(max_examples=500, suppress_health_check=list(HealthCheck))
@given(SOURCES, LIMITS)
def test_many_models(source, limits):
    check_models(source, limits)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 40))])
def test_rtl_under_stalls(seed):
    function = function_of(program(random.Random(seed), 2))
    hardware, file = tr.program(function, *EXAMPLE), function.__code__.co_filename
    for at, sizes in enumerate(SIZES):
        conditions = Conditions(stalls=[0.5, 0, 0.2][at % 3], seed=seed, is_serial=at % 2 == 0)
        simulate = functools.partial(tr.simulate, hardware, conditions=conditions)
        inputs = arguments(at, *sizes)
        assert_like_numpy(outcome(simulate, inputs, file), outcome(function, inputs, file))
