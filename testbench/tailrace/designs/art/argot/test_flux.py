import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailrace import InputError, TailraceError
from tailrace.designs.art.argot.flux import Sources, point_flux
from tailrace.golden import argot as golden

# Each rank traces in a thread, where it may make no MPI call, and can hold only some of its segments.
RANK = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from tailrace import InputError
from tailrace.designs.art.argot import flux
from tailrace.sim import mpi

ranks, given, progress = mpi.ranks(), np.load("given.npz"), []
kappa, sources = given["kappa"], flux.Sources(given["positions"], given["luminosities"])
flux.HELD_BYTES = 2**20
world, ranks._all = ranks._all, None
with ThreadPoolExecutor() as pool:
    job = pool.submit(flux.trace_share, kappa, 1.0, sources, ranks=ranks, on_progress=progress.append)
share, ranks._all = job.result(), world
assert 0 < progress[-1] < 1
np.save(f"{ranks.rank}.npy", share.merge())
assert progress[-1] == 1
try:
    flux.point_flux(kappa, 1.0, sources, theta=ranks.rank, ranks=ranks)
except InputError as error:
    print(error)
"""


def scene(shape, count, frequencies=2):
    random = np.random.default_rng(0)
    kappa = 10 ** random.uniform(-4, -0.5, (*shape, frequencies))
    return kappa, Sources(
        random.uniform(-1, np.add(shape, 1), (count, 3)), random.random((count, frequencies))
    )


def one(position):
    return Sources.of(position, 1, 1, "test")


def assert_direct_sum(kappa, dx, sources):
    expected = golden.point_flux(kappa, dx, sources.positions, sources.luminosities)
    np.testing.assert_allclose(point_flux(kappa, dx, sources), expected, rtol=1e-11)


@pytest.mark.parametrize("position", [(8, 6, 5), (8.5, 6.5, 5.5), (0, 0, 0), (3.21, 11.9, 0.77)])
def test_a_source_in_uniform_gas(position):
    flux = point_flux(np.full((16, 12, 10, 1), 0.3), 1.0, one(position))
    np.testing.assert_allclose(flux[..., 0], golden.uniform((16, 12, 10), 0.3, position), rtol=1e-11)


@pytest.mark.parametrize("opacity", [0, 2, 100])
def test_the_shadow_of_a_box(opacity):
    shape, position = (16, 12, 10), (2.5, 6, 4.3)
    kappa = np.full((*shape, 1), 0.05)
    kappa[6:9, 4:8, 3:7] = opacity
    shadow = np.exp(-(opacity - 0.05) * golden.chords(shape, position, (6, 4, 3), (9, 8, 7)))
    expected = golden.uniform(shape, 0.05, position) * shadow
    np.testing.assert_allclose(point_flux(kappa, 1.0, one(position))[..., 0], expected, rtol=1e-11)


@pytest.mark.parametrize("dx", [1.0, 0.37, 6.4e20])
def test_no_opening_angle_gives_the_direct_sum(dx):
    kappa, sources = scene((7, 10, 5), 12, frequencies=3)
    assert_direct_sum(kappa / dx, dx, Sources(sources.positions * dx, sources.luminosities))


# On faces, edges and centres, a rounding error beside them, and far outside.
ON_GRID = st.integers(-4, 14).map(lambda halves: halves / 2)
BESIDE = st.builds(np.nextafter, ON_GRID, st.sampled_from([-99.0, 99.0]))
AWKWARD = ON_GRID | BESIDE | st.sampled_from([-0.0, 1e-300, 0.1 + 0.2, 1e9, -1e12]) | st.floats(-9, 9)


@given(st.tuples(*[st.integers(1, 6)] * 3), st.lists(st.tuples(*[AWKWARD] * 3), min_size=1, max_size=8))
@pytest.mark.filterwarnings("error")
def test_awkward_rays(shape, positions):
    for position in positions:
        assert_direct_sum(scene(shape, 0, frequencies=1)[0], 1.0, one(position))


@pytest.mark.filterwarnings("error")
def test_an_opaque_cell_stops_the_rays_that_enter_it_and_no_others():
    kappa = np.zeros((7, 7, 7, 1))
    kappa[3, 3, 3] = 1e308
    for position in itertools.product((0, 1.5, 3, 4), repeat=3):
        clear = golden.chords((7, 7, 7), position, (3, 3, 3), (4, 4, 4)) == 0
        expected = clear * golden.uniform((7, 7, 7), 0, position) / 64
        np.testing.assert_allclose(point_flux(kappa, 8.0, one(np.multiply(position, 8)))[..., 0], expected)


def test_a_source_at_a_centre_gives_the_mean_over_the_cell():
    flux = [point_flux(np.zeros((1, 1, 1, 1)), 2.0, one((x, 1, 1))).item() for x in (1, 1.7, 1.8)]
    assert np.multiply(flux, 4 * np.pi) == pytest.approx([7.674124 / 4, 7.674124 / 4, 1 / 0.8**2])


def test_the_error_falls_with_the_opening_angle():
    kappa, sources = scene((10, 10, 10), 150)
    direct = point_flux(kappa, 1.0, sources, theta=0)
    wide, narrow = (np.abs(point_flux(kappa, 1.0, sources, theta=t) / direct - 1).mean() for t in (0.7, 0.3))
    assert 0 < narrow < wide / 3 < 0.01


@pytest.mark.parametrize("options", [{}, {"theta": 0.7}])
def test_sources_are_not_merged_into_an_opaque_cell(options):
    kappa = np.zeros((16, 16, 16, 1))
    kappa[2, 2, 2] = 100
    sources = Sources.of([[2.5, 1.5, 2.5], [2.5, 3.5, 2.5]], 1, 1, "test")
    expected = golden.point_flux(kappa, 1.0, sources.positions, sources.luminosities)
    assert expected[15, 15, 15] == pytest.approx(1.65e-4, rel=0.01)
    np.testing.assert_allclose(point_flux(kappa, 1.0, sources, **options), expected, rtol=1e-11)


def test_dark_sources_add_nothing():
    kappa, sources = scene((4, 5, 6), 3)
    more = Sources(np.vstack([sources.positions, [[-50, 0, 0]]]), np.vstack([sources.luminosities, [[0, 0]]]))
    np.testing.assert_array_equal(point_flux(kappa, 1.0, more), point_flux(kappa, 1.0, sources))
    np.testing.assert_array_equal(point_flux(kappa, 1.0, Sources.of([], [], 2, "test")), 0 * kappa)


def test_progress_rises_to_one():
    (kappa, sources), progress = scene((12, 12, 12), 60), []
    point_flux(kappa, 1.0, sources, on_progress=progress.append)
    assert len(progress) > 1
    assert (np.diff(progress) > 0).all()
    assert progress[-1] == 1


@pytest.mark.parametrize(
    ("dx", "position", "theta", "message"),
    [
        (1.0, 0, -0.1, "theta is -0.1"),
        (1.0, 0, np.nan, "theta is nan"),
        (1.0, 3e21, 0.7, "source 0, at .* in the units of dx"),
        (1e-200, 0, 0.7, "overflow"),
    ],
)
def test_what_cannot_be_computed_is_refused(dx, position, theta, message):
    with pytest.raises(InputError, match=message):
        point_flux(np.ones((2, 2, 2, 1)), dx, one([position] * 3), theta=theta)


def test_three_ranks_give_the_bits_of_one_process(tmp_path):
    kappa, sources = scene((13, 16, 11), 80)
    kappa[5:8] *= 1e4
    np.savez(tmp_path / "given.npz", kappa=kappa, **vars(sources))
    mpiexec = Path(sys.executable).with_name("mpiexec")
    environment = os.environ | {"MPIEXEC_TIMEOUT": "200", "PYTHONPATH": str(Path(__file__).parents[5])}
    line = [mpiexec, "-n", "3", sys.executable, "-c", RANK]
    job = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=250)
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("the ranks differ in") == 3
    alone = point_flux(kappa, 1.0, sources).tobytes()
    assert [np.load(tmp_path / f"{rank}.npy").tobytes() == alone for rank in range(3)] == [True] * 3


def test_a_gpu_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(TailraceError, match=r"install tailrace\[gpu\]"):
        point_flux(np.ones((2, 2, 2, 1)), 1.0, one((0, 0, 0)), gpu=True)


def test_a_gpu_gives_the_flux_of_the_cpu():
    if not pytest.importorskip("cupy").cuda.is_available():
        pytest.skip("no GPU")
    kappa, sources = scene((20, 13, 17), 200)
    sources.positions[:100] = np.round(2 * sources.positions[:100]) / 2
    kappa[8:10, 4:9] = 1e30
    expected = point_flux(kappa, 1.0, sources, theta=0.7)
    np.testing.assert_allclose(point_flux(kappa, 1.0, sources, theta=0.7, gpu=True), expected, rtol=1e-13)
