import json
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import tailrace as tr
from tailrace.apps.supercap import explore
from tailrace.designs.supercap.example import example


def rows(report):
    return {row["format"]: row for row in report["formats"]}


def test_the_answer_is_the_narrowest_format_that_meets_the_bound(tailrace):
    a, b = np.random.default_rng(0).uniform(1, 1e3, (2, 200))
    np.savez("in.npz", a=a, b=b)
    report = tailrace("explore mul in.npz --error 1e-4 --area estimate --json").json

    def error(format):
        return abs(tr.compile(np.multiply, format=format).model(a, b) / (a * b) - 1).max()

    assert report["cheapest"] == "e6m14"
    assert rows(report)["e6m14"]["error"] == pytest.approx(error("e6m14"))
    assert error("e6m14") <= 1e-4 < min(error("e6m13"), error("e5m30"))
    assert rows(report)["binary16"]["error"] is None
    assert 0 < rows(report)["binary64"]["error"] <= 2.0**-53


@pytest.mark.slow
def test_yosys_runs_only_where_the_area_may_decide(tailrace):
    Path("in.csv").write_text("b;a\n1,5;2,25\n3;0,1\n")
    line = "explore mul in.csv --format e5m2,e5m17,binary64 --error 1e-4 --plot new/a.PNG --json"
    report = tailrace(line).json
    used = tailrace("synth mul --format e5m17 --bare --json").json
    assert used["dsps"] and rows(report)["e5m17"]["area"] == used["luts"] + 173 * used["dsps"]
    assert [row["estimated"] for row in report["formats"]] == [True, False, True]
    assert report["cheapest"] == "e5m17"
    assert rows(report)["e5m17"]["at"] == {"a": 0.1, "b": 3}
    assert Path("new/a.PNG").read_bytes().startswith(b"\x89PNG")


@pytest.mark.one_in(2)
@pytest.mark.parametrize("options", ["", "--area YOSYS --error 9"])
def test_yosys_runs_for_every_format_without_a_bound_or_on_request(tailrace, options):
    report = tailrace(f"explore lt --format e5m2,q8.40 {options} --json").json
    assert [row["estimated"] for row in report["formats"]] == [False, False]


def test_a_function_with_parameters_arrays_and_a_pinned_format(tailrace):
    Path("in.txt").write_text("x v0 v1\n1 2 2.125\n")
    line = "explore kernels.py:scale in.txt --set shapes.v=2 --format q8.8 --absolute --area estimate --json"
    assert "give --set k=VALUE" in tailrace(line).err
    outcome = tailrace(line + " --set k=2")
    assert (outcome.json["parameters"], rows(outcome.json)["q8.8"]["error"]) == ({"k": 2, "offset": 1}, 0)
    assert outcome.err.count("loading") == 1
    assert rows(tailrace(line + " --set k=2 --format V=q8.1").json)["q8.8"]["error"] == 0.125


def test_made_up_inputs_are_called_so_and_a_format_that_cannot_be_built_says_why(tailrace):
    status, out, _ = tailrace(
        "explore add --set latency=3 --format e4m3,binary64 --area estimate --plot a.svg"
    )
    assert status == 0
    assert "made-up inputs" in out and "binary64 failed: " in out and "e4m3 failed" not in out
    assert ElementTree.parse("a.svg").getroot().tag.endswith("svg")


def test_no_format_within_the_bound_is_a_failure_with_the_results(tailrace):
    status, out, err = tailrace(
        "explore cast --set to=e5m3 --format e5m6 --error 1e-3 --area estimate --json"
    )
    assert status == 1 and "no format meets the bound of 0.001" in err
    assert json.loads(out)["cheapest"] is None
    assert 2**-5 < rows(json.loads(out))["e5m6"]["error"] < 2**-3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("add --error -1", "--error takes a bound"),
        ("add --error nan", "--error takes a bound"),
        ("add --plot a.pdf", "a .png or .svg file"),
        ("add --plot kernels.py/a.png", "is not a folder"),
        ("add --format e8m31,half", "unknown format 'half'"),
        ("add --format z=e5m6", "add has only a, b"),
        ("add absent.csv", "cannot read absent.csv"),
        ("kernels.py:ready", "compiled already"),
        ("kernels.py:pairs", "compiled already"),
        ("supercap --format q8.8", "cannot take the format q8.8"),
        ("supercap --set lane=2", "no setting 'lane'"),
    ],
)
def test_bad_requests_are_refused(tailrace, line, message):
    status, out, err = tailrace(f"explore {line}")
    assert (status, out) == (2, "") and message in err


def test_without_matplotlib_a_plot_says_how_to_install_it_before_any_work(tailrace, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    status, _, err = tailrace("explore add absent.csv --plot a.png")
    assert status == 1 and "pip install 'tailrace[plot]'" in err


@pytest.mark.slow
def test_supercap_has_a_row_for_a_solve_that_does_not_converge(tailrace, monkeypatch):
    monkeypatch.setattr(explore, "read_or_make", lambda folder: replace(example(), step_limit=19))
    report = tailrace("explore supercap --format e8m7,e8m31 --error 1e-7 --json").json
    assert "did not converge in 19 steps" in rows(report)["e8m7"]["failure"]
    row = rows(report)[report["cheapest"]]
    assert row["format"] == "e8m31" and 1e-11 < row["error"] < 1e-8 < report["spread"] < 1e-2
    assert report["golden_steps"] <= row["steps"] and row["estimated"] and row["area"] > row["luts"] > 0
    cutoffs = [other["cutoff"] for other in report["other_cutoffs"]]
    assert len(set(cutoffs) - {report["cutoff"]}) == 4 and max(cutoffs) <= 9


@pytest.mark.slow
def test_supercap_repeats_the_papers_study(tailrace):
    errors = {format: row["error"] for format, row in rows(tailrace("explore supercap --json").json).items()}
    assert errors["binary64"] < errors["e10m35"] < errors["e8m31"] < errors["binary32"]
    assert errors["e11m31"] == pytest.approx(errors["e8m31"], rel=0.5)
    assert errors["fixed"] < 1e-6
