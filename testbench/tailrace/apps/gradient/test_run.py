import json
import subprocess
import sys
from pathlib import Path

import meshio
import numpy as np
import pytest

# Two triangles of opposite orientation. The depth is 2 x + 3 y - 1, so the first node is dry.
SLOPES = [[2, 3], [2, 3]]
FOLDER = {
    "nod2d.out": "4\n1 0 0 1\n2 1 0 1\n3 0 1 1\n4 1 1 0\n",
    "elem2d.out": "2\n1 2 3\n2 3 4\n",
    "nodhn.out": "-1\n1\n2\n4\n",
}
FORT = "a title\n2 4\n10 0 0 -1\n7 1 0 1\n30 0 1 2\n4 1 1 4\n1 3 10 7 30\n2 3 7 30 4\n"
GMSH = """$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$Nodes\n4\n9 0 0 1\n2 1 0 -1\n5 0 1 -2\n1 1 1 -4\n$EndNodes
$Elements\n3\n1 1 2 0 0 9 2\n2 2 2 0 0 9 2 5\n3 2 2 0 0 2 5 1\n$EndElements\n"""


def write(files):
    Path("m").mkdir()
    for name, text in files.items():
        if text is not None:
            Path("m", name).write_bytes(text.encode())
    return "m" if len(files) > 1 else f"m/{next(iter(files))}"


@pytest.mark.parametrize(
    "files",
    [
        FOLDER,
        FOLDER | {"nod2d.out": "4\r\n\r\n0.\t.0\t1\r\n1 0 1\r\n0 1D0 1\r\n1 1 0\r\n"},
        FOLDER | {"nod2d.out": "4\n4 0 0 1\n3 1 0 1\n2 0 1 1\n1 1 1 0\n", "elem2d.out": "2\n4 3 2\n3 2 1\n"},
        FOLDER | {"nodhn.out": " -1. 1*1., 2\n 4"},
        FOLDER | {"nodhn.out": None, "AUX3D.OUT": "2\n0\n-5\n1\n-1\n-2\n-4\n"},
        {"fort.14": FORT},
        {
            "fort.14": FORT.replace("a title", "").replace("2 4\n", "2 4 ! NE, NP\n").replace("\n", "\r\n")
            + "1 = open\n"
        },
        {"fort.14": FORT.replace("a title", "2024 3")},
        {"sea.msh": GMSH},
        FOLDER | {"nod2d.out": "4\n1 0 -0.5\n2 1 -0.5\n3 0 0.5\n4 1 0.5\n"},
    ],
)
def test_meshes_as_they_are_really_written(tailrace, files):
    assert tailrace(f"run gradient {write(files)} --engine golden -o G.npy --json").json["triangles"] == 2
    assert np.load("G.npy").tolist() == SLOPES


def test_repeat_counts_are_expanded(tailrace):
    assert not tailrace(
        f"run gradient {write(FOLDER | {'nodhn.out': '2*0. 2*5'})} --engine golden -o G.npy"
    ).status
    assert np.load("G.npy").tolist() == [[0, 5], [0, 5]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            FOLDER | {"elem2d.out": "2\n1 2 3\n"},
            "elem2d.out, line 2: the file ends after 1 of its 2 triangles",
        ),
        (FOLDER | {"elem2d.out": "2\n1 2 3\n2 3 5\n"}, "line 3: element 2 has the node 5, which is missing"),
        (FOLDER | {"elem2d.out": "2\n1 2 3\n\n2 2 4\n"}, "line 4: element 2 is degenerate"),
        (FOLDER | {"elem2d.out": "0\n"}, "the mesh has no triangles"),
        (FOLDER | {"elem2d.out": None}, "has no elem2d.out"),
        (FOLDER | {"nodhn.out": "5*0"}, "nodhn.out, line 1: there are more than the 4 depths"),
        (FOLDER | {"nodhn.out": "1 2\nx 4"}, "nodhn.out, line 2: `x` is not a number"),
        ({"fort.14": FORT.replace("\n4 1 1", "\n7 1 1")}, "line 6: node 7 comes a second time"),
        ({"fort.14": FORT.replace("0 1 2", "0 nan 2")}, "line 5: a number is nan"),
        ({"fort.14": FORT[:-5]}, "line 8: expected 5 numbers"),
        ({"fort.14": ""}, "line 1: the file ends before"),
        ({"sea.msh": GMSH[:-30]}, "sea.msh ends inside its section $Elements"),
        ({"sea.msh": GMSH.replace("2 5 1\n", "2 5 3\n")}, "element 3 has the node 3, which is missing"),
        (
            {
                "sea.msh": GMSH.replace(" -1\n", " 0\n")
                .replace(" -2\n", " 0\n")
                .replace(" -4\n", " 0\n")
                .replace("0 0 1\n", "0 0 0\n")
            },
            "has no depth; give a field",
        ),
        ({"fort.14": FORT.replace("2 4\n", "1 4\n")}, "line 8: there are more than the 1 triangles"),
        ({"fort.14": FORT.replace("1 1 4\n", "1 1 4.0 E+03\n")}, "line 6: expected 4 numbers"),
        (FOLDER | {"nod2d.out": "4\n1 0 0\n2 1 0\n3 0 1\n4 1 1\n"}, "`number x y` or `x y flag`"),
        (FOLDER | {"nodhn.out": "1.0000\n2.0000\n3.0000\n4."}, "line 4: the file ends in `4.`"),
        ({"sea.txt": FORT}, "An ADCIRC grid ends in .14"),
    ],
)
def test_a_bad_mesh_is_named_with_its_line_and_nothing_is_lost(tailrace, files, message):
    Path("G.npy").write_text("earlier")
    status, _, err = tailrace(f"run gradient {write(files)} -o G.npy")
    assert status == 2 and message in err
    assert Path("G.npy").read_text() == "earlier"


