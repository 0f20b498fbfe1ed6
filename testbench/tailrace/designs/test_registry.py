import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tailrace as tr
from tailrace import designs
from testbench.tailrace.cli.conftest import tailrace

__all__ = ["tailrace"]

EXAMPLE = Path(__file__).parents[3] / "examples" / "ranking"
KERNEL = """
'''Doubles.'''
import tailrace as tr
PRESETS = {"small": "e4m3"}
def build(preset):
    return tr.compile(lambda x: x + x, format=PRESETS[preset])
"""
HOSTED = """
'''Sums the smallest values.'''
import numpy as np
import tailrace as tr
from tailrace.designs import Check
PRESETS = {"small": None}
def running(x):
    return np.cumsum(x)
def prepare(values, count=3):
    return (np.sort(values).astype(np.int32),), count
def build(preset):
    return tr.program(running, np.zeros(64, np.int32)).with_host(prepare, lambda sums, count: sums[count - 1])
def example(design):
    return {"values": np.arange(32)[::-1]}
def check(design, result):
    return [Check("the sum", float(abs(result - 3)), 0)]
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder that Python searches for packages."""
    (folder := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(folder)
    designs.installed.cache_clear()
    yield folder
    designs.installed.cache_clear()


def test_a_package_adds_a_design(tailrace, site):
    shutil.copytree(EXAMPLE, "source")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", site, "./source"], check=True
    )
    listed = {"name": "pagerank", "summary": "PageRank of a dense graph, by power iteration"}
    assert tailrace("list --json").json["designs"][-1] == listed | {"presets": ["small", "large"]}

    links = np.random.default_rng(0).dirichlet(np.ones(9), 9).T.astype(np.float32)
    expected = runpy.run_path("source/ranking.py")["pagerank"](links, 0.5, 7)
    np.savez("web.npz", links=links, damping=0.5, steps=7)
    assert not tailrace("run PageRank --inputs web.npz --engine model --set pages=8 -o out.npz").status
    np.testing.assert_allclose(np.load("out.npz")["result"], expected, rtol=1e-6)
    for line, message in (
        ("verilog pagerank --preset huge", "choose from small, large"),
        ("verilog pagerank --set lanes=2", "unexpected keyword argument 'lanes'"),
        ("plan pagerank", "needs arguments to run on"),
    ):
        assert (outcome := tailrace(line)).status == 2 and message in outcome.err


@pytest.mark.slow
def test_a_design_may_have_host_functions(tailrace, site):
    (record := site / "mine-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[tailrace.designs]\nleast = least")
    (site / "least.py").write_text(HOSTED)

    design = tr.design("least")
    assert design.model([9, 2, 5], count=2) == design.function([9, 2, 5], 2) == 7
    with pytest.raises(tr.InputError, match="the arguments are values, count"):
        design.model([1], cuont=1)
    run, plan = tailrace("run least --json").json, tailrace("plan least --json").json
    assert run["copy_cycles"] == plan["copy_cycles"] == 32 * (4 + 8) // 64
    assert run["cycles"] == run["device_cycles"] + 6 and run["prepare_seconds"] > 0
    assert plan["cycles"] == pytest.approx(run["cycles"], rel=0.15)
    assert tailrace("sim least --simulator icarus --json").json["checks"][0]["error"] == 0


def test_a_broken_package_harms_only_its_own_design(tailrace, site):
    (record := site / "mine-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: mine\nVersion: 1\n")
    entries = {
        "double": "doubling",
        "broken": "absent",
        "hollow": "json",
        "jacobi": "absent",
        "exp": "absent",
    }
    lines = (f"{name} = {module}" for name, module in entries.items())
    (record / "entry_points.txt").write_text("\n".join(["[tailrace.designs]", *lines]))
    (site / "doubling.py").write_text(KERNEL)

    outcome = tailrace("list --json")
    assert [each["name"] for each in outcome.json["designs"]] == [*designs.DESIGNS, "double"]
    assert "cannot import absent, the design broken" in outcome.err and "needs a dictionary" in outcome.err
    assert tr.design("Double").model(1.5) == 3 and "module tailrace_double" in tailrace("verilog double").out
    assert "is no program" in tailrace("run double --inputs x.npz").err
