import numpy as np
import pytest

from tailrace.golden.slater import FREE, cumulative_simpson, free_hydrogen, integrals


def test_the_running_integral_of_a_parabola_is_exact_at_every_point():
    x = np.linspace(0, 2, 9)
    assert cumulative_simpson(3 * x**2 - x + 1, 0.25) == pytest.approx(x**3 - x**2 / 2 + x, abs=1e-14)


def test_a_fine_mesh_gives_hydrogens_fractions():
    exact = FREE | {(0, 1, 0, 1, 0): 17 / 81, (1, 2, 2, 1, 1): 45 / 512, (2, 2, 2, 2, 2): 45 / 512}
    values = integrals(free_hydrogen(90, 24001), 90, np.array(list(exact)))
    assert values == pytest.approx(list(exact.values()), rel=2e-9)
