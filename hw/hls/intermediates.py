"""The nodes of one arithmetic operation. In fixed point, an intermediate takes the bits that its range needs.

Where that range is too long, as that of exp(x) or of a tenth square in a row, the value goes on in a float.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tailrace.cores.errors import InputError
from tailrace.cores.formats import FRACTION_BITS, Fixed, Float, Format
from tailrace.cores.operators.direct import SMOOTH
from tailrace.hw.hls import widths
from tailrace.hw.hls.intervals import ALGEBRAIC
from tailrace.hw.hls.kernel import Node, common_format
from tailrace.hw.hls.promotion import Kind, numbers, traced
from tailrace.hw.hls.values import (
    TracedGraph,
    Value,
    constants,
    exactly,
    in_fixed,
    in_float,
    known,
)

# These have only the places of their operands, and the next ones none.
_REMAINDERS = {"remainder", "fmod"}
_UNROUNDED = {"identity", "where", "negative", "absolute", "copysign", "add", "subtract", *_REMAINDERS}
_INTEGRAL = {
    *("round", "floor_divide", "integer_power"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"),
}
KEEP_WHOLE = _UNROUNDED - {"copysign"} | _INTEGRAL | {"multiply", "fma"}
_RING = {"identity", "where", "negative", "absolute", "add", "subtract", "multiply", "fma"}


@dataclass(frozen=True, eq=False)
class Operation:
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
        """An operand that is traced."""
        return traced(self.operands)[0]

    def value(self) -> Any:
        """Its result."""
        format = self.kind.format
        if self.kind.is_weak:
            return self._value(self._exact(Fixed(64, 0)))
        if isinstance(format, Float):
            return self._value(self._in_float(format))
        if self.kind.wraps:
            return self._value(self._fitted(format))
        for constant in self._constants:
            if not math.isfinite(constant):
                raise widths.unheld(constant, format)
        value = self._in_fixed(format)
        ends = self.first.graph.bounds[value.node]
        if not numbers(self.operands) and max(map(abs, ends)) < 2.0**format.width:
            # No argument has a say in this format, so it holds all that the result can be.
            return self.first.beside(value.node, widths.holding(format, *ends, widths.working_places(format)))
        return value

    @property
    def _constants(self) -> list[Any]:
        return [constant for x in self.operands for constant in constants(x)]

    def _in_fixed(self, format: Fixed) -> Any:
        if self.kind.is_whole:
            return self._value(self._exact(format), partial(self._fitted, format))
        if any(known(x) is None and isinstance(x.node.format, Float) for x in self.operands):
            return self._spilled(format)
        node = self._intermediate(format)
        value = self._spilled(format) if node is None else self._value(node)
        # Rounded down at once, 10 × 0.1 would show the error of the constant as a whole unit.
        is_coarse = (
            format.rounding != "nearest" and not format.fraction_bits and any(c % 1 for c in self._constants)
        )
        if not (self.guard or self.is_exact or is_coarse) and (node or self._reads_narrow_operands(format)):
            value.fit = partial(self._fitted, format)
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
        working = enclosing([format], [x.node for x in self.operands if known(x) is None], is_exact=False)
        return recast(
            self._node([in_float(x, graph, working) for x in self.operands], working), graph, format
        )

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


def settled(x: Any, *, saturates: bool = False) -> Any:
    """A value or constant that was computed with guard places, rounded as any intermediate is."""
    if not isinstance(x, Value) or known(x) is not None or x.is_whole or isinstance(x.format, Float):
        return x
    graph, node, format = x.graph, x.node, x.format
    places = widths.working_places(format)
    if isinstance(node.format, Float) or node.format.fraction_bits <= places:
        return x
    rounded = widths.intermediate(_draft("cast", (node,), format), graph.bounds, format, places)
    assert rounded is not None
    fit = partial(recast, node, graph, replace(format, overflow="saturate") if saturates else format)
    return x.beside(recast(node, graph, rounded), format, fit=fit)


def narrowed(y: Any, format: Fixed, *, saturates: bool = True) -> Any:
    """A float's value as an intermediate of that format: in fixed point again if its range is short."""
    graph, node = y.graph, y.node
    places = widths.working_places(format)
    short = widths.intermediate(_draft("cast", (node,), format), graph.bounds, format, places)
    fit = partial(recast, node, graph, replace(format, overflow="saturate") if saturates else format)
    return y.beside(
        recast(node, graph, short) if short and widths.is_narrow(short, format) else node, format, fit=fit
    )


def _draft(primitive: str, operands: tuple[Node, ...], format: Format, detail: Hashable = None) -> Node:
    """A node outside the graph, to find the interval of."""
    return Node(primitive, operands, format, False, detail, -1, operands[0].origin)


def recast(node: Node, graph: TracedGraph, format: Format) -> Node:
    """The node in that format."""
    return node if node.format == format else graph.node("cast", (node,), format)


def enclosing(floats: Sequence[Format], nodes: Sequence[Node], *, is_exact: bool) -> Float:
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
