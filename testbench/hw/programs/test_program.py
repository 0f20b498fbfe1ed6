"""Programs in RTL."""

import numpy as np
import pytest

import tailrace as tr
from tailrace.sim.memory_mapped import Conditions
from testbench.hw.programs import samples
from testbench.hw.programs.test_loops import SIZES, results

MEMORIES = [Conditions(), Conditions(stalls=0.4, seed=1), Conditions(stalls=0.1, is_serial=True)]


@pytest.fixture(scope="module")
def solver():
    return tr.program(samples.conjugate_gradient, *samples.definite_system(12), 1e-4, budget={"luts": 20_000})


@pytest.mark.parametrize("n", [0, 1, 12, 37])
@pytest.mark.parametrize("conditions", MEMORIES)
def test_conjugate_gradient_solves_any_size_on_any_memory(solver, n, conditions):
    a, b = samples.definite_system(n)
    x = tr.simulate(solver, a, b, 1e-4, conditions=conditions)
    np.testing.assert_array_equal(x, solver.model(a, b, 1e-4), strict=True)
    np.testing.assert_allclose(x, np.linalg.solve(a, b), atol=2e-4)


def test_a_run_that_does_not_converge_is_ended_at_its_line(solver):
    turning = np.array([[1, 50], [-50, 1]], np.float32)
    with pytest.raises(tr.TailraceError, match=r"max_cycles=900.*samples\.py:\d+"):
        tr.simulate(solver, turning, np.ones(2, np.float32), 0.0, max_cycles=900)


def test_a_profile_accounts_for_the_run_line_by_line(solver):
    a, b = samples.definite_system(100)
    run = tr.profile(solver, a, b, 1e-4)
    hottest = max(run.lines, key=lambda line: line.cycles)
    assert hottest.source == "ap = a @ p"
    assert hottest.luts > 0 and hottest.dsps > 0
    assert 0.97 * run.cycles < sum(line.cycles for line in run.lines) <= run.cycles
    assert a.nbytes <= run.bytes_read < 2 * a.nbytes  # the matrix then stays on chip
    assert "ap = a @ p" in str(run)
    assert [line.variable for line in run.lines if line.source.startswith("while")] == [None]


@pytest.mark.slow
def test_a_scalar_loop_runs_at_the_pace_of_its_recurrence():
    given = samples.arguments(samples.tridiagonal, np.float32, n=2000)
    program = tr.program(samples.tridiagonal, *given)
    run = tr.profile(program, *given)
    np.testing.assert_array_equal(run.result, samples.tridiagonal(*given))
    steps = (lambda b, a, c, u: u / (b - a * c), lambda d, c, x: d - c * x)
    assert run.cycles < 1.5 * 2000 * sum(tr.compile(step, format="binary32").latency for step in steps)
    assert max(run.lines, key=lambda line: line.cycles).reason == "recurrence through c"


def test_a_loop_that_data_ends_loads_ahead_and_stops_soon():
    x = np.full(50_000, 2.0**-9, np.float32)
    run = tr.profile(tr.program(samples.first_passage, x, x.copy()), x, np.zeros_like(x))
    level, y = samples.first_passage(x, np.zeros_like(x))
    assert run.result[0] == level
    np.testing.assert_array_equal(run.result[1], y)
    assert run.cycles < 1.5 * 1024 * tr.compile(np.add, format="binary32").latency


@pytest.mark.slow
def test_gathered_rows_move_as_vectors_and_one_out_of_range_raises():
    def scores(table, rows, query):
        return table[rows] @ query

    rng = np.random.default_rng(0)
    table, rows = rng.integers(-9, 9, (30, 203), np.int16), rng.integers(-30, 30, 100, np.int32)
    program = tr.program(scores, table, rows, table[0].copy(), budget={"luts": 15_000})
    run = tr.profile(program, table, rows, table[0].copy())
    np.testing.assert_array_equal(run.result, scores(table, rows, table[0]), strict=True)
    assert run.cycles < table[rows].size / 4
    rows[70] = 1 << 20
    with pytest.raises(IndexError, match="table\\[rows\\]"):
        tr.simulate(program, table, rows, table[0].copy())


