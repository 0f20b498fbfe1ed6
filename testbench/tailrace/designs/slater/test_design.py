from functools import cache
from itertools import islice

import numpy as np
import pytest

import tailrace as tr
from tailrace.designs.slater import design as slater
from tailrace.designs.slater import host, hydrogen
from tailrace.designs.slater.coupling import random_tuples, symmetry_tuples
from tailrace.designs.slater.presets import configure
from tailrace.designs.slater.schedule import schedule
from tailrace.golden.slater import integrals
from tailrace.running.designs import execute, predict
from tailrace.sim.memory_mapped import Conditions
from testbench.tailrace.apps.slater.samples import RADIUS, orbitals, tuples

slow = pytest.mark.slow
ARCHITECTURES = ["f1", pytest.param("f2", marks=slow), pytest.param("fixed", marks=slow), "factored"]


@cache
def design(architecture, **options):
    return tr.design("slater", architecture=architecture, **options)


def assert_close(values, functions, rows, bound, radius=RADIUS):
    expected = integrals(functions, radius, rows)
    assert np.abs(values - expected).max() <= bound * np.abs(expected).max()


def hamiltonian(total, pieces):
    return np.vstack(list(islice(symmetry_tuples(hydrogen.ANGULAR, total), pieces)))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_random_integrals_have_nine_figures(architecture):
    rows = random_tuples(hydrogen.ANGULAR, 100, np.random.default_rng(1))
    values, expected = design(architecture).model(rows), integrals(hydrogen.box_orbitals(15), 15, rows)
    assert np.median(np.abs(values / expected - 1)) <= 1e-9
    assert np.abs(values - expected).max() <= 2e-11


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("points", [3, 5, 7, 15, 4001])
def test_any_odd_mesh_and_any_scale_follow_the_rule(architecture, points):
    functions = np.random.default_rng(points).normal(size=(6, points)) * [[1e-9], [1], [1], [1e7], [1], [0]]
    rows, peaks = tuples(20), np.abs(functions).max(axis=1)
    for radius in 1e-3, 400:
        errors = design(architecture).model(rows, orbitals=functions, radius=radius) - integrals(
            functions, radius, rows
        )
        assert np.all(np.abs(errors) <= 1e-8 * radius * (peaks + (peaks == 0))[rows[:, :4]].prod(axis=1))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_orbitals_at_their_peak_everywhere_overflow_nothing(architecture):
    functions = np.array([np.full(101, 0.99), np.resize([0.99, -0.99], 101), np.linspace(0, 1, 101) ** 9])
    rows = tuples(60, functions=3, orders=9)
    assert_close(design(architecture).model(rows, orbitals=functions, radius=RADIUS), functions, rows, 1e-7)


@slow
@pytest.mark.parametrize(
    ("format", "bound"), [("binary16", 4e-3), ("binary64", 1e-14), ("q1.17", 3e-3), ("q2.58", 1e-14)]
)
def test_the_error_follows_the_format(format, bound):
    rows = tuples(20, orders=2)
    assert_close(
        design("f1", format=format).model(rows, orbitals=orbitals(), radius=RADIUS), orbitals(), rows, bound
    )


def test_the_factored_model_has_the_bits_of_its_numpy():
    given = slater.example(hardware := design("factored"))
    assert np.array_equal(result := hardware.model(**given), hardware.function(**given))
    assert all(check.error <= check.bound for check in slater.check(hardware, result))


@slow
@pytest.mark.parametrize(
    ("architecture", "sizes"), [("factored", {"lanes": 20, "sweeps": 4}), ("fixed", {"engines": 2})]
)
def test_no_size_changes_a_bit(architecture, sizes):
    rows, functions = tuples(300, functions=20), orbitals(20)
    other = design(architecture, capacity=200, points=31, devices=3, **sizes)
    values = other.model(rows, orbitals=functions, radius=RADIUS)
    assert np.array_equal(values, design(architecture).model(rows, orbitals=functions, radius=RADIUS))


