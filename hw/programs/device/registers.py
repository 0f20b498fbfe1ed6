"""A device's registers, after the four words of Vitis's `ap_ctrl_hs`."""

import math
from collections.abc import Sequence

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.address_map import BUS_BITS, BUS_BYTES
from tailrace.hw.fabric.dram import PAGE_BYTES
from tailrace.hw.programs.device.ports import EnginePorts
from tailrace.hw.shells.control import ControlRegister

COUNTER_BITS = 48
READ_ERROR, WRITE_ERROR, MISALIGNED_BASE = 1, 2, 4
"""The bits of `errors`."""

BASE = ControlRegister("base", 0x10, 64, "read-write")
"""Where the bank begins on the bus: a multiple of 4,096."""
REPORTS = (
    ControlRegister("errors", 0x18, 3, "read"),
    ControlRegister("region", 0x1C, BUS_BITS, "read"),
    ControlRegister("cycles", 0x20, COUNTER_BITS, "read"),
    ControlRegister("lines_read", 0x28, COUNTER_BITS, "read"),
    ControlRegister("lines_written", 0x30, COUNTER_BITS, "read"),
    ControlRegister("quiet_cycles", 0x38, BUS_BITS, "read"),
)
"""Of the latest run. `quiet_cycles` have passed since the engine made progress or the bus moved a word."""
_FIRST_ARGUMENT = 0x40


def arguments(ports: EnginePorts) -> list[ControlRegister]:
    """The engine's registers, each in whole words."""
    registers, address = [], _FIRST_ARGUMENT
    for k, width in enumerate(ports.registers):
        registers.append(ControlRegister(f"register_{k}", address, width, "write"))
        address += BUS_BYTES * math.ceil(width / BUS_BITS)
    return registers


def register_writes(ports: EnginePorts, values: Sequence[int], base: int = 0) -> dict[int, int]:
    """{byte address: 32-bit word} that gives the engine's registers these values, in two's complement."""
    if base % PAGE_BYTES or not 0 <= base < 1 << BASE.width:
        raise InputError(f"a bank begins at a multiple of {PAGE_BYTES:,} below 2**64, not at {base:#x}")
    writes = BASE.writes(base)
    for register, value in zip(arguments(ports), values, strict=True):
        writes |= register.writes(int(value))
    return writes
