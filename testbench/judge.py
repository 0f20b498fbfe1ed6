"""MPFR as the judge of rounding. It knows a format only by its sizes, and shares no code with the cores.

Most results lie so far from a wrong one that binary64 can pass them. It never fails one: whatever
it does not pass by a wide margin goes to MPFR.
"""

import operator
from collections.abc import Callable
from typing import NamedTuple

import gmpy2
import numpy as np
import scipy.special
from gmpy2 import mpfr

NEAREST, DOWN, UP = gmpy2.RoundToNearest, gmpy2.RoundDown, gmpy2.RoundUp

# A binary64 estimate is trusted to this many bits. The poorest, ndtr in its far tail, has about 42.
TRUSTED_BITS = 40


class Operation(NamedTuple):
    """A function that rounds correctly in MPFR's current context, and its estimate in binary64."""

    exact: Callable
    estimate: Callable
    arity: int = 1


class Verdict(NamedTuple):
    """The wrong cases as text, and the greatest error in units of the last place."""

    wrong: list[str]
    worst: float


def _ndtr(x):
    with gmpy2.context(precision=300):
        value = gmpy2.erfc(-x / gmpy2.sqrt(2)) / 2
    return +value


def _fma_estimate(a, b, c):
    """Only factors of up to 26 bits have an exact product. Without one, the estimate must pass nothing."""
    is_short = (a.view(np.int64) | b.view(np.int64)) % 2**27 == 0
    return np.ma.array(a * b + c, mask=~is_short | (np.isinf(a * b) & np.isfinite(a) & np.isfinite(b)))


OPERATIONS = {
    "add": Operation(operator.add, np.add, 2),
    "sub": Operation(operator.sub, np.subtract, 2),
    "mul": Operation(operator.mul, np.multiply, 2),
    "div": Operation(operator.truediv, np.divide, 2),
    "fma": Operation(gmpy2.fma, _fma_estimate, 3),
    "min": Operation(lambda a, b: a if a < b or gmpy2.is_nan(a) else b, np.minimum, 2),
    "max": Operation(lambda a, b: a if a > b or gmpy2.is_nan(a) else b, np.maximum, 2),
    "pow": Operation(operator.pow, np.power, 2),
    "hypot": Operation(gmpy2.hypot, np.hypot, 2),
    "arctan2": Operation(gmpy2.atan2, np.arctan2, 2),
    "arctan": Operation(gmpy2.atan, np.arctan),
    "cast": Operation(lambda x: x * 1, np.positive),
    "floor": Operation(gmpy2.rint_floor, np.floor),
    "ceil": Operation(gmpy2.rint_ceil, np.ceil),
    "trunc": Operation(gmpy2.rint_trunc, np.trunc),
    "reciprocal": Operation(lambda x: 1 / x, np.reciprocal),
    "rsqrt": Operation(gmpy2.rec_sqrt, lambda x: 1 / np.sqrt(x + 0.0)),
    "ndtr": Operation(_ndtr, scipy.special.ndtr),
    **{name: Operation(getattr(gmpy2, name), getattr(scipy.special, name)) for name in ("erf", "erfc")},
    **{
        f.__name__: Operation(getattr(gmpy2, f.__name__), f)
        for f in (
            np.rint,
            np.sqrt,
            np.exp,
            np.exp2,
            np.expm1,
            np.sin,
            np.cos,
            np.tanh,
            np.log,
            np.log2,
            np.log10,
            np.log1p,
        )
    },
}


def bias_of(format):
    return 2 ** (format.exponent_bits - 1) - 1


def value_of(pattern, format):
    """The exact value of a bit pattern."""
    bits, fraction_bits, bias = int(pattern), format.fraction_bits, bias_of(format)
    field, fraction = bits >> fraction_bits & 2 * bias + 1, bits % 2**fraction_bits
    sign = "-" * (bits >> format.exponent_bits + fraction_bits)
    if field > 2 * bias:
        return mpfr("nan" if fraction else f"{sign}inf")
    significand = 2**fraction_bits + fraction if field else fraction * format.subnormals
    return mpfr(f"{sign}0x{significand:x}p{max(field, 1) - bias - fraction_bits}", fraction_bits + 2, 16)


def values_of(patterns, format):
    """The same for an array, in a format that binary64 holds."""
    bits, fraction_bits, bias = np.asarray(patterns, dtype=np.uint64), format.fraction_bits, bias_of(format)
    with np.errstate(all="ignore"):
        if (format.exponent_bits, fraction_bits, format.subnormals) == (8, 23, True):
            return bits.astype(np.uint32).view(np.float32).astype(np.float64)
        field, fraction = (bits >> fraction_bits & 2 * bias + 1).astype(np.int32), bits % 2**fraction_bits
        significand = np.where(field > 0, 2**fraction_bits + fraction, fraction * format.subnormals)
        magnitude = np.ldexp(significand.astype(np.float64), np.maximum(field, 1) - bias - fraction_bits)
    magnitude = np.where(field > 2 * bias, np.where(fraction > 0, np.nan, np.inf), magnitude)
    return np.where(bits >> format.exponent_bits + fraction_bits, -magnitude, magnitude)


