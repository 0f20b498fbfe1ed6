"""What the simulators have in common: a design's streams, and the program that a build gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tailrace.cores.errors import InputError
from tailrace.hw.fabric.address_map import Write
from tailrace.hw.fabric.packing import Words
from tailrace.netlist import Verilog
from tailrace.tools.toolchain import Tool

SIMULATORS = ("verilator", "icarus")


def check_simulator(simulator: str) -> None:
    if simulator not in SIMULATORS:
        raise InputError(f"there is no simulator {simulator!r}; choose {' or '.join(SIMULATORS)}")


@dataclass(frozen=True)
class Program:
    """A compiled simulation: `tool` with `arguments` runs it, and plusargs may follow."""

    simulator: str
    tool: Tool
    arguments: tuple[str | Path, ...] = ()


@dataclass(frozen=True)
class Ports:
    """The sizes of an `AxiTop`'s ports. `address_bits` is 0 if it has no AXI4-Lite."""

    in_bytes: int
    out_bytes: int
    address_bits: int

    @classmethod
    def of(cls, verilog: Verilog) -> "Ports":
        widths = {port.name: port.width for port in verilog.ports}
        if not {"aclk", "s_axis_tdata", "m_axis_tdata"} <= widths.keys():
            raise InputError(f"{verilog.top} has no AXI4-Stream ports to simulate it through")
        return cls(widths["s_axis_tdata"] // 8, widths["m_axis_tdata"] // 8, widths.get("s_axil_awaddr", 0))

    def records(self, words: Words, last: ArrayLike) -> Words:
        """Input words, each followed by a byte for tlast. A single `last` is the final word's."""
        if words.dtype != np.uint8 or words.shape[1:] != (self.in_bytes,):
            raise InputError(
                f"words must be uint8 [n, {self.in_bytes}], not {words.dtype} {list(words.shape)}"
            )
        flags = np.asarray(last, dtype=np.bool_)
        if flags.shape not in ((), (len(words),)):
            raise InputError(f"there are {len(words)} words but {flags.size} tlast flags")
        records = np.zeros((len(words), self.in_bytes + 1), np.uint8)
        records[:, :-1] = words
        records[0 if flags.ndim else -1 :, -1] = flags
        return records

    def pairs(self, writes: Sequence[Write]) -> NDArray[np.uint32]:
        """AXI4-Lite writes as rows of address and word."""
        pairs = np.array(writes, dtype="<u4").reshape(-1, 2)
        if len(pairs) and not self.address_bits:
            raise InputError("this design has no parameters or tables to write")
        if len(pairs) and (highest := int(pairs[:, 0].max())) >> self.address_bits:
            raise InputError(f"the address {highest:#x} does not fit in {self.address_bits} bits")
        return pairs
