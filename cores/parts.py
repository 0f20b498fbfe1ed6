"""FPGAs as the compiler sees them: capacities, multiplier shape, delays, default clock and DRAM."""

from dataclasses import dataclass

from tailrace.cores.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Delays:
    """Nanoseconds, each with the routing that leads to it."""

    register: float  # what a stage costs before any logic: clock to output, setup, and a margin for placement
    lut: float
    fanout: float  # for each doubling of a net's loads
    carry_entry: float  # onto and off a carry chain
    carry_bit: float
    multiplier: float
    block_ram: float  # clock to data, beyond a register's
    memory_entry: float  # to a memory's address or data, beyond the way to a register


@dataclass(frozen=True, kw_only=True)
class Family:
    """What the parts of one architecture share."""

    name: str
    lut_inputs: int
    logic_in_adders: bool  # whether synthesis packs logic into the LUT of an adder's bit
    multiplier: tuple[int, int]  # signed operand widths, the longer first
    dsp_area: int  # LUTs that take the same share of the chip as one multiplier
    bram_area: int  # likewise for an 18 kb block RAM
    delays: Delays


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


# Only the ECP5 delays are fitted to routed designs. The others are assumptions.
ULTRASCALE_PLUS = Family(
    name="xcup",
    lut_inputs=6,
    logic_in_adders=True,
    multiplier=(27, 18),
    dsp_area=173,
    bram_area=274,
    delays=Delays(
        register=0.35,
        lut=0.3,
        fanout=0.04,
        carry_entry=0.5,
        carry_bit=0.006,
        multiplier=2.1,
        block_ram=1.2,
        memory_entry=0.2,
    ),
)
SERIES_7 = Family(
    name="xc7",
    lut_inputs=6,
    logic_in_adders=True,
    multiplier=(25, 18),
    dsp_area=243,
    bram_area=229,
    delays=Delays(
        register=0.7,
        lut=0.55,
        fanout=0.07,
        carry_entry=0.95,
        carry_bit=0.022,
        multiplier=3.2,
        block_ram=2.0,
        memory_entry=0.4,
    ),
)
STRATIX_10 = Family(
    name="stratix10",
    lut_inputs=6,
    logic_in_adders=True,
    multiplier=(27, 27),
    dsp_area=324,
    bram_area=159,
    delays=Delays(
        register=0.4,
        lut=0.35,
        fanout=0.04,
        carry_entry=0.6,
        carry_bit=0.012,
        multiplier=2.2,
        block_ram=1.2,
        memory_entry=0.2,
    ),
)
ECP5 = Family(
    name="ecp5",
    lut_inputs=4,
    logic_in_adders=False,
    multiplier=(18, 18),
    dsp_area=536,
    bram_area=402,
    delays=Delays(
        register=1.6,
        lut=0.85,
        fanout=0.16,
        carry_entry=1.4,
        carry_bit=0.03,
        multiplier=4.6,
        block_ram=4.4,
        memory_entry=0.7,
    ),
)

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
