"""The words that an engine takes: a command byte, a count, and a body packed as the command's layout."""

import enum
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from amaranth.lib import data

from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.packing import Words, copy_bytes, pack, unpack, word_bytes

HEADER_BYTES = 2
MOST_VALUES = 256


class Command(enum.IntEnum):
    """An opcode. Each command that stores something increments the address."""

    SEEK = 0  # set the address
    SOURCE = 1  # store a record; also a target, where both have one memory
    TARGET = 2
    VALUES = 3  # store only the varying field, of 1 + `more` records
    RUN = 4  # store an entry of the schedule
    START = 5  # follow the schedule from the address, and take no word until it ends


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Commands:
    """The layouts of one engine's command words, with their encoder and decoder."""

    source: data.StructLayout
    target: data.StructLayout
    varying: str | None
    address_bits: int
    ceiling_bits: int = 0

    @cached_property
    def bodies(self) -> dict[Command, data.StructLayout]:
        """The layout of each command's body, except `VALUES`, which holds several of `value`."""
        counts = {"length": self.address_bits + 1, "start": self.address_bits, "kept": self.address_bits}
        return {
            Command.SEEK: data.StructLayout({"address": self.address_bits}),
            Command.SOURCE: self.source,
            Command.TARGET: self.target,
            Command.RUN: data.StructLayout(counts | dict.fromkeys(RUN_FLAGS, 1)),
            Command.START: data.StructLayout({"ceiling": self.ceiling_bits} if self.ceiling_bits else {}),
        }

    @cached_property
    def value(self) -> data.StructLayout:
        """The layout of the varying field alone."""
        return data.StructLayout({k: shape for k, shape in self.source.members.items() if k == self.varying})

    @cached_property
    def value_bytes(self) -> int:
        """The size of one `value` in bytes."""
        return word_bytes(self.value)

    @cached_property
    def body_bytes(self) -> int:
        """The size in bytes to which every body is padded."""
        return max(map(word_bytes, self.bodies.values()))

    @cached_property
    def values_per_word(self) -> int:
        """How many values one `VALUES` holds."""
        return min(self.body_bytes // self.value_bytes, MOST_VALUES)

    @cached_property
    def layout(self) -> data.StructLayout:
        """The layout of a whole command word."""
        body = data.ArrayLayout(8, self.body_bytes)
        return data.StructLayout({"command": range(len(Command)), "more": range(MOST_VALUES), "body": body})

    def words(self, command: Command, fields: dict[str, Patterns] | None = None, count: int = 1) -> Words:
        """A word for each of `count` rows of the fields."""
        bodies = pack(self.bodies[command], fields or {})
        return self._frame(command, bodies if fields else bodies.repeat(count, axis=0))

    def seek(self, address: int) -> Words:
        """The word that sets the address."""
        return self._frame(Command.SEEK, np.array([[address]], "<u4").view(np.uint8))

    def start(self, ceiling: int | None = None) -> Words:
        """The word that starts the schedule. The windows of guarded sums then stay below any `ceiling`."""
        level = (1 << self.ceiling_bits) - 1 if ceiling is None else ceiling
        return self.words(Command.START, {"ceiling": np.array([level])} if self.ceiling_bits else None)

    def runs(self, runs: list[Run]) -> Words:
        """The words that store these entries."""
        return self.words(
            Command.RUN, dict(zip(Run._fields, np.array(runs, np.int64).T, strict=True)), len(runs)
        )

    def values(self, patterns: Patterns) -> Words:
        """The words that store the varying field of as many records."""
        assert self.varying is not None
        packed, per_word = pack(self.value, {self.varying: patterns}), self.values_per_word
        missing = -len(packed) % per_word
        padded = np.concatenate([packed, np.zeros((missing, packed.shape[1]), np.uint8)])
        words = self._frame(Command.VALUES, padded.reshape(-1, per_word * packed.shape[1]))
        words[:, 1] = per_word - 1
        words[-1, 1] -= missing
        return words

    def read(self, words: Words) -> dict[str, Patterns]:
        """The fields of consecutive words with the same command, a row for each address."""
        command, bodies = Command(words[0, 0]), words[:, HEADER_BYTES:]
        if command is not Command.VALUES:
            return unpack(self.bodies[command], bodies)
        size, per_word = self.value_bytes, self.values_per_word
        values = bodies[:, : per_word * size].reshape(len(words), per_word, size)
        return unpack(self.value, values[np.arange(per_word) <= words[:, 1:HEADER_BYTES]])

    def _frame(self, command: Command, bodies: Words) -> Words:
        words = np.zeros((len(bodies), HEADER_BYTES + self.body_bytes), np.uint8)
        words[:, 0] = command
        copy_bytes(words[:, HEADER_BYTES : HEADER_BYTES + bodies.shape[1]], bodies)
        return words
