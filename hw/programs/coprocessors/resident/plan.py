"""The sizes of one coprocessor, the arithmetic of its units, and the stages of its pipeline.

A *tile* is a square of `side` × `side` elements, and is one word of the memory. An instruction is a run of
*beats*, each of which reads a tile. Stages count the cycles from a beat's issue.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tailrace.cores.graph.timing import Timing
from tailrace.hw.programs.coprocessors.products.formulas import Formula, by_rank, width_of, widths_of
from tailrace.hw.programs.coprocessors.resident import reductions
from tailrace.hw.programs.coprocessors.resident.instructions import (
    ANSWER,
    MEMORY,
    File,
    Instruction,
    Names,
    Operation,
    Place,
    Register,
    Unit,
)
from tailrace.hw.programs.device.shifters import shifter_cycles
from tailrace.hw.programs.ir.rewrite import substituted
from tailrace.hw.programs.ir.statements import Array
from tailrace.hw.programs.ir.values import BOOL, FALSE, Integer, Type, Value, select, symbol
from tailrace.hw.programs.passes.effects import symbols_in

TILE_STAGE = 4
"""At which the grid has a tile, and the vectors at its edges."""
TRACKED = (File.MEMORY, File.LEFT, File.RIGHT, File.OPERAND, File.ANSWER)
"""The files that have a scoreboard."""


class Reducer(NamedTuple):
    """`across` takes, for each lane, whether it counts and its `inputs`. The others take partial results."""

    inputs: tuple[Value, ...]
    across: Formula
    combine: Formula
    join: Formula
    identities: tuple[Value, ...]
    ways: int

    @property
    def latency(self) -> int:
        """From its last inputs, which pass a register, to the result."""
        return 1 + self.across.latency + self.combine.latency + 1 + self.join.latency


def target_of(instruction: Instruction) -> Register:
    """What it writes."""
    return MEMORY if isinstance(instruction.target, Place) else instruction.target


class Units:
    """What some instructions need, at any size.

    Each unit has the `targets` that it writes, and a sum the `directions` of its sources. At most so many
    `answers` wait at a time.
    """

    def __init__(
        self, instructions: Iterable[Instruction], element: Type, names: Names, timing: Timing
    ) -> None:
        self.element, self.registers, self.timing = element, names.registers, timing
        self.element_bytes = Array(FALSE, element, (), ()).element_bytes
        self.targets: dict[Unit, list[Register]] = defaultdict(list)
        self.directions: dict[Unit, set[bool]] = defaultdict(set)
        self.answers = 0
        for x in instructions:
            self.answers += x.target == ANSWER
            self.targets[x.unit] += [target_of(x)] * (target_of(x) not in self.targets[x.unit])
            if x.unit.operation is Operation.SUM and x.source:
                self.directions[x.unit].add(x.source.is_down)
        self.all = list(self.targets)
        self.written = list(dict.fromkeys([MEMORY, *(x for own in self.targets.values() for x in own)]))
        self.widths: dict[Register, int] = defaultdict(int, {MEMORY: element.width})
        for unit, targets in self.targets.items():
            uses = [(self.registers[x], x.type.width) for x in self.inputs(unit)]
            for register, width in [*uses, *((x, self.result_width(unit)) for x in targets if x != MEMORY)]:
                self.widths[register] = max(self.widths[register], width)
        self.lane, self.reducer = functools.cache(self._lane), functools.cache(self._reducer)

    def of(self, *operations: Operation) -> list[Unit]:
        """The units of those."""
        return [unit for unit in self.all if unit.operation in operations]

    def inputs(self, unit: Unit) -> tuple[Value, ...]:
        """The symbols of the registers that it reads."""
        return by_rank(symbols_in(unit.values))

    def reads(self, unit: Unit, file: File) -> bool:
        """Whether it reads one of that file."""
        return any(self.registers[x].file is file for x in self.inputs(unit))

    def result_width(self, unit: Unit) -> int:
        """Of one lane's. What goes to memory is as wide as an element."""
        own = width_of([r.left for r in unit.reductions] or unit.values[:1])
        return max(own, self.element.width * (MEMORY in self.targets[unit]))

    def _lane(self, unit: Unit) -> Formula | None:
        """A map's. One that only moves its input has none."""
        value, when = unit.values
        if value.op == "symbol" and when.constant and value.type.width == self.result_width(unit):
            return None
        return Formula(self.inputs(unit), unit.values, [self.result_width(unit), 1], self.timing)

    @functools.cached_property
    def cell(self) -> Formula:
        """All updates. Its first input is the number of one."""
        first, *others = updates = self.of(Operation.UPDATE)
        which, values = symbol("unit", Integer(0, max(len(self.all) - 1, 1))), first.values
        for unit in others:
            is_own = which.equals(self.all.index(unit))
            values = tuple(select(is_own, x, y) for x, y in zip(unit.values, values, strict=True))
        inputs = by_rank(symbols_in(x for unit in updates for x in unit.values))
        return Formula((which, *inputs), values, [self.element.width, 1], self.timing)

    def _reducer(self, unit: Unit, side: int) -> Reducer:
        own, inputs = unit.reductions, self.inputs(unit)
        neutral, totals = reductions.neutral_terms(own, unit.values), [r.left for r in own]

        def copies(count: int, symbols: Sequence[Value]) -> list[list[Value]]:
            return [[symbol(x.detail, x.type) for x in symbols] for _ in range(count)]

        def formula(rows: Sequence[Sequence[Value]], values: Sequence[Value]) -> Formula:
            return Formula([x for row in rows for x in row], values, widths_of(totals), self.timing)

        lanes, terms = copies(side, [symbol("counts", BOOL), *inputs]), []
        for counts, *given in lanes:
            values = substituted(unit.values, dict(zip(inputs, given, strict=True)))
            terms.append([select(counts, x, y) for x, y in zip(values, neutral, strict=True)])
        combine = formula(pair := copies(2, totals), reductions.combined(own, *pair))
        partials = copies(combine.latency + 1, totals)
        return Reducer(
            inputs,
            formula(lanes, reductions.across(own, terms)),
            combine,
            formula(partials, reductions.joined(own, partials)),
            tuple(r.identity for r in own),
            len(partials),
        )


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A memory of `depth` tiles, for arrays of fewer than `length` rows and columns."""

    units: Units
    side: int
    depth: int
    length: int

    @property
    def group(self) -> int:
        """The rows that a transfer moves at a time, each through a port of its own."""
        return max(self.side // 4, 1)

    @property
    def side_bits(self) -> int:
        """Of a lane's number."""
        return self.side.bit_length() - 1

    @property
    def entries(self) -> int:
        """Of a vector register, each with a value for every lane."""
        return self.length // self.side

    @property
    def address_bits(self) -> int:
        """Of a tile's address, or of an entry's."""
        return max(self.depth, self.entries).bit_length() - 1

    @property
    def index_bits(self) -> int:
        """Of an index with its sign."""
        return self.length.bit_length() + 1

    @property
    def line_stage(self) -> int:
        """At which the lanes have a line: it is picked from the tile in two steps, and then shifted."""
        return TILE_STAGE + 2 + shifter_cycles(self.side_bits)

    def reducer(self, unit: Unit) -> Reducer:
        """A sum's, or a fold's."""
        return self.units.reducer(unit, self.side)

    def latency(self, unit: Unit) -> int:
        """The stage at which its result is on the way to its target."""
        match unit.operation:
            case Operation.MAP:
                lane = self.units.lane(unit)
                return self.line_stage + (lane.latency if lane else 0) + 1
            case Operation.FOLD:
                return self.line_stage + self.reducer(unit).latency + 1
            case Operation.SUM:
                return TILE_STAGE + self.reducer(unit).latency + 1
        return TILE_STAGE + 1 + self.units.cell.latency

    @functools.cached_property
    def longest(self) -> int:
        """Of the units' latencies."""
        return max(map(self.latency, self.units.all))

    def read_stage(self, file: File) -> int:
        """At which a file gets the address of a read, counted from when it gets that of a write."""
        return self.line_stage - 2 if file is File.OPERAND else 1
