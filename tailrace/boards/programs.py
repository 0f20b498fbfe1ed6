"""A program's call on a board, through what its `launch` gives and the registers in its manifest."""

import math
import time
from typing import Any

import numpy as np

from tailrace.boards.device import BoardDevice, runs
from tailrace.boards.session import open_device
from tailrace.boards.top import design_of
from tailrace.cores.errors import CycleLimitError, TailraceError
from tailrace.hw.programs.program import Program
from tailrace.hw.shells.commands import REGISTER_BYTES, Space
from tailrace.hw.shells.control import DONE, START

_POLL_SECONDS = 0.005
_QUIET_CYCLES = 1_000_000


def run_program(
    program: Program, args: tuple[Any, ...], kwargs: dict[str, Any], *, port: str, baud: int
) -> tuple[Any, int]:
    """Runs a call on a board. Returns its result and the cycles counted; `kwargs` may have `max_cycles`."""
    limit, design, counts = program.cycle_limit(kwargs), design_of(program), []
    reports = {each["name"]: each for each in design.manifest()["registers"]}

    def once(program: Program, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        job = program.in_place.launch(*args, **kwargs)
        with open_device(design, port, baud) as device:
            for number, bank in enumerate(job.banks):
                _load(device, number, bank)
            device.write_registers([*job.registers.items(), (0, START)])
            counts.append(_wait(device, program.name, reports, limit))
            banks = [_fetch(device, number, bank) for number, bank in enumerate(job.banks)]
        return job.result(banks)

    return program.drive(once, args, kwargs), sum(counts)


def _wait(device: BoardDevice, name: str, reports: dict[str, Any], limit: int | None) -> int:
    """Until the run ends. Gives its cycles."""
    while not device.read_registers(0, 1)[0] & DONE:
        if limit and _read(device, reports["cycles"]) > limit:
            break
        if _read(device, reports["quiet_cycles"]) > _QUIET_CYCLES:
            raise TailraceError(f"{name} is stuck on the board: nothing moves in it")
        time.sleep(_POLL_SECONDS)
    if (cycles := _read(device, reports["cycles"])) > (limit or math.inf):
        raise CycleLimitError(
            f"{name} has not ended within max_cycles={limit:,}. Raise that, or see whether its loops converge"
        )
    return cycles


def _load(device: BoardDevice, number: int, bank: bytes) -> None:
    """A bank may end in spare room that the board lacks. A run that reaches into that is stopped."""
    size = device.memory.bank_bytes
    if np.frombuffer(bank, np.uint8)[size:].any():
        raise device.too_large()
    device.write_memory(number * size, memoryview(bank)[:size])


def _fetch(device: BoardDevice, number: int, before: bytes) -> bytearray:
    """The bank after the run. Only the pages that the program has written cross the link."""
    memory, bank = device.memory, bytearray(before)
    base, size, page = number * memory.bank_bytes, min(len(bank), memory.bank_bytes), memory.page_bytes
    dirty = device.read_registers(Space.DIRTY.address(base // page), math.ceil(size / page))
    for first, stop, is_dirty in runs(dirty):
        if is_dirty:
            start, end = first * page, min(stop * page, size)
            bank[start:end] = device.read_memory(base + start, end - start)
    return bank


def _read(device: BoardDevice, register: dict[str, Any]) -> int:
    """A counter that may be running. Its high words come first, so that a carry cannot make it too large."""
    words = range(math.ceil(register["width"] / (8 * REGISTER_BYTES)))
    for word in reversed(words):
        device.request_registers(register["address"] + REGISTER_BYTES * word, 1)
    values = np.frombuffer(device.collect(REGISTER_BYTES * len(words)), "<u4")
    return int.from_bytes(values[::-1].tobytes(), "little")
