"""The design against NumPy, bit for bit, and against the exact solutions."""

import tracemalloc

import numpy as np
import pytest

import tailrace as tr
from tailrace.cores.errors import InputError
from tailrace.cores.formats import parse_format
from tailrace.designs.jacobi.presets import configure
from tailrace.designs.jacobi.reference import reference
from tailrace.golden.jacobi import fixed_points, mode
from tailrace.running.designs import predict, simulate
from tailrace.sim.memory_mapped import Conditions


def awkward(format, shape):
    """Fixed point gets its whole range. Floats get a half in which sums and means become subnormal."""
    grid = np.random.default_rng(0).uniform(-2, 1.99, shape)
    if isinstance(format, tr.Float):
        grid[: shape[0] // 2] *= 2.0 ** (4 - 2 ** (format.exponent_bits - 1))
    return grid


def assert_same_bits(result, expected):
    np.testing.assert_array_equal(result.view(np.uint64), expected.astype(np.float64).view(np.uint64))


@pytest.mark.parametrize("format", ["binary32", "e8m23", "q2.30", "binary16"])
def test_the_model(format):
    design, format = tr.design("jacobi", format=format), parse_format(format)
    grid = awkward(format, (18, 27))
    expected = reference(grid, 5, format)
    assert_same_bits(design.model(grid, steps=5), expected)
    assert np.array_equal(design.model(format.encode(grid), steps=5, raw=True), format.encode(expected))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "sizes"), [("binary32", {}), ("e8m23", {"dsps": 60}), ("q2.30", {"lanes": 32, "chain": 3})]
)
def test_the_verilog_on_every_split_while_the_host_copies(format, sizes):
    noise = {"cable": tr.Cable(bit_error_rate=1e-5), "conditions": Conditions(stalls=0.2)}
    grid = awkward(parse_format(format), (33, 171))
    for devices, steps in (2, 1), (2, 40), (6, 7), (25, 2):
        design = tr.design("jacobi", format=format, devices=devices, **sizes)
        result, _, _ = simulate(design, (grid,), {"steps": steps, **noise})
        assert_same_bits(result, reference(grid, steps, parse_format(format)))


@pytest.mark.slow
@pytest.mark.parametrize("devices", [1, 4])
def test_copying_takes_no_time_and_the_forecast_says_so(devices):
    design, grid = (
        tr.design("jacobi", devices=devices),
        np.random.default_rng(0).random((400, 300), np.float32),
    )
    result, cost, _ = simulate(design, (grid,), {"steps": 4})
    assert_same_bits(result, reference(grid, 4, parse_format("binary32")))
    assert cost.copy_cycles < 50 and cost.cycles < 1.15 * 4 * grid.size / (8 * devices)
    assert predict(design, (grid,), {"steps": 4}).cycles == pytest.approx(cost.cycles, rel=0.03)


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
        np.testing.assert_allclose(result, value, rtol=2.0 ** -parse_format(format).fraction_bits, atol=0)


def test_the_model_takes_a_few_times_the_grids_own_memory():
    design, grid = tr.design("jacobi"), np.ones((1000, 2100), np.float32)
    design.model(grid[:3])
    tracemalloc.start()
    design.model(grid, steps=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 30 * grid.size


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
        ({"depth": 3}, "it has lanes, chain, width, dsps, devices"),
        ({"devices": "2x2x2"}, "one for each of 2 axes"),
        ({"devices": "0x2"}, "from 1 to 64"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        tr.design("jacobi", **options)
