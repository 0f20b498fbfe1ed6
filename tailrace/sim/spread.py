"""The store of chunks, spread over MPI's ranks and reached by one-sided operations."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace.hw.fabric.chunks.store import (
    INDEX_BITS,
    WRITER,
    Chunk,
    Partition,
    Store,
    excludes,
    in_use,
    missing,
)
from tailrace.sim.mpi import Ranks

PATIENCE = 60.0
"""Seconds that a rank waits for a chunk that another has locked."""
_HEADER = 16  # bytes: a chunk's lock, and its size above its metadata


class _SharedPartition(NamedTuple):
    """Each rank's part of the window has `slots` headers, and then as many chunks."""

    window: Any
    slots: int
    chunk_bytes: int


class SpreadStore(Store):
    """Chunk k of a partition lives at rank k mod size, which takes no part in any access to it.

    All ranks `create` and `close` together. Each call's transfers overlap, so pass many ids at once.
    """

    def __init__(self, ranks: Ranks) -> None:
        super().__init__()
        self._ranks, self.patience = ranks, PATIENCE
        self._partitions: dict[int, _SharedPartition] = {}

    def _fill(self, partition: Partition, count: int, chunk_bytes: int, chunks: Sequence[Chunk]) -> None:
        ranks, slots = self._ranks, count // self._ranks.size + 1
        ranks.barrier()
        self._free(partition)
        window = ranks.window(slots * (_HEADER + chunk_bytes))
        window.Lock_all()
        np.frombuffer(window.tomemory(), np.uint8)[: slots * _HEADER] = 0
        window.Sync()
        self._partitions[partition] = _SharedPartition(window, slots, chunk_bytes)
        own = range(ranks.rank, len(chunks), ranks.size)
        self.put([partition.first + k for k in own], [chunks[k] for k in own])
        ranks.barrier()

    def close(self) -> None:
        self._ranks.barrier()
        for partition in sorted(self._partitions):
            self._free(partition)

    def acquire(self, ids: Sequence[int], *, write: bool = False) -> None:
        wanted, taken, deadline = list(ids), list[int](), time.monotonic() + self.patience
        while True:
            refusals = [excludes(lock, write=write) for lock in self._add(wanted, WRITER if write else 1)]
            taken += (id for id, is_refused in zip(wanted, refusals, strict=True) if not is_refused)
            if not (wanted := [id for id, is_refused in zip(wanted, refusals, strict=True) if is_refused]):
                return
            self.release(wanted, write=write)
            if time.monotonic() > deadline:
                self.release(taken, write=write)
                raise in_use(wanted[0])
            time.sleep(1e-4 * (1 + self._ranks.rank))  # unequal, or two could refuse each other for ever

    def release(self, ids: Sequence[int], *, write: bool = False) -> None:
        self._add(ids, -WRITER if write else -1)

    def get(self, ids: Sequence[int]) -> list[Chunk]:
        sizes, places = np.zeros((len(ids), 1), np.int64), list(map(self._place, ids))
        for size, (window, rank, header, _) in zip(sizes, places, strict=True):
            window.Get(size, rank, header + 8)
        self._flush()
        buffers = [bytearray(size >> 8) for size in sizes[:, 0].tolist()]
        for id, buffer, (window, rank, _, start) in zip(ids, buffers, places, strict=True):
            if not buffer:
                raise missing(id)
            window.Get(buffer, rank, start)
        self._flush()
        return list(map(Chunk, (sizes[:, 0] & 255).tolist(), map(bytes, buffers)))

    def put(self, ids: Sequence[int], chunks: Sequence[Chunk]) -> None:
        sizes = np.array([[len(chunk.data) << 8 | chunk.metadata] for chunk in chunks], np.int64)
        for size, chunk, (window, rank, header, start) in zip(
            sizes, chunks, map(self._place, ids), strict=True
        ):
            window.Put(size, rank, header + 8)
            window.Put(chunk.data, rank, start)
        self._flush()

    def _add(self, ids: Sequence[int], amount: int) -> list[int]:
        """Adds to each lock, atomically, and gives what it was."""
        term, before = np.array([amount], np.int64), np.zeros((len(ids), 1), np.int64)
        for lock, (window, rank, header, _) in zip(before, map(self._place, ids), strict=True):
            window.Fetch_and_op(term, lock, rank, header)
        self._flush()
        return list(before[:, 0].tolist())

    def _place(self, id: int) -> tuple[Any, int, int, int]:
        """A chunk's window and rank, and where its header and its data are there."""
        slot, rank = divmod(id % (1 << INDEX_BITS), self._ranks.size)
        if (partition := self._partitions.get(id >> INDEX_BITS)) is None or slot >= partition.slots:
            raise missing(id)
        return (
            partition.window,
            rank,
            slot * _HEADER,
            partition.slots * _HEADER + slot * partition.chunk_bytes,
        )

    def _flush(self) -> None:
        for partition in self._partitions.values():
            partition.window.Flush_all()

    def _free(self, partition: int) -> None:
        if old := self._partitions.pop(partition, None):
            old.window.Unlock_all()
            old.window.Free()
