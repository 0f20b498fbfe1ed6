"""From hardware to a board's build files and, for the ECP5 boards that open tools serve, its bitstream."""

import warnings
from dataclasses import dataclass
from typing import Any

from tailrace.boards.platforms import Board, Pins, Pll
from tailrace.boards.top import board_verilog, design_of, fingerprint
from tailrace.cores.errors import InputError, TailraceError
from tailrace.cores.parts import parse_part
from tailrace.export import stem
from tailrace.hw.hardware import Hardware
from tailrace.hw.shells.uart import cycles_a_bit
from tailrace.tools import nextpnr, yosys

_TOP = "top"


@dataclass(frozen=True, kw_only=True)
class Built:
    """`files` by name. Without a `bitstream` among them, nothing was routed."""

    files: dict[str, Any]
    clock: float
    fingerprint: int
    bitstream: str | None = None
    timing: nextpnr.Timing | None = None


def build_for(
    board: Board, hardware: Hardware, *, clock: float | None, baud: int, route: bool = True
) -> Built:
    """Raises if the design does not fit, or misses the clock."""
    if board.part and hardware.timing.part.family.name != "ecp5":
        raise InputError(
            f"{hardware.name} is scheduled for {hardware.part}; choose the board's part, {board.part}"
        )
    if not board.part and clock not in (None, board.oscillator):
        raise InputError(
            f"{board.name} runs on its own oscillator of {board.oscillator:g} MHz; leave out --clock"
        )
    pll = Pll.nearest(board.oscillator, clock or board.share * hardware.mhz) if board.part else None
    mhz, design, platform = pll.mhz if pll else board.oscillator, design_of(hardware), board.platform()
    verilog = board_verilog(design, cycles_a_bit(mhz, baud))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of amaranth-boards' pins
        files = dict(platform.prepare(Pins(verilog, pll), _TOP, emit_src=False).files)
    if not (board.part and route):
        return Built(files=files, clock=mhz, fingerprint=fingerprint(design))

    router, name = nextpnr.router(parse_part(board.part)), f"{stem(hardware)}.bit"
    netlist = yosys.run_script(files, f"{_TOP}.ys") / f"{_TOP}.json"
    package = platform.package.replace("BG", "CABGA")
    chip = f"--{'um5g-' * ('UM5G' in platform.device)}85k --package {package} --speed {platform.speed}"
    timing, configuration = router.route_on_board(netlist, files[f"{_TOP}.lpf"], chip)
    if timing.mhz < mhz:
        raise TailraceError(
            f"{hardware.name} misses timing on {board.name}: it routes at {timing.mhz:.1f} MHz, which is "
            f"{1e3 / timing.mhz - 1e3 / mhz:.2f} ns too slow for {mhz:g}; "
            f"give --clock {int(timing.mhz)} or less, or schedule it for more than --mhz {hardware.mhz:g}. "
            f"The slowest path:\n{timing.critical_path}"
        )
    files[name] = router.pack(configuration).read_bytes()
    return Built(files=files, clock=mhz, fingerprint=fingerprint(design), bitstream=name, timing=timing)
