"""Primitives applied to traced values and constants: each becomes nodes of the right formats."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tailrace.cores.formats import Float, Format, numbers_of, parse_format
from tailrace.hw.hls import widths
from tailrace.hw.hls.intermediates import KEEP_WHOLE, Operation, enclosing, recast
from tailrace.hw.hls.kernel import Node
from tailrace.hw.hls.promotion import holding_all, home, promoted, traced
from tailrace.hw.hls.values import (
    BINARY64,
    Choice,
    TracedGraph,
    Value,
    constants,
    has_no_fraction,
    in_fixed,
    in_float,
    is_lost,
    is_truth,
    is_whole,
    known,
)

# A choice among more constants than this is computed like any other number.
MOST_CHOICES = 64


def apply(
    primitive: str,
    *operands: Any,
    commutes: bool = False,
    detail: Hashable = None,
    guard: int = 0,
    is_exact: bool = False,
    is_real: bool = False,
) -> Any:
    """A primitive on numbers. With `is_real` the result is no integer, even if the operands are.

    In fixed point, the result and the constants keep `guard` more places, and a product that `is_exact` all.
    """
    kind = promoted(operands, keeps_whole=primitive in KEEP_WHOLE and not is_real)
    return Operation(primitive, _frozen(operands), kind, (), commutes, detail, guard, is_exact).value()


def compare(primitive: str, *operands: Any, is_short: bool = False) -> Any:
    """A comparison or a test, on the operands' own values: neither range nor places of one limit the other.

    A constant that `is_short` already is not cut to the places that decide.
    """
    first, format = traced(operands)[0], home(operands)
    graph, own = first.graph, [x.node for x in traced(operands) if known(x) is None]
    floats = [node.format for node in own if isinstance(node.format, Float)]
    options = [constant for x in operands for constant in constants(x)]
    if floats or not all(map(math.isfinite, options)):
        working = enclosing(floats or [BINARY64], own, is_exact=True)
        if any(is_lost(float(constant), working) for constant in options):
            working = replace(working, exponent_bits=max(working.exponent_bits, 12))
        nodes = [in_float(x, graph, working) for x in operands]
    else:
        quantize = widths.quantizer(primitive, 0, own, graph.bounds, 0, 0)
        nodes = [
            in_fixed(x, graph, quantize) if own and not is_short else in_fixed(x, graph) for x in operands
        ]
    if primitive == "equal":
        nodes.sort(key=lambda node: node.number)
    return first.beside(graph.node(primitive, tuple(nodes), nodes[0].format, is_boolean=True), format)


def logical(primitive: str, *operands: Any) -> Any:
    """A primitive on truth values. A number is true unless it is zero."""
    first, format = traced(operands)[0], home(operands)
    nodes = tuple(_truth(x, first.graph, format) for x in operands)
    return first.beside(first.graph.node(primitive, nodes, format, is_boolean=True), format)


def where(condition: Any, if_true: Any, if_false: Any, *, widens: bool = True) -> Any:
    """np.where. With `widens`, a fixed-point result gets the integer bits of a constant that it passes on."""
    if not isinstance(condition, Value):
        return if_true if condition else if_false
    options = (if_true, if_false)
    if all(map(is_truth, options)):
        return logical("where", condition, *options)
    format = home([condition, *options])
    test = _truth(condition, condition.graph, format)
    if all(map(constants, options)) and sum(len(constants(x)) for x in options) <= MOST_CHOICES:
        return chosen(Choice(test, *map(known, options)), condition, format)
    kind = promoted(options)
    if widens and not kind.is_weak:
        kind = kind._replace(format=holding_all(kind.format, [x for x in options if constants(x)]))
    return Operation("where", _frozen(options), kind, (test,)).value()


def chosen(choice: Choice, beside: Value, format: Format) -> Any:
    """The value of a choice whose conditions came from numbers of that format."""
    graph, dtype = beside.graph, np.result_type(*(x if is_whole(x) else float(x) for x in choice.constants()))
    choice = choice.map(float if dtype.kind in "fO" else dtype.type)
    if dtype.kind == "b":
        node = choice.node(
            lambda constant: _truth(constant, graph, format),
            lambda *operands: graph.node("where", operands, format, is_boolean=True),
        )
        return beside.beside(node, format)
    is_integer = dtype.kind in "iu"
    node = in_fixed(choice, graph) if is_integer else in_float(choice, graph, BINARY64)
    value = beside.beside(node, format, is_whole=is_integer, is_weak=True, choice=choice)
    return cast(value, parse_format(dtype)) if is_integer and dtype != np.int64 else value


def cast(x: Any, format: Format) -> Any:
    """A value or a constant, rounded to the format, and saturated or wrapped."""
    if not isinstance(x, Value):
        return numbers_of(format.encode(known(x)), format)[()]
    graph, options = x.graph, known(x)
    if options is not None and isinstance(format, Float):
        node = in_float(options.map(partial(cast, format=format)), graph, format)
    elif x.fit and x.format == format:
        node = x.fit()
    else:
        is_finite = options is not None and all(map(math.isfinite, options.constants()))
        node = recast(in_fixed(x, graph) if is_finite else x.node, graph, format)
    return x.beside(node, format, is_whole=has_no_fraction(format))


def truth(x: Any) -> Any:
    """Whether a value or a constant differs from zero."""
    if not isinstance(x, Value):
        return np.bool_(known(x))
    return x if is_truth(x) else logical("not", compare("equal", x, 0))


def look_up(x: Value, table: Hashable, format: Format | None) -> Any:
    """A table's result, in that format or else in that of x."""
    kind = promoted([x], keeps_whole=False)
    operand = in_float(x, x.graph, kind.format) if isinstance(kind.format, Float) else x.node
    format = format or kind.format
    return x.beside(x.graph.node("table", (operand,), format, detail=table), format)


def _frozen(operands: Sequence[Any]) -> list[Any]:
    """Copies, which an update in place cannot change before `fit` looks at them."""
    return [replace(x, fit=None) if isinstance(x, Value) else known(x) for x in operands]


def _truth(x: Any, graph: TracedGraph, format: Format) -> Node:
    if not isinstance(x, Value):
        return graph.node("constant", (), format, is_boolean=True, detail=bool(known(x)))
    node: Node = truth(x).node
    return node
