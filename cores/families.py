"""FPGA architectures: the shape of their LUTs and multipliers, and their delays."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Delays:
    """Nanoseconds, each with the routing that leads to it."""

    register: float  # what a stage costs before any logic: clock to output, setup, and a margin for placement
    lut: float
    fanout: float  # for each doubling of a net's loads
    carry_entry: float  # onto and off a carry chain
    carry_bit: float
    multiplier: float  # as far as the post-adder, where there is one
    pre_adder: float = 0
    post_adder: float = 0
    dsp_entry: float = 0  # the longer wire to a DSP, beyond the way to a register
    dsp_exit: float = 0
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
    accumulator: int = 0  # bits of a DSP's post-adder; 0 where its adders and registers stay unused
    packs_dsps: bool = False  # whether Yosys moves adders and registers of plain Verilog into a DSP
    bram_area: int  # likewise for an 18 kb block RAM
    delays: Delays


# Only the ECP5 delays are fitted to routed designs. The others are assumptions.
ULTRASCALE_PLUS = Family(
    name="xcup",
    lut_inputs=6,
    logic_in_adders=True,
    multiplier=(27, 18),
    dsp_area=173,
    accumulator=48,
    bram_area=274,
    delays=Delays(
        register=0.35,
        lut=0.3,
        fanout=0.04,
        carry_entry=0.5,
        carry_bit=0.006,
        multiplier=0.8,
        pre_adder=0.65,
        post_adder=0.85,
        dsp_entry=0.3,
        dsp_exit=0.3,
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
    accumulator=48,
    packs_dsps=True,
    bram_area=229,
    delays=Delays(
        register=0.7,
        lut=0.55,
        fanout=0.07,
        carry_entry=0.95,
        carry_bit=0.022,
        multiplier=1.7,
        pre_adder=1.36,
        post_adder=1.75,
        dsp_entry=0.8,
        dsp_exit=0.8,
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
