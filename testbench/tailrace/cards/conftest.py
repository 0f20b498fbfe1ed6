import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from tailrace.tools.toolchain import require
from testbench.tailrace.cli.conftest import tailrace

__all__ = ["tailrace"]

VENDOR = Path(__file__).with_name("vendor")


@pytest.fixture
def pyxrt(monkeypatch):
    """The stand-in, which tailrace then finds."""
    monkeypatch.syspath_prepend(VENDOR)
    yield (module := import_module("pyxrt"))
    module.unplug()
    del sys.modules["pyxrt"]


def make(*targets):
    """Runs the Makefile in the folder `out`, with stand-ins for the vendor's tools."""
    path = [VENDOR, Path(sys.executable).parent, require("iverilog").path.parent, os.environ["PATH"]]
    paths = {"PATH": path, "PYTHONPATH": [VENDOR, *sys.path]}
    environment = os.environ | {name: os.pathsep.join(map(str, own)) for name, own in paths.items()}
    return subprocess.run(
        ["make", *targets], cwd="out", env=environment, capture_output=True, text=True, check=False
    )


@pytest.fixture
def linked(tailrace):
    """From a target and its options to its xclbin."""

    def link(target):
        name = tailrace(f"export {target} --for vitis -o out --json").json["name"]
        assert (done := make()).returncode == 0, done.stderr
        return Path(f"out/tailrace_{name}.xclbin")

    return link
