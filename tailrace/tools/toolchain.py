"""Find Verilator, Icarus and Yosys on PATH, or install conda-forge's builds into the cache."""

import asyncio
import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from tailrace.cores.errors import TailraceError
from tailrace.tools import cache

_LOG_TAIL = 15  # lines
_LINE_LIMIT = 300  # characters
_CXX = "c++|g++|clang++"


@dataclass(frozen=True)
class Tool:
    """A program, and the environment in which it finds the programs that it starts in turn."""

    path: Path
    version: str
    environment: Mapping[str, str] = field(repr=False, compare=False)

    def run(self, *args: str | Path, cwd: Path | None = None) -> str:
        """Runs to the end and returns both output streams as one log. A failure raises with its tail."""
        try:
            done = subprocess.run(
                [self.path, *args],
                cwd=cwd,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise TailraceError(f"cannot start {self.path}: {error.strerror}") from None
        if done.returncode:
            raise ToolError(self.path.name, done.returncode, done.stdout)
        return done.stdout


class ToolError(TailraceError):
    """A tool ran and failed. The message has the tail of `log`."""

    def __init__(self, name: str, status: int, log: str) -> None:
        super().__init__(name, status, log)
        self.name, self.status, self.log = name, status, log

    def __str__(self) -> str:
        cause = f"failed with status {self.status}" if self.status > 0 else f"got signal {-self.status}"
        tail = [line[:_LINE_LIMIT] for line in self.log.splitlines() if line.strip()][-_LOG_TAIL:]
        return "\n  ".join([f"{self.name} {cause}", *tail])


@dataclass(frozen=True)
class _Requirement:
    oldest: str
    packages: tuple[str, ...]  # on conda-forge
    version_flag: str = "-V"
    companions: tuple[str, ...] = ()  # programs that it needs; alternatives are separated by "|"


_REQUIREMENTS = {
    "verilator": _Requirement(
        "5.036",  # as cocotb 2 needs
        ("verilator>=5.052,<6", "cxx-compiler", "make"),
        version_flag="--version",
        companions=("make", _CXX),
    ),
    "iverilog": _Requirement("12.0", ("iverilog>=13,<14",), companions=("vvp",)),
    # Counts of cells move from one release of Yosys to the next.
    "yosys": _Requirement("0.69", ("yosys=0.69",)),
}


def require(name: str) -> Tool:
    """Finds verilator, iverilog, vvp or yosys: on PATH if new enough, or else installed on first use."""
    if name == "vvp":  # runs only what the compiler of its own release wrote
        compiler = require("iverilog")
        return Tool(compiler.path.with_name("vvp"), compiler.version, compiler.environment)
    search_path = os.environ.get("PATH", os.defpath)
    found = _find(name, search_path)
    if found is None:
        requirement = _REQUIREMENTS[name]
        prefix = cache.cached("tools", requirement.packages, functools.partial(_install, name))
        search_path = f"{prefix / 'bin'}{os.pathsep}{search_path}"
        found = _find(name, search_path)
        if found is None:
            raise TailraceError(f"the {name} in {prefix} does not run; delete that folder and try again")
    return Tool(*found, _environment(search_path))


def cxx() -> Tool:
    """The C++ compiler that Verilator needs too."""
    environment = require("verilator").environment
    paths = (shutil.which(name, path=environment["PATH"]) for name in _CXX.split("|"))
    tool = Tool(Path(next(filter(None, paths))), "", environment)
    return replace(tool, version=tool.run("--version"))


def setup() -> dict[str, Tool]:
    """Installs whatever is missing, and returns every tool by name."""
    return {name: require(name) for name in _REQUIREMENTS}


def _environment(search_path: str) -> dict[str, str]:
    # Verilator finds its own files, unless misled; and a make that it starts is no child of the user's.
    misleading = {"VERILATOR_ROOT", "MAKEFLAGS", "MFLAGS", "MAKELEVEL"}
    return {key: value for key, value in os.environ.items() if key not in misleading} | {"PATH": search_path}


@functools.cache
def _find(name: str, search_path: str) -> tuple[Path, str] | None:
    """The program and its version, if it is there, complete and new enough."""
    requirement = _REQUIREMENTS[name]
    program = shutil.which(name, path=search_path)
    complete = all(
        any(shutil.which(choice, path=search_path) for choice in companion.split("|"))
        for companion in requirement.companions
    )
    if program is None or not complete:
        return None
    path = Path(program).absolute()
    try:
        banner = Tool(path, "", _environment(search_path)).run(requirement.version_flag)
    except TailraceError:
        return None
    version = re.search(r"(?:Verilator|Icarus Verilog version|Yosys) (\d+\.\d+)", banner)
    if version is None or _numbers(version[1]) < _numbers(requirement.oldest):
        return None
    return path, version[1]


def _numbers(version: str) -> list[int]:
    return [int(number) for number in version.split(".")]


def _install(name: str, prefix: Path) -> None:
    import rattler  # slow to load, and seldom needed

    requirement = _REQUIREMENTS[name]
    wanted = f"{name} {requirement.oldest} or later"
    if requirement.companions:
        wanted += f" (with {' and '.join(each.split('|')[0] for each in requirement.companions)})"
    print(f"tailrace: PATH has no {wanted}; installing it from conda-forge into {prefix}", file=sys.stderr)

    async def solve() -> list[rattler.RepoDataRecord]:
        return await rattler.solve(
            ["conda-forge"],
            requirement.packages,
            gateway=rattler.Gateway(cache_dir=index),
            virtual_packages=rattler.VirtualPackage.detect(),
        )

    async def fetch() -> None:
        try:
            records = await solve()
        except Exception:  # the stored index may be damaged
            shutil.rmtree(index, ignore_errors=True)
            records = await solve()
        # Installed files are hard links to their packages' files, so damage to one would be to both.
        with tempfile.TemporaryDirectory(prefix="packages-", dir=prefix) as packages:
            await rattler.install(records, prefix, cache_dir=Path(packages), show_progress=False)

    index = cache.root() / "downloads" / "index"
    try:
        with ThreadPoolExecutor(1) as thread:  # this thread may run an event loop already, as in a notebook
            thread.submit(lambda: asyncio.run(fetch())).result()
    except Exception as error:  # rattler's exceptions have no common base
        cause = str(error).strip().partition("\n")[0][:_LINE_LIMIT]
        raise TailraceError(
            f"could not install {name} from conda-forge: {cause}\n"
            f"Check the network and run `tailrace setup` again, or put {wanted} on PATH."
        ) from None
