"""Multiplication."""

from tailrace.cores.formats import Float
from tailrace.cores.graph.word import Word
from tailrace.cores.operators.rounding import round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled


def multiply(a: Unpacked, b: Unpacked, out: Float | None = None) -> Unpacked:
    """Correctly rounded a × b. Zero times infinity is NaN."""
    out = out or a.format
    # Where results can be subnormal, the shifter that they need normalises for the operands too.
    is_shared = out.subnormals and out.bias <= min(a.format.bias, b.format.bias)
    (a_significand, a_exponent), (b_significand, b_exponent) = _factor(a, is_shared), _factor(b, is_shared)
    product = a_significand * b_significand
    # A subnormal factor's zeros are shifted away only as far as the other factor's exponent allows.
    pairs = (a_significand, b_exponent), (b_significand, a_exponent)
    zeros = max(min(x.places + 1 - max(x.word.least, 1).bit_length(), other.greatest) for x, other in pairs)
    return round_to(
        out,
        product,
        a_exponent + b_exponent,
        sign=a.sign ^ b.sign,
        is_zero=a.is_zero | b.is_zero,
        is_inf=a.is_inf | b.is_inf,
        is_nan=a.is_nan | b.is_nan | (a.is_zero & b.is_inf) | (a.is_inf & b.is_zero),
        most_zeros=max(product.word.width - 1 - product.places, 0) + max(zeros, 0),
    )


def _factor(x: Unpacked, may_be_subnormal: bool) -> tuple[Scaled, Word]:
    return x.as_stored() if may_be_subnormal and x.fraction.constant is None else x.normalized()
