import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

GRID = np.random.default_rng(0).normal(size=(13, 22)).astype(np.float32)


def stepped(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) * np.float32(0.25)
    return u


def saved(*arrays, save=np.save):
    save(buffer := io.BytesIO(), *arrays)
    return buffer.getvalue()


@pytest.mark.slow
def test_four_devices_on_noisy_cables_equal_numpy(tailrace):
    np.save("grid.npy", GRID)
    line = "run jacobi grid.npy --steps 5 --devices 2x2 --bit-error-rate 1e-4 --stalls 0.1 -o out.npy --json"
    report = tailrace(line).json
    assert Path("out.npy").read_bytes() == saved(stepped(GRID, 5))
    assert report["updates_per_cycle"] == 11 * 20 * 5 / report["cycles"]
    assert (report["engine"], report["devices"], report["mesh"]) == ("rtl", 4, [2, 2])
    assert report["rejected_frames"]


@pytest.mark.slow
def test_a_device_a_rank_gives_the_same_bits_and_cycles(tailrace):
    np.save("grid.npy", GRID)
    line = "run jacobi grid.npy --steps 5 --bit-error-rate 1e-4 --stalls 0.1 --json"
    alone = tailrace(f"{line} --devices 2x2").json
    launch = [Path(sys.executable).with_name("mpiexec"), "-n", "4", sys.executable, "-m", "tailrace"]
    ranks = subprocess.run(
        [*launch, *line.split(), "-o", "out.npy"], capture_output=True, check=True, timeout=600
    )
    shared = json.loads(ranks.stdout)
    assert all(shared[key] == alone[key] for key in alone if not key.endswith("_seconds"))
    assert Path("out.npy").read_bytes() == saved(stepped(GRID, 5))


@pytest.mark.parametrize("engine", ["model", "golden"])
@pytest.mark.parametrize(
    "content",
    [
        saved(GRID),
        saved(GRID.astype(">f8")),
        saved(np.asfortranarray(GRID)),
        saved(GRID, save=np.savez_compressed),
    ],
    ids=["plain", "big-endian", "Fortran", "npz"],
)
def test_however_the_grid_was_saved(tailrace, content, engine):
    Path("grid.npy").write_bytes(content)
    assert (
        tailrace(f"run jacobi grid.npy --steps 3 --engine {engine} -o out.npy --json").json["cycles"] is None
    )
    assert Path("out.npy").read_bytes() == saved(stepped(GRID, 3))


def test_the_plot_of_the_example(tailrace):
    pytest.importorskip("matplotlib")
    assert "Wrote heat.svg" in tailrace("run jacobi --engine model --steps 1 --plot heat.svg").out
    assert "The example after 1 step" in Path("heat.svg").read_text()


def test_idle_devices_are_reported(tailrace):
    np.save("grid.npy", np.ones((4, 4)))
    assert "too few rows to share" in tailrace("run jacobi grid.npy --engine model --devices 1x3").out


@pytest.mark.one_in(5)
@pytest.mark.parametrize("engine", ["model", "golden"])
@pytest.mark.parametrize("exponent", [-1000, -200, -140, 125, 130, 1000])
def test_a_grid_beyond_the_formats_range_gives_the_same_digits(tailrace, engine, exponent):
    np.save("grid.npy", np.ldexp(GRID.astype(np.float64), exponent))
    report = tailrace(f"run jacobi grid.npy --steps 3 --engine {engine} -o out.npy --json").json
    assert report["scale_exponent"] * exponent < 0
    assert np.array_equal(np.ldexp(np.load("out.npy"), -exponent), stepped(GRID, 3))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (saved(np.ones(9)), "", "not 2D: it has the shape (9,)"),
        (saved(np.ones((3, 3, 3))), "", "not 2D"),
        (saved(np.ones((2, 9))), "", "at least 3x3"),
        (saved(np.pad([[np.nan]], (1, 2))), "", "nan in row 1, column 1; every cell must be finite"),
        (saved(np.pad([[-np.inf]], 1)), "--engine golden", "must be finite"),
        (saved(np.full((3, 3), 1e-12)), "--format q2.30", "nothing larger, but q2.30 counts in 9.3e-10"),
        (saved(np.full((3, 3), 2)), "--format q2.30", "beyond the range of q2.30"),
        (saved(np.ones((3, 3), complex)), "", "holds complex128"),
        (saved(np.ones((3, 3), object)), "", "no .npy or .npz file of numbers"),
        (saved(GRID)[:-4], "", "is damaged"),
        (b"", "", "is damaged"),
        (b"1,2,3\n4,5,6\n7,8,9\n", "", "write it with np.save"),
        (saved(GRID, GRID, save=np.savez), "", "holds 2 arrays"),
        (saved(GRID), "--steps -1", "steps is a whole number"),
        (saved(GRID), "--devices 2x2 --set devices=2x1", "differ"),
        (saved(GRID), "--engine model --stalls 0.5", "choose the engine rtl"),
        (saved(GRID), "--plot heat.gif", ".png or .svg"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_and_loses_nothing(tailrace, content, options, message):
    Path("grid.npy").write_bytes(content)
    Path("out.npy").write_text("before")
    outcome = tailrace(f"run jacobi grid.npy -o out.npy {options}")
    assert outcome.status == 2
    assert message in outcome.err
    assert Path("out.npy").read_text() == "before"


@pytest.mark.slow
def test_sim(tailrace):
    report = tailrace("sim jacobi --simulator icarus --format q2.14 --json").json
    assert report["passed"]
    assert report["checks"] == [{"what": "3 steps", "error": 0, "bound": 0}]


def test_explore(tailrace):
    report = tailrace("explore jacobi --format q2.6,q2.14,q2.30 --set steps=4 --error 1e-3 --json").json
    assert [row["meets"] for row in report["formats"]] == [False, True, True]