def rounded(function, arguments, format, mode=NEAREST):
    """function(*arguments), rounded once. The function is one of gmpy2's, which round correctly."""
    precision, bias = format.fraction_bits + 1, bias_of(format)
    limits = {"emin": 3 - bias - precision, "subnormalize": True} if format.subnormals else {}
    with gmpy2.context(precision=precision, emax=bias + 1, round=mode, **limits):
        result = function(*arguments)
    smallest = mpfr(2) ** (1 - bias)
    if format.subnormals or not result or not -smallest < result < smallest:
        return result
    away = mode == (UP if result > 0 else DOWN)
    return gmpy2.copy_sign(smallest if away else mpfr(0), result)


def same(a, b):
    """Equal values with equal signs, or two NaNs."""
    return (gmpy2.is_nan(a) and gmpy2.is_nan(b)) or (a == b and gmpy2.is_signed(a) == gmpy2.is_signed(b))


def verdict(operation, inputs, outputs, format, *, faithful=False, out=None):
    """Whether each output is the correctly rounded, or a faithful, result of its input patterns."""
    out = out or format
    errors = _estimated_errors(operation, inputs, outputs, format, out)
    passes = errors < (1 if faithful else 0.5) - 2.0 ** (out.fraction_bits + 1 - TRUSTED_BITS)
    wrong, worst = [], float(errors.max(where=passes, initial=0))
    for at in np.flatnonzero(~passes):
        arguments, got = [value_of(column[at], format) for column in inputs], value_of(outputs[at], out)
        modes = (DOWN, UP) if faithful else (NEAREST,)
        if not any(same(got, rounded(operation.exact, arguments, out, mode)) for mode in modes):
            wrong.append(f"{arguments} gave {got}, not {rounded(operation.exact, arguments, out)}")
        worst = max(worst, _error(operation.exact, arguments, got, out))
    return Verdict(wrong, worst)


def every_pattern(format, arity=1):
    """All combinations of bit patterns, an array for each argument."""
    grids = np.meshgrid(*[np.arange(2**format.width, dtype=np.uint64)] * arity)
    return [grid.ravel() for grid in grids]


def _error(function, arguments, got, format):
    """In units of the exact result's last place. Overflow and flushing to zero count as none."""
    if not gmpy2.is_finite(got) or not (got or format.subnormals):
        return 0.0
    with gmpy2.context(precision=format.fraction_bits + 32):
        exact = function(*arguments)
        exponent = max(gmpy2.get_exp(exact) - 1 if exact else -np.inf, 1 - bias_of(format))
        return float(abs(got - exact) / mpfr(2) ** (exponent - format.fraction_bits))


def _estimated_errors(operation, inputs, outputs, format, out):
    """How many patterns lie between each output and its estimate; infinity where that cannot be trusted."""
    fraction_bits, bias = out.fraction_bits, bias_of(out)
    if (
        max(format.exponent_bits, out.exponent_bits) > 11
        or format.fraction_bits > 52
        or fraction_bits >= TRUSTED_BITS
    ):
        return np.full(len(outputs), np.inf)
    with np.errstate(all="ignore"):
        estimate = operation.estimate(*(values_of(column, format) for column in inputs))
        distrusted, estimate = np.ma.getmask(estimate), np.ma.getdata(estimate)
        size, normal, infinity = np.abs(estimate), 2**fraction_bits, (2 * bias + 1) * 2**fraction_bits
        # Patterns count the numbers in order, so binary64's own pattern places the estimate among them.
        place = np.minimum(
            (size.view(np.int64) - ((1023 - bias) << 52)) * 2.0 ** (fraction_bits - 52), infinity
        )
        got = (outputs & 2 ** (out.width - 1) - 1).astype(np.float64)
        if out.subnormals:
            place = np.where(place < normal, np.ldexp(size, bias - 1 + fraction_bits), place)
        else:
            got = np.where(got == 0, np.minimum(place, normal - 1), np.where(got < normal, np.inf, got))
        errors = np.abs(place - got)
    is_nan = np.isnan(estimate)
    errors[(outputs >> out.width - 1 != np.signbit(estimate)) | is_nan | (got > infinity)] = np.inf
    errors[is_nan & (got > infinity) & (got < np.inf)] = 0
    if out.exponent_bits == 11:  # estimates lose bits as they underflow
        errors[size < 2.0**-1000] = np.inf
    errors[distrusted] = np.inf
    return errors
