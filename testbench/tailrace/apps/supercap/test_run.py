import json
from pathlib import Path

import numpy as np
import pytest

from tailrace.cli import main
from testbench.tailrace.apps.supercap.inputs import DATA, RUNTIME, edited, write_folder


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs `tailrace run` with these words, in a folder that holds a small system."""
    monkeypatch.chdir(write_folder(tmp_path, edited(RUNTIME, "ktol 1.0e-7", "ktol 1.0e-2")))
    return lambda line: (main(["run", *line.split()]), *capsys.readouterr())


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["host", pytest.param("device", marks=pytest.mark.slow)])
def test_the_three_engines_agree_and_only_rtl_counts_cycles(run, solver):
    reports = {
        e: json.loads(run(f"supercap . --set solver={solver} --engine {e} -o {e}.out --json")[1])
        for e in ("rtl", "model", "golden")
    }
    assert Path("rtl.out").read_text() == Path("model.out").read_text()
    np.testing.assert_allclose(np.loadtxt("rtl.out"), np.loadtxt("golden.out"), rtol=1e-6)
    rtl = reports["rtl"]
    assert rtl["cycles"] > rtl["steps"] * rtl["cycles_per_product"] > 0
    assert rtl["steps"] == reports["model"]["steps"]
    assert [reports[e][key] for e in ("model", "golden") for key in ("cycles", "cycles_per_product")] == [
        None
    ] * 4


def test_several_folders_are_frames(run):
    Path("next").mkdir()
    write_folder(Path("next"), Path("runtime.inpt").read_text(), edited(DATA, "Na 1.0000E", "Na 1.5000E"))
    report = json.loads(run("supercap . next next --engine model --set solver=host -o all.out --json")[1])
    assert [frame["steps"] > 0 for frame in report["frames"]][:2] == [True, True]
    assert report["steps"] == sum(frame["steps"] for frame in report["frames"])
    assert run("supercap next --engine golden -o next.out")[0] == 0
    assert Path("all.out").read_text().count("# step") == 3
    frames = np.loadtxt("all.out").reshape(3, 3)
    np.testing.assert_allclose(frames[1:], [np.loadtxt("next.out")] * 2, rtol=1e-6)
    assert run("supercap . next --engine golden -o all.csv")[0] == 0
    np.testing.assert_allclose(np.loadtxt("all.csv", delimiter=",").T, frames[:2], rtol=1e-6)


@pytest.mark.slow
def test_apply_writes_one_product(run):
    Path("q.txt").write_text("0.5\n-0.25\n1e-3\n")
    for engine in "rtl", "golden":
        status, out, _ = run(f"--engine {engine} SuperCap . --apply q.txt -o {engine}.txt")
        assert status == 0 and "one product" in out
    np.testing.assert_allclose(np.loadtxt("rtl.txt"), np.loadtxt("golden.txt"), rtol=1e-6)


@pytest.mark.slow
def test_the_summary_names_each_electrode_and_the_assumed_clock(run):
    status, out, err = run("supercap .")
    assert status == 0 and "residual" in err
    assert all(word in out for word in ("top", "bottom", "simulated cycles", "assumed 300 MHz"))


def test_a_solve_that_does_not_converge_fails_and_keeps_the_old_output(run):
    Path("runtime.inpt").write_text(edited(RUNTIME, "1.0e-11 50", "1.0e-11 1"))
    Path("charges.out").write_text("old")
    status, _, err = run("supercap . --engine golden -o charges.out")
    assert status == 1 and "did not converge in 1 steps" in err
    assert Path("charges.out").read_text() == "old"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "run takes a design"),
        ("exp", "not 'exp'"),
        ("supercap missing", "missing"),
        ("supercap . --apply missing.txt", "missing.txt"),
        ("supercap . . --apply q.txt", "a product is that of one system"),
        ("supercap . -o data.inpt/out", "cannot write"),
        ("supercap . --engine gpu", "gpu"),
        ("supercap . --set lanes=0", "lanes is a whole number"),
    ],
)
def test_bad_input_is_refused(run, line, message):
    status, out, err = run(line)
    assert (status, out) == (2, "") and message in err
