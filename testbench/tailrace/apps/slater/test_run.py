import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tailrace.apps.slater import listing
from tailrace.cli import main
from tailrace.designs.slater import hydrogen
from tailrace.golden.slater import integrals
from testbench.tailrace.apps.slater.samples import RADIUS, orbitals, tuples

FILES = ["--orbitals", "U.npy", "--tuples", "T.txt", "--radius", str(RADIUS)]
FACTORED = ["--engine", "model", "--set", "architecture=factored"]
ROWS = tuples(30)
EXPECTED = integrals(orbitals(), RADIUS, ROWS)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("U.npy", orbitals())
    np.savetxt("T.txt", ROWS, "%d")


def report(capsys, *arguments, command="run"):
    assert main([command, "slater", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def golden(capsys, *arguments):
    report(capsys, *FILES, *arguments, "--engine", "golden", "-o", "R.npy")
    return np.load("R.npy")


def test_results_keep_the_users_order_across_batches_and_devices(capsys, monkeypatch):
    summary = report(capsys, *FILES, *FACTORED, "-o", "R.txt")
    assert (summary["integrals"], summary["engine"], summary["cycles"]) == (30, "model", None)
    assert np.loadtxt("R.txt") == pytest.approx(EXPECTED, abs=1e-8)
    monkeypatch.setattr(listing, "BATCH", 7)
    report(capsys, *FILES, *FACTORED, "--devices", "3", "-o", "R.npy")
    assert np.array_equal(np.load("R.npy"), np.loadtxt("R.txt"))


@pytest.mark.parametrize(("name", "load"), [("R.txt", np.loadtxt), ("R.npy", np.load)])
def test_a_symmetrys_rows_hold_the_tuple_and_its_value(capsys, name, load):
    assert (
        report(capsys, "--symmetry", "0", "--limit", "50", "--engine", "golden", "-o", name)["integrals"]
        == 50
    )
    table = load(name)
    assert table[:3, :5].tolist() == [[0, 0, 0, 0, 0], [0, 0, 0, 0, 0], [0, 0, 1, 0, 0]]
    assert np.array_equal(table[:, 5], integrals(hydrogen.box_orbitals(15), 15, table[:, :5].astype(int)))


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": ",", "newline": "\r\n", "fmt": "%d"},
        {"delimiter": ";", "header": "I1;I2;I3;I4;Lam", "comments": ""},
        {"delimiter": "\t", "header": "the list of run 7", "newline": "\n\n"},
    ],
)
def test_tuples_may_be_saved_in_any_usual_way(capsys, options):
    np.savetxt("T.txt", ROWS, **options)
    assert np.array_equal(golden(capsys), EXPECTED)


def test_a_long_list_is_read_whole_and_a_late_fault_has_its_line(capsys):
    text = Path("T.txt").read_text() * 1500
    Path("T.txt").write_text(f"{text}\n# more\n{text}")
    assert np.array_equal(golden(capsys), np.tile(EXPECTED, 3000))
    Path("T.txt").write_text(f"{text}\n# more\n{text}0 0 6 0 0\n{text}")
    assert main(["run", "slater", *FILES]) == 2
    assert "T.txt, line 90003: in the tuple 0 0 6 0 0" in capsys.readouterr().err


