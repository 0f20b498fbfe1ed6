"""Wide enough that remainders come close to every threshold, for every rough divisor."""

import numpy as np

from tailrace.cores.graph.word import join
from tailrace.cores.operators import radix_four
from tailrace.cores.scaled import Scaled, either
from testbench.cores.operators.words import on_every_input


def significand(fraction):
    return Scaled(join(fraction.graph.word(1), fraction, fraction.width), fraction.width)


def test_every_quotient():
    def divided(a, b):
        dividend = either(a < b, significand(a).scale(1), significand(a))
        result, is_inexact = radix_four.quotient(dividend, significand(b), 20)
        return result.units(20), is_inexact

    a, b, result, is_inexact = on_every_input(divided, 10, 10)
    expected, remainder = divmod(a + 1024 << 20 + (a < b), b + 1024)
    assert np.array_equal(result, expected)
    assert np.array_equal(is_inexact, remainder != 0)


def test_every_root():
    def rooted(x, is_doubled):
        result, is_inexact = radix_four.root(significand(x), is_doubled, 22)
        return result.units(22), is_inexact

    x, is_doubled, result, is_inexact = on_every_input(rooted, 19, 1)
    radicand = x + (1 << 19) << 44 - 19 + is_doubled
    assert np.all((result**2 <= radicand) & (radicand < (result + 1) ** 2))
    assert np.array_equal(is_inexact, result**2 != radicand)
