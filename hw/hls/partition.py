"""Cut a large kernel's word graph into its operators, and find those that are alike.

The pieces are copied from the whole graph word by word, so together they compute exactly its bits.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.word import Graph, Op, Word
from tailrace.cores.operators.unpacked import Unpacked
from tailrace.cores.scaled import Scaled
from tailrace.hw.hls.kernel import Node, Origin
from tailrace.hw.hls.lower import Lowered, Value

# A graph with fewer words is scheduled whole, in about ten seconds at most, and is then a little smaller.
FEWEST_WORDS = 25_000
# An operation with fewer words, such as a negation, is copied into each operator that reads it.
_FEWEST_OPERATOR_WORDS = 8
# As shares of the graph's words: the most in all operators, and in the distinct ones.
_MOST_COPIED, _MOST_DISTINCT = 1.5, 0.6


class Operator(NamedTuple):
    """One use of a `circuit`, whose ports stand for these words of the whole graph."""

    circuit: Circuit
    arguments: tuple[Word, ...]
    parameters: tuple[Word, ...]  # they depend on the kernel's parameters alone
    results: tuple[Word, ...]
    origin: Origin


@dataclass(frozen=True)
class _Cone:
    """The `words` that compute the `results` from the `inputs`, operands first."""

    origin: Origin
    inputs: list[Word]
    words: list[Word]
    results: tuple[Word, ...]


def partition(lowered: Lowered, circuit: Circuit) -> list[Operator] | None:
    """The circuit's operators, each after those that it reads. None if it is better scheduled whole."""
    size = len(circuit.words)
    if size < FEWEST_WORDS or circuit.loadable_tables:
        return None
    cones, copied = [], 0
    for cone in _cones(lowered, circuit):
        cones.append(cone)
        copied += sum(word.op is not Op.CONSTANT for word in cone.words)
        if copied > _MOST_COPIED * size:
            return None

    steady = {word for port in circuit.parameters for word in port.words.flat}
    alike: dict[Hashable, list[_Cone]] = defaultdict(list)
    for cone in reversed(cones):
        alike[_structure(cone, steady)].append(cone)
        if steady.issuperset(cone.inputs):
            steady.update(cone.results)
    if sum(len(first.words) for first, *_ in alike.values()) > _MOST_DISTINCT * size:
        return None

    operators = {}
    for uses in alike.values():
        shared = _copy(uses[0], steady, _common_origin([cone.origin for cone in uses]))
        for cone in uses:
            operators[id(cone)] = Operator(shared, *_ports(cone, steady), cone.results, cone.origin)
    return [operators[id(cone)] for cone in reversed(cones)]


def _cones(lowered: Lowered, circuit: Circuit) -> Iterator[_Cone]:
    """One that packs each result, and then one for each operator that is read, the deepest first.

    Equal words are shared between operators. One reads another's only if that lies less deep in the kernel,
    and else computes them itself, so that operators side by side do not wait for each other.
    """
    sizes = Counter(word.origin for word in circuit.words)
    depths: dict[Node, int] = {}
    owners: dict[Word, Node] = {}
    for node in sorted(lowered.values, key=lambda node: node.number):
        depths[node] = 1 + max((depths[operand] for operand in node.operands), default=0)
        if node.operands and sizes[node.origin] >= _FEWEST_OPERATOR_WORDS:
            for word in _drivers(_words_of(lowered.values[node])):
                owners.setdefault(word, node)
    wanted: dict[Node, set[Word]] = defaultdict(set)

    def cone(results: tuple[Word, ...], origin: Origin, depth: float) -> _Cone:
        found, seen = _Cone(origin, [], [], results), set()
        pending = [(word, False) for word in results]
        while pending:
            word, has_operands = pending.pop()
            if has_operands:
                found.words.append(word)
            elif word not in seen:
                seen.add(word)
                if word.op is Op.INPUT:
                    found.inputs.append(word)
                elif word in owners and depths[owners[word]] < depth:
                    found.inputs.append(word)
                    wanted[owners[word]].add(word)
                else:
                    pending += [(word, True), *((operand, False) for operand in word.operands)]
        return found

    results = dict.fromkeys(word for port in circuit.results for word in port.words.flat)
    for word in results:
        if word in owners:
            wanted[owners[word]].add(word)
        elif word.op not in (Op.INPUT, Op.CONSTANT):
            yield cone((word,), Origin("", 0, "result"), float("inf"))
    for node in sorted(depths, key=lambda node: -depths[node]):
        if node in wanted:
            own = (word for word in _drivers(_words_of(lowered.values[node])) if word in wanted[node])
            yield cone(tuple(own), node.origin, depths[node])


def _words_of(value: Value) -> list[Word]:
    if isinstance(value, Unpacked):
        return [value.sign, value.field, value.fraction, value.is_zero, value.is_inf, value.is_nan]
    return [value.word if isinstance(value, Scaled) else value]


def _drivers(words: Iterable[Word]) -> dict[Word, None]:
    """The logic behind these words. A reader may have looked through their slices, joins and inverters."""
    found: dict[Word, None] = {}
    for word in words:
        if word.op in (Op.SLICE, Op.JOIN) or (word.op is Op.XOR and word.operands[1].op is Op.CONSTANT):
            found |= _drivers(word.operands)
        elif word.operands:
            found[word] = None
    return found


def _structure(cone: _Cone, steady: set[Word]) -> Hashable:
    """It is equal for two cones only if one circuit serves both."""
    places = {word: at for at, word in enumerate(cone.inputs + cone.words)}.__getitem__
    return (
        tuple((word.least, word.greatest, word in steady) for word in cone.inputs),
        tuple((x.op, x.least, x.greatest, x.detail, *map(places, x.operands)) for x in cone.words),
        tuple(map(places, cone.results)),
    )


def _ports(cone: _Cone, steady: set[Word]) -> tuple[tuple[Word, ...], tuple[Word, ...]]:
    """Its arguments and its parameters."""
    return tuple(x for x in cone.inputs if x not in steady), tuple(x for x in cone.inputs if x in steady)


def _common_origin(origins: list[Origin]) -> Origin:
    """It has a line only if all of them do."""
    first = origins[0]
    return first if all(each[:2] == first[:2] for each in origins) else first._replace(file="", line=0)


def _copy(cone: _Cone, steady: set[Word], origin: Origin) -> Circuit:
    graph, new = Graph(), {}

    def port(name: str, word: Word) -> Port:
        own = Port.input(graph, name, word.width)
        new[word] = own.word.within(word.least, word.greatest)
        return own

    arguments, parameters = (
        tuple(port(f"{letter}{at}", word) for at, word in enumerate(words))
        for letter, words in zip("xp", _ports(cone, steady), strict=True)
    )
    for word in cone.words:
        graph.origin, graph.site = origin, word.site
        operands = tuple(new[operand] for operand in word.operands)
        new[word] = graph.make(word.op, operands, word.least, word.greatest, word.detail)
    results = tuple(Port.of(f"y{at}", word.width, [new[word]]) for at, word in enumerate(cone.results))
    return Circuit(graph=graph, arguments=arguments, parameters=parameters, results=results)
