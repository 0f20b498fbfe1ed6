"""Lower a kernel graph onto the cores, which gives a word graph."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

from tailrace.cores.formats import Fixed, Float, Format
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.word import Graph, Word, select
from tailrace.cores.operators import (
    add,
    compare,
    convert,
    direct,
    divide,
    erf,
    exp,
    exp2,
    fixed,
    fma,
    fused,
    integer,
    integral,
    log,
    multiply,
    polar,
    power,
    remainder,
    sigmoid,
    trig,
    unpacked,
)
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled, either
from tailrace.hw.hls.intervals import Intervals, intervals
from tailrace.hw.hls.kernel import Kernel, Node, Variable
from tailrace.hw.hls.trace import Function, trace

# A Float node's value is unpacked. A Fixed node's has the format's places, and lies within its limits.
Value: TypeAlias = Unpacked | Scaled | Word

# Each rule takes the operands' values, and then the node's detail if it has one.
LOGIC_RULES: dict[str, Callable[..., Word]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "where": select,
}
FLOAT_RULES: dict[str, Callable[..., Value]] = {
    "identity": lambda x: x,
    "where": unpacked.where,
    "negative": unpacked.negative,
    "absolute": unpacked.absolute,
    "copysign": unpacked.copysign,
    "is_nan": lambda x: x.is_nan,
    "is_inf": lambda x: x.is_inf,
    "less": compare.less,
    "less_equal": compare.less_equal,
    "equal": compare.equal,
    "add": add.add,
    "subtract": add.subtract,
    "multiply": multiply.multiply,
    "divide": divide.divide,
    "fmod": remainder.fmod,
    "remainder": remainder.remainder,
    "sqrt": divide.sqrt,
    "round": integral.round_to_integer,
    "cbrt": power.cube_root,
    "half_power": power.half_power,
    "reciprocal": power.reciprocal,
    "power": power.power,
    "fma": fma.fma,
    "hypot": polar.hypot,
    "arctan2": polar.arctan2,
    "exp": exp.exp,
    "exp2": exp2.exp2,
    "mantissa": lambda x: exp2.frexp(x)[0],
    "expm1": exp2.expm1,
    "log": log.log,
    "log2": lambda x: log.log(x, 2),
    "log10": lambda x: log.log(x, 10),
    "log1p": log.log1p,
    "tanh": sigmoid.tanh,
    "ndtr": sigmoid.ndtr,
    "erf": erf.erf,
    "erfc": erf.erfc,
    "sin": trig.sin,
    "cos": trig.cos,
}
FUSED_RULES: dict[str, Callable[..., fused.Unnormalized]] = {
    "add": fused.add,
    "subtract": fused.subtract,
    "multiply": fused.multiply,
    "identity": lambda x: x,
    "where": fused.where,
    "negative": fused.negative,
    "absolute": fused.absolute,
}
# These are exact, and a number that they give is then fitted to the node's format.
EXACT_FIXED_RULES: dict[str, Callable[..., Scaled | Word]] = {
    "identity": lambda x: x,
    "where": either,
    "negative": fixed.negative,
    "absolute": fixed.absolute,
    "copysign": fixed.copysign,
    "is_nan": lambda x: x.word.graph.word(0),
    "is_inf": lambda x: x.word.graph.word(0),
    "less": fixed.less,
    "less_equal": lambda a, b: ~fixed.less(b, a),
    "equal": fixed.equal,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "fma": lambda a, b, c: a * b + c,
    "round": fixed.rounded,
    "remainder": partial(fixed.aligned, integer.remainder),
    "fmod": partial(fixed.aligned, integer.fmod),
    "bitwise_and": partial(fixed.aligned, operator.and_),
    "bitwise_or": partial(fixed.aligned, operator.or_),
    "bitwise_xor": partial(fixed.aligned, operator.xor),
    "right_shift": lambda x, count: Scaled(integer.right_shift(x.units(0), count.units(0)), 0),
}
# These take the node's format too. Any other primitive is a table, or goes through a float.
ROUNDED_FIXED_RULES: dict[str, Callable[..., Scaled]] = {
    "divide": fixed.divide,
    "reciprocal": lambda x, format: fixed.divide(Scaled(x.word.graph.word(1), 0), x, format),
    "sqrt": fixed.sqrt,
    "floor_divide": lambda a, b, is_whole, format: fixed.floor_divide(a, b, format, is_whole=is_whole),
    "integer_power": lambda x, n, format: Scaled(integer.power(x.units(0), n.units(0), format), 0),
    "left_shift": lambda x, count, limit, format: Scaled(
        select(count.units(0) < limit, integer.left_shift(x.units(0), count.units(0), format), 0), 0
    ),
}


@dataclass(frozen=True, eq=False)
class Lowered:
    """A kernel's ports in a new graph, and the value of each of its nodes. Patterns build on from here."""

    graph: Graph
    arguments: tuple[Port, ...]
    parameters: tuple[Port, ...]
    values: dict[Node, Any]


