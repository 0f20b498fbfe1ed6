"""FPGAs as the compiler sees them: family, capacities, default clock, DRAM, and a card's shell."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from tailrace.cores.errors import InputError
from tailrace.cores.families import ECP5, KINTEX_7, SERIES_7, STRATIX_10, ULTRASCALE_PLUS
from tailrace.cores.families import Family as Family

PRIMITIVES = "+primitives"


@dataclass(frozen=True, kw_only=True)
class Memory:
    """The DRAM beside a part: `banks` DDR modules or HBM channels, each behind an AXI4 port of its own."""

    banks: int
    bank_bytes: int
    bytes_per_second: float  # the peak of one bank, reads and writes together
    word_bytes: int = 64  # of a port
    latency: int = 64  # cycles from a burst's address to its first word; an assumption


class Capacity(NamedTuple):
    """`brams` counts 18 kb blocks."""

    luts: int
    ffs: int
    dsps: int
    brams: int
    urams: int


@dataclass(frozen=True, kw_only=True)
class Card:
    """A part on a PCIe card, under a `platform` of AMD's Vitis."""

    platform: str
    memory_tag: str  # the linker's name for the banks
    dies: tuple[Capacity, ...]  # what the platform's shell leaves free in each super logic region


@dataclass(frozen=True, kw_only=True)
class Part:
    """One FPGA. `brams` counts 18 kb blocks; `mhz` is the clock assumed when none is asked for."""

    name: str
    family: Family
    luts: int
    ffs: int
    dsps: int
    brams: int
    urams: int = 0
    mhz: float
    memory: Memory
    dies: int = 1
    card: Card | None = None
    primitives: bool = False  # whether the Verilog names the vendor's DSP, for synthesis

    @property
    def spelling(self) -> str:
        """What `parse_part` takes for it."""
        return self.name + PRIMITIVES * self.primitives

    @property
    def free(self) -> Capacity:
        """What a design may use: the whole chip, or what a card's shell leaves of it."""
        if self.card:
            return Capacity(*map(sum, zip(*self.card.dies, strict=True)))
        return Capacity(self.luts, self.ffs, self.dsps, self.brams, self.urams)


_MIB, _GIB = 1 << 20, 1 << 30


def _ddr4(bank_bytes: int) -> Memory:
    """Four 64-bit modules of DDR4-2400."""
    return Memory(banks=4, bank_bytes=bank_bytes, bytes_per_second=19.2e9)


def _hbm(bank_bytes: int) -> Memory:
    """Two stacks of HBM2, as 32 pseudo channels."""
    return Memory(banks=32, bank_bytes=bank_bytes, bytes_per_second=14.4e9)


def _ddr3(bank_bytes: int) -> Memory:
    """One 16-bit chip of DDR3-800, as on a development board."""
    return Memory(banks=1, bank_bytes=bank_bytes, bytes_per_second=1.6e9, word_bytes=16, latency=24)


_VU9P = Part(
    name="xcvu9p",
    family=ULTRASCALE_PLUS,
    luts=1_182_240,
    ffs=2_364_480,
    dsps=6_840,
    brams=4_320,
    urams=960,
    mhz=300,
    memory=_ddr4(4 * _GIB),
    dies=3,
)
_VU47P = replace(
    _VU9P, name="xcvu47p", luts=1_303_680, ffs=2_607_360, dsps=9_024, brams=4_032, memory=_hbm(512 * _MIB)
)

