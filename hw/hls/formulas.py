"""Library functions that take several primitives.

Their hidden steps get the range, and in fixed point the places, that they need. So a result is right wherever
the argument and the result fit the format.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.special

from tailrace.cores.errors import InputError
from tailrace.cores.formats import (
    EXPONENT_BITS,
    FLOAT64_PRECISION,
    Fixed,
    Float,
    Format,
    is_numpy_integer,
    parse_format,
)
from tailrace.hw.hls.dtypes import as_real, astype
from tailrace.hw.hls.intermediates import narrowed, settled
from tailrace.hw.hls.operations import apply, cast, where
from tailrace.hw.hls.promotion import dtype, promoted, traced
from tailrace.hw.hls.rules import LONGEST_SHIFT
from tailrace.hw.hls.tracer import UFUNCS
from tailrace.hw.hls.values import Value, in_float, is_lost, is_whole
from tailrace.hw.hls.widths import stand_in

# Half-integer powers up to this come from one table. A wider range of values would make it too large.
LARGEST_TABULATED_POWER = 3.5
# Beyond this, repeated squaring costs more than the general power, and is less accurate.
LARGEST_UNROLLED_POWER = 256


def roomy(format: Float, factor: float = 0) -> Float:
    """The same precision, with the range for squares of the format's values, and for that many times one."""
    reach = 2 * (format.bias + format.precision) + math.frexp(factor)[1]
    bits = reach.bit_length() + 1
    return format if bits > EXPONENT_BITS[-1] else Float(bits, format.fraction_bits)


def converted(x: Any, format: Format) -> Any:
    """A traced value in that format. A constant stays as it is, and takes the format of what it meets."""
    return cast(x, format) if isinstance(x, Value) else x


def _in_float(formula: Callable[..., Any], *, needs_room: bool = True) -> Callable[..., Any]:
    """A formula whose steps run in a float: one of ample range for fixed point, or if it `needs_room`."""

    def rule(*operands: Any) -> Any:
        format = promoted(operands, keeps_whole=False).format
        if isinstance(format, Fixed):
            return narrowed(formula(*(converted(x, stand_in(format)) for x in operands)), format)
        working = roomy(format) if needs_room else format
        return cast(formula(*(converted(x, working) for x in operands)), format)

    return rule


def _scaling(factor: float) -> Callable[[Any], Any]:
    """A product with a constant that a short exponent may not reach."""
    in_room = _in_float(lambda x: x * factor)
    return lambda x: in_room(x) if isinstance(x.format, Float) and is_lost(factor, x.format) else x * factor


def _floor_divide(a: Any, b: Any) -> Any:
    """In a float these are NumPy's steps, each of which rounds. It takes those of float16 in float32."""
    kind = promoted([a, b])
    if kind.is_whole or isinstance(kind.format, Fixed):
        return apply("floor_divide", a, b, detail=kind.is_whole)
    assert isinstance(kind.format, Float)
    graph, format = traced([a, b])[0].graph, kind.format
    for x in (a, b):
        in_float(x, graph, format)  # refuses a constant that the format loses
    working = parse_format("binary32") if format == parse_format("binary16") else roomy(format)
    a, b = (converted(cast(x, format), working) for x in (a, b))
    if not isinstance(b, Value) and abs(math.frexp(b)[0]) == 0.5:  # the quotient is exact
        return cast(where(np.isinf(a), math.nan, np.floor(a / b)), format)
    rest = np.fmod(a, b)
    quotient = (a - rest) / b - ((rest != 0) & ((b < 0) != (rest < 0)))
    whole = np.floor(quotient)
    whole = where(quotient - whole > 0.5, whole + 1, whole)
    signed = where(np.signbit(a) ^ np.signbit(b), -abs(whole), abs(whole))
    return cast(where(b == 0, where(np.signbit(b), -a, a) * math.inf, signed), kind.format)


def _power(x: Any, exponent: Any) -> Any:
    """x ** exponent, in the cheapest way that the operands allow."""
    kind, is_constant = promoted([x, exponent]), not isinstance(exponent, Value)
    least, greatest = (exponent, exponent) if is_constant else exponent.graph.bounds[exponent.node]
    if kind.wraps and least >= 0:
        return apply("integer_power", x, exponent)
    if kind.wraps and (is_numpy_integer(kind.format) or not is_constant):
        raise InputError(
            "an integer cannot be raised to an integer that may be negative; "
            "use a float, an unsigned exponent, or ranges="
        )
    if not isinstance(x, Value) and x == 2:
        is_shift = kind.is_whole and least >= 0 and greatest < LONGEST_SHIFT
        return np.left_shift(1, exponent) if is_shift else np.exp2(as_real(exponent))
    if is_constant and abs(exponent) <= LARGEST_UNROLLED_POWER and not (2 * exponent) % 1:
        return _small_power(x if kind.is_whole else as_real(x), exponent)
    if is_constant and math.isfinite(exponent) and not exponent % 1 and isinstance(kind.format, Float):
        # Rounded to a short format, an odd exponent could become even.
        bits = max(kind.format.fraction_bits, min(int(exponent).bit_length(), FLOAT64_PRECISION) - 1)
        return cast(apply("power", cast(x, replace(kind.format, fraction_bits=bits)), exponent), kind.format)
    return apply("power", x, exponent)


