"""A flat module as word-wide cells joined by numbered one-bit nets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

# Nets, least significant first. Nets 0 and 1 are those constants. Whole words stay `range`s, so that most
# of the work is done once a word and not once a bit.
Bits = Sequence[int]
Attributes = Mapping[str, str | int]


def constant(value: int, width: int) -> Bits:
    return [value >> bit & 1 for bit in range(width)]


def resize(bits: Bits, width: int, signed: bool = False) -> Bits:
    """Truncated or extended to `width`."""
    if len(bits) >= width:
        return bits[:width]
    return [*bits, *[bits[-1] if signed else 0] * (width - len(bits))]


@dataclass(frozen=True, slots=True)
class Clock:
    net: int
    edge: str  # "pos" or "neg"


@dataclass(slots=True)
class Operation:
    """One of Amaranth's operators, or "mux" of (select, one, zero).

    Operands have the width that the operator works in, except factors and distances of shifts.
    """

    operator: str
    operands: tuple[Bits, ...]
    signed: bool
    result: range
    used: int  # how many low bits of the result anything reads


@dataclass(slots=True)
class Register:
    clock: Clock
    following: Bits
    initial: int
    attributes: Attributes
    result: range


@dataclass(slots=True)
class WritePort:
    clock: Clock
    address: Bits
    data: Bits
    enables: Bits  # each for an equal share of the data


@dataclass(slots=True)
class ReadPort:
    clock: Clock | None
    address: Bits
    enable: int
    transparent_for: list[WritePort]
    result: range


@dataclass(slots=True)
class Memory:
    name: str
    width: int
    contents: Sequence[int]
    attributes: Attributes
    writes: list[WritePort]
    reads: list[ReadPort]


@dataclass(slots=True)
class Submodule:
    """An instance of a shared module."""

    module: str
    name: str
    clock: int
    reset: int
    awake: int
    inputs: dict[str, Bits]
    outputs: dict[str, range]


Cell = Operation | Register | Memory | Submodule


@dataclass
class Netlist:
    """Cells refer to signals' nets; `source` leads from those to the nets that cells and inputs drive."""

    inputs: dict[str, range] = field(default_factory=dict)
    outputs: dict[str, Bits] = field(default_factory=dict)
    cells: list[Cell] = field(default_factory=list)
    source: Sequence[int] = ()
    names: dict[int, str] = field(default_factory=dict)  # suggested for the word that starts at a net
