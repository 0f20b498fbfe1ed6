"""A design on a board as a host program sees it: registers, memory and streams, by `commands` on a link."""

import json
import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailrace.boards.link import Link
from tailrace.cores.errors import InputError, TailraceError
from tailrace.hw.fabric.packing import Flags, Words
from tailrace.hw.shells.commands import REGISTER_BYTES, Opcode, Space, Tag, command
from tailrace.hw.shells.frames import Fault
from tailrace.hw.shells.shared_memory import BoardMemory

_PATIENCE = 10_000_000  # cycles in which something must move, beyond the time that commands may take
_CYCLES_A_BYTE = 2  # that clearing memory takes at most
_BLOCK_BYTES = 256  # so many zeros are cleared rather than sent


class BeyondMemoryError(InputError, MemoryError):
    """A run needs more memory than the board has."""


class BoardDevice:
    """Begins a session, which resets the design. The design's output words have `out_bytes`.

    Writes and requests are queued, and take effect in order as `poll` and `collect` move them along.
    """

    def __init__(self, link: Link, out_bytes: int) -> None:
        self.name, self._link = link.name, link
        self._sizes: dict[int, int] = {
            Tag.WORD: out_bytes,
            Tag.LAST_WORD: out_bytes,
            Tag.REGISTER: REGISTER_BYTES,
        }
        self._outputs: list[Words] = []
        self._answers, self._allowance, self._moved = bytearray(), 0, 0
        link.exchange(begins=True)
        self.fingerprint, self._moved = link.latest.fingerprint, link.latest.cycle
        (length,) = self.read_registers(Space.DESCRIPTION.address(0), 1)
        text = self.read_registers(Space.DESCRIPTION.address(1), math.ceil(length / REGISTER_BYTES))
        self.description: dict[str, Any] = json.loads(text.tobytes()[:length])
        if self.description["memory"]:
            self.memory = BoardMemory(**self.description["memory"])
            self._sizes[Tag.MEMORY] = self.memory.word_bytes

    def send(self, words: Words, last: Flags) -> None:
        """Queues words for the design's input stream."""
        self._link.unsent += np.column_stack([last.astype(np.uint8), words]).tobytes()

    def take_outputs(self) -> Words:
        """The words that the design has given since the previous call."""
        words = np.concatenate([np.empty((0, self._sizes[Tag.WORD]), np.uint8), *self._outputs])
        self._outputs.clear()
        return words

    def write_registers(self, writes: Iterable[tuple[int, int]]) -> None:
        """Pairs of an address and a value."""
        self._link.unsent += b"".join(command(Opcode.WRITE_REGISTER, *write) for write in writes)

    def pause(self, cycles: int) -> None:
        """Holds up the commands that follow for at least that long."""
        self._link.unsent += command(Opcode.PAUSE, 0, cycles)

    def request_registers(self, address: int, count: int) -> None:
        """Asks for consecutive registers, which `collect` then gives."""
        self._link.unsent += command(Opcode.READ_REGISTERS, address, count)

    def read_registers(self, address: int, count: int) -> NDArray[np.uint32]:
        self.request_registers(address, count)
        return np.frombuffer(self.collect(REGISTER_BYTES * count), "<u4")

    def write_memory(self, address: int, data: bytes | memoryview) -> None:
        """Writes board memory at a word-aligned address. The last word is padded with zeros."""
        size, data = self.memory.word_bytes, memoryview(data)
        whole = np.frombuffer(data[: len(data) // _BLOCK_BYTES * _BLOCK_BYTES], np.uint8)
        for start, stop, has_data in runs(np.append(whole.reshape(-1, _BLOCK_BYTES).any(axis=1), True)):
            piece = data[start * _BLOCK_BYTES : stop * _BLOCK_BYTES]
            opcode = Opcode.WRITE_MEMORY if has_data else Opcode.CLEAR_MEMORY
            first, count = (address + start * _BLOCK_BYTES) // size, math.ceil(len(piece) / size)
            self._link.unsent += command(opcode, first, count)
            if has_data:
                self._link.unsent += bytes(piece).ljust(count * size, b"\0")
            else:
                self._allowance += _CYCLES_A_BYTE * len(piece)

    def request_memory(self, address: int, size: int) -> None:
        """Asks for whole words, which `collect` then gives."""
        word = self.memory.word_bytes
        self._link.unsent += command(Opcode.READ_MEMORY, address // word, size // word)

    def read_memory(self, address: int, size: int) -> bytes:
        """Reads board memory at a word-aligned address."""
        self.request_memory(address, whole := size + -size % self.memory.word_bytes)
        return self.collect(whole)[:size]

    def collect(self, size: int) -> bytes:
        """The next bytes of the answers to requests."""
        while len(self._answers) < size:
            self.poll(_PATIENCE)
        answer = bytes(self._answers[:size])
        del self._answers[:size]
        return answer

    def poll(self, patience: float) -> None:
        """Exchanges one frame. Raises on a fault, or if no byte has moved for `patience` cycles."""
        link = self._link
        before = link.latest.received, link.latest.used, len(link.unread)
        link.exchange()
        self._check(Fault(link.latest.faults))
        if before != (link.latest.received, link.latest.used, len(link.unread)):
            self._moved = link.latest.cycle
        elif (quiet := link.latest.cycle - self._moved) > patience + self._allowance:
            raise TailraceError(f"the design on {self.name} is stuck: no word moved for {quiet:,} cycles")
        self._sort(link.unread)

    def _check(self, faults: Fault) -> None:
        if Fault.BEYOND_MEMORY in faults:
            raise self.too_large()
        if faults:
            raise TailraceError(f"the design on {self.name} refused an access to its registers")

    def too_large(self) -> BeyondMemoryError:
        """The error for a run that does not fit."""
        remedy = "" if self.memory.is_dram else ", or build with --memory dram for ulx3s-85f or ecpix5-85"
        return BeyondMemoryError(
            f"the input needs more than the board's {self.memory}; give a smaller one{remedy}"
        )

    def _sort(self, unread: bytearray) -> None:
        """Takes out the whole items, a run with one tag at a time."""
        while unread and len(unread) >= (size := 1 + self._sizes[unread[0]]):
            items = np.frombuffer(bytes(unread[: len(unread) // size * size]), np.uint8).reshape(-1, size)
            _, count, _ = runs(items[:, 0])[0]
            if unread[0] in (Tag.WORD, Tag.LAST_WORD):
                self._outputs.append(items[:count, 1:])
            else:
                self._answers += items[:count, 1:].tobytes()
            del unread[: count * size]


def runs(values: NDArray[Any]) -> list[tuple[int, int, Any]]:
    """The start, the stop and the value of each run of equal ones."""
    edges = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
    return [(start, stop, values[start]) for start, stop in pairwise(edges) if start < stop]
