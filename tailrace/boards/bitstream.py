"""From hardware to a board's build files and, for the boards that open tools serve, its bitstream."""

import math
import warnings
from dataclasses import dataclass, replace
from ipaddress import IPv4Address
from typing import Any

from tailrace.boards.platforms import Board, Pins, Pll
from tailrace.boards.top import BAUD, BoardTop, Compiled, Setup, design_of, fingerprint
from tailrace.cores.errors import InputError, TailraceError
from tailrace.cores.parts import parse_part
from tailrace.export import stem
from tailrace.hw.programs import is_program
from tailrace.hw.shells.shared_memory import BoardMemory
from tailrace.hw.shells.uart import cycles_a_bit
from tailrace.tools import artix, artix_netlist, nextpnr, yosys

_TOP = "top"
_LEAST_ETHERNET_MHZ = 40  # at which words of 32 bits keep up with the cable, with gaps between packets


@dataclass(frozen=True, kw_only=True)
class Built:
    """`files` by name. Without a `timing` nothing was routed. `note` says why there is no `bitstream`."""

    files: dict[str, Any]
    clock: float
    fingerprint: int
    memory: BoardMemory | None
    bitstream: str | None = None
    timing: nextpnr.Timing | None = None
    note: str | None = None

    @property
    def routed_mhz(self) -> float | None:
        """The maximum frequency of the design's clock after routing, or None if it was not routed."""
        if not (timing := self.timing):
            return None
        clocks = [(timing.mhz, timing.target_mhz), *timing.other_clocks.values()]
        return min(clocks, key=lambda clock: abs(clock[1] - self.clock))[0]


def build_for(
    board: Board,
    hardware: Compiled,
    *,
    clock: float | None = None,
    baud: int = BAUD,
    has_dram: bool | None = None,
    address: IPv4Address | None = None,
    route: bool = True,
) -> Built:
    """Builds a design for a board, with Ethernet if given an `address`. Raises if it fails fit or timing."""
    part = parse_part(board.part) if board.part else None
    if part and hardware.timing.part.family != part.family and (board.has_pll or route):
        raise InputError(
            f"{hardware.name} is scheduled for {hardware.part}; choose the board's part, {board.part}"
        )
    if address and not board.has_ethernet:
        raise InputError(f"tailrace drives no Ethernet on {board.name}; choose ecpix5-85, or leave out --ip")
    has_dram = bool(board.dram) and is_program(hardware) if has_dram is None else has_dram
    pll = _choose_clock(board, hardware, clock, has_dram=has_dram, has_ethernet=bool(address))
    mhz, design, platform = pll.mhz if pll else board.oscillator, design_of(hardware), board.platform()
    setup = Setup(
        board=board, mhz=mhz, cycles_a_bit=cycles_a_bit(mhz, baud), has_dram=has_dram, address=address
    )
    top = BoardTop.of(design, setup)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of amaranth-boards' pins
        pins = Pins(top.top, f"{top.text}\n{design.verilog.text}", pll)
        files = dict(platform.prepare(pins, _TOP, emit_src=False).files)
    built = Built(files=files, clock=mhz, fingerprint=fingerprint(design), memory=top.memory)
    if not (part and route):
        return built
    if pll:
        return _for_ecp5(built, board, hardware, nextpnr.router(part), platform)
    try:
        router = artix.router(part)
    except TailraceError as missing:
        return replace(built, note=str(missing))
    return _for_artix(built, board, hardware, router, top.top.name)


def _choose_clock(
    board: Board, hardware: Compiled, clock: float | None, *, has_dram: bool, has_ethernet: bool
) -> Pll | None:
    """Unless the user names a `clock`, it is as fast as the design, the DRAM and LiteEth allow."""
    if not board.has_pll:
        if clock not in (None, board.oscillator):
            raise InputError(
                f"{board.name} runs on its own oscillator of {board.oscillator:g} MHz; leave out --clock"
            )
        return None
    assert board.dram
    fastest = min(board.share * hardware.mhz, board.dram.mhz if has_dram or has_ethernet else math.inf)
    pll = Pll.nearest(board.oscillator, clock or fastest)
    if has_dram and not (limits := board.dram.limits)[0] <= pll.mhz <= limits[1]:
        raise InputError(
            f"the DRAM of {board.name} needs a clock of {limits[0]:g} to {limits[1]:g} MHz, not {pll.mhz:g}; "
            "change --clock or --mhz"
        )
    if has_ethernet and pll.mhz < _LEAST_ETHERNET_MHZ:
        raise InputError(
            f"the Ethernet of {board.name} needs a clock of {_LEAST_ETHERNET_MHZ} MHz or more, not "
            f"{pll.mhz:g}; raise --clock or --mhz"
        )
    return pll


def _for_ecp5(built: Built, board: Board, hardware: Compiled, router: nextpnr.Router, platform: Any) -> Built:
    files, name = built.files, f"{stem(hardware)}.bit"
    netlist = yosys.run_script(files, f"{_TOP}.ys") / f"{_TOP}.json"
    package = platform.package.replace("BG", "CABGA")
    chip = f"--{'um5g-' * ('UM5G' in platform.device)}85k --package {package} --speed {platform.speed}"
    timing, configuration = router.route_on_board(netlist, files[f"{_TOP}.lpf"], chip)
    _check_timing(timing, built.clock, board, hardware)
    files = files | {name: router.pack(configuration).read_bytes()}
    return replace(built, files=files, bitstream=name, timing=timing)


def _for_artix(built: Built, board: Board, hardware: Compiled, router: artix.Router, module: str) -> Built:
    files, name = built.files, stem(hardware)
    netlist = artix_netlist.map_netlist({file: files[file] for file in (f"{_TOP}.v", f"{module}.v")}, _TOP)
    timing, fasm = router.route_on_board(netlist, files[f"{_TOP}.xdc"], built.clock)
    _check_timing(timing, built.clock, board, hardware)
    built = replace(built, files=files | {f"{name}.fasm": fasm.read_bytes()}, timing=timing)
    if missing := artix.missing_for_a_bitstream():
        return replace(built, note=missing)
    files = built.files | {f"{name}.bit": router.pack(fasm).read_bytes()}
    return replace(built, files=files, bitstream=f"{name}.bit")


def _check_timing(timing: nextpnr.Timing, mhz: float, board: Board, hardware: Compiled) -> None:
    if timing.other_clocks and not math.isclose(timing.target_mhz, mhz, rel_tol=0.01):
        if timing.mhz < timing.target_mhz:
            raise TailraceError(
                f"a clock of the peripherals of {board.name} routes at {timing.mhz:.1f} MHz, and must reach "
                f"{timing.target_mhz:.0f}; try a smaller design. The slowest path:\n{timing.critical_path}"
            )
    elif timing.mhz < mhz:
        slower = f"give --clock {int(timing.mhz)} or less, or " * board.has_pll
        raise TailraceError(
            f"{hardware.name} misses timing on {board.name}: it routes at {timing.mhz:.1f} MHz, which is "
            f"{1e3 / timing.mhz - 1e3 / mhz:.2f} ns too slow for {mhz:g}; "
            f"{slower}schedule it for more than --mhz {hardware.mhz:g}. "
            f"The slowest path:\n{timing.critical_path}"
        )
