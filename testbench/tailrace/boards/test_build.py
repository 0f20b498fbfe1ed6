import re
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tailrace as tr
from tailrace.boards.platforms import Pll
from tailrace.boards.room import budget_with_room
from tailrace.boards.top import design_of, fingerprint
from tailrace.cores.graph.storage import Area
from tailrace.cores.parts import parse_part
from tailrace.tools import artix


@pytest.mark.parametrize(
    ("source", "wanted", "mhz"), [(25, 75, 75), (25, 70, 62.5), (100, 90, 90), (100, 33, 30)]
)
def test_the_pll_gives_no_more_than_is_wanted(source, wanted, mhz):
    pll = Pll.nearest(source, wanted)
    assert pll.mhz == source * pll.multiplier / pll.divider == mhz


@pytest.mark.slow
@pytest.mark.parametrize(
    ("board", "file", "pin"), [("ULX3S-85F", "top.lpf", '"M1"'), ("artya7_100", "top.xdc", "A9")]
)
def test_a_platform_gets_its_build_files(tailrace, board, file, pin):
    report = tailrace(f"build add --format e5m6 --board {board} --files-only -o out --json").json
    assert report["bitstream"] is None and "out/tailrace_add_board.v" in report["files"]
    assert pin in Path("out", file).read_text()


def test_a_ulx3s_keeps_its_esp32_from_taking_over_and_leaves_the_usb_chips_pin_alone(tailrace):
    tailrace("build add --format e5m6 --board ulx3s-85f --files-only")
    pins = dict(re.findall(r'LOCATE COMP "(\w+)" SITE "(\w+)"', Path("build/top.lpf").read_text()))
    high = re.findall(r"connect \\(\w+) (?:\[0\] )?1'1", Path("build/top.il").read_text())
    assert {pins[port] for port in high if port in pins} == {"L2", "F1"} and "L3" not in pins.values()


@pytest.fixture
def axpy(tailrace):
    """The arguments that name a small program."""
    Path("axpy.py").write_text("def axpy(x, y):\n    y += 3 * x\n    return y.sum()\n")
    x = np.arange(300, dtype=np.int32)
    np.savez("x.npz", x=x, y=x[::-1])
    return "axpy.py:axpy --inputs x.npz"


def test_a_program_that_would_crowd_out_the_boards_logic_gets_less_budget():
    part = parse_part("ecp5-85k")

    def lowered(budget, *, has_dram=True, **area):
        program = SimpleNamespace(timing=SimpleNamespace(part=part), area=Area(**area))
        return budget_with_room(program, budget, has_dram=has_dram)

    assert lowered(None, luts=39_000, dsps=100, brams=150) is None
    assert lowered(None, luts=30_000, brams=208) == {"luts": 40_000, "dsps": 100, "brams": 196}
    assert lowered({"luts": 9000}, luts=8000, brams=150, has_dram=False)["brams"] == 138
    assert 50_000 < lowered(1.0, luts=80_000)["luts"] < part.luts - 12_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("board", "clock", "size"), [("ulx3s-85f", 50, 32 << 20), ("ecpix5-85 --ip 192.0.2.2", 75, 512 << 20)]
)
def test_a_program_gets_the_dram_and_the_fingerprint_that_python_expects(tailrace, axpy, board, clock, size):
    report = tailrace(f"build {axpy} --board {board} --files-only --json").json
    assert (report["clock_mhz"], report["memory_bytes"], report["budget"]) == (clock, size, None)
    program = tr.program(runpy.run_path("axpy.py")["axpy"], **np.load("x.npz"), part="ecp5-85k")
    assert report["fingerprint"] == f"{fingerprint(design_of(program)):016x}"
    assert len(re.findall(r'LOCATE COMP "\w+__dq__io', Path("build/top.lpf").read_text())) == 16


@pytest.mark.slow
@pytest.mark.parametrize("name", ["spgemm", "gradient"])
def test_a_design_with_a_store_gets_the_dram(tailrace, name):
    assert tailrace(f"build {name} --board ecpix5-85 --files-only --json").json["memory_bytes"] == 512 << 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("add --board ulx3s-86f", "Did you mean ULX3S_85F_Platform"),
        ("add --board U250", "is a card; use `tailrace export --for vitis --part U250`"),
        ("spgemm --board ulx3s-85f --clock 200", "needs a clock of 25 to 133 MHz, not 200"),
        ("add --board tinyfpga_bx", "has no UART"),
        ("add --board ulx3s-85f --part xcvu9p", "choose the board's part, ecp5-85k"),
        ("add --board ulx3s-85f --baud 20000000", "cannot give 20,000,000 baud"),
        ("add --board ulx3s-85f --ip 192.0.2.2", "no Ethernet on ulx3s-85f"),
        ("add --board ecpix5-85 --ip 192.0.2", "--ip takes a free address"),
        ("add --board ecpix5-85 --ip 127.0.0.1", "--ip takes a free address"),
        ("add --board ecpix5-85 --ip 192.0.2.2 --clock 30", "needs a clock of 40 MHz or more"),
        ("add --board ulx3s-85f --memory dram", "has no use for memory"),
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
