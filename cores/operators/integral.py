"""Rounding to whole numbers: floor, ceil, trunc and rint."""

from tailrace.cores.formats import Rounding
from tailrace.cores.graph.bits import lookup
from tailrace.cores.graph.word import add, clamp, select
from tailrace.cores.operators.rounding import carry_over, round_to
from tailrace.cores.operators.unpacked import Unpacked


def round_to_integer(x: Unpacked, rounding: Rounding) -> Unpacked:
    """The whole number that this rounding gives, with the sign of x. "nearest" sends ties to even."""
    significand, exponent = x.normalized()
    bits, places = significand.word, significand.places
    is_small = exponent < 0  # the result is 0 or 1, and the whole fraction goes
    below_point = lookup(clamp(exponent, 0, places), [(1 << places - k) - 1 for k in range(places + 1)])
    if rounding == "nearest":
        is_odd = (bits & below_point << 1 & (below_point ^ -1)).any()
        raised = add(bits, below_point >> 1, is_odd)
        reaches_one = exponent.equals(-1) & bits[:places].any()
    else:
        reaches_one = {"floor": x.sign, "ceil": ~x.sign, "trunc": x.graph.word(0)}[rounding]
        raised = bits + (below_point & -reaches_one)
    magnitude, carry = carry_over(raised & (below_point ^ -1), places)
    return round_to(
        x.format,
        magnitude,
        select(is_small, 0, exponent + carry).within(0, x.format.bias + 1),
        sign=x.sign,
        is_zero=x.is_zero | is_small & ~reaches_one,
        is_inf=x.is_inf,
        is_nan=x.is_nan,
    )
