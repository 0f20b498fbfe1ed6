import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import io, sparse

from tailrace.apps.spgemm.market import read_market

BANNER = "%%MatrixMarket matrix coordinate real general\n"
BODY = "2 3 3\n1 1 12.5\n2 1 -3\n2 3 4\n"
DENSE = [[12.5, 0, 0], [-3, 0, 4]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BANNER + BODY, DENSE),
        (("\ufeff" + BANNER + "% a remark\n\n" + BODY.replace("\n", "\n\n")).replace("\n", "\r\n"), DENSE),
        ("  %matrixMARKET Matrix COORDINATE Real GENERAL\n" + BODY.replace(" ", "\t"), DENSE),
        (BANNER + "2 3 3\n1,1,1.25D1\n2;1;-3.\n% between\n2 3 +.4e1", DENSE),
        (BANNER + "2 3 4\n2 3 4\n1 1 12\n2 1 -3\n1 1 .5\n", DENSE),
        ("%%MatrixMarket matrix array real general\n2 3\n12.5\n-3\n0\n0\n0\n4\n", DENSE),
        ("%%MatrixMarket matrix array integer symmetric\n2 2\n1\n2\n3\n", [[1, 2], [2, 3]]),
        ("%%MatrixMarket matrix array real skew-symmetric\n2 2\n5\n", [[0, -5], [5, 0]]),
        ("%%MatrixMarket matrix coordinate real skew-symmetric\n2 2 2\n1 1 0\n2 1 5\n", [[0, -5], [5, 0]]),
        ("%%MatrixMarket matrix coordinate pattern symmetric\n2 2 2\n1 2\n2 2\n", [[0, 1], [1, 1]]),
        (BANNER + "0 0 0\n", []),
        (BANNER.replace("real", "unsigned-integer") + "1 2 1\n1 2 7\n", [[0, 7]]),
    ],
)
def test_files_as_they_are_really_written(tmp_path, text, expected):
    (path := tmp_path / "A.mtx").write_bytes(text.encode())
    assert read_market(path).toarray().tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BANNER + BODY[:-6], "line 4: the file ends after 2 of its 3 entries"),
        (BANNER + BODY[:-3], "line 5: expected 3 numbers, but found `2 3`"),
        (BANNER + BODY + "1 2 1\n", "line 6: there are more than the 3 entries"),
        (BANNER + BODY.replace("12.5", "12,5"), "line 3: expected 3 numbers"),
        (BANNER + BODY.replace("2 1", "0 1"), "line 4: the entry (0, 1) is not in 2x3"),
        (BANNER + BODY.replace("-3", "nan"), "line 4: the value is nan"),
        (BANNER + "9 9 999999999999\n", "the number of entries is 1e+12"),
        (BANNER.replace("real", "integer") + BODY, "line 3: 12.5 is no integer"),
        (BANNER.replace("coordinate real", "array pattern") + "1 1\n1\n", "a pattern has no values"),
        (BANNER.replace("real", "complex") + BODY, "has `complex` where spgemm takes real"),
        (BANNER.replace("general", "symmetric") + BODY, "line 2: a symmetric matrix is square"),
        (
            BANNER.replace("general", "symmetric") + "2 2 2\n2 1 1\n1 2 1\n",
            "line 4: this entry's mirror image",
        ),
        (
            BANNER.replace("general", "skew-symmetric") + "2 2 1\n1 1 7\n",
            "line 3: a skew-symmetric matrix has a zero",
        ),
        ("Title   KEY\n  5  1  1  3  0\nRUA   5  5  13  0\n", "this is a Harwell-Boeing file"),
        (BODY, "line 1: a Matrix Market file begins with a banner"),
        ("", "line 1: a Matrix Market file begins with a banner"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_nothing_is_lost(tailrace, text, message):
    Path("A.mtx").write_text(text)
    Path("C.mtx").write_text("earlier")
    status, _, err = tailrace("run spgemm A.mtx -o C.mtx")
    assert status == 2 and message in err
    assert Path("C.mtx").read_text() == "earlier"


@pytest.mark.parametrize(
    ("engine", "output", "load"), [("model", "C.mtx", io.mmread), ("golden", "C.npz", sparse.load_npz)]
)
def test_the_result_keeps_its_structural_zeros(tailrace, engine, output, load):
    Path("A.mtx").write_text(BANNER + BODY)
    sparse.save_npz("B.npz", sparse.csc_matrix([[4, 0], [0, 1], [3, 0]]))
    report = tailrace(f"run spgemm A.mtx B.npz --engine {engine} -o {output} --json").json
    assert (report["products"], report["entries"], report["cycles"]) == (3, 2, None)
    assert (load(output).nnz, load(output).toarray().tolist()) == (2, [[50, 0], [0, 0]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("A.mtx A.mtx", "A.mtx is 2x3 and A.mtx is 2x3"),
        ("other.npz", "other.npz holds no sound sparse matrix"),
        ("absent.mtx", "cannot read absent.mtx"),
        ("A.mtx --engine model --latency remote", "has no latency"),
        ("A.mtx --memory 100", "too small"),
    ],
)
def test_bad_arguments(tailrace, arguments, message):
    Path("A.mtx").write_text(BANNER + BODY)
    np.savez("other.npz", x=np.ones(3), y=np.ones(3))
    status, _, err = tailrace(f"run spgemm {arguments}")
    assert status == 2 and message in err


@pytest.mark.parametrize(
    ("engine", "output", "load"),
    [("model", "C.npz", sparse.load_npz), pytest.param("golden", "C.mtx", io.mmread, marks=pytest.mark.slow)],
)
def test_a_huge_shape_takes_no_memory(tailrace, engine, output, load):
    Path("A.mtx").write_text(BANNER + "100000000 100000000 2\n7 99999999 3\n99999999 50000000 1e-50\n")
    tracemalloc.start()
    assert tailrace(f"run spgemm A.mtx --engine {engine} -o {output}").status == 0
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    c = load(output)
    assert (c.shape, c.row.tolist(), c.col.tolist()) == ((10**8, 10**8), [6], [49_999_999])
    assert c.data == pytest.approx(3e-50, rel=1e-7, abs=0) and peak < 5e7


@pytest.mark.slow
def test_plan_picks_the_quickest_count_that_fits(tailrace):
    plan = tailrace("plan spgemm --budget luts=70000 --watts 50 --json").json
    assert [each["fits"] for each in plan["choices"]] == [True] * 4 + [False] * 3
    assert plan["picked"]["elements"] == 8
    assert 2 < plan["products_per_cycle"] < plan["elements"] and plan["joules"] == 50 * plan["seconds"]


def test_explore_weighs_formats(tailrace):
    study = tailrace("explore spgemm --format bfloat16,binary32,q8.8 --error 1e-5 --json").json
    narrow, wide, fixed = study["formats"]
    assert study["cheapest"] == "binary32" and narrow["area"] < wide["area"]
    assert "takes a Float" in fixed["failure"]


@pytest.mark.slow
def test_ranks_give_the_bits_and_cycles_of_one_process(tailrace):
    options = ["--latency", "local", "--memory", "64k", "--set", "blocks=3", "--json", "-o"]
    alone = tailrace("run spgemm --devices 3", *options, "alone.mtx").json
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", "3", sys.executable, "-m", "tailrace"]
    done = subprocess.run(
        [*launcher, "run", "spgemm", *options, "ranks.mtx"], capture_output=True, check=True, timeout=500
    )
    assert json.loads(done.stdout) == alone
    assert Path("ranks.mtx").read_bytes() == Path("alone.mtx").read_bytes()
