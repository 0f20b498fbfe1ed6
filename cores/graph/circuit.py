"""A word graph with named ports."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.graph.word import Graph, Op, Table, Word


@dataclass(frozen=True, eq=False)
class Port:
    """An array of words, each seen from outside as a pattern of `width` bits. A scalar has shape ()."""

    name: str
    width: int
    words: NDArray[Any]

    @classmethod
    def input(cls, graph: Graph, name: str, width: int, shape: tuple[int, ...] = ()) -> Self:
        """A port of new inputs."""
        return cls.of(name, width, [graph.input(width) for _ in np.ndindex(shape)], shape)

    @classmethod
    def of(cls, name: str, width: int, words: Iterable[Word], shape: tuple[int, ...] = ()) -> Self:
        """A port of the given words, in row-major order."""
        return cls(name, width, np.fromiter(words, dtype=object).reshape(shape))

    @property
    def word(self) -> Word:
        """A scalar port's only word."""
        word: Word = self.words.item()
        return word


@dataclass(frozen=True, eq=False, kw_only=True)
class Circuit:
    """Results as a function of arguments, which change every cycle, and parameters, which hold still."""

    graph: Graph
    arguments: tuple[Port, ...]
    parameters: tuple[Port, ...] = ()
    results: tuple[Port, ...]

    def moved(self, graph: Graph, new: Mapping[Word, Word]) -> "Circuit":
        """The same ports in another graph, which has a `new` word for each."""
        arguments, parameters, results = (
            tuple(Port.of(x.name, x.width, map(new.__getitem__, x.words.flat), x.words.shape) for x in ports)
            for ports in (self.arguments, self.parameters, self.results)
        )
        return Circuit(graph=graph, arguments=arguments, parameters=parameters, results=results)

    @cached_property
    def words(self) -> list[Word]:
        """Every word that a result depends on, operands first."""
        live: set[Word] = set()
        pending = [word for port in self.results for word in port.words.flat]
        while pending:
            word = pending.pop()
            if word not in live:
                live.add(word)
                pending.extend([self.graph.updates[word]] if word.op is Op.STATE else word.operands)
        return sorted(live, key=lambda word: word.number)

    @cached_property
    def uses(self) -> Counter[Word]:
        """How often each word is an operand, a result or a register's next value."""
        uses = Counter(operand for word in self.words for operand in word.operands)
        uses.update(word for port in self.results for word in port.words.flat)
        uses.update(self.graph.updates.values())
        return uses

    @cached_property
    def loops(self) -> dict[Word, int]:
        """The words that depend on themselves through state, each with the number of its loop."""
        if not self.graph.updates:
            return {}
        from scipy.sparse import coo_array, csgraph

        edges = [(word.number, operand.number) for word in self.words for operand in word.operands]
        edges += [(state.number, update.number) for state, update in self.graph.updates.items()]
        matrix = coo_array((np.ones(len(edges)), np.transpose(edges)), shape=[len(self.graph.words)] * 2)
        labels = csgraph.connected_components(matrix, connection="strong")[1].tolist()
        sizes = Counter(labels)
        return {word: labels[word.number] for word in self.words if sizes[labels[word.number]] > 1}

    @cached_property
    def loadable_tables(self) -> dict[str, Table]:
        """The tables that can be loaded at run time, by name."""
        tables = (word.detail for word in self.words if word.op is Op.LOOKUP)
        return {table.name: table for table in tables if table.name is not None}
