import numpy as np
import pytest

from tailrace.golden.jacobi import FixedPoint, Floating, fixed_points, jacobi, mode


def test_the_slides_loop_gives_the_same_bits():
    grid = np.random.default_rng(0).normal(size=(6, 7)).astype(np.float32)
    src = grid
    for _ in range(3):
        dst = src.copy()
        for i in range(1, 5):
            for j in range(1, 6):
                dst[i, j] = (src[i + 1, j] + src[i - 1, j] + src[i, j - 1] + src[i, j + 1]) * np.float32(0.25)
        src = dst
    assert jacobi(grid, 3, Floating(np.float32)).tobytes() == src.tobytes()


def test_bands_meet_without_a_seam():
    u = np.random.default_rng(0).normal(size=(70, 1000))
    expected = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    np.testing.assert_array_equal(jacobi(u, 1, Floating())[1:-1, 1:-1], expected)


def test_fixed_points_stay():
    for grid in fixed_points((7, 9)).values():
        np.testing.assert_array_equal(jacobi(grid, 5, Floating()), grid)


def test_a_mode_decays_at_its_rate():
    grid, factor = mode((9, 14), 2, 3)
    np.testing.assert_allclose(jacobi(grid, 6, Floating()), factor**6 * grid, atol=1e-15)


@pytest.mark.parametrize(
    ("arithmetic", "above", "mean"),
    [
        (Floating(np.float32), -(2.0**-125), -(2.0**-127)),
        (Floating(np.float32, subnormals=False), -(2.0**-125), -0.0),
        (Floating(np.float32, subnormals=False), 2.0**-124, 2.0**-126),
        (Floating(np.float32, subnormals=False), 2.0**-124 * (1 - 2.0**-24), 0.0),
        (FixedPoint(0), 2, 0.0),
        (FixedPoint(0), 6, 2.0),
        (FixedPoint(0), -1, 0.0),
        (FixedPoint(0, np.floor), -1, -1.0),
    ],
)
def test_flushing_and_rounding(arithmetic, above, mean):
    grid = np.zeros((3, 3))
    grid[0, 1] = above
    assert repr(float(jacobi(grid, 1, arithmetic)[1, 1])) == repr(mean)
