"""The delay model: how long each kind of cell takes on a part, and how much fits in a cycle."""

import math
from dataclasses import dataclass
from numbers import Real

from tailrace.cores.errors import InputError
from tailrace.cores.graph.cost import block_ram_area, lut_table_area
from tailrace.cores.graph.word import Table
from tailrace.cores.parts import Family, Part

# An adder is cut into pieces no shorter than this, which sets the fastest clock that can be asked for.
SHORTEST_CARRY_CHAIN = 8
# The default price of a DSP is its share of the chip. Where it holds adders and registers too, it is this
# many LUTs, which puts a product of 10 bits by 10 into one, as vendors' tools do.
PACKED_DSP_PRICE = 64
# A cascade of DSPs spans at most this many stages, and is no longer than the shortest column of them.
CASCADE_STAGES, LONGEST_CASCADE = 3, 20
# The values of `Timing.dsp_shifters` that save LUTs.
DSP_SHIFTERS = (1, 2)
# In cycles. It lets an operand wait for two adders.
LONGEST_FLIP_FLOP_DELAY = 15


@dataclass(frozen=True)
class Timing:
    """A part at a clock. Delays are in nanoseconds, and add up along a path.

    `dsp_price` is how many LUTs a DSP must save for mapping to use it: 0 takes one wherever it saves any,
    and infinity takes none. None is a default. It changes no bit of a result. Nor does `is_spread`,
    which says that the design covers much of the chip, so that its multipliers lie far from their logic.

    Nor does `dsp_shifters`, which is for a design that is short of LUTs. With 1, a floating-point adder
    aligns in a DSP, and with 2 it normalises in another. With either, short delays are flip-flops. Nor does
    `ram_price`, the LUTs that a table's block RAM must save, by default its share of the chip. Nor does
    `is_tight`, for a design whose speed recurrences set, so that no stage has `spare` time.
    """

    part: Part
    mhz: float
    dsp_price: float | None = None
    is_spread: bool = False
    dsp_shifters: int = 0
    ram_price: float | None = None
    is_tight: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.mhz, Real) or not 0 < self.mhz < math.inf:
            raise InputError(f"the clock must be a positive number of MHz, not {self.mhz!r}")
        slowest_cell = max(self.adder(SHORTEST_CARRY_CHAIN), self.logic(6, loads=256))
        if slowest_cell > self.budget:
            fastest = math.floor(1000 / (self.family.delays.register + slowest_cell))
            raise InputError(
                f"{self.part.name} cannot run at {self.mhz:g} MHz, even with a register after every step; "
                f"ask for {fastest} MHz or less"
            )

    @property
    def family(self) -> Family:
        """The part's family."""
        return self.part.family

    @property
    def budget(self) -> float:
        """The time that one stage has for logic."""
        return 1000 / self.mhz - self.family.delays.register

    @property
    def spare(self) -> float:
        """The part of that which a stage outside loops leaves unused, if it can."""
        return 0 if self.is_tight else self.family.delays.spare

    @property
    def longest_carry_chain(self) -> int:
        """The widest adder that fits in a stage."""
        delays = self.family.delays
        return int((self.budget - delays.carry_entry) / delays.carry_bit)

    @property
    def multiplier(self) -> float:
        """Through one, with its wires."""
        return self.family.delays.multiplier + self.is_spread * self.family.delays.far_multiplier

    @property
    def price(self) -> float:
        """What mapping takes a DSP to be worth, in LUTs. At a clock too fast for one, it is infinite."""
        if self.family.delays.multiplier > self.budget:
            return math.inf
        if self.dsp_price is not None:
            return self.dsp_price
        return PACKED_DSP_PRICE if self.packs_dsps else self.family.dsp_area

    @property
    def has_dsps(self) -> bool:
        """Whether mapping may use any."""
        return self.price < math.inf

    @property
    def aligns_in_dsps(self) -> bool:
        """Whether an adder's alignment is a multiplication, where it fits a DSP."""
        return self.has_dsps and self.dsp_shifters >= 1

    @property
    def normalizes_in_dsps(self) -> bool:
        """Likewise for normalisation, which saves fewer LUTs."""
        return self.has_dsps and self.dsp_shifters >= 2

    def keeps_in_flip_flops(self, cycles: int) -> bool:
        """Whether a delay is to stay out of the shift-register LUTs that synthesis would give it."""
        return self.aligns_in_dsps and cycles <= LONGEST_FLIP_FLOP_DELAY

    @property
    def packs_dsps(self) -> bool:
        """Whether Yosys leaves a DSP's adders and registers inside it, so that they take no fabric."""
        return self.family.packs_dsps or self.part.primitives

    @property
    def longest_cascade(self) -> int:
        """The most DSPs in a row. Their operands come staggered, which their own registers should cover."""
        delay = self.family.delays.post_adder
        return min(CASCADE_STAGES * max(int(self.budget / delay), 1), LONGEST_CASCADE) if delay else 1

    def logic(self, inputs: int, loads: int = 1) -> float:
        """A function of a few inputs, one of which drives `loads` such functions.

        A gate takes the share of a LUT that its inputs do, since synthesis packs gates together.
        """
        return self.family.delays.lut * (inputs - 1) / (self.family.lut_inputs - 1) + self.broadcast(loads)

    def broadcast(self, loads: int) -> float:
        """What a net loses by driving many loads."""
        return self.family.delays.fanout * math.log2(max(loads, 1))

    def reduction(self, inputs: int) -> float:
        """A tree of LUTs."""
        return self.family.delays.lut * math.log(max(inputs, 1), self.family.lut_inputs)

    def adder(self, width: int) -> float:
        """A carry chain."""
        return self.family.delays.carry_entry + self.family.delays.carry_bit * width

    def lut_table(self, index_width: int, width: int) -> float:
        """A table in LUTs. Each index bit beyond a LUT's adds a multiplexer."""
        beyond = max(0, index_width - self.family.lut_inputs)
        return self.logic(index_width - beyond, loads=width << beyond) + beyond * self.logic(2)

    def is_memory(self, table: Table) -> bool:
        """Whether the table is read in a clocked memory, not through logic."""
        size = len(table.entries), table.width, self.family
        discount = 1 if self.ram_price is None else self.ram_price / self.family.bram_area
        is_smaller = discount * block_ram_area(*size) < lut_table_area(*size)
        return table.name is not None or (is_smaller and self.family.delays.block_ram <= self.budget)
