"""Plan a pager's prefetch script from the order in which a run will read its chunks."""

from collections import OrderedDict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.hw.fabric.chunks.paging import ENTRY

Integers = NDArray[np.int64]

SPARE_SHARE = 1 / 8
"""Of the slots: the least that the script leaves for misses."""
MARGIN = 1 / 4
"""Of the time from a slot's last use to its next: how long it is left alone, in case reads come late."""


class Script(NamedTuple):
    """The `entries` as 64-bit words. They use the `slots` slots that follow the `spare` ones.

    `lead` is the typical number of fetches that may be on their way.
    """

    entries: NDArray[np.uint64]
    spare: int
    slots: int
    lead: float


def plan_script(reads: Integers, slots: int) -> Script:
    """For a run that reads those chunks in that order, with so many slots of device memory.

    Chunks are fetched in the order of their first use. Where they do not all fit, each takes the slot of the
    least recently used.
    """
    own = slots - max(round(SPARE_SHARE * slots), 1)
    distinct, firsts = np.unique(reads, return_index=True)
    if len(distinct) <= own:
        own, lead = len(distinct), float(slots)
        chunks, places, leads = distinct[np.argsort(firsts)], np.arange(own), np.arange(own)
    else:
        chunks, places, leads = _replaced(reads, own)
        lead = 1 + float(np.mean(leads[own:]))
    fields = {"chunk": chunks, "slot": slots - own + places, "lead": np.minimum(leads, slots)}
    entries = np.zeros(len(chunks), np.uint64)
    for name, values in fields.items():
        entries |= values.astype(np.uint64) << np.uint64(ENTRY[name].offset)
    return Script(entries, slots - own, own, lead)


def _replaced(reads: Integers, slots: int) -> Integers:
    """Rows of the chunk, the slot and the lead of each fetch."""
    held = OrderedDict[int, tuple[int, int]]()  # each chunk's slot, and the fetches before its latest use
    fetches: list[tuple[int, int, int]] = []
    for chunk in reads.tolist():
        count = len(fetches)
        if chunk in held:
            slot, _ = held.pop(chunk)
        elif len(held) < slots:
            fetches.append((chunk, slot := count, count))
        else:
            _, (slot, used) = held.popitem(last=False)
            fetches.append((chunk, slot, int((1 - MARGIN) * max(count - used - 1, 0))))
        held[chunk] = slot, len(fetches)
    return np.array(fetches).T
