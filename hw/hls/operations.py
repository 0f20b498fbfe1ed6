"""Primitives applied to traced values and constants: each becomes nodes of the right formats."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import FRACTION_BITS, Fixed, Float, Format, numbers_of, parse_format
from tailrace.cores.operators.direct import SMOOTH
from tailrace.hw.hls import widths
from tailrace.hw.hls.intervals import ALGEBRAIC
from tailrace.hw.hls.kernel import Node, common_format
from tailrace.hw.hls.promotion import Kind, holding_all, home, promoted, traced
from tailrace.hw.hls.values import (
    BINARY64,
    Choice,
    TracedGraph,
    Value,
    constants,
    exactly,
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

# These have only the places of their operands, and the next ones none.
_REMAINDERS = {"remainder", "fmod"}
_UNROUNDED = {"identity", "where", "negative", "absolute", "copysign", "add", "subtract", *_REMAINDERS}
_INTEGRAL = {
    *("round", "floor_divide", "integer_power"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"),
}
_KEEP_WHOLE = _UNROUNDED - {"copysign"} | _INTEGRAL | {"multiply", "fma"}
_RING = {"identity", "where", "negative", "absolute", "add", "subtract", "multiply", "fma"}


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
    kind = promoted(operands, keeps_whole=primitive in _KEEP_WHOLE and not is_real)
    return _Operation(primitive, _frozen(operands), kind, (), commutes, detail, guard, is_exact).value()


def compare(primitive: str, *operands: Any, is_short: bool = False) -> Any:
    """A comparison or a test, on the operands' own values: neither range nor places of one limit the other.

    A constant that `is_short` already is not cut to the places that decide.
    """
    first, format = traced(operands)[0], home(operands)
    graph, own = first.graph, [x.node for x in traced(operands) if known(x) is None]
    floats = [node.format for node in own if isinstance(node.format, Float)]
    options = [constant for x in operands for constant in constants(x)]
    if floats or not all(map(math.isfinite, options)):
        working = _enclosing(floats or [BINARY64], own, is_exact=True)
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
    return _Operation("where", _frozen(options), kind, (test,)).value()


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
        node = _cast(in_fixed(x, graph) if is_finite else x.node, graph, format)
    return x.beside(node, format, is_whole=has_no_fraction(format))


def truth(x: Any) -> Any:
    """Whether a value or a constant differs from zero."""
    if not isinstance(x, Value):
        return np.bool_(known(x))
    return x if is_truth(x) else logical("not", compare("equal", x, 0))


def look_up(x: Value, table: Hashable, format: Format | None) -> Any:
    """A table's result, in that format or else in that of x."""
    kind = promoted([x], keeps_whole=False)
    if isinstance(kind.format, Float):
        operand = in_float(x, x.graph, kind.format)
    else:
        operand = cast(x, kind.format).node if constants(x) else x.node
    format = format or kind.format
    return x.beside(x.graph.node("table", (operand,), format, detail=table), format)


def settled(x: Any, *, saturates: bool = False) -> Any:
    """A value or constant that was computed with guard places, rounded as any intermediate is."""
    if not isinstance(x, Value) or known(x) is not None or x.is_whole or isinstance(x.format, Float):
        return x
    graph, node, format = x.graph, x.node, x.format
    if isinstance(node.format, Float) or node.format.fraction_bits <= (
        places := widths.working_places(format)
    ):
        return x
    rounded = widths.intermediate(_draft("cast", (node,), format), graph.bounds, format, places)
    assert rounded is not None
    fit = partial(_cast, node, graph, replace(format, overflow="saturate") if saturates else format)
    return x.beside(_cast(node, graph, rounded), format, fit=fit)


def narrowed(y: Any, format: Format, *, saturates: bool = True) -> Any:
    """A float's value as an intermediate of that format: in fixed point again if its range is short."""
    if isinstance(format, Float):
        return cast(y, format)
    graph, node = y.graph, y.node
    places = widths.working_places(format)
    short = widths.intermediate(_draft("cast", (node,), format), graph.bounds, format, places)
    fit = partial(_cast, node, graph, replace(format, overflow="saturate") if saturates else format)
    return y.beside(
        _cast(node, graph, short) if short and widths.is_narrow(short, format) else node, format, fit=fit
    )


