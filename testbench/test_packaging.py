import functools
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_wheel_is_told_of_every_package_and_data_file():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    packages = set()
    for name, folder in settings["package-dir"].items():
        for file in (ROOT / folder).rglob("*"):
            if file.is_file() and "__pycache__" not in file.parts:
                packages.add(".".join([name, *file.parent.relative_to(ROOT / folder).parts]))
                assert any(map(file.match, ["*.py", *settings["package-data"]["*"]])), file
    assert sorted(settings["packages"]) == sorted(packages)


@pytest.mark.slow
def test_the_commands_work_from_a_wheel(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stderr
        return done.stdout

    # Building in the checkout would leave files there, and pick up those of earlier builds.
    leftovers = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=leftovers)
    run(sys.executable, "-m", "venv", "environment")
    run("environment/bin/pip", "wheel", "--no-deps", "./source")
    shutil.rmtree(tmp_path / "source")
    run("environment/bin/pip", "install", *tmp_path.glob("*.whl"))
    shutil.copy(ROOT / "examples" / "slab.py", tmp_path)

    tailrace = functools.partial(run, "environment/bin/tailrace")
    assert "supercap" in tailrace("list")
    assert tailrace("verilog", "slab.py:slab") == run(
        sys.executable, "-m", "tailrace", "verilog", "slab.py:slab"
    )
    assert json.loads(tailrace("sim", "slab.py:slab", "--json"))["passed"]
    assert json.loads(tailrace("synth", "add", "--json"))["luts"] > 0
    assert "equals the model: True" in run("environment/bin/python", "slab.py")
