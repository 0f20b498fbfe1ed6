from functools import cache

import numpy as np
import pytest

import tailrace as tr
from tailrace.apps.gradient.files import read_mesh
from tailrace.designs.gradient import design as module
from tailrace.designs.gradient.geometry import EARTH_RADIUS
from tailrace.designs.gradient.mesh import example
from tailrace.designs.gradient.ordering import Order, hilbert
from tailrace.golden.gradient import gradient
from tailrace.hw.programs.loops.gathers import MISS_SHARE, miss_rate

slow = pytest.mark.slow
# Its window is small enough for the example to miss it often.
TINY = {"preset": "board", "format": "bfloat16", "window": 64, "memory": 2048}
MESH = example()
SQUARE = [[0, 0], [1, 0], [0, 1], [1, 1]]


@cache
def design(**options):
    return tr.design("gradient", **options)


def test_a_plane_has_its_slope_in_either_orientation_and_a_constant_none():
    triangles = np.r_[MESH.triangles, MESH.triangles[:, ::-1]]
    slopes = design(format="binary64").model(MESH.points, triangles, 5 + MESH.points @ (2, -3))
    assert np.abs(slopes - (2, -3)).max() < 1e-9
    assert not design().model(MESH.points, triangles, np.full(len(MESH.points), 0.1)).any()


@pytest.mark.parametrize("order", ["hilbert", "RCM", "file"])
@pytest.mark.parametrize(
    "options", [{"window": 64, "preset": "vu9p"}, {"window": 128, "elements": 16, "devices": 3, "chunk": 2}]
)
def test_no_bit_depends_on_the_order_the_window_or_the_elements(order, options):
    assert np.array_equal(design(**options).model(order=order), design().model())


def test_a_dry_corner_gives_zero():
    slopes = design().model(SQUARE, [[0, 1, 2], [1, 3, 2]], [0, 1, 2, 3], wet=[True, True, True, False])
    assert slopes.tolist() == [[1, 2], [0, 0]]


@pytest.mark.parametrize("longitudes", [(179.5, -179.5), (359.5, 0.5)])
def test_a_triangle_may_cross_the_date_line(longitudes):
    points = np.array([[longitudes[0], 59.9], [longitudes[1], 60], [longitudes[0], 60.1]])
    slope = design().model(points, [[0, 1, 2]], [-0.1, 1, 0.1], spherical=True)[0]
    assert slope * np.radians(EARTH_RADIUS) == pytest.approx([2, 1], rel=0.02)


@pytest.mark.parametrize(
    "engine", [gradient, lambda *args, **kwargs: design().model(*args, **kwargs)], ids=["golden", "model"]
)
@pytest.mark.parametrize("latitudes", [(88, 89, 88.5), (-89, -88, -88.5)])
def test_a_triangle_may_hold_a_pole(engine, latitudes):
    points = np.c_[[10.0, 130, 250], latitudes]
    field = EARTH_RADIUS * np.cos(np.radians(points[:, 1])) * np.cos(np.radians(points[:, 0]))
    assert np.linalg.norm(engine(points, np.array([[0, 1, 2]]), field, spherical=True)) == pytest.approx(
        1, 1e-3
    )


def test_a_mesh_that_wraps_around_a_globe_must_say_so():
    points, triangles = [[60, 0], [120, 0], [120, 50], [-170, 20]], [[0, 1, 2], [1, 3, 2]]
    with pytest.raises(tr.InputError, match=r"triangle 1 .* give --spherical, or --planar"):
        design().model(points, triangles, [0, 1, 1, 2])
    assert design().model(points, triangles, np.array(points)[:, 1], spherical=False)[1] == pytest.approx(
        [0, 1], abs=1e-6
    )
    plate = [[0, 0], [300, 0], [0, 50], [300, 50]]
    assert design().model(plate, [[0, 1, 2], [1, 3, 2]], [0, 0, 50, 50])[1] == pytest.approx([0, 1])


@pytest.mark.parametrize("format", ["binary32", "e5m23"])
@pytest.mark.parametrize(
    ("offset", "scale", "length"),
    [(101325, 1e-4, 1), (-1e9, 1, 1), (0, 1e-60, 1), (0, 1e60, 1), (0, 1, 1e-50), (1, 1e-9, 1e50)],
)
def test_neither_offset_nor_scale_costs_digits(format, offset, scale, length):
    field = offset + scale * MESH.points @ (2, -3)
    slopes = design(format=format).model(MESH.points * length, MESH.triangles, field)
    assert np.median(np.abs(slopes * length / scale - (2, -3))) < 1e-5


@pytest.mark.parametrize(("offset", "scale"), [(101325, 1e-5), (-1e12, 1e-3), (0, 1e-200)])
def test_each_half_of_a_mesh_may_have_its_own_offset_or_scale(offset, scale):
    x, y = MESH.points.T
    field = np.where(x > 5000, offset + scale * (x + y), x - y)
    slopes, expected = (engine(MESH.points, MESH.triangles, field) for engine in (design().model, gradient))
    errors = np.abs(slopes - expected).max(axis=1) / np.abs(expected).max(axis=1)
    assert np.quantile(errors, 0.75) < 2e-4 and errors.max() < 0.02


