"""Level a step's fields into stages, each of which reads only the fields of earlier ones."""

from collections.abc import Iterable, Mapping

from tailrace.hw.programs.coprocessors.stencils.form import Field, Offset, Stage, Tap, abstracted, added
from tailrace.hw.programs.ir.values import Type, Value, postorder, substitute, symbol


class Dataflow:
    """The fields of a step as they are found: a symbol for each tap, and a definition for each new field."""

    def __init__(self, rank: int) -> None:
        self.origin: Offset = (0,) * rank
        self.taps: dict[Value, Tap] = {}
        self._symbols: dict[Tap, Value] = {}
        self._fields: dict[tuple[Value, Type], Field] = {}

    def tap(self, field: Field, offset: Offset | None = None) -> Value:
        """The field at that offset, or at the cell itself."""
        offset = offset or self.origin
        tap = Tap(field, (*offset[:-1], 0) if field.is_uniform else offset)
        if tap not in self._symbols:
            self._symbols[tap] = symbol(field.name, field.type)
            self.taps[self._symbols[tap]] = tap
        return self._symbols[tap]

    def field(self, value: Value, name: str, type: Type) -> Field:
        """One that has this value at each cell."""
        tap = self.taps.get(value)
        if tap and tap.offset == self.origin and tap.field.type == type and not tap.field.is_uniform:
            return tap.field
        return self._fields.setdefault((value, type), Field(name, type))

    def shifted(self, value: Value, offset: Offset, name: str, type: Type) -> Value:
        """What the value is at another cell."""
        if offset == self.origin or value.symbols.isdisjoint(self.taps):
            return value
        tap = self.taps.get(value) or Tap(self.field(value, name, type), self.origin)
        return self.tap(tap.field, added(tap.offset, offset))

    def centred(self, value: Value, name: str) -> Value:
        """If all its taps have one offset, the value is computed there and then moved.

        That takes one line buffer, and shares the arithmetic with whatever else is computed from that cell.
        """
        read = {symbol: self.taps[symbol] for symbol in postorder([value]) if symbol in self.taps}
        offsets = {tap.offset for tap in read.values()}
        if len(offsets) != 1:
            return value
        here = substitute(value, {symbol: self.tap(tap.field) for symbol, tap in read.items()})
        return self.shifted(here, offsets.pop(), name, value.type)

    def stages(self, results: Iterable[Field]) -> tuple[Stage, ...]:
        """The fewest that give these fields. What one stage has computed, later ones read from it."""
        definitions = {field: value for (value, _), field in self._fields.items()}
        needed = set(results)
        for field in reversed(definitions):
            needed.update(self._read(definitions[field]) if field in needed else ())
        levels: dict[Field, int] = {}
        for field in filter(needed.__contains__, definitions):
            levels[field] = max(
                (levels.get(read, -1) + 1 for read in self._read(definitions[field])), default=0
            )

        stages: list[dict[Field, Value]] = []
        computed: dict[Value, tuple[int, Value]] = {}  # by which stage, and from what
        handed_on: dict[Value, Field] = {}

        def hand_on(value: Value) -> Value:
            if value not in handed_on:
                level, own = computed[value]
                handed_on[value] = Field("shared", value.type)
                stages[level][handed_on[value]] = own
            return self.tap(handed_on[value])

        for level in range(max(levels.values(), default=-1) + 1):
            own = {field: definitions[field] for field in levels if levels[field] == level}
            parts = [part for part in self._parts(own, computed) if part not in computed]
            new = {part: abstracted(part, computed.__contains__, hand_on) for part in [*own.values(), *parts]}
            stages.append({field: new[value] for field, value in own.items()})
            computed |= {part: (level, new[part]) for part in parts}
            handed_on |= {value: field for field, value in own.items() if value in parts}
        return tuple(stages)

    def _read(self, value: Value) -> list[Field]:
        return [self.taps[symbol].field for symbol in value.symbols if symbol in self.taps]

    def _parts(self, definitions: Stage, known: Mapping[Value, object]) -> list[Value]:
        """The operations on cells that are worth handing on. A truth value is cheaper to compute again."""
        parts = postorder(definitions.values(), known)
        return [x for x in parts if x.operands and x.type.width > 1 and not x.symbols.isdisjoint(self.taps)]
