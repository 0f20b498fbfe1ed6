import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import tailrace as tr
from tailrace.cards import host
from tailrace.cards.kernel import CardBuild
from tailrace.cards.xrt import Kernel
from tailrace.cores.errors import CycleLimitError
from tailrace.designs import DESIGNS, load
from testbench.tailrace.cards.conftest import make

slow = pytest.mark.slow
pytestmark = pytest.mark.skipif(not shutil.which("tclsh"), reason="the stand-in for Vivado needs tclsh")

SOURCE = """
import numpy as np

def blend(x, y, *, k):
    return k * x + y

mix = blend

def bump(y, x, at, offset):
    y += x
    while at == 77:
        y[0] += 1
    return x[at] + offset
"""
BLEND = "mine.py:mix --format e5m6 --part U280"


@pytest.fixture
def mine(tailrace):
    Path("mine.py").write_text(SOURCE)
    return runpy.run_path("mine.py")


def test_a_kernel_runs_on_a_card_and_a_fault_spoils_only_its_own_call(mine, linked, pyxrt, monkeypatch):
    xclbin, pipe = linked(BLEND), tr.compile(mine["blend"], format="e5m6", part="xcu280")
    x, y = np.random.default_rng(0).normal(size=(2, 30, 20))
    assert np.array_equal(tr.run(pipe, x, y, k=3, xclbin=xclbin), pipe.model(x, y, k=3))
    assert Path("out/link.cfg").read_text().endswith(".m_axi_gmem:HBM[0]\n")

    for kind, message in ("read", "buffer read"), ("write", "no status was written"):
        pyxrt.loaded.failing = kind, 0
        with pytest.raises(tr.TailraceError, match=f"blend failed on the card: .*{message}"):
            tr.run(pipe, x[0], y[0], k=3, xclbin=xclbin)
    pyxrt.loaded.failing, pyxrt.loaded.starts = None, 0
    monkeypatch.setattr(host, "MOST_BATCH_BYTES", 50)
    assert np.array_equal(tr.run(pipe, x[0], 1, k=-2, xclbin=xclbin), pipe.model(x[0], 1, k=-2))
    assert pyxrt.loaded.starts == 3 and tr.run(pipe, [], [], k=1, xclbin=xclbin).size == 0

    other = tr.compile(mine["blend"], format="e5m7", part="xcu280")
    with pytest.raises(tr.TailraceError, match="does not hold this hardware"):
        tr.run(other, x, y, k=3, xclbin=xclbin)
    with pytest.raises(tr.TailraceError, match="cannot open the card 3"):
        tr.run(pipe, x, y, k=3, xclbin=xclbin, device=3)
    with pytest.raises(tr.TailraceError, match=r"cannot load mine\.py"):
        tr.run(pipe, x, y, k=3, xclbin="mine.py")
    pyxrt.loaded.bank_bytes = 4096
    with pytest.raises(tr.TailraceError, match="cannot allocate"):
        tr.run(pipe, x, y, k=3, xclbin=xclbin)

    parameters = json.loads(Path("out/tailrace_mix.xo").read_text())["parameters"]
    wanted = {"NUM_READ_OUTSTANDING": 32, "NUM_WRITE_OUTSTANDING": 32, "MAX_BURST_LENGTH": 64}
    assert {name: parameters[f"m_axi_gmem.{name}"] for name in wanted} == wanted


def test_what_cannot_run_on_a_card_is_refused(mine):
    pipe = tr.compile(mine["blend"], format="e4m3")
    for hardware, options, message in (
        (pipe, {"xclbin": "none.xclbin"}, "there is no file none.xclbin"),
        (pipe, {"xclbin": "mine.py"}, "cannot import pyxrt"),
        (pipe, {"xclbin": "mine.py", "device": -1}, "a card's index"),
        (pipe, {"xclbin": "mine.py", "port": "simulated"}, "either"),
        (mine["blend"], {"xclbin": "mine.py"}, "is not compiled"),
        (
            tr.compile(mine["blend"], format="e4m3", part="ecp5-85k"),
            {"xclbin": "mine.py"},
            "no card of Vitis",
        ),
    ):
        with pytest.raises(tr.TailraceError, match=message):
            tr.run(hardware, 1, 2, k=3, **options)


@slow
def test_a_program_runs_on_a_card(mine, linked, pyxrt, monkeypatch):
    x, y = np.arange(40), np.ones(40, np.int64)
    np.savez("bump.npz", y=y, x=x, at=3, offset=5)
    xclbin = linked("mine.py:bump --inputs bump.npz --part U250")
    assert "PASS" in make("check").stdout
    program = tr.program(mine["bump"], y, x, 3, 5, part="xcu250")
    x, y = np.arange(300) * 7, np.ones(300, np.int64)
    assert tr.run(program, y, x, -2, -(2**40 + 5), xclbin=xclbin) == x[-2] - 2**40 - 5
    assert np.array_equal(y, x + 1)
    with pytest.raises(IndexError, match=r"mine\.py"):
        tr.run(program, y, x, 300, 0, xclbin=xclbin)
    monkeypatch.setattr(host, "_GRACE_SECONDS", 0.5)
    with pytest.raises(CycleLimitError, match="xbutil reset"):
        tr.run(program, y, x, 77, 0, xclbin=xclbin, max_cycles=1000)


@slow
def test_the_exported_host_passes_and_can_fail(mine, linked):
    linked(BLEND)
    assert "PASS" in make("check").stdout
    *others, last = Path("out/wanted.hex").read_text().splitlines()
    Path("out/wanted.hex").write_text("\n".join([*others, f"{int(last, 16) ^ 1:0128x}"]))
    assert f"FAIL: word {len(others)} is" in make("check").stderr


@slow
@pytest.mark.parametrize("name", DESIGNS)
def test_every_design_links_and_passes_its_checks_on_a_card(linked, pyxrt, name):
    xclbin, design, module = linked(name), tr.design(name), load(name)
    if isinstance(design, tr.Program):
        checks = module.check(design, tr.run(design, **module.example(design), xclbin=xclbin))
    else:
        build = CardBuild.of(design)
        checks = module.check(host.CardHost(build, Kernel(str(xclbin), build.unit)))
    assert all(each.error <= each.bound for each in checks)
    if name == "gradient":
        assert "PASS" in make("check").stdout
