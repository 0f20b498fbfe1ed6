"""The coprocessor in RTL against the model, and the model against NumPy."""

import functools

import numpy as np
import pytest

import tailrace as tr
from tailrace.hw.programs.coprocessors.resident import coprocessor
from tailrace.hw.programs.loops import lower
from tailrace.sim.memory_mapped import Conditions
from testbench.hw.programs.coprocessors.resident import spelled
from testbench.hw.programs.judge import assert_same, outcome

STALLS = Conditions(stalls=0.4, seed=1)


@functools.cache
def program(function, dtype=np.float32, luts=45_000, n=200, **options):
    compiled = tr.program(function, *spelled.arguments(function, n, dtype), budget={"luts": luts}, **options)
    assert "resident" in [each.name for each in compiled.design.coprocessors]
    return compiled


def forced(function, dtype=np.float32):
    """With tiles of 4 × 4 and the least engine, whether or not that is fastest."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(coprocessor, "SIDES", (4,))
        patch.setattr(coprocessor.ResidentCoprocessor, "cycles", lambda *_: 0)
        patch.setattr(lower, "UNTAKEN_SHARE", 1e-9)
        return program(function, dtype, luts=120_000, n=100)


def results(call, arguments):
    found = outcome(call, arguments, spelled.__file__)
    return found if isinstance(found, str) else [x for x in found if x is not None]


def check(function, compiled, arguments):
    modelled, expected = results(compiled.model, arguments), results(function, arguments)
    for conditions in (Conditions(), STALLS):
        assert_same(
            results(functools.partial(tr.simulate, compiled, conditions=conditions), arguments), modelled
        )
    if function in spelled.EXACT or isinstance(expected, str):
        assert_same(modelled, expected)
    else:
        for x, y in zip(modelled, expected, strict=True):
            np.testing.assert_allclose(x, y, atol=2e-5 * np.abs(y).max(initial=0))


@pytest.mark.parametrize(
    "function",
    [spelled.lu, *(pytest.param(x, marks=pytest.mark.slow) for x in spelled.EXACT[1:] + spelled.SUMMING)],
)
def test_it_gives_the_models_bits_and_numpys_results(function):
    compiled = program(function) if function is spelled.lu else forced(function)
    for n in (1, 2, 7, 41):
        check(function, compiled, spelled.arguments(function, n))


def test_special_values_and_shapes_are_numpys():
    (a,) = spelled.arguments(spelled.lu, 19)
    special = a * np.float32(1e-38)
    special[3, 7], special[11, 2], special[15:, 4] = np.inf, np.nan, -0.0
    for matrix in (special, a[:0, :0], a[:6].copy()):
        check(spelled.lu, program(spelled.lu), [matrix])
    with pytest.raises(IndexError):
        tr.simulate(program(spelled.lu), a[:, :6].copy())


def test_a_matrix_that_outgrows_the_memory_goes_to_the_engine():
    compiled = program(spelled.lu)
    (resident,) = compiled.design.coprocessors
    wide = np.random.default_rng(0).standard_normal((3, resident.plan.length + 5), np.float32)
    check(spelled.lu, compiled, [wide])


def test_the_cycles_are_as_forecast_and_count_for_the_line_that_takes_them():
    compiled, arguments = program(spelled.lu), spelled.arguments(spelled.lu, 90)
    forecast, run = compiled.forecast(*arguments), tr.profile(compiled, *arguments)
    assert not forecast.is_guess and forecast.cycles == pytest.approx(run.cycles, rel=0.1)
    assert "np.outer" in max(run.lines, key=lambda line: line.cycles).source


@pytest.mark.slow
def test_the_model_allows_as_many_cycles_as_the_grid_takes():
    compiled, arguments = program(spelled.lu, luts=400_000), spelled.arguments(spelled.lu, 400)
    expected = results(spelled.lu, arguments)
    cycles = compiled.forecast(*arguments).cycles
    assert_same(results(functools.partial(compiled.model, max_cycles=cycles), arguments), expected)


@pytest.mark.slow
def test_no_unknown_bit_reaches_a_result():
    arguments, compiled = spelled.arguments(spelled.lu, 5), program(spelled.lu)
    found = results(functools.partial(tr.simulate, compiled, simulator="icarus"), arguments)
    assert_same(found, results(spelled.lu, arguments))


def test_sums_that_are_to_be_reproducible_stay_with_the_engine():
    arguments = spelled.arguments(spelled.doolittle, 200)
    compiled = tr.program(spelled.doolittle, *arguments, budget={"luts": 30_000}, reproducible=True)
    assert not compiled.design.coprocessors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "dtype"), [(spelled.floyd_warshall, np.int16), (spelled.lu_with_pivots, np.float64)]
)
def test_other_elements(function, dtype):
    check(function, forced(function, dtype), spelled.arguments(function, 37, dtype))
