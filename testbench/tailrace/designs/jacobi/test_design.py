"""The design against NumPy, bit for bit, and against the exact solutions."""

import tracemalloc

import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.errors import InputError
from tailrace.designs.jacobi.presets import configure
from tailrace.designs.jacobi.reference import reference
from tailrace.golden.jacobi import fixed_points, mode
from tailrace.sim.cluster import Cluster


def awkward(format, shape):
    """Fixed point gets its whole range. Floats get a half in which sums and means become subnormal."""
    grid = np.random.default_rng(0).uniform(-2, 1.99, shape)
    if isinstance(format, tr.Float):
        grid[: shape[0] // 2] *= 2.0 ** (4 - 2 ** (format.exponent_bits - 1))
    return grid


def assert_same_bits(result, expected):
    np.testing.assert_array_equal(result.view(np.uint64), expected.astype(np.float64).view(np.uint64))


@pytest.mark.parametrize("format", ["binary32", "e8m23", "q2.30", "binary16"])
def test_the_model_on_every_split(format):
    for devices in None, "1x2", "3x1", "5x5":
        design = tr.design("jacobi", format=format, devices=devices)
        grid = awkward(design.format, (18, 27))
        assert_same_bits(design.model(grid, steps=5), reference(grid, 5, design.format))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"preset": "paper"}, {"format": "e8m23"}, {"format": "q2.30", "lanes": 32, "chain": 3}]
)
def test_the_verilog_on_every_split(options):
    for devices in "1x1", "2x3", "5x5":
        design = tr.design("jacobi", devices=devices, **options)
        grid = awkward(design.format, (33, 171))
        with Cluster(design, cable=tr.Cable(bit_error_rate=1e-5), stalls=0.2, long_run=False) as cluster:
            assert_same_bits(design.compute(cluster, grid, steps=7), reference(grid, 7, design.format))
    assert cluster.traffic.rejected_frames


def test_fixed_points_and_decay():
    design, (grid, factor) = tr.design("jacobi", devices="2x2"), mode((12, 19), 2, 3)
    for steady in fixed_points(grid.shape).values():
        np.testing.assert_array_equal(design.model(steady, steps=9), steady)
    np.testing.assert_allclose(design.model(grid, steps=9), factor**9 * grid, atol=2e-7)


@pytest.mark.parametrize("format", ["binary32", "e8m23", "binary16", "binary64"])
def test_a_constant_stays_whatever_its_size(format):
    design = tr.design("jacobi", format=format)
    for value in (
        5e-324,
        1e-60,
        2e-38,
        1e-5,
        16383,
        16384,
        -1e38,
        np.nextafter(2.0**126, 0),
        np.finfo(float).max,
    ):
        result = design.model(np.full((4, 4), value), steps=2)
        np.testing.assert_allclose(result, value, rtol=2.0**-design.format.fraction_bits, atol=0)


def test_the_model_takes_a_few_times_the_grids_own_memory():
    design, grid = tr.design("jacobi"), np.ones((1000, 2100), np.float32)
    design.model(grid[:3])
    tracemalloc.start()
    design.model(grid, steps=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20 * grid.size


def test_a_sum_in_fixed_point_cannot_overflow():
    design = tr.design("jacobi", format="q2.30")
    for extreme in -2, 2 - 2.0**-30:
        assert (design.model(np.full((4, 4), extreme), steps=2) == extreme).all()


@pytest.mark.parametrize(
    ("typed", "mesh"), [("2x3", (2, 3)), (" 2 X 3 ", (2, 3)), ("2×3", (2, 3)), ([1, 4], (1, 4)), (6, (3, 2))]
)
def test_devices(typed, mesh):
    assert configure(devices=typed).devices == mesh


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "huge"}, "choose from small, paper, vu9p, board"),
        ({"format": "e2m5"}, "widen its exponent"),
        ({"depth": 3}, "it has lanes, chain, width, devices"),
        ({"devices": "2x2x2"}, "one for each of 2 axes"),
        ({"devices": "0x2"}, "from 1 to 64"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        tr.design("jacobi", **options)
