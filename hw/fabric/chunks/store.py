"""Chunks by id, under acquire and release."""

import enum
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tailrace.cores.errors import TailraceError

INDEX_BITS = 28
ID_BITS = INDEX_BITS + 2
WRITER = -1 << 32
"""What a writer adds to a chunk's lock. Each reader adds one."""


class Chunk(NamedTuple):
    metadata: int  # a byte
    data: bytes


class Partition(enum.IntEnum):
    """The top bits of an id."""

    SCRIPT = 0
    DATA = 1
    RESULTS = 2

    @property
    def first(self) -> int:
        """The lowest chunk id in this partition."""
        return self << INDEX_BITS


class Store:
    """Embedded in the process. A chunk has any number of readers, or one writer."""

    def __init__(self) -> None:
        self.chunks: dict[int, Chunk] = {}
        self.sizes: dict[Partition, list[int]] = {}  # in bytes, of the chunks that each partition began with
        self.counts: dict[Partition, int] = {}  # of the chunks that each partition has room for
        self._locks: Counter[int] = Counter()

    def create(
        self, partition: Partition, count: int, chunk_bytes: int, chunks: Sequence[Chunk] = ()
    ) -> None:
        """Empties a partition, reserves `count` chunks of up to `chunk_bytes`, and stores `chunks` first."""
        self.sizes[partition], self.counts[partition] = [len(chunk.data) for chunk in chunks], count
        self._fill(partition, count, chunk_bytes, chunks)

    def _fill(self, partition: Partition, count: int, chunk_bytes: int, chunks: Sequence[Chunk]) -> None:
        self.chunks = {id: chunk for id, chunk in self.chunks.items() if id >> INDEX_BITS != partition}
        self.chunks.update(enumerate(chunks, partition.first))

    def acquire(self, ids: Sequence[int], *, write: bool = False) -> None:
        """Takes each chunk, to read or to write. It raises, and takes none, if one stays in other hands."""
        for at, id in enumerate(ids):
            if excludes(self._locks[id], write=write):
                self.release(ids[:at], write=write)
                raise in_use(id)
            self._locks[id] += WRITER if write else 1

    def release(self, ids: Sequence[int], *, write: bool = False) -> None:
        """Undoes `acquire`."""
        for id in ids:
            self._locks[id] -= WRITER if write else 1
            if not self._locks[id]:
                del self._locks[id]

    def get(self, ids: Sequence[int]) -> list[Chunk]:
        """Chunks that have been acquired."""
        try:
            return [self.chunks[id] for id in ids]
        except KeyError as error:
            raise missing(error.args[0]) from None

    def put(self, ids: Sequence[int], chunks: Sequence[Chunk]) -> None:
        """Replaces chunks that have been acquired to write."""
        self.chunks.update(zip(ids, chunks, strict=True))

    def read(self, ids: Sequence[int]) -> list[Chunk]:
        """Acquires, gets and releases."""
        self.acquire(ids)
        try:
            return self.get(ids)
        finally:
            self.release(ids)

    def write(self, ids: Sequence[int], chunks: Sequence[Chunk]) -> None:
        """Acquires, puts and releases."""
        self.acquire(ids, write=True)
        try:
            self.put(ids, chunks)
        finally:
            self.release(ids, write=True)


def excludes(lock: int, *, write: bool) -> bool:
    """Whether those who hold a lock keep one more reader or writer out."""
    return lock != 0 if write else lock < 0


def in_use(id: int) -> TailraceError:
    return TailraceError(f"chunk {id:#x} is in use, and a writer must have it alone")


def missing(id: int) -> TailraceError:
    return TailraceError(f"the store has no chunk {id:#x}")
