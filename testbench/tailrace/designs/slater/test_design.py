from functools import cache
from itertools import islice

import numpy as np
import pytest

import tailrace as tr
from tailrace.apps.slater.plan import EstimatingHost
from tailrace.designs.slater import hydrogen
from tailrace.designs.slater.accelerator import Accelerator
from tailrace.designs.slater.coupling import random_tuples, symmetry_tuples
from tailrace.designs.slater.presets import ARCHITECTURES
from tailrace.designs.slater.problem import Problem
from tailrace.golden.slater import integrals
from tailrace.sim.host import DeviceHost
from testbench.hw.patterns.benches import under_cocotb
from testbench.tailrace.apps.slater.samples import RADIUS, TINY, orbitals, tuples

slow = pytest.mark.slow


@cache
def design(architecture, **options):
    return tr.design("slater", architecture=architecture, **options)


def assert_close(values, functions, rows, bound, radius=RADIUS):
    expected = integrals(functions, radius, rows)
    assert np.abs(values - expected).max() <= bound * np.abs(expected).max()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_random_integrals_have_eight_figures(architecture):
    rows = random_tuples(hydrogen.ANGULAR, 100, np.random.default_rng(1))
    values, expected = design(architecture).model(rows), integrals(hydrogen.box_orbitals(15), 15, rows)
    assert np.median(np.abs(values / expected - 1)) <= 1e-8
    assert np.abs(values - expected).max() <= 5e-9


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


@pytest.mark.parametrize(
    ("format", "bound"), [("binary16", 4e-3), ("binary64", 1e-14), ("q1.17", 3e-3), ("q2.58", 1e-14)]
)
def test_the_error_follows_the_format(format, bound):
    rows = tuples(20, orders=2)
    assert_close(
        design("f1", format=format).model(rows, orbitals=orbitals(), radius=RADIUS), orbitals(), rows, bound
    )


@pytest.mark.parametrize(
    ("architecture", "sizes"),
    [("factored", {"engines": 3, "lanes": 20, "sweeps": 4}), ("fixed", {"engines": 5})],
)
def test_no_size_changes_a_bit_even_if_the_orbitals_do_not_fit(architecture, sizes):
    rows, functions = tuples(300, functions=20), orbitals(20)
    roomy, cramped = design(architecture), design(architecture, capacity=200, points=31, **sizes)
    values = cramped.model(rows, orbitals=functions, radius=RADIUS)
    assert np.array_equal(values, roomy.model(rows, orbitals=functions, radius=RADIUS))
    assert_close(values, functions, rows, 1e-8)


@pytest.mark.parametrize(
    ("architecture", "simulator", "options"),
    [
        ("factored", "icarus", {"sweeps": 2}),
        ("f2", "icarus", {"format": "bfloat16"}),
        pytest.param("fixed", "icarus", {"engines": 2}, marks=slow),
        pytest.param("f1", "verilator", {"format": "binary64", "engines": 9}, marks=slow),
        pytest.param("factored", "verilator", {"lanes": 4, "part": "ecp5-85k"}, marks=slow),
        pytest.param("factored", "verilator", {"lanes": 16, "engines": 3, "sweeps": 4}, marks=slow),
    ],
)
def test_the_verilog_gives_the_models_bits_under_stalls(architecture, simulator, options):
    rows = tuples(40 if simulator == "verilator" else 8, functions=3, orders=2)
    hardware, functions = design(architecture, **TINY, **options), orbitals(points=21)
    values = under_cocotb(hardware, simulator, rows, orbitals=functions, radius=RADIUS)
    assert_close(values, functions, rows, 0.03 if architecture == "f2" else 1e-8)


@pytest.mark.parametrize(("architecture", "count"), [("factored", 150), ("fixed", 20)])
def test_plan_predicts_the_simulated_cycles(architecture, count):
    hardware, basis = design(architecture, **TINY, engines=2), Problem.of(orbitals(), RADIUS).basis
    rows, estimate = tuples(count, functions=3, orders=1), EstimatingHost(hardware, basis)
    Accelerator(hardware, basis, {0: estimate})(rows)
    with DeviceHost(hardware, "icarus") as host:
        assert_close(Accelerator(hardware, basis, {0: host})(rows), orbitals(), rows, 1e-8)
    assert estimate.cycles == pytest.approx(host.cycles, rel=0.02)


def predicted_cycles(hardware, rows):
    basis = Problem.built_in(15).basis
    accelerator = Accelerator(hardware, basis, {0: EstimatingHost(hardware, basis)})
    accelerator(rows)
    return accelerator.cycles


def test_sweeps_densities_and_equal_integrals_are_computed_once():
    hardware = design("factored", lanes=200, sweeps=3)

    def cycles(densities, inner):
        pairs = np.column_stack(np.tril_indices(30))[::-1][:densities]
        return predicted_cycles(hardware, np.array([(a, b, c, d, 0) for a, c in pairs for b, d in inner]))

    alone = cycles(400, [(0, 1)])
    assert alone - cycles(300, [(0, 1)]) == 100 * 6
    assert cycles(400, [(0, 1), (1, 0), (2, 2), (5, 3)]) == alone


def test_vu9p_takes_under_a_cycle_for_each_of_a_hamiltonians_integrals():
    rows = np.vstack(list(islice(symmetry_tuples(hydrogen.ANGULAR, 2), 400)))
    assert predicted_cycles(tr.design("slater", preset="vu9p"), rows) < len(rows)


def test_binary32_overflows_from_a_lambda_of_twenty():
    narrow, functions = design("f1", format="binary32"), hydrogen.box_orbitals(15)[140:]
    rows = np.array([[0, 1, 2, 3, 19]])
    assert_close(narrow.model(rows, orbitals=functions), functions, rows, 1e-4, radius=15)
    with pytest.raises(
        tr.InputError, match=r"tuples\[0\]: in the tuple 0 1 2 3 20, lambda overflows the format binary32"
    ):
        narrow.model([[0, 1, 2, 3, 20]], orbitals=functions)


def test_results_have_the_shape_of_the_tuples():
    for shape in (), (0,), (2, 3):
        assert design("fixed").model(np.zeros((*shape, 5), int), orbitals=orbitals()).shape == shape


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "huge"}, "no preset 'huge'"),
        ({"architecture": "f3"}, "no architecture 'f3'"),
        ({"lanes": 8}, "f1 has no setting 'lanes'"),
        ({"engines": 0}, "engines is a whole number from 1 to 256"),
        ({"preset": "vu9p", "lanes": 10}, "tiles of 4"),
        ({"preset": "vu9p", "format": "binary32"}, "words of its own"),
        ({"architecture": "fixed", "format": "e8m31"}, "takes a Fixed format"),
        ({"format": "q4.4"}, "16 to 64 bits, not 8"),
    ],
)
def test_impossible_hardware_is_refused(options, message):
    with pytest.raises(tr.InputError, match=message):
        tr.design("slater", **options)
