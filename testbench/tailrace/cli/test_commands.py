"""`list`, `setup`, `verilog` and `synth`, as users run them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import tailrace as tr
from tailrace.designs import DESIGNS
from tailrace.hw.hls.library import CORES

SMALL = "--format e5m6"


def test_list(tailrace):
    listed = tailrace("list --json").json
    assert {core["name"] for core in listed["cores"]} == {*CORES, "cast"}
    assert "small" in listed["designs"][0]["presets"]
    assert {"add", "supercap", "ecp5-85k", "binary32"} <= set(tailrace("LIST").out.split())


def test_setup(tailrace):
    tools = tailrace("setup --json").json["tools"]
    assert set(tools) == {"verilator", "iverilog", "yosys"}
    assert tools["yosys"]["path"] in tailrace("setup").out


def test_verilog_goes_to_standard_output_alone(tailrace):
    assert tailrace(f"verilog add {SMALL}") == (0, tr.verilog(tr.compile(np.add, format="e5m6")), "")
    status, out, err = tailrace(f"verilog kernels.py:scale {SMALL}")
    assert (status, err) == (0, "loading\ntracing\n")
    assert "module tailrace_scale" in out
    assert "loading" not in out


def test_a_folder_gets_the_verilog_and_its_manifest(tailrace):
    assert tailrace(f"verilog SUB {SMALL} --name my_top --part ECP5-85K --mhz 50 -o", "[b]a/:x:").status == 0
    folder = Path("[b]a/:x:")
    assert sorted(path.name for path in folder.iterdir()) == ["my_top.json", "my_top.v"]
    manifest = json.loads((folder / "my_top.json").read_text())
    assert (manifest["module"], manifest["part"], manifest["mhz"]) == ("my_top", "ecp5-85k", 50)
    assert [(field["name"], field["offset"]) for field in manifest["inputs"]] == [("a", 0), ("b", 16)]
    assert re.findall(r"^module (\w+)", (folder / "my_top.v").read_text(), re.M) == ["my_top"]
    assert "wrote [b]a/:x:/tailrace_sub.v" in tailrace(f"verilog sub {SMALL} -o", str(folder)).out


def test_formats_and_settings_reach_the_compiler(tailrace):
    options = "--format X=binary16 --format e5m6,k=bfloat16 --set shapes.v=2x3 --set Latency=20.0"
    manifest = tailrace(f"verilog kernels.py:SCALE {options} --json").json
    fields = manifest["inputs"] + manifest["parameters"]
    assert [(f["name"], f["format"], f["shape"]) for f in fields] == [
        ("x", "binary16", []),
        ("v", "e5m6", [2, 3]),
        ("k", "bfloat16", []),
        ("offset", "e5m6", []),
    ]
    assert manifest["latency"] == 20
    assert "module tailrace_scale" in manifest["verilog"]


def test_a_range_makes_a_sine_smaller(tailrace):
    assert len(tailrace(f"verilog sin {SMALL} --set ranges.x=(0,0.5)").out) < len(
        tailrace(f"verilog sin {SMALL}").out
    )


def test_a_bare_cast(tailrace):
    ports = tailrace("verilog cast --set to=Binary16 --bare --enable --json").json["ports"]
    assert {port["name"]: port["width"] for port in ports} == {"clk": 1, "ce": 1, "x": 43, "result": 16}


@pytest.mark.parametrize(("name", "options"), [("cube", SMALL), ("erf", SMALL), ("ready", ""), ("pairs", "")])
def test_whatever_a_file_names_is_called_so(name, options, tailrace):
    files = tailrace(f"verilog kernels.py:{name} {options} -o out --json").json["files"]
    assert files == [f"out/tailrace_{name}.v", f"out/tailrace_{name}.json"]


@pytest.mark.parametrize("is_first", [True, False])
def test_a_failed_write_leaves_the_folder_as_it_was(is_first, tailrace, monkeypatch):
    Path("out").mkdir()
    if not is_first:
        tailrace(f"verilog add {SMALL} -o out")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}

    synced = []

    def sync_only_one(descriptor):
        if synced:
            raise OSError(28, "No space left on device")
        synced.append(descriptor)

    monkeypatch.setattr("os.fsync", sync_only_one)
    assert tailrace("verilog add --format e4m3 -o out").status == 2
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_synth(tailrace):
    report = tailrace("synth mul --format e5m16 --bare --json").json
    assert (report["dsps"], report["brams"], report["urams"], report["mhz"]) == (1, 0, 0, None)
    assert report["luts"] > 0 < report["ffs"]
    assert report["shares"]["dsps"] == 1 / 6840
    out = tailrace("synth mul --format e5m16 --bare").out
    assert re.search(rf"total +{report['luts']} +{report['ffs']} +1 ", out)
    assert "300 MHz is assumed" in out
    assert f"yosys {report['tools']['yosys']}" in out


@pytest.mark.slow
def test_synth_has_a_row_for_the_lanes(tailrace):
    assert re.search(r"tailrace_pairs_\w+, each of 2 +\d+", tailrace("synth kernels.py:pairs").out)


@pytest.mark.slow
def test_synth_routes(tailrace):
    line = f"synth add {SMALL} --bare --route --part ecp5-85k --mhz 50"
    assert tailrace(f"{line} --json").json["mhz"] > 50
    assert "meets the 50 MHz" in tailrace(line).out


@pytest.mark.parametrize("design", DESIGNS)
def test_every_design_describes_itself_for_the_manifest(design):
    described = tr.design(design, preset="board").describe()
    assert described.get("arguments") or (described["inputs"] and described["outputs"])
