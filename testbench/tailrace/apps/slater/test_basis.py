import itertools

import numpy as np
import pytest

from tailrace.cores.errors import InputError
from tailrace.designs.slater import hydrogen
from tailrace.designs.slater.coupling import random_tuples, symmetry_tuples
from tailrace.designs.slater.problem import Problem
from tailrace.golden.slater import BOXED, integrals


@pytest.mark.parametrize(
    ("angular", "lowest", "highest"),
    [(0, -0.5, 7.97976810), (2, -0.06026197, 8.94031622), (7, 0.11490424, 11.27927379)],
)
def test_the_box_has_the_known_energies(angular, lowest, highest):
    energies, _ = hydrogen.box_states(angular, 15)
    assert energies[[0, -1]] == pytest.approx([lowest, highest], abs=1e-8)


def test_the_box_gives_the_reference_integrals():
    values = integrals(hydrogen.box_orbitals(15), 15, np.array(list(BOXED)))
    assert values == pytest.approx(list(BOXED.values()), abs=4.6e-8)


@pytest.mark.parametrize("radius", [30, 100, pytest.param(hydrogen.MOST_RADIUS, marks=pytest.mark.slow)])
def test_a_large_box_has_free_hydrogens_integrals(radius):
    states = hydrogen.box_states(0, radius)[1]
    assert integrals(states, radius, np.array([[0] * 5, [0, 1, 1, 0, 0]])) == pytest.approx(
        [5 / 8, 16 / 729], 3e-6
    )


def test_a_box_too_large_for_the_mesh_is_refused():
    with pytest.raises(InputError, match="radius of up to 300, not 2000"):
        Problem.built_in(2000)


def test_random_tuples_are_allowed():
    tuples = random_tuples(hydrogen.ANGULAR, 300, np.random.default_rng(0))
    for (l1, l2, l3, l4), order in zip(hydrogen.ANGULAR[tuples[:, :4]], tuples[:, 4], strict=True):
        assert order in range(abs(l1 - l3), l1 + l3 + 1, 2)
        assert order in range(abs(l2 - l4), l2 + l4 + 1, 2)


def test_a_symmetry_lists_direct_and_exchange_tuples_in_order():
    angular = np.array([0, 1, 0, 2, 1])
    configurations = [
        (a, b) for a, b in itertools.combinations_with_replacement(range(5), 2) if angular[a] == angular[b]
    ]
    expected = [
        [i1, i2, i3, i4, order]
        for (i1, i2), other in itertools.combinations_with_replacement(configurations, 2)
        for i3, i4 in (other, other[::-1])
        for order in range(abs(angular[i1] - angular[i3]), angular[i1] + angular[i3] + 1, 2)
    ]
    expected.sort(key=lambda row: (row[4], row[1], row[3], row[0], row[2]))
    assert np.vstack(list(symmetry_tuples(angular, 0))).tolist() == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("total", "count", "distinct"), [(0, 9_003_960, 41_160), (2, 41_726_650, 38_550), (4, 62_807_230, 35_730)]
)
def test_the_lists_have_the_known_lengths(total, count, distinct):
    pieces = [(len(x), (*sorted(x[0, 1:4:2]), x[0, 4])) for x in symmetry_tuples(hydrogen.ANGULAR, total)]
    assert (sum(length for length, _ in pieces), len({key for _, key in pieces})) == (count, distinct)