@dataclass(frozen=True, eq=False)
class _Operation:
    """A primitive on the truth values `tests` and the numbers `operands`."""

    primitive: str
    operands: Sequence[Any]
    kind: Kind
    tests: tuple[Node, ...]
    commutes: bool = False
    detail: Hashable = None
    guard: int = 0
    is_exact: bool = False

    @property
    def first(self) -> Value:
        return traced(self.operands)[0]

    def value(self) -> Any:
        format, graph = self.kind.format, self.first.graph
        if self.kind.is_weak:
            return self._value(self._exact(Fixed(64, 0)))
        if isinstance(format, Float):
            return self._value(self._in_float(format))
        if self.kind.wraps:
            return self._value(self._fitted(format))
        for constant in (constant for x in self.operands for constant in constants(x)):
            if not math.isfinite(constant):
                widths.holding(format, constant, constant)
        if self.kind.is_whole:
            value = self._value(self._exact(format), fit=partial(self._fitted, format))
        elif any(known(x) is None and isinstance(x.node.format, Float) for x in self.operands):
            value = self._spilled(format)
        elif node := self._intermediate(format):
            value = self._value(
                node, fit=None if self.guard or self.is_exact else partial(self._fitted, format)
            )
        else:
            value = self._spilled(format)
            if self._reads_narrow_operands(format):
                value.fit = partial(self._fitted, format)
        if not any(known(x) is None and not x.is_weak for x in self.operands):
            # No argument has a say in this format, so it holds all that the result can be.
            ends = graph.bounds[value.node]
            if max(map(abs, ends)) < 2.0**format.width:
                places = widths.working_places(format)
                return self.first.beside(value.node, widths.holding(format, *ends, places))
        return value

    def _value(self, node: Node, fit: Callable[[], Node] | None = None) -> Any:
        format, is_whole, is_weak = self.kind
        return self.first.beside(node, format, is_whole=is_whole, is_weak=is_weak, fit=fit)

    def _node(self, operands: Sequence[Node], format: Format) -> Node:
        ordered = sorted(operands, key=lambda node: node.number) if self.commutes else operands
        return self.first.graph.node(self.primitive, (*self.tests, *ordered), format, detail=self.detail)

    def _in_float(self, format: Float) -> Node:
        """Fixed-point operands that lie outside the float's range first get a longer exponent."""
        graph = self.first.graph
        working = _enclosing([format], [x.node for x in self.operands if known(x) is None], is_exact=False)
        return _cast(self._node([in_float(x, graph, working) for x in self.operands], working), graph, format)

    def _spilled(self, format: Fixed) -> Any:
        """In a float, since an operand or the result has too long a range for fixed point."""
        if self.primitive in {"floor_divide", *_REMAINDERS}:
            raise InputError(
                f"the operands of this {self.primitive} can be too large to keep their last places; "
                "bound them with ranges=, np.clip or tr.cast"
            )
        working = widths.stand_in(format)
        node = self._node([in_float(x, self.first.graph, working) for x in self.operands], working)
        if self.primitive in ("multiply", "divide"):  # a later factor may scale up what is tiny here
            return self._value(node)
        return narrowed(self.first.beside(node, working), format, saturates=self.primitive not in ALGEBRAIC)

    def _fixed_operands(self, places: int, significant: int) -> list[Node]:
        graph = self.first.graph
        nodes = []
        for position, x in enumerate(self.operands):
            others = [
                in_fixed(y, graph)
                for k, y in enumerate(self.operands[:2])
                if k != position and known(x) is not None
            ]
            quantize = widths.quantizer(self.primitive, position, others, graph.bounds, places, significant)
            nodes.append(in_fixed(x, graph, quantize))
        return nodes

    def _sized(self, format: Fixed) -> tuple[list[Node], Fixed | None]:
        """The operands' nodes, and the format that holds every result."""
        places = widths.working_places(format) + self._extra_places(format)
        nodes = self._fixed_operands(places, widths.constant_bits(format))
        own = [node.format.fraction_bits for node in nodes]
        if self.primitive in _UNROUNDED | _INTEGRAL:
            places = max(own) * (self.primitive in _UNROUNDED)
        elif self.primitive in ("multiply", "fma"):
            exact = max([sum(own[:2]), *own[2:]])
            places = exact if self.is_exact else min(exact, places)
        draft = _draft(self.primitive, (*self.tests, *nodes), format, self.detail)
        return nodes, widths.intermediate(draft, self.first.graph.bounds, format, places)

    def _extra_places(self, format: Fixed) -> int:
        """The guard places, and those that a chain of products keeps for a very small constant in it."""
        if self.primitive not in ("multiply", "divide") or self.is_exact:
            return self.guard
        inherited, added = [self.guard], [0]
        for position, x in enumerate(self.operands):
            is_divisor = self.primitive == "divide" and position
            needed = widths.places_for_divisor if is_divisor else widths.places_for_factor
            added += [needed(exactly(constant), format) for constant in constants(x)]
            if known(x) is None and x.node.primitive in ("multiply", "divide", "negative") and not is_divisor:
                inherited.append(x.node.format.fraction_bits - widths.working_places(format))
        return max(inherited) + max(added)

    def _exact(self, format: Fixed) -> Node:
        nodes, result = self._sized(format)
        if result is None or result.width > widths.WIDEST:
            raise InputError(
                f"this value can need over {widths.WIDEST} bits; bound what it is made of with ranges=, "
                "or round that to a format with tr.cast"
            )
        return self._node(nodes, result)

    def _intermediate(self, format: Fixed) -> Node | None:
        """In fixed point, unless a float serves better. A float would lose the bits that wrapping keeps."""
        if self.primitive in _INTEGRAL | _REMAINDERS or (
            self.primitive in _RING and format.overflow == "wrap"
        ):
            return self._exact(format)
        nodes, result = self._sized(format)
        if result is None:
            return None
        if self.primitive in ALGEBRAIC:
            is_fixed = widths.is_affordable(result, format)
        else:
            is_fixed = widths.is_narrow(result, format) and self._reads_narrow_operands(format)
        return self._node(nodes, result) if is_fixed else None

    def _reads_narrow_operands(self, format: Fixed) -> bool:
        """A function in fixed point keeps every bit of its operands, which its tables must be able to."""
        widest = max((x.node.format.width for x in traced(self.operands) if known(x) is None), default=0)
        if self.primitive in ALGEBRAIC:
            return widest <= max(3 * format.width, 64)
        return widest <= max(format.width, widths.stand_in(format).precision, 64 * (self.primitive in SMOOTH))

    def _fitted(self, format: Fixed) -> Node:
        """Straight into the format, which spares a divider or a table the bits that would saturate."""
        is_sum = self.primitive in ("add", "subtract", "where") and format.fraction_bits
        return self._node(
            self._fixed_operands(format.fraction_bits, 0 if is_sum else widths.constant_bits(format)), format
        )


