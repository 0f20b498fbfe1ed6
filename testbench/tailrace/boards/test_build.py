import shutil
from pathlib import Path

import pytest

from tailrace.boards.platforms import Pll
from tailrace.tools import artix


@pytest.mark.parametrize(
    ("source", "wanted", "mhz"), [(25, 75, 75), (25, 70, 62.5), (100, 90, 90), (100, 33, 30)]
)
def test_the_pll_gives_no_more_than_is_wanted(source, wanted, mhz):
    pll = Pll.nearest(source, wanted)
    assert pll.mhz == source * pll.multiplier / pll.divider == mhz


@pytest.mark.parametrize(
    ("board", "file", "pin"),
    [("ULX3S-85F", "top.lpf", '"M1"'), pytest.param("artya7_100", "top.xdc", "A9", marks=pytest.mark.slow)],
)
def test_a_platform_gets_its_build_files(tailrace, board, file, pin):
    report = tailrace(f"build add --format e5m6 --board {board} --files-only -o out --json").json
    assert report["bitstream"] is None and "out/tailrace_add_board.v" in report["files"]
    assert pin in Path("out", file).read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("add --board ulx3s-86f", "Did you mean ULX3S_85F_Platform"),
        ("add --board tinyfpga_bx", "has no UART"),
        ("add --board ulx3s-85f --part xcvu9p", "choose the board's part, ecp5-85k"),
        ("add --board ulx3s-85f --baud 20000000", "cannot give 20,000,000 baud"),
        ("spgemm --board ulx3s-85f", "reads a store of chunks"),
        ("jacobi --board ulx3s-85f --set devices=2", "one device without cables"),
    ],
)
def test_bad_requests(tailrace, arguments, message):
    status, _, err = tailrace(f"build {arguments}")
    assert status == 2 and message in err and not Path("build").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("board", "clock"), [("ulx3s-85f", 75), ("ecpix5-85", 90)])
def test_a_bitstream_meets_timing(tailrace, board, clock):
    report = tailrace(f"build kernels.py:cube --format e5m6 --board {board} --json").json
    assert report["mhz"] >= report["clock_mhz"] == clock
    assert b"\xff\xff\xbd\xb3" in Path(report["bitstream"]).read_bytes()[:200]  # the ECP5's preamble


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which(artix.PROGRAM), reason=f"PATH has no {artix.PROGRAM}")
def test_an_arty_is_routed_and_gets_a_bitstream_if_that_can_be_packed(tailrace):
    report = tailrace("build kernels.py:cube --format e5m6 --board artya7_100 --json").json
    assert report["part"] == "xc7a100t" and report["mhz"] >= report["clock_mhz"] == 100
    assert "LUT.INIT" in Path("build/tailrace_cube.fasm").read_text()
    assert report["note"] == artix.missing_for_a_bitstream() and bool(report["bitstream"]) != bool(
        report["note"]
    )
    assert (
        report["note"] or b"\xaa\x99\x55\x66" in Path(report["bitstream"]).read_bytes()[:400]
    )  # its sync word


@pytest.mark.slow
def test_without_its_router_an_arty_gets_build_files_and_the_remedy(tailrace, monkeypatch):
    monkeypatch.setattr(artix, "PROGRAM", "nextpnr-that-is-missing")
    status, out, _ = tailrace("build add --format e5m6 --board artya7_100")
    assert (
        status == 0
        and "add for xc7a100t at 167 MHz" in out
        and "needs nextpnr-that-is-missing on PATH" in out
    )
    assert Path("build/top.xdc").exists()


@pytest.mark.slow
def test_a_miss_says_by_how_much_and_leaves_no_bitstream(tailrace):
    status, _, err = tailrace("build kernels.py:cube --format e5m6 --board ulx3s-85f --clock 300")
    assert status == 1 and "ns too slow for 300; give --clock" in err and not Path("build").exists()
