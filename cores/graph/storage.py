"""What registers and memories take of a part, predicted as Yosys would map them."""

import math
from dataclasses import astuple, dataclass
from typing import NamedTuple

from tailrace.cores.families import Family


@dataclass(frozen=True)
class Area:
    """Predicted resources, in the units of a `Part`. Areas add up, and multiply by a count."""

    luts: float = 0
    ffs: float = 0
    dsps: float = 0
    brams: float = 0
    urams: float = 0

    def __add__(self, other: "Area") -> "Area":
        return Area(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __mul__(self, count: float) -> "Area":
        return Area(*(count * amount for amount in vars(self).values()))

    def fits(self, limit: "Area") -> bool:
        """Whether it has no more of anything."""
        return all(a <= b for a, b in zip(vars(self).values(), vars(limit).values(), strict=True))

    def counts(self) -> dict[str, int]:
        """Whole numbers, by name."""
        return dict(zip(vars(self), map(math.ceil, astuple(self)), strict=True))


class _Block(NamedTuple):
    """One shape of a memory cell. Rows of a deeper memory can share a cell in pieces of `byte` bits."""

    depth: int
    width: int
    byte: int
    price: float  # as in Yosys's library, which takes the cheapest
    area: Area

    def cells(self, depth: int, width: int) -> int:
        return math.ceil(self.rows(depth) * math.ceil(width / self.byte) / (self.width // self.byte))

    def rows(self, depth: int) -> int:
        return math.ceil(depth / self.depth)


def _block_rams(bits: int, widest: int, price: int) -> list[_Block]:
    widths = [width for width in (1, 2, 4, 9, 18, 36, 72) if width <= widest]
    area = Area(brams=bits >> 14)
    return [_Block(bits >> k, width, min(width, 9), price, area) for k, width in enumerate(widths)]


_XILINX = [*_block_rams(1 << 14, 36, 129), *_block_rams(1 << 15, 72, 257)]
_BLOCKS = {
    "xcup": _XILINX,
    "xc7": _XILINX,
    "ecp5": _block_rams(1 << 14, 36, 128),
    "stratix10": [_Block(8192 >> k, w, w, 1, Area(brams=0.5)) for k, w in enumerate((1, 2, 5, 10, 20, 40))],
}
_ULTRA_RAMS = {"xcup": [_Block(4096, 72, byte, 1024, Area(urams=1)) for byte in (8, 9)]}
# Verilog gets UltraRAM only by asking for it, and Yosys then refuses it for other families. So only a memory
# of at least this many bits asks.
_LEAST_ULTRA_BITS = 1 << 20
_LUT_RAMS = {
    "xcup": [_Block(32, 14, 14, 16, Area(luts=8)), _Block(64, 7, 7, 16, Area(luts=8))],
    "xc7": [_Block(32, 6, 6, 8, Area(luts=4)), _Block(64, 3, 3, 8, Area(luts=4))],
    "ecp5": [_Block(16, 4, 4, 4, Area(luts=6))],
    "stratix10": [_Block(32, 1, 1, 1, Area(luts=1))],
}
# On Intel, Yosys takes the block RAM that it fills best, unless that is under this percentage.
_LEAST_FILL = 5
# The shortest and the longest delay that one LUT makes, where it can.
_SHIFT_REGISTERS = {"xcup": (3, 32), "xc7": (3, 32)}


def multiplexer(options: int, width: int, family: Family) -> Area:
    """A choice among that many words. A LUT chooses among four with six inputs, and two with four."""
    return Area(luts=width * (options - 1) / (family.lut_inputs - 3))


def delay_line(cycles: int, width: int, family: Family) -> Area:
    """Registers in a row, with no reset and no tap."""
    shortest, longest = _SHIFT_REGISTERS.get(family.name, (math.inf, 1))
    return Area(luts=width * math.ceil(cycles / longest)) if cycles >= shortest else Area(ffs=width * cycles)


def memory(
    depth: int,
    width: int,
    family: Family,
    *,
    is_clocked: bool = True,
    is_rom: bool = False,
    is_ultra: bool = False,
) -> Area:
    """A read port and a write port. One that is read without a clock is in LUTs, and a ROM in block RAM.

    One that `is_ultra` asks for UltraRAM, however small it is.
    """
    best = _best_block(depth, width, family, is_clocked=is_clocked, is_rom=is_rom, is_ultra=is_ultra)
    register = Area(ffs=width * (is_clocked and bool(best.area.luts)))
    return best.area * best.cells(depth, width) + multiplexer(best.rows(depth), width, family) + register


def memory_rows(depth: int, width: int, family: Family, *, is_ultra: bool = False) -> int:
    """Among how many RAM cells a read of a clocked memory chooses."""
    return _best_block(depth, width, family, is_clocked=True, is_rom=False, is_ultra=is_ultra).rows(depth)


def _best_block(
    depth: int, width: int, family: Family, *, is_clocked: bool, is_rom: bool, is_ultra: bool
) -> _Block:
    if is_ultra and family.name in _ULTRA_RAMS:
        return _ULTRA_RAMS[family.name][-1]
    lut_rams = [] if is_rom else _LUT_RAMS[family.name]
    blocks = _BLOCKS[family.name] if is_clocked else []
    if is_clocked and not is_rom and depth * width >= _LEAST_ULTRA_BITS:
        blocks = blocks + _ULTRA_RAMS.get(family.name, [])

    def fill(block: _Block) -> int:
        return 100 * depth * width // (block.cells(depth, width) * block.depth * block.width)

    def price(block: _Block) -> float:
        rows = block.rows(depth)
        count = rows * width / block.width if block in lut_rams else block.cells(depth, width)
        return block.price * count + (rows - 1) * (width + 1) / 2  # the rows' multiplexers and enables

    if family.name == "stratix10":
        usable = [block for block in blocks if is_rom or fill(block) >= _LEAST_FILL] or lut_rams
        return min(usable, key=lambda block: (-fill(block), block.cells(depth, width)))
    return min(blocks + lut_rams, key=price)