def test_a_failed_check_stops_a_pipeline_and_raises_with_its_line():
    def look_up(table, indices, last):
        total = table[indices].sum()
        return total + table[last]

    table, indices = np.arange(10, dtype=np.int32), np.arange(3000) % 10
    program = tr.program(look_up, table, indices, 3)
    assert tr.simulate(program, table, indices, -1) == look_up(table, indices, -1)
    with pytest.raises(IndexError, match=r"table\[last\]"):
        tr.simulate(program, table, indices, 10)
    indices[1234] = 2**40
    with pytest.raises(IndexError, match=r"table\[indices\]"):
        tr.simulate(program, table, indices, 10, conditions=MEMORIES[1])


@pytest.mark.slow
def test_fused_temporaries_never_reach_memory():
    def polynomial(x, y):
        t = x * y
        u = t + x
        return u * u - t

    x, y = samples.arguments(samples.axpy, np.float32, n=100_000)
    run = tr.profile(tr.program(polynomial, x, y, budget={"luts": 16_000}), x, y)
    np.testing.assert_array_equal(run.result, polynomial(x, y))
    assert run.cycles < len(x)
    assert run.bytes_read < 2.01 * x.nbytes and run.bytes_written < 1.01 * x.nbytes


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "part"), [(np.float32, "xcvu9p"), (np.float64, "ecp5-85k")])
@pytest.mark.parametrize("function", samples.SHAPES, ids=lambda function: function.__name__)
def test_rtl_gives_the_models_bits_at_any_size(function, dtype, part):
    program = tr.program(function, *samples.arguments(function, dtype, k=20, m=30, n=50), part=part)
    for at, (k, m, n) in enumerate(SIZES):
        ours, theirs = (samples.arguments(function, dtype, k=k, m=m, n=n) for _ in range(2))
        simulated = tr.simulate(program, *ours, conditions=MEMORIES[at % len(MEMORIES)])
        for x, y in zip(results(simulated), results(program.model(*theirs)), strict=True):
            np.testing.assert_array_equal(x, y, strict=True)


def test_cycles_are_predicted_before_any_run():
    def eliminate(a):
        for k in range(len(a) - 1):
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])

    program = tr.program(eliminate, np.zeros((60, 60), np.float32), budget={"luts": 16_000})
    for n in 5, 60:
        forecast = program.forecast(a := np.zeros((n, n), np.float32))
        assert not forecast.is_guess
        assert forecast.cycles == pytest.approx(tr.profile(program, a).cycles, rel=0.1)
        assert sum(forecast.line_operations.values()) >= 0.9 * 2 * sum(k * k for k in range(n))


def test_a_forecast_says_when_data_decides(solver):
    assert solver.forecast(*samples.definite_system(12), 1e-4).is_guess


def test_a_forecast_follows_a_count_through_the_branch_that_it_guessed():
    def warmed(x, y):
        count = 10
        for _ in range(3):
            if x[0] > 0:
                x[:count] += y[:count]
                count = len(x)
        return x

    x = np.ones(50_000, np.float32)
    program = tr.program(warmed, x, x.copy(), budget={"lanes": 1})
    assert program.forecast(x, x.copy()).cycles == pytest.approx(2 * len(x), rel=0.05)


def test_the_host_gives_each_device_a_share_of_its_own():
    def total(x):
        return x.sum()

    def prepare(x, *, devices):
        return [(part,) for part in np.array_split(x, devices)], None

    x = np.arange(100, 200, dtype=np.int32)
    shared = tr.program(total, x).with_host(prepare, lambda parts, _: list(parts), devices=3)
    assert shared.function(x) == [total(x)]
    assert shared.model(x) == tr.simulate(shared, x) == [total(part) for part in np.array_split(x, 3)]
    assert shared.host.usage.copied_bytes == 34 * 4
    with pytest.raises(tr.InputError, match="must take the keyword devices"):
        tr.program(total, x).with_host(lambda x: ((x,), None), devices=2)


def test_a_driver_runs_the_program_as_often_as_it_needs():
    def halve_until(call, x, limit=1.0):
        while x.max() > limit:
            x = call(x)
        return x

    halver = tr.program(lambda x: x / 2, np.ones(3)).with_driver(halve_until)
    assert (
        halver.model(np.array([8.0, 2]), limit=2).tolist()
        == halver.function(np.array([4.0, 1]), 2).tolist()
        == [2, 0.5]
    )
    assert halver.forecast(np.array([8.0])).cycles > 0
    with pytest.raises(tr.InputError, match="does not run the device"):
        halver.launch(np.ones(1))
    with pytest.raises(tr.InputError, match="the arguments are x, limit"):
        halver.model()
