"""The connections between parts, and the slowest path through each for a given placement."""

import graphlib
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from tailrace.tools.paths import Pin, TimingGraph
from tailrace.tools.placer.packing import Macro
from tailrace.tools.placer.sites import WIRE, Strait

Floats = NDArray[np.floating]


class Connections:
    """Each leads from the part in `sources` to that in `sinks`, which is of another macro.

    Its `share` is about that of its net's length which it adds, since the loads of a net share wires.
    """

    def __init__(self, graph: TimingGraph, macros: Sequence[Macro], strait: Strait) -> None:
        self._strait = strait
        parts = [(number, part) for number, macro in enumerate(macros) for part in macro.parts]
        part_of = {cell: k for k, (_, part) in enumerate(parts) for cell in part.cells}
        levels = _levels(graph)
        numbers = {pin: k for k, pin in enumerate(itertools.chain(*levels))}
        arcs = [
            (numbers[source], numbers[sink], delay, source.cell != sink.cell)
            for sink in numbers
            for source, delay in graph.arcs.get(sink, {}).items()
            if source.cell in part_of and sink.cell in part_of
        ]
        table = np.array(arcs, [("from", int), ("to", int), ("delay", float), ("is_wire", bool)])
        self._from, self._to, delays, is_wire = (table[name].copy() for name in table.dtype.names or ())
        bounds = np.searchsorted(self._to, np.cumsum([len(level) for level in levels]))
        self._levels = [slice(*each) for each in itertools.pairwise(bounds)]
        self._launches, self._setups = (_by_number(x, numbers) for x in (graph.launches, graph.setups))

        owners = np.array([part_of.get(pin.cell, 0) for pin in numbers], int)
        sources, sinks = owners[self._from], owners[self._to]
        macro_of = np.array([number for number, _ in parts])
        joins_macros = macro_of[sources] != macro_of[sinks]
        self._arcs = np.flatnonzero(joins_macros)
        self.sources, self.sinks = sources[self._arcs], sinks[self._arcs]
        self.share = np.bincount(self._from[self._arcs])[self._from[self._arcs]] ** -0.5
        # Within a macro, only a register's output takes a general wire.
        is_general = joins_macros | is_wire & (self._launches[self._from] >= 0)
        self._delays = delays + WIRE * is_general

    def lengths(self, positions: Floats) -> Floats:
        """In nanoseconds, if the parts are at these positions."""
        return self._strait.distances(positions[self.sources], positions[self.sinks])

    def paths(self, positions: Floats) -> tuple[Floats, Floats]:
        """The slowest path's delay through each connection, and to each end. There is always an end."""
        delays, before, after = self._delays.copy(), self._launches.copy(), self._setups.copy()
        delays[self._arcs] += self.lengths(positions)
        for level in self._levels:
            np.maximum.at(before, self._to[level], before[self._from[level]] + delays[level])
        for level in reversed(self._levels):
            np.maximum.at(after, self._from[level], after[self._to[level]] + delays[level])
        ends = before + self._setups
        return (before[self._from] + delays + after[self._to])[self._arcs], np.append(ends[ends > 0], WIRE)


def _levels(graph: TimingGraph) -> list[tuple[Pin, ...]]:
    """The pins, such that every arc leads to a later level."""
    sorter, levels = graphlib.TopologicalSorter(graph.arcs), []
    sorter.prepare()
    while level := sorter.get_ready():
        levels.append(level)
        sorter.done(*level)
    return levels


def _by_number(delays: Mapping[Pin, float], numbers: Mapping[Pin, int]) -> Floats:
    return np.array([delays.get(pin, -np.inf) for pin in numbers])
