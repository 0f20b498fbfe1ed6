"""From hardware to a board's build files and, for the boards that open tools serve, its bitstream."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

from tailrace.boards.platforms import Board, Pins, Pll
from tailrace.boards.top import board_verilog, design_of, fingerprint
from tailrace.cores.errors import InputError, TailraceError
from tailrace.cores.parts import parse_part
from tailrace.export import stem
from tailrace.hw.hardware import Hardware
from tailrace.hw.shells.uart import cycles_a_bit
from tailrace.tools import artix, nextpnr, yosys

_TOP = "top"


@dataclass(frozen=True, kw_only=True)
class Built:
    """`files` by name. Without a `timing` nothing was routed. `note` says why there is no `bitstream`."""

    files: dict[str, Any]
    clock: float
    fingerprint: int
    bitstream: str | None = None
    timing: nextpnr.Timing | None = None
    note: str | None = None


def build_for(
    board: Board, hardware: Hardware, *, clock: float | None, baud: int, route: bool = True
) -> Built:
    """Raises if the design does not fit, or misses the clock."""
    part = parse_part(board.part) if board.part else None
    if part and hardware.timing.part.family != part.family and (board.has_pll or route):
        raise InputError(
            f"{hardware.name} is scheduled for {hardware.part}; choose the board's part, {board.part}"
        )
    if not board.has_pll and clock not in (None, board.oscillator):
        raise InputError(
            f"{board.name} runs on its own oscillator of {board.oscillator:g} MHz; leave out --clock"
        )
    pll = Pll.nearest(board.oscillator, clock or board.share * hardware.mhz) if board.has_pll else None
    mhz, design, platform = pll.mhz if pll else board.oscillator, design_of(hardware), board.platform()
    verilog = board_verilog(design, cycles_a_bit(mhz, baud))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of amaranth-boards' pins
        files = dict(platform.prepare(Pins(verilog, pll), _TOP, emit_src=False).files)
    built = Built(files=files, clock=mhz, fingerprint=fingerprint(design))
    if not (part and route):
        return built
    if pll:
        return _for_ecp5(built, board, hardware, nextpnr.router(part), platform)
    try:
        router = artix.router(part)
    except TailraceError as missing:
        return replace(built, note=str(missing))
    return _for_artix(built, board, hardware, router, verilog.top)


def _for_ecp5(built: Built, board: Board, hardware: Hardware, router: nextpnr.Router, platform: Any) -> Built:
    files, name = built.files, f"{stem(hardware)}.bit"
    netlist = yosys.run_script(files, f"{_TOP}.ys") / f"{_TOP}.json"
    package = platform.package.replace("BG", "CABGA")
    chip = f"--{'um5g-' * ('UM5G' in platform.device)}85k --package {package} --speed {platform.speed}"
    timing, configuration = router.route_on_board(netlist, files[f"{_TOP}.lpf"], chip)
    _check_timing(timing, built.clock, board, hardware)
    files = files | {name: router.pack(configuration).read_bytes()}
    return replace(built, files=files, bitstream=name, timing=timing)


def _for_artix(built: Built, board: Board, hardware: Hardware, router: artix.Router, module: str) -> Built:
    files, name = built.files, stem(hardware)
    netlist = artix.map_netlist({file: files[file] for file in (f"{_TOP}.v", f"{module}.v")}, _TOP)
    timing, fasm = router.route_on_board(netlist, files[f"{_TOP}.xdc"], built.clock)
    _check_timing(timing, built.clock, board, hardware)
    built = replace(built, files=files | {f"{name}.fasm": fasm.read_bytes()}, timing=timing)
    if missing := artix.missing_for_a_bitstream():
        return replace(built, note=missing)
    files = built.files | {f"{name}.bit": router.pack(fasm).read_bytes()}
    return replace(built, files=files, bitstream=f"{name}.bit")


def _check_timing(timing: nextpnr.Timing, mhz: float, board: Board, hardware: Hardware) -> None:
    if timing.mhz < mhz:
        slower = f"give --clock {int(timing.mhz)} or less, or " * board.has_pll
        raise TailraceError(
            f"{hardware.name} misses timing on {board.name}: it routes at {timing.mhz:.1f} MHz, which is "
            f"{1e3 / timing.mhz - 1e3 / mhz:.2f} ns too slow for {mhz:g}; "
            f"{slower}schedule it for more than --mhz {hardware.mhz:g}. "
            f"The slowest path:\n{timing.critical_path}"
        )
