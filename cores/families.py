"""FPGA architectures: the shape of their LUTs and multipliers, and their delays."""

from dataclasses import asdict, dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Delays:
    """Nanoseconds, each with the routing that leads to it."""

    register: float  # what a stage costs before any logic: clock to output, setup, and a margin for placement
    spare: float = 0  # a further margin outside loops, where it costs only registers
    lut: float
    fanout: float  # for each doubling of a net's loads
    carry_entry: float  # onto and off a carry chain
    carry_bit: float
    multiplier: float  # as far as the post-adder, where there is one
    far_multiplier: float = 0  # more for its wires, in a design that is spread over the chip
    pre_adder: float = 0
    post_adder: float = 0
    dsp_entry: float = 0  # the longer wire to a DSP, beyond the way to a register
    dsp_exit: float = 0
    block_ram: float  # clock to data, beyond a register's
    memory_entry: float  # to a memory's address or data, beyond the way to a register
    ultra_ram: float = 0  # clock to data, as for a block RAM
    ultra_ram_cascade: float = 0  # through each further UltraRAM of a deep memory


@dataclass(frozen=True, kw_only=True)
class Family:
    """What the parts of one architecture share."""

    name: str
    lut_inputs: int
    logic_in_adders: bool  # whether synthesis packs logic into the LUT of an adder's bit
    multiplier: tuple[int, int]  # signed operand widths, the longer first
    dsp_area: int  # LUTs that take the same share of the chip as one multiplier
    accumulator: int = 0  # bits of a DSP's post-adder; 0 where its adders and registers stay unused
    # Whether Yosys moves adders and registers of plain Verilog into a DSP. Version 0.69 also takes an adder
    # that wraps, or that follows a product which does, and so changes the result. It does not see through
    # `x & x`, which costs nothing, so that fences each multiplier off from the logic around it.
    packs_dsps: bool = False
    bram_area: int  # likewise for an 18 kb block RAM
    delays: Delays


# The delays of ECP5 and the 7 series are fitted to routed designs, and those of UltraScale+ follow from the
# latter by the ratio of the data sheets; docs/internals.md has the derivation. Stratix 10's are assumptions.
ULTRASCALE_PLUS = Family(
    name="xcup",
    lut_inputs=6,
    logic_in_adders=True,
    multiplier=(27, 18),
    dsp_area=173,
    accumulator=48,
    bram_area=274,
    delays=Delays(
        register=0.47,
        lut=0.31,
        fanout=0.022,
        carry_entry=0.66,
        carry_bit=0.007,
        multiplier=0.81,
        pre_adder=0.65,
        post_adder=0.83,
        dsp_entry=0.11,
        dsp_exit=0.27,
        block_ram=1.12,
        memory_entry=0.34,
        ultra_ram=1.8,
        ultra_ram_cascade=0.3,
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
        register=1.6,
        spare=0.9,
        lut=0.82,
        fanout=0.18,
        carry_entry=1.4,
        carry_bit=0.045,
        multiplier=1.7,
        pre_adder=1.36,
        post_adder=1.75,
        dsp_entry=1.1,
        dsp_exit=1.1,
        block_ram=2.6,
        memory_entry=0.6,
    ),
)
# Those are an Artix-7's of speed grade 1. A Kintex-7 of grade 2 has DSPs of 650 MHz, for the Artix-7's 464.
KINTEX_7 = replace(SERIES_7, delays=Delays(**{k: ns / 1.4 for k, ns in asdict(SERIES_7.delays).items()}))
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
        far_multiplier=2.4,
        block_ram=4.4,
        memory_entry=0.7,
    ),
)
