"""A traced number, and the nodes that hold it, or a constant, in a given format."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import FLOAT64_PRECISION, Fixed, Float, Format
from tailrace.hw.hls.intervals import Intervals
from tailrace.hw.hls.kernel import Interval, KernelGraph, Node, Origin
from tailrace.hw.hls.widths import Quantizer, places_of, sized

BINARY64 = Float(11, 52, subnormals=True)


class TracedGraph(KernelGraph):
    """A kernel graph while the user's function runs."""

    def __init__(self) -> None:
        super().__init__()
        self.ranges: dict[Node, Interval] = {}
        self.bounds = Intervals(self.nodes, self.ranges)
        # The format for arithmetic that no argument's format decides.
        self.real_format: Format = BINARY64
        # Whether every argument is a scalar, so that the function means what it does on whole arrays.
        self.takes_arrays = False
        # Refusals that count even if the function catches them, or that arise where none can be raised.
        self.refusals: list[tuple[str, Origin]] = []


class Choice(NamedTuple):
    """One of several constants, as `np.where(x > 0, 0.5, 0.25)` is. An option is a constant or a choice."""

    condition: Node
    if_true: Any
    if_false: Any

    def constants(self) -> Iterator[Any]:
        """All that it can be."""
        for option in self[1:]:
            yield from option.constants() if isinstance(option, Choice) else [option]

    def map(self, function: Callable[[Any], Any]) -> Choice:
        """The same choice among the function's values."""
        options = (x.map(function) if isinstance(x, Choice) else function(x) for x in self[1:])
        return Choice(self.condition, *options)

    def node(self, leaf: Callable[[Any], Node], select: Callable[[Node, Node, Node], Node]) -> Node:
        """Its multiplexers, from a node for each constant."""
        a, b = (x.node(leaf, select) if isinstance(x, Choice) else leaf(x) for x in self[1:])
        return select(self.condition, a, b)


@dataclass(eq=False, repr=False)
class Value:
    """One number or truth value that the hardware will compute.

    `format` is what it would have as a result. In fixed point its `node` may be wider, or even a float,
    and `fit` may know a cheaper way into the format than a cast.

    A value `is_whole` where NumPy would have an integer. It `is_weak` if it comes from constants and truth
    values alone: like a constant, it then takes the format of the number that it meets.
    """

    graph: TracedGraph
    node: Node
    format: Format
    is_whole: bool = False
    is_weak: bool = False
    choice: Choice | None = None
    fit: Callable[[], Node] | None = None

    def beside(self, node: Node, format: Format, **kind: Any) -> Any:
        """Another value of the same kernel."""
        return type(self)(self.graph, node, format, **kind)


@dataclass(frozen=True)
class Unusable:
    """Stands in an array for an element that cannot be known."""

    cause: str


def is_truth(x: Any) -> bool:
    """Whether it is a truth value, traced or constant."""
    return x.node.is_boolean if isinstance(x, Value) else isinstance(x, bool | np.bool_)


def is_whole(x: Any) -> bool:
    """Whether it is an integer or a truth value, traced or constant."""
    return is_truth(x) or (x.is_whole if isinstance(x, Value) else isinstance(x, Integral))


def has_no_fraction(format: Format) -> bool:
    """Whether an argument of that format is an integer."""
    return isinstance(format, Fixed) and not format.fraction_bits


def known(x: Any) -> Any:
    """A constant as it is, a choice for a value that can only be one of some constants, or else None."""
    if isinstance(x, Value):
        return Choice(x.node, np.True_, np.False_) if x.node.is_boolean else x.choice
    if isinstance(x, Unusable):
        raise InputError(x.cause)
    if not isinstance(x, Real | np.bool_ | Choice):
        raise InputError(f"{x!r} is not a real number, so it cannot be a constant of a kernel")
    return x


def constants(x: Any) -> list[Any]:
    """All that x can be, if it is `known`, and else nothing."""
    options = known(x)
    return [] if options is None else list(options.constants()) if isinstance(options, Choice) else [options]


def exactly(constant: Any) -> Fraction:
    """An integer with all its bits, or any other finite constant as binary64 has it."""
    return Fraction(int(constant) if is_whole(constant) else float(constant))


def in_float(x: Any, graph: TracedGraph, format: Float) -> Node:
    """The node of a value or constant in that format. A constant that the format's range loses is refused."""

    def leaf(constant: Any) -> Node:
        if is_lost(value := float(constant), format):
            raise InputError(
                f"the constant {value:.6g} would be {format.decode(format.encode(value)):.6g} in {format}; "
                "use a format with more exponent bits, such as e11m31, or rescale the formula"
            )
        # In hexadecimal, -0.0 differs from 0.0 and NaN equals itself.
        return graph.node("constant", (), format, detail=value.hex())

    if (options := known(x)) is None:
        node: Node = x.node
        return node if node.format == format else graph.node("cast", (node,), format)
    if isinstance(options, Choice):
        return options.node(leaf, lambda *operands: graph.node("where", operands, format))
    return leaf(options)


def is_lost(value: float, format: Float) -> bool:
    """Whether the constant overflows the format, or lies so far below normal that half its bits go."""
    if not value or not math.isfinite(value) or -format.bias < math.frexp(value)[1] - 1 < format.bias:
        return False
    return not abs(float(format.decode(format.encode(value))) / value - 1) <= 2 ** (-format.precision / 2)


def in_fixed(x: Any, graph: TracedGraph, quantize: Quantizer = lambda value: value) -> Node:
    """The node of a fixed-point value as it is, or of finite constants in as few bits as they take."""

    def leaf(constant: Any) -> Node:
        value = quantize(exactly(constant))
        # A long integer is spelled without an exponent, and so keeps all its bits.
        is_long = value.denominator == 1 and value.numerator.bit_length() > FLOAT64_PRECISION
        detail = hex(value.numerator) if is_long else float(value).hex()
        return graph.node("constant", (), sized(value, value, places_of(value), "nearest"), detail=detail)

    def select(condition: Node, *options: Node) -> Node:
        formats = [option.format for option in options if isinstance(option.format, Fixed)]
        ends = [Fraction(end, 2**format.fraction_bits) for format in formats for end in format.limits]
        places = max(format.fraction_bits for format in formats)
        return graph.node("where", (condition, *options), sized(min(ends), max(ends), places, "nearest"))

    if (options := known(x)) is None:
        node: Node = x.node
        return node
    return options.node(leaf, select) if isinstance(options, Choice) else leaf(options)
