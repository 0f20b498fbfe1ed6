"""Answers one device's reads and writes of a store's directory, after a latency."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tailrace.hw.fabric.chunks.image import StoreImage
from tailrace.hw.fabric.chunks.items import CONTINUES
from tailrace.hw.fabric.chunks.store import INDEX_BITS, Chunk, Partition, Store
from tailrace.hw.programs.store import JITTER, Latency

__all__ = ["JITTER", "Latency", "Read", "Server", "Transfers", "Write"]

_LEAST = 64  # cycles, which a directory in the device's own DRAM takes


def latencies(latency: Latency) -> tuple[int, ...]:
    return tuple(max(cycles, _LEAST) for cycles in latency.cycles)


def stretch(latency: Latency) -> int:
    """The time window: cycles for which a device may run alone, since no answer comes sooner."""
    return max(int((1 - JITTER) * min(latency.cycles)), _LEAST)


class Read(NamedTuple):
    cycle: int
    place: int  # in the directory


class Write(NamedTuple):
    cycle: int
    id: int
    chunk: Chunk


class Reply(NamedTuple):
    """The answer to a read."""

    cycle: int
    descriptor: bytes
    data: bytes


@dataclass
class Transfers:
    """Chunks that went to a device and came from it, those that it evicted, and the most bytes in its use."""

    fetched_chunks: int = 0
    written_chunks: int = 0
    evicted_chunks: int = 0
    memory_bytes: int = 0


class Server:
    """The simulated store of one device. Reads are answered in order, and so are writes.

    A chunk stays locked while it is on the device, whose `slots` give the capacity for each partition.
    """

    def __init__(
        self, latency: Latency, rng: np.random.Generator, *, slots: Mapping[Partition, int], chunk_bytes: int
    ) -> None:
        self._latency, self._rng, self._slots, self._chunk_bytes = latency, rng, slots, chunk_bytes
        self._reads, self._writes = deque[Read](), deque[Write]()  # with the cycles in which they are due
        self._held = {partition: deque[int]() for partition in slots}
        self._fetched = dict.fromkeys(slots, 0)
        self.transfers, self.results = Transfers(), 0  # the latter in the present job

    @property
    def is_idle(self) -> bool:
        return not self._reads and not self._writes

    def take(self, reads: list[Read], writes: list[Write]) -> None:
        """Queues requests, each with the cycle in which it was made."""
        read, write = latencies(self._latency)
        self._reads.extend(each._replace(cycle=each.cycle + self._draw(read)) for each in reads)
        self._writes.extend(each._replace(cycle=each.cycle + self._draw(write)) for each in writes)

    def answer_reads(self, image: StoreImage, horizon: int) -> list[Reply]:
        """The answers to the reads that are due before the cycle `horizon`."""
        due = []
        while self._reads and self._reads[0].cycle < horizon:
            due.append(self._reads.popleft())
        if not due:
            return []
        ids, evicted = [image.id(read.place) for read in due], []
        image.store.acquire(ids)
        chunks = image.store.get(ids)
        for id in ids:
            held = self._held[partition := Partition(id >> INDEX_BITS)]
            held.append(id)
            self._fetched[partition] += 1
            if len(held) > self._slots[partition]:
                evicted.append(held.popleft())
        image.store.release(evicted)
        used = sum(min(count, self._slots[partition]) for partition, count in self._fetched.items())
        self.transfers.fetched_chunks += len(ids)
        self.transfers.evicted_chunks += len(evicted)
        self.transfers.memory_bytes = used * self._chunk_bytes
        return [
            Reply(cycle, image.descriptor(id, image.address(place), chunk), chunk.data)
            for (cycle, place), id, chunk in zip(due, ids, chunks, strict=True)
        ]

    def answer_writes(self, store: Store, horizon: int) -> list[int]:
        """Makes the writes that are due before the cycle `horizon`, and returns their cycles."""
        due = []
        while self._writes and self._writes[0].cycle < horizon:
            due.append(self._writes.popleft())
        if due:
            store.write([write.id for write in due], [write.chunk for write in due])
        self.results += sum(not write.chunk.metadata & CONTINUES for write in due)
        self.transfers.written_chunks += len(due)
        return [write.cycle for write in due]

    def finish(self, store: Store) -> None:
        """Releases every chunk at the end of a job."""
        for held in self._held.values():
            store.release(list(held))
            held.clear()
        self.results = 0

    def _draw(self, mean: int) -> int:
        if self._latency is Latency.NONE:
            return mean
        return int(mean * self._rng.uniform(1 - JITTER, 1 + JITTER))
