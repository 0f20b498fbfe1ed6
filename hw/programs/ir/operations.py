"""What each operation on values means, as a word graph. The model and the hardware both start from here.

Functions of floats and fixed-point numbers get their meaning from the kernels' tracer.
"""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tailrace.cores.formats import Boolean, Fixed, Float, Format
from tailrace.cores.graph import word as words
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.model import Model
from tailrace.cores.graph.word import Graph, Word
from tailrace.cores.operators import convert, fixed, integer, unpacked
from tailrace.cores.operators.dot import dot_circuit, prepare_circuit, prepared_width
from tailrace.cores.scaled import Scaled
from tailrace.hw.hls.kernel import Kernel, Node
from tailrace.hw.hls.lower import FLOAT_RULES, LOGIC_RULES, to_circuit, to_pattern
from tailrace.hw.hls.trace import trace
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import BOOL, Integer, Type, Value


@dataclass(frozen=True)
class Operation:
    """A value without its symbols: each operand is a constant, or only a type."""

    op: str
    operands: tuple[Value | Type, ...]
    detail: Any
    type: Type

    @classmethod
    def of(cls, value: Value) -> Self:
        """What computes the value from those of its operands that are not constant."""
        operands = tuple(x.type if x.constant is None else x for x in value.operands)
        return cls(value.op, operands, value.detail, value.type)

    def circuit(self) -> Circuit:
        """From the patterns `x0`, `x1`, ... of the operands that are not constant, to `result`."""
        graph, ports = Graph(), list[Port]()
        operands: list[tuple[Word, Type]] = []
        for operand in self.operands:
            if isinstance(operand, Value):
                operands.append((graph.word(operand.detail), operand.type))
            else:
                ports.append(Port.input(graph, f"x{len(ports)}", operand.width))
                word = ports[-1].word
                is_integer = isinstance(operand, Integer)
                operands.append((read_pattern(word, operand) if is_integer else word, operand))
        width = self.type.width
        result = Port.of("result", width, [self.compute(operands)[:width]])
        return Circuit(graph=graph, arguments=tuple(ports), results=(result,))

    def folded(self) -> int:
        """The result's pattern, where all operands are constant."""
        circuit = self.circuit()
        known = circuit.results[0].word.constant
        return int(Model(circuit)({})["result"].item()) if known is None else known

    def compute(self, operands: list[tuple[Word, Type]]) -> Word:
        """From integers and the patterns of other numbers. The result's low bits are its pattern."""
        xs = [word for word, _ in operands]
        match self.op:
            case "linear":
                return _linear(xs, *self.detail)
            case "wrap" | "within" | "bits" | "flagged":
                return xs[0]
            case "primitive":
                return _primitive(self.detail[0], self.detail[1], operands, self.type)
            case "circuit":
                return _spliced(self.detail, xs)
        return _INTEGER_RULES[self.op](*xs)


def apply(function: Callable[..., Any], *operands: Value) -> Value:
    """What a kernel would make of a NumPy function of these scalars, which gives one scalar.

    Integers count as fixed point, so convert them first where NumPy would. Pass the same function object
    again, and it is not traced again.
    """
    kernel = _traced(function, tuple(_format(operand.type) for operand in operands))
    (result,) = kernel.results
    if not all(map(_is_primitive, kernel.nodes)):
        return call(_circuit(kernel), operands, [_type(result.format)])[0]
    known: dict[Node, Value] = {a.nodes.item(): x for a, x in zip(kernel.arguments, operands, strict=True)}
    for node in kernel.nodes:
        if node not in known:
            known[node] = _imported(node, [known[operand] for operand in node.operands])
    return known[result.nodes.item()]


def cast(x: Value, format: Format) -> Value:
    """Any number, rounded to a format. For an integer, cast to fixed point and take its `bits`."""
    return x if x.type == format else values.operation("primitive", [x], ("cast", None), format)


def number(real: float, format: Format) -> Value:
    """The constant of that format which is nearest."""
    return values.constant(int(format.encode(real)), format)


def dot(xs: Sequence[Value], ys: Sequence[Value], addend: Value | None = None) -> Value:
    """addend + Σ xs[i] × ys[i], rounded once, in the addend's format; see `cores.operators.dot`.

    The factors are floats of one format. Each is prepared by a value of its own, which other sums can share.
    """
    format, addends = xs[0].type, [] if addend is None else [addend]
    out = format if addend is None else addend.type
    assert isinstance(format, Float) and isinstance(out, Float) and len(xs) == len(ys)
    assert all(x.type == format for x in (*xs, *ys))
    prepared = Integer.of(prepared_width(format), signed=False)
    factors = [call(prepare_circuit(format, 1), [x], [prepared])[0] for x in (*xs, *ys)]
    return call(dot_circuit(format, len(xs), out, accumulates=bool(addends)), [*factors, *addends], [out])[0]


def call(circuit: Circuit, operands: Sequence[Value], types: Sequence[Type]) -> list[Value]:
    """The results of a circuit without state, with these types.

    There is an operand for each word of its arguments and parameters, and a result for each word of its own.
    """
    width = sum(port.width * port.words.size for port in circuit.results)
    joined = values.operation("circuit", operands, circuit, Integer.of(width, signed=False))
    results, start = [], 0
    for type in types:
        results.append(values.bits(joined >> start, type))
        start += type.width
    assert start == width
    return results


