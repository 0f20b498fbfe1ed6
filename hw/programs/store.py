"""A program whose memory lies in a store of chunks, which may be far away or larger than device memory.

The model is that of Lenormand, Goubier, Cudennec and Charles, "Data management model to program irregular
compute kernels on FPGA: application to heterogeneous distributed system".
"""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.chunks.paging import SETTINGS, PagerPlan
from tailrace.hw.fabric.chunks.script import Integers, plan_script
from tailrace.hw.fabric.dram import PAGE_BYTES
from tailrace.hw.fabric.runs import places_in_runs
from tailrace.hw.hardware.settings import power_of_two, read_bytes
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.image import Image

DEFAULT_MEMORY = 64 << 20
FEWEST_SLOTS, MOST_SLOTS = 4, 1 << 16
JITTER = 0.05
"""A latency is drawn evenly from within this share of its mean."""
_PAPER_MHZ = 200
_LEAST_SLOTS = 128  # for which the default chunk shrinks in a small memory
_OVERREACH = 2  # lines beyond an array's end that a vector may touch


class Latency(enum.Enum):
    """The store's latency as Lenormand et al. measured it, on the FPGA's own node or on another."""

    NONE = "none"
    LOCAL = "local"
    REMOTE = "remote"

    @property
    def cycles(self) -> tuple[int, int]:
        """What it adds to a read and to a write, in cycles of the paper's clock."""
        read, write = {"none": (0, 0), "local": (383, 207), "remote": (1311, 533)}[self.value]
        return read * _PAPER_MHZ, write * _PAPER_MHZ


class Reads(NamedTuple):
    """The elements of an array that a run will read, by their flat indices, in the order of their use.

    With `stop`, each index begins a range. `when` gives each one's time, from 0 at the start of the run to 1
    at its end; by default they are evenly spaced.
    """

    first: ArrayLike
    stop: ArrayLike | None = None
    when: ArrayLike | None = None


Prefetch: TypeAlias = Callable[..., Mapping[str, Reads]]
"""From a program's arguments to the reads of those that are not simply streamed, by name."""


