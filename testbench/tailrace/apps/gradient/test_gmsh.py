import meshio
import numpy as np
import pytest

from tailrace import InputError
from tailrace.apps.gradient.files import read_mesh
from tailrace.designs.gradient.mesh import example

DATA = '$NodeData\n1\n"eta"\n1\n0.0\n3\n0\n1\n4\n1 10\n-1 99\n2 13\n3 8\n$EndNodeData\n'
# The data has a node that was not saved.
# Nodes 3, 1 and 2, a line and a triangle. In 4.1, a node is parametric and an entity has no physical group.
MESHES = {
    "2.2": "$Nodes\n3\n3 0 1 0\n1 0 0 0\n2 1 0 0\n$EndNodes\n"
    "$Elements\n2\n1 1 2 0 0 1 2\n2 2 3 0 0 0 1 2 3\n$EndElements\n",
    "4": "$Nodes\n2 3\n7 0 0 1\n3 0 1 0\n1 2 0 2\n1 0 0 0\n2 1 0 0\n$EndNodes\n"
    "$Elements\n2 2\n1 1 1 1\n1 1 2\n1 2 2 1\n2 1 2 3\n$EndElements\n",
    "4.1": "$Entities\n0 1 1 0\n1 0 0 0 1 0 0 0 0\n1 0 0 0 1 1 0 1 5 0\n$EndEntities\n"
    "$Nodes\n2 3 1 3\n1 1 1 1\n3\n0 1 0 0.5\n2 1 0 2\n1\n2\n0 0 0\n1 0 0\n$EndNodes\n"
    "$Elements\n2 2 1 2\n1 1 1 1\n1 1 2\n2 1 2 1\n2 1 2 3\n$EndElements\n",
}


def text(version):
    return f"$MeshFormat\n{version} 0 8\n$EndMeshFormat\n{MESHES[version]}{DATA}"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "m.msh").write_bytes(text.encode())
        return read_mesh(path)

    return read


@pytest.mark.parametrize("spell", [str, lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n")])
@pytest.mark.parametrize("version", MESHES)
def test_elements_and_data_go_by_the_nodes_tags(read, version, spell):
    mesh = read(spell(text(version)))
    assert mesh.points[mesh.triangles].tolist() == [[[0, 0], [1, 0], [0, 1]]]
    assert mesh.data["eta"][mesh.triangles].tolist() == [[10, 13, 8]]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("version", ["2.2", "4.0", "4.1"])
def test_what_meshio_writes(tmp_path, version, binary):
    mesh = example(50)
    written = meshio.Mesh(np.c_[mesh.points, -mesh.depth], [("triangle", mesh.triangles)])
    meshio.gmsh.write(tmp_path / "m.msh", written, version, binary=binary)
    found = read_mesh(tmp_path / "m.msh")
    np.testing.assert_equal(
        (found.points, found.triangles, found.depth), (mesh.points, mesh.triangles, mesh.depth)
    )


def test_a_tag_may_be_huge_and_a_view_may_have_steps(read):
    huge = text("2.2").replace("\n3 0 1", "\n9000000000000 0 1").replace("2 3\n$", "2 9000000000000\n$")
    mesh = read((huge + DATA.replace("3\n0\n1", "3\n1\n1")).replace("3 8", "9000000000000 8"))
    assert mesh.triangles.tolist() == [[1, 2, 0]] and list(mesh.data) == ["eta[0]", "eta[1]"]


@pytest.mark.parametrize("version", MESHES)
def test_every_cut_is_refused_unless_it_leaves_out_all_the_data(read, version):
    whole = text(version)
    for length in set(range(len(whole) - 1)) - {len(whole) - len(DATA), len(whole) - len(DATA) - 1}:
        with pytest.raises(InputError):
            read(whole[:length])


@pytest.mark.parametrize(
    ("version", "old", "new", "message"),
    [
        ("2.2", "1 2 3\n$", "1 2 0\n$", "element 2 has the node 0, which is missing"),
        ("2.2", "1 2 3\n$", "1 2\n$", "Elements: it holds less than it counts"),
        ("2.2", "$Elements\n2", "$Elements\n1", "Elements: it holds more than it counts"),
        ("2.2", "$Nodes\n3", "$Nodes\n900000000000", "Nodes: it holds less than it counts"),
        ("2.2", "2 1 0 0", "1 1 0 0", "node 1 comes a second time"),
        ("2.2", "2 1 0 0", "2 1,0 0 0", "Nodes: something in it is not a number"),
        ("2.2", "2 2 3 0", "2 3 2 0", "elements of the type 3"),
        ("2.2", "2 13", "1 13", "two values for node 1"),
        ("4.1", "2 2 1 2", "2 3 1 2", "Elements: it holds less than it counts"),
        ("4.1", "4.1 0", "3 0", "is not the format"),
    ],
)
def test_faults(read, version, old, new, message):
    with pytest.raises(InputError, match=message):
        read(text(version).replace(old, new))
