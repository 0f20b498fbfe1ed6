"""Where a core's parameters and tables lie on its AXI4-Lite port, and the writes that set them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from amaranth.lib import wiring
from amaranth.utils import ceil_log2
from numpy.typing import ArrayLike

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.core import Interlock, parameters_of, tables_of
from tailrace.hw.fabric.packing import fields, to_bytes

BUS_BITS = 32
BUS_BYTES = BUS_BITS // 8
PAGE_BITS = 12
"""Interconnects give no device less than 4 KiB."""

Write = tuple[int, int]
"""A byte address and the 32-bit word to put there."""


@dataclass(frozen=True)
class Region:
    """A scalar, or an array in row-major order.

    Element k has `width` bits, least significant word first, from the byte at `address + k * stride`.
    """

    name: str
    address: int
    width: int
    stride: int
    shape: tuple[int, ...]

    @property
    def words(self) -> int:
        """The number of 32-bit bus words in one element."""
        return math.ceil(self.width / BUS_BITS)

    @property
    def end(self) -> int:
        return self.address + math.prod(self.shape) * self.stride


@dataclass(frozen=True)
class Flag:
    """A bit of the word at `address`. It stays set until a reset, or until a 1 is written to it."""

    name: str
    address: int
    bit: int


@dataclass(frozen=True)
class AddressMap:
    """Parameters from address 0 up, then each table, aligned to its size rounded up to a power of two.

    Parameters can be read, and written a byte at a time; one changes when all its bytes have been written.
    Tables can only be written, in whole entries: the bytes gather in one register, and writing the entry's
    most significant byte stores it.

    While bit 0 of the word at `defer` is set, no parameter changes; all that have been written do when it is
    cleared. That word and the `flags` follow the parameters.
    """

    parameters: tuple[Region, ...]
    tables: tuple[Region, ...]
    defer: int | None = None
    flags: tuple[Flag, ...] = ()

    @classmethod
    def of(cls, signature: wiring.Signature, interlock: Interlock | None = None) -> "AddressMap":
        """The address map of a core with this signature."""
        parameters = [
            Region(field.name, field.offset // 8, field.width, field.stride // 8, field.shape)
            for field in fields(parameters_of(signature).shape(), align=BUS_BITS)
        ]
        end = parameters[-1].end if parameters else 0
        defer = end if interlock and interlock.together else None
        end += BUS_BYTES * (defer is not None)
        names = signature.members["flags"].shape.members if "flags" in signature.members else ()
        flags = [Flag(name, end + at // BUS_BITS * BUS_BYTES, at % BUS_BITS) for at, name in enumerate(names)]
        end = flags[-1].address + BUS_BYTES if flags else end
        tables = []
        for name, port in tables_of(signature).items():
            stride = BUS_BYTES << ceil_log2(math.ceil(port.width / BUS_BITS))
            span = stride << ceil_log2(port.depth)
            address = math.ceil(end / span) * span
            tables.append(Region(name, address, port.width, stride, (port.depth,)))
            end = address + span
        return cls(tuple(parameters), tuple(tables), defer, tuple(flags))

    def __bool__(self) -> bool:
        return bool(self.parameters or self.tables or self.flags)

    @property
    def address_bits(self) -> int:
        ends = [region.end for region in self.parameters + self.tables]
        ends += [address + BUS_BYTES for address in (self.defer or 0, *(flag.address for flag in self.flags))]
        return max(PAGE_BITS, ceil_log2(max(ends)))

    def writes(
        self, parameters: Mapping[str, ArrayLike] | None = None, tables: Mapping[str, ArrayLike] | None = None
    ) -> list[Write]:
        """The writes that set parameters, and the first entries of tables, to these bit patterns."""
        writes = []
        for name, patterns in (parameters or {}).items():
            region = _find(name, self.parameters, "parameter")
            if np.shape(patterns) != region.shape:
                raise InputError(f"{name} has the shape {np.shape(patterns)}; it must have {region.shape}")
            writes += _fill(region, patterns)
        for name, patterns in (tables or {}).items():
            region = _find(name, self.tables, "table")
            if np.ndim(patterns) != 1 or np.shape(patterns) > region.shape:
                raise InputError(
                    f"{name} has the shape {np.shape(patterns)}; it holds {region.shape[0]} entries"
                )
            writes += _fill(region, patterns)
        return writes


def _find(name: str, regions: tuple[Region, ...], kind: str) -> Region:
    by_name = {region.name: region for region in regions}
    if name not in by_name:
        raise InputError(f"there is no {kind} {name}; the {kind}s are: {', '.join(by_name) or 'none'}")
    return by_name[name]


def _fill(region: Region, patterns: ArrayLike) -> list[Write]:
    words = to_bytes(region.name, patterns, region.width).view("<u4")[..., : region.words]
    words = words.reshape(-1, region.words)
    starts = region.address + region.stride * np.arange(len(words))
    addresses = starts[:, np.newaxis] + BUS_BYTES * np.arange(region.words)
    return list(zip(addresses.ravel().tolist(), words.ravel().tolist(), strict=True))
