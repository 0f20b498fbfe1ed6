import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pyslang
import pytest

from tailrace.designs import DESIGNS
from tailrace.flows import Flow
from tailrace.tools.toolchain import ToolError, require

slow = pytest.mark.slow
KERNEL = "kernels.py:scale --format e5m6 --set shapes.v=2"
FLOWS = [flow.value for flow in Flow]


def exported(tailrace, target, flow):
    return tailrace(f"export {target} --for {flow} -o out --json").json["name"]


def bench(*options):
    """What the bench prints, when it is run as its README says."""
    sources = [path.name for path in Path("out").glob("*.v")]
    require("iverilog").run("-s", "bench", "-o", "bench.vvp", *sources, cwd=Path("out"))
    return require("vvp").run("bench.vvp", *options, cwd=Path("out"))


def slangs_errors(path):
    compilation = pyslang.ast.Compilation()
    compilation.addSyntaxTree(pyslang.syntax.SyntaxTree.fromFile(str(path)))
    return [each.code for each in compilation.getAllDiagnostics() if each.isError()]


@pytest.mark.one_in(2)
@pytest.mark.parametrize(("flow", "table", "words"), [("vitis", "wanted", 190), ("quartus", "results", 2000)])
def test_a_kernels_bench_passes_and_can_fail(tailrace, flow, table, words):
    """On a card, 2,000 results of six bytes are packed into 188 words, and each of two jobs has a status."""
    exported(tailrace, KERNEL, flow)
    assert f"PASS: {words} words" in bench("+serial") and not slangs_errors("out/tailrace_scale.v")
    first, *others = Path(f"out/{table}.hex").read_text().splitlines()
    Path(f"out/{table}.hex").write_text("\n".join([f"{int(first, 16) ^ 1:x}", *others]))
    with pytest.raises(ToolError, match="FAIL: word 0 is"):
        bench()


@slow
@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("target", [*DESIGNS, "kernels.py:pairs"])
def test_every_design_exports_for_every_flow(tailrace, target, flow):
    if target.endswith("pairs") and flow == "quartus":
        assert "choose the part stratix10" in tailrace(f"export {target} --for quartus").err
        return
    name = exported(tailrace, target, flow)
    assert "PASS" in bench() and not slangs_errors(f"out/tailrace_{name}.v")
    assert flow != "vitis" or "PASS" in bench("+serial")


@slow
def test_a_store_in_two_banks_passes_on_a_memory_that_serves_a_burst_at_a_time(tailrace):
    exported(tailrace, "gradient --set elements=1 --set window=64", "vitis")
    assert "PASS" in bench("+serial")


def test_a_card_reports_errors_in_its_status_word(tailrace):
    exported(tailrace, KERNEL, "vitis")
    for option, status in ("+fail_reads", 3), ("+fail_writes", 5):
        with pytest.raises(ToolError, match=f"FAIL: word 0 is 0+{status},"):
            bench(option)
    writes, *others = Path("out/given.hex").read_text().splitlines()
    Path("out/given.hex").write_text("\n".join([writes[:-3] + "ffc", *others]))
    with pytest.raises(ToolError, match=r"FAIL: word 0 is 0+9,"):
        bench()


def fusesoc(target):
    """Its output, and the calls of Vivado and Quartus, which are scripts there."""
    icarus, stubs = require("iverilog"), Path("stubs").resolve()
    stubs.mkdir(exist_ok=True)
    (stubs / "calls").write_text("")
    for tool in "vivado", "quartus_sh", "quartus_map", "quartus_syn":
        (stubs / tool).write_text(f'#!/bin/sh\necho {tool} "$@" >> "{stubs}/calls"\n')
        (stubs / tool).chmod(0o755)
    path = os.pathsep.join([str(stubs), str(icarus.path.parent), require("verilator").environment["PATH"]])
    line = [Path(sys.executable).with_name("fusesoc"), "--cores-root", ".", "run", "--target", target]
    done = subprocess.run(
        [*line, "tailrace:generated:tailrace_add"],
        cwd="out",
        env={**icarus.environment, "PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + (stubs / "calls").read_text()


def test_fusesoc_runs_the_core_and_asks_vivado_for_synthesis_alone(tailrace):
    exported(tailrace, "add --format e5m6", "fusesoc")
    assert "PASS: " in fusesoc("sim")
    assert "_synth.tcl" in (log := fusesoc("synth")) and "_run.tcl" not in log


@slow
def test_fusesoc_starts_quartus(tailrace):
    exported(tailrace, "add --format e5m6 --part stratix10", "fusesoc")
    assert "quartus_map" in fusesoc("synth")


def test_the_header_and_the_kernels_description_agree_with_the_manifest(tailrace):
    exported(tailrace, KERNEL, "vitis")
    manifest = json.loads(Path("out/tailrace_scale.json").read_text())
    found = re.findall(r"#define TAILRACE_SCALE_(\w+) (\w+)\n", Path("out/tailrace_scale.h").read_text())
    macros = {name: int(value, 0) for name, value in found}
    assert macros["PARAMETER_OFFSET_ADDRESS"] == manifest["parameters"][1]["address"] == 4
    assert (macros["IN_V_OFFSET"], macros["IN_V_STRIDE"], macros["IN_V_COUNT"]) == (16, 16, 2)
    for argument in ElementTree.parse("out/kernel.xml").iter("arg"):
        assert macros[f"ARGUMENT_{argument.get('name').upper()}"] == int(argument.get("offset"), 0)


@pytest.mark.parametrize("flow", ["vivado", "quartus"])
def test_a_users_names_never_reach_a_script(tailrace, flow):
    Path("odd.py").write_text("def f(é, É, *, k=1):\n    return é + É * k\nglobals()['$[exit]*/\"'] = f\n")
    assert not tailrace("export", 'odd.py:$[exit]*/"', "--format", "e4m3", "--for", flow, "-o", "out").status
    for path in Path("out").iterdir():
        text = re.sub(r"//.*", "", path.read_text()) if path.suffix == ".v" else path.read_text()
        assert path.suffix == ".json" or not re.search(r"\[exit|é", text), path
    names = re.findall(r"#define (\w+)", next(Path("out").glob("*.h")).read_text())
    assert len(names) == len(set(names))


@slow
def test_a_large_design_gets_a_floorplan_by_die(tailrace):
    exported(tailrace, "spgemm --preset vu9p", "vivado")
    dies = re.findall(
        r"USER_SLR_ASSIGNMENT SLR\d \[get_cells \{(.*)\}\]", Path("out/floorplan.xdc").read_text()
    )
    assert dies == ["core_unit0 core_unit1", "core_unit2", "core_unit3 core_unit4"]
