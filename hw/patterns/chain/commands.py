"""The commands that an engine takes: an opcode, and a body packed as that command's layout."""

import enum
from collections.abc import Mapping
from functools import cached_property

from amaranth.lib import data

from tailrace.hw.fabric.packing import word_bytes


class Command(enum.IntEnum):
    """An opcode. Each command that stores something increments the address."""

    SEEK = 0  # set the address
    SOURCE = 1  # store a record, and clear its total
    VALUES = 2  # store only its varying field
    RUN = 3  # store a word of the schedule
    START = 4  # follow the schedule from its beginning, and take no command until it ends
    CONSTANT = 5  # store a constant of the Fourier engine
    SLAB = 6  # store one of its slabs


class Commands:
    """The layout of the body of each command that one engine knows. `varying` is a field of `SOURCE`."""

    def __init__(
        self, bodies: Mapping[Command, data.StructLayout], *, address_bits: int, varying: str | None
    ) -> None:
        self.bodies = {Command.SEEK: data.StructLayout({"address": address_bits}), **bodies}
        self.address_bits, self.varying = address_bits, varying
        if varying:
            self.bodies[Command.VALUES] = data.StructLayout({varying: bodies[Command.SOURCE][varying].shape})

    @cached_property
    def body_bytes(self) -> int:
        """The size of the largest body."""
        return max(map(word_bytes, self.bodies.values()))

    @cached_property
    def layout(self) -> data.StructLayout:
        """The layout of a whole command word."""
        body = data.ArrayLayout(8, self.body_bytes)
        return data.StructLayout({"command": range(len(Command)), "body": body})
