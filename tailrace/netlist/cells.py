"""A flat module as word-wide cells joined by numbered one-bit nets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tailrace.cores.graph.names import Provenance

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


class Place(NamedTuple):
    """Where a cell came from: a component of the Amaranth hierarchy, and perhaps a line of the user's."""

    path: tuple[str, ...] = ()
    summary: str = ""  # the first line of the component's docstring
    provenance: Provenance = Provenance()


class Clock(NamedTuple):
    net: int
    edge: str  # "pos" or "neg"


@dataclass(slots=True, eq=False)
class Operation:
    """One of Amaranth's operators, "mux" of (select, one, zero), or "=", which only gives its operand a name.

    Operands have the width that the operator works in, except factors and distances of shifts.
    """

    place: Place
    operator: str
    operands: tuple[Bits, ...]
    signed: bool
    result: range
    used: int  # how many low bits of the result anything reads
    target: str  # the signal in whose assignment it lies


@dataclass(slots=True, eq=False)
class Register:
    place: Place
    clock: Clock
    following: Bits
    initial: int
    attributes: Attributes
    result: range


@dataclass(slots=True, eq=False)
class WritePort:
    clock: Clock
    address: Bits
    data: Bits
    enables: Bits  # each for an equal share of the data


@dataclass(slots=True, eq=False)
class ReadPort:
    """With a clock it gives the entry as it was before the edge."""

    clock: Clock | None
    address: Bits
    enable: int
    result: range


@dataclass(slots=True, eq=False)
class Memory:
    place: Place
    name: str
    width: int
    contents: Sequence[int]
    attributes: Attributes
    writes: list[WritePort]
    reads: list[ReadPort]


@dataclass(slots=True, eq=False)
class Submodule:
    """An instance of a shared module or a vendor's primitive. It needs its clock only while `awake`."""

    place: Place
    module: str
    name: str
    parameters: dict[str, str]  # as Verilog spells them
    inputs: dict[str, Bits]
    outputs: dict[str, range]
    awake: int = 1


@dataclass(slots=True, eq=False)
class Assertion:
    """Stops a simulation at a clock edge before which the net `fails` is high."""

    place: Place
    clock: Clock
    fails: int
    message: str


Cell = Operation | Register | Memory | Submodule | Assertion


@dataclass
class Netlist:
    """Cells refer to signals' nets; `source` leads from those to the nets that cells and inputs drive."""

    inputs: dict[str, range] = field(default_factory=dict)
    outputs: dict[str, Bits] = field(default_factory=dict)
    cells: list[Cell] = field(default_factory=list)
    source: Sequence[int] = ()
    names: dict[int, str] = field(default_factory=dict)  # suggested for the result that starts at a net
