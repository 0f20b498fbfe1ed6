"""No command loses a user's file, and each writes the format that its output's suffix names."""

import json
from pathlib import Path

import numpy as np
import pytest

from testbench.tailrace.apps.supercap.inputs import write_folder

ADD = "add --format e4m3"
GOLDEN = "--engine golden"


def snapshot():
    return {p: p.read_bytes() for p in Path().rglob("*") if p.is_file() and "__pycache__" not in p.parts}


def refusal(tailrace, line):
    before = snapshot()
    status, _, err = tailrace(line)
    assert status == 2, err
    assert snapshot() == before
    return err


@pytest.mark.parametrize(
    "line",
    [
        f"run spgemm A.mtx {GOLDEN} -o A.mtx",
        f"run spgemm A.mtx {GOLDEN} -o cell/../soft.mtx",
        f"run spgemm soft.mtx {GOLDEN} -o hard.mtx",
        f"run jacobi grid.npy {GOLDEN} -o grid.npy",
        f"run art medium.npz {GOLDEN} -o medium.npz",
        f"run gradient --field field.npy {GOLDEN} -o field.npy",
        f"run gradient mesh {GOLDEN} -o mesh/elem2d.out",
        f"run slater --tuples T.txt {GOLDEN} -o T.txt",
        f"run supercap cell {GOLDEN} -o cell/data.inpt",
        "report kernels.py:cube -o kernels.py",
        "report weighted.py:f -o weights",
    ],
)
def test_an_input_is_never_the_output(line, tailrace):
    Path("A.mtx").write_text("%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 2\n")
    Path("soft.mtx").symlink_to("A.mtx")
    Path("hard.mtx").hardlink_to("A.mtx")
    np.save("grid.npy", np.ones((3, 3)))
    np.save("field.npy", np.ones(600))
    np.savez("medium.npz", kappa=np.ones((2, 2, 2)), source=np.ones((2, 2, 2)))
    Path("T.txt").write_text("0 0 0 0 0\n")
    Path("weights").write_text("3\n")
    Path("weighted.py").write_text("import numpy as np\nW = np.loadtxt('weights')\nf = lambda x: W * x\n")
    for folder in "cell", "mesh":
        Path(folder).mkdir()
    write_folder(Path("cell"))
    Path("mesh/nod2d.out").write_text("3\n1 0 0 0\n2 1 0 0\n3 0 1 0\n")
    Path("mesh/elem2d.out").write_text("1\n1 2 3\n")
    Path("mesh/nodhn.out").write_text("1\n2\n3\n")
    assert "would replace the input" in refusal(tailrace, line)


@pytest.mark.parametrize(
    "line",
    [
        f"run spgemm {GOLDEN} -o C.npy",
        f"run jacobi {GOLDEN} -o u.mat",
        f"run art {GOLDEN} -o J.csv",
        f"run gradient {GOLDEN} -o g.vtk",
        f"run slater {GOLDEN} -o R.json",
        f"run supercap {GOLDEN} -o q.txt.gz",
        f"report {ADD} -o page.pdf",
    ],
)
def test_a_suffix_without_a_format(line, tailrace):
    assert "the result has no format" in refusal(tailrace, line)


@pytest.mark.parametrize(
    ("design", "names"),
    [
        ("gradient", "a.npz a.CSV a.tsv a.txt"),
        ("jacobi", "a.npz a.csv"),
        ("slater --symmetry 0 --limit 3", "a.csv a.dat"),
        ("supercap", "a.npz a.csv a.out"),
    ],
)
def test_each_format_holds_the_same_result(design, names, tailrace):
    for name in "a.npy", *names.split():
        assert tailrace(f"run {design} {GOLDEN} -o {name}").status == 0
        if name.endswith(".npz"):
            (found,) = np.load(name).values()
        elif name != "a.npy":
            found = np.loadtxt(name, delimiter={"csv": ",", "tsv": "\t"}.get(name[2:].lower()))
        else:
            found = expected = np.load(name)
        np.testing.assert_allclose(found, expected, rtol=1e-15, atol=0)


def test_a_folder_is_not_named_like_a_file(tailrace):
    assert "-o takes a folder here" in refusal(tailrace, f"verilog {ADD} -o adder.v")


def test_two_modules_share_a_folder(tailrace):
    for name in "first", "second":
        assert tailrace(f"verilog {ADD} --name {name} -o out").status == 0
    assert {path.name for path in Path("out").iterdir()} == {
        "first.json",
        "first.v",
        "second.json",
        "second.v",
    }


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (f"verilog {ADD} --name top", "top.v"),
        (f"verilog {ADD} --name settings", "settings.json"),
        (f"export {ADD} --for vivado", "README.md"),
        (f"export {ADD} --for vivado", "clock.xdc"),
        (f"build {ADD} --board ulx3s-85f --files-only", "top.lpf"),
    ],
)
def test_a_users_file_in_the_way_stops_all_writing(line, name, tailrace):
    Path(name).write_text('{"mine": 1}')
    assert f"would replace {name} in ." in refusal(tailrace, f"{line} -o .")


def test_our_own_files_are_replaced_until_they_are_edited(tailrace):
    export = f"export {ADD} --for vivado -o out"
    for line in f"verilog {ADD} -o out", f"{export} --mhz 100", f"verilog {ADD} --bare -o out", export:
        assert tailrace(line).status == 0
    assert "300 MHz" in Path("out/clock.xdc").read_text()
    for name in "clock.xdc", "tailrace_add.v":
        Path("out", name).write_text(Path("out", name).read_text() + "\n")
    assert "replace tailrace_add.v, clock.xdc in out" in refusal(tailrace, export)
    assert "replace tailrace_add.v in out" in refusal(tailrace, f"verilog {ADD} -o out")


def test_a_manifest_without_a_digest_still_marks_its_verilog_as_ours(tailrace):
    assert tailrace(f"verilog {ADD} -o .").status == 0
    manifest = json.loads(Path("tailrace_add.json").read_text())
    del manifest["sha256"]
    Path("tailrace_add.json").write_text(json.dumps(manifest))
    assert tailrace(f"verilog {ADD} --bare -o .").status == 0
    assert "aclk" not in Path("tailrace_add.v").read_text()
