"""Operators on whole numbers, with the results that NumPy's integers give.

Operands and results are values, not bit patterns: a negative number is a negative word. With a
`format`, a result wraps to its width; without one it is exact. Constant operands and narrow ranges
make the hardware smaller by themselves.
"""

import itertools

from tailrace.cores.formats import Fixed
from tailrace.cores.graph.word import Word, add, select
from tailrace.cores.operators.recurrences import quotient_and_remainder


def wrapped(x: Word, format: Fixed | None) -> Word:
    """The number of the format that has the same low bits."""
    return x if format is None else x.within(*format.limits)


def floor_divide(a: Word, b: Word, format: Fixed | None = None) -> Word:
    """a // b. Division by zero gives 0."""
    return wrapped(select(b.any(), _floor_divmod(a, b)[0], 0), format)


def remainder(a: Word, b: Word, format: Fixed | None = None) -> Word:
    """a % b, which has the sign of b. Division by zero gives 0."""
    return wrapped(select(b.any(), _floor_divmod(a, b)[1], 0), format)


def fmod(a: Word, b: Word, format: Fixed | None = None) -> Word:
    """The remainder that has the sign of a. Division by zero gives 0."""
    rest = unsigned_divmod(_magnitude(a), _magnitude(b))[1]
    return wrapped(select(b.any(), _negated_if(a < 0, rest), 0), format)


def left_shift(a: Word, count: Word, format: Fixed) -> Word:
    """a << count. A count that is negative, or the format's width or more, gives 0."""
    is_inside, distance = _distance(count, format.width)
    if distance.constant is not None or not a.signed:
        shifted = a << distance
    else:
        width = min(a.width + distance.greatest, format.width)
        shifted = (a[:width] << distance).wrap(width)
    return select(is_inside, wrapped(shifted, format), 0)


def right_shift(a: Word, count: Word, format: Fixed | None = None) -> Word:
    """a >> count. A count that is negative, or the width or more, leaves only the sign: 0 or -1."""
    is_inside, distance = _distance(count, max(a.width, 1))
    sign = -(a < 0)
    if distance.constant is not None:
        return wrapped(select(is_inside, a >> distance, sign), format)
    return wrapped(select(is_inside, _folded(a) >> distance, 0) ^ sign, format)


def power(base: Word, exponent: Word, format: Fixed) -> Word:
    """base ** exponent, by squaring. A negative exponent, for which NumPy raises, gives junk."""
    result, square = base.graph.word(1), base
    for position in range(max(exponent.greatest, 0).bit_length()):
        result = wrapped(result * select(exponent[position], square, 1), format)
        square = wrapped(square * square, format)
    return wrapped(result, format)


def unsigned_divmod(dividend: Word, divisor: Word) -> tuple[Word, Word]:
    """The quotient and remainder of numbers that are not negative. Both are junk if the divisor is zero."""
    greatest = dividend.greatest // max(divisor.least, 1)
    if not greatest or not divisor.greatest:
        return dividend.graph.word(0), dividend
    if divisor.constant is None:
        quotient, rest = quotient_and_remainder(dividend, divisor, greatest.bit_length())
    else:
        zeros = (divisor.constant & -divisor.constant).bit_length() - 1
        quotient = _by_reciprocal(dividend >> zeros, divisor.constant >> zeros)
        if divisor.constant == 1 << zeros:
            return quotient, dividend[:zeros]
        bits = (divisor.constant - 1).bit_length()
        rest = dividend[:bits] - (quotient[:bits] * divisor)[:bits]
    return quotient.within(0, greatest), rest.within(0, min(divisor.greatest - 1, dividend.greatest))


def _by_reciprocal(dividend: Word, divisor: int) -> Word:
    """With the shortest reciprocal whose excess never adds up to a remainder of one.

    See Granlund and Montgomery, "Division by invariant integers using multiplication".
    """
    places = next(k for k in itertools.count() if -(1 << k) % divisor * dividend.greatest < 1 << k)
    return dividend * -(-(1 << places) // divisor) >> places


def _floor_divmod(a: Word, b: Word) -> tuple[Word, Word]:
    """For a positive divisor, ~a // b is ~(a // b), so a negative dividend needs no carry chain."""
    dividend, divisor = _negated_if(b < 0, a), _magnitude(b)
    if divisor.constant and divisor.constant.bit_count() == 1:
        zeros = divisor.constant.bit_length() - 1
        return dividend >> zeros, _negated_if(b < 0, dividend[:zeros])
    is_negative = dividend < 0
    quotient, rest = unsigned_divmod(_folded(dividend), divisor)
    rest = ((rest ^ -is_negative) + select(is_negative, divisor, 0)).within(0, max(divisor.greatest - 1, 0))
    return quotient ^ -is_negative, _negated_if(b < 0, rest)


def _folded(x: Word) -> Word:
    """x, or ~x where that is the one which is not negative."""
    return (x ^ -(x < 0)).within(0, max(x.greatest, ~x.least))


def _negated_if(condition: Word, x: Word) -> Word:
    if condition.constant is not None:
        return -x if condition.constant else x
    greatest = max(-x.least, x.greatest)
    return add(x ^ -condition, 0, condition).within(-greatest, greatest)


def _magnitude(x: Word) -> Word:
    return _negated_if(x < 0, x).within(max(x.least, -x.greatest, 0), max(-x.least, x.greatest))


def _distance(count: Word, width: int) -> tuple[Word, Word]:
    """Whether a shift's count lies from 0 to below the width, and its value if so."""
    return (count >= 0) & (count < width), count.within(0, min(max(count.greatest, 0), width - 1))