def lower(kernel: Kernel) -> Lowered:
    """Every operation of the kernel, rounded as written. Values stay unpacked between them."""
    graph = Graph()
    values: dict[Node, Any] = {}

    def port(variable: Variable) -> Port:
        port = Port.input(graph, variable.name, variable.format.width, variable.shape)
        for node, word in zip(variable.nodes.flat, port.words.flat, strict=True):
            if isinstance(node.format, Fixed):
                number = fixed.unpack(word, node.format)
                values[node] = Scaled(number.word.within(*variable.limits), number.places)
            else:
                value = unpacked.unpack(word, node.format)
                values[node] = unpacked.within(value, *variable.range) if kernel.is_fused else value
        return port

    lowered = Lowered(graph, tuple(map(port, kernel.arguments)), tuple(map(port, kernel.parameters)), values)
    _complete(graph, kernel, values)
    return lowered


def inline(function: Function, **arguments: Unpacked | Word) -> Any:
    """A NumPy function of floats and single bits, with one scalar result, inside a graph of one's own."""
    given = {name: Scaled(x, 0) if isinstance(x, Word) else x for name, x in arguments.items()}
    bit = Fixed(1, 0, signed=False)
    kernel = trace(function, format={name: getattr(x, "format", bit) for name, x in given.items()})
    values: dict[Node, Any] = {variable.nodes.item(): given[variable.name] for variable in kernel.arguments}
    _complete(next(iter(arguments.values())).graph, kernel, values)
    (result,) = kernel.results
    return values[result.nodes.item()]


def _complete(graph: Graph, kernel: Kernel, values: dict[Node, Any]) -> None:
    """Adds the value of every node to those of the inputs."""
    bounds = intervals(kernel)
    unrounded: dict[Node, fused.Unnormalized] = {}
    for node in kernel.nodes:
        if node not in values:
            graph.origin = node.origin
            if node.primitive == "table":
                values[node] = node.detail.lower(*table_operand(kernel, node, values), node.format)
            elif isinstance(node.format, Float) and _is_power_of_two(node, node.format):
                values[node] = exp2.whole_power(values[node.operands[0].operands[0]], node.format)
            elif kernel.is_fused and (value := _fuse(node, values, unrounded)) is not None:
                values[node] = value
            else:
                values[node] = _lower_node(graph, node, [values[x] for x in node.operands], bounds)
    graph.origin = None


def _is_power_of_two(node: Node, format: Float) -> bool:
    """Whether it is 2^n in floating point, for a whole number n that the float holds."""
    if node.primitive != "exp2" or node.operands[0].primitive != "cast":
        return False
    whole = node.operands[0].operands[0].format
    bits = min(format.precision, format.bias)
    return isinstance(whole, Fixed) and not whole.fraction_bits and whole.width <= bits


