"""A store of chunks as it lies in memory: their words in one bank or two, and a directory in another."""

import math
import struct
from collections.abc import Sequence

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.chunks.plan import DIRECTORY, RECEIPT, PortPlan
from tailrace.hw.fabric.chunks.store import Chunk, Partition, Store
from tailrace.hw.fabric.dram import BankUse, Extent
from tailrace.hw.fabric.packing import Words, unpack

PACKED_DESCRIPTOR = struct.Struct("<IIBB")
"""The fields of `DESCRIPTOR`."""
MOST_BYTES = 1 << 32
"""Of a store. The room for results is their worst case, which must not take all of a larger bank."""


class StoreImage(BankUse):
    """The store as bytes in memory. Each bank holds the data, the script and then room for the results.

    The directory has a word for each chunk. `results` and `log` are the first words of that room in the
    directory and in the store, and the latter has `room` words. The device memory has so many `slots`.
    """

    def __init__(self, store: Store, plan: PortPlan, slots: int) -> None:
        self.store, self._plan, size = store, plan, plan.word_bytes
        self._capacity = min(plan.dram.bank_bytes, MOST_BYTES)
        self._data_chunks = len(store.sizes[Partition.DATA])
        lengths = np.array(store.sizes[Partition.DATA] + store.sizes[Partition.SCRIPT], np.int64) // size
        self._addresses, self.results, self.log = (
            np.cumsum(lengths) - lengths,
            len(lengths),
            int(lengths.sum()),
        )
        # A chunk that begins within the room may end beyond it.
        chunks, most = store.counts[Partition.RESULTS], self._capacity // plan.dram.word_bytes - plan.chunk
        self.room = min(chunks * plan.chunk, most - self.log)
        if self.room < 0:
            raise self._too_small(self.log)
        words = dict.fromkeys(plan.store_banks, self.log + self.room + plan.chunk)
        words[DIRECTORY] = self.results + min(chunks, self.room) + 1
        stripe = math.ceil(slots / max(plan.stripes, 1)) * plan.chunk
        super().__init__([words.get(bank, stripe) * plan.dram.word_bytes for bank in range(plan.dram.banks)])

    def index(self, id: int) -> int:
        """The place in the directory of a chunk of script."""
        return self._data_chunks + id - Partition.SCRIPT.first

    def id(self, index: int) -> int:
        """The id of the data or script chunk at that index of the directory."""
        if index < self._data_chunks:
            return Partition.DATA.first + index
        return Partition.SCRIPT.first + index - self._data_chunks

    def address(self, index: int) -> int:
        """The first word in the store of the chunk at that place in the directory."""
        return int(self._addresses[index])

    def descriptor(self, id: int, address: int, chunk: Chunk) -> bytes:
        """A chunk's descriptor as bytes, not yet padded to a memory word."""
        return PACKED_DESCRIPTOR.pack(
            id, address, len(chunk.data) // self._plan.word_bytes - 1, chunk.metadata
        )

    def contents(self) -> dict[int, bytes]:
        ids = list(map(self.id, range(self.results)))
        chunks = self.store.read(ids)
        descriptors = map(self.descriptor, ids, self._addresses.tolist(), chunks)
        words = self.split(b"".join(chunk.data for chunk in chunks))
        return dict(zip(self._plan.store_banks, words, strict=True)) | {
            DIRECTORY: b"".join(each.ljust(self._plan.dram.word_bytes, b"\0") for each in descriptors)
        }

    def split(self, words: bytes) -> list[bytes]:
        """What each of the store's banks holds of these words."""
        banks = len(self._plan.store_banks)
        parts = np.frombuffer(words, np.uint8).reshape(-1, banks, self._plan.dram.word_bytes)
        return [parts[:, k].tobytes() for k in range(banks)]

    def extents(self, replies: Words) -> list[Extent]:
        """The results' descriptors, and their words. It raises if they did not fit."""
        chunks, words = (int(unpack(RECEIPT, replies)[name][0]) for name in ("chunks", "words"))
        if words > self.room:
            raise self._too_small(self.log + words)
        size = self._plan.dram.word_bytes
        return [
            Extent(DIRECTORY, self.results * size, chunks * size),
            *(Extent(bank, self.log * size, words * size) for bank in self._plan.store_banks),
        ]

    def collect(self, parts: Sequence[bytes]) -> None:
        results = self.parse(parts)
        self.store.write(list(results), list(results.values()))

    def parse(self, parts: Sequence[bytes]) -> dict[int, Chunk]:
        """The results by id, from the bytes of the `extents`."""
        (directory, *banks), size, results = parts, self._plan.word_bytes, {}
        bank_word = self._plan.dram.word_bytes
        log = np.hstack([np.frombuffer(each, np.uint8).reshape(-1, bank_word) for each in banks]).tobytes()
        for at in range(0, len(directory), bank_word):
            id, address, final, metadata = PACKED_DESCRIPTOR.unpack_from(directory, at)
            start = (address - self.log) * size
            results[id] = Chunk(metadata, log[start : start + (final + 1) * size])
        return results

    def _too_small(self, words: int) -> InputError:
        return InputError(
            f"the store needs {words * self._plan.word_bytes:,} bytes, and a bank of memory holds "
            f"{self._capacity:,} of it; give a smaller input"
        )
