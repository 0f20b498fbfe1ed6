"""What a function returned, as variables. Here fixed point finally rounds and saturates to its format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import FIXED_WIDTHS, Boolean, Fixed, Float, Format, is_numpy_integer, parse_format
from tailrace.hw.hls import widths
from tailrace.hw.hls.blame import located
from tailrace.hw.hls.kernel import Node, Origin, Variable, ancestors, elementwise
from tailrace.hw.hls.operations import cast
from tailrace.hw.hls.promotion import holding_all, home, numbers, traced
from tailrace.hw.hls.values import (
    BINARY64,
    TracedGraph,
    Value,
    constants,
    exactly,
    in_fixed,
    in_float,
    is_truth,
    is_whole,
)

# A constant that the result's last place would change by more than this share gets more places.
COARSEST_CONSTANT = 1 / 16


def variables(
    graph: TracedGraph, arrays: Mapping[str, Any], fallback: Format, headroom: int = 0
) -> list[Variable]:
    """A variable for each object array of values and constants. Constants alone take `fallback`.

    With `headroom`, they are the terms of sums that have that many more integer bits.
    """
    values = traced([item for array in arrays.values() for item in array.flat])
    reused = set(ancestors(operand for value in values for operand in value.node.operands))

    def node(item: Any, format: Format | Boolean) -> Node:
        if isinstance(format, Boolean):
            is_constant = not isinstance(item, Value)
            return (
                graph.node("constant", (), fallback, is_boolean=True, detail=bool(item))
                if is_constant
                else item.node
            )
        if isinstance(format, Float):
            return in_float(item, graph, format)
        if not isinstance(item, Value):
            return graph.node("cast", (in_fixed(item, graph),), format)
        # A value that others need in full is not built a second time.
        is_shared = item.node in reused and format.overflow == "saturate"
        result: Node = cast(replace(item, fit=None) if is_shared else item, format).node
        return result

    def variable(name: str, array: Any) -> Variable:
        try:
            format = _format(list(array.flat), fallback)
            if headroom and isinstance(format, Fixed):
                format = _term_format(numbers(array.ravel()), format, headroom)
            return Variable(name, format, elementwise(partial(node, format=format), array))
        except InputError as error:
            made = next((value.node.origin for value in traced(array.ravel())), Origin("", 0))
            raise InputError(located(str(error), made)) from None

    return [variable(name, array) for name, array in arrays.items()]


def _term_format(values: Sequence[Value], format: Fixed, headroom: int) -> Fixed:
    """The format with the integer bits that the values need, up to `headroom` more and a sign.

    As in np.sum, NumPy's integers become 64 bits wide. Other formats that wrap stay as they are.
    """
    if is_numpy_integer(format):
        return replace(format, integer_bits=64)
    bits = min(format.integer_bits + headroom, FIXED_WIDTHS[-1] - headroom - format.fraction_bits - 1)
    if format.overflow == "wrap" or bits < format.integer_bits:
        return format
    widest = replace(format, integer_bits=bits + 1, signed=True)
    for value in values:
        ends: Any = value.graph.bounds[value.node]
        # An interval's ends are rounded outwards, and so can lie beyond the node's own format.
        for bound in (own for own in (value.node.format, widest) if isinstance(own, Fixed)):
            least, greatest = (Fraction(end, 2**bound.fraction_bits) for end in bound.limits)
            ends = [min(max(end, least), greatest) for end in ends]
        format = widths.holding(format, *ends)
    return format


def _format(items: Sequence[Any], fallback: Format) -> Format | Boolean:
    """That of the numbers among them. It is widened for constants and counts that it could not hold."""
    if all(map(is_truth, items)):
        return Boolean()
    format = home(items) if traced(items) else fallback
    weak = [x for x in items if not numbers([x])]
    is_integer = all(map(is_whole, weak))
    if isinstance(format, Float):
        counts = [x.graph.bounds[x.node] for x in traced(weak) if is_integer and len(weak) == len(items)]
        return parse_format(np.int64) if np.abs(counts).max(initial=0) > 2**format.precision else format
    if is_numpy_integer(format) and not is_integer:
        return BINARY64
    holding = holding_all(format, weak)
    assert isinstance(holding, Fixed)
    if is_numpy_integer(format):
        return format if holding == format else parse_format(np.int64) if holding.width < 64 else holding
    for value in (exactly(constant) for x in weak for constant in constants(x) if len(weak) == len(items)):
        if abs(round(value * 2**format.fraction_bits) / 2**format.fraction_bits - value) > (
            abs(value) * COARSEST_CONSTANT if format.fraction_bits else 0
        ):
            kept = widths.addend(value, 0, widths.constant_bits(format))
            holding = widths.holding(holding, kept, kept, widths.places_of(kept))
    return holding
