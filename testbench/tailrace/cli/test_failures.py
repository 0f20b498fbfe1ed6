"""Whatever goes wrong gives a short message and the right status."""

import os
import signal
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "tailrace"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("verilog", "TARGET"),
        ("verilog sqr", "Did you mean sqrt?"),
        ("verilog [/red]", "unknown target '[/red]'"),
        ("verilog missing.py:f", "cannot read missing.py"),
        ("verilog .:f", "cannot read ."),
        ("verilog kernels.py", "name a function too"),
        ("verilog kernels.py:nothing", "its functions are: scale, branch"),
        ("verilog kernels.py:GAIN", "is of type int"),
        ("verilog kernels.py:branch", "kernels.py:16: Python cannot branch"),
        ("sim kernels.py:special", "scipy.special.erf"),
        ("verilog add --format e1m1", "exponent_bits from 2"),
        ("verilog add --format float", "unknown format 'float'"),
        ("verilog add --format=", "unknown format"),
        ("verilog add --format x=e5m6", "only a, b"),
        ("verilog add --format e5m6 --format e4m3", "give it once"),
        ("verilog add --part vu9", "unknown part"),
        ("verilog add --mhz 5000", "cannot run at 5000 MHz"),
        ("verilog add --mhz nan", "positive number"),
        ("verilog add --mhz fast", "--mhz"),
        ("verilog add --preset paper", "applies only to a design"),
        ("verilog add --set lanes=2", "no setting 'lanes'"),
        ("verilog add --set latency", "NAME=VALUE"),
        ("verilog add --set latency=2.5", "whole number"),
        ("verilog div --set latency=1", "latency"),
        ("verilog add --set shapes.a=many", "takes numbers"),
        ("verilog add --set ranges.a=2,1", "least and its greatest"),
        ("verilog add --set to=e5m6", "no setting 'to'"),
        ("verilog cast", "--set to="),
        ("verilog kernels.py:scale --set k=2", "only sim takes"),
        ("sim kernels.py:scale --set k=0,5", "takes 1 number, not 2"),
        ("verilog kernels.py:ready --mhz 100", "--mhz does not apply"),
        ("verilog kernels.py:ready --format e5m6", "--format does not apply"),
        ("sim kernels.py:pairs --set lanes=4", "--set lanes does not apply"),
        ("verilog kernels.py:pairs --bare", "can be bare"),
        ("verilog add --enable", "only a bare module"),
        ("verilog add --name a;endmodule -o out", "cannot name a Verilog module"),
        ("verilog add --name wire -o out", "reserved word"),
        ("verilog add -o kernels.py", "is not a folder"),
        ("verilog add -o /proc/none", "cannot write"),
        ("verilog supercap --format x=e5m6", "one format"),
        ("verilog supercap --set part=ecp5-85k", "give it as --part"),
        ("sim add --simulator modelsim", "verilator or icarus"),
        ("sim add --waves waves.txt", ".vcd or .fst"),
        ("sim add --bare", "--bare"),
        ("synth add --route", "ecp5"),
        ("list --format e5m6", "--format"),
    ],
)
def test_bad_input(line, message, tailrace):
    status, out, err = tailrace(line)
    assert (status, out) == (2, "")
    assert message in err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"x = 1\ndef f(x:\n", "bad.py:2: "),
        (b"\nimport no_such_module\n", "bad.py:2: ModuleNotFoundError"),
        (b"def f(x):\n    return y\n", "bad.py:2: NameError"),
        (b"import sys\nsys.exit(0)\n", "calls exit"),
        (b"\xff\xfed\0e\0f\0", "bad.py"),
    ],
)
def test_a_fault_in_a_file(source, message, tailrace):
    Path("bad.py").write_bytes(source)
    status, _, err = tailrace("verilog bad.py:f")
    assert status == 2
    assert message in err


def test_a_file_as_windows_saves_it_with_an_odd_name(tailrace):
    Path("my [dir]: a").mkdir()
    Path("my [dir]: a/k.py").write_bytes("\ufeffdef größe(x):\r\n    return -x\r\n".encode())
    assert tailrace("verilog --json", "my [dir]: a/k.py:größe").json["module"] == "tailrace_gr__e"


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line(tailrace):
    Path("old.py").write_text("import warnings\nwarnings.warn('[b]mind')\nf = lambda x: -x\n")
    assert tailrace("verilog old.py:f")[::2] == (0, "warning: [b]mind\n")


def test_a_tool_that_is_missing_and_cannot_be_installed(tailrace, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("TAILRACE_CACHE", "kernels.py/cache")
    status, out, err = tailrace("synth add --format e4m3 --json")
    assert (status, out) == (1, "")
    assert "set TAILRACE_CACHE" in err


def test_a_fault_of_our_own_has_no_traceback(tailrace, monkeypatch):
    monkeypatch.setattr("tailrace.cli.verilog.build", lambda *args, **options: 1 / 0)
    status, _, err = tailrace("verilog add")
    assert (status, err.count("\n")) == (1, 1)
    assert "ZeroDivisionError" in err


def test_version(tailrace):
    assert tailrace("--version") == (0, f"tailrace {metadata.version('tailrace')}\n", "")


@pytest.mark.parametrize("line", ["verilog add", "--version"])
def test_a_closed_pipe(line):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *line.split()], stdout=writer, stderr=subprocess.PIPE, timeout=120)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_an_interrupt(tmp_path):
    (tmp_path / "slow.py").write_text("import time\nprint('started', flush=True)\ntime.sleep(100)\n")
    with subprocess.Popen(
        [*COMMAND, "verilog", "slow.py:f"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        assert process.stderr.readline() == b"started\n"
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read().strip()) == (130, b"")