@functools.lru_cache(maxsize=1024)
def _traced(function: Callable[..., Any], formats: tuple[Format, ...]) -> Kernel:
    def named(*operands: Any) -> Any:
        return function(*operands)

    names = [f"x{at}" for at in range(len(formats))]
    signature = inspect.Signature([inspect.Parameter(x, inspect.Parameter.POSITIONAL_ONLY) for x in names])
    vars(named).update(__signature__=signature)
    return trace(named, format=dict(zip(names, formats, strict=True)))


_circuit = functools.lru_cache(maxsize=1024)(to_circuit)


def _format(type: Type) -> Format:
    return Fixed(type.width, 0, type.signed) if isinstance(type, Integer) else type


def _type(format: Format | Boolean) -> Type:
    return BOOL if isinstance(format, Boolean) else format


def _is_primitive(node: Node) -> bool:
    is_known = node.primitive in ("input", "constant", "cast", "table", *FLOAT_RULES, *LOGIC_RULES)
    return is_known and isinstance(node.format, Float)


def _imported(node: Node, operands: list[Value]) -> Value:
    """A node of floats or truth values."""
    if node.primitive == "constant":
        return (
            values.as_value(node.detail)
            if node.is_boolean
            else number(float.fromhex(node.detail), node.format)
        )
    if node.primitive == "identity":
        return operands[0]
    if node.primitive == "where":
        return values.select(*operands)
    if node.primitive in LOGIC_RULES:
        truth: Any = LOGIC_RULES[node.primitive](*operands)
        result: Value = truth
        return result
    detail = (node.primitive, node.detail)
    return values.operation("primitive", operands, detail, BOOL if node.is_boolean else node.format)


def _primitive(name: str, detail: Hashable, operands: list[tuple[Word, Type]], type: Type) -> Word:
    numbers: list[Any] = [_number(word, type) for word, type in operands]
    if name == "cast":
        assert not isinstance(type, Integer)
        return to_pattern(convert.cast(numbers[0], type), type.width)
    if name == "table":
        table: Any = detail
        return to_pattern(table.lower(numbers[0], operands[0][1], type), type.width)
    details = [detail] if detail is not None else [math.inf] * (name in ("sin", "cos"))
    return to_pattern(FLOAT_RULES[name](*numbers, *details))


def _number(word: Word, type: Type) -> unpacked.Unpacked | Scaled:
    if isinstance(type, Integer):
        return Scaled(word, 0)
    return unpacked.unpack(word, type) if isinstance(type, Float) else fixed.unpack(word, type)


def read_pattern(pattern: Word, type: Any) -> Word:
    """An integer of that type from its bits."""
    return (pattern.wrap(type.width) if type.signed else pattern).within(type.least, type.greatest)


def _linear(terms: list[Word], coefficients: Sequence[int], offset: int) -> Word:
    total = terms[0].graph.word(offset)
    for coefficient, term in sorted(zip(coefficients, terms, strict=True), key=lambda pair: pair[0] < 0):
        total = total + term * coefficient if coefficient > 0 else total - term * -coefficient
    return total


def _spliced(circuit: Circuit, operands: list[Word]) -> Word:
    """A copy of the circuit in the operands' graph, with its results joined from the lowest bits up."""
    graph = operands[0].graph
    inputs = [word for port in circuit.arguments + circuit.parameters for word in port.words.flat]
    copies = {word: operand[: word.width] for word, operand in zip(inputs, operands, strict=True)}
    copy_words(circuit.words, graph, copies)
    joined = graph.word(0)
    for port in reversed(circuit.results):
        for word in np.flip(port.words.ravel()):
            joined = words.join(joined, copies[word], port.width)
    return joined


def copy_words(originals: Sequence[Word], graph: Graph, copies: dict[Word, Word]) -> None:
    """Adds to `copies` those that it lacks. They come after their operands."""
    for word in originals:
        if word not in copies:
            own = tuple(copies[operand] for operand in word.operands)
            copies[word] = graph.make(word.op, own, word.least, word.greatest, word.detail)


def _shifted(shift: Callable[[Word, Word], Word], x: Word, distance: Word) -> Word:
    """The word graph shifts only unsigned words by a distance that varies, so a sign is extended first."""
    if not x.signed or distance.constant is not None:
        return shift(x, distance)
    return shift(x[: x.width + distance.greatest], distance)


_INTEGER_RULES: dict[str, Callable[..., Word]] = {
    "multiply": operator.mul,
    "floor_divide": integer.floor_divide,
    "remainder": integer.remainder,
    "minimum": lambda a, b: words.select(a < b, a, b),
    "maximum": lambda a, b: words.select(a < b, b, a),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shift_left": functools.partial(_shifted, operator.lshift),
    "shift_right": functools.partial(_shifted, operator.rshift),
    "less": operator.lt,
    "equal": Word.equals,
    "select": words.select,
}
