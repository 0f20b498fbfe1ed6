"""Compile a design with Verilator, once for each content.

The C++ compiler is called directly. Verilator's makefile would compile the runtime and its header again for
each design, which is most of the work for a small one, and it refuses paths with spaces.
"""

import functools
import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tailrace.cores.errors import TailraceError
from tailrace.netlist import Verilog
from tailrace.tools.cache import cached, is_cached
from tailrace.tools.toolchain import Tool, require

T = TypeVar("T")

_VERILATE = (
    *("--cc", "--prefix", "Vtop", "--no-timing", "--timescale", "1ns/1ps", "-Wno-fatal", "-Wno-lint"),
    *("--x-assign", "fast", "--x-initial", "fast", "--no-decoration"),
    *("--output-split", "20000"),
)
# The compiler's time grows faster than a function's length.
_FLAT = ("--output-split-cfuncs", "2000")
# Verilator writes a shared module's code once only if it optimises no instance in its surroundings, and
# does not split the function that fills its tables.
_SHARED = ("-fno-dfg", "--output-split-cfuncs", "100000")
_COMPILE = ("-std=gnu++17", "-w", "-fno-stack-protector", "-fcf-protection=none")
_UNOPTIMIZED = ("-O0",)
_OPTIMIZED = ("-O2", "-fno-tree-vectorize")  # gathering registers into vectors costs more than it saves
_GCC_WITHOUT_BRANCHES = (
    "-fno-thread-jumps",
    "-fno-tree-sink",
    "--param=max-rtl-if-conversion-predictable-cost=200",
    "--param=max-rtl-if-conversion-unpredictable-cost=200",
)
"""A datapath's multiplexers follow its data, so a conditional move beats a branch."""
_UNIT_BYTES = 1_000_000
"""Sources are joined into units of about this size, since each unit pays for the headers again."""

_BASE = ("verilated", "verilated_threads")


@dataclass(frozen=True)
class Recipe:
    """What goes into a program besides the design, whose C++ class is `Vtop`."""

    main: str  # C++ source
    options: tuple[str, ...] = ()  # for Verilator
    control: str = ""  # lines of a Verilator control file
    runtime: tuple[tuple[str, ...], ...] = ()  # more of Verilator's sources; each group is compiled once
    libraries: tuple[str, ...] = ()  # for the linker
    optimize: bool = False  # a faster program for a slower build
    bench: str = ""  # Verilog around the design
    top: str | None = None  # the bench's top module


def build(verilog: Verilog, recipe: Recipe) -> Tool:
    """The simulation program, from the cache if it is there."""
    verilator, options = require("verilator"), _options(verilog, recipe)

    def build_into(folder: Path) -> None:
        compiler = _Compiler.of(verilator)
        work = folder / "work"
        work.mkdir()
        (work / "design.v").write_text(verilog.text + recipe.bench, encoding="utf-8")
        (work / "design.vlt").write_text(f"`verilator_config\n{recipe.control}\n", encoding="utf-8")
        verilator.run(*options, "--Mdir", ".", "design.vlt", "design.v", cwd=work)
        (work / "main.cpp").write_text(recipe.main, encoding="utf-8")

        sources = sorted(work.glob("*.cpp"))
        hot = [path for path in sources if recipe.optimize and not path.stem.endswith("__Slow")]
        cold = [path for path in sources if path not in hot]
        # The runtime holds the loop that schedules each evaluation.
        level = _OPTIMIZED if recipe.optimize else _UNOPTIMIZED
        jobs = [functools.partial(compiler.runtime, names, level) for names in (_BASE, *recipe.runtime)]
        for paths, level in (hot, _OPTIMIZED), (cold, _UNOPTIMIZED):
            jobs += [functools.partial(compiler.unit, unit, level) for unit in _units(paths)]
        compiler.link(_in_parallel(jobs), recipe.libraries, folder / "simulate")
        shutil.rmtree(work)

    key = _key(verilog, recipe)
    return Tool(cached("verilator", key, build_into) / "simulate", verilator.version, verilator.environment)


