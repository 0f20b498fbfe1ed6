"""MPFR as the judge of rounding. It knows a format only by its sizes, and shares no code with the cores."""

import gmpy2
import numpy as np
from gmpy2 import mpfr

NEAREST, DOWN, UP = gmpy2.RoundToNearest, gmpy2.RoundDown, gmpy2.RoundUp


def value_of(pattern, format):
    """The exact value of a bit pattern."""
    bits, fraction_bits, bias = int(pattern), format.fraction_bits, 2 ** (format.exponent_bits - 1) - 1
    field, fraction = bits >> fraction_bits & 2 * bias + 1, bits % 2**fraction_bits
    with gmpy2.context(precision=fraction_bits + 2):
        if field > 2 * bias:
            magnitude = mpfr("nan" if fraction else "inf")
        elif field:
            magnitude = gmpy2.mul_2exp(mpfr(2**fraction_bits + fraction), field) / mpfr(2) ** (
                bias + fraction_bits
            )
        else:
            magnitude = mpfr(fraction * format.subnormals) / mpfr(2) ** (bias - 1 + fraction_bits)
        return -magnitude if bits >> format.exponent_bits + fraction_bits else magnitude


def rounded(function, arguments, format, mode=NEAREST):
    """function(*arguments), rounded once. The function is one of gmpy2's, which round correctly."""
    precision, bias = format.fraction_bits + 1, 2 ** (format.exponent_bits - 1) - 1
    limits = {"emin": 3 - bias - precision, "subnormalize": True} if format.subnormals else {}
    with gmpy2.context(precision=precision, emax=bias + 1, round=mode, **limits):
        result = function(*arguments)
    smallest = mpfr(2) ** (1 - bias)
    if format.subnormals or not 0 < abs(result) < smallest:
        return result
    away = mode == (UP if result > 0 else DOWN)
    return gmpy2.copy_sign(smallest if away else mpfr(0), result)


def same(a, b):
    """Equal values with equal signs, or two NaNs."""
    return (gmpy2.is_nan(a) and gmpy2.is_nan(b)) or (a == b and gmpy2.is_signed(a) == gmpy2.is_signed(b))


def misjudged(function, inputs, outputs, format, *, faithful=False, out=None):
    """The cases, as text, whose output is not the correctly rounded (or a faithful) result."""
    out = out or format
    wrong = []
    for *patterns, output in zip(*inputs, outputs, strict=True):
        arguments, got = [value_of(pattern, format) for pattern in patterns], value_of(output, out)
        modes = (DOWN, UP) if faithful else (NEAREST,)
        if not any(same(got, rounded(function, arguments, out, mode)) for mode in modes):
            wrong.append(f"{arguments} gave {got}, not {rounded(function, arguments, out)}")
    return wrong


def every_pattern(format, arity=1):
    """All combinations of bit patterns, an array for each argument."""
    grids = np.meshgrid(*[np.arange(2**format.width, dtype=np.uint64)] * arity)
    return [grid.ravel() for grid in grids]