@dataclass(frozen=True, kw_only=True)
class Store:
    """How a program reaches its store: `in_place` in the device's own DRAM, or through a pager in each bank.

    By default it is in place unless `memory`, the bytes of device memory, is given. A `chunk` has that many
    words of each bank. The pager's tables have room for `slots` chunks, of which `ahead` may be on their way.
    """

    memory: int | str | None = None
    chunk: int | None = None
    slots: int | None = None
    ahead: int | None = None
    in_place: bool | None = None

    def __post_init__(self) -> None:
        for name, least, most in ("chunk", 2, 64), ("slots", 4, MOST_SLOTS), ("ahead", 4, 1 << 20):
            if getattr(self, name) is not None:
                power_of_two(name, getattr(self, name), least, most)
        if str(self.in_place).lower() not in ("none", "0", "1", "false", "true"):
            raise InputError(f"in_place is true or false, not {self.in_place!r}")
        read_bytes("memory", self.capacity)

    def changed(self, settings: dict[str, Any]) -> Self:
        """With those of a design's settings that are a store's, which it takes out of them."""
        return replace(self, **{x.name: settings.pop(x.name) for x in fields(self) if x.name in settings})

    @property
    def is_paged(self) -> bool:
        """Whether it has pagers even without a latency."""
        return (
            self.memory is not None if self.in_place is None else str(self.in_place).lower() in ("0", "false")
        )

    @property
    def capacity(self) -> int:
        """The bytes of device memory."""
        return DEFAULT_MEMORY if self.memory is None else read_bytes("memory", self.memory)

    def pager(self, memory: MemoryPlan) -> PagerPlan:
        """For each of those banks."""
        lines = min(self.capacity, memory.capacity) // memory.line_bytes
        page = min(PAGE_BYTES // memory.dram.word_bytes, 64)
        chunk = self.chunk or min(1 << max(lines // _LEAST_SLOTS, 2).bit_length() - 1, page)
        if lines < FEWEST_SLOTS * chunk:
            raise InputError(
                f"a device memory of {self.capacity:,} bytes is too small: it must hold {FEWEST_SLOTS} "
                f"chunks of {chunk * memory.line_bytes:,}; raise it, or set chunk to fewer words"
            )
        usual = DEFAULT_MEMORY // (memory.dram.banks * PAGE_BYTES)
        slots = self.slots or min(max(1 << (lines // chunk - 1).bit_length(), usual), MOST_SLOTS)
        return PagerPlan(bank=memory.bank, chunk=chunk, slots=slots, ahead=min(self.ahead or slots, slots))


class Paging:
    """One run through pagers. Its `script` lies in each bank, in the chunks after the image's."""

    def __init__(self, image: Image, store: Store, memory: MemoryPlan, prefetch: Prefetch | None) -> None:
        self._plan, self._banks = store.pager(memory), memory.dram.banks
        self._image, self._size = image, self._plan.chunk * memory.line_bytes
        self.slots = min(min(store.capacity, memory.capacity) // self._size, self._plan.slots)
        reads = prefetch(*image.arguments.args, **image.arguments.kwargs) if prefetch else None
        self.script = plan_script(self._chunks(reads, _OVERREACH * memory.line_bytes), self.slots)
        self._first = -(-image.size // self._size)
        self._end = self._first - (-len(self.script.entries) // self._plan.chunk_entries)
        if self._end * self._size > memory.capacity:
            raise MemoryError(f"the store of {image.linked.name} has no room for its prefetch script")

    @property
    def settings(self) -> int:
        """The pagers' register."""
        own = {"script": self._first, "entries": len(self.script.entries), "spare": self.script.spare}
        return int(SETTINGS.const(own).as_bits())

    def banks(self, image: list[bytes]) -> list[bytes]:
        """The store's, from the image's, and then the empty ones of device memory."""
        size, script = self._plan.chunk_bytes, self.script.entries.astype("<u8").tobytes()
        stored = ((x.ljust(self._first * size, b"\0") + script).ljust(self._end * size, b"\0") for x in image)
        return [*stored, *[bytes(self.slots * size)] * self._banks]

    def cycles(self, in_place: int, latency: Latency) -> int:
        """As predicted from those in place: the tightest limit, and the first two reads and last write."""
        bank, fetches = self._plan.bank, len(self.script.entries)
        read, write = ((1 + JITTER) * cycles + bank.latency for cycles in latency.cycles)
        # Each fetched word goes into device memory and out again.
        moving = 2 * fetches * self._plan.chunk / bank.rate
        waiting = read * (fetches / min(self.script.lead, self._plan.ahead) - 1)
        filling = min(fetches, len(self._image.arrays) + 1) * self._plan.chunk
        return round(max(max(in_place, waiting) + filling, moving) + 2 * read + write)

    def _chunks(self, reads: Mapping[str, Reads] | None, overreach: int) -> Integers:
        """Those that the run will read, in order. Without any `reads`, so are those of its temporaries."""
        arrays, size, named = self._image.arrays, self._size, reads or {}
        names = dict.fromkeys(each.name for each in arrays)
        for name in named.keys() - names.keys():
            raise InputError(f"the script names {name!r}, but the arrays are {', '.join(names)}")
        timed = [self._named(at, x, named[name]) for name, at, x in arrays if name in named]
        streamed = [range(at, at + x.nbytes) for name, at, x in arrays if name not in named]
        for span in filter(None, streamed + [self._image.temporaries] * (reads is None)):
            chunks = np.arange(span.start // size, (span.stop + overreach) // size + 1)
            timed.append((chunks, np.clip((chunks * size - span.start) / len(span), 0, 1)))
        chunks, times = map(np.concatenate, zip((np.zeros(0, np.int64), np.zeros(0)), *timed, strict=True))
        return chunks[np.argsort(times, kind="stable")]

    def _named(self, address: int, array: NDArray[Any], reads: Reads) -> tuple[Integers, NDArray[Any]]:
        """The chunks of those reads, and their times."""
        first = np.ravel(reads.first).astype(np.int64)
        stop = first + 1 if reads.stop is None else np.ravel(reads.stop).astype(np.int64)
        when = np.arange(len(first)) / max(len(first), 1) if reads.when is None else np.ravel(reads.when)
        if not len(first) == len(stop) == len(when):
            raise InputError("the first, stop and when of a script's Reads must be equally long")
        first, stop = (address + array.itemsize * np.clip(x, 0, array.size) for x in (first, stop))
        counts = np.where(stop > first, (stop - 1) // self._size - first // self._size + 1, 0)
        chunks, times = (
            np.repeat(first // self._size, counts) + places_in_runs(counts),
            np.repeat(when, counts),
        )
        is_new = np.diff(chunks, prepend=-1) != 0
        is_kept = is_new | np.roll(is_new, -1)  # the first and the last of each run of reads
        return chunks[is_kept], times[is_kept]
