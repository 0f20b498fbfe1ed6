"""What a number system must supply for the sweeps, and the circuits that follow from it.

A sweep reads a *record* of its table in each step. Its `inner` factor belongs to the sample of that step.
All else belongs to the point before, since the sum at the first odd point needs the sample after it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from tailrace.cores.formats import Format
from tailrace.cores.graph.circuit import Circuit, Port
from tailrace.cores.graph.word import Graph, Word
from tailrace.cores.limbs import Patterns
from tailrace.designs.slater.mesh import Array, Factors, Padding

V = TypeVar("V")
Record: TypeAlias = Mapping[str, Word]

# `live`: the point before has a sum, as all but a sweep's first have. `starts`: it is the first that does.
_FLAGS = {"live": 1, "starts": 1}


class Table(NamedTuple):
    """Each field of the records as [direction, step]. Results are to be multiplied by 2^exponent."""

    fields: dict[str, Patterns]
    exponent: int


class Arithmetic(ABC, Generic[V]):
    """A number system, whose values are `V`s. Orbitals have the format `sample`, integrals `result`."""

    sample: Format
    result: Format
    fields: Mapping[str, int]  # the widths of a record's numbers

    @property
    def record(self) -> dict[str, int]:
        """The width of every field of a record."""
        return {**self.fields, **_FLAGS}

    def table(self, factors: Factors, envelope: Array, padding: Padding) -> Table:
        """The table for one λ. Raises OverflowError if orbitals within the envelope could overflow."""
        with np.errstate(over="ignore", invalid="ignore"):
            bounds = factors.sum_bounds(envelope)
            if not np.isfinite(bounds * factors.outer).all():
                raise OverflowError
            by_point, exponent = self._encode(factors, bounds)
        point = np.tile(np.arange(padding.points), (2, 1))
        by_point |= {"live": point > 0, "starts": point == 1}
        fields = {name: padding.to_steps(x, lag=name != "inner") for name, x in by_point.items()}
        return Table(fields, factors.exponent + exponent)

    def integral(self, directions: int) -> Circuit:
        """The circuit that takes the samples of u1 to u4 and a record in each step, and sums the integral.

        The result is complete in the step with `ends`. With one direction, the inward sweep follows the
        outward one.
        """
        ports, samples, records = self.inputs(directions, streams=4)
        ends = Port.input(records[0]["live"].graph, "ends", 1)
        terms = [
            self.term(u1, u3, self.share(u2, u4, record))
            for (u1, u2, u3, u4), record in zip(samples, records, strict=True)
        ]
        total = self.total(terms, [record["live"] for record in records], ends.word)
        result = Port.of("result", self.result.width, [total])
        return Circuit(graph=total.graph, arguments=(*ports, ends), results=(result,))

    def inputs(self, directions: int, streams: int) -> tuple[list[Port], list[list[V]], list[Record]]:
        """The ports of a new graph, and each direction's samples and record."""
        graph = Graph()
        samples = Port.input(graph, "samples", self.sample.width, (directions, streams))
        fields = [Port.input(graph, name, width, (directions,)) for name, width in self.record.items()]
        values = [[self.unpack(word) for word in words] for words in samples.words]
        return [samples, *fields], values, [{p.name: p.words[k] for p in fields} for k in range(directions)]

    @abstractmethod
    def _encode(self, factors: Factors, bounds: Array) -> tuple[dict[str, NDArray[Any]], int]:
        """`fields` as [direction, point], and the power of two that they leave out."""

    @abstractmethod
    def unpack(self, sample: Word) -> V:
        """A sample's value."""

    @abstractmethod
    def share(self, u2: V, u4: V, record: Record) -> V:
        """This direction's part of the weighted inner integral Y, at the point before."""

    @abstractmethod
    def term(self, u1: V, u3: V, share: V) -> V:
        """The outer sum's term, at the point before."""

    @abstractmethod
    def total(self, terms: Sequence[V], live: Sequence[Word], ends: Word) -> Word:
        """The bit pattern of the sum of all live terms so far."""


def previous(word: Word) -> Word:
    """The word as it was a step ago."""
    if word.constant is not None:
        return word
    register = word.graph.state(min(word.least, 0), max(word.greatest, 0))
    word.graph.updates[register] = word
    return register.within(word.least, word.greatest)
