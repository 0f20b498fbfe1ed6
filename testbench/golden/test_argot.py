import numpy as np
import pytest

from tailrace.golden import argot

KILOPARSEC, MEGAYEAR = 3.0857e21, 3.15576e13


def test_a_row_of_cells_adds_its_depths():
    kappa = np.array([1.0, 2.0, 4.0]).reshape(3, 1, 1, 1)
    flux = argot.point_flux(kappa, 0.5, np.array([[-1, 0.25, 0.25]]), np.array([[3.0]]))
    depths, distances = np.array([0.25, 1.0, 2.5]), np.array([1.25, 1.75, 2.25])
    np.testing.assert_allclose(flux.ravel(), 3 * np.exp(-depths) / (4 * np.pi * distances**2), rtol=1e-14)


def test_the_direct_sum_gives_the_shadow_of_a_box():
    shape, source, kappa = (9, 7, 8), (1.2, 3.0, 2.5), np.full((9, 7, 8, 1), 0.1)
    kappa[3:5, 2:5, 1:4] = 2
    chords = argot.chords(shape, source, (3, 2, 1), (5, 5, 4))
    assert chords[8, 3, 2] == pytest.approx(2 * np.hypot(7.3, 0.5) / 7.3)
    flux = argot.point_flux(kappa, 1.0, np.array([source]), np.ones((1, 1)))[..., 0]
    np.testing.assert_allclose(flux, argot.uniform(shape, 0.1, source) * np.exp(-1.9 * chords), rtol=1e-13)


@pytest.mark.parametrize(("age", "radius"), [(10, 2.309), (100, 4.441), (500, 5.363), (np.inf, 5.393)])
def test_the_front_of_the_first_test_of_iliev(age, radius):
    front = argot.stromgren_front(age * MEGAYEAR, 5e48, 1e-3, 2.59e-13)
    assert front / KILOPARSEC == pytest.approx(radius, abs=1e-3)
