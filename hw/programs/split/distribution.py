"""Choose the arrays to distribute and the statements to share.

The statement with most work cuts its arrays into slabs. Those that touch a distributed array then follow, and
cut their other arrays to match.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import median_high

from tailrace.hw.programs.coprocessors.stencils.coprocessor import StencilKind
from tailrace.hw.programs.coprocessors.stencils.offsets import bare
from tailrace.hw.programs.coprocessors.stencils.strips import stencil_kind
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import blocks_of, results_of, values_in, walk
from tailrace.hw.programs.ir.statements import Block, Fold, If, Loop, Nest, Routine, Statement
from tailrace.hw.programs.ir.values import FALSE, Value, as_value
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.passes.effects import accesses, effects, own_values, symbols_in
from tailrace.hw.programs.split.partition import Home, Slabs
from tailrace.hw.programs.split.shapes import Family, Shapes
from tailrace.hw.programs.split.sharing import Share, Sharing, along, small_gap

_LEAST_WORK = 1 / 50
"""Of the heaviest statement's, for one that is to cut new slabs."""
_HEAVY = 1 / 4
"""A statement with this much of that work decides which axes hold planes, as the 9 of `f[9, x, y]` does."""


class Distribution(Sharing):
    """`shares` has the statements that are shared, of those that `may_share` allows."""

    def __init__(self, routine: Routine, devices: int, may_share: Callable[[Statement], bool]) -> None:
        self._homes: dict[Family, Home] = {}
        super().__init__(Shapes(routine), self._homes)
        self.devices, self.shares = devices, dict[Statement, Share]()
        self._routine, self._estimates = routine, Estimates(routine.body, routine.example)
        self._work = dict(self._statements(routine.body, 1))
        self._most = max(self._work.values(), default=0)
        waiting = sorted(filter(may_share, self._work), key=lambda x: (not is_stencil(x), -self._work[x]))
        while statement := self._next(waiting):
            waiting.remove(statement)
            self._try(statement)
        for statement in self._work:
            if statement not in self.shares and (share := self.single_rows(statement)):
                self.shares[statement] = share

    def _statements(self, block: Block, runs: float) -> Iterator[tuple[Statement, float]]:
        """Those that might be shared, each with its loads and stores in a run."""
        count = self._estimates.count
        for statement in block:
            if isinstance(statement, Nest | Fold) or is_stencil(statement) or is_sparse(statement):
                each = (math.prod(count(axis.count) for axis in a.axes) for a in accesses(statement))
                yield statement, runs * sum(each)
            elif isinstance(statement, If):
                yield from self._statements(statement.then + statement.otherwise, runs)
            elif isinstance(statement, Loop) and not self._is_sweep(statement):
                yield from self._statements(statement.body, runs * count(statement.count))

    def _is_sweep(self, loop: Loop) -> bool:
        """Whether it walks through an array that it updates, as elimination does. Its turns are too short."""
        counters = {loop.index, *(c.current for c in loop.carried if self.shapes.steady(c.current) is None)}
        written = set(map(self.shapes.family, effects(loop).writes))
        return any(
            not a.is_store
            and self.shapes.family(a.memory) in written
            and counters & symbols_in(a.statement.indices)
            for a in accesses(loop)
        )

    def _next(self, waiting: list[Statement]) -> Statement | None:
        following = (x for x in waiting if any(self.home(a.memory) for a in accesses(x)))
        leading = (x for x in waiting if effects(x).reads and self._work[x] >= _LEAST_WORK * self._most)
        return next(filter(is_stencil, waiting), None) or next(following, None) or next(leading, None)

    def _try(self, statement: Statement) -> None:
        if isinstance(statement, Offload):
            self._try_stencil(statement)
        elif isinstance(statement, Loop):
            self._try_sparse(statement)
        else:
            any(self._try_share(statement, share) for share in self._proposals(statement))

    def _proposals(self, statement: Statement) -> Iterator[Share]:
        """Rows that a distributed array suggests, and then the axes of the array that it stores."""
        own = sorted(accesses(statement), key=lambda access: not access.is_store)
        homed = [(a, home) for a in own if (home := self.home(a.memory))]
        for access, home in homed:
            if (row := self.row_of(access)) is not None:
                gaps = (small_gap(x, row) for a, _ in homed if (x := self.row_of(a)) is not None)
                centre = median_high(gap for gap in gaps if gap is not None)
                yield Share(home.slabs, row if access.is_store else row + centre)
        is_leading = self._work[statement] >= _LEAST_WORK * self._most and effects(statement).reads
        for access in own if is_leading else ():
            layout = self.shapes.layout(access.memory)
            if layout and not self.home(access.memory) and self.shapes.is_plain(access.statement.array):
                for axis in self._axes(access.memory, layout.shape):
                    yield Share(self._slabs(layout.shape[axis]), bare(access.statement.indices[axis]))

    def _axes(self, memory: Value, shape: tuple[Value, ...]) -> list[int]:
        """Those worth cutting: the slowest first, of those with two rows a device, and then the longest."""
        heavy = (x for x, work in self._work.items() if work >= _HEAVY * self._most)
        own = (
            a
            for x in heavy
            for a in accesses(x)
            if self.shapes.family(a.memory) is self.shapes.family(memory)
        )
        planes = {k for a in own for k, index in enumerate(a.statement.indices) if index.constant is not None}
        axes = [k for k, length in enumerate(shape) if (length.constant or self.devices) >= self.devices]
        rows = [min(self.shapes.number(length) or 0, 2 * self.devices) for length in shape]
        return sorted(axes, key=lambda k: (k in planes, -rows[k]))

    def _slabs(self, length: Value) -> Slabs:
        """Axes that are equally long in the example share their slabs."""
        known = (home.slabs for home in self._homes.values())
        alike = (x for x in known if self.shapes.number(x.length) == self.shapes.number(length))
        return next(alike, None) or Slabs(length)

    def _try_share(self, statement: Statement, share: Share) -> bool:
        assert share.row is not None
        if not along(share.row, statement) or not effects(statement).writes <= effects(statement).uses:
            return False
        gaps: dict[Family, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for access in sorted(accesses(statement), key=lambda access: not access.is_store):
            if not self.home(access.memory) and self.shapes.is_plain(access.statement.array):
                for axis, index in enumerate(access.statement.indices):
                    if (gap := small_gap(bare(index), share.row)) is not None:
                        gaps[self.shapes.family(access.memory)][axis].append(gap)
        firsts = {family: next(iter(axes.items())) for family, axes in gaps.items()}
        homes = {family: Home(share.slabs, axis, -median_high(own)) for family, (axis, own) in firsts.items()}
        spread = Sharing(self.shapes, self._homes | homes).spread(statement, share)
        # Devices may both compute a point, but only one may add it to a sum.
        if spread is None or (isinstance(statement, Fold) and spread[0] < spread[1]):
            return False
        self._homes |= homes
        self.shares[statement] = share
        return True

    def _try_sparse(self, loop: Loop) -> None:
        stores = [access for access in accesses(loop) if access.is_store]
        others = (x for s in walk(self._routine.body) if s is not loop for x in own_values(s))
        used = symbols_in([*others, *values_in(self._routine.outputs)])
        if len({a.statement.indices[:1] for a in stores}) != 1 or not used.isdisjoint(results_of(loop)):
            return
        if all(self.shapes.is_plain(a.statement.array) for a in stores):
            self._cut_alike(loop, [(a.memory, 0) for a in stores])

    def _try_stencil(self, call: Offload) -> None:
        kind = stencil_kind(call)
        stencil, sources = kind.stencil, [state.source for state in kind.stencil.states]
        memories = kind.bound(call, [source.array.memory for source in sources])
        arrays = [
            (x, s.indices.index(stencil.coordinates[0])) for x, s in zip(memories, sources, strict=True)
        ]
        extents = [self.shapes.steady(extent) for extent in kind.bound(call, stencil.extents)]
        if any(extent is None for extent in extents) or not all(map(self.shapes.layout, memories)):
            return
        if stencil.is_periodic[0]:
            # Along the lanes, a word would straddle the place where the ring closes.
            lengths = (layout.shape[axis] for x, axis in arrays if (layout := self.shapes.layout(x)))
            closed = (FALSE if extents[0] is None else length.equals(extents[0]) for length in lengths)
            if stencil.rank == 1 or not self.shapes.assume(closed):
                return
        self._cut_alike(call, arrays)

    def _cut_alike(self, statement: Statement, arrays: list[tuple[Value, int]]) -> None:
        """Shares a statement that needs these arrays to have the same rows along these axes."""
        (memory, axis), known = arrays[0], (home for x, _ in arrays if (home := self.home(x)))
        layout = self.shapes.layout(memory)
        assert layout
        first = next(known, None) or Home(self._slabs(layout.shape[axis]), axis, 0)
        wanted = [(self.shapes.family(x), first._replace(axis=own)) for x, own in arrays]
        homes = dict(wanted) | self._homes
        if all(homes[family] == home for family, home in wanted):
            self._homes |= homes
            self.shares[statement] = Share(first.slabs, as_value(first.shift))


def is_stencil(statement: Statement) -> bool:
    """Whether it calls the stencil coprocessor."""
    return isinstance(statement, Offload) and isinstance(statement.kind, StencilKind)


def is_sparse(statement: Statement) -> bool:
    """Whether it is a loop over the elements of a sparse matrix, row by row."""
    return isinstance(statement, Loop) and statement.row_starts is not None


def is_deep(statement: Statement) -> bool:
    """Whether it has a loop for each element that it stores, as a product does."""
    inner = walk(sum(blocks_of(statement), ()))
    return is_sparse(statement) or any(isinstance(x, Loop | Nest | Fold) for x in inner)
