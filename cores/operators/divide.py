"""Division and square root, a bit at a time and without restoring: one adder for each bit.

Neither a quotient nor a root of p-bit numbers lies midway between two p-bit numbers. The remainder
therefore matters only for subnormal results, which have fewer bits.
"""

from tailrace.cores.graph.word import Word, add, join, select
from tailrace.cores.operators.rounding import round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled


def divide(a: Unpacked, b: Unpacked) -> Unpacked:
    """Correctly rounded a / b. 0/0 and ∞/∞ are NaN."""
    (dividend, a_exponent), (divisor, b_exponent) = a.normalized(), b.normalized()
    places = a.format.precision + 1  # the quotient exceeds 1/2, so this includes a rounding bit
    if divisor.word.constant is None:
        quotient, is_inexact = _long_division(dividend.word, divisor.word, places)
    else:
        quotient, is_inexact = _constant_division(dividend.word, divisor.word.constant, places)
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
    radicand = significand.units(2 * places) << exponent[0]  # in [1, 4)
    root, remainder, fits = x.graph.word(0), x.graph.word(0), x.graph.word(1)
    for position in reversed(range(0, 2 * places + 2, 2)):
        # Subtract 4 root + 1 after a step that fitted, and add 4 root + 3 after one that did not.
        remainder = add(join(remainder, radicand[position : position + 2], 2), join(root ^ -fits, 3, 2))
        remainder = remainder.wrap(root.width + 3)
        fits = remainder >= 0 if root.width else fits
        root = join(root, fits, 1)
    is_inexact = (remainder + select(fits, 0, join(root, 1, 1))).any()
    return round_to(
        x.format,
        Scaled(join(root, is_inexact | (not x.format.subnormals), 1), places + 1),
        exponent >> 1,
        sign=x.sign,
        is_zero=x.is_zero,
        is_inf=x.is_inf,
        is_nan=x.is_nan | x.is_negative,
    )


def _long_division(dividend: Word, divisor: Word, places: int) -> tuple[Word, Word]:
    """⌊dividend × 2^places / divisor⌋, which is below 2^(places + 1), and whether that is inexact."""
    remainder = dividend - divisor
    quotient = fits = remainder >= 0
    for _ in range(places):
        remainder = add(remainder << 1, divisor ^ -fits, fits).wrap(divisor.width + 1)
        fits = remainder >= 0
        quotient = join(quotient, fits, 1)
    return quotient, (remainder + select(fits, 0, divisor)).any()


def _constant_division(dividend: Word, divisor: int, places: int) -> tuple[Word, Word]:
    """The same by a reciprocal, rounded up so finely that its error stays below a remainder of one."""
    extra = dividend.width + divisor.bit_length() + 1
    product = dividend * -(-(1 << places + extra) // divisor)
    return product >> extra, product[dividend.width : extra].any()
