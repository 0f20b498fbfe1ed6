"""A CRC or a scrambler in one cycle. However long its loop, each new bit is a parity of old ones."""

import functools
import operator
from collections.abc import Container, Sequence
from dataclasses import dataclass

from tailrace.cores.graph.word import Word
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import BOOL, FALSE, Integer, Value
from tailrace.hw.programs.schedule.operators import is_wiring
from tailrace.hw.streams import fixed
from tailrace.hw.streams.machine import Machine, remade

FEWEST_LEVELS = 3
"""Of gates, that are worth replacing."""
ONE = 1
"""A bit is a mask of those whose parity it is. The lowest stands for a constant one."""


@dataclass(frozen=True)
class _Bits:
    """A mask for each bit, from the lowest. The last stands for all higher ones too."""

    masks: tuple[int, ...]

    def __getitem__(self, at: int) -> int:
        return self.masks[min(at, len(self.masks) - 1)] if at >= 0 else 0


def with_parities(machine: Machine, urgent: Container[Value]) -> Machine:
    """Among the urgent values, each long run of shifts, masks and exclusive ors becomes one tree of those."""
    sources, bits, levels = _Sources(), dict[Value, _Bits](), dict[Value, int]()
    for value in (x for x in machine.values if x in urgent and x.operands):
        if all(isinstance(x.type, Integer) for x in (value, *value.operands)):
            masks = _masks(value, [bits.get(x) or sources[x] for x in value.operands])
            if masks is not None:
                bits[value] = _extended(masks, value.range)
                levels[value] = max(levels.get(x, 0) for x in value.operands) + (not is_wiring(value))
    new: dict[Value, Value] = {}
    for value in machine.values:
        if levels.get(value, 0) >= FEWEST_LEVELS:
            new[value] = sources.parities(bits[value], value.range, new)
        else:
            new[value] = remade(value, tuple(new[x] for x in value.operands))
    return machine.mapped(lambda value: new.get(value, value))


class _Sources:
    """The values whose bits are no parities of others, each with the place of its lowest in a mask."""

    def __init__(self) -> None:
        self._places: dict[Value, int] = {}
        self._count = 1

    def __getitem__(self, value: Value) -> _Bits:
        width = value.type.width
        if value.constant is not None:
            return _extended([value.constant >> at & 1 for at in range(width)], value.range)
        if value not in self._places:
            self._places[value], self._count = self._count, self._count + width
        return _extended([1 << self._places[value] + at for at in range(width)], value.range)

    def parities(self, bits: _Bits, type: Integer, new: dict[Value, Value]) -> Value:
        """The integer with those bits, made of the `new` forms of the sources."""
        masks = bits.masks[: type.width]
        used = functools.reduce(operator.or_, masks)

        def flipped_by(place: int) -> int:
            return sum((mask >> place & 1) << at for at, mask in enumerate(masks))

        columns = {
            x: tuple(flipped_by(first + at) for at in range(x.type.width))
            for x, first in self._places.items()
            if used >> first & (1 << x.type.width) - 1
        }
        if not columns:
            return values.as_value(type.wrapped(flipped_by(0)))
        details = flipped_by(0), tuple(columns.values())
        return values.bits(fixed.applied(_parities, details, [new[x] for x in columns])[0], type)


def _extended(masks: Sequence[int], type: Integer) -> _Bits:
    return _Bits((*masks, masks[-1] if type.signed else 0))


def _masks(value: Value, xs: Sequence[_Bits]) -> list[int] | None:
    """None if one of its bits is no parity."""
    places, (first, *_, last) = range(value.type.width), [value.operands[0], *value.operands]
    masks: list[int | None]
    match value.op:
        case "wrap" | "within" | "bits":
            masks = [xs[0][at] for at in places]
        case "shift_right" if last.constant is not None:
            masks = [xs[0][at + last.constant] for at in places]
        case "less" if last is FALSE:
            masks = [xs[0].masks[-1]]
        case "xor":
            masks = [xs[0][at] ^ xs[1][at] for at in places]
        case "and":
            masks = [_both(xs[0][at], xs[1][at]) for at in places]
        case "or":
            masks = [_flipped(_both(xs[0][at] ^ ONE, xs[1][at] ^ ONE), ONE) for at in places]
        case "select":
            masks = [_flipped(_both(xs[0][0], xs[1][at] ^ xs[2][at]), xs[2][at]) for at in places]
        case "equal":
            same = {xs[0][at] ^ xs[1][at] ^ ONE for at in range(1 + max(first.type.width, last.type.width))}
            masks = [_only(list(same - {ONE}), ONE)]
        case "linear" if value.detail == ((-1,), 0) and first.type == BOOL:
            masks = [xs[0][0]]
        case "linear" if not value.detail[1] and all(c > 0 and c.bit_count() == 1 for c in value.detail[0]):
            shifted = list(zip(xs, (c.bit_length() - 1 for c in value.detail[0]), strict=True))
            masks = [_only([x[at - by] for x, by in shifted if x[at - by]], 0) for at in places]
        case _:
            return None
    return None if None in masks else [mask or 0 for mask in masks]


def _both(a: int, b: int) -> int | None:
    return a * b if min(a, b) <= ONE else a if a == b else None


def _flipped(mask: int | None, by: int) -> int | None:
    return None if mask is None else mask ^ by


def _only(masks: Sequence[int], default: int) -> int | None:
    return None if len(masks) > 1 else masks[0] if masks else default


def _parities(constant: int, columns: Sequence[Sequence[int]], *words: Word) -> list[Word]:
    """Each bit of each word flips the bits of its column."""
    pairs = zip(words, columns, strict=True)
    level = [-word[at] & column for word, own in pairs for at, column in enumerate(own) if column]
    while len(level) > 1:
        level = [a ^ b for a, b in zip(level[::2], level[1::2], strict=False)] + level[len(level) & ~1 :]
    return [level[0] ^ constant]
