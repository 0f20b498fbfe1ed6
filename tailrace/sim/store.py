"""The simulated store of a program's chunks: in this process, or spread over MPI's ranks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tailrace.hw.fabric.chunks.paging import PagerPlan
from tailrace.hw.programs.store import Latency
from tailrace.sim.mpi import Ranks

Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Distant:
    """A store behind pagers of that `plan`. Its `latency` has a jitter, which is drawn from `seed`."""

    plan: PagerPlan
    latency: Latency = Latency.NONE
    seed: int = 0


class Traffic(NamedTuple):
    """Of one device's pagers: chunks, the words that all banks moved, and cycles of waiting for the store.

    The fetched chunks count those of the script, and the `missed_chunks`, which were fetched on demand.
    """

    fetched_chunks: int
    missed_chunks: int
    written_chunks: int
    store_words: int
    memory_words: int
    read_cycles: int
    write_cycles: int
    evicted_chunks: int = 0
    slots: int = 0

    @classmethod
    def of_all(cls, each: Sequence[Self]) -> Self:
        """Of several devices: the sums, but the most `slots` that any used."""
        return cls._make(map(sum, zip(*each, strict=True)))._replace(slots=max(x.slots for x in each))


class ChunkStore:
    """The chunks of each device's memory, one device after another. Use it in a `with` statement.

    With `ranks`, which all enter and leave it together, chunk k lives at rank k mod size. Its bytes move by
    MPI's one-sided operations, so that rank takes no part.
    """

    def __init__(self, memories: Sequence[Bytes], chunk_bytes: int, ranks: Ranks | None) -> None:
        self._firsts = np.cumsum([0, *(len(memory) // chunk_bytes for memory in memories)]).tolist()
        self._chunks, self._ranks = np.concatenate(memories).reshape(-1, chunk_bytes), ranks
        self._window: Any = None

    def __enter__(self) -> Self:
        if ranks := self._ranks:
            self._chunks = self._chunks[ranks.rank :: ranks.size]
            self._window = ranks.window(max(self._chunks.size, 1))
            self._window.Lock_all()
            np.frombuffer(self._window.tomemory(), np.uint8)[: self._chunks.size] = self._chunks.ravel()
            self._window.Sync()
            ranks.barrier()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._ranks and error is None:
            self._ranks.barrier()
            self._window.Unlock_all()
            self._window.Free()

    def get(self, device: int, chunks: Sequence[int]) -> Bytes:
        """A row of bytes for each of those chunks of a device's."""
        ids = self._firsts[device] + np.array(chunks, np.int64)
        if not self._ranks:
            return np.asarray(self._chunks[ids])
        rows = np.empty((len(ids), self._chunks.shape[1]), np.uint8)
        self._move(self._window.Get, ids, rows)
        return rows

    def put(self, device: int, chunks: Sequence[int], rows: Bytes) -> None:
        """Replaces those chunks."""
        ids = self._firsts[device] + np.array(chunks, np.int64)
        if self._ranks:
            self._move(self._window.Put, ids, rows)
        else:
            self._chunks[ids] = rows

    def _move(self, operation: Any, ids: NDArray[np.int64], rows: Bytes) -> None:
        assert self._ranks
        for row, id in zip(rows, ids.tolist(), strict=True):
            place, rank = divmod(id, self._ranks.size)
            operation(row, rank, place * len(row))
        self._window.Flush_all()


class DeviceChunks:
    """One device's view of a store. Its simulated banks get each chunk when it first touches that."""

    def __init__(self, store: ChunkStore, device: int) -> None:
        self._store, self._device = store, device
        self._touched, self.written = set[int](), set[int]()

    def touch(self, chunk: int, *, is_write: bool) -> Bytes:
        """The chunk's bytes, or none if the banks have them already."""
        wanted = [] if chunk in self._touched else [chunk]
        self._touched.add(chunk)
        if is_write:
            self.written.add(chunk)
        return self._store.get(self._device, wanted).ravel()

    def collect(self, banks: Bytes, count: int) -> Bytes:
        """Puts the written chunks of those banks into the store, and gives all `count` that it then has."""
        written = sorted(self.written)
        self._store.put(self._device, written, banks.reshape(count, -1)[written])
        return self._store.get(self._device, range(count)).ravel()
