"""The entries of a schedule, and how several of them share a command word."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from amaranth.lib import data
from numpy.typing import NDArray

from tailrace.cores.limbs import LIMB_BITS, Patterns

MOST_PER_WORD = 64
IMAGE_BITS = 2
"""For each axis of an image: 1 adds the period to a source's position, and 2 takes it away."""
# An entry with an image fits this many bits, if that leaves its length at least these.
_COMPACT_BITS, _LEAST_LENGTH_BITS = 32, 7

Schedule: TypeAlias = NDArray[np.int32]
"""A row for each entry, with a column for each field of `Run`."""


class Run(NamedTuple):
    """One entry of the on-chip schedule. It takes a cycle for each of `length` consecutive addresses.

    The sums that leave the chain meanwhile are those of the same addresses or, while it `claims`, those of
    the targets before.
    """

    length: int
    start: int = 0  # the first record to read
    image: int = 0  # the periods by which the records are shifted
    opens: bool = False  # every lane releases its target, and will take a new one
    claims: bool = False  # each record becomes the next free lane's target; the old one's sums leave
    live: bool = False  # the records are valid, not padding
    collects: bool = False  # the sums that leave are added to the totals at their addresses
    emits: bool = False  # those totals are then output, and cleared
    ends: bool = False  # a last word goes out, and the schedule stops


RUN_FLAGS = Run._fields[3:]


def schedule_of(runs: Iterable[Run]) -> Schedule:
    """These entries as an array."""
    return np.array(list(runs), np.int32).reshape(-1, len(Run._fields))


def columns(schedule: Schedule) -> dict[str, NDArray[np.int32]]:
    """The entries' fields, by name."""
    return dict(zip(Run._fields, schedule.T, strict=True))


def until_end(schedule: Schedule) -> Schedule:
    """The entries that a device follows."""
    return schedule[: columns(schedule)["ends"].argmax() + 1]


@dataclass(frozen=True)
class Entries:
    """How entries lie in a word of the schedule's memory. It has as many as fit in `room` bytes."""

    address_bits: int
    image_bits: int
    span: int  # the addresses that the lanes claim at once
    room: int
    depth: int  # entries in the memory: a power of two

    @cached_property
    def longest(self) -> int:
        """The greatest length of an entry."""
        spare = _COMPACT_BITS - self.address_bits - self.image_bits - len(RUN_FLAGS)
        is_compact = self.image_bits and spare >= _LEAST_LENGTH_BITS and 1 << spare >= self.span
        return 1 << (min(spare, self.address_bits) if is_compact else self.address_bits)

    @cached_property
    def run(self) -> data.StructLayout:
        """The layout of one entry, whose length is stored less one."""
        counts = {"length": range(self.longest), "start": self.address_bits, "image": self.image_bits}
        return data.StructLayout(counts | dict.fromkeys(RUN_FLAGS, 1))

    @cached_property
    def per_word(self) -> int:
        """A power of two."""
        fitting = min(self.room // -(-self.run.size // 8), self.depth // 2, MOST_PER_WORD)
        return 1 << max(fitting.bit_length() - 1, 0)

    @cached_property
    def word(self) -> data.StructLayout:
        """The body of the command that stores them."""
        return data.StructLayout({"entries": data.ArrayLayout(self.run.size, self.per_word)})

    def encode(self, schedule: Schedule) -> dict[str, Patterns]:
        """The bodies for a schedule."""
        kind = np.uint64 if self.run.size <= LIMB_BITS else object
        entries = np.zeros(len(schedule) + -len(schedule) % self.per_word, kind)
        for name, column in columns(schedule).items():
            entries[: len(schedule)] |= (column - (name == "length")).astype(kind) << self.run[name].offset
        return {"entries": entries.reshape(-1, self.per_word)}

    def decode(self, bodies: Mapping[str, Patterns]) -> Schedule:
        """The schedule in these bodies."""
        entries = bodies["entries"].ravel()
        fields = [(entries >> x.offset & (1 << x.width) - 1) + (name == "length") for name, x in self.run]
        return until_end(np.column_stack(fields).astype(np.int32))
