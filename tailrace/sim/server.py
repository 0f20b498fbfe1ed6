"""Answers one device's chunk port from a store, after a latency."""

import enum
import heapq
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tailrace.cores.errors import TailraceError
from tailrace.hw.fabric.chunks.items import CONTINUES
from tailrace.hw.fabric.chunks.store import Chunk, Store

JITTER = 0.05
"""A latency is drawn evenly from within this share of its mean."""
_PAPER_MHZ = 200
_LEAST_STRETCH = 256


class Latency(enum.Enum):
    """As Lenormand et al. measured it, with the store on the FPGA's node or on another."""

    NONE = "none"
    LOCAL = "local"
    REMOTE = "remote"

    @property
    def cycles(self) -> tuple[int, int]:
        """Of a read and of a write, at the paper's clock."""
        read, write = {"none": (0, 0), "local": (383, 207), "remote": (1311, 533)}[self.value]
        return read * _PAPER_MHZ, write * _PAPER_MHZ

    @property
    def stretch(self) -> int:
        """Cycles for which a device may run on its own. No request is answered within its own stretch."""
        return max(int((1 - JITTER) * min(self.cycles)), _LEAST_STRETCH)


class Request(NamedTuple):
    cycle: int
    tag: int
    id: int
    address: int
    chunk: Chunk | None  # to be written


class Reply(NamedTuple):
    cycle: int
    tag: int
    address: int
    chunk: Chunk  # that was read; or else it is empty


@dataclass
class Transfers:
    """Chunks that went to a device and came from it, those that it evicted, and the most bytes in its use."""

    fetched_chunks: int = 0
    written_chunks: int = 0
    evicted_chunks: int = 0
    memory_bytes: int = 0


class Server:
    """A chunk stays acquired for as long as it is on the device. A word a cycle moves each way."""

    def __init__(
        self, latency: Latency, rng: np.random.Generator, *, word_bytes: int, chunk_bytes: int, capacity: int
    ) -> None:
        self._latency, self._rng = latency, rng
        self._word_bytes, self._chunk_bytes, self._capacity = word_bytes, chunk_bytes, capacity
        self._requests: list[Request] = []  # heaps, by the cycle in which each is due
        self._replies: list[Reply] = []
        self._free = [0, 0]  # the cycle from which the port can move a read, and a write
        self._held: dict[int, int] = {}  # ids by address
        self._used: set[int] = set()
        self.transfers, self.results = Transfers(), 0  # the latter in the present job

    @property
    def is_idle(self) -> bool:
        return not self._requests and not self._replies

    def take(self, requests: list[Request]) -> None:
        """Requests, with the cycles in which they were made."""
        shares, cycles = (
            self._rng.uniform(1 - JITTER, 1 + JITTER, len(requests)).tolist(),
            self._latency.cycles,
        )
        for request, share in zip(requests, shares, strict=True):
            if request.address + self._chunk_bytes > self._capacity:
                raise TailraceError(f"a chunk at address {request.address:#x} is beyond the device's memory")
            self._used.add(request.address)
            due = request.cycle + int(share * cycles[request.chunk is not None])
            heapq.heappush(self._requests, request._replace(cycle=due))
        self.transfers.memory_bytes = len(self._used) * self._chunk_bytes

    def answer(self, store: Store, now: int, horizon: int) -> list[Reply]:
        """The replies that are due before the horizon, in order."""
        due = []
        while self._requests and self._requests[0].cycle < horizon:
            due.append(heapq.heappop(self._requests))
        if reads := [request for request in due if not request.chunk]:
            evicted = [self._held.pop(read.address) for read in reads if read.address in self._held]
            store.release(evicted)
            store.acquire(ids := [read.id for read in reads])
            self._held.update((read.address, read.id) for read in reads)
            for read, chunk in zip(reads, store.get(ids), strict=True):
                self._queue(read, chunk, now)
            self.transfers.fetched_chunks += len(reads)
            self.transfers.evicted_chunks += len(evicted)
        if writes := [(request, request.chunk) for request in due if request.chunk]:
            store.write([write.id for write, _ in writes], [chunk for _, chunk in writes])
            for write, chunk in writes:
                self._queue(write, chunk, now)
                self.results += not chunk.metadata & CONTINUES
            self.transfers.written_chunks += len(writes)
        replies = []
        while self._replies and self._replies[0].cycle < horizon:
            replies.append(heapq.heappop(self._replies))
        return replies

    def finish(self, store: Store) -> None:
        """At a job's end, the device holds no chunk."""
        store.release(list(self._held.values()))
        self._held, self.results = {}, 0

    def _queue(self, request: Request, chunk: Chunk, now: int) -> None:
        is_write = request.chunk is not None
        self._free[is_write] = (
            max(self._free[is_write], request.cycle, now) + len(chunk.data) // self._word_bytes
        )
        heapq.heappush(
            self._replies,
            Reply(self._free[is_write], request.tag, request.address, Chunk(0, b"") if is_write else chunk),
        )
