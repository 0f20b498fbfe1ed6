import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tailrace.cli import main
from tailrace.designs.art.rays import directions
from tailrace.golden.art import mean_intensity

KAPPA, SOURCE = np.random.default_rng(0).random((2, 5, 4, 3))
MEDIUM = {"kappa": KAPPA, "source": SOURCE}
STAR = {"positions": [[1.2, 3.1, 0.4]], "luminosities": [50.0]}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("M.npz", **MEDIUM)


def report(capsys, *arguments, command="run"):
    assert main([command, "art", "M.npz", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def changed(array, cell, value):
    array = array.copy()
    array[cell] = value
    return array


def test_a_medium_in_any_letter_case_gives_j_and_a_picture(capsys):
    np.savez_compressed("M.npz", Kappa=np.asfortranarray(KAPPA), SOURCE=SOURCE, dx=[2])
    run = report(
        capsys, "--nside", "1", "--engine", "model", "--devices", "2x1x1", "-o", "J.npy", "--plot", "J.png"
    )
    assert (run["devices"], run["cycles"], run["directions"]) == (2, None, 12)
    assert 12 * KAPPA.size < run["ray_steps"] < 36 * KAPPA.size
    assert np.load("J.npy") == pytest.approx(mean_intensity(KAPPA, SOURCE, 2, directions(1)), rel=1e-5)
    assert Path("J.png").read_bytes().startswith(b"\x89PNG")


def test_an_npz_has_both_parts(capsys):
    np.savez("M.npz", **MEDIUM, **STAR)
    assert report(capsys, "--nside", "1", "--engine", "golden", "-o", "J.npz")["point_sources"] == 1
    with np.load("J.npz") as saved:
        assert np.array_equal(saved["diffuse"], mean_intensity(KAPPA, SOURCE, 1, directions(1)))
        assert saved["flux"].all()
        assert saved["J"] == pytest.approx(saved["diffuse"] + saved["flux"] / (4 * np.pi))


@pytest.mark.parametrize(
    ("arrays", "arguments", "message"),
    [
        (MEDIUM | {"kappa": changed(KAPPA, (3, 0, 2), -1)}, [], "kappa[3, 0, 2] is -1.0"),
        (MEDIUM | {"source": changed(SOURCE, (0, 1, 1), np.nan)}, [], "source[0, 1, 1] is nan"),
        (MEDIUM | {"source": SOURCE[1:]}, [], "kappa has the shape (5, 4, 3), but source (4, 4, 3)"),
        (MEDIUM | {"kappa": KAPPA[0]}, [], "kappa must be real numbers indexed [x, y, z]"),
        (MEDIUM | {"kappa": KAPPA * 1j}, [], "not complex128"),
        (MEDIUM | {"kappa": np.ones((2, 2, 2, 7))}, [], "the limits are 6 frequencies"),
        (MEDIUM | {"dx": 0}, [], "dx is the side of a cubic cell"),
        (MEDIUM | {"dx": [1, 1, 2]}, [], "dx is the side of a cubic cell"),
        (MEDIUM | {"positions": [1, 1, 1]}, [], "needs both positions and luminosities"),
        ({"kappa": KAPPA}, [], "has no source"),
        ({"opacity": KAPPA}, [], "needs one array kappa, but has opacity"),
        (MEDIUM | {"DX": 2}, [], "has 'DX', which may be the whole mesh's side"),
        (MEDIUM | {"cell_size": 2}, [], "called 'cell_size'; art reads only kappa, source, dx"),
        ({"kappa": np.ones((300, 9, 9)), "source": np.eye(300, 81).reshape(-1, 9, 9)}, [], "an nside of 525"),
        (None, [], "is no .npy or .npz file of numbers"),
        (MEDIUM, ["--nside", "0"], "nside is a whole number from 1"),
        (MEDIUM, ["--engine", "model", "--stalls", "0.1"], "has no cables and no stalls"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(capsys, arrays, arguments, message):
    np.savez("M.npz", **arrays) if arrays else Path("M.npz").write_text("text")
    Path("J.npy").write_text("earlier")
    assert main(["run", "art", "M.npz", *arguments, "-o", "J.npy"]) == 2
    assert message in capsys.readouterr().err
    assert Path("J.npy").read_text() == "earlier"


@pytest.mark.slow
def test_plan_picks_the_quickest_lanes_that_fit(capsys):
    np.savez("M.npz", kappa=np.ones((32, 32, 32)), source=np.ones((32, 32, 32)))
    plan = report(capsys, "--nside", "2", "--budget", "luts=150000", command="plan")
    assert [each["fits"] for each in plan["choices"]] == [True, True, True, False, False]
    assert plan["picked"]["lanes"] == 4
    assert plan["lanes"] * 8 > plan["steps_per_cycle"] > plan["lanes"] * 6


@pytest.mark.slow
def test_explore_weighs_formats(capsys):
    study = report(
        capsys, "--format", "e8m7,e8m23,q8.8", "--error", "1e-5", "--set", "nside=1", command="explore"
    )
    narrow, wide, fixed = study["formats"]
    assert study["cheapest"] == "e8m23"
    assert wide["error"] < 1e-5 < narrow["error"] and narrow["area"] < wide["area"]
    assert "takes a Float" in fixed["failure"]


@pytest.mark.slow
def test_ranks_give_the_bits_and_cycles_of_one_process(capsys):
    np.savez("M.npz", **MEDIUM, **STAR)
    options = ["--nside", "1", "--set", "block=2", "--set", "elements=1"]
    alone = report(capsys, *options, "--devices", "2", "-o", "alone.npy")
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", "2", sys.executable, "-m", "tailrace"]
    line = [*launcher, "run", "art", "M.npz", *options, "--json", "-o", "ranks.npy"]
    together = json.loads(subprocess.run(line, capture_output=True, check=True, timeout=500).stdout)
    assert together["cycles"] == alone["cycles"] and together["devices"] == 2
    assert Path("ranks.npy").read_bytes() == Path("alone.npy").read_bytes()