def _fuse(node: Node, values: dict[Node, Any], unrounded: dict[Node, fused.Unnormalized]) -> Value | None:
    """The node's value in a fused kernel, where that differs. Before rounding, it goes to `unrounded`."""
    operands, format = [unrounded.get(x, values[x]) for x in node.operands], node.format
    is_sum_or_product = node.primitive in ("add", "subtract", "multiply")
    if node.primitive == "cast" and isinstance(format, Fixed) and node.operands[0] in unrounded:
        return fused.to_fixed(operands[0], format)
    if node.is_boolean or not isinstance(format, Float):
        return None
    if node.primitive == "cast" and isinstance(operands[0], Scaled):
        value = fused.from_fixed(operands[0], format)
    elif is_sum_or_product or (node.primitive in FUSED_RULES and unrounded.keys() & node.operands):
        numbers = (x if isinstance(x, Word) else fused.Unnormalized.of(x) for x in operands)
        value = FUSED_RULES[node.primitive](*numbers)
    else:
        return None
    if isinstance(value, Unpacked):
        return value
    unrounded[node] = value
    return value.rounded()


def table_operand(kernel: Kernel, node: Node, values: dict[Node, Any]) -> tuple[Unpacked | Scaled, Format]:
    """What goes into a "table" node's hardware, and its format."""
    (operand,), format = node.operands, kernel.table_argument(node)
    return values[operand] if operand.format == format else convert.cast(values[operand], format), format


def to_circuit(kernel: Kernel, lowered: Lowered | None = None) -> Circuit:
    """The kernel from bit patterns to bit patterns."""
    lowered = lowered or lower(kernel)
    results = (
        Port.of(
            r.name,
            r.format.width,
            (to_pattern(lowered.values[node], r.format.width) for node in r.nodes.flat),
            r.shape,
        )
        for r in kernel.results
    )
    return Circuit(
        graph=lowered.graph,
        arguments=lowered.arguments,
        parameters=lowered.parameters,
        results=tuple(results),
    )


def to_pattern(value: Value, width: int | None = None) -> Word:
    """The value's bits. A negative fixed-point number is extended with its sign to `width`."""
    if isinstance(value, Scaled):
        return value.word if width is None else value.word[:width]
    return value if isinstance(value, Word) else unpacked.pack(value)


def _lower_node(graph: Graph, node: Node, operands: list[Any], bounds: Intervals) -> Value:
    format = node.format
    if node.primitive == "constant":
        if node.is_boolean:
            return graph.word(node.detail)
        number = float.fromhex(node.detail)
        if isinstance(format, Fixed):
            return fixed.constant(graph, number if "p" in node.detail else int(node.detail, 16), format)
        return unpacked.constant(graph, number, format)
    if node.primitive == "cast":
        return convert.cast(operands[0], format)
    if node.primitive == "exponent":
        return exp2.frexp(operands[0])[1]
    if all(operand.is_boolean for operand in node.operands):
        return LOGIC_RULES[node.primitive](*operands)
    details = [] if node.detail is None else [node.detail]
    if node.primitive in ("sin", "cos"):
        details = [max(map(abs, bounds[node.operands[0]]))]
    if isinstance(format, Fixed):
        return lower_fixed(node.primitive, operands, details, format)
    return FLOAT_RULES[node.primitive](*operands, *details)


def lower_fixed(primitive: str, operands: list[Any], details: list[Any], format: Fixed) -> Value:
    """A primitive on fixed-point numbers, with a result in that format."""
    operands = [fixed.trimmed(x) if isinstance(x, Scaled) else x for x in operands]
    if primitive in EXACT_FIXED_RULES:
        exact = EXACT_FIXED_RULES[primitive](*operands, *details)
        return fixed.fit(exact, format) if isinstance(exact, Scaled) else exact
    if primitive in ROUNDED_FIXED_RULES:
        return ROUNDED_FIXED_RULES[primitive](*operands, *details, format)
    if primitive in direct.SMOOTH and (
        value := direct.tabulated(direct.SMOOTH[primitive], operands[0], format)
    ):
        return value
    working = convert.enclosing_float(format, operands)
    result = FLOAT_RULES[primitive](*(convert.to_float(x, working) for x in operands), *details)
    assert isinstance(result, Unpacked)
    # Beyond the format's limits the float has too few places for wrapping to mean anything.
    return convert.to_fixed(result, replace(format, overflow="saturate"))
