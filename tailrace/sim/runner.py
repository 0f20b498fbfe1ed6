"""Run a cocotb bench on a design.

cocotb's own runner is not used: it compiles Verilator's runtime for every design, cannot build in a path with
spaces, and behaves differently under pytest.
"""

import base64
import dataclasses
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import numpy as np
from cocotb_tools import config
from find_libpython import find_libpython
from numpy.typing import ArrayLike

from tailrace.cores.errors import InputError, TailraceError
from tailrace.files import check_writable
from tailrace.hw.fabric.address_map import Write
from tailrace.hw.fabric.packing import Flags, Words
from tailrace.netlist import Verilog
from tailrace.sim import icarus, verilator
from tailrace.sim.program import Ports, Program, check_simulator
from tailrace.tools.toolchain import ToolError, require

PATIENCE = 20_000
"""Cycles without a word moving, after which a design counts as stuck."""

_MODULE = "tailrace_bench"
_WAVE_FORMATS = ("vcd", "fst")


@dataclass(frozen=True, kw_only=True)
class Step:
    """AXI4-Lite `writes`, then `words` in and `count` words out.

    `last` is every input word's tlast, or just the final one's.
    """

    words: Words
    count: int
    last: ArrayLike = True
    writes: Sequence[Write] = ()


def run_bench(
    verilog: Verilog,
    steps: Sequence[Step],
    *,
    simulator: str = "verilator",
    waves: Path | None = None,
    seed: int = 0,
    patience: int = PATIENCE,
) -> list[tuple[Words, Flags]]:
    """The words that came out of an `AxiTop` in each step, with their tlast.

    The bench first resets the design with words in flight. It then adds gaps, stalls and junk, drawn from
    `seed`. It raises `TailraceError` if the output changes while stalled, holds X, has a word too many, or if
    nothing moves for `patience` cycles. `waves`, a .vcd or .fst file, is written then too.
    """
    ports = Ports.of(verilog)
    job = {"seed": seed, "patience": patience, "steps": [_encode(ports, step) for step in steps]}
    outcome = _run(verilog, "bench.py", job, simulator, waves)
    return [_decode(ports, words) for words in outcome["received"]]


def run_launch(
    verilog: Verilog,
    banks: Sequence[bytes],
    registers: Mapping[int, int],
    *,
    max_cycles: int,
    simulator: str = "verilator",
    waves: Path | None = None,
    seed: int = 0,
) -> list[bytes]:
    """The banks after one run of a program's Verilog, with cocotbext-axi as its host and as its memory.

    Every channel has random pauses, drawn from `seed`. `waves` is as for `run_bench`.
    """
    job = {
        "seed": seed,
        "max_cycles": max_cycles,
        "banks": [base64.b64encode(bank).decode() for bank in banks],
        "registers": list(registers.items()),
    }
    return list(map(base64.b64decode, _run(verilog, "launch_bench.py", job, simulator, waves)["banks"]))


