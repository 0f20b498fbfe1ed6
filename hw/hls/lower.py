"""Lower a kernel graph onto the cores, which gives a word graph."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Float
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.word import Graph, Word, select
from tailrace.cores.operators import add, compare, divide, erf, exp, integral, multiply, power, trig, unpacked
from tailrace.cores.operators.rounding import cast
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.hw.hls.kernel import Kernel, Node, Variable

Value: TypeAlias = Unpacked | Word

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
    "sqrt": divide.sqrt,
    "round": integral.round_to_integer,
    "half_power": power.half_power,
    "exp": exp.exp,
    "erf": erf.erf,
    "erfc": erf.erfc,
    "sin": trig.sin,
    "cos": trig.cos,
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
            values[node] = unpacked.unpack(word, _as_float(node))
        return port

    lowered = Lowered(graph, tuple(map(port, kernel.arguments)), tuple(map(port, kernel.parameters)), values)
    for node in kernel.nodes:
        if node not in values:
            values[node] = _lower_node(graph, node, [values[operand] for operand in node.operands])
    return lowered


def to_circuit(kernel: Kernel) -> Circuit:
    """The kernel from bit patterns to bit patterns."""
    lowered = lower(kernel)
    results = (
        Port.of(r.name, r.format.width, (to_pattern(lowered.values[node]) for node in r.nodes.flat), r.shape)
        for r in kernel.results
    )
    return Circuit(
        graph=lowered.graph,
        arguments=lowered.arguments,
        parameters=lowered.parameters,
        results=tuple(results),
    )


def to_pattern(value: Value) -> Word:
    """The value's bits."""
    return value if isinstance(value, Word) else unpacked.pack(value)


def _lower_node(graph: Graph, node: Node, operands: list[Any]) -> Value:
    if node.primitive == "constant":
        if node.is_boolean:
            return graph.word(node.detail)
        return unpacked.constant(graph, float.fromhex(node.detail), _as_float(node))
    if node.primitive == "table":
        value: Value = node.detail.lower(operands[0], node.operands[0].format, node.format)
        return value
    if node.primitive == "cast":
        return cast(operands[0], _as_float(node))
    if all(operand.is_boolean for operand in node.operands):
        return LOGIC_RULES[node.primitive](*operands)
    return FLOAT_RULES[node.primitive](*operands, *([] if node.detail is None else [node.detail]))


def _as_float(node: Node) -> Float:
    if not isinstance(node.format, Float):
        raise InputError(f"kernels cannot use {node.format} yet; use a Float format")
    return node.format
