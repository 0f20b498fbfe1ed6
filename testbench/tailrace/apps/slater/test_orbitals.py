import numpy as np
import pytest

from tailrace import InputError
from tailrace.apps.slater.orbitals import read_orbitals
from tailrace.designs.slater import hydrogen
from tailrace.designs.slater.problem import Problem
from tailrace.golden.slater import free_hydrogen, integrals

R, U = np.linspace(0, 30, 601), free_hydrogen(30, 601)
LOGARITHMIC = np.geomspace(1e-5, 30, 601)


@pytest.fixture
def read(tmp_path):
    def read(name, table, radius=None, has_mesh=None, **options):
        (np.save if name.endswith(".npy") else np.savetxt)(tmp_path / name, table, **options)
        return read_orbitals(tmp_path / name, radius, has_mesh).basis

    return read


@pytest.mark.parametrize(
    ("name", "table", "options"),
    [
        ("u.npy", U.T, {"radius": 30}),
        ("u.npy", U[:1].T, {"radius": 30}),
        ("u.npy", np.vstack([R, U]), {}),
        ("u.npy", free_hydrogen(15, 601), {}),
        ("u.txt", np.c_[R / 1.0001, U[0]], {"fmt": "%.4g"}),
        ("u.txt", np.vstack([R, U[0]]), {"radius": 30}),
        ("u.txt", np.c_[U.T, R], {}),
        ("u.txt", np.c_[U[0], R, U[1]], {"header": "1s r(bohr) 2s"}),
        ("u.csv", np.c_[:601, R, U.T], {"header": ",r,1s,2s,2p", "delimiter": ",", "comments": ""}),
        ("u.csv", np.c_[:601, U.T], {"header": ",0,1,2", "delimiter": ",", "comments": "", "radius": 30}),
    ],
)
def test_the_first_orbital_is_1s_however_it_was_saved(read, name, table, options):
    basis = read(name, table, **options)
    assert integrals(basis.orbitals, basis.radius, np.zeros((1, 5), int)) == pytest.approx(5 / 8, 3e-4)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (U, {}, "not normalised up to the default of 15, but would be up to 30; give --radius"),
        (np.c_[R, U.T], {"radius": 15}, "ends at 30, but --radius is 15"),
        (np.c_[LOGARITHMIC, 2 * LOGARITHMIC * np.exp(-LOGARITHMIC)], {}, "is not even from r = 0"),
        (np.c_[R**2 / 30, R**2 / 15 * np.exp(-(R**2) / 30)], {"radius": 30}, "is not even from r = 0"),
        (np.c_[R, 3 * U[0]], {"radius": 30}, "first function of .* looks like the mesh"),
        (np.c_[:601, U[0]], {"radius": 30}, "first function of .* looks like the mesh"),
        (LOGARITHMIC**2 * np.exp(-LOGARITHMIC), {"radius": 30}, "as on a logarithmic mesh"),
        (U[:, 2:], {"radius": 30}, "must be zero at r = 0"),
        (2 * np.exp(-R), {"radius": 30}, "give u = r R"),
        (np.vstack([0 * R, U]), {"radius": 30}, "may run either way"),
    ],
)
def test_a_second_reading_is_refused(read, table, options, message):
    with pytest.raises(InputError, match=message):
        read("u.txt", table, **options)


def test_the_user_may_say_whether_the_first_function_is_the_mesh(read):
    assert np.array_equal(read("u.npy", [R, 3 * U[0]], has_mesh=True).orbitals, 3 * U[:1])
    assert np.array_equal(read("u.npy", [R, U[0]], 30, has_mesh=False).orbitals, [R, U[0]])


def test_an_array_with_its_functions_in_columns_is_refused():
    with pytest.raises(InputError, match="its functions are columns; transpose it"):
        Problem.of(U.T, 30)


def test_an_orbital_that_only_rises_is_no_mesh(read):
    states = hydrogen.box_states(7, 15)[1]
    assert np.array_equal(read("u.npy", states).orbitals, states)
