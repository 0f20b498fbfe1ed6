"""The processes that `mpiexec` started. Without it, MPI is never imported."""

import functools
import math
import os
import pickle
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.errors import InputError, TailraceError

T = TypeVar("T")
Integers: TypeAlias = NDArray[np.int64]
Merge: TypeAlias = Callable[[Integers, Integers], Integers]

# How many ranks there are, as Open MPI says it, and as MPICH, Intel MPI and Slurm do.
_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
# A launcher that speaks only PMIx gives no size.
_PMIX = "PMIX_RANK"
# Seconds that a failed rank waits for the others to fail as well.
_GRACE = 3.0
# MPI's own waits spin, which would take the processor from the simulators.
_POLL_SECONDS = 2e-4


class Ranks:
    """All the ranks, as one of them sees them. Each must make the same calls in the same order."""

    def __init__(self, mpi: Any) -> None:
        self._mpi, self._all = mpi, mpi.COMM_WORLD
        self._failures = self._all.Dup()
        self.rank: int = self._all.rank
        self.size: int = self._all.size

    def all_reduce(self, arrays: Sequence[Integers], merges: Sequence[Merge]) -> list[Integers]:
        """Each array merged over the ranks, in one all-reduce. A merge must not depend on order."""
        cuts = np.cumsum([array.size for array in arrays])[:-1]

        def views(buffer: Any) -> list[Integers]:
            parts = np.split(np.frombuffer(buffer, np.int64), cuts)
            return [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]

        def merge_into(theirs: Any, ours: Any, _: Any) -> None:
            for merge, a, b in zip(merges, views(theirs), views(ours), strict=True):
                b[...] = merge(a, b)

        buffer = np.concatenate([array.ravel() for array in arrays], dtype=np.int64)
        # As one element, the buffer is never handed to `merge_into` in pieces.
        whole = self._mpi.INT64_T.Create_contiguous(len(buffer)).Commit()
        operation = self._mpi.Op.Create(merge_into, commute=True)
        _wait(self._all.Iallreduce(self._mpi.IN_PLACE, [buffer, 1, whole], operation))
        operation.Free()
        whole.Free()
        return views(buffer)

    def all_to_all(self, messages: Sequence[T]) -> list[T]:
        """Sends message k to rank k, and gives the message from each rank."""
        pickles = [pickle.dumps(message) for message in messages]
        sizes, incoming = np.array([len(each) for each in pickles]), np.empty(self.size, np.int64)
        _wait(self._all.Ialltoall(sizes, incoming))
        sent, received = b"".join(pickles), np.empty(incoming.sum(), np.uint8)
        _wait(self._all.Ialltoallv([sent, sizes], [received, incoming]))
        return [pickle.loads(part.data) for part in np.split(received, np.cumsum(incoming)[:-1])]

    def barrier(self) -> None:
        _wait(self._all.Ibarrier())

    def window(self, size: int) -> Any:
        """An MPI window of `size` bytes on every rank, for one-sided operations."""
        return self._mpi.Win.Allocate(size, comm=self._all)

    def check_alike(self, *inputs: object, what: str = "their input or their options") -> None:
        """Refuses ranks whose inputs differ, which would add up a wrong result or deadlock."""
        digest = zlib.crc32(pickle.dumps(inputs))
        least, greatest = self.all_reduce([np.array([digest])] * 2, [np.minimum, np.maximum])
        if least != greatest:
            raise InputError(f"the ranks differ in {what}; give them all the same")

    def fail(self, status: int) -> bool:
        """Whether every rank fails. If not, this process ends them all with that status when it exits."""
        if _wait(self._failures.Ibarrier(), _GRACE):
            return True
        from mpi4py.run import set_abort_status

        set_abort_status(status)
        return False


@functools.cache
def ranks() -> Ranks | None:
    """The ranks, if this process is one of several."""
    size = next((int(os.environ[name]) for name in _SIZES if name in os.environ), None)
    if size == 1 or (size is None and _PMIX not in os.environ):
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the latter if it finds no MPI library
        raise TailraceError(
            f"under mpiexec tailrace needs mpi4py and an MPI library ({str(error).splitlines()[0]}); "
            "install tailrace[mpi], or leave out mpiexec and use --devices"
        ) from None
    if size not in (None, MPI.COMM_WORLD.size):
        raise TailraceError(
            f"mpiexec started {size} ranks, but mpi4py sees {MPI.COMM_WORLD.size}; "
            f"use the mpiexec that belongs to its library, {MPI.get_vendor()[0]}"
        )
    return Ranks(MPI) if MPI.COMM_WORLD.size > 1 else None


def _wait(request: Any, seconds: float = math.inf) -> bool:
    """Whether the request is complete within that time."""
    deadline = time.monotonic() + seconds
    while not request.Test():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True