@pytest.mark.parametrize("columns", [1, 3, 8])
@pytest.mark.parametrize("points", [31, 20_001])
def test_each_tuple_finds_its_own_density_and_y_in_the_schedule(columns, points):
    rows = tuples(3000, functions=9)
    inner, outer, offsets, places = schedule(rows, columns, points, held=4)
    row, column = np.divmod(places, columns)
    assert np.array_equal(outer[row, :2], rows[:, [0, 2]])
    assert np.array_equal(inner[outer[row, 2] + offsets[row, column].astype(np.uint8)], rows[:, [1, 3, 4]])
    assert len(np.unique(inner, axis=0)) == len(inner)


def test_a_hamiltonians_distinct_integrals_fill_the_columns():
    rows = hamiltonian(0, 400)
    ((*_, inner, outer, _, _),), _ = host.prepare(configure("vu9p"), rows, devices=1)
    pairs = np.sort(rows[:, :4].reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    assert len(inner) == 210
    assert 8 * len(outer) < 1.1 * len(np.unique(pairs, axis=0)) < 0.7 * len(rows)


@pytest.mark.slow
def test_a_long_list_is_cut_into_runs_that_fit_a_boards_memory():
    rows, board = tuples(20_000, functions=160, orders=1), configure("board")
    parts = host.runs(board, rows, 1191)
    assert np.array_equal(np.sort(np.concatenate(parts)), np.arange(len(rows)))
    most = max(len(host.prepare(board, rows[own], devices=1)[0][0][2]) for own in parts)
    assert 1000 < most <= board.run_bytes / (8 * 1196) + 1


@slow
@pytest.mark.parametrize(("architecture", "options"), [("factored", {"preset": "board"}), ("f1", {})])
def test_the_verilog_gives_the_models_bits_in_the_predicted_cycles(architecture, options):
    hardware, rows = design(architecture, **options), tuples(300, functions=5, orders=1)
    given = {"orbitals": orbitals(5, points=201), "radius": RADIUS}
    values, cost = execute(hardware, (rows,), given)
    assert np.array_equal(values, hardware.model(rows, **given))
    assert cost.cycles == pytest.approx(predict(hardware, (rows,), given).cycles, rel=0.1)
    stalled = tr.simulate(hardware, rows[:40], **given, conditions=Conditions(stalls=0.4, seed=1))
    assert np.array_equal(stalled, values[:40])


@slow
def test_vu9p_is_predicted_to_take_under_a_cycle_for_each_of_a_hamiltonians_integrals():
    rows = hamiltonian(0, 2000)[:200_000]
    assert predict(tr.design("slater", preset="vu9p"), (rows,), {}).cycles < len(rows) == 200_000


def test_the_papers_architecture_takes_a_cycle_a_point():
    rows = random_tuples(hydrogen.ANGULAR, 2000, np.random.default_rng(0))
    assert 1191 < predict(design("f1"), (rows,), {}).cycles / len(rows) < 1260


@pytest.mark.parametrize(("format", "most"), [("binary32", 23), (None, 20)])
def test_a_lambda_that_would_overflow_is_refused(format, most):
    preset = configure(architecture="f1" if format else "factored", format=format)
    host.prepare(preset, [[0, 1, 2, 3, most]], orbitals=hydrogen.box_orbitals(15), devices=1)
    with pytest.raises(
        tr.InputError, match=rf"tuples\[0\]: in the tuple 0 1 2 3 {most + 1}, lambda overflows"
    ):
        host.prepare(preset, [[0, 1, 2, 3, most + 1]], orbitals=hydrogen.box_orbitals(15), devices=1)


def test_results_have_the_shape_of_the_tuples():
    for architecture in "f1", "factored":
        for shape in (), (0,), (2, 3):
            assert design(architecture).model(np.zeros((*shape, 5), int), orbitals=orbitals()).shape == shape


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "huge"}, "no preset 'huge'"),
        ({"architecture": "f3"}, "no architecture 'f3'"),
        ({"lanes": 8}, "f1 has no setting 'lanes'"),
        ({"engines": 0}, "engines is a whole number from 1 to 256"),
        ({"preset": "vu9p", "format": "binary32"}, "words of its own"),
        ({"architecture": "fixed", "format": "e8m31"}, "takes a Fixed format"),
        ({"format": "q4.4"}, "16 to 64 bits, not 8"),
    ],
)
def test_impossible_hardware_is_refused(options, message):
    with pytest.raises(tr.InputError, match=message):
        tr.design("slater", **options)
