"""Functions of floats and fixed-point numbers. Their meaning is the kernels'; this picks cheap forms."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.cores.formats import FIXED_WIDTHS, Fixed, Float, Format
from tailrace.hw.hls.kernel import common_format
from tailrace.hw.hls.widths import holding
from tailrace.hw.programs.front.numbers.convert import BINARY64, number_of, rounded
from tailrace.hw.programs.ir import operations, values
from tailrace.hw.programs.ir.values import Integer, Value

MOST_INTEGER_BITS = 64
"""Of a fixed-point intermediate."""


def operand(part: Value, format: Format) -> Value:
    """Any number, for an operation in that format. In fixed point it keeps the integer bits that it needs."""
    if isinstance(format, Float):
        return rounded(part, format)
    known, own = number_of(part), part.type
    if known is not None and math.isfinite(known):
        return rounded(part, holding(format, known, known))
    if isinstance(own, Float):
        return rounded(part, format)
    bits = own.width if isinstance(own, Integer) else own.integer_bits
    return rounded(part, widened(format, bits + (not own.signed), own.signed))


def apply(function: Callable[..., Any], parts: Sequence[Value]) -> Value:
    """A ufunc, or a formula for a kernel, on results of `operand`."""
    if function is np.reciprocal:
        return operations.apply(_inverse, *parts)
    if function is np.square:
        function, parts = np.multiply, [*parts, *parts]
    known = [number_of(part) for part in parts]
    if function is np.divide and _has_exact_inverse(known[1], parts[1].type):
        return operations.apply(_with_constant(np.multiply, 1, 1 / (known[1] or 1)), parts[0])
    if function in (np.power, np.float_power):
        if known[1] == 2:
            return apply(np.square, parts[:1])
        if known[1] is not None or known[0] is not None:
            at = int(known[1] is not None)
            return operations.apply(_with_constant(np.power, at, known[at]), parts[1 - at])
    if function in (np.add, np.subtract, np.multiply, np.negative, np.absolute):
        formats = [part.type for part in parts if isinstance(part.type, Fixed)]
        if formats:
            return _growing(function, parts, formats)
    return operations.apply(function, *parts)


def scaled(part: Value, factor: float) -> Value:
    """Fixed point times a constant, which keeps as many bits as can change the product."""
    format = part.type
    assert isinstance(format, Fixed)
    places = min(format.width + 1 - min(math.frexp(factor)[1], 0), FIXED_WIDTHS[-1] // 2)
    product = _units(part, format) * round(math.ldexp(factor, places))
    places += format.fraction_bits
    bits = max(product.range.width + (not product.range.signed) - places, 1)
    if bits + places not in FIXED_WIDTHS:
        return apply(np.multiply, [part, operand(operations.number(factor, BINARY64), format)])
    return operations.cast(values.bits(product, Fixed(bits, places)), widened(format, bits, factor < 0))


def _growing(ufunc: Callable[..., Any], parts: Sequence[Value], formats: list[Fixed]) -> Value:
    """In fixed point, with all the integer bits that the result needs."""
    common = common_format(formats)
    assert isinstance(common, Fixed)
    bits = [format.integer_bits + (not format.signed) for format in formats]
    if ufunc is not np.multiply:
        wide = widened(common, max(bits) + 1, ufunc is not np.add)
        terms = [rounded(part, wide) for part in parts]
        if ufunc in (np.add, np.subtract) and wide.integer_bits + (not wide.signed) > max(bits):
            a, b = (_units(term, wide) for term in terms)  # the sum has room, and needs no saturation
            return values.bits(a + b if ufunc is np.add else a - b, wide)
        return operations.apply(ufunc, *terms)
    a, b = map(_units, parts, formats)
    wide, places = widened(common, sum(bits), False), sum(format.fraction_bits for format in formats)
    if sum(bits) + places not in FIXED_WIDTHS:
        return operations.apply(ufunc, *(rounded(part, wide) for part in parts))
    return operations.cast(values.bits(a * b, Fixed(sum(bits), places)), wide)


def _units(part: Value, format: Fixed) -> Value:
    return values.bits(part, Integer.of(format.width, signed=format.signed))


def widened(format: Fixed, signed_bits: int, is_signed: bool) -> Fixed:
    """With room for a number of so many integer bits, counting a sign."""
    signed = format.signed or is_signed
    own = format.integer_bits + (signed and not format.signed)
    most = min(MOST_INTEGER_BITS, FIXED_WIDTHS[-1] - format.fraction_bits)
    return replace(format, integer_bits=max(own, min(signed_bits - (not signed), most)), signed=signed)


def _has_exact_inverse(number: float | None, type: Any) -> bool:
    if not number or not isinstance(type, Float) or abs(math.frexp(number)[0]) != 0.5:
        return False
    return abs(math.frexp(number)[1]) < min(type.bias, 1023) - 1


def _inverse(x: Any) -> Any:
    return 1 / x


@functools.lru_cache(maxsize=1024)
def _with_constant(ufunc: np.ufunc, at: int, constant: float) -> Callable[[Any], Any]:
    return (lambda x: ufunc(x, constant)) if at else (lambda x: ufunc(constant, x))
