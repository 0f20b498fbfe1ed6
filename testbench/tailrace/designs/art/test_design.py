from functools import cache

import numpy as np
import pytest

import tailrace as tr
from tailrace.designs.art import rays
from tailrace.designs.art.design import check
from tailrace.designs.art.field import radiation
from tailrace.designs.art.forecast import forecast
from tailrace.designs.art.medium import Medium
from tailrace.designs.art.resolution import directions_for
from tailrace.golden.art import mean_intensity
from tailrace.hw.hardware import ModelHost
from tailrace.sim.cable import Cable
from tailrace.sim.cluster import Cluster
from tailrace.sim.replay import Recording

slow = pytest.mark.slow


@cache
def design(**options):
    return tr.design("art", **options)


def random_medium(*shape):
    rng = np.random.default_rng(0)
    return 10 ** rng.uniform(-6, 3, shape) * (rng.random(shape) > 0.1), rng.random(shape)


def error(values, kappa, source, vectors, dx=1):
    expected = mean_intensity(kappa, source, dx, vectors)
    return np.abs(values - expected).max() / expected.max()


def test_the_papers_case_has_its_known_steps():
    assert rays.count_steps(rays.directions(8), (32, 32, 32)) == 46_624_768
    steps = rays.march(vectors := rays.directions(3), (5, 5, 5))
    assert 25 * len(steps.layer) == rays.count_steps(vectors, (5, 5, 5))


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 1, 4), (4, 5, 3, 2)])
def test_any_shape_follows_binary64(shape):
    kappa, source = random_medium(*shape)
    assert (
        error(design().model(kappa, source, dx=0.5, nside=2), kappa, source, rays.directions(2), 0.5) < 1e-6
    )


@pytest.mark.parametrize(
    ("opacity", "emission"), [(1e-9, 1), (1e-200, 1e150), (1e-3, 1e-250), (1e300, 1e300)]
)
def test_it_is_right_from_near_vacuum_to_opaque_in_any_units(opacity, emission):
    kappa, source = np.random.default_rng(1).random((2, 4, 3, 3)) * [[[[opacity]]], [[[emission]]]]
    kappa[0], source[0] = 0, 1e305
    assert error(design().model(kappa, source, nside=1), kappa, source, rays.directions(1)) < 1e-6


@pytest.mark.parametrize(
    ("bright", "wall"), [(1e16, 1e3), (1e16, 20), (1e12, 1e30), (1e60, 1e4), (1e300, 1e300), (1e-30, 50)]
)
def test_each_cell_is_right_on_both_sides_of_a_wall(bright, wall):
    kappa, source = np.full((7, 3, 3), 0.3), np.zeros((7, 3, 3))
    kappa[3], source[0, 1, 1], source[4:] = wall, bright, 1
    expected = mean_intensity(kappa, source, 1, rays.directions(2))
    is_lit = expected > 1e-20 * np.where(np.arange(7) < 4, bright, 1)[:, None, None]
    values = design().model(kappa, source, nside=2)
    np.testing.assert_allclose(values[is_lit], expected[is_lit], rtol=2e-5)
    assert is_lit[4:].all() and (values[~is_lit] <= 1.1 * expected[~is_lit]).all()


def test_a_deep_shadow_keeps_its_figures():
    kappa, source = np.full((9, 2, 2), 6.0), np.zeros((9, 2, 2))
    source[0] = 1
    expected = mean_intensity(kappa, source, 1, vectors := np.array([[1.0, 0, 0]]))
    assert 1e-24 < expected.min() < 1e-18
    values = radiation(ModelHost(design()), Medium.of(kappa, source), vectors).total
    np.testing.assert_allclose(values, expected, rtol=2e-5)


def test_by_default_one_glowing_cell_lights_all_others_by_the_inverse_square():
    kappa, source = np.full((12, 7, 7), 1e-4), np.zeros((12, 7, 7))
    source[1, 3, 3] = 1
    medium, distance = (
        Medium.of(kappa, source),
        np.linalg.norm(np.indices(kappa.shape).T - (1, 3, 3), axis=3).T,
    )
    intensity = radiation(None, medium, directions_for(medium, None)).total
    ratio = (intensity * 4 * np.pi * distance**2 / 1e-4)[distance > 7]
    assert ratio.min() > 0.4 and np.median(ratio) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("source", "nside"), [(0, 1), (1, 8), (np.eye(24), 42)])