def _frozen(operands: Sequence[Any]) -> list[Any]:
    """Copies, which an update in place cannot change before `fit` looks at them."""
    return [replace(x, fit=None) if isinstance(x, Value) else known(x) for x in operands]


def _draft(primitive: str, operands: tuple[Node, ...], format: Format, detail: Hashable = None) -> Node:
    """A node outside the graph, to find the interval of."""
    return Node(primitive, operands, format, False, detail, -1, operands[0].origin)


def _cast(node: Node, graph: TracedGraph, format: Format) -> Node:
    return node if node.format == format else graph.node("cast", (node,), format)


def _truth(x: Any, graph: TracedGraph, format: Format) -> Node:
    if not isinstance(x, Value):
        return graph.node("constant", (), format, is_boolean=True, detail=bool(known(x)))
    node: Node = truth(x).node
    return node


def _enclosing(floats: Sequence[Format], nodes: Sequence[Node], *, is_exact: bool) -> Float:
    """The common float, with the range and, if `is_exact`, the precision that these nodes' formats need."""
    result = common_format(floats)
    assert isinstance(result, Float)
    for format in (node.format for node in nodes):
        if isinstance(format, Float):
            bits = format.exponent_bits
        elif (
            format.integer_bits > result.bias
            or format.fraction_bits >= result.bias + result.subnormals * result.fraction_bits
        ):
            bits = max(format.integer_bits, format.fraction_bits + 1).bit_length() + 1
        else:
            bits = 0
        precision = min(format.width - 1, FRACTION_BITS[-1]) if is_exact and isinstance(format, Fixed) else 0
        result = Float(
            max(result.exponent_bits, bits), max(result.fraction_bits, precision), result.subnormals
        )
    return result
