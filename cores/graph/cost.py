"""What multipliers and tables cost on a family, and the cheapest way to build each.

Areas are in LUTs, with a DSP or a block RAM counted as the LUTs that take the same share of the chip.
"""

import math
from functools import cache
from typing import NamedTuple

from tailrace.cores.parts import Family

# A row of a soft multiplier also brings flip-flops and latency, which a count of LUTs leaves out.
SOFT_MULTIPLIER_PENALTY = 1.5

# The shapes of an 18 kb block RAM, as depth and width.
BLOCK_RAM_SHAPES = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))


class Span(NamedTuple):
    """Adjacent bits of a factor. Only the span with the factor's sign bit is signed."""

    start: int
    width: int
    signed: bool

    def split(self, low_width: int) -> tuple["Span", "Span"]:
        """The low bits and the rest."""
        high = Span(self.start + low_width, self.width - low_width, self.signed)
        return Span(self.start, low_width, False), high

    @property
    def signed_width(self) -> int:
        """Its width on a signed multiplier's port."""
        return self.width + (not self.signed)


class Tile(NamedTuple):
    """The product of two spans, in one DSP or in LUTs."""

    a: Span
    b: Span
    in_dsp: bool


class Tiling(NamedTuple):
    """Tiles that cover a product once."""

    area: float
    tiles: tuple[Tile, ...]


def row_area(width: int, family: Family) -> float:
    """One row of a soft multiplier: a LUT's worth of logic into an adder."""
    return width * (1 if family.logic_in_adders else 3) * SOFT_MULTIPLIER_PENALTY


def tile(a: Span, b: Span, family: Family, *, use_dsps: bool = True) -> Tiling:
    """The tiling of least area, among those made by straight cuts at a DSP's width."""
    area, tiles = _tile(a._replace(start=0), b._replace(start=0), family, use_dsps)
    moved = (
        Tile(x._replace(start=x.start + a.start), y._replace(start=y.start + b.start), in_dsp)
        for x, y, in_dsp in tiles
    )
    return Tiling(area, tuple(moved))


@cache
def _tile(a: Span, b: Span, family: Family, use_dsps: bool) -> Tiling:
    short, long = sorted((a.signed_width, b.signed_width))
    booth_rows = math.ceil(short / 2)
    options = [Tiling(booth_rows * row_area(long + 1, family), (Tile(a, b, in_dsp=False),))]
    if not use_dsps:
        return options[0]
    if long <= family.multiplier[0] and short <= family.multiplier[1]:
        options.append(Tiling(family.dsp_area + long, (Tile(a, b, in_dsp=True),)))
    for port in dict.fromkeys(family.multiplier):
        cuts = []
        if a.signed_width > port:
            cuts.append([tile(part, b, family) for part in a.split(port - 1)])
        if b.signed_width > port:
            cuts.append([tile(a, part, family) for part in b.split(port - 1)])
        options += [Tiling(low.area + high.area, low.tiles + high.tiles) for low, high in cuts]
    return min(options, key=lambda option: option.area)


def lut_table_area(depth: int, width: int, family: Family) -> float:
    """A table in LUTs. The multiplexers within a slice join four of them for nothing."""
    leaves = math.ceil(depth / 2**family.lut_inputs)
    return width * (leaves + leaves // 8)


def block_ram_area(depth: int, width: int, family: Family) -> float:
    """A table in block RAM."""
    blocks = min(math.ceil(depth / rows) * math.ceil(width / bits) for rows, bits in BLOCK_RAM_SHAPES)
    return blocks * family.bram_area


def table_area(depth: int, width: int, family: Family) -> float:
    """A table in whichever is smaller."""
    return min(lut_table_area(depth, width, family), block_ram_area(depth, width, family))
