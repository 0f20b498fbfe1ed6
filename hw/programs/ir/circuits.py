"""Several values as one word graph, in which floats stay unpacked from one operation to the next."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from tailrace.cores.formats import Fixed, Float
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.word import Graph, Word, join
from tailrace.cores.operators import convert, unpacked
from tailrace.cores.scaled import Scaled
from tailrace.hw.hls.kernel import Origin
from tailrace.hw.hls.lower import FLOAT_RULES, to_pattern
from tailrace.hw.programs.ir.operations import Operation, call, read_pattern
from tailrace.hw.programs.ir.values import Integer, Value, operation, postorder

_UNPACKED = ("add", "subtract", "multiply", "divide", "sqrt", "fma", "negative", "absolute")

FLAGS = Integer.of(3, signed=False)
"""Whether a float is zero, infinite or NaN, from the lowest bit up."""


def takes_unpacked(value: Value) -> bool:
    """Whether it is an operation from unpacked floats to an unpacked float."""
    is_listed = value.op == "primitive" and value.detail[0] in _UNPACKED and not value.detail[1]
    return is_listed and isinstance(value.type, Float)


def flags_of(x: Value) -> Value:
    """Of a float."""
    return call(_classifier(x.type), [x], [FLAGS])[0]


def flagged(x: Value, flags: Value) -> Value:
    """The same float, whose `flags_of` a circuit need not find again."""
    return operation("flagged", (x, flags), None, x.type)


def circuit_of(results: Sequence[Value], arguments: Sequence[Value], parameters: Sequence[Value]) -> Circuit:
    """From the patterns `x0`, `x1`, ... and `p0`, `p1`, ... of those symbols, to `y0`, `y1`, ..."""
    graph = Graph()
    takes = tuple(Port.input(graph, f"x{k}", x.type.width) for k, x in enumerate(arguments))
    holds = tuple(Port.input(graph, f"p{k}", x.type.width) for k, x in enumerate(parameters))
    patterns = {
        symbol: port.word for symbol, port in zip((*arguments, *parameters), takes + holds, strict=True)
    }
    words: dict[Value, Word] = {}
    floats: dict[Value, unpacked.Unpacked] = {}
    fixed: dict[Value, Scaled] = {}  # with their ranges, which may spare a cast its saturation
    for number, value in enumerate(postorder(results)):
        name = value.detail[0] if value.op == "primitive" else value.op
        graph.origin = Origin(*value.origin, name, number) if value.origin else None
        if value.op == "constant":
            words[value] = graph.word(value.detail)
            continue
        if value.op == "symbol":
            pattern = patterns[value]
        elif value.op == "flagged":
            pattern, flags = (words[x] for x in value.operands)
            floats[value] = replace(
                _unpack(pattern, value), is_zero=flags[0], is_inf=flags[1], is_nan=flags[2]
            )
        elif takes_unpacked(value):
            operands = [floats.get(x) or _unpack(words[x], x) for x in value.operands]
            result = FLOAT_RULES[name](*operands)
            assert isinstance(result, unpacked.Unpacked)
            # Without an origin the packing lies beside the results' registers, whose resets can then do it.
            graph.origin = None
            floats[value], pattern = result, unpacked.pack(result)
        elif name == "cast" and isinstance(value.type, Fixed) and value.operands[0] in fixed:
            pattern = to_pattern(convert.cast(fixed[value.operands[0]], value.type))
        elif name == "bits" and (x := value.operands[0]) in fixed and x.type.width == value.type.width:
            pattern = fixed[x].word
        else:
            pattern = Operation.of(value).compute([(words[x], x.type) for x in value.operands])
        type = value.type
        is_signed = isinstance(type, Integer | Fixed) and type.signed
        pattern = pattern.wrap(type.width) if is_signed else pattern[: type.width]
        words[value] = read_pattern(pattern, type) if isinstance(type, Integer) else pattern[: type.width]
        if isinstance(type, Fixed):
            fixed[value] = Scaled(pattern, type.fraction_bits)
    gives = tuple(Port.of(f"y{k}", y.type.width, [words[y][: y.type.width]]) for k, y in enumerate(results))
    return Circuit(graph=graph, arguments=takes, parameters=holds, results=gives)


@cache
def _classifier(format: Float) -> Circuit:
    port = Port.input(graph := Graph(), "x", format.width)
    x = unpacked.unpack(port.word, format)
    flags = Port.of("flags", FLAGS.width, [join(join(x.is_nan, x.is_inf, 1), x.is_zero, 1)])
    return Circuit(graph=graph, arguments=(port,), results=(flags,))


def _unpack(pattern: Word, value: Value) -> unpacked.Unpacked:
    assert isinstance(value.type, Float)
    return unpacked.unpack(pattern, value.type)
