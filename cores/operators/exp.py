"""The exponential. A rough x log₂e gives a whole number n and a short factor a near a power of 2^(1/64), and

    e^x = 2^n × a × (1 + z + g(z)),    where z = x - n log 2 - log a and g(z) = e^z - 1 - z.

Since z is small, only low bits enter its sums, g needs few bits, and the one long product has a short factor.
"""

import math
from typing import Any

import mpmath

from tailrace.cores.graph.bits import digits, lookup
from tailrace.cores.graph.word import Word, add, join
from tailrace.cores.operators.exp2 import power_error, power_of_two, reach
from tailrace.cores.operators.rounding import carry_over, faithful_error, round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import (
    REFERENCE_FAMILY,
    Scaled,
    constant_product,
    either,
    places_for,
    shifted,
    truncated_product,
)
from tailrace.cores.tables.chebyshev import exact
from tailrace.cores.tables.uniform import approximate

# The factor's index, and the digits of n: a table of one input less fits into the LUTs of an adder.
INDEX_BITS = REFERENCE_FAMILY.lut_inputs
DIGIT_BITS = INDEX_BITS - 1


def exp(x: Unpacked) -> Unpacked:
    """Faithful e^x."""
    format = x.format
    # From 2^(largest + 1) on, the result overflows or underflows.
    largest = min(math.ceil(math.log2(reach(format) * math.log(2))) - 1, format.bias)
    is_huge = x.is_inf | ~x.is_zero & (x.as_stored()[1] > largest)
    is_zero, is_inf = is_huge & x.sign, is_huge & ~x.sign
    if format.precision <= 2 * INDEX_BITS:  # then one table of 2^t is smaller
        return power_of_two(
            format, _times_log2_e(x, largest), is_zero=is_zero, is_inf=is_inf, is_nan=x.is_nan
        )
    return round_to(
        format, *_power(x, largest), is_zero=is_zero, is_inf=is_inf, is_nan=x.is_nan, ties_to_even=False
    )


def _times_log2_e(x: Unpacked, largest: int) -> Scaled:
    """Within `power_error`. The shift and the complement each lose under a unit, in opposite directions."""
    (significand, exponent), error = x.as_stored(), power_error(x.format)
    places = places_for(error / 2)
    log2_e = exact(lambda: 1 / mpmath.ln2, places + largest + 24)
    product = constant_product(significand, log2_e, math.ldexp(error - 2.0**-places, -largest))
    return shifted(product, exponent, largest=largest, places=places, is_zero=x.is_zero).complement(x.sign)


def _power(x: Unpacked, largest: int) -> tuple[Scaled, Word]:
    """Faithful e^x, as a significand and an exponent."""
    (significand, exponent), error = x.as_stored(), faithful_error(x.format)
    magnitude = shifted(
        significand, exponent, largest=largest, places=places_for(error / 8), is_zero=x.is_zero
    )
    n, factor, z, z_error = _reduced(magnitude.complement(x.sign))
    # Only a factor of 1 could give a power below 1. Making that factor 2 saves a shifter.
    is_below = ~factor.word[: factor.places].any() & (z.word < 0)
    factor = either(is_below, 2, factor)

    # A power in [1, 2] may be off by twice the relative `error`. The factor doubles all but the last share.
    spare = 0.98 * error - z_error
    argument = z.truncate(places_for(0.15 * spare / math.expm1(z.magnitude)))
    growth = (z + approximate(_curvature, argument, 0.55 * spare)).within(-z.magnitude, z.magnitude)
    # With half a unit more, truncating rounds.
    places = x.format.fraction_bits
    raised = Scaled(join(factor.units(places), 1, 1), places + 1)
    power = raised + truncated_product(growth, factor, 2 * 0.3 * spare)
    significand, carry = carry_over(power.units(places), places)
    return significand, add(n, ~is_below, carry) - 1


def _reduced(x: Scaled) -> tuple[Word, Scaled, Scaled, float]:
    """n, a and z, with |z| < 2^-(INDEX_BITS + 1), and the error of z if x has up to one unit.

    In steps of the index, the rough product is off by up to 0.09 for cutting x, 0.08 for its own error and
    0.5 for rounding. That is 0.465 in z, and the factor's own rounding adds 1/32, which leaves room for g.
    """
    bits = INDEX_BITS
    log2_e = exact(lambda: 2**bits / mpmath.ln2, x.word.width + 24)
    steps = (constant_product(x.truncate(bits + 4), log2_e, 0.08).units(1) + 1) >> 1
    n, index = steps >> bits, steps[:bits]
    factors = [round(2 ** (at / 2**bits + bits + 4)) for at in range(1 << bits)]
    tables = [(index, [_log(factor, -bits - 4, x.places) for factor in factors])]
    for start, digit, values in digits(n, DIGIT_BITS, DIGIT_BITS):
        tables.append((digit, [_log(1, value << start, x.places) for value in values]))
    z, width = x.word, x.places - bits
    for digit, logarithms in tables:
        z = z[:width] + lookup(digit, [-logarithm % (1 << width) for logarithm in logarithms])
    factor = Scaled(lookup(index, factors), bits + 4)
    return n, factor, Scaled(z.wrap(width), x.places), math.ldexp(1 + len(tables) / 2, -x.places)


def _log(significand: int, exponent: int, places: int) -> int:
    """log(significand × 2^exponent), to the nearest unit of that many places."""
    return round(exact(lambda: mpmath.log(mpmath.ldexp(significand, exponent)), places + 32) * (1 << places))


def _curvature(z: Any) -> Any:
    return mpmath.expm1(z) - z