def _small_power(x: Any, exponent: float) -> Any:
    """A whole or half power: from one table, or by squaring."""
    if exponent == 0:
        return where(x == x, *[1 if is_whole(x) else 1.0] * 2)
    if exponent in (0.5, -1):
        return np.sqrt(x) if exponent > 0 else 1 / x
    if exponent % 1 and abs(exponent) <= LARGEST_TABULATED_POWER:
        return apply("half_power", x, detail=int(2 * exponent))
    if exponent % 1 and isinstance(x.format, Float):  # unlike the square root, it drops the sign of these
        x = where(np.isinf(x) | (x == 0), abs(x), x)
    if exponent < 0:
        return _in_float(lambda x: 1 / _unrolled(x, -exponent))(x)
    if exponent % 1:
        return _in_float(lambda x: _unrolled(x, exponent), needs_room=False)(x)
    format, count = x.format, int(exponent)
    if isinstance(format, Float) or count <= 2 or is_whole(x):
        return _unrolled(x, count)
    # An error in the first square grows with the other factors.
    return settled(_unrolled(x, count, format.integer_bits * (count - 2) // count + count.bit_length()))


def _unrolled(x: Any, exponent: float, guard: int = 0) -> Any:
    times = functools.partial(apply, "multiply", commutes=True, guard=guard)
    if exponent % 1:
        return _unrolled(x, exponent - 0.5) * np.sqrt(x)
    if exponent == 1:
        return x
    half = _unrolled(x, exponent // 2, guard)
    return times(times(half, half), x) if exponent % 2 else times(half, half)


def round_to_decimals(x: Any, decimals: int) -> Any:
    """np.round: scale by a power of ten that binary64 holds exactly, round, and scale back."""
    if not decimals or (is_whole(x) and decimals > 0):
        return x if is_whole(x) else np.rint(x)
    if is_numpy_integer(x.format) and not x.is_weak:
        return astype(round_to_decimals(as_real(x), decimals), dtype(x))
    x, scale = as_real(x), 10.0 ** abs(decimals)
    format = x.format
    if isinstance(format, Fixed):
        if decimals < 0:
            return np.rint(apply("divide", x, scale, guard=math.frexp(scale)[1] + 1)) * scale
        return np.rint(x * scale) / scale
    wide = cast(x, roomy(format, scale))
    if decimals < 0:
        return cast(np.rint(wide / scale) * scale, format)
    return where(abs(x) > format.largest / scale, x, cast(np.rint(wide * scale) / scale, format))


def _expit(x: Any) -> Any:
    """In fixed point only the absolute error counts, so one table of tanh serves."""
    format = promoted([x], keeps_whole=False).format
    if isinstance(format, Float):
        return _in_float(lambda x: 1 / (1 + np.exp(-x)))(x)
    half = functools.partial(apply, "multiply", 0.5, guard=1, is_exact=True)
    return settled(half(apply("tanh", half(x), guard=1) + 1), saturates=True)


def _arcsinh(x: Any) -> Any:
    size = abs(x)
    return where(np.isinf(x), x, np.copysign(np.log1p(size + x * x / (1 + np.sqrt(1 + x * x))), x))


def _logaddexp(a: Any, b: Any) -> Any:
    return np.maximum(a, b) + np.log1p(np.exp(where(a == b, 0, -abs(a - b))))


def _sinh(x: Any) -> Any:
    return (np.expm1(x) - np.expm1(-x)) * 0.5


sinc = _in_float(lambda x: where(x == 0, 1, np.sin(np.pi * x) / (np.pi * x)))

UFUNCS.update(
    {
        np.floor_divide: _floor_divide,
        np.power: _power,
        np.float_power: lambda x, y: _power(as_real(x), y),
        **dict.fromkeys((np.deg2rad, np.radians), _scaling(math.pi / 180)),
        **dict.fromkeys((np.rad2deg, np.degrees), _scaling(180 / math.pi)),
        np.tan: _in_float(lambda x: np.sin(x) / np.cos(x), needs_room=False),
        np.arcsin: _in_float(lambda x: np.arctan2(x, np.sqrt((1 - x) * (1 + x))), needs_room=False),
        np.arccos: _in_float(lambda x: np.arctan2(np.sqrt((1 - x) * (1 + x)), x), needs_room=False),
        np.sinh: _in_float(_sinh),
        np.cosh: _in_float(lambda x: (np.exp(x) + np.exp(-x)) * 0.5),
        np.arcsinh: _in_float(_arcsinh),
        np.arccosh: _in_float(lambda x: np.log1p(x - 1 + np.sqrt(x - 1) * np.sqrt(x + 1))),
        np.arctanh: _in_float(lambda x: (np.log1p(x) - np.log1p(-x)) * 0.5, needs_room=False),
        np.logaddexp: _in_float(_logaddexp, needs_room=False),
        scipy.special.expit: _expit,
    }
)
