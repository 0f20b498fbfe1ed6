"""A chunk port's sizes, and the words that pass in and around it."""

import enum
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import ShapeLike
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.chunks.store import ID_BITS, INDEX_BITS
from tailrace.hw.fabric.dram import Dram

SLOT_BITS = 18
SERIAL_BITS = 48
"""The width of a transfer's serial number, which no reset clears. At one a cycle it wraps after ten days."""
FIRST_SERIAL = 1 << SLOT_BITS
"""So that no entry of a fresh memory, which is zero, passes for a transfer."""
ITEM_BITS = 6
"""The width of an item's index within its memory word."""
FEWEST_SLOTS = 4
STORE, DIRECTORY, FIRST_STRIPE = range(3)
"""The banks: of the store's words, of its descriptors, and the first of the device memory."""
_UNSTRIPED = Dram(banks=FIRST_STRIPE + 1)

METADATA = data.StructLayout({"tail": ITEM_BITS, "continues": 1, "is_cut": 1})
"""The place of a chunk's last item; whether its result goes on in the next id; whether it was cut short."""
DESCRIPTOR = data.StructLayout({"id": 32, "address": 32, "final": 8, "metadata": METADATA})
"""A word of the directory. The chunk has the store's words from `address` to `address + final`."""
JOB = data.StructLayout(
    {
        "first": ID_BITS,
        "count": ID_BITS,
        "results": 32,
        "descriptors": INDEX_BITS,
        "log": INDEX_BITS,
        "room": INDEX_BITS,
        **{f"{partition}_{part}": SLOT_BITS for partition in ("script", "data") for part in ("base", "mask")},
    }
)
"""Follow `count` chunks of script from the `first` word of the directory on, which lead to so many `results`,
in these regions of device memory. Append the results' `descriptors` to the directory, and their words to the
`log` in the store, which has `room` for so many."""
RECEIPT = data.StructLayout({"chunks": 32, "words": 32})
"""The store has all results. Unless they take no more `words` than there was room for, they are junk."""
STATUS = data.StructLayout({"active": 7, "reason": 2, "is_moving": 1})
"""How many elements work, why the others wait, and whether anything changes of its own accord."""
REGION = data.StructLayout({"base": SLOT_BITS, "mask": SLOT_BITS})
"""Slots of device memory, a power of two of them."""
RETURN = data.StructLayout({"valid": 1, "epoch": 1})
"""A handle's chunk has been read, and may be evicted."""


class Reason(enum.IntEnum):
    """Why idle processing elements are stalled."""

    STORE_READS = 0
    STORE_WRITES = 1
    MEMORY = 2
    OTHER_ELEMENTS = 3


@dataclass(frozen=True, kw_only=True)
class PortPlan:
    """A chunk has up to `chunk` words. At most `slots` of data are on the device, and a quarter as many of
    script; so many results may be on their way, too. Requests run `ahead` tokens before their use, and reads
    `queue` words. The device memory has the banks of the `dram` from `FIRST_STRIPE` on: one, or two.

    A port that reads `in_place` copies nothing, and has no device memory: a slot only holds a chunk's address
    in the store. That then lies in two banks side by side, so its words are twice as wide."""

    dram: Dram = _UNSTRIPED
    chunk: int = 16
    slots: int
    ahead: int
    queue: int = 64
    in_place: bool = False

    @property
    def stripes(self) -> int:
        """The banks of device memory."""
        return 0 if self.in_place else self.dram.banks - FIRST_STRIPE

    @property
    def store_banks(self) -> tuple[int, ...]:
        """Those that hold the store's words, from the low bytes up."""
        return (STORE, FIRST_STRIPE) if self.in_place else (STORE,)

    @property
    def slot_bits(self) -> int:
        """The width of a chunk's place: its slot in device memory, or its address in the store."""
        return int(self.dram.command["address"].width) if self.in_place else SLOT_BITS

    @property
    def outstanding(self) -> tuple[int, int]:
        """Maximum chunks of script, and of data, that have been requested and have not arrived."""
        return self.side_slots, self.slots // 2

    @property
    def word_bytes(self) -> int:
        return self.dram.word_bytes * len(self.store_banks)

    @property
    def word_bits(self) -> int:
        return 8 * self.word_bytes

    @property
    def chunk_bytes(self) -> int:
        return self.chunk * self.word_bytes

    @property
    def offset_bits(self) -> int:
        """The width of a word's offset within its chunk."""
        return int(ceil_log2(self.chunk))

    @property
    def side_slots(self) -> int:
        """The number of buffer slots for script chunks, which is also that for result chunks."""
        return max(self.slots // 4, 2)

    def regions(self, capacity: int) -> dict[str, tuple[int, int]]:
        """Divides `capacity` bytes of device memory into data and script, each as (first slot, slots)."""
        if (total := capacity // self.chunk_bytes) < FEWEST_SLOTS:
            raise InputError(
                f"a device memory of {capacity:,} bytes is too small: it must hold {FEWEST_SLOTS} chunks "
                f"of {self.chunk_bytes:,}; raise it, or set chunk to fewer words"
            )
        cached = min(self.slots, _power_of_two_within(total // 2))
        side = min(self.side_slots, _power_of_two_within(total - cached))
        return {"data": (0, cached), "script": (cached, side)}

    def handle(self, payload: ShapeLike) -> data.StructLayout:
        """A chunk that is in device memory, and stays there until its `epoch` is returned."""
        return data.StructLayout(
            {
                "has_chunk": 1,
                "slot": self.slot_bits,
                "words": range(self.chunk + 1),
                "tail": ITEM_BITS,
                "serial": SERIAL_BITS,
                "epoch": 1,
                "payload": payload,
            }
        )

    def beat(self, payload: ShapeLike) -> data.StructLayout:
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
        """A unit's read port on device memory. It requests `count` words of a chunk, and must accept them."""
        run = {"offset": self.offset_bits, "slot": self.slot_bits, "count": range(self.chunk + 1)}
        return wiring.Signature(
            {
                "runs": Out(stream.Signature(data.StructLayout(run))),
                "words": In(stream.Signature(self.word_bits, always_ready=True)),
                "returned": Out(RETURN),
            }
        )

    @property
    def channel(self) -> wiring.Signature:
        """As a fetcher sees the DMA engine. It requests chunks by their place in the directory, and they
        arrive in order, in the slots of its `region` from that of `serial` on. One that is read in place
        comes with its `address`."""
        size = data.StructLayout(
            {"words": range(self.chunk + 1), "tail": ITEM_BITS, "address": self.slot_bits * self.in_place}
        )
        return wiring.Signature(
            {
                "requests": Out(stream.Signature(INDEX_BITS)),
                "arrivals": In(stream.Signature(size, always_ready=True)),
                "region": Out(REGION),
                "serial": Out(SLOT_BITS),
            }
        )

    def describe(self) -> dict[str, Any]:
        """The port's entry in the manifest."""
        sizes = {"chunk_bytes": self.chunk_bytes, "slots": self.slots, "ahead": self.ahead}
        return sizes | {"banks": self.store_banks}


def _power_of_two_within(count: int) -> int:
    return 1 << count.bit_length() - 1
