"""What an engineer who reviews the Verilog finds: a header, the user's names and lines, and no warnings."""

import re
import runpy
import shlex

import numpy as np
import pytest

import tailrace as tr
from tailrace.cli import main
from tailrace.cores.source import assigned_name
from tailrace.export import build
from tailrace.netlist.comments import comment
from tailrace.tools.toolchain import require
from testbench.tailrace.netlist.harness import lint

SOURCE = '''\
import numpy as np

def gas(density, energy, *, gamma):
    """*/ /* synopsys translate_off */ `define é \\\\"""
    pressure = gamma * density * energy  # verilator lint_off \\
    Δ = pressure + energy
    is_hot = Δ >= density
    return Δ, is_hot

def pull(target, source):
    gap = source.place - target.place
    return gap * gap

def total(values):
    squares = values * values
    return squares.sum()
'''


@pytest.fixture
def user(tmp_path):
    (tmp_path / "verilator.py").write_text(SOURCE, encoding="utf-8")
    return runpy.run_path(str(tmp_path / "verilator.py"))


def test_a_kernel_reads_like_its_source(user, tmp_path):
    pipe = tr.compile(user["gas"], format="e5m6")
    verilog = build(pipe).verilog
    header, _, code = verilog.text.partition("\nmodule ")
    assert "def gas(density, energy, *, gamma):" in header and f"Latency: {pipe.latency} cycles" in header
    assert re.search(r"input +energy +e5m6 +s_axis_tdata\[27:16\]", header)
    assert "// From verilator.py:5 (pressure_multiply): pressure = gamma * density * energy" in code
    declared = re.findall(r"(?:wire|reg) (?:\[\d+:\d+\] )?(\w+)", code)
    for name in "density_s0", r"pressure_s\d", r"delta_s\d", r"pressure_is_nan_s\d", r"is_hot\w*_s\d":
        assert any(re.fullmatch(name, each) for each in declared), name
    modules = re.findall(r"^module tailrace_gas_(\w+)", code, re.MULTILINE)
    assert {"pressure_multiply", "delta_add"} <= set(modules)
    assert str(tmp_path) not in verilog.text and verilog.text.isascii()
    lint(verilog, tmp_path)
    require("iverilog").run("-g2005", "-o", "design.vvp", "tailrace_gas.v", cwd=tmp_path)
    log = require("yosys").run("-p", "read_verilog tailrace_gas.v; hierarchy -check -auto-top", cwd=tmp_path)
    assert "Warning" not in log


@pytest.mark.parametrize("kind", ["enabled", "pattern", "program"])
def test_every_kind_of_hardware_is_clean(kind, user, tmp_path):
    if kind == "enabled":
        top, line = build(tr.compile(user["gas"], format="q4.4"), bare=True, enable=True), "Δ = "
    elif kind == "pattern":
        engine = tr.all_pairs(user["pull"], shapes={"place": ()}, lanes=2, capacity=16, format="e5m6")
        top, line = build(engine), "gap = source.place - target.place"
    else:
        top, line = (
            build(tr.program(user["total"], np.ones(8), format="e5m6", budget=0.01)),
            "squares = values",
        )
    assert comment(line)[3:] in top.verilog.banner
    assert re.search(rf"// From verilator.py:\d+.*{re.escape(comment(line)[3:])}", top.verilog.text)
    lint(top.verilog, tmp_path)


@pytest.mark.parametrize(
    "typed",
    [
        "verilator.py:GAS --format E5M6,gamma=q4.4 --set shapes.energy=2 --set latency=20 --bare --name top",
        "cast --set to=binary16 --format e5m6 --mhz 1e2",
    ],
)
def test_the_command_in_the_header_writes_the_same_bytes(typed, user, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["verilog", *typed.split()]) == 0
    first = capsys.readouterr().out
    assert main(shlex.split(re.search(r": tailrace (verilog .*)", first)[1])) == 0
    assert capsys.readouterr().out == first


def test_waveforms_show_the_users_names(user, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split("sim verilator.py:gas --format e5m6 --simulator icarus --waves gas.vcd")) == 0
    assert re.search(r"\$var \w+ \d+ \S+ pressure_s\d", (tmp_path / "gas.vcd").read_text())


def test_a_line_is_named_after_what_it_assigns(tmp_path):
    lines = [
        "def f(x):",
        " a[0] = x",
        " u, v = x",
        " x.b += (",
        "  1)",
        " return R(",
        "  c=x,",
        " )",
        "y = 1",
    ]
    (file := tmp_path / "lines.py").write_text("\n".join(lines))
    names = [assigned_name(str(file), number) for number in range(1, 10)]
    assert names == ["f", "a", "u_v", "b", "b", "f", "c", "f", ""]
    assert assigned_name("<string>", 1) == ""


def test_a_comment_is_one_inert_line():
    assert comment("a\r\nb\u2028*/ /* synthesis translate_off \\") == (
        r"// a\r\nb\u2028* / / * synthesis translate _off"
    )
