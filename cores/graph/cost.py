"""What multipliers and tables cost on a family, and the cheapest way to build each.

Areas are in LUTs, with a DSP or a block RAM counted as the LUTs that take the same share of the chip.
"""

import math
from functools import cache
from typing import NamedTuple

from tailrace.cores.families import Family

# A row of a soft multiplier also brings flip-flops and latency, which a count of LUTs leaves out.
SOFT_MULTIPLIER_PENALTY = 1.5

# Synthesis builds a narrower product from LUTs anyway.
NARROWEST_DSP_PRODUCT = 10

# The shapes of an 18 kb block RAM, as depth and width.
BLOCK_RAM_SHAPES = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))


class Span(NamedTuple):
    """Adjacent bits of a factor. One that `rounds` adds the bit below it, which a signed span took away."""

    start: int
    width: int
    signed: bool
    rounds: bool = False

    def split(self, low_width: int, *, signed: bool = False) -> tuple["Span", "Span"]:
        """The low bits and the rest."""
        high = Span(self.start + low_width, self.width - low_width, self.signed, rounds=signed)
        return Span(self.start, low_width, signed), high

    @property
    def signed_width(self) -> int:
        """Its width on a signed multiplier's port."""
        return self.width + (not self.signed)


class Tile(NamedTuple):
    """The product of two spans: in one DSP, or in LUTs as a row for each two bits of the recoded one."""

    a: Span
    b: Span
    recoded: int | None  # 0 for a, 1 for b, and None in a DSP


class Tiling(NamedTuple):
    """Tiles that cover a product once."""

    area: float
    tiles: tuple[Tile, ...]


def row_area(width: int, family: Family) -> float:
    """One row of a soft multiplier: logic into an adder. In LUTs apart, they need a register too."""
    return width * (1 if family.logic_in_adders else 3) * SOFT_MULTIPLIER_PENALTY


def tile(a: Span, b: Span, family: Family, price: float | None = None) -> Tiling:
    """The tiling of least area, among those made by straight cuts at a DSP's width.

    A DSP counts as `price` LUTs, by default its share of the chip.
    """
    price = family.dsp_area if price is None else price
    area, tiles = _tile(a._replace(start=0), b._replace(start=0), family, price)
    moved = (
        Tile(x._replace(start=x.start + a.start), y._replace(start=y.start + b.start), recoded)
        for x, y, recoded in tiles
    )
    return Tiling(area, tuple(moved))


@cache
def _tile(a: Span, b: Span, family: Family, price: float) -> Tiling:
    use_dsps = price < math.inf and min(a.width, b.width) > 2 and a.width + b.width >= NARROWEST_DSP_PRODUCT
    options = [_in_luts(a, b, 1, family), _in_luts(a, b, 0, family)]
    short, long = sorted((a.signed_width, b.signed_width))
    if use_dsps and long <= family.multiplier[0] and short <= family.multiplier[1]:
        options.append(Tiling(price + long, (Tile(a, b, None),)))
    for port in dict.fromkeys(family.multiplier if use_dsps else ()):
        cuts = []
        if a.signed_width > port:
            cuts.append([tile(part, b, family, price) for part in a.split(port - 1)])
        if b.signed_width > port:
            cuts.append([tile(a, part, family, price) for part in b.split(port - 1)])
        # A signed span fills the whole port, if the Booth rows above it make up for its sign.
        if a.width > port:
            low, high = a.split(port, signed=True)
            cuts.append([tile(low, b, family, price), _in_luts(high, b, 0, family)])
        if b.width > port:
            low, high = b.split(port, signed=True)
            cuts.append([tile(a, low, family, price), _in_luts(a, high, 1, family)])
        options += [Tiling(first.area + second.area, first.tiles + second.tiles) for first, second in cuts]
    return min(options, key=lambda option: option.area)


def _in_luts(a: Span, b: Span, recoded: int, family: Family) -> Tiling:
    digits, row = (b, a) if recoded else (a, b)
    area = math.ceil(digits.signed_width / 2) * row_area(row.signed_width + 1, family)
    return Tiling(area, (Tile(a, b, recoded),))


def lut_table_area(depth: int, width: int, family: Family) -> float:
    """A table in LUTs. The multiplexers within a slice join four of them for nothing."""
    leaves = math.ceil(depth / (1 << family.lut_inputs))
    return width * (leaves + leaves // 8)


def block_ram_area(depth: int, width: int, family: Family) -> float:
    """A table in block RAM."""
    blocks = min(math.ceil(depth / rows) * math.ceil(width / bits) for rows, bits in BLOCK_RAM_SHAPES)
    return blocks * family.bram_area


def table_area(depth: int, width: int, family: Family) -> float:
    """A table in whichever is smaller."""
    return min(lut_table_area(depth, width, family), block_ram_area(depth, width, family))
