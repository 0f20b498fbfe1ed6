"""Which format an operation has, from those of its operands."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import (
    DEFAULT_FORMAT,
    Fixed,
    Float,
    Format,
    dtype_of,
    is_numpy_integer,
    parse_format,
)
from tailrace.hw.hls.kernel import common_format
from tailrace.hw.hls.values import BINARY64, TracedGraph, Value, constants, exactly, is_truth, is_whole
from tailrace.hw.hls.widths import holding

_INTEGER_WIDTHS = (8, 16, 32, 64)


class Kind(NamedTuple):
    """The format of an operation's result, and whether that is whole and weak, as a `Value` can be."""

    format: Format
    is_whole: bool = False
    is_weak: bool = False

    @property
    def wraps(self) -> bool:
        """Whether each step wraps, as NumPy's integers do."""
        format = self.format
        return self.is_whole and not self.is_weak and isinstance(format, Fixed) and format.overflow == "wrap"


def traced(operands: Sequence[Any]) -> list[Value]:
    """The operands that are no constants."""
    values = [x for x in operands if isinstance(x, Value)]
    if any(value.graph is not values[0].graph for value in values):
        raise InputError("a traced value was kept from another kernel; compute it from this one's arguments")
    return values


def numbers(operands: Sequence[Any]) -> list[Value]:
    """The operands that have a format of their own."""
    return [x for x in traced(operands) if not x.is_weak and not is_truth(x)]


def home(operands: Sequence[Any]) -> Format:
    """The common format of the numbers among them, or else of those that the others came from."""
    return common_format(x.format for x in numbers(operands) or traced(operands))


def promoted(operands: Sequence[Any], *, keeps_whole: bool = True) -> Kind:
    """The kind of an operation on these. One that `keeps_whole` gives an integer for integers."""
    graph, typed = traced(operands)[0].graph, numbers(operands)
    kind = Kind(home(operands), keeps_whole and all(map(is_whole, operands)), not typed)
    if kind.is_weak:
        return kind if kind.is_whole else Kind(graph.real_format)
    if kind.wraps:
        return _wrapping(operands)
    if not kind.is_whole and all(is_numpy_integer(x.format) for x in typed):
        return Kind(float64_of(graph))
    if any(is_numpy_integer(x.format) for x in typed) and all(map(has_numpy_type, typed)):
        return Kind(parse_format(np.result_type(*map(dtype, typed))), kind.is_whole)
    return kind._replace(format=holding_all(kind.format, [x for x in traced(operands) if x.is_weak]))


def _wrapping(operands: Sequence[Any]) -> Kind:
    """As in NumPy, a Python integer takes the other's type, while a count or a NumPy integer has its own."""
    own = [x for x in operands if isinstance(x, np.integer) or (isinstance(x, Value) and x.is_weak)]
    formats = [x.format for x in numbers(operands)] + [parse_format(dtype(x)) for x in own]
    format = common_format(formats)
    assert isinstance(format, Fixed)
    if all(part.width in _INTEGER_WIDTHS for part in formats):
        if format.width > _INTEGER_WIDTHS[-1]:
            return Kind(BINARY64)
        format = replace(format, integer_bits=next(bits for bits in _INTEGER_WIDTHS if bits >= format.width))
    for constant in operands:
        if is_numpy_integer(format) and isinstance(constant, int) and format.overflows(constant):
            raise InputError(f"the constant {constant} lies outside {format}; use astype for a wider type")
    return Kind(format, is_whole=True)


def holding_all(format: Format, values: Sequence[Any]) -> Format:
    """The format, with the integer bits and sign that these constants and weak values need."""
    if not isinstance(format, Fixed):
        return format
    for value in values:
        for end in constants(value) or value.graph.bounds[value.node]:
            exact = exactly(end) if math.isfinite(end) else end
            format = holding(format, exact, exact)
    return format


def float64_of(graph: TracedGraph) -> Format:
    """What NumPy's float64 is in this kernel: its own format, if that is the default or longer."""
    format = graph.real_format
    is_long = isinstance(format, Float) and common_format([format, DEFAULT_FORMAT]) == format
    return format if is_long else BINARY64


def has_numpy_type(x: Value) -> bool:
    """Whether NumPy has a type for its format."""
    return parse_format(dtype_of(x.format)) == x.format


def dtype(x: Any) -> np.dtype[Any]:
    """The type that NumPy would give a value or a constant. float64 stands for formats that it lacks."""
    if not isinstance(x, Value):
        return np.asarray(x).dtype
    if is_truth(x):
        return np.dtype(np.bool_)
    if x.is_weak:
        return np.dtype(np.int64 if x.is_whole else np.float64)
    return dtype_of(x.format)
