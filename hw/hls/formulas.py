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
from tailrace.cores.formats import EXPONENT_BITS, Fixed, Float, Format, is_numpy_integer, parse_format
from tailrace.hw.hls.dtypes import as_real, astype
from tailrace.hw.hls.operations import apply, cast, narrowed, settled, where
from tailrace.hw.hls.promotion import dtype, promoted
from tailrace.hw.hls.tracer import UFUNCS, is_traced
from tailrace.hw.hls.values import Value, is_whole
from tailrace.hw.hls.widths import stand_in, working_places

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


def _in_float(formula: Callable[..., Any]) -> Callable[..., Any]:
    """A formula whose steps run in a float of ample range, whatever the format."""

    def rule(*operands: Any) -> Any:
        format = promoted(operands, keeps_whole=False).format
        working = roomy(format) if isinstance(format, Float) else stand_in(format)
        return narrowed(formula(*(converted(x, working) for x in operands)), format)

    return rule


def _floor_divide(a: Any, b: Any) -> Any:
    """In a float these are NumPy's steps, each of which rounds. It takes those of float16 in float32."""
    kind = promoted([a, b])
    if kind.is_whole or isinstance(kind.format, Fixed):
        return apply("floor_divide", a, b, detail=kind.is_whole)
    assert isinstance(kind.format, Float)
    a, b = (converted(x, kind.format) if isinstance(x, Value) else _checked(x, a, b) for x in (a, b))
    is_half = kind.format == parse_format("binary16")
    a, b = (converted(x, parse_format("binary32") if is_half else roomy(kind.format)) for x in (a, b))
    rest = np.fmod(a, b)
    quotient = (a - rest) / b - ((rest != 0) & ((b < 0) != (rest < 0)))
    whole = np.floor(quotient)
    whole = where(quotient - whole > 0.5, whole + 1, whole)
    signed = where(np.signbit(a) ^ np.signbit(b), -abs(whole), abs(whole))
    return cast(where(b == 0, where(np.signbit(b), -a, a) * math.inf, signed), kind.format)


def _checked(constant: Any, *operands: Any) -> float:
    """The constant in the operands' format, which must hold it."""
    return float(cast(constant, apply("copysign", *operands).format))


def _power(x: Any, exponent: Any) -> Any:
    """Small whole and half powers multiply by squaring."""
    kind, is_constant = promoted([x, exponent]), not isinstance(exponent, Value) and math.isfinite(exponent)
    is_unrolled = is_constant and abs(exponent) <= LARGEST_UNROLLED_POWER and not (2 * exponent) % 1
    if kind.is_whole and (is_numpy_integer(kind.format) or kind.wraps or kind.is_weak):
        least = exponent if is_constant else exponent.graph.bounds[exponent.node][0]
        if least < 0 and (is_numpy_integer(kind.format) or not is_constant):
            raise InputError(
                "an integer cannot be raised to an integer that may be negative; "
                "use a float, an unsigned exponent, or ranges="
            )
        if kind.wraps and least >= 0:
            return apply("integer_power", x, exponent)
    if not isinstance(x, Value) and x == 2:
        return (
            np.left_shift(1, exponent)
            if kind.is_whole and _is_count(exponent)
            else np.exp2(as_real(exponent))
        )
    if not is_unrolled:
        if is_constant and not exponent % 1 and isinstance(format := kind.format, Float):
            # Rounded to a short format, an odd exponent could become even.
            bits = max(format.fraction_bits, min(int(exponent).bit_length() - 1, 52))
            return cast(apply("power", cast(x, replace(format, fraction_bits=bits)), exponent), format)
        return apply("power", x, exponent)
    x = x if kind.is_whole else as_real(x)
    if exponent == 0.5:
        return np.sqrt(x)
    if exponent % 1 and abs(exponent) <= LARGEST_TABULATED_POWER:
        return apply("half_power", x, detail=int(2 * exponent))
    if exponent == -1:
        return 1 / x
    if exponent == 0:
        return where(x == x, *[1 if kind.is_whole else 1.0] * 2)
    if exponent < 0 or exponent % 1:
        return _in_float(lambda x: _unrolled(x, exponent) if exponent > 0 else 1 / _unrolled(x, -exponent))(x)
    format, count = promoted([x]).format, int(exponent)
    if isinstance(format, Float) or count <= 2 or kind.is_whole:
        return _unrolled(x, count)
    # An error in the first square grows with the other factors.
    return settled(_unrolled(x, count, format.integer_bits * (count - 2) // count + count.bit_length()))


def _is_count(x: Any) -> bool:
    least, greatest = x.graph.bounds[x.node]
    return bool(0 <= least <= greatest < 63)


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
    if isinstance(format, Float) or not is_traced(x):
        return _in_float(lambda x: 1 / (1 + np.exp(-x)))(x)
    half = functools.partial(apply, "multiply", 0.5, guard=1, is_exact=True)
    return settled(half(apply("tanh", half(x), guard=working_places(format) and 1) + 1), saturates=True)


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
        **dict.fromkeys((np.deg2rad, np.radians), lambda x: x * (math.pi / 180)),
        **dict.fromkeys((np.rad2deg, np.degrees), lambda x: x * (180 / math.pi)),
        np.tan: _in_float(lambda x: np.sin(x) / np.cos(x)),
        np.arcsin: _in_float(lambda x: np.arctan2(x, np.sqrt((1 - x) * (1 + x)))),
        np.arccos: _in_float(lambda x: np.arctan2(np.sqrt((1 - x) * (1 + x)), x)),
        np.sinh: _in_float(_sinh),
        np.cosh: _in_float(lambda x: (np.exp(x) + np.exp(-x)) * 0.5),
        np.arcsinh: _in_float(_arcsinh),
        np.arccosh: _in_float(lambda x: np.log1p(x - 1 + np.sqrt(x - 1) * np.sqrt(x + 1))),
        np.arctanh: _in_float(lambda x: (np.log1p(x) - np.log1p(-x)) * 0.5),
        np.logaddexp: _in_float(_logaddexp),
        scipy.special.expit: _expit,
    }
)