# The U200's dies are from platforminfo's report in AMD's "Vitis Reference Guide". The others are estimates.
_U200 = Card(
    platform="xilinx_u200_gen3x16_xdma_2_202110_1",
    memory_tag="DDR",
    dies=(
        Capacity(388_160, 776_320, 2_280, 1_440, 320),
        Capacity(205_440, 410_880, 1_320, 840, 160),
        Capacity(385_440, 770_880, 2_280, 1_440, 320),
    ),
)
_U250 = Card(
    platform="xilinx_u250_gen3x16_xdma_4_1_202210_1",
    memory_tag="DDR",
    dies=(
        Capacity(400_000, 800_000, 2_900, 1_300, 300),
        Capacity(200_000, 400_000, 1_500, 750, 128),
        Capacity(400_000, 800_000, 2_900, 1_300, 300),
        Capacity(400_000, 800_000, 2_900, 1_300, 300),
    ),
)
_U280 = Card(
    platform="xilinx_u280_gen3x16_xdma_1_202211_1",
    memory_tag="HBM",
    dies=(
        Capacity(380_000, 760_000, 2_650, 1_200, 320),
        Capacity(360_000, 720_000, 2_750, 1_150, 320),
        Capacity(380_000, 760_000, 2_850, 1_200, 320),
    ),
)

PARTS = {
    part.name: part
    for part in (
        _VU9P,
        replace(_VU9P, name="xcu200", memory=_ddr4(16 * _GIB), card=_U200),
        Part(
            name="xcu250",
            family=ULTRASCALE_PLUS,
            luts=1_728_000,
            ffs=3_456_000,
            dsps=12_288,
            brams=5_376,
            urams=1_280,
            mhz=300,
            memory=_ddr4(16 * _GIB),
            dies=4,
            card=_U250,
        ),
        replace(_VU47P, name="xcu280", memory=_hbm(256 * _MIB), card=_U280),
        replace(_VU47P, name="xcu55c", card=replace(_U280, platform="xilinx_u55c_gen3x16_xdma_3_202210_1")),
        replace(_VU47P, name="aws-f2", card=replace(_U280, platform="xilinx_aws-vu47p-f2_202420_2")),
        Part(
            name="xc7a100t",
            family=SERIES_7,
            luts=63_400,
            ffs=126_800,
            dsps=240,
            brams=270,
            mhz=100,
            memory=_ddr3(256 * _MIB),
        ),
        Part(
            name="xc7a200t",
            family=SERIES_7,
            luts=134_600,
            ffs=269_200,
            dsps=740,
            brams=730,
            mhz=100,
            memory=_ddr3(512 * _MIB),
        ),
        Part(
            name="xc7k325t",
            family=KINTEX_7,
            luts=203_800,
            ffs=407_600,
            dsps=840,
            brams=890,
            mhz=200,
            memory=Memory(banks=1, bank_bytes=_GIB, bytes_per_second=12.8e9),
        ),
        Part(
            name="stratix10",
            family=STRATIX_10,
            luts=1_866_240,
            ffs=3_732_480,
            dsps=5_760,
            brams=11_721,
            mhz=300,
            memory=_ddr4(4 * _GIB),
        ),
        Part(
            name="ecp5-85k",
            family=ECP5,
            luts=83_640,
            ffs=83_640,
            dsps=156,
            brams=208,
            mhz=100,
            memory=_ddr3(512 * _MIB),
        ),
        Part(
            name="ecp5-45k",
            family=ECP5,
            luts=43_848,
            ffs=43_848,
            dsps=72,
            brams=108,
            mhz=100,
            memory=_ddr3(512 * _MIB),
        ),
    )
}
DEFAULT_PART = PARTS["xcvu9p"]
_CARD_NAMES = {"u200": "xcu200", "u250": "xcu250", "u280": "xcu280", "u55c": "xcu55c", "f2": "aws-f2"}


def parse_part(part: Part | str) -> Part:
    """The part of that name, in any letter case. A card also goes by its own name, such as U250.

    With "+primitives" after the name, the Verilog instantiates AMD's DSP48E2 for synthesis.
    """
    if isinstance(part, Part):
        return part
    name = str(part).strip().lower()
    if name.endswith(PRIMITIVES):
        plain = parse_part(name.removesuffix(PRIMITIVES))
        if plain.family is not ULTRASCALE_PLUS:
            raise InputError(f"tailrace writes primitives only for UltraScale+; ask for plain {plain.name}")
        return replace(plain, primitives=True)
    try:
        return PARTS[_CARD_NAMES.get(name, name)]
    except KeyError:
        raise InputError(f"unknown part {part!r}; choose from {', '.join(PARTS)}") from None
