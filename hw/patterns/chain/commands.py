"""The words that an engine takes: a command byte, a count, and a body packed as the command's layout."""

import enum
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from amaranth.lib import data

from tailrace.cores.limbs import Patterns
from tailrace.hw.fabric.packing import Words, copy_bytes, pack, unpack, word_bytes

HEADER_BYTES = 2
MOST_VALUES = 256


class Command(enum.IntEnum):
    """An opcode. Each command that stores something increments the address."""

    SEEK = 0  # set the address
    SOURCE = 1  # store a record, and clear its total
    VALUES = 2  # store only the varying field, of 1 + `more` records
    RUN = 3  # store a word of the schedule
    START = 4  # follow the schedule from its beginning, and take no word until it ends
    CONSTANT = 5  # store a constant of the Fourier engine
    SLAB = 6  # store one of its slabs


class Commands:
    """The layouts of one engine's command words, with their encoder and decoder.

    `bodies` has the layout of each command that it knows, but for `VALUES`, which holds several of `value`.
    """

    def __init__(
        self, bodies: Mapping[Command, data.StructLayout], *, address_bits: int, varying: str | None
    ) -> None:
        self.bodies = {Command.SEEK: data.StructLayout({"address": address_bits}), **bodies}
        self.address_bits, self.varying = address_bits, varying

    @cached_property
    def value(self) -> data.StructLayout:
        """The layout of the varying field alone."""
        fields = self.bodies[Command.SOURCE].members
        return data.StructLayout({name: shape for name, shape in fields.items() if name == self.varying})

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

    def words(self, command: Command, fields: Mapping[str, Patterns]) -> Words:
        """A word for each row of the fields, or one word if there are none."""
        return self._frame(command, pack(self.bodies[command], fields))

    def seek(self, address: int) -> Words:
        """The word that sets the address."""
        return self._frame(Command.SEEK, np.array([[address]], "<u4").view(np.uint8)[:, : self.body_bytes])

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

    def decode(self, words: Words) -> Iterator[tuple[Command, slice, dict[str, Patterns]]]:
        """Each stretch of one command but `SEEK`: its addresses, and its fields with a row for each."""
        address = 0
        for alike in np.split(words, np.flatnonzero(np.diff(words[:, 0])) + 1):
            command, fields = Command(alike[0, 0]), self.fields(alike)
            if command is Command.SEEK:
                address = int(fields["address"][-1])
            else:
                where = slice(address, address + len(next(iter(fields.values()), alike)))
                yield command, where, fields
                address = where.stop

    def fields(self, words: Words) -> dict[str, Patterns]:
        """The fields of words with the same command, a row for each address."""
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
