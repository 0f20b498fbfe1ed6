"""Find the accesses that lie side by side in memory, so that one vector a turn serves them all.

These are the lanes of an unrolled loop, a stencil's neighbours along the row, and the parts of a complex
number. The row may be one that data chooses, as in `table[rows]`. Where a turn needs more elements than it
moves on by, loads run some turns ahead of the work, which keeps the last few vectors as a window.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from amaranth.utils import ceil_log2

from tailrace.hw.programs.ir.statements import Load, Store
from tailrace.hw.programs.ir.values import FALSE, Value, terms_of
from tailrace.hw.programs.loops.addresses import Position, divisor
from tailrace.hw.programs.loops.space import Space

# Elements between two loads, beyond which a second port is cheaper than the registers in between.
WIDEST_GAP = 4

_Row = list[tuple[int, Load | Store]]


@dataclass(frozen=True, eq=False)
class Group:
    """Accesses by their offset from `position`, which moves `step` elements a turn.

    With a `reach`, a vector has only a step's elements, and a turn needs that many further vectors.
    """

    position: Position
    step: int
    members: dict[int, Load | Store]
    reach: int

    @property
    def first(self) -> Load | Store:
        """The access at the lowest address."""
        return self.members[0]

    @property
    def length(self) -> int:
        """Elements in a vector: a power of two."""
        return 1 << (self.step - 1 if self.reach else max(self.members)).bit_length()

    @property
    def straddles(self) -> bool:
        """Whether a vector may not be aligned. An array's memory starts at a whole line."""
        place = self.position
        return bool(
            math.gcd(*map(divisor, (place.start, place.irregular, *place.strides.values()))) % self.length
        )


def groups(space: Space, index: Value, line_bytes: int, *, may_lead: bool) -> list[Group]:
    """The groups of two or more accesses that move through memory with that index, which changes fastest."""
    found: list[Group] = []
    for run in runs_of(space, [x for x in space.positions if _is_streamed(space, x, index)]):
        lowest, first = run[0]
        step, most = int(space.positions[first].stride(index).detail), line_bytes // first.array.element_bytes
        span, is_forward = run[-1][0] - lowest + 1, isinstance(first, Load) and 0 < step <= most
        # A row that data chooses is not known in the turns before it starts.
        is_forward &= space.positions[first].irregular is FALSE
        reach = (span - 1) // step if may_lead and is_forward and span > 1 << ceil_log2(step) else 0
        found += _grouped(space, [run] if reach else _cut(run, most), step, reach)
    return found


def scattered_groups(
    space: Space, accesses: Iterable[Load | Store], index: Value, line_bytes: int
) -> list[Group]:
    """The groups among those accesses, wherever they lie in the next turn. If they jump, their step is 0."""
    found: list[Group] = []
    for run in runs_of(space, accesses):
        first = run[0][1]
        step = space.positions[first].stride(index).constant or 0
        found += _grouped(space, _cut(run, line_bytes // first.array.element_bytes), step, 0)
    return found


def runs_of(space: Space, accesses: Iterable[Load | Store]) -> Iterator[_Row]:
    """Those that lie near each other and happen together, each with its offset, in rising order."""
    rows: dict[tuple[object, ...], _Row] = defaultdict(list)
    parts = {x: part for part, block in enumerate((space.before, space.body, space.after)) for x in block}
    for access in accesses:
        place, offset = space.positions[access], terms_of(space.positions[access].start)[1]
        conditions = (access.when, *space.checks_on(access)) if isinstance(access, Load) else ()
        where = (place.start - offset, place.irregular, *place.strides.items())
        rows[parts[access], access.array, conditions, where].append((offset, access))
    return (run for row in rows.values() for run in _cut(sorted(row, key=lambda pair: pair[0]), math.inf))


def _grouped(space: Space, pieces: Iterable[_Row], step: int, reach: int) -> Iterator[Group]:
    for piece in pieces:
        members = {offset - piece[0][0]: access for offset, access in piece}
        if len(members) == len(piece) > 1:
            yield Group(space.positions[members[0]], step, members, reach)


def _is_streamed(space: Space, access: Load | Store, index: Value) -> bool:
    place = space.positions[access]
    if not (place.stride(index).constant and space.is_steady(place.irregular, index)):
        return False
    if isinstance(access, Store):
        return True
    checks = space.checks_on(access)
    are_steady = place.irregular is not FALSE and all(space.is_steady(x.condition, index) for x in checks)
    return space.varying.isdisjoint(access.when.symbols) and (are_steady or not checks)


def _cut(row: _Row, longest: float) -> Iterator[_Row]:
    """Runs with no wide gap, each within that many elements."""
    begin = 0
    for at in range(1, len(row)):
        if row[at][0] - row[at - 1][0] > WIDEST_GAP or row[at][0] - row[begin][0] >= longest:
            yield row[begin:at]
            begin = at
    yield row[begin:]
