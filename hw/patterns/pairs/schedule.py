"""The entries of a schedule, and how several of them share a command word."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from amaranth.lib import data
from numpy.typing import NDArray

from tailrace.cores.limbs import LIMB_BITS, Patterns

MOST_PER_WORD = 64

Schedule: TypeAlias = NDArray[np.int32]
"""A row for each entry, with a column for each field of `Run`."""


class Run(NamedTuple):
    """One entry of the on-chip schedule. It takes a cycle for each of `length` consecutive addresses."""

    length: int
    start: int = 0  # the first record to read
    kept: int = 0  # the first address of the sums that leave the chain in the same cycles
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
    room: int
    depth: int

    @cached_property
    def run(self) -> data.StructLayout:
        """The layout of one entry."""
        counts = {"length": self.address_bits + 1, "start": self.address_bits, "kept": self.address_bits}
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
            entries[: len(schedule)] |= column.astype(kind) << self.run[name].offset
        return {"entries": entries.reshape(-1, self.per_word)}

    def decode(self, bodies: dict[str, Patterns]) -> Schedule:
        """The schedule in these bodies."""
        entries = bodies["entries"].ravel()
        fields = [entries >> field.offset & (1 << field.width) - 1 for _, field in self.run]
        return until_end(np.column_stack(fields).astype(np.int32))