def _run(verilog: Verilog, bench: str, job: Mapping[str, Any], simulator: str, waves: Path | None) -> Any:
    """Runs the cocotb bench in that file of this package on the job, and returns its outcome."""
    check_simulator(simulator)
    wave_format = None if waves is None else _wave_format(waves)
    program = (_for_icarus if simulator == "icarus" else _for_verilator)(verilog, wave_format)

    with tempfile.TemporaryDirectory(prefix="tailrace-") as name:
        folder = Path(name)
        (folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
        (folder / f"{_MODULE}.py").write_bytes((resources.files("tailrace.sim") / bench).read_bytes())
        tool = dataclasses.replace(program.tool, environment=_environment(program, verilog.top, folder))
        log = tool.run(*program.arguments, cwd=folder)
        if not (folder / "outcome.json").exists():
            raise ToolError(f"the cocotb bench under {simulator}", 1, log)
        outcome = json.loads((folder / "outcome.json").read_text(encoding="utf-8"))
        if waves is not None:
            try:
                shutil.move(folder / f"waves.{wave_format}", waves)
            except OSError as error:
                raise InputError(f"cannot write {waves}: {error.strerror}") from None
    if outcome["breach"]:
        raise TailraceError(f"{verilog.top} failed under {simulator}: {outcome['breach']}")
    return outcome


def _wave_format(waves: Path) -> str:
    wave_format = waves.suffix[1:].lower()
    if wave_format not in _WAVE_FORMATS:
        raise InputError(f"cannot tell the format of {waves}: end its name with .vcd or .fst")
    if waves.is_dir() or not waves.parent.is_dir():
        raise InputError(f"cannot write {waves}: name a file in a folder that exists")
    check_writable(waves)
    return wave_format


def _encode(ports: Ports, step: Step) -> dict[str, object]:
    words = [record[::-1].tobytes().hex() for record in ports.records(step.words, step.last)]
    return {"writes": ports.pairs(step.writes).tolist(), "words": words, "count": int(step.count)}


def _decode(ports: Ports, words: list[str]) -> tuple[Words, Flags]:
    size = ports.out_bytes + 1
    joined = bytearray().join(int(word, 16).to_bytes(size, "little") for word in words)
    records = np.frombuffer(joined, np.uint8).reshape(-1, size)
    return records[:, :-1], records[:, -1].astype(np.bool_)


def _for_icarus(verilog: Verilog, wave_format: str | None) -> Program:
    roots, dumper = [verilog.top], ""
    if wave_format:
        roots.append("waves$dumper")
        dump = f'$dumpfile("waves.{wave_format}"); $dumpvars(0, {verilog.top});'
        dumper = f"module {roots[-1]}; initial begin {dump} end endmodule"
    compiled = icarus.build(verilog, bench=dumper, roots=roots, defines={})
    library = config.lib_name_path("vpi", "icarus")
    return Program("icarus", require("vvp"), ("-n", "-m", library, compiled, f"-{wave_format or 'none'}"))


def _for_verilator(verilog: Verilog, wave_format: str | None) -> Program:
    main = (config.share_dir / "lib" / "verilator" / "verilator.cpp").read_text(encoding="utf-8")
    # Only the ports are visible to cocotb, which leaves Verilator free to optimise all else.
    control = "\n".join(
        f'public_flat_rw -module "{verilog.top}" -var "{port.name}"' for port in verilog.ports
    )
    options = ["--vpi"]
    runtime: list[tuple[str, ...]] = [("verilated_vpi", "verilated_dpi")]
    library = config.lib_name_path("vpi", "verilator")
    libraries = [str(library), "-Xlinker", "-rpath", "-Xlinker", str(library.parent)]
    if wave_format:
        main = f"#define VM_TRACE 1\n#define VM_TRACE_{wave_format.upper()} 1\n{main}"
        options.append(f"--trace-{wave_format}")
        runtime.append((f"verilated_{wave_format}_c",))
    if wave_format == "fst":
        libraries += ["-llz4", "-lz"]
    main += f"\n// cocotb {metadata.version('cocotb')}\n"
    try:
        tool = verilator.build(
            verilog, verilator.Recipe(main, tuple(options), control, tuple(runtime), tuple(libraries))
        )
    except ToolError as error:
        if wave_format == "fst" and ("lz4" in error.log or "zlib.h" in error.log):
            raise TailraceError(
                "Verilator needs the lz4 and zlib development files to write FST; "
                "install them, write a .vcd file, or use Icarus"
            ) from None
        raise
    return Program(
        "verilator", tool, ("--trace", "--trace-file", f"waves.{wave_format}") if wave_format else ()
    )


def _environment(program: Program, top: str, folder: Path) -> dict[str, str]:
    """Tells cocotb to run the bench in this Python, whatever the user has set for benches of their own."""
    libpython = os.environ.get("LIBPYTHON_LOC") or find_libpython()
    if libpython is None:
        raise TailraceError(
            f"cocotb needs the shared library of {sys.executable}, which is not installed; "
            "install it (on Debian, libpython3-dev) or set LIBPYTHON_LOC to it"
        )
    inherited = program.tool.environment.items()
    return {name: value for name, value in inherited if not name.startswith(("COCOTB", "GPI_", "PYGPI_"))} | {
        "GPI_USERS": f"{libpython};{config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join([str(folder), *sys.path]),
        "COCOTB_TOPLEVEL": top,
        "COCOTB_TEST_MODULES": _MODULE,
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "COCOTB_TRUST_INERTIAL_WRITES": str(int(program.simulator == "verilator")),
    }
