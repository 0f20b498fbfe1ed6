from functools import cache

import numpy as np
import pytest

import tailrace as tr
from tailrace.designs.art import rays
from tailrace.designs.art.design import check, example
from tailrace.designs.art.kernels import step
from tailrace.designs.art.medium import Medium
from tailrace.designs.art.program import diffuse_field
from tailrace.designs.art.resolution import nside_for
from tailrace.golden.art import mean_intensity
from tailrace.kit.rays import count_steps
from tailrace.running.designs import execute, predict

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
    assert count_steps(rays.directions(8), (32, 32, 32)) == 46_624_768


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


def test_a_dim_source_counts_beside_what_is_left_of_a_bright_one():
    kappa, source = np.full((9, 1, 1), 7.0), np.zeros((9, 1, 1))
    source[0], source[-1] = 1e22, 1
    expected = mean_intensity(kappa, source, 1, vectors := np.array([[1.0, 0, 0]]))
    assert 1.1 < expected[-1, 0, 0] / mean_intensity(kappa, source * (source > 1), 1, vectors)[-1, 0, 0] < 10
    np.testing.assert_allclose(design().model(kappa, source, directions=vectors), expected, rtol=2e-5)


@pytest.mark.slow
def test_sources_that_cannot_show_get_no_sweep():
    kappa, source = np.full((6, 4, 4), 0.1), np.exp(-12.0 * np.indices((6, 4, 4))[0] ** 2)
    (arguments,), _ = design().host.prepare(kappa, source, directions=[[1, 0, 0]], devices=1)
    _, is_swept = diffuse_field(tr.rays(step(tr.Float(8, 23), "xcvu9p", None), elements=8, lanes=2))(
        *arguments
    )
    assert len(is_swept) > 6 and is_swept.sum() == 1


def test_a_deep_shadow_keeps_its_figures():
    kappa, source = np.full((9, 2, 2), 6.0), np.zeros((9, 2, 2))
    source[0] = 1
    expected = mean_intensity(kappa, source, 1, vectors := np.array([[1.0, 0, 0]]))
    assert 1e-24 < expected.min() < 1e-18
    values = design().model(kappa, source, directions=vectors)
    np.testing.assert_allclose(values, expected, rtol=2e-5)


@pytest.mark.slow
def test_by_default_one_glowing_cell_lights_all_others_by_the_inverse_square():
    kappa, source = np.full((12, 7, 7), 1e-4), np.zeros((12, 7, 7))
    source[1, 3, 3] = 1
    medium, distance = (
        Medium.of(kappa, source),
        np.linalg.norm(np.indices(kappa.shape).T - (1, 3, 3), axis=3).T,
    )
    intensity = mean_intensity(kappa, source, 1, rays.directions(nside_for(medium, None)))
    ratio = (intensity * 4 * np.pi * distance**2 / 1e-4)[distance > 7]
    assert ratio.min() > 0.4 and np.median(ratio) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("source", "nside"), [(0, 1), (1, 8), (np.eye(24), 42)])
def test_the_default_directions_follow_the_medium(source, nside):
    medium = Medium.of(np.ones((24, 24, 24)), source + np.zeros((24, 24, 24)))
    assert nside_for(medium, None) == nside


def test_vacuum_is_dark():
    assert not design().model(np.zeros((3, 3, 3)), np.ones((3, 3, 3)), nside=1).any()


def test_rays_along_axes_and_through_edges_arrive():
    vectors = np.array(
        [[1, 0, 0], [-0.0, -1, 0], [0, 1, 1], [-1, -1, -1], [1, 1 - 0.5085, 1 - 0.4683], [1e-40, 0.4915, -1]]
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    kappa, source = random_medium(4, 5, 3)
    assert error(design().model(kappa, source, directions=vectors), kappa, source, vectors) < 1e-6


def test_no_lanes_copies_or_tiles_change_a_bit():
    (kappa, source), other = random_medium(7, 5, 6), design(block=4, lanes=4, elements=(1, 2, 1), copies=3)
    kappa[3], source[4:] = 30, 0  # which takes two sweeps
    assert np.array_equal(other.model(kappa, source, nside=1), design().model(kappa, source, nside=1))


@slow
@pytest.mark.parametrize(
    "options", [{"preset": "paper"}, {"preset": "board"}, {"format": "e11m40", "elements": 1}], ids=str
)
def test_the_verilog_gives_the_models_bits(options):
    program = design(**options)
    expected = program.model(**example(program))
    (result,) = check(program, expected)
    assert result.error <= result.bound
    assert np.array_equal(tr.simulate(program, **example(program)), expected)


@slow
def test_devices_agree_on_their_sweeps_and_plan_knows_their_cycles():
    program, (kappa, source) = (
        design(format="e8m11", block=8, elements=(1, 2, 1), devices=(2, 1, 2)),
        random_medium(16, 16, 30),
    )
    intensity, cost = execute(program, (kappa, source), {"nside": 2})
    assert np.array_equal(intensity, program.model(kappa, source, nside=2))
    assert predict(program, (kappa, 0 * source), {"nside": 2}).cycles == pytest.approx(cost.cycles, rel=0.1)
    kappa[12], source[13:] = 40, 0  # only some devices have cells behind this wall
    assert np.array_equal(tr.simulate(program, kappa, source, nside=1), program.model(kappa, source, nside=1))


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
        ({"devices": 2, "elements": 27}, "has 10 channels one way"),
        ({"copies": 9}, "copies is a whole number from 1 to 8"),
    ],
)
def test_impossible_hardware_is_refused(options, message):
    with pytest.raises(tr.InputError, match=message):
        tr.design("art", **options)
