"""Place and route on an Artix-7 with nextpnr, and make a bitstream with Project X-Ray."""

import functools
import json
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tailrace.cores.errors import TailraceError
from tailrace.cores.parts import Part
from tailrace.tools import cache, placer
from tailrace.tools.nextpnr import ARTIX_DEVICES, Nextpnr, Timing, on_path, read_timing
from tailrace.tools.paths import TimingGraph, describe, steps
from tailrace.tools.placer import hooks
from tailrace.tools.placer.sites import Bel, Kind
from tailrace.tools.series7 import add_block_rams, add_missing_delays
from tailrace.tools.toolchain import Tool

PROGRAM = "nextpnr-himbaechel-xilinx"
_PACKERS = ("fasm2frames", "xc7frames2bit")
# Of each part's package: a pin that can take a clock, and two more.
_PINS = {"xc7a100t": ("E3", "A9", "D10"), "xc7a200t": ("R4", "V18", "AA19")}


@dataclass(frozen=True)
class Router(Nextpnr):
    """Places and routes for an Artix-7 of speed grade 1, and times the paths that nextpnr leaves out too."""

    def route(self, netlist: Path, mhz: float) -> Timing:
        """The clock of a design with just the ports `clock`, `serial_in` and `serial_out`."""
        placed = zip(("clock", "serial_in", "serial_out"), _PINS[self.part.name], strict=True)
        pins = "".join(
            f"set_property {setting} [get_ports {port}]\n"
            for port, pin in placed
            for setting in (f"LOC {pin}", "IOSTANDARD LVCMOS33")
        )
        return self.route_on_board(netlist, pins, mhz)[0]

    def route_on_board(self, netlist: Path, constraints: str, mhz: float) -> tuple[Timing, Path]:
        """Routes with the pins of that XDC text. Returns the timing, and the design as FASM."""
        pins = "".join(re.findall(r"^set_property (?:LOC|IOSTANDARD) .*\n", constraints, re.MULTILINE))
        pins = pins.replace('"', "")  # nextpnr would take Tcl's quotes for part of a value
        options = f"--device {ARTIX_DEVICES[self.part.name]} --freq {mhz:g} -o xdc=pins.txt"
        options += " --sdf chip.sdf --write chip.json"
        bels = self._place(netlist, options, pins)
        files = {"pins.txt": pins, "bels.json": bels, "bind.py": hooks.BIND, "check.py": hooks.CHECK}
        # The default placer fails on bound flip-flops if it minds control sets, and is slow on a full chip.
        options += " --placer-heap-no-ctrl-set" if json.loads(bels) else " --placer static"
        options += " --pre-place bind.py --pre-route check.py --router router2 -o fasm=chip.fasm"
        folder = self._run(netlist, options, files)
        routed, graph = _read(folder)
        timing, path = read_timing(folder), graph.longest_path()
        mhz, named = min(timing.mhz, 1000 / path[-1][1]), steps(path, functools.partial(_name, routed))
        return replace(timing, mhz=mhz, critical_path=describe(named)), folder / "chip.fasm"

    def _place(self, netlist: Path, options: str, pins: str) -> str:
        """Packs and places. Gives each cell's bel, as JSON."""
        files = {"pins.txt": pins, "sites.py": hooks.LIST_SITES}
        folder = self._run(netlist, f"{options} --pack-only --pre-pack sites.py", files)

        def build(into: Path) -> None:
            packed, graph = _read(folder)
            add_block_rams(graph, packed["cells"])
            listed = json.loads((folder / "sites.json").read_bytes())
            bels = (Bel(name, Kind[kind], x, y) for name, kind, x, y in listed)
            placed = placer.place(packed["cells"], graph, bels)
            (into / "bels.json").write_text(json.dumps(placed), encoding="utf-8")

        sources = (path.read_bytes() for path in sorted(Path(placer.__file__).parent.glob("*.*")))
        placed = cache.cached("placer", (folder.name, *sources), build) / "bels.json"
        return placed.read_text(encoding="utf-8")

    def pack(self, fasm: Path) -> Path:
        """Turns FASM into a bitstream. Check `missing_for_a_bitstream` first."""
        device, database = ARTIX_DEVICES[self.part.name], _database()
        assert database is not None
        frames, bits = (Tool(Path(str(shutil.which(name))).absolute(), "", os.environ) for name in _PACKERS)

        def build(folder: Path) -> None:
            frames.run("--part", device, "--db-root", database, fasm, "chip.frames", cwd=folder)
            chip = "--part_file", database / device / "part.yaml", "--part_name", device
            bits.run(*chip, "--frm_file", "chip.frames", "--output_file", "chip.bit", cwd=folder)
            (folder / "chip.frames").unlink()

        key = (str(frames.path), str(bits.path), str(database), device, fasm.read_bytes())
        return cache.cached("nextpnr", key, build) / "chip.bit"


def router(part: Part) -> Router:
    """Finds nextpnr on PATH. A folder `chipdb` beside the program's own overrides its chip databases."""
    if not (tool := on_path(PROGRAM)):
        raise TailraceError(
            f"routing {part.name} needs {PROGRAM} on PATH; Debian unstable has the packages {PROGRAM} and "
            f"{PROGRAM}-chipdb, or build nextpnr with -DARCH=himbaechel -DHIMBAECHEL_UARCH=xilinx"
        )
    chips = tool.path.parents[1] / "chipdb" / f"chipdb-{part.name}.bin"
    return Router(part, tool, ("--chipdb", str(chips)) if chips.is_file() else ())


def missing_for_a_bitstream() -> str | None:
    """What the user must install to make a bitstream, or None."""
    if missing := [name for name in _PACKERS if not shutil.which(name)]:
        return (
            f"that needs Project X-Ray's {' and '.join(missing)} on PATH; Debian's package prjxray has "
            "xc7frames2bit, and `pip install -e` of a clone of f4pga/prjxray gives fasm2frames"
        )
    if _database() is None:
        return (
            "that needs Project X-Ray's database; set XRAY_DATABASE_DIR to the folder that holds its artix7"
        )
    return None


def _read(folder: Path) -> tuple[dict[str, Any], TimingGraph]:
    """The module that a run has written, and its delays."""
    (module,) = json.loads((folder / "chip.json").read_bytes())["modules"].values()
    graph = TimingGraph.from_sdf((folder / "chip.sdf").read_text(encoding="utf-8"))
    add_missing_delays(graph, module["cells"])
    return module, graph


def _database() -> Path | None:
    """Finds Project X-Ray's database: by its environment variable, or else where Debian puts it."""
    prefix = Path(str(shutil.which("xc7frames2bit"))).absolute().parents[1]
    folders = [prefix / each / "share/prjxray/database" for each in (".", "root/usr")]
    if named := os.environ.get("XRAY_DATABASE_DIR"):
        folders = [Path(named).absolute()]
    return next((folder / "artix7" for folder in folders if (folder / "artix7").is_dir()), None)


def _name(module: Mapping[str, Any], name: str) -> str:
    """A cell's type, and the name in the Verilog of a signal that it drives, if one has kept it."""
    cell = module["cells"][name]
    outputs = (port for port, way in cell["port_directions"].items() if way == "output")
    bits = {bit for port in outputs for bit in cell["connections"][port]}
    nets = (
        key for key, net in module["netnames"].items() if not key.startswith("$") and bits & {*net["bits"]}
    )
    signal = next(nets, "").removeprefix("ports.").removeprefix("unit.")
    return f"{cell['attributes'].get('X_ORIG_TYPE', cell['type'])} {signal}".strip()
