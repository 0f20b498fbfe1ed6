"""The work that a host plans for an engine: what must be on chip for each run of its schedule."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.limbs import Patterns
from tailrace.hw.patterns.chain.commands import Command

Indices: TypeAlias = NDArray[np.intp]
Destination: TypeAlias = Command | str
"""The command that fills an on-chip memory, or the name of a kernel's parameter or loadable table."""


@dataclass(frozen=True, eq=False)
class Upload:
    """Consecutive entries of an on-chip memory, from `address` on. Each of the `fields` has a row for each.

    An entry of `SOURCE` holds one of the caller's `rows` of records, and may lack the varying field.
    """

    destination: Destination
    fields: Mapping[str, Patterns]
    address: int = 0
    rows: Indices | None = None

    @property
    def place(self) -> tuple[Destination, int]:
        """Uploads to the same place overwrite each other, and no others overlap."""
        return self.destination, self.address


@dataclass(frozen=True, eq=False, kw_only=True)
class ChainJob:
    """One run of a schedule. It needs the `uploads`, and `start` is the body of its `START`.

    The replies are the sums of these `rows`, in order; no row is twice in one array. The schedule takes
    `steps` cycles, in which the lanes evaluate `work` pairs. If it `spreads_replies` over its steps, a reply
    of several words holds up no step; otherwise they leave back to back.
    """

    uploads: Sequence[Upload]
    start: Mapping[str, Patterns]
    rows: Sequence[Indices]
    steps: int
    work: int
    spreads_replies: bool = False

    @property
    def replies(self) -> int:
        """Without the empty one that ends it."""
        return sum(map(len, self.rows))


def with_missing_uploads(jobs: Iterable[ChainJob]) -> Iterator[tuple[ChainJob, list[Upload]]]:
    """Each job, and those of its uploads that the jobs before it have not left on chip."""
    on_chip: dict[tuple[Destination, int], Upload] = {}
    for job in jobs:
        yield job, [upload for upload in job.uploads if on_chip.get(upload.place) is not upload]
        on_chip |= {upload.place: upload for upload in job.uploads}