def test_the_default_directions_follow_the_medium(source, nside):
    medium = Medium.of(np.ones((24, 24, 24)), source + np.zeros((24, 24, 24)))
    assert len(directions_for(medium, None)) == 12 * nside**2


def test_vacuum_is_dark():
    assert not design().model(np.zeros((3, 3, 3)), np.ones((3, 3, 3)), nside=1).any()


def test_rays_along_axes_and_through_edges_arrive():
    vectors = np.array(
        [[1, 0, 0], [-0.0, -1, 0], [0, 1, 1], [-1, -1, -1], [1, 1 - 0.5085, 1 - 0.4683], [1e-40, 0.4915, -1]]
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    kappa, source = random_medium(4, 5, 3)
    assert (
        error(radiation(ModelHost(design()), Medium.of(kappa, source), vectors).total, kappa, source, vectors)
        < 1e-6
    )


@pytest.mark.parametrize(
    "sizes",
    [
        {"block": 2, "lanes": 1},
        {"block": 4, "lanes": 4, "elements": (2, 1, 1)},
        {"block": 2, "elements": 1, "devices": (2, 2, 1)},
        {"devices": 8},
    ],
    ids=str,
)
def test_no_lanes_tiles_or_devices_change_a_bit(sizes):
    kappa, source = random_medium(7, 5, 6)
    assert np.array_equal(
        design(**sizes).model(kappa, source, nside=1), design().model(kappa, source, nside=1)
    )


@pytest.mark.parametrize(
    ("simulator", "options"),
    [
        ("icarus", {"format": "e8m7", "block": 2, "elements": 1}),
        pytest.param("verilator", {"block": 4, "lanes": 4, "elements": (2, 1, 2)}, marks=slow),
        pytest.param("verilator", {"preset": "paper"}, marks=slow),
        pytest.param("icarus", {"preset": "board"}, marks=slow),
    ],
)
def test_the_verilog_gives_the_models_bits_under_stalls(simulator, options):
    recording = Recording(design(**options))
    (result,) = check(recording)
    assert result.error <= result.bound
    recording.replay(simulator)


@pytest.mark.parametrize(
    ("options", "shape", "nside"),
    [
        ({"format": "e8m7", "block": 4, "elements": (1, 2, 1), "devices": (2, 1, 2)}, (9, 7, 6), 1),
        pytest.param({"block": 8, "lanes": 4, "devices": 8}, (35, 20, 31), 2, marks=slow),
    ],
)
def test_devices_give_the_models_bits_over_bad_cables_and_plan_knows_their_cycles(options, shape, nside):
    hardware, (kappa, source) = design(**options), random_medium(*shape)
    expected = hardware.model(kappa, source, nside=nside)
    with Cluster(hardware, cable=Cable(bit_error_rate=1e-5), stalls=0.3, long_run=False) as cluster:
        assert np.array_equal(hardware.compute(cluster, kappa, source, nside=nside), expected)
    assert cluster.traffic.rejected_frames
    with Cluster(hardware, long_run=False) as cluster:
        assert np.array_equal(hardware.compute(cluster, kappa, source, nside=nside), expected)
    assert forecast(hardware, shape, rays.directions(nside), Cable()) == pytest.approx(
        cluster.cycles, rel=0.3
    )


def test_point_sources_add_their_flux_over_four_pi():
    kappa, source = np.full((5, 4, 3), 0.1), np.ones((5, 4, 3))
    both = design().model(kappa, source, nside=1, positions=[0.5, 0.5, 0.5], luminosities=7)
    points = both - design().model(kappa, source, nside=1)
    assert points[3, 0, 0] == pytest.approx(7 * np.exp(-0.3) / (4 * np.pi * 3) ** 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "huge"}, "no preset 'huge'"),
        ({"engines": 2}, "no setting 'engines'"),
        ({"lanes": 3}, "lanes is a power of two"),
        ({"lanes": 32}, "lanes is a whole number from 1 to 16"),
        ({"format": "q8.24"}, "art takes a Float"),
        ({"devices": "2x2"}, "one for each of 3 axes, such as 2x1x1"),
        ({"devices": (5, 5, 5)}, "there can be 1 to 64 devices"),
    ],
)
def test_impossible_hardware_is_refused(options, message):
    with pytest.raises(tr.InputError, match=message):
        tr.design("art", **options)