def is_built(verilog: Verilog, recipe: Recipe) -> bool:
    return is_cached("verilator", _key(verilog, recipe))


def _options(verilog: Verilog, recipe: Recipe) -> tuple[str, ...]:
    return (
        *_VERILATE,
        *(_SHARED if verilog.shared else _FLAT),
        *recipe.options,
        "--top-module",
        recipe.top or verilog.top,
    )


def _key(verilog: Verilog, recipe: Recipe) -> list[str]:
    verilator = require("verilator")
    return [
        str(verilator.path),
        verilator.version,
        *_options(verilog, recipe),
        *_COMPILE,
        *_OPTIMIZED,
        *_GCC_WITHOUT_BRANCHES,
        repr(recipe),
        verilog.text,
    ]


@dataclass(frozen=True)
class _Compiler:
    """The C++ compiler that Verilator was configured with."""

    tool: Tool
    flags: tuple[str, ...]
    libraries: tuple[str, ...]
    identity: tuple[str, ...]

    @staticmethod
    @functools.cache
    def of(verilator: Tool) -> "_Compiler":
        include = Path(verilator.run("--getenv", "VERILATOR_ROOT").strip()) / "include"
        makefile = (include / "verilated.mk").read_text(encoding="utf-8")
        settings = dict(re.findall(r"^(\w+) = *(.*)$", makefile, re.MULTILINE))
        name, *flags = shlex.split(settings["CXX"])
        path = shutil.which(name, path=f"{verilator.path.parent}{os.pathsep}{verilator.environment['PATH']}")
        if path is None:
            raise TailraceError(f"{verilator.path} needs the C++ compiler {name}; put it on PATH")
        tool = Tool(Path(path), "", verilator.environment)
        banner = tool.run("--version")
        flags += [*_COMPILE, f"-I{include}", f"-I{include / 'vltstd'}"]
        if "Free Software Foundation" in banner:
            flags += _GCC_WITHOUT_BRANCHES
        identity = (verilator.version, path, banner, *flags)
        return _Compiler(tool, tuple(flags), tuple(settings["CFG_LDLIBS_THREADS"].split()), identity)

    def runtime(self, names: tuple[str, ...], level: tuple[str, ...]) -> Path:
        """An object file of Verilator's own sources."""

        def compile_into(folder: Path) -> None:
            (folder / "runtime.cpp").write_text(_including(f"{name}.cpp" for name in names))
            self.tool.run(*self.flags, *level, "-c", "runtime.cpp", cwd=folder)

        return cached("verilator-runtime", [*self.identity, *level, *names], compile_into) / "runtime.o"

    def unit(self, sources: list[Path], level: tuple[str, ...]) -> Path:
        """One object file from sources in one folder."""

        def precompile_into(folder: Path) -> None:
            (folder / "header.h").write_text(_including(["verilated.h"]))
            self.tool.run(
                *self.flags, *level, "-x", "c++-header", "header.h", "-o", "header.h.gch", cwd=folder
            )

        header = cached("verilator-header", [*self.identity, *level], precompile_into) / "header.h"
        unit = sources[0].with_suffix(".cc")
        unit.write_text(_including(path.name for path in sources))
        self.tool.run(*self.flags, *level, "-include", header, "-c", unit.name, cwd=unit.parent)
        return unit.with_suffix(".o")

    def link(self, objects: list[Path], libraries: Sequence[str], program: Path) -> None:
        self.tool.run(*objects, *libraries, *self.libraries, "-s", "-o", program)


def _including(names: Iterable[str]) -> str:
    return "".join(f'#include "{name}"\n' for name in names)


def _units(sources: list[Path]) -> Iterator[list[Path]]:
    unit: list[Path] = []
    size = 0
    for source in sources:
        unit.append(source)
        size += source.stat().st_size
        if size >= _UNIT_BYTES or source == sources[-1]:
            yield unit
            unit, size = [], 0


def _in_parallel(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """The results of `jobs`. After a failure or an interrupt, no further one starts."""
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        return list(pool.map(lambda job: job(), jobs))
    finally:
        pool.shutdown(cancel_futures=True)
