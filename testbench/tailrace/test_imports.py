"""Start-up is quick because little is imported."""

import subprocess
import sys

import pytest

import tailrace as tr

SCRIPT = """
import sys
from tailrace.cli import main

assert main(["verilog", "add"]) == 0
print(*sys.modules, file=sys.stderr)
"""
SLOW = {
    "llvmlite",
    "matplotlib",
    "scipy.linalg",
    "scipy.optimize",
    "scipy.sparse",
    "tailrace.hw.patterns",
    "tailrace.hw.programs.program",
    "tailrace.tools",
}


def test_a_core_reaches_verilog_without_the_rest():
    loaded = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True).stderr
    assert "tailrace.netlist" in loaded.split()
    assert not SLOW.intersection(loaded.split())


def test_each_public_name_is_found_on_first_use():
    assert [getattr(tr, name).__name__ for name in dir(tr)] == sorted(tr.__all__)
    with pytest.raises(AttributeError, match="no attribute 'compiled'"):
        _ = tr.compiled
