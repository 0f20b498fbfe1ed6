"""Programs as targets. One small program serves all the quick tests, so that its simulator is built once."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tailrace.cli.programs import parse_budget
from tailrace.tools.toolchain import ToolError
from testbench.tailrace.flows.test_export import bench, slangs_errors

slow = pytest.mark.slow
PROGRAMS = """
import numpy as np
import tailrace as tr

def bump(y, x, at=3):
    y += x
    return y.sum(), x[at]

def halve(x, tolerance):
    while abs(x).max() > tolerance:
        x = (x + 1) / 2 - 0.5
    return x

def root(x, steps=0):
    guess = x + 1
    while abs(guess * guess - x).max() > 1e-5:
        guess = (guess + x / guess) / 2
    return guess

def spin(x):
    while x[0] != 7:
        x[0] += 2
"""
BUMP = "programs.py:bump --inputs bump.npz"
X, Y = np.arange(40, dtype=np.int16), np.ones(40, dtype=np.int16)


@pytest.fixture(autouse=True)
def _files(tailrace):
    Path("programs.py").write_text(PROGRAMS)
    np.savez("bump.npz", x=X, y=Y)


def written(name="out.npz"):
    with np.load(name) as arrays:
        return {key: (str(array.dtype), array.tolist()) for key, array in arrays.items()}


@pytest.mark.parametrize("engine", ["rtl", "model", "golden"])
def test_run_writes_the_results_and_the_arguments_that_change(tailrace, engine):
    report = tailrace(f"run {BUMP} -o out.npz --engine {engine} --set AT=5 --json").json
    assert written() == {
        "result_0": ("int64", 820),
        "result_1": ("int16", 5),
        "y": ("int16", (X + 1).tolist()),
    }
    assert report["engine"] == engine and (report["cycles"] is None) == (engine != "rtl")
    if engine == "rtl":
        assert report["bytes_read"] >= 160 and {line["source"] for line in report["lines"]} >= {"y += x"}


def test_what_the_program_raises_is_bad_input_with_its_line_and_leaves_no_file(tailrace):
    status, _, err = tailrace(f"run {BUMP} -o out.npz --set at=40")
    assert status == 2 and "IndexError: programs.py:7" in err and not Path("out.npz").exists()


def test_max_cycles_ends_a_run(tailrace):
    status, _, err = tailrace(f"run {BUMP} --max-cycles 5e1")
    assert status == 1 and "max_cycles=50" in err
    np.save("zero.npy", np.zeros(1, np.int32))
    status, _, err = tailrace("run programs.py:spin --inputs zero.npy --engine model --max-cycles 1000")
    assert status == 1 and "max_cycles=1,000" in err


@pytest.mark.parametrize(
    "save",
    [
        lambda: np.savez("in.npz", Y, X),
        lambda: np.savez_compressed("in.npz", X=X.astype(">i2"), Y=Y, at=3),
    ],
    ids=["in order", "capitals and big-endian"],
)
def test_inputs_as_users_save_them(tailrace, save):
    save()
    assert not tailrace("run programs.py:bump --inputs in.npz -o out.npz --engine model").status
    assert written()["result_1"] == ("int16", 3) and written()["y"] == ("int16", (X + 1).tolist())


def test_a_saved_python_float_leaves_an_arrays_dtype_as_it_is(tailrace):
    Path("scaled.py").write_text("def scaled(x, k):\n    return k * x\n")
    np.savez("in.npz", x=np.float32([1, 2]), k=0.5, expected=[0.5, 1])
    status, _, err = tailrace("run scaled.py:scaled --inputs in.npz -o out.npz --engine model --set k=2")
    assert not status and "expected, which is no argument" in err
    assert written() == {"result": ("float32", [2, 4])}


def test_verilog_has_a_manifest_with_the_registers_and_the_memory(tailrace):
    assert not tailrace(f"verilog {BUMP} --part ecp5-85k --budget 50% -o out --name adder").status
    manifest = json.loads(Path("out/adder.json").read_text())
    assert (manifest["interface"], manifest["memory"]["word_bytes"]) == ("program", 16)
    assert {port["name"].rpartition("_")[0] for port in manifest["ports"]} == {"", "s_axil", "m_axi_0"}
    assert {"x", "y", "at"} <= {register["name"] for register in manifest["call_registers"]}
    assert not slangs_errors("out/adder.v")


def test_a_program_that_its_file_compiles_needs_inputs_only_to_run(tailrace):
    with Path("programs.py").open("a") as file:
        file.write("ready = tr.program(bump, np.zeros(9, np.int16), np.zeros(9, np.int16))\n")
    assert "module tailrace_ready" in tailrace("verilog programs.py:ready").out
    assert "give them with --inputs" in tailrace("sim programs.py:ready").err
    assert "--budget does not apply" in tailrace("verilog programs.py:ready --budget 0.5").err
    assert not tailrace("run programs.py:ready --inputs bump.npz --engine model -o out.npz").status
    assert written()["result_0"] == ("int64", 820)


@pytest.mark.parametrize(
    ("text", "budget"),
    [
        ("0.5", 0.5),
        ("1", 1),
        (" 25 %", 0.25),
        ("0,5", 0.5),
        ("LUTs=2e4, dsps=40", {"luts": 20000, "dsps": 40}),
    ],
)
def test_budgets_as_users_type_them(text, budget):
    assert parse_budget(text) == budget


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run programs.py:bump", "with --inputs FILE.npz"),
        ("run programs.py:halve --inputs bump.npz", "has no tolerance, but has y; write it as np.savez"),
        ("run programs.py:root --inputs bump.npz", "has y, which is no argument, and has no steps"),
        (f"run {BUMP} -o bump.npz", "bump.npz"),
        (f"run {BUMP} -o out.csv", "end the name with .npz"),
        (f"verilog {BUMP} --set size=3", "has no setting 'size'"),
        (f"verilog {BUMP} --budget 20000", "takes a share of the part"),
        (f"verilog {BUMP} --budget luts=100", "needs at least"),
        (f"verilog {BUMP} --bare", "cannot be bare"),
        ("verilog add --inputs bump.npz", "--inputs applies only to a function"),
        ("verilog kernels.py:cube --budget luts=5", "but the budget has 5 LUTs"),
    ],
)
def test_bad_requests(tailrace, line, message):
    status, _, err = tailrace(line)
    assert status == 2 and message in err


@slow
def test_explore_weighs_formats_and_tells_of_one_that_does_not_converge(tailrace):
    np.savez("in.npz", x=np.float32([2, 3, 10]))
    line = "explore programs.py:root --inputs in.npz --format bfloat16,binary32,binary64 --error 1e-6 --json"
    report = tailrace(line).json
    coarse, single, double = report["formats"]
    assert coarse["failure"] == "its loops do not converge" and report["cheapest"] == "binary32"
    assert double["error"] == 0 < single["error"] < 2**-22 and single["luts"] < double["luts"]


@slow
@pytest.mark.parametrize("simulator", ["verilator", "icarus"])
def test_sim_runs_the_launch_on_cocotbexts_memory_too(tailrace, simulator):
    report = tailrace(f"sim {BUMP} --simulator {simulator} --waves run.vcd --json").json
    assert (
        report["passed"] and len(report["memories"]) == 2 and "m_axi_0_araddr" in Path("run.vcd").read_text()
    )
    assert [each["error"] for each in report["errors"]] == [0, 0, 0]


@slow
def test_an_exported_bench_passes_and_can_fail(tailrace):
    assert not tailrace(f"export {BUMP} --for vitis -o out").status
    assert "PASS" in bench("+serial")
    *others, last = Path("out/wanted.hex").read_text().splitlines()
    Path("out/wanted.hex").write_text("\n".join([*others, f"{int(last, 16) ^ 1:x}"]))
    with pytest.raises(ToolError, match=f"FAIL: word {len(others)} is"):
        bench()


@slow
def test_report_has_each_lines_cycles_and_the_counts_of_synth(tailrace):
    report, counts = (tailrace(f"{command} {BUMP} --json").json for command in ("report", "synth"))
    page = Path(report["file"]).read_text()
    assert f"{report['cycles']:,} cycles" in page and f"{counts['luts']:,}" in page and counts["fits"]
    assert all(f"<code>{line['source']}</code>" in page for line in report["lines"])


@slow
def test_ranks_give_the_results_and_the_cycles_of_one_process(tailrace):
    noisy = f"run {BUMP} --cable-latency 0.1 --bit-error-rate 1e-4 --json"
    together = tailrace(f"{noisy} --devices 3 -o together.npz").json
    mpiexec = [Path(sys.executable).with_name("mpiexec"), "-n", "3", sys.executable, "-m", "tailrace"]
    ranks = subprocess.run([*mpiexec, *noisy.split(), "-o", "out.npz"], capture_output=True, check=True)
    apart = json.loads(ranks.stdout)
    assert (apart["devices"], apart["cycles"]) == (3, together["cycles"])
    assert written() == written("together.npz") and written()["result_0"] == ("int64", 820)
    assert len(tailrace(f"sim {BUMP} --set devices=3 --json").json["memories"]) == 2
