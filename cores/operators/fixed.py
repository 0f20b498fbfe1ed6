"""Fixed-point operators. Each is exact, or keeps a sticky bit, until `fit` rounds it to a format.

A quotient that would be infinite saturates, and a result that would be NaN is zero.
"""

import math
from collections.abc import Callable
from fractions import Fraction

from tailrace.cores.formats import Fixed, Rounding
from tailrace.cores.graph.word import Graph, Op, Word, add, join, select
from tailrace.cores.operators import integer
from tailrace.cores.operators.recurrences import constant_division, long_division, square_root
from tailrace.cores.scaled import Scaled

_ROUND: dict[Rounding, Callable[[Fraction], int]] = {
    "nearest": round,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
}


def unpack(bits: Word, format: Fixed) -> Scaled:
    """Read a bit pattern."""
    return Scaled(bits.within(*format.limits), format.fraction_bits)


def constant_units(value: float | Fraction, format: Fixed) -> int:
    """The value in units of the format's last place: rounded, but with all the integer bits it needs."""
    return _ROUND[format.rounding](Fraction(value) * (1 << format.fraction_bits))


def constant(graph: Graph, value: float, format: Fixed) -> Scaled:
    """The value, rounded to the format's last place."""
    return Scaled(graph.word(constant_units(value, format)), format.fraction_bits)


def trimmed(x: Scaled) -> Scaled:
    """The same value without low bits that are always zero, so that no adder or multiplier sees them."""
    word = x.word
    if word.constant:
        zeros = (word.constant & -word.constant).bit_length() - 1
        return Scaled(word >> zeros, x.places - zeros)
    if word.op is Op.JOIN and word.operands[1].constant == 0:
        return trimmed(Scaled(word.operands[0], x.places - word.detail))
    return x


def fit(x: Scaled, format: Fixed) -> Scaled:
    """Round x to the format's last place, and then saturate or wrap it."""
    word = trimmed(rounded(x, format.rounding, format.fraction_bits)).units(format.fraction_bits)
    least, greatest = format.limits
    if format.overflow == "wrap":
        return Scaled(word.within(least, greatest), format.fraction_bits)
    high = word >> greatest.bit_length()
    inside = select(high > 0, greatest, word.within(least, greatest))
    saturated = select(high < -format.signed, least, inside)
    bounds = (min(max(end, least), greatest) for end in (word.least, word.greatest))
    return Scaled(saturated.within(*bounds), format.fraction_bits)


def saturate_if(condition: Word, sign: Word, otherwise: Scaled, format: Fixed) -> Scaled:
    """The format's limit of that sign where the condition holds."""
    return Scaled(select(condition, select(sign, *format.limits), otherwise.word), format.fraction_bits)


def rounded(x: Scaled, rounding: Rounding, places: int = 0) -> Scaled:
    """x with at most that many places. "nearest" sends ties to even."""
    dropped = x.places - places
    if dropped <= 0 or rounding == "floor":
        return x.truncate(places)
    if rounding == "nearest":
        goes_up = x.word[dropped - 1] & (x.word[dropped] | x.word[: dropped - 1].any())
    else:
        goes_up = x.word[:dropped].any() & (x.word < 0 if rounding == "trunc" else 1)
    least, greatest = (
        _ROUND[rounding](Fraction(end, 1 << dropped)) for end in (x.word.least, x.word.greatest)
    )
    return Scaled(add(x.units(places), 0, goes_up).within(least, greatest), places)


def negated_if(condition: Word, x: Scaled) -> Scaled:
    """-x where the condition holds, and x elsewhere."""
    greatest = max(-x.word.least, x.word.greatest)
    return Scaled(add(x.word ^ -condition, 0, condition).within(-greatest, greatest), x.places)


def negative(x: Scaled) -> Scaled:
    """-x."""
    return Scaled(-x.word, x.places)


def absolute(x: Scaled) -> Scaled:
    """|x|."""
    least, greatest = x.word.least, x.word.greatest
    word = negated_if(x.word < 0, x).word
    return Scaled(word.within(max(least, -greatest, 0), max(-least, greatest)), x.places)


def copysign(x: Scaled, y: Scaled) -> Scaled:
    """|x| with the sign of y. Zero counts as positive."""
    return negated_if(y.word < 0, absolute(x))


def less(a: Scaled, b: Scaled) -> Word:
    """a < b."""
    places = max(a.places, b.places)
    return a.units(places) < b.units(places)


def equal(a: Scaled, b: Scaled) -> Word:
    """a == b."""
    places = max(a.places, b.places)
    return a.units(places).equals(b.units(places))


def divide(a: Scaled, b: Scaled, format: Fixed) -> Scaled:
    """Correctly rounded a / b."""
    places = format.fraction_bits + 1
    shift = max(places + b.places - a.places, 0)
    dividend, divisor = absolute(a).word << shift, absolute(b).word
    places = a.places + shift - b.places
    greatest = dividend.greatest // max(divisor.least, 1)
    is_huge = ~divisor.any()
    if divisor.constant:
        factor = trimmed(Scaled(dividend, 0))
        quotient, is_inexact = constant_division(factor.word, divisor.constant, -factor.places)
    else:
        if format.overflow == "saturate" and greatest >> (bits := places + format.integer_bits):
            greatest, is_huge = (1 << bits) - 1, dividend >> bits >= divisor
        quotient, is_inexact = long_division(dividend, divisor, greatest.bit_length())
    sign = (a.word < 0) ^ (b.word < 0)
    magnitude = join(quotient.within(0, greatest), is_inexact, 1)
    is_zero = ~dividend.any() & ~divisor.any()
    result = fit(negated_if(sign, Scaled(select(is_zero, 0, magnitude), places + 1)), format)
    return saturate_if(is_huge & ~is_zero, sign, result, format)


def floor_divide(a: Scaled, b: Scaled, format: Fixed, *, is_whole: bool) -> Scaled:
    """a // b. Division by zero gives 0 for whole numbers, as it does for NumPy's integers."""
    places = max(a.places, b.places)
    result = fit(Scaled(integer.floor_divide(a.units(places), b.units(places)), 0), format)
    return result if is_whole else saturate_if(a.word.any() & ~b.word.any(), a.word < 0, result, format)


def aligned(operation: Callable[[Word, Word], Word], a: Scaled, b: Scaled) -> Scaled:
    """An operation on whole numbers that does not depend on their unit, such as a remainder."""
    places = max(a.places, b.places)
    return Scaled(operation(a.units(places), b.units(places)), places)


def sqrt(x: Scaled, format: Fixed) -> Scaled:
    """Correctly rounded √x."""
    places = max(format.fraction_bits + 1, math.ceil(x.places / 2))
    positive = select(x.word < 0, 0, x.word).within(0, max(x.word.greatest, 0))
    radicand = Scaled(positive, x.places).units(2 * places)
    root, is_inexact = square_root(radicand)
    return fit(Scaled(join(root.within(0, math.isqrt(radicand.greatest)), is_inexact, 1), places + 1), format)
