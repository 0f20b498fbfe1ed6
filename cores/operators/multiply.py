"""Multiplication."""

from tailrace.cores.formats import Float
from tailrace.cores.operators.rounding import round_to
from tailrace.cores.operators.unpacked import Unpacked


def multiply(a: Unpacked, b: Unpacked, out: Float | None = None) -> Unpacked:
    """Correctly rounded a × b. Zero times infinity is NaN."""
    (a_significand, a_exponent), (b_significand, b_exponent) = a.normalized(), b.normalized()
    return round_to(
        out or a.format,
        a_significand * b_significand,
        a_exponent + b_exponent,
        sign=a.sign ^ b.sign,
        is_zero=a.is_zero | b.is_zero,
        is_inf=a.is_inf | b.is_inf,
        is_nan=a.is_nan | b.is_nan | (a.is_zero & b.is_inf) | (a.is_inf & b.is_zero),
    )
