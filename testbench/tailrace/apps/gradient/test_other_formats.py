import codecs

import meshio
import numpy as np
import pytest
from scipy.spatial import ConvexHull

from tailrace import InputError
from tailrace.apps.gradient.files import read_mesh

POINTS = np.c_[np.indices((7, 2)).reshape(2, -1).T, np.arange(14.0)]
TRIANGLES = np.arange(12)[:, np.newaxis] + np.arange(3)


def written(path, points=POINTS, cells=(("triangle", TRIANGLES),)):
    options = {"binary": False} if path.suffix in (".vtk", ".vtu", ".ply") else {}
    meshio.write(path, meshio.Mesh(points, list(cells)), **options)
    return path


@pytest.mark.parametrize("suffix", [".obj", ".off", ".vtk", ".vtu", ".ply", ".inp"])
def test_a_byte_order_mark_changes_nothing(tmp_path, suffix):
    path = written(tmp_path / f"m{suffix}")
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes())
    mesh = read_mesh(path)
    np.testing.assert_equal(
        (mesh.points, mesh.triangles, mesh.depth), (POINTS[:, :2], TRIANGLES, -POINTS[:, 2])
    )


@pytest.mark.parametrize("suffix", [".obj", ".off", ".inp"])
def test_a_cut_in_the_last_number_is_seen(tmp_path, suffix):
    path = written(tmp_path / f"m{suffix}")
    path.write_text(whole := path.read_text().rstrip())
    assert len(read_mesh(path).triangles) == 12
    path.write_text(whole[:-1])
    with pytest.raises(InputError, match="triangle 12 does not join its neighbours"):
        read_mesh(path)


@pytest.mark.parametrize(
    ("suffix", "kept"), [(".off", 4), (".ply", 20), (".dat", -30), (".bdf", 20), (".mdpa", -30), (".wkt", -9)]
)
def test_a_cut_that_meshio_would_wait_on_for_ever(tmp_path, suffix, kept):
    path = written(tmp_path / f"m{suffix}")
    assert len(read_mesh(path).triangles) == 12
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"truncated|has no triangles"):
        read_mesh(path)


def test_cells_that_meshio_would_skip_are_refused(tmp_path):
    path = written(tmp_path / "m.vtu")
    start, types = path.read_text().split('Name="types"')
    path.write_text(start + 'Name="types"' + types.replace("5", "6", 1))  # a strip of triangles
    with pytest.raises(InputError, match="cannot handle"):
        read_mesh(path)


def test_a_globe_in_three_dimensions_is_no_map_with_heights(tmp_path):
    points = np.random.default_rng(0).normal(size=(60, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    with pytest.raises(InputError, match="overlaps itself"):
        read_mesh(written(tmp_path / "m.vtu", points, [("triangle", ConvexHull(points).simplices)]))
