"""Choose the loads that go through table ports, and how much each port keeps; see `device.tables`.

A *table* is an array whose rows data chooses, as in `table[rows]`. If it is too large for the chip, its port
keeps the rows that were fetched last, and estimates take it that the uses of a row come close together.
"""

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from amaranth.utils import ceil_log2

from tailrace.cores.graph.storage import Area, memory
from tailrace.hw.programs.choices import Resource, Share, area_of, port_resources
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.tables import (
    LEAST_WORDS,
    control_area,
    fill_port,
    most_words,
    reserved_words,
)
from tailrace.hw.programs.ir.statements import Axis, Load
from tailrace.hw.programs.ir.values import FALSE, Value
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.loops.space import Space
from tailrace.hw.programs.loops.vectors import Group, runs_of

# Of the budget's memories, for the table ports of one pipeline.
MOST_RAM_SHARE = 0.85
_PIECES_A_LINE = 8


@dataclass(frozen=True, eq=False)
class TableGroup(Group):
    """Loads of one word of a table port. A word is at least about a line, so it may serve several `turns`."""

    turns: int

    @property
    def length(self) -> int:
        """Elements in a word."""
        return (self.turns - 1) * abs(self.step) + max(self.members) + 1

    @property
    def bytes(self) -> int:
        """Of a word."""
        return self.length * self.first.array.element_bytes

    @property
    def table(self) -> Value:
        """The array's memory."""
        return self.first.array.memory


def table_loads(space: Space, index: Value) -> list[Load]:
    """Those that walk along a table's row with that index, and then those along a vector that all use."""
    outer = {axis.index for axis in space.outer} - {index}
    along = {
        load: place
        for load, place in space.positions.items()
        if isinstance(load, Load) and place.stride(index).constant and outer.isdisjoint(place.strides)
        if space.is_steady(place.irregular, index) and space.is_steady(load.when, index)
        if all(space.is_steady(check.condition, index) for check in space.checks_on(load))
    }
    gathered = [load for load, place in along.items() if not space.loaded.isdisjoint(place.irregular.symbols)]
    shared = [load for load, place in along.items() if place.irregular is FALSE]
    return gathered + shared if gathered and outer else []


def table_groups(space: Space, index: Value, line_bytes: int) -> list[TableGroup]:
    """One for each port."""
    found = []
    for run in runs_of(space, table_loads(space, index)):
        lowest, first = run[0]
        members, place = {offset - lowest: load for offset, load in run}, space.positions[first]
        step = int(place.stride(index).detail)
        fitting = max(line_bytes // (abs(step) * first.array.element_bytes), 1)
        if len(members) == len(run):
            found.append(TableGroup(place, step, members, 0, 1 << fitting.bit_length() - 1))
    return found


def table_words(space: Space, group: TableGroup, axis: Axis, estimates: Estimates) -> float:
    """The words that cover all rows of the group's table, along that axis."""
    turns = estimates.count(axis.count)
    rows = 1 if group.position.irregular is FALSE else estimates.count(space.sizes[group.table])
    return math.ceil(turns / group.turns) * math.ceil(rows / max(turns * abs(group.step), 1))


def fitting_depths(words: Mapping[TableGroup, float], plan: MemoryPlan, limit: Area) -> dict[Value, int]:
    """The words of each port, by its table. The smallest tables are held whole, while there is room."""
    depths = {group.table: LEAST_WORDS for group in words}
    room = Area(math.inf, math.inf, math.inf, MOST_RAM_SHARE * limit.brams, MOST_RAM_SHARE * limit.urams)
    for group in sorted(words, key=lambda group: words[group] * group.bytes):
        whole = 1 << ceil_log2(math.ceil(words[group]) + reserved_words(plan))
        deeper = depths | {group.table: max(whole, depths[group.table])}
        if whole <= most_words(plan) and area_of(table_resources(list(words), deeper, plan)).fits(room):
            depths = deeper
    return depths


def table_resources(
    groups: Sequence[TableGroup], depths: Mapping[Value, int], plan: MemoryPlan
) -> Counter[Resource]:
    """Of their ports and the one that fills them. A deep port also serves another loop as a shallow one."""
    shares = Counter[Resource]()
    for group in groups:
        pieces = math.ceil(_PIECES_A_LINE * group.bytes / plan.line_bytes)
        for ram, control in _doublings(depths[group.table], plan):
            shares.update({ram: pieces, control: 1})
    if groups:
        port = fill_port(min(group.first.array.element_bytes for group in groups), plan)
        shares[Share("table fill", area_of(port_resources(port, plan)))] = 1
    return shares


@functools.lru_cache(maxsize=64)
def _doublings(words: int, plan: MemoryPlan) -> list[tuple[Share, Share]]:
    """What each doubling up to that depth adds: to a piece of a word's RAM, and to a port's control."""
    shallower = _doublings(words // 2, plan) if words > LEAST_WORDS else []
    ram, control = (
        memory(words, plan.line_bits, plan.family) * (1 / _PIECES_A_LINE),
        control_area(words, plan),
    )
    for less, lesser in shallower:
        ram, control = ram + less.area * -1, control + lesser.area * -1
    return [*shallower, (Share(("table", words), ram), Share(("table control", words), control))]
