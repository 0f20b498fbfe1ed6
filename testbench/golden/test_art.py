import numpy as np
import pytest

from tailrace.designs.art.rays import directions
from tailrace.golden.art import mean_intensity


@pytest.mark.parametrize("kappa", [0, 1e-9, 5e-4, 0.3, 1e3])
def test_a_ray_along_an_axis_has_the_exact_path_average(kappa):
    shape, tau = (1, 6, 1), kappa * 2
    values = mean_intensity(np.full(shape, kappa), np.full(shape, 3.0), 2, np.array([[-0.0, -1, 0]]))
    nodes, weights = np.polynomial.legendre.leggauss(20)
    depth = tau * (np.arange(6)[::-1, np.newaxis] + (nodes + 1) / 2)
    exact = -np.expm1(-depth) @ weights / 2 if tau < 10 else [1] * 5 + [1 - 1 / tau]
    assert values.ravel() == pytest.approx(3 * np.array(exact), rel=1e-11, abs=0)


@pytest.mark.slow
@pytest.mark.parametrize(("kappa", "central"), [(0.01, 0.112556), (0.1, 0.696452), (1, 0.999992)])
def test_the_sphere_has_its_known_centre(kappa, central):
    inside = np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0) < 12
    values = mean_intensity(kappa * inside, np.ones(inside.shape), 1, directions(8))
    assert values[16, 16, 16] == pytest.approx(central, abs=1e-6)