@pytest.mark.parametrize("engine", ["model", "golden"])
def test_the_dry_rule_adds_the_field_to_the_depth(tailrace, engine):
    line = f"run gradient {write(FOLDER)} --engine {engine} --dry -o G.npy --field"
    np.save("low.npy", [0.5, 1.5, 0.5, 1.5])
    Path("high.csv").write_text("Field\n2\n3\n2\n3\n")
    assert not tailrace(line, "low.npy").status and np.load("G.npy").tolist() == [[0, 0], [1, 0]]
    assert not tailrace(line, "high.csv").status and np.load("G.npy").tolist() == [[1, 0], [1, 0]]


def test_a_cut_in_the_last_triangles_last_node_is_seen(tailrace):
    points, triangles = np.indices((6, 2)).reshape(2, -1).T, np.arange(1, 11)[:, None] + np.arange(3)
    nodes, elements = (
        f"{len(t)}\n" + "\n".join(" ".join(map(str, row)) for row in t)
        for t in (np.c_[points, points[:, 1]], triangles)
    )
    write({"nod2d.out": nodes, "elem2d.out": elements, "nodhn.out": "12*1"})
    assert tailrace("run gradient m --engine golden").status == 0
    Path("m/elem2d.out").write_text(elements[:-1])
    assert "element 10 does not join its neighbours" in tailrace("run gradient m --engine golden").err


@pytest.mark.parametrize(
    ("data", "options", "outcome"),
    [
        (["elevation", "GlobalNodeId"], "", [3, -2]),
        ([], "", [-1, 0]),
        (["eta", "u"], "--field ETA", [3, -2]),
        (["u", "Depth"], "", [6, -4]),
        (["eta", "u"], "", "has the data eta, u; choose one with --field NAME"),
        (["eta"], "--field u", "u is no file, and the data of m.vtu is: eta"),
        (["eta", "u"], "--field other.vtu", [5, 7]),
    ],
)
def test_a_meshs_own_data_is_the_field(tailrace, data, options, outcome):
    points, cells = np.array([[0.0, 0, 0], [1, 0, 1], [0, 1, 0]]), [("triangle", [[0, 1, 2]])]
    meshio.write(
        "m.vtu",
        meshio.Mesh(points, cells, {name: k * np.array([10.0, 13, 8]) for k, name in enumerate(data, 1)}),
    )
    meshio.write("other.vtu", meshio.Mesh(points[::-1], cells, {"h": [7.0, 5, 0]}))
    status, _, err = tailrace(f"run gradient m.vtu --engine model -o G.npy {options}")
    assert (
        (status == 2 and outcome in err)
        if isinstance(outcome, str)
        else np.load("G.npy").tolist() == [outcome]
    )


def test_a_fields_rows_go_by_the_meshs_own_numbers(tailrace):
    Path("f.csv").write_text("node,value\n4,4\n7,1\n10,-1\n30,2\n")
    assert not tailrace(
        f"run gradient {write({'fort.14': FORT})} --field f.csv --engine golden -o G.npy"
    ).status
    assert np.load("G.npy").tolist() == SLOPES


def test_it_writes_for_paraview_and_draws(tailrace):
    assert not tailrace(f"run gradient {write(FOLDER)} --engine model -o G.vtu --plot G.png").status
    assert meshio.read("G.vtu").cell_data["gradient"][0].tolist() == [[2, 3, 0], [2, 3, 0]]
    assert Path("G.png").read_bytes().startswith(b"\x89PNG")


def test_metres_are_no_degrees(tailrace):
    status, _, err = tailrace("run gradient --spherical")
    assert status == 2 and "no longitude and latitude" in err


@pytest.mark.slow
def test_plan_and_explore(tailrace):
    plan = tailrace("plan gradient --latency remote --json").json
    assert 631_000 < plan["cycles"] < 700_000 and len(plan["choices"]) == 5
    assert (
        tailrace("explore gradient --format bfloat16,e8m23 --error 1e-4 --json").json["cheapest"] == "e8m23"
    )


@pytest.mark.slow
def test_ranks_give_the_bits_and_cycles_of_one_process(tailrace):
    options = ["--preset", "board", "--latency", "remote", "--memory", "8k", "--json", "-o"]
    alone = tailrace("run gradient --devices 2", *options, "alone.npy").json
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", "2", sys.executable, "-m", "tailrace"]
    done = subprocess.run(
        [*launcher, "run", "gradient", *options, "ranks.npy"], capture_output=True, check=True, timeout=500
    )
    times = dict.fromkeys(["prepare_seconds", "finish_seconds"])
    assert json.loads(done.stdout) | times == alone | times
    assert Path("ranks.npy").read_bytes() == Path("alone.npy").read_bytes()
