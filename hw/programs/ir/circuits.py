"""Several values as one word graph, in which floats stay unpacked from one operation to the next."""

from collections.abc import Sequence

from tailrace.cores.formats import Float
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.word import Graph, Word
from tailrace.cores.operators import unpacked
from tailrace.hw.hls.kernel import Origin
from tailrace.hw.hls.lower import FLOAT_RULES
from tailrace.hw.programs.ir.operations import Operation, read_pattern
from tailrace.hw.programs.ir.values import Integer, Value, postorder

_UNPACKED = ("add", "subtract", "multiply", "divide", "sqrt", "fma", "negative", "absolute")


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
    for number, value in enumerate(postorder(results)):
        name = value.detail[0] if value.op == "primitive" else value.op
        graph.origin = Origin(*value.origin, name, number) if value.origin else None
        is_float = isinstance(value.type, Float)
        if value.op == "constant":
            words[value] = graph.word(value.detail)
            continue
        if value.op == "symbol":
            pattern = patterns[value]
        elif value.op == "primitive" and name in _UNPACKED and is_float and not value.detail[1]:
            operands = [floats.get(x) or _unpack(words[x], x) for x in value.operands]
            result = FLOAT_RULES[name](*operands)
            assert isinstance(result, unpacked.Unpacked)
            floats[value], pattern = result, unpacked.pack(result)
        else:
            pattern = Operation.of(value).compute([(words[x], x.type) for x in value.operands])
        pattern = pattern[: value.type.width]
        words[value] = read_pattern(pattern, value.type) if isinstance(value.type, Integer) else pattern
    gives = tuple(Port.of(f"y{k}", y.type.width, [words[y][: y.type.width]]) for k, y in enumerate(results))
    return Circuit(graph=graph, arguments=takes, parameters=holds, results=gives)


def _unpack(pattern: Word, value: Value) -> unpacked.Unpacked:
    assert isinstance(value.type, Float)
    return unpacked.unpack(pattern, value.type)
