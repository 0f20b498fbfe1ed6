"""Fused multiply-add."""

from tailrace.cores.graph.bits import shifted_out
from tailrace.cores.graph.word import add, join, select
from tailrace.cores.operators.fixed import absolute
from tailrace.cores.operators.rounding import round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled


def fma(a: Unpacked, b: Unpacked, c: Unpacked) -> Unpacked:
    """a × b + c, correctly rounded once. The exact product stays in place, and c is shifted past it."""
    (a_significand, a_exponent), (b_significand, b_exponent) = a.normalized(), b.normalized()
    addend, c_exponent = c.as_stored()
    product, exponent = a_significand * b_significand, a_exponent + b_exponent
    sign, is_zero, is_inf = a.sign ^ b.sign, a.is_zero | b.is_zero, a.is_inf | b.is_inf

    # So far below c, the product is under a quarter of c's last place, and cannot change the result.
    lead = addend.places + 4
    distance = exponent + lead - c_exponent
    dominates = ~c.is_zero & (is_zero | (distance < 0))
    distance = select(dominates, 0, distance).within(0, max(distance.greatest, 0))
    # When c reaches beyond the product's last place, at most one leading bit cancels.
    places = product.places + 1
    leftmost = Scaled(select(c.is_zero, 0, addend.word), addend.places - lead).units(places)
    aligned = join(leftmost >> distance, shifted_out(leftmost, distance), 1)

    subtracts = sign ^ c.sign
    total = add(product.units(places + 1), aligned ^ -subtracts, subtracts)
    magnitude = absolute(Scaled(total, places + 1))
    is_empty = is_zero & c.is_zero
    finite_sign = select(is_empty, sign & c.sign, total.any() & (sign ^ (total < 0)))
    return round_to(
        a.format,
        magnitude,
        select(dominates, c_exponent - lead, exponent),
        sign=select(is_inf, sign, select(c.is_inf, c.sign, finite_sign)),
        is_zero=is_empty,
        is_inf=is_inf | c.is_inf,
        is_nan=a.is_nan | b.is_nan | c.is_nan | is_inf & (is_zero | c.is_inf & subtracts),
    )
