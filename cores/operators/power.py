"""Powers: the reciprocal, the cube root, constant half-number powers such as 1/√x, and any x^y."""

from functools import cache
from typing import Any

import mpmath

from tailrace.cores.graph.bits import leading_zeros, normalize, shifted_out
from tailrace.cores.graph.word import Word, join
from tailrace.cores.operators import integer
from tailrace.cores.operators.exp2 import power_error, power_of_two, reach
from tailrace.cores.operators.log import has_unit_magnitude, logarithm
from tailrace.cores.operators.rounding import faithful_error, round_to
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled, places_for, shifted, truncated_product
from tailrace.cores.tables.chebyshev import Function
from tailrace.cores.tables.uniform import approximate


def reciprocal(x: Unpacked) -> Unpacked:
    """Faithful 1/x, from a table."""
    significand, exponent = x.normalized()
    value = inverse(significand, faithful_error(x.format))
    return round_to(
        x.format,
        value,
        -exponent,
        sign=x.sign,
        is_zero=x.is_inf,
        is_inf=x.is_zero,
        is_nan=x.is_nan,
        ties_to_even=False,
    )


def inverse(significand: Scaled, error: float) -> Scaled:
    """The reciprocal of a number in [1, 2), within that relative error."""
    return approximate(_inverse, significand, 0.99 * error / 2).within(0.4, 1.2)


def power(x: Unpacked, y: Unpacked) -> Unpacked:
    """Faithful x^y, as 2^(y log₂|x|), with the special values of C99's `pow`."""
    format = x.format
    # The product matters up to `reach`. Shares of its error: 0.5 for the logarithm, 0.06 for the
    # logarithm's truncation, 0.18 for the product itself and 0.25 for its shift.
    error = power_error(format) / reach(format)
    is_below_one, magnitude, exponent = logarithm(x, 2, error / 2)
    width = magnitude.word.width
    normalized = Scaled(normalize(magnitude.word, width), width - 1).truncate(places_for(error / 16))
    significand, y_exponent = y.normalized()
    product = truncated_product(normalized.within(1, 2), significand, 0.18 * error).within(0.5, 4.1)
    exponent += y_exponent + (width - 1 - magnitude.places) - leading_zeros(magnitude.word, width)

    is_whole, is_odd = _parity(y)
    is_unit = has_unit_magnitude(x)
    is_one = y.is_zero | is_unit & (~x.sign | ~y.is_nan)
    is_undefined = x.is_negative & ~x.is_inf & ~is_whole
    shrinks = (x.is_zero | ~x.is_inf & is_below_one) ^ y.sign
    largest = (reach(format) - 1).bit_length() - 1
    is_huge = ~is_one & (x.is_zero | x.is_inf | y.is_inf | (exponent > largest))
    places = places_for(power_error(format) / 4)
    return power_of_two(
        format,
        shifted(product, exponent, largest=largest, places=places, is_zero=is_one).complement(shrinks),
        sign=x.sign & is_odd,
        is_zero=is_huge & shrinks,
        is_inf=is_huge & ~shrinks,
        is_nan=~is_one & (x.is_nan | y.is_nan) | is_undefined,
    )


def half_power(x: Unpacked, halves: int) -> Unpacked:
    """Faithful x^(halves/2) for odd `halves`, from one table over two binades.

    As with `pow`, either zero or infinity gives +0 or +∞, and any other negative number gives NaN.
    Only 1/√x is NaN at -∞ too, as IEEE 754's rSqrt is.
    """
    significand, exponent = x.normalized()
    places = significand.places
    least, greatest = sorted((1.0, 2.0**halves))
    argument = Scaled(join(exponent[0], significand.word[:places], places), places)
    value = approximate(_half_power(halves), argument, 0.99 * faithful_error(x.format) * least)
    vanishes, diverges = (x.is_zero, x.is_inf) if halves > 0 else (x.is_inf, x.is_zero)
    return round_to(
        x.format,
        value.within(0.8 * least, 1.2 * greatest),
        (exponent >> 1) * halves,
        is_zero=vanishes,
        is_inf=diverges,
        is_nan=x.is_nan | (x.is_negative if halves == -1 else x.is_negative & ~x.is_inf),
        ties_to_even=False,
    )


def cube_root(x: Unpacked) -> Unpacked:
    """Faithful ∛x, from one table over three binades."""
    significand, exponent = x.normalized()
    places, three = significand.places, x.graph.word(3)
    argument = Scaled(join(integer.remainder(exponent, three), significand.word[:places], places), places)
    value = approximate(_cube_root, argument, 0.99 * faithful_error(x.format))
    return round_to(
        x.format,
        value.within(0.8, 2.4),
        integer.floor_divide(exponent, three),
        sign=x.sign,
        is_zero=x.is_zero,
        is_inf=x.is_inf,
        is_nan=x.is_nan,
        ties_to_even=False,
    )


def _cube_root(t: Any) -> Any:
    """Its argument is the fraction, plus the exponent modulo 3."""
    return mpmath.cbrt(mpmath.ldexp(1 + t - int(t), int(t)))


@cache
def _half_power(halves: int) -> Function:
    """Its argument is the fraction, plus one where the exponent is odd."""
    return lambda t: mpmath.sqrt(1 + t if t < 1 else 2 * t) ** halves


def _inverse(x: Any) -> Any:
    return 1 / x


def _parity(y: Unpacked) -> tuple[Word, Word]:
    """Whether y is a whole number, as the infinities are, and whether it is an odd one."""
    significand, exponent = y.normalized()
    places = significand.places
    distance = (places - exponent).within(0, places)
    is_even = y.is_zero | y.is_inf | (exponent > places)
    is_exact = (exponent >= 0) & ~shifted_out(significand.word, distance)
    return is_even | is_exact, ~is_even & is_exact & (significand.word >> distance)[0]
