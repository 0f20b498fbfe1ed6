"""Find the accesses that lie side by side in memory, so that one aligned vector a turn serves them all.

These are the lanes of an unrolled loop, a stencil's neighbours along the row, and the parts of a complex
number. Where the elements of a turn can straddle vectors, loads run some turns ahead of the work and keep the
last few vectors, and stores run one turn behind.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

from tailrace.hw.programs.ir.statements import Load, Store
from tailrace.hw.programs.ir.values import FALSE, Value, terms_of
from tailrace.hw.programs.loops.addresses import Position, divisor
from tailrace.hw.programs.loops.space import Space

# Elements between two loads, beyond which a second port is cheaper than the registers in between.
WIDEST_GAP = 4


@dataclass(frozen=True, eq=False)
class Group:
    """Accesses by their offset from `position`, which moves `length` elements a turn."""

    position: Position
    length: int
    members: dict[int, Load | Store]
    grain: int  # `position` is known modulo this, which divides `length`

    @property
    def first(self) -> Load | Store:
        """The access at the lowest address."""
        return self.members[0]

    @property
    def least_shift(self) -> int:
        """`position` lies so far into its vector, and perhaps some multiple of `grain` further."""
        return terms_of(self.position.start)[1] % self.grain

    @property
    def reach(self) -> int:
        """How many further vectors a turn can touch."""
        return (self.length - self.grain + self.least_shift + max(self.members)) // self.length


def groups(space: Space, index: Value, line_bytes: int, *, may_straddle: bool) -> list[Group]:
    """The groups of two or more accesses, where that index changes fastest."""
    rows: dict[tuple[object, ...], list[tuple[int, Load | Store]]] = defaultdict(list)
    for part, block in enumerate((space.before, space.body, space.after)):
        for access in block:
            if isinstance(access, Load | Store) and _is_streamed(space, access, index, line_bytes):
                place, when = space.positions[access], access.when if isinstance(access, Load) else None
                offset = terms_of(place.start)[1]
                key = (part, access.array, when, place.start - offset, *place.strides.items())
                rows[key].append((offset, access))
    found = []
    for row in rows.values():
        row.sort(key=lambda pair: pair[0])
        begins = [0, *(at for at in range(1, len(row)) if row[at][0] - row[at - 1][0] > WIDEST_GAP)]
        for begin, end in zip(begins, [*begins[1:], len(row)], strict=True):
            group = _group(space, index, row[begin:end])
            is_valid = len(group.members) == end - begin > 1
            fits = isinstance(group.first, Load) or max(group.members) < group.length
            if is_valid and fits and (may_straddle or not group.reach):
                found.append(group)
    return found


def _is_streamed(space: Space, access: Load | Store, index: Value, line_bytes: int) -> bool:
    place = space.positions[access]
    stride = place.stride(index).constant or 0
    is_vector = stride > 0 and stride.bit_count() == 1 and stride * access.array.element_bytes <= line_bytes
    is_sure = isinstance(access, Store) or not (
        space.varying & access.when.symbols or space.checks_on(access)
    )
    return is_vector and is_sure and place.irregular is FALSE


def _group(space: Space, index: Value, row: list[tuple[int, Load | Store]]) -> Group:
    lowest, first = row[0]
    place = space.positions[first]
    length = int(place.stride(index).detail)
    grain = math.gcd(divisor(place.start - lowest), *map(divisor, place.strides.values()))
    return Group(place, length, {offset - lowest: access for offset, access in row}, grain)