@pytest.mark.parametrize("in_columns", [False, True])
def test_text_orbitals_may_be_rows_or_columns_and_tuples_may_be_numpy(capsys, in_columns):
    np.savetxt("U.txt", orbitals().T if in_columns else orbitals(), header="radial functions")
    np.save("T.npy", ROWS.astype(np.uint8))
    assert np.array_equal(golden(capsys, "--orbitals", "U.txt", "--tuples", "T.npy"), EXPECTED)


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        ({"U.npy": orbitals(points=30)}, [], "30 points, but Simpson's rule needs an odd number"),
        ({"U.npy": np.full((6, 31), np.nan)}, [], "orbital 0 is nan at point 0"),
        ({"U.npy": orbitals() * 1e100}, [], "may overflow binary64"),
        ({"U.npy": "text"}, [], "U.npy is damaged"),
        ({"U.npy": np.ones((2, 40001))}, [], "the limits are"),
        ({"U.txt": "0 2 1\n0 inf 1\n"}, ["--orbitals", "U.txt"], "line 2: column 2 is inf"),
        ({"U.txt": "0 0\n3 1\n6 0.5\n"}, ["--orbitals", "U.txt"], "looks like the mesh"),
        (
            {"T.txt": "0 0 0 0 0\n0 -1 0 0 0\n"},
            [],
            "line 2: in the tuple 0 -1 0 0 0, the index i2 is out of range",
        ),
        ({"T.txt": "0,1,2,3,4\n0,0,0,0,0\n"}, [], "or the header that pandas writes"),
        ({"T.txt": "0 0 0 nan 0\n"}, [], "i4 is not finite"),
        ({"T.txt": "0 0 0 0 0.5\n"}, [], "lambda is not a whole number"),
        ({"T.txt": "0 0 0 0\n"}, [], "the number of columns is 4, not 5"),
        ({"T.txt": "0 0 0 0 0\n\n1 1 1 1 900\n"}, [], "line 3: in the tuple 1 1 1 1 900, lambda overflows"),
        ({"T.txt": "0 0 0 0 40\n"}, ["--preset", "vu9p"], "lambda overflows"),
        ({"T.txt": "0 1 0 2 3\n", "L.txt": "0 1 1 2 2 2"}, ["--angular", "L.txt"], "above l2 + l4 = 2"),
        ({"L.txt": "0\n1\n"}, ["--angular", "L.txt"], "2 values, but there are 6 orbitals"),
        ({"L.txt": "0\n1\n-1\n0\n0\n0\n"}, ["--angular", "L.txt"], "L.txt, orbital 2: l is -1"),
        ({}, ["--tuples", "none.txt"], "cannot read none.txt"),
        ({}, ["--radius", "0"], "the radius is a positive number"),
        ({}, ["--symmetry", "0"], "choose one"),
        ({}, ["--limit", "5"], "--limit shortens"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(capsys, files, arguments, message):
    for name, content in files.items():
        Path(name).write_text(content) if isinstance(content, str) else np.save(name, content)
    Path("R.txt").write_text("earlier")
    assert main(["run", "slater", *FILES, *arguments, "-o", "R.txt"]) == 2
    assert message in capsys.readouterr().err
    assert Path("R.txt").read_text() == "earlier"


def test_the_built_in_basis_knows_its_own_rule(capsys):
    Path("T.txt").write_text("20 0 20 0 2\n")
    assert main(["run", "slater", "--tuples", "T.txt"]) == 2
    assert "breaks the rule at r = 0" in capsys.readouterr().err


@pytest.mark.slow
def test_plan_picks_the_most_engines_that_fit(capsys):
    plan = report(capsys, *FILES, "--budget", "dsps=100", command="plan")
    assert plan["fits"] and plan["dsps"] < plan["picked"]["dsps"] <= 100
    assert plan["picked"]["engines"] > 1
    assert plan["picked"]["cycles"] < plan["cycles"]


@pytest.mark.slow
def test_explore_weighs_formats_on_ones_own_problem(capsys):
    np.savez("own.npz", orbitals=orbitals(), tuples=ROWS, radius=RADIUS)
    study = report(capsys, "own.npz", "--format", "q1.19,fixed", "--error", "1e-7", command="explore")
    narrow, wide = study["formats"]
    assert study["cheapest"] == "fixed"
    assert wide["error"] < 1e-7 < narrow["error"] and narrow["area"] < wide["area"]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["model", "rtl"])
def test_ranks_give_what_as_many_devices_give(capsys, engine):
    options = [*FILES, *FACTORED, "--engine", engine]
    alone = report(capsys, *options, "--devices", "2", "-o", "alone.txt")
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", "2", sys.executable, "-m", "tailrace"]
    job = subprocess.run(
        [*launcher, "run", "slater", *options, "--json", "-o", "ranks.txt"],
        capture_output=True,
        check=True,
        timeout=500,
    )
    timed = dict.fromkeys(["prepare_seconds", "finish_seconds"])
    assert json.loads(job.stdout) | timed == alone | timed
    assert Path("ranks.txt").read_text() == Path("alone.txt").read_text()


@pytest.mark.slow
def test_a_board_gives_the_models_bits(capsys):
    assert report(capsys, *FILES, "--port", "simulated", "-o", "board.npy")["engine"] == "board"
    report(capsys, *FILES, "--preset", "board", "--engine", "model", "-o", "model.npy")
    assert np.array_equal(np.load("board.npy"), np.load("model.npy"))
