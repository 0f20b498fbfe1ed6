"""All the Verilog of a board: a design, the shell around it, and the peripherals that it needs."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, replace
from ipaddress import IPv4Address
from typing import TYPE_CHECKING, TypeAlias

from amaranth.lib.wiring import In, Out

from tailrace.boards.hierarchy import Unit, join
from tailrace.cores.errors import InputError
from tailrace.export import TopModule, build, stem
from tailrace.hw.hardware import Hardware
from tailrace.hw.programs.program import Program
from tailrace.hw.shells import commands
from tailrace.hw.shells.board import BoardShell
from tailrace.hw.shells.shared_memory import BoardMemory
from tailrace.netlist import to_verilog

if TYPE_CHECKING:  # Amaranth's platforms are slow to load
    from tailrace.boards.platforms import Board

BAUD = 1_000_000
_SIMULATED_DRAM_BYTES = 64 << 20

Compiled: TypeAlias = Hardware | Program


def design_of(hardware: Compiled) -> TopModule:
    """Under a fixed name, so that what a user calls it makes no difference."""
    if isinstance(hardware, Program):
        if hardware.devices > 1 or hardware.topology.cables:
            raise InputError(
                f"a board is one device without cables; build {hardware.name} for one, with fixed edges"
            )
        hardware = hardware.in_place
    return build(hardware, name="design_of_tailrace")


def fingerprint(design: TopModule) -> int:
    """A hash of the protocol version and the Verilog, without comments, which name files and lines."""
    logic = " ".join(re.sub(r"//.*", "", design.verilog.text).split())
    return int.from_bytes(hashlib.sha256(f"{commands.VERSION} {logic}".encode()).digest()[:8], "little")


@dataclass(frozen=True, kw_only=True)
class Setup:
    """How a design is put on a `board`, at a clock of `mhz`. Without one, it has what every board has."""

    board: "Board | None" = None
    mhz: float = 100
    cycles_a_bit: int
    has_dram: bool = False
    address: IPv4Address | None = None
    is_simulated: bool = False


@dataclass(frozen=True)
class BoardTop:
    """The `top` module, a `text` with it and all below it but the design, and the design's `memory`."""

    top: Unit
    text: str
    memory: BoardMemory | None

    @classmethod
    def of(cls, design: TopModule, setup: Setup) -> "BoardTop":
        hardware, memory = design.hardware, _memory(design, setup)
        units, controller = [], None
        if setup.has_dram or setup.address:
            from tailrace.boards.peripherals import Peripherals

            assert setup.board
            peripherals, controller = Peripherals(
                board=setup.board,
                mhz=setup.mhz,
                memory=memory if setup.has_dram else None,
                address=setup.address,
                is_simulated=setup.is_simulated,
            ).generate()
            units.append(peripherals)
        description = {
            "design": f"{hardware.name} for {hardware.part} at {hardware.mhz:g} MHz",
            "memory": memory and asdict(memory),
            "controller": controller,
        }
        flows = {"input": In, "output": Out}
        shell = BoardShell(
            {port.name: flows[port.direction](port.width) for port in design.verilog.ports},
            memory,
            fingerprint=fingerprint(design),
            description=json.dumps(description, separators=(",", ":")).encode(),
            cycles_a_bit=setup.cycles_a_bit,
            has_network=bool(setup.address),
        )
        units.append(Unit.of(to_verilog(shell, "tailrace_shell")))
        top = join(f"{stem(hardware)}_board", [Unit.of(design.verilog), *units])
        return cls(top, "\n".join(unit.text for unit in (top, *units)), memory)


def _memory(design: TopModule, setup: Setup) -> BoardMemory | None:
    """The board memory that serves the design's AXI4 masters, if it has any."""
    name = design.hardware.name
    widths = [port.width for port in design.verilog.ports if re.fullmatch(r"m_axi_\d+_rdata", port.name)]
    if not widths:
        if setup.has_dram:
            raise InputError(f"{name} has no use for memory; leave out --memory")
        return None
    (width,) = set(widths)
    memory = BoardMemory(banks=len(widths), word_bytes=width // 8)
    if not setup.has_dram:
        return memory
    assert setup.board
    if not (chip := setup.board.dram):
        raise InputError(f"tailrace drives no DRAM on {setup.board.name}; choose ulx3s-85f or ecpix5-85")
    if memory.word_bytes < chip.burst_bytes:
        raise InputError(
            f"the DRAM of {setup.board.name} moves {chip.burst_bytes} bytes at a time, and {name} only "
            f"{memory.word_bytes}; give it more lanes, or choose --memory bram"
        )
    return replace(
        memory, size=min(chip.size, _SIMULATED_DRAM_BYTES) if setup.is_simulated else chip.size, is_dram=True
    )
