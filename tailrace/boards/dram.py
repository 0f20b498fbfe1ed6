"""Brings up a board's DRAM from the host, in place of the processor and BIOS that LiteX would add.

The board's description lists the controller's registers, and LiteDRAM's steps that initialise the chip.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from tailrace.boards.device import BoardDevice, runs
from tailrace.cores.errors import TailraceError
from tailrace.hw.shells.commands import REGISTER_BYTES, Space

_PATTERN_BYTES = 128
_SETTLING = 100  # cycles after a change of a lane's delay


def start(device: BoardDevice) -> None:
    """Initialises the chip, levels its reads where the PHY needs that, and tests it."""
    controller = _Controller(device)
    for name, value in device.description["controller"]["steps"]:
        if name == "pause":
            device.pause(value)
        else:
            controller.write(name, value)
    if levelling := device.description["controller"]["levelling"]:
        for lane, is_sound in enumerate(_scan(controller, **levelling)):
            if not is_sound.any():
                raise _failure(device, f"its lane of bytes {lane} reads soundly at no delay")
            controller.set_delay(1 << lane, *centre(is_sound))
    _test(device)


def centre(is_sound: NDArray[np.bool_]) -> tuple[int, int]:
    """The bit slip and the delay in the middle of the longest run of sound delays."""
    eyes = [
        (stop - first, slip, (first + stop - 1) // 2)
        for slip, delays in enumerate(is_sound)
        for first, stop, value in runs(delays)
        if value
    ]
    _, slip, delay = max(eyes, key=lambda eye: eye[0])
    return slip, delay


class _Controller:
    """Access to the DRAM controller's registers, by LiteDRAM's names."""

    def __init__(self, device: BoardDevice) -> None:
        self.device = device
        names = device.description["controller"]["registers"]
        self.addresses = {name: Space.CONTROLLER.address(number) for number, name in enumerate(names)}

    def write(self, name: str, value: int = 1) -> None:
        self.device.write_registers([(self.addresses[name], value)])

    def set_delay(self, lanes: int, slip: int, delay: int) -> None:
        """Sets the read bit slip and delay of the byte lanes in the mask `lanes`."""
        steps = ["rdly_dq_bitslip_rst", *["rdly_dq_bitslip"] * slip, "rdly_dq_rst", *["rdly_dq_inc"] * delay]
        self.write("dly_sel", lanes)
        for name in steps:
            self.write(name)
        # Selecting a lane pauses its strobe's buffer. Pausing all together brings them back in step.
        for mask in 0, 0xFF, 0:
            self.write("dly_sel", mask)
        self.device.pause(_SETTLING)


def _scan(controller: _Controller, *, lanes: int, bitslips: int, delays: int) -> NDArray[np.bool_]:
    """Read levelling. For each [lane, bit slip, delay]: a pattern reads back, and the PHY saw the strobe."""
    device, pattern = controller.device, _pattern(_PATTERN_BYTES)
    device.write_memory(0, pattern.tobytes())
    device.pause(_SETTLING)  # a lane must not be paused while it writes
    for slip, delay in product(range(bitslips), range(delays)):
        controller.set_delay((1 << lanes) - 1, slip, delay)
        controller.write("burstdet_clr")
        device.request_memory(0, _PATTERN_BYTES)
        device.request_registers(controller.addresses["burstdet_seen"], 1)
    size = _PATTERN_BYTES + REGISTER_BYTES
    answers = np.frombuffer(device.collect(bitslips * delays * size), np.uint8).reshape(
        bitslips, delays, size
    )
    is_equal, seen = answers[..., :_PATTERN_BYTES] == pattern, answers[..., _PATTERN_BYTES]
    return np.array(
        [is_equal[..., lane::lanes].all(axis=-1) & (seen >> lane & 1 == 1) for lane in range(lanes)]
    )


def _test(device: BoardDevice) -> None:
    """A word at 0 and at each power of two finds a data or address line that is stuck, open or shorted."""
    memory = device.memory
    powers = range((memory.size // memory.word_bytes).bit_length() - 1)
    addresses = [0, *(memory.word_bytes << power for power in powers)]
    words = _pattern(len(addresses), memory.word_bytes)
    for address, word in zip(addresses, words, strict=True):
        device.write_memory(address, word.tobytes())
    for address in addresses:
        device.request_memory(address, memory.word_bytes)
    wrong = (np.frombuffer(device.collect(words.size), np.uint8).reshape(words.shape) != words).any(axis=1)
    if wrong.any():
        raise _failure(device, f"{wrong.sum()} of {len(wrong)} words read back wrong")


def _pattern(*shape: int) -> NDArray[np.uint8]:
    """New in each session, since the chip may still hold an earlier one."""
    return np.random.default_rng().integers(0, 256, shape, np.uint8)


def _failure(device: BoardDevice, cause: str) -> TailraceError:
    return TailraceError(
        f"the DRAM of the board on {device.name} fails its test: {cause}; check that the bitstream is for "
        "this board, or build with another --clock"
    )
