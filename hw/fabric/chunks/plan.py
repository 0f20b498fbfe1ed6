"""A chunk port's sizes, and the words that pass in and around it."""

import enum
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import ShapeLike
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.chunks.store import ID_BITS
from tailrace.hw.fabric.dram import Dram

SLOT_BITS = 18
SERIAL_BITS = 48
"""Every transfer has a number of its own, through any resets. At one a cycle they last for ten days."""
ITEM_BITS = 6
"""Of an item's place in its word."""
FEWEST_SLOTS = 4

METADATA = data.StructLayout({"tail": ITEM_BITS, "continues": 1, "is_cut": 1})
"""The place of a chunk's last item; whether its result goes on in the next id; whether it was cut short."""
REQUEST = data.StructLayout(
    {"tag": 64, "id": 32, "address": 32, "words": 8, "metadata": 8, "is_write": 8, "reserved": 8}
)
REPLY = data.StructLayout({"tag": 64, "words": 8, "metadata": 8})
"""A read's chunk is now at the byte address of its request, or a write's is in the store."""
TAG = data.StructLayout({"serial": SERIAL_BITS, "shelf": 2})
STATUS = data.StructLayout({"active": 7, "reason": 2, "is_moving": 1})
"""How many elements work, why the others wait, and whether anything changes of its own accord."""
REGION = data.StructLayout({"base": SLOT_BITS, "mask": SLOT_BITS})
"""Slots of device memory, a power of two of them."""
RETURN = data.StructLayout({"valid": 1, "epoch": 1})
"""A handle's chunk has been read, and may be evicted."""

STORE_PORT = wiring.Signature(
    {
        "requests": Out(stream.Signature(REQUEST)),
        "replies": In(stream.Signature(REPLY, always_ready=True)),
        "status": Out(STATUS),
    }
)


class Reason(enum.IntEnum):
    """What idle elements wait for."""

    STORE_READS = 0
    STORE_WRITES = 1
    MEMORY = 2
    OTHER_ELEMENTS = 3


@dataclass(frozen=True, kw_only=True)
class PortPlan:
    """A chunk has up to `chunk` words. At most `slots` of data are on the device, and a quarter as many of
    script and of results. Requests run `ahead` tokens before their use, and reads `queue` words."""

    word_bytes: int = 64
    chunk: int = 16
    slots: int
    ahead: int
    queue: int = 64

    @property
    def dram(self) -> Dram:
        return Dram(banks=1, word_bytes=self.word_bytes)

    @property
    def word_bits(self) -> int:
        return 8 * self.word_bytes

    @property
    def chunk_bytes(self) -> int:
        return self.chunk * self.word_bytes

    @property
    def offset_bits(self) -> int:
        """Of a word's place in its chunk."""
        return int(ceil_log2(self.chunk))

    @property
    def side_slots(self) -> int:
        """Of script, and of results."""
        return max(self.slots // 4, 2)

    def regions(self, capacity: int) -> dict[str, tuple[int, int]]:
        """The first slot and the count for each shelf, within so many bytes of device memory."""
        if (total := capacity // self.chunk_bytes) < FEWEST_SLOTS:
            raise InputError(
                f"a device memory of {capacity:,} bytes is too small: it must hold {FEWEST_SLOTS} chunks "
                f"of {self.chunk_bytes:,}; raise it, or set chunk to fewer words"
            )
        cached = min(self.slots, _power_of_two_within(total // 2))
        side = min(self.side_slots, _power_of_two_within((total - cached) // 2))
        return {"data": (0, cached), "script": (cached, side), "results": (cached + side, side)}

    def handle(self, payload: ShapeLike) -> data.StructLayout:
        """A chunk that is in device memory, and stays there until its `epoch` is returned."""
        return data.StructLayout(
            {
                "has_chunk": 1,
                "slot": SLOT_BITS,
                "words": range(self.chunk + 1),
                "tail": ITEM_BITS,
                "serial": SERIAL_BITS,
                "epoch": 1,
                "payload": payload,
            }
        )

    def parcel(self, payload: ShapeLike) -> data.StructLayout:
        """A word of a chunk, with the places of the `first` and the `final` item that count."""
        return data.StructLayout(
            {"word": self.word_bits, "first": ITEM_BITS, "final": ITEM_BITS, "last": 1, "payload": payload}
        )

    @property
    def packet(self) -> data.StructLayout:
        """A word of a result's chunk, beside what holds for all of them."""
        label = data.StructLayout({"id": ID_BITS, "final": self.offset_bits, "metadata": METADATA})
        return data.StructLayout({"word": self.word_bits, "last": 1, "label": label})

    @property
    def reader(self) -> wiring.Signature:
        """As a unit sees the device's memory: it asks for `count` words of a chunk, and must take them."""
        run = {"offset": self.offset_bits, "slot": SLOT_BITS, "count": range(self.chunk + 1)}
        return wiring.Signature(
            {
                "runs": Out(stream.Signature(data.StructLayout(run))),
                "words": In(stream.Signature(self.word_bits, always_ready=True)),
                "returned": Out(RETURN),
            }
        )

    def describe(self) -> dict[str, Any]:
        """For the manifest."""
        return {"chunk_bytes": self.chunk_bytes, "slots": self.slots, "ahead": self.ahead}


def _power_of_two_within(count: int) -> int:
    return 1 << count.bit_length() - 1
