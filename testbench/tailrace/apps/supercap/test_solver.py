import math
from dataclasses import replace

import numpy as np
import pytest

from tailrace.apps.supercap.metalwalls import read_system
from tailrace.cores.errors import InputError, TailraceError
from tailrace.designs.supercap.electrodes import HostSolver, solve_frames
from tailrace.designs.supercap.example import VOLT, example
from tailrace.designs.supercap.preconditioner import preconditioner_of
from tailrace.designs.supercap.reference import GoldenOperator
from tailrace.designs.supercap.solver import Problem, conjugate_gradient, peak

VACUUM = replace(example(), point_positions=np.empty((0, 3)), point_charges=np.empty(0))
CHARGED = replace(example(), point_charges=np.array([1.0, 1.0, -1.0, -0.25]), tolerance=1e-14)


def solve(system, operator):
    return HostSolver(system, operator).solve(system)


class Altered(GoldenOperator):
    """The reference, with each product counted and passed through `alter`."""

    def __init__(self, system, alter=lambda values: values):
        super().__init__(system)
        self.alter, self.products = alter, 0

    def product(self, charges):
        self.products += 1
        return self.alter(super().product(charges))


def noisy(system):
    """Errors of 1e-9 of the typical entry, independent of each other: those of a 32-bit significand."""
    rng = np.random.default_rng(0)
    return Altered(system, lambda values: values + rng.normal(0, 1e-9 * values.std(), len(values)))


@pytest.mark.parametrize(("neutrality", "total"), [("none", None), ("electrodes", 0), ("global", -0.75)])
def test_solution_is_that_of_elimination(neutrality, total):
    system = replace(CHARGED, neutrality=neutrality)
    operator = GoldenOperator(system)
    matrix = np.array([operator.product(unit) for unit in np.eye(system.atoms)])
    right = system.potentials - operator.potential(system)
    assert np.linalg.eigvalsh(matrix)[0] < 0
    if total is not None:
        ones = np.ones((system.atoms, 1))
        matrix, right = np.block([[matrix, ones], [ones.T, 0]]), np.append(right, total)
    expected = np.linalg.solve(matrix, right)[: system.atoms]
    np.testing.assert_allclose(solve(system, operator).charges, expected, rtol=0, atol=1e-12)


def assert_noise_costs_little(system):
    exact, rough = solve(system, GoldenOperator(system)), solve(system, noisy(system))
    assert rough.steps <= 1.5 * exact.steps
    assert np.linalg.norm(rough.charges - exact.charges) < 1e-6 * np.linalg.norm(exact.charges)


@pytest.mark.parametrize("neutrality", ["none", "electrodes", "global"])
def test_noisy_products(neutrality):
    assert_noise_costs_little(replace(CHARGED, neutrality=neutrality))


@pytest.mark.filterwarnings("ignore:.*the label")
@pytest.mark.parametrize("case", ["mw-ion-2", "mw-3d-2", "mw-il-224", "il-graphene-832-coarse"])
def test_noisy_products_of_real_cases(data, case):
    assert_noise_costs_little(read_system(data / "supercapacitor" / case))


@pytest.mark.filterwarnings("ignore:.*drops a tail")
def test_noise_breaks_a_symmetry_but_not_the_solve(data):
    """Symmetry lets binary64 finish in 3 steps. Noise lacks it, and reaches the other eigenvalues too."""
    system = read_system(data / "supercapacitor" / "mw-plate-32")
    exact, rough = solve(system, GoldenOperator(system)), solve(system, noisy(system))
    np.testing.assert_allclose(rough.charges, exact.charges, rtol=0, atol=1e-8)
    assert rough.steps < system.atoms / 2


@pytest.mark.filterwarnings("ignore:.*the label")
@pytest.mark.parametrize(
    ("case", "steps"), [("il-graphene-832", 14), pytest.param("supercap-2496", 35, marks=pytest.mark.slow)]
)
def test_the_preconditioner_saves_most_steps(data, case, steps):
    system = read_system(data / "supercapacitor" / case)
    assert solve(system, noisy(system)).steps <= steps


@pytest.mark.parametrize("neutrality", ["none", "global"])
def test_the_preconditioner_changes_only_the_steps(neutrality):
    """Two atoms all but coincide, and the widths differ."""
    positions = CHARGED.positions + np.random.default_rng(0).uniform(-1, 1, (72, 3))
    positions[1] = positions[0] + 0.05
    system = replace(CHARGED, neutrality=neutrality, positions=positions, widths=np.tile([1.1, 1.1, 2.0], 24))
    plain, quick = (
        HostSolver(system, GoldenOperator(system), preconditioned=each).solve(replace(system, step_limit=200))
        for each in (False, True)
    )
    np.testing.assert_allclose(quick.charges, plain.charges, rtol=0, atol=1e-9)
    assert quick.steps < plain.steps / 2


