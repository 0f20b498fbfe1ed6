"""How devices share one statement, and which rows of distributed arrays it then reads."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from tailrace.hw.programs.coprocessors.stencils.form import NoStencilError, Reach
from tailrace.hw.programs.coprocessors.stencils.offsets import LARGEST_OFFSET, bare, neighbours
from tailrace.hw.programs.coprocessors.stencils.strips import stencil_kind
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.statements import Axis, Fold, Load, Loop, Nest, Statement, Store
from tailrace.hw.programs.ir.values import TRUE, Value
from tailrace.hw.programs.passes.effects import Access, accesses, effects, symbols_in
from tailrace.hw.programs.passes.facts import Facts, slope
from tailrace.hw.programs.split.partition import Home, Slabs
from tailrace.hw.programs.split.shapes import Family, Shapes


class Share(NamedTuple):
    """A device runs the points of a statement whose `row` it owns.

    A stencil coprocessor's call and a sparse product have only a shift there. A statement that stores to
    single rows has no `row`, and each device makes the stores that it owns.
    """

    slabs: Slabs
    row: Value | None


class Need(NamedTuple):
    """A statement reads the array at `memory`: a `halo` around its own rows, or one `row`, or else all."""

    memory: Value
    halo: Reach | None = None
    row: Value | None = None


class Sharing:
    """Answers for the arrays that have these `homes`. Every device has all of any other array."""

    def __init__(self, shapes: Shapes, homes: Mapping[Family, Home]) -> None:
        self.shapes, self.homes = shapes, homes

    def home(self, memory: Value) -> Home | None:
        return self.homes.get(self.shapes.family(memory))

    def row_of(self, access: Access) -> Value | None:
        """The row of its array's slabs that it touches."""
        home = self.home(access.memory)
        if home is None or not self.shapes.is_plain(access.statement.array):
            return None
        return bare(access.statement.indices[home.axis]) + home.shift

    def spread(self, statement: Statement, share: Share) -> tuple[int, int] | None:
        """The least and the greatest distance from the share's row to a store's, if all are near it."""
        gaps = []
        for access in filter(lambda access: access.is_store, accesses(statement)):
            row, home = self.row_of(access), self.home(access.memory)
            if row is None or share.row is None or not home or home.slabs is not share.slabs:
                return None
            if (gap := small_gap(row, share.row)) is None:
                return None
            gaps.append(gap)
        return min(gaps, default=0), max(gaps, default=0)

    def single_rows(self, statement: Statement) -> Share | None:
        """For a boundary condition: a nest that copies or computes a few rows from others."""
        own = accesses(statement)
        if not isinstance(statement, Nest) or len(own) < len(statement.body) or any(a.path[1:] for a in own):
            return None
        stores, loads = ([a for a in own if a.is_store == kind] for kind in (True, False))
        loaded = {a.statement.result for a in loads if isinstance(a.statement, Load)}
        addressing = symbols_in(x for a in loads for x in (*a.statement.indices, a.statement.when))
        if not stores or not any(self.home(a.memory) for a in loads) or not loaded.isdisjoint(addressing):
            return None
        rows, homes = [self.row_of(a) for a in stores], [self.home(a.memory) for a in stores]
        if any(row is None or not is_steady(row, statement) for row in rows):
            return None
        slabs = {home.slabs for home in homes if home}
        return Share(slabs.pop(), None) if len(slabs) == 1 else None

    def needs(self, statement: Statement, share: Share | None) -> list[Need]:
        """Of a statement that is shared so, or that each device runs whole."""
        if share and isinstance(statement, Offload):
            kind = stencil_kind(statement)
            states = [state.source for state in kind.stencil.states]
            steady = kind.bound(statement, [x.array.memory for x in kind.stencil.sources if x not in states])
            return [Need(memory) for memory in steady if self.home(memory)]
        found: dict[Need, None] = {}
        for load in accesses(statement):
            if not load.is_store and self.home(load.memory):
                found |= dict.fromkeys(self._needs(statement, share, load))
        return list(found)

    def _needs(self, statement: Statement, share: Share | None, load: Access) -> Iterator[Need]:
        memory, uses, home = load.memory, effects(statement).uses, self.home(load.memory)
        if memory not in uses:  # the statement itself chooses the array
            yield from (Need(x) for x in sorted(uses, key=lambda x: x.rank) if self.home(x) == home)
            return
        row = self.row_of(load)
        if row is None or home is None:
            yield Need(memory)
            return
        anywhere = Need(memory, row=row - home.shift) if row.symbols <= uses else Need(memory)
        if not share or share.slabs is not home.slabs or isinstance(statement, Loop):
            yield anywhere
            return
        for owned, (least, greatest) in self._users(statement, share, load):
            offsets = self._offsets(statement, load, row - owned, owned - home.shift)
            halo = offsets and Reach(max(greatest - min(offsets), 0), max(max(offsets) - least, 0))
            if not halo or any(halo):
                yield Need(memory, halo) if halo else anywhere

    def _users(
        self, statement: Statement, share: Share, load: Access
    ) -> Iterator[tuple[Value, tuple[int, int]]]:
        """The rows whose owners need the load, each with the spread of the stores around it."""
        if share.row is not None:
            yield share.row, self.spread(statement, share) or (0, 0)
            return
        assert isinstance(load.statement, Load)
        for access in accesses(statement):
            is_user = (
                isinstance(access.statement, Store)
                and load.statement.result in effects(access.statement).uses
            )
            if is_user and (row := self.row_of(access)) is not None:
                yield row, (0, 0)

    def _offsets(self, statement: Statement, load: Access, gap: Value, index: Value) -> list[int]:
        """The values of `gap`, by which the load lies past `index` around the ring, if all are small."""
        home, layout = self.home(load.memory), self.shapes.layout(load.memory)
        assert home and layout
        axes = [Axis(axis.index, bare(axis.count)) for axis in load.axes]
        if not gap.symbols & effects(statement).defines <= {axis.index for axis in axes}:
            return []
        with suppress(NoStencilError):
            found = neighbours(gap, bare(load.statement.array.shape[home.axis]), axes, Facts().over(axes))
            guards = [self.shapes.steady(guard) for guard in found.guards]
            is_inside = not found.wraps or self._is_below(statement, index, layout.shape[home.axis])
            known = [guard for guard in guards if guard is not None]
            if is_inside and len(known) == len(guards) and self.shapes.assume(known):
                return list(found.offsets)
        return []

    def _is_below(self, statement: Statement, index: Value, length: Value) -> bool:
        """Whether every point uses that index along an axis of that length, so that it is in range."""
        for access in accesses(statement):
            own, layout = access.statement, self.shapes.layout(access.memory)
            if layout and own.when is TRUE and len(access.path) == 1 and self.shapes.is_plain(own.array):
                alike = (n for x, n in zip(own.indices, layout.shape, strict=True) if bare(x) is index)
                if any(self.shapes.assume([n.equals(length)]) for n in alike):
                    return True
        return False


def along(row: Value, statement: Statement) -> tuple[Axis, int] | None:
    """The axis of a nest or fold with which the row grows, and by how much, if nothing else moves it."""
    for axis in statement.axes if isinstance(statement, Nest | Fold) else ():
        step = slope(row, axis.index) or 0
        if step > 0 and is_steady(row - step * axis.index, statement):
            return axis, step
    return None


def is_steady(value: Value, statement: Statement) -> bool:
    """Whether it is known before the statement."""
    return value.symbols.isdisjoint(effects(statement).defines)


def small_gap(row: Value, other: Value) -> int | None:
    """How far the first lies past the second, if that is a constant that a halo may span."""
    gap = (row - other).constant
    return gap if gap is not None and abs(gap) <= LARGEST_OFFSET else None
