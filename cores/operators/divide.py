"""Division and square root.

Neither a quotient nor a root of p-bit numbers lies midway between two p-bit numbers. The remainder
therefore matters only for subnormal results, which have fewer bits.
"""

from tailrace.cores.graph.word import join
from tailrace.cores.operators.recurrences import constant_division, long_division, square_root
from tailrace.cores.operators.rounding import round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled


def divide(a: Unpacked, b: Unpacked) -> Unpacked:
    """Correctly rounded a / b. 0/0 and ∞/∞ are NaN."""
    (dividend, a_exponent), (divisor, b_exponent) = a.normalized(), b.normalized()
    places = a.format.precision + 1  # the quotient exceeds 1/2, so this includes a rounding bit
    if divisor.word.constant is None:
        quotient, is_inexact = long_division(dividend.word << places, divisor.word, places + 1)
    else:
        quotient, is_inexact = constant_division(dividend.word, divisor.word.constant, places)
    least, greatest = (
        (top << places) // bottom
        for top, bottom in (
            (dividend.word.least, divisor.word.greatest),
            (dividend.word.greatest, divisor.word.least),
        )
    )
    return round_to(
        a.format,
        Scaled(join(quotient.within(least, greatest), is_inexact | (not a.format.subnormals), 1), places + 1),
        a_exponent - b_exponent,
        sign=a.sign ^ b.sign,
        is_zero=a.is_zero | b.is_inf,
        is_inf=a.is_inf | b.is_zero,
        is_nan=a.is_nan | b.is_nan | (a.is_zero & b.is_zero) | (a.is_inf & b.is_inf),
    )


def sqrt(x: Unpacked) -> Unpacked:
    """Correctly rounded √x. The root of -0 is -0, and of any negative number NaN."""
    significand, exponent = x.normalized()
    places = x.format.precision
    root, is_inexact = square_root(significand.units(2 * places) << exponent[0])  # of a number in [1, 4)
    return round_to(
        x.format,
        Scaled(join(root, is_inexact | (not x.format.subnormals), 1), places + 1),
        exponent >> 1,
        sign=x.sign,
        is_zero=x.is_zero,
        is_inf=x.is_inf,
        is_nan=x.is_nan | x.is_negative,
    )
