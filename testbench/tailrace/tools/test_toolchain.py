import pytest
import rattler

from tailrace.cores.errors import TailraceError
from tailrace.tools.toolchain import require


def program(folder, name, script=""):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return folder / name


@pytest.fixture
def path(tmp_path, monkeypatch):
    """The only folder on PATH, on a machine with an empty cache and no network."""

    async def offline(*args, **kwargs):
        raise RuntimeError("no route to the channel\nand a long story")

    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("TAILRACE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(rattler, "solve", offline)
    return tmp_path / "bin"


def test_a_tool_on_path_is_used_if_new_enough(path):
    yosys = program(path, "yosys", "echo 'Yosys 0.100+3 (git sha1 abc)'")
    assert (require("yosys").path, require("yosys").version) == (yosys, "0.100")


@pytest.mark.parametrize(
    ("script", "companions"),
    [
        ("echo Verilator 5.006", ["make", "g++"]),
        ("echo Verilator 5.052", ["make"]),
        ("exit 1", ["make", "g++"]),
    ],
    ids=["old", "no compiler", "broken"],
)
def test_otherwise_it_is_installed_and_a_failure_names_the_remedy(script, companions, path, capsys):
    program(path, "verilator", script)
    for name in companions:
        program(path, name)
    with pytest.raises(TailraceError, match=r"no route to the channel\n.*tailrace setup.*5\.036 or later"):
        require("verilator")
    assert "installing it from conda-forge" in capsys.readouterr().err


def test_an_installed_tool_is_kept_and_finds_its_companions(path, monkeypatch, capsys):
    async def solve(*args, **kwargs):
        return []

    async def install(records, prefix, **kwargs):
        program(prefix / "bin", "iverilog", "vvp")
        program(prefix / "bin", "vvp", "echo Icarus Verilog version 13.0")

    monkeypatch.setattr(rattler, "solve", solve)
    monkeypatch.setattr(rattler, "install", install)
    assert require("iverilog").version == "13.0"
    assert require("vvp").run() == "Icarus Verilog version 13.0\n"
    assert capsys.readouterr().err.count("installing") == 1

    require("vvp").path.write_text("")
    assert require("vvp").run() == "Icarus Verilog version 13.0\n"
    assert capsys.readouterr().err.count("installing") == 1


def test_a_failed_run_shows_the_tail_of_its_log(path):
    script = (
        '[ "$1" = -V ] && echo Yosys 0.69 && exit; for word; do echo "$word"; done; echo ERROR >&2; exit 3'
    )
    program(path, "yosys", script)
    with pytest.raises(TailraceError) as failure:
        require("yosys").run(*map(str, range(100)))
    lines = str(failure.value).splitlines()
    assert (lines[0], lines[-2:], len(lines)) == ("yosys failed with status 3", ["  99", "  ERROR"], 16)
