"""Quotients and roots of unsigned integers, a bit at a time and without restoring: one adder for each bit.

Each gives its result rounded down, and then the remainder or whether there is one.
"""

from tailrace.cores.graph.word import Word, add, join, select


def quotient_and_remainder(dividend: Word, divisor: Word, bits: int) -> tuple[Word, Word]:
    """divmod(dividend, divisor), provided that the quotient has at most `bits` bits."""
    quotient, fits = dividend.graph.word(0), dividend.graph.word(1)
    remainder = dividend >> bits
    for position in reversed(range(bits)):
        remainder = add(join(remainder, dividend[position], 1), divisor ^ -fits, fits).wrap(divisor.width + 1)
        fits = remainder >= 0
        quotient = join(quotient, fits, 1)
    return quotient, remainder + select(fits, 0, divisor)


def long_division(dividend: Word, divisor: Word, bits: int) -> tuple[Word, Word]:
    """dividend / divisor, provided that it has at most `bits` bits."""
    quotient, remainder = quotient_and_remainder(dividend, divisor, bits)
    return quotient, remainder.any()


def constant_division(dividend: Word, divisor: int, places: int) -> tuple[Word, Word]:
    """dividend × 2^places / divisor, by a reciprocal so fine that its error is below a remainder of one."""
    extra = dividend.width + divisor.bit_length() + 1
    product = dividend * -(-(1 << places + extra) // divisor)
    return product >> extra, product[dividend.width : extra].any()


def square_root(radicand: Word) -> tuple[Word, Word]:
    """√radicand."""
    root, remainder, fits = (radicand.graph.word(value) for value in (0, 0, 1))
    for step, position in enumerate(reversed(range(0, radicand.width, 2))):
        # Subtract 4 root + 1 after a step that fitted, and add 4 root + 3 after one that did not.
        remainder = add(join(remainder, radicand[position : position + 2], 2), join(root ^ -fits, 3, 2))
        remainder = remainder.wrap(step + 3)
        if step or not radicand.least >> position:  # else the leading digit is known to be 1
            fits = remainder >= 0
        root = join(root, fits, 1)
    return root, (remainder + select(fits, 0, join(root, 1, 1))).any()
