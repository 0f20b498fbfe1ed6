"""A circuit with registers, as pure operations for a loop whose variables are those registers."""

from collections.abc import Mapping, Sequence

from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.word import Graph, Op, Word
from tailrace.hw.programs.ir.operations import call, copy_words, read_pattern
from tailrace.hw.programs.ir.values import Integer, Value


class Stepper:
    """Cuts the circuit in three, so that only the update of its `states` lies between one turn and the next.

    `prepare` needs no state. `update` and `results` take what it gives, and the state. State starts at zero.
    """

    def __init__(self, circuit: Circuit) -> None:
        stateful: set[Word] = set()
        for word in circuit.words:
            if word.op is Op.STATE or not stateful.isdisjoint(word.operands):
                stateful.add(word)
        states = [word for word in circuit.words if word.op is Op.STATE]
        updates = [circuit.graph.updates[word] for word in states]
        results = [word for port in circuit.results for word in port.words.flat]
        read = [*(x for word in circuit.words if word in stateful for x in word.operands), *updates, *results]
        between = [word for word in dict.fromkeys(read) if word not in stateful and word.constant is None]
        self._ports = circuit.arguments + circuit.parameters
        self._between, self.states = _types(between), _types(states)
        self._widths = [port.width for port in circuit.results for _ in port.words.flat]
        inputs = [word for port in self._ports for word in port.words.flat]
        self._prepare = _part(circuit, inputs, between, [type.width for type in self._between])
        self._update = _part(circuit, between + states, updates, [type.width for type in self.states])
        self._results = _part(circuit, between + states, results, self._widths)

    def prepare(self, inputs: Mapping[str, Sequence[Value]]) -> list[Value]:
        """From the words of each port."""
        return call(self._prepare, [x for port in self._ports for x in inputs[port.name]], self._between)

    def update(self, prepared: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        """The next state."""
        return call(self._update, [*prepared, *state], self.states)

    def results(self, prepared: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        """The pattern of each word of the results."""
        types = [Integer.of(width, signed=False) for width in self._widths]
        return call(self._results, [*prepared, *state], types)


def _types(words: Sequence[Word]) -> list[Integer]:
    return [Integer(word.least, word.greatest) for word in words]


def _part(circuit: Circuit, inputs: list[Word], outputs: list[Word], widths: list[int]) -> Circuit:
    graph = Graph()
    ports = [Port.input(graph, f"x{at}", type.width) for at, type in enumerate(_types(inputs))]
    copies = {
        x: read_pattern(port.word, type) for x, port, type in zip(inputs, ports, _types(inputs), strict=True)
    }
    needed = set(outputs)
    for word in reversed(circuit.words):
        needed.update(word.operands if word in needed and word not in copies else ())
    copy_words([word for word in circuit.words if word in needed], graph, copies)
    results = (
        Port.of(f"y{at}", width, [copies[x][:width]])
        for at, (x, width) in enumerate(zip(outputs, widths, strict=True))
    )
    return Circuit(graph=graph, arguments=tuple(ports), results=tuple(results))
