"""Every example, and every snippet of the manual."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import typer
from scipy import io

from tailrace.apps.supercap.metalwalls import read_system
from tailrace.cli.app import application
from tailrace.cli.designs import CONTEXT
from tailrace.cli.run import run_program
from tailrace.designs.spgemm.matrices import finite_elements
from testbench.tailrace.apps.gradient.test_run import FOLDER
from testbench.tailrace.apps.supercap import inputs

ROOT = Path(__file__).parents[1]
PAGES = {"README": ROOT / "README.md"} | {
    path.relative_to(ROOT / "docs").with_suffix("").as_posix(): path
    for path in sorted((ROOT / "docs").rglob("*.md"))
}
QUICK = ("chains", "kernels", "formats", "integration", "stencil")


def blocks(page, language=r"\w*"):
    found = re.findall(
        r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )
    return [text for kind, text in found if re.fullmatch(language, kind)]


def commands(page):
    lines = (shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.join(words) for words in lines if "tailrace" in words]


COMMANDS = sorted({line for page in PAGES if page != "tutorial" for line in commands(page)})


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def run(line):
    done = subprocess.run(shlex.split(line), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=() if page in QUICK else pytest.mark.slow)
        for page in PAGES
        if blocks(page, "python") and page != "tutorial"
    ],
)
def test_a_pages_python_runs_and_its_assertions_hold(page):
    Path("page.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    assert "tr" in runpy.run_path("page.py")


@pytest.mark.slow
@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_an_example_runs(example):
    run(shlex.join([sys.executable, str(example)]))


@pytest.mark.slow
def test_the_tutorial_works_as_written():
    text = PAGES["tutorial"].read_text(encoding="utf-8")
    for name, source in re.findall(r"Save this as (\w+\.py).*?```python\n(.*?)```", text, re.DOTALL):
        Path(name).write_text(source, encoding="utf-8")
    for line in "".join(blocks("tutorial", "sh")).splitlines():
        run(line)
    for bitstream in "build/tailrace_morse.bit", "board/tailrace_diffuse.bit":
        assert Path(bitstream).stat().st_size > 100_000


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_a_pages_commands_parse(page):
    for line in commands(page):
        name, *arguments = shlex.split(line.partition("tailrace ")[2])
        program = typer.main.get_command(application([name])).commands[name]
        if name == "run" and ".py:" in arguments[0]:
            (own := typer.Typer()).command(context_settings=CONTEXT)(run_program)
            program = typer.main.get_command(own)
        elif name in ("run", "plan"):
            design, own = arguments.pop(0), typer.Typer()
            own.command(context_settings=CONTEXT)(import_module(f"tailrace.apps.{design}.{name}").command)
            program = typer.main.get_command(own)
        assert not program.make_context(name, arguments).args


@pytest.mark.slow
@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_runs_on_small_files(line):
    if "--gpu" in line:
        pytest.importorskip("cupy")
    rng = np.random.default_rng(0)
    shutil.copytree(ROOT / "examples", "examples")
    Path("FOLDER").mkdir()
    atoms = read_system(inputs.write_folder(Path("FOLDER"))).atoms
    Path("MESH").mkdir()
    for name, text in FOLDER.items():
        Path("MESH", name).write_text(text)
    for name, array in {
        "GRID": rng.random((20, 20)),
        "F": rng.random(4),
        "U": np.sin(np.linspace(0, [3, 6], 21).T),
    }.items():
        np.save(f"{name}.npy", array)
    for name in "A.mtx", "B.mtx":
        io.mmwrite(name, finite_elements((3, 3)))
    np.savez(
        "MEDIUM.npz",
        kappa=rng.random((4, 4, 4)),
        source=np.ones((4, 4, 4)),
        positions=[1, 1, 1],
        luminosities=1,
    )
    np.savez("samples.npz", d=rng.random((9, 3)))
    Path("my.py").write_text("def force(d, *, softening):\n    return d[0] * d[1] + d[2] * softening\n")
    Path("x.csv").write_text("0.5\n1.5\n")
    Path("T.txt").write_text("0 1 0 1 0\n")
    Path("Q.txt").write_text("0.1\n" * atoms)
    run(line)


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`]*`", "", PAGES[page].read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_every_page_is_listed():
    indexes = PAGES["README"], PAGES["gallery/README"]
    listed = {
        (index.parent / target).resolve()
        for index in indexes
        for target in re.findall(r"\]\(([^)#]+\.md)", index.read_text(encoding="utf-8"))
    }
    assert not {path.resolve() for path in PAGES.values()} - listed - {indexes[0].resolve()}
