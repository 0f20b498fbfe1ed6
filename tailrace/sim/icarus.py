"""Compile a design for Icarus Verilog, once for each content."""

from collections.abc import Mapping
from pathlib import Path

from tailrace.netlist import Verilog
from tailrace.tools.cache import cached
from tailrace.tools.toolchain import require


def build(verilog: Verilog, *, bench: str, roots: list[str], defines: Mapping[str, object]) -> Path:
    """The file for `vvp` to run: the design and the Verilog text `bench`, with the top modules `roots`."""
    compiler = require("iverilog")
    options = ["-g2005", *(f"-s{root}" for root in roots), *(f"-D{k}={v}" for k, v in defines.items())]

    def compile_into(folder: Path) -> None:
        (folder / "design.v").write_text(verilog.text, encoding="utf-8")
        (folder / "bench.v").write_text(f"`timescale 1ns/1ps\n{bench}", encoding="utf-8")
        compiler.run(*options, "-o", "design.vvp", "bench.v", "design.v", cwd=folder)

    key = [str(compiler.path), compiler.version, *options, bench, verilog.text]
    return cached("icarus", key, compile_into) / "design.vvp"
