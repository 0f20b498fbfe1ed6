"""The reference against MetalWalls' own numbers, and against physics that needs no data."""

import math

import numpy as np
import pytest
from scipy.special import erf

from tailrace.apps.supercap.charges import read_charges
from tailrace.apps.supercap.metalwalls import read_system
from tailrace.designs.supercap.electrodes import HostSolver
from tailrace.designs.supercap.reference import GoldenOperator
from tailrace.golden import supercap
from tailrace.golden.supercap import Electrodes

pytestmark = pytest.mark.filterwarnings("ignore:.*(the label|drops a tail)")


def electrodes(positions, widths, box, periodic_axes, cutoff):
    tolerances = {"real_tolerance": 1e-14, "mode_tolerance": 1e-14}
    positions, widths = np.array(positions, float), np.array(widths, float)
    return Electrodes(positions, widths, box=box, periodic_axes=periodic_axes, cutoff=cutoff, **tolerances)


def relative_error(values, expected):
    return np.linalg.norm(values - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("periodic_axes", "box", "madelung"),
    [(3, (8, 8, 8), 1.747564594633182), (2, (8, 8, 40), 1.615542626712825)],
)
def test_alternating_lattice_gives_its_madelung_constant(periodic_axes, box, madelung):
    sites = np.array(list(np.ndindex(2, 2, periodic_axes - 1)))
    signs = (-1.0) ** sites.sum(axis=1)
    width = 3.0
    potential = electrodes(4 * sites, [width] * len(sites), box, periodic_axes, 3.9).product(signs)
    own = math.sqrt(2 / math.pi) * width
    np.testing.assert_allclose(potential, signs * (own - madelung / 4), rtol=1e-11)


def test_distant_sheets_differ_by_the_potential_of_a_capacitor():
    def across(gap):
        pair = electrodes([(1, 2, 0), (1, 2, gap)], [2, 2], (6, 7, 200), 2, 3.0)
        return pair.product(np.array([1.0, -1.0])) @ [1, -1]

    assert across(50) - across(40) == pytest.approx(4 * math.pi * 10 / 42, rel=1e-11)


@pytest.mark.parametrize("periodic_axes", [2, 3])
def test_unequal_widths_overlap_as_gaussians_do(periodic_axes):
    r, widths, box = 1.3, np.array([0.9, 1.7]), (20, 21, 22)
    positions = np.array([(0.2, 1, 1), (0.2 - r + 20, 1, 1)])
    pair = electrodes(positions, widths, box, periodic_axes, 9.5)
    points = electrodes(positions, [50, 50], box, periodic_axes, 9.5)
    second = np.array([0.0, 1.0])
    bare = points.product(second)[0]
    assert pair.product(second)[0] - bare == pytest.approx((erf(r * 0.9 * 1.7 / 3.7**0.5) - 1) / r, rel=1e-12)
    assert pair.potential(positions[1:], np.ones(1))[0] - bare == pytest.approx((erf(r * 0.9) - 1) / r)


def test_blocks_do_not_change_the_result(monkeypatch):
    rng = np.random.default_rng(0)
    positions, widths, charges = rng.uniform(-9, 9, (30, 3)), rng.uniform(0.8, 2, 30), rng.normal(size=30)
    positions[:12, 2] = 1.0

    def results():
        atoms = electrodes(positions, widths, (12, 13, 20), 2, 6.0)
        return [atoms.product(charges), atoms.potential(positions[:20] + 0.5, charges[:20])]

    whole = results()
    for name, size in {"_TILE": 7, "_LAYERS_AT_ONCE": 3, "_ATOMS_KEPT": 0}.items():
        monkeypatch.setattr(supercap, name, size)
    np.testing.assert_allclose(results(), whole, atol=1e-13)


def test_right_hand_side_is_that_of_metalwalls(data):
    folder = data / "supercapacitor" / "supercap-2496"
    system = read_system(folder)
    expected = read_charges(folder / "rhs.metalwalls.txt", system.atoms)
    right_hand_side = system.potentials - GoldenOperator(system).potential(system)
    assert relative_error(right_hand_side, expected) < 1e-12
    assert np.abs(right_hand_side - expected).max() < 1e-12


@pytest.mark.one_in(4)
@pytest.mark.parametrize(
    ("case", "source", "steps"),
    [
        ("mw-ion-2", "metalwalls", 1),
        ("mw-3d-2", "metalwalls", 1),
        ("mw-plate-32", "binary64", 3),
        ("mw-il-224", "binary64", 28),
        ("il-graphene-832-coarse", "binary64", 39),
        ("il-graphene-832", "binary64", 48),
        ("supercap-2496", "binary64", 81),
    ],
)
def test_charges_are_the_expected_ones(data, case, source, steps):
    folder = data / "supercapacitor" / case
    system = read_system(folder)
    solution = HostSolver(system, GoldenOperator(system), preconditioned=False).solve(system)
    expected = read_charges(folder / f"charges.{source}.out", system.atoms)
    assert relative_error(solution.charges, expected) < 1e-7
    # The plate's third residual is 1e-14, as is its tolerance, so the processor's rounding decides.
    assert solution.steps == pytest.approx(steps, rel=0.05) or (case, solution.steps) == ("mw-plate-32", 4)


@pytest.mark.slow
def test_expected_charges_of_the_production_size_give_its_potentials(data):
    folder = data / "supercapacitor" / "porous-42508"
    system = read_system(folder)
    potentials = GoldenOperator(system).product(read_charges(folder / "charges.binary64.out", system.atoms))
    error = relative_error(potentials - potentials.mean(), system.potentials)
    print(f"relative residual {error:.1e}")
    assert error < 1e-7
