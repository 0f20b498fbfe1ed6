"""FPGAs as the compiler sees them: family, capacities, default clock and DRAM."""

from dataclasses import dataclass

from tailrace.cores.errors import InputError
from tailrace.cores.families import ECP5, SERIES_7, STRATIX_10, ULTRASCALE_PLUS
from tailrace.cores.families import Family as Family


@dataclass(frozen=True, kw_only=True)
class Memory:
    """The DRAM beside a part: `banks` DDR modules or HBM channels, each behind an AXI4 port of its own."""

    banks: int
    bank_bytes: int
    bytes_per_second: float  # the peak of one bank, reads and writes together
    word_bytes: int = 64  # of a port
    latency: int = 64  # cycles from a burst's address to its first word; an assumption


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


PARTS = {
    part.name: part
    for part in (
        Part(
            name="xcvu9p",
            family=ULTRASCALE_PLUS,
            luts=1_182_240,
            ffs=2_364_480,
            dsps=6_840,
            brams=4_320,
            urams=960,
            mhz=300,
            memory=_ddr4(4 * _GIB),
        ),
        Part(
            name="xcu280",
            family=ULTRASCALE_PLUS,
            luts=1_303_680,
            ffs=2_607_360,
            dsps=9_024,
            brams=4_032,
            urams=960,
            mhz=300,
            memory=_hbm(256 * _MIB),
        ),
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
            family=SERIES_7,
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


def parse_part(part: Part | str) -> Part:
    """The part of that name, in any letter case."""
    if isinstance(part, Part):
        return part
    try:
        return PARTS[str(part).strip().lower()]
    except KeyError:
        raise InputError(f"unknown part {part!r}; choose from {', '.join(PARTS)}") from None
