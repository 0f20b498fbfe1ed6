"""A design's Verilog for a board, and the fingerprint by which a host knows it."""

import hashlib

from tailrace.export import Build, build, stem
from tailrace.hw.hardware import Hardware
from tailrace.hw.shells.board import BoardTop, check_fits_a_board
from tailrace.netlist import Verilog, to_verilog

BAUD = 1_000_000


def design_of(hardware: Hardware) -> Build:
    """Under a fixed name, so that what a user calls it makes no difference."""
    check_fits_a_board(hardware)
    return build(hardware, name="design_of_tailrace")


def fingerprint(design: Build) -> int:
    return int.from_bytes(hashlib.sha256(design.verilog.text.encode()).digest()[:8], "little")


def board_verilog(design: Build, cycles_a_bit: int) -> Verilog:
    top = BoardTop(design.hardware, fingerprint(design), cycles_a_bit)
    return to_verilog(top, f"{stem(design.hardware)}_board")
