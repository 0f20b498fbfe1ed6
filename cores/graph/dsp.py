"""One DSP slice, P = (D ± A) × B + C, as the netlist and the schedule describe it."""

from typing import NamedTuple

# The cascade brings a neighbour's P in place of C, whole or shifted right by a tile's height.
CASCADE_SHIFTS = (0, 17)
# The `detail` of a sum that mapping wants in the post-adder. Its first operand is the product.
POST_ADDER = "post-adder"
# The `detail` of a product that stands for a shifter.
SHIFTER = "shifter"


class Dsp(NamedTuple):
    """What a product's cell computes from its operands A, B, D and C. D and C may have no bits."""

    signed: bool  # the operands; always so with an adder
    product_width: int
    product_signed: bool
    factor_width: int  # of D ± A
    subtracts: bool
    cascade: int | None  # C is another DSP's whole result, shifted right by this
    shifts: bool  # it stands for a shifter


class Registers(NamedTuple):
    """How many a DSP has inside: on each input, then after the pre-adder, multiplier and post-adder."""

    a: int = 0
    b: int = 0
    d: int = 0
    c: int = 0
    ad: int = 0
    m: int = 0
    p: int = 0


MOST_REGISTERS = Registers(a=2, b=2, d=1, c=1, ad=1, m=1, p=1)
