"""A pager's sizes, and the words that steer it."""

from dataclasses import dataclass
from typing import Any

from amaranth.lib import data
from amaranth.utils import exact_log2

from tailrace.cores.graph.storage import Area, memory
from tailrace.cores.parts import Family
from tailrace.hw.fabric.area import fifo_area, queue
from tailrace.hw.fabric.dram import Dram

CHUNK_BITS, SLOT_BITS, COUNT_BITS = 28, 18, 32
SERIAL_BITS = 48
"""Of a fetch's serial number, which no reset clears, so that no table need be. It lasts for a month."""
QUEUE_DEPTH = 16
"""Of the queues of bursts."""
RESPONSES = 128
"""Maximum write bursts that wait for device memory's response."""

ENTRY = data.StructLayout({"chunk": CHUNK_BITS, "slot": SLOT_BITS, "lead": SLOT_BITS})
"""Of a prefetch script: fetch the chunk into that slot, at most `lead` entries ahead of the latest in use."""
SETTINGS = data.StructLayout({"script": CHUNK_BITS, "entries": COUNT_BITS, "spare": SLOT_BITS})
"""The script's first chunk in the store, and its length. Misses take the first `spare` slots in turn."""
STATUS = data.StructLayout({"awaits_reads": 1, "awaits_writes": 1, "misses": 1})
"""What a pager is waiting for from the store, and a pulse for each chunk that it fetches on demand."""


@dataclass(frozen=True, kw_only=True)
class PagerPlan:
    """A `bank` is paged in chunks of `chunk` words, into at most `slots` of them in device memory.

    Up to `ahead` chunks are on their way from the store. All three are powers of two.
    """

    bank: Dram
    chunk: int
    slots: int
    ahead: int

    @property
    def chunk_bytes(self) -> int:
        """One bank's share of a chunk."""
        return self.chunk * self.bank.word_bytes

    @property
    def offset_bits(self) -> int:
        """Of a byte's place in its chunk."""
        return int(exact_log2(self.chunk_bytes))

    @property
    def chunk_bits(self) -> int:
        """Of a chunk's number."""
        return self.bank.address_bits - self.offset_bits

    @property
    def slot_bits(self) -> int:
        return int(exact_log2(self.slots))

    @property
    def index_bits(self) -> int:
        """Of the table from chunks to slots. Chunks that agree in these low bits evict each other."""
        return min(self.slot_bits + 2, self.chunk_bits)

    @property
    def chunk_entries(self) -> int:
        """Entries in a chunk of script."""
        return 8 * self.chunk_bytes // int(ENTRY.size)

    @property
    def script_words(self) -> int:
        """Of the script's buffer on chip."""
        return max(self.ahead // self.chunk_entries, 2) * self.chunk

    def describe(self) -> dict[str, Any]:
        """Its entry in the manifest."""
        fields = {
            name: [{"name": key, "offset": field.offset, "width": field.width} for key, field in layout]
            for name, layout in {"entry": ENTRY, "pagers": SETTINGS, "status": STATUS}.items()
        }
        return {"chunk_bytes": self.chunk_bytes, "slots": self.slots, "ahead": self.ahead, **fields}

    def area(self, family: Family) -> Area:
        """Of one pager, predicted without synthesis."""
        word, burst = self.bank.word_bits, self.bank.address_bits + 8
        return (
            memory(1 << self.index_bits, self.slot_bits, family)
            + memory(self.slots, self.chunk_bits + SERIAL_BITS + COUNT_BITS, family)
            + fifo_area(self.ahead, self.slot_bits + 1, family)
            + fifo_area(self.script_words, word, family)
            + queue(QUEUE_DEPTH, burst, family) * 6
            + queue(RESPONSES, 2, family)
            + queue(2, word * 9 // 8, family) * 3
            + Area(luts=1.5 * word + 1000, ffs=1500)
        )