def test_a_direction_without_curvature_spoils_no_charge():
    """The second pivot of this matrix is 1e-6, and so would be the second direction's curvature."""
    matrix = np.diag([1, 1 + 1e-6, 3, 4, 3, 5]) + np.eye(6, k=1) + np.eye(6, k=-1)
    rng, zeros = np.random.default_rng(0), np.zeros(6)

    def multiply(charges, largest):
        image = matrix @ charges + 1e-9 * largest * rng.normal(size=6)
        return image, peak(image)

    problem = Problem(np.eye(6)[0], zeros, 0.0, zeros, 6, 1e-24, 50)
    charges, *_ = conjugate_gradient(multiply, problem, preconditioner_of(None, 6))
    np.testing.assert_allclose(charges, np.linalg.inv(matrix)[0], rtol=0, atol=1e-7)


def test_a_frame_starts_from_the_last_charges_while_the_electrodes_stay():
    first = replace(CHARGED, neutrality="global", tolerance=1e-9)
    nudged = replace(first, point_positions=first.point_positions + 1e-4)
    discharged = replace(nudged, point_charges=example().point_charges)
    moved = replace(nudged, positions=first.positions * [1, 1, 1.1])
    frames, made = [first, nudged, discharged, moved], []
    solutions = list(
        solve_frames(frames, lambda system: made.append(system) or HostSolver(system, GoldenOperator(system)))
    )
    alone = [solve(frame, GoldenOperator(frame)) for frame in frames]
    for warm, cold in zip(solutions, alone, strict=True):
        np.testing.assert_allclose(warm.charges, cold.charges, rtol=0, atol=1e-7)
    assert made == [first, moved]
    assert solutions[1].steps < 0.7 * alone[1].steps


def test_example_is_a_capacitor():
    """In vacuum C = S / 4πd, where the image planes lie within a bohr of the atoms. Ions add to it."""
    vacuum, filled = (s.electrode_totals(solve(s, GoldenOperator(s)).charges) for s in (VACUUM, example()))
    assert 10 < VACUUM.ewald.area * VOLT / (4 * math.pi * vacuum["positive"]) < 12
    assert filled["positive"] == pytest.approx(-filled["negative"])
    assert filled["positive"] > vacuum["positive"]


@pytest.mark.parametrize(("neutrality", "potential"), [("none", 0), ("electrodes", 0), ("global", 1234.567)])
def test_nothing_to_solve_takes_no_product(neutrality, potential):
    system = replace(VACUUM, neutrality=neutrality, potentials=np.full(72, potential), tolerance=1e-14)
    operator = Altered(system)
    solution = solve(system, operator)
    assert (solution.steps, operator.products, solution.charges.tolist()) == (0, 0, [0] * 72)


def test_each_step_is_one_product():
    system = replace(example(), neutrality="global", point_charges=np.array([0.1, 0.2, 0.4, -0.7]))
    solution = solve(system, operator := Altered(system))
    assert solution.steps == operator.products and solution.residual < system.tolerance


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_exact_sums_follow_any_scale(scale):
    scaled = replace(
        VACUUM, potentials=VACUUM.potentials * scale, tolerance=min(1e-10 * scale, 0.5), step_limit=99
    )
    ours, expected = (solve(each, GoldenOperator(each)).charges for each in (scaled, VACUUM))
    np.testing.assert_allclose(ours / scale, expected, rtol=1e-6)


def test_the_step_limit_may_be_reached_but_not_passed():
    operator = GoldenOperator(CHARGED)
    steps = solve(CHARGED, operator).steps
    assert solve(replace(CHARGED, step_limit=steps), operator).steps == steps
    with pytest.raises(TailraceError, match=f"did not converge in {steps - 1} steps") as failure:
        solve(replace(CHARGED, step_limit=steps - 1), operator)
    assert not isinstance(failure.value, InputError)


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "is nan at electrode atom 1"), (np.inf, "is inf"), (0.0, "broke down")]
)
def test_useless_products_fail(value, message):
    with pytest.raises(TailraceError, match=message):
        solve(CHARGED, Altered(CHARGED, lambda values: np.full_like(values, value)))


def test_a_system_checks_its_shapes():
    with pytest.raises(InputError, match=r"widths has the shape \(3,\), not \(72,\)"):
        replace(example(), widths=np.ones(3))
