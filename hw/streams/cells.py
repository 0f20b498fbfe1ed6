"""The elements of an array as values, while a turn is being worked out."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import zip_longest

from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import FALSE, TRUE, Type, Value, as_value, select, zero
from tailrace.hw.streams.machine import Write, pick, reachable

SMALLEST_RAM = 48
"""Elements. Fewer are registers."""
MOST_WRITES = 16
"""Beyond so many, the writes to an array are carried out element by element."""


@dataclass(eq=False)
class Cells:
    """`base` is the elements, or the token of a RAM, and `writes` have yet to be made to it.

    Only its `owner` may change it in place. It rounds to the format of the variable `name`. One that
    `is_kept` must not change, and `origin` says where it was when the turn began. Where `is_cleared` holds, a
    RAM is all zeros before those writes.
    """

    base: list[Value] | Value
    size: int
    element: Type
    writes: tuple[Write, ...] = ()
    name: str | None = None
    is_kept: bool = False
    origin: Hashable = None
    owner: object = None
    is_cleared: Value = FALSE

    @property
    def is_blank(self) -> bool:
        """Whether it is long and all zeros, but for its writes."""
        is_long = isinstance(self.base, list) and self.size >= SMALLEST_RAM
        return is_long and set(self.base) == {zero(self.element)}  # type: ignore[arg-type]

    def in_ram(self, token: list[Value] | Value) -> "Cells":
        """A blank array as that RAM, cleared. Any other stays as it is."""
        is_moved = isinstance(token, Value) and self.is_blank
        return replace(self, base=token, is_cleared=TRUE) if is_moved else self

    def read(self, address: Value) -> Value:
        """An element, or junk for an address beyond them."""
        if not self.size:
            return zero(self.element)
        if isinstance(self.base, Value):
            inside = values.within(address, values.Integer(0, self.size - 1))
            found = values.operation("load", [self.base, inside], None, self.element)
            found = select(self.is_cleared, zero(self.element), found)
        elif address.constant is None:
            found = pick(address, self.base)
        else:
            found = self.base[address.constant % self.size]
        for write in self.writes:
            found = select(write.when & write.address.equals(address), write.value, found)
        return found

    def write(self, write: Write) -> None:
        """In place."""
        if isinstance(self.base, list) and not self.writes and write.address.constant is not None:
            carry_out(self.base, write)
        elif len(self.writes) < MOST_WRITES:
            self.writes += (write,)
        else:
            self.base, self.writes = self.elements(), ()
            carry_out(self.base, write)

    def elements(self) -> list[Value]:
        """All of them, in a new list."""
        if isinstance(self.base, list):
            elements = list(self.base)
        else:
            elements = [replace(self, writes=()).read(as_value(at)) for at in range(self.size)]
        for write in self.writes:
            carry_out(elements, write)
        return elements

    def copy(self, owner: object) -> "Cells":
        """For another owner."""
        return replace(self, base=list(self.base) if isinstance(self.base, list) else self.base, owner=owner)


def carry_out(elements: list[Value], write: Write) -> None:
    """Changes each element that the write may go to."""
    number, places = reachable(write.address, len(elements))
    for count, at in enumerate(places):
        is_hit = write.when if len(places) == 1 else write.when & number.equals(count)
        elements[at] = write.value if is_hit is TRUE else select(is_hit, write.value, elements[at])


def chosen(condition: Value, a: Cells, b: Cells) -> Cells:
    """The first array where the condition holds, and else the second."""
    if a is b:
        return a
    a, b = a.in_ram(b.base), b.in_ram(a.base)
    merged = replace(
        a, name=a.name or b.name, is_kept=a.is_kept or b.is_kept, element=values.union(a.element, b.element)
    )
    merged.origin, merged.owner = a.origin if a.origin == b.origin else None, None
    if a.base is b.base or (isinstance(a.base, list) and isinstance(b.base, list) and a.base == b.base):
        merged.writes = tuple(_either(condition, *pair) for pair in zip_longest(a.writes, b.writes))
        merged.is_cleared = select(condition, a.is_cleared, b.is_cleared)
    else:
        pairs = zip(a.elements(), b.elements(), strict=True)
        merged.base, merged.writes = [x if x is y else select(condition, x, y) for x, y in pairs], ()
    return merged


def _either(condition: Value, a: Write | None, b: Write | None) -> Write:
    """Writes on paths that exclude each other share a port."""
    a, b = a or b._replace(when=FALSE), b or a._replace(when=FALSE)  # type: ignore[union-attr]
    return Write(*(select(condition, x, y) for x, y in zip(a, b, strict=True)))
