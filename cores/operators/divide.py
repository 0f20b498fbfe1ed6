"""Division and square root.

Neither a quotient nor a root of p-bit numbers lies midway between two p-bit numbers. The remainder
therefore matters only for subnormal results, which have fewer bits.
"""

from tailrace.cores.graph.word import Word, add, join
from tailrace.cores.operators import radix_four
from tailrace.cores.operators.recurrences import constant_division
from tailrace.cores.operators.rounding import round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled, either


def divide(a: Unpacked, b: Unpacked) -> Unpacked:
    """Correctly rounded a / b. 0/0 and ∞/∞ are NaN."""
    (dividend, a_exponent), (divisor, b_exponent) = a.normalized(), b.normalized()
    # Doubling the smaller dividend puts the quotient in [1, 2), where its last place here is a rounding bit.
    is_smaller, places = dividend.word < divisor.word, a.format.precision
    if divisor.word.constant is None:
        doubled = either(is_smaller, dividend.scale(1), dividend)
        quotient, is_inexact = radix_four.quotient(doubled, divisor, places)
        exponent = add(a_exponent + a.format.bias, (b_exponent + a.format.bias) ^ -1, ~is_smaller)
    else:
        word, is_inexact = constant_division(dividend.word, divisor.word.constant, places + 1)
        ends = (
            (end << places + 1) // divisor.word.constant
            for end in (dividend.word.least, dividend.word.greatest)
        )
        quotient, exponent = Scaled(word.within(*ends), places + 1), a_exponent - b_exponent
    return round_to(
        a.format,
        _with_sticky(quotient, is_inexact, a.format.subnormals),
        exponent,
        sign=a.sign ^ b.sign,
        is_zero=a.is_zero | b.is_inf,
        is_inf=a.is_inf | b.is_zero,
        is_nan=a.is_nan | b.is_nan | (a.is_zero & b.is_zero) | (a.is_inf & b.is_inf),
    )


def sqrt(x: Unpacked) -> Unpacked:
    """Correctly rounded √x. The root of -0 is -0, and of any negative number NaN."""
    significand, exponent = x.normalized()
    root, is_inexact = radix_four.root(significand, exponent[0], x.format.precision)
    return round_to(
        x.format,
        _with_sticky(root, is_inexact, 1 - x.format.bias > exponent.least >> 1),
        exponent >> 1,
        sign=x.sign,
        is_zero=x.is_zero,
        is_inf=x.is_inf,
        is_nan=x.is_nan | x.is_negative,
    )


def _with_sticky(x: Scaled, is_inexact: Word, may_tie: bool) -> Scaled:
    return Scaled(join(x.word, is_inexact | (not may_tie), 1), x.places + 1)
