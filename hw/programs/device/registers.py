"""A device's registers, after the four words of Vitis's `ap_ctrl_hs`."""

import math
from collections.abc import Sequence
from itertools import count
from typing import Any

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.address_map import BUS_BITS, BUS_BYTES
from tailrace.hw.fabric.chunks.paging import SETTINGS
from tailrace.hw.fabric.dram import PAGE_BYTES
from tailrace.hw.programs.device import progress
from tailrace.hw.programs.device.plan import MOST_BANKS
from tailrace.hw.programs.device.ports import EnginePorts
from tailrace.hw.shells.control import ControlRegister

COUNTER_BITS = 48
READ_ERROR, WRITE_ERROR, MISALIGNED_BASE = 1, 2, 4
"""The bits of `errors`."""

BASES = tuple(ControlRegister(f"base_{k}", 0x10 + 8 * k, 64, "read-write") for k in range(MOST_BANKS))
"""Where each bank begins on its bus: a multiple of 4,096. A device has one for each of its banks."""
REPORTS = (
    ControlRegister("errors", 0x30, 3, "read"),
    ControlRegister("region", 0x34, BUS_BITS, "read"),
    ControlRegister("cycles", 0x38, COUNTER_BITS, "read"),
    ControlRegister("lines_read", 0x40, COUNTER_BITS, "read"),
    ControlRegister("lines_written", 0x48, COUNTER_BITS, "read"),
    ControlRegister("quiet_cycles", 0x50, BUS_BITS, "read"),
)
"""Of the latest run. `quiet_cycles` have passed since the engine made progress or the bus moved a word."""
_FIRST_ARGUMENT = 0x58


def arguments(ports: EnginePorts) -> list[ControlRegister]:
    """The engine's registers, each in whole words."""
    registers, address = [], _FIRST_ARGUMENT
    for k, width in enumerate(ports.registers):
        registers.append(ControlRegister(f"register_{k}", address, width, "write"))
        address += BUS_BYTES * math.ceil(width / BUS_BITS)
    return registers


def pager_registers(ports: EnginePorts, banks: int) -> list[ControlRegister]:
    """After the engine's: the pagers' settings, and the base of each bank of device memory."""
    settings = ControlRegister("pagers", _after_arguments(ports), SETTINGS.size, "write")
    bases = (
        BASES[0]._replace(name=f"base_{banks + k}", address=settings.addresses.stop + 8 * k)
        for k in range(banks)
    )
    return [settings, *bases]


def overlap_registers(ports: EnginePorts) -> list[ControlRegister]:
    """After the engine's, in a device without pagers: each of `progress.SETTINGS`, and then `stored`."""
    first, *others = (name for name, _ in progress.SETTINGS)
    access: dict[str, Any] = {first: "live", **dict.fromkeys(others, "write"), "stored": "read"}
    addresses = count(_after_arguments(ports), BUS_BYTES)
    return [ControlRegister(name, next(addresses), BUS_BITS, access[name]) for name in access]


def _after_arguments(ports: EnginePorts) -> int:
    return max((each.addresses.stop for each in arguments(ports)), default=_FIRST_ARGUMENT)


def register_writes(ports: EnginePorts, values: Sequence[int], bases: Sequence[int] = (0,)) -> dict[int, int]:
    """{byte address: 32-bit word} that gives the engine's registers these values, in two's complement."""
    writes: dict[int, int] = {}
    for register, base in zip(BASES, bases, strict=False):
        if base % PAGE_BYTES or not 0 <= base < 1 << register.width:
            raise InputError(f"a bank begins at a multiple of {PAGE_BYTES:,} below 2**64, not at {base:#x}")
        writes |= register.writes(base)
    for register, value in zip(arguments(ports), values, strict=True):
        writes |= register.writes(int(value))
    return writes
