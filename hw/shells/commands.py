"""The commands that a host sends to a board, and what comes back. `frames` carries both without loss.

A command is a byte of `Opcode`. An input word follows `WORD` and `LAST_WORD`. The others have two 32-bit
operands, low byte first: an address, and a value or a count. Commands take effect in order, each after the
one before has ended. Each item that comes back is a byte of `Tag`, and then a value whose size the tag fixes.
"""

import enum
import struct

VERSION = 2
"""The version of the command and frame protocol. It is part of a board's fingerprint."""
OPERAND_BYTES = 8
REGISTER_BYTES = 4
SPACE_SHIFT = 30


class Opcode(enum.IntEnum):
    """Registers have byte addresses. Memory is addressed and counted in the words of the design's bus."""

    WORD = 0
    LAST_WORD = 1
    WRITE_REGISTER = 2
    READ_REGISTERS = 3
    WRITE_MEMORY = 4  # the words follow
    READ_MEMORY = 5
    CLEAR_MEMORY = 6
    PAUSE = 7  # for at least `count` cycles


class Tag(enum.IntEnum):
    """Output words come when the design gives them; the answers to reads come in order."""

    WORD = 0
    LAST_WORD = 1
    REGISTER = 2
    MEMORY = 3


class Space(enum.IntEnum):
    """The top two bits of a register's address."""

    DESIGN = 0  # its AXI4-Lite port
    CONTROLLER = 1  # of the DRAM
    DESCRIPTION = 2  # a length in bytes, and then the board's description of itself in JSON
    DIRTY = 3  # 1 for each page of memory that the design has written since the host did

    def address(self, register: int) -> int:
        """The bus address of a register in this address space."""
        return self << SPACE_SHIFT | REGISTER_BYTES * register


def command(opcode: Opcode, address: int, operand: int) -> bytes:
    return struct.pack("<BII", opcode, address, operand)