def test_a_dry_nodes_fill_value_does_no_harm():
    field = [1e5, 1e5 + 1e-3, 1e5 + 2e-3, -1e300]
    slopes = design().model(SQUARE, [[0, 1, 2], [1, 3, 2]], field, wet=[True, True, True, False])
    assert slopes.ravel() == pytest.approx([1e-3, 2e-3, 0, 0])


def test_the_hilbert_curve_steps_from_neighbour_to_neighbour():
    points = np.indices((16, 16)).reshape(2, -1).T.astype(float)
    assert sorted(distance := hilbert(points, 4)) == list(range(256))
    assert (np.abs(np.diff(points[np.argsort(distance)], axis=0)).sum(axis=1) == 1).all()


@pytest.mark.parametrize(
    ("name", "spherical"),
    [
        ("bahamas", False),
        ("fesom_pi", True),
        ("thetis_tohoku/japan_sea.msh", False),
        ("tsunawi_okushiri", False),
    ],
)
def test_real_meshes_in_the_model(data, name, spherical):
    mesh, hardware = read_mesh(data / "meshes" / name), design()
    field = np.random.default_rng(0).random(len(mesh.points))
    expected = gradient(mesh.points, mesh.triangles, field, spherical=spherical)
    error = hardware.model(mesh.points, mesh.triangles, field, spherical=spherical) - expected
    assert np.abs(error).max() < 1e-6 * np.abs(expected).max()
    hilberts, bands = (
        miss_rate(x.arrange(mesh)[2], 4, hardware.design.memory) for x in (Order.HILBERT, Order.RCM)
    )
    assert hilberts < MISS_SHARE
    assert bands * mesh.triangles.size == pytest.approx(len(mesh.points) / 16, abs=1)  # each sector once


@pytest.mark.parametrize("format", ["bfloat16", "binary32", "e8m31"])
def test_its_check_passes_and_can_fail(format):
    own = design(format=format)
    result = own.model(**module.example(own))
    (right,), (wrong,) = (module.check(own, each) for each in (result, result[::-1]))
    assert right.error < right.bound < wrong.error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "latency", "order"),
    [
        ({}, "remote", "hilbert"),
        pytest.param({}, "none", "file", marks=slow),
        pytest.param({"devices": 2}, "local", "rcm", marks=slow),
        pytest.param({"format": "e8m31", "in_place": True, "mhz": 50}, "none", "file", marks=slow),
    ],
)
def test_no_bit_depends_on_the_latency_the_memory_or_the_devices(options, latency, order):
    slopes = tr.simulate(design(**TINY | options), order=order, latency=latency)
    assert np.array_equal(slopes, design(format=(TINY | options)["format"]).model())


def test_devices_may_outnumber_the_triangles():
    assert design(devices=3).model(SQUARE, [[0, 1, 2]], [0, 1, 2, 3]).tolist() == [[1, 2]]


@slow
@pytest.mark.parametrize("latency", ["none", "remote"])
def test_plan_knows_the_cycles(latency):
    mesh = example(50_000)
    inputs = mesh.points, mesh.triangles, mesh.depth
    measured = tr.profile(design(), *inputs, latency=latency).cycles
    assert design().forecast(*inputs, latency=latency).cycles == pytest.approx(measured, 0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lanes": 2}, "it has elements, .* in_place"),
        ({"window": 100}, "power of two"),
        ({"format": "q8.8"}, "a Float"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(tr.InputError, match=message):
        tr.design("gradient", **options)


@pytest.mark.parametrize(
    ("points", "triangles", "field", "message"),
    [
        (SQUARE, [[0, 1, 2], [1, 1, 3]], [0] * 4, "triangle 1 is degenerate"),
        ([[0, 0], [0.1, 0.3], [0.3, 0.9]], [[0, 1, 2]], [0] * 3, "triangle 0 is degenerate"),
        (SQUARE, [[0, 1, 4]], [0] * 4, "triangle 0 has the node 4, but they are 0 to 3"),
        (SQUARE, [[0, 1, 2]], [0] * 3, "a real number for each of the 4 nodes"),
        (SQUARE, [[0, 1, 2]], None, "a real number for each of the 4 nodes"),
        (SQUARE, [[0, 1, 2]], [0, np.nan, 0, 0], "value 1 of the field is nan"),
        (SQUARE, [[0, 1, 2]], [-1e308, 1e308, 0, 0], "triangle 0 has a gradient that overflows"),
        (SQUARE, [[0, 1, 2, 3]], [0] * 4, "rows of 3 numbers"),
    ],
)
def test_bad_input(points, triangles, field, message):
    with pytest.raises(tr.InputError, match=message):
        design().model(points, triangles, field)
