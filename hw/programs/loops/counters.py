"""The variables of a flat loop, and the counters that walk it through a nest's levels."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from operator import and_

from tailrace.hw.programs.ir.statements import Carried
from tailrace.hw.programs.ir.values import (
    ADDRESS,
    BOOL,
    FALSE,
    TRUE,
    Integer,
    Type,
    Value,
    select,
    symbol,
    within,
    wrap,
    zero,
)
from tailrace.hw.programs.loops.addresses import modular
from tailrace.hw.programs.loops.space import ENDLESS


def all_of(conditions: Sequence[Value]) -> Value:
    """Whether each of them holds."""
    return reduce(and_, conditions, TRUE)


class Variables:
    """Collects the `Carried` values of one loop."""

    def __init__(self) -> None:
        self.carried: list[Carried] = []

    def add(self, current: Value, initial: Value, next: Value, distance: int = 1) -> Value:
        """Makes a variable of the symbol `current`, and gives that back."""
        self.carried.append(Carried(current, initial, next, symbol(current.detail, current.type), distance))
        return current

    def running(self, name: str, type: Type, initial: Value, update: Callable[[Value], Value]) -> Value:
        """A variable whose next value follows from its own."""
        current = symbol(name, type)
        return self.add(current, initial, update(current))

    def earlier(self, value: Value, name: str, distance: int = 1) -> Value:
        """The value as it was so many turns ago. In the first turns it is zero."""
        if value.constant is not None and value is zero(value.type):
            return value
        type = (
            Integer(min(value.range.least, 0), max(value.range.greatest, 0))
            if _is_integer(value)
            else value.type
        )
        return self.add(symbol(name, type), zero(type), value, distance)


class Counters:
    """An odometer over levels of these counts, each at least 1. The last level changes fastest.

    `begins` and `ends` say whether each level is at its first, or its last, value. They are variables
    themselves, so that no comparison lies on the path from one turn to the next.
    """

    def __init__(self, variables: Variables, names: Sequence[str], counts: Sequence[Value]) -> None:
        self._variables, self._names = variables, names
        self.ends = [
            FALSE if count is ENDLESS else symbol(f"{name}_ends", BOOL)
            for name, count in zip(names, counts, strict=True)
        ]
        self._advances = [all_of(self.ends[level + 1 :]) for level in range(len(counts))]
        self.multiple = cache(self._multiple)
        self.begins = cache(self._begins)
        self.indices = [self._index(level, count) for level, count in enumerate(counts)]

    def _stepped(self, level: int, now: Value, following: Value, restart: Value) -> Value:
        return select(self._advances[level], select(self.ends[level], restart, following), now)

    def _index(self, level: int, count: Value) -> Value:
        type = Integer(0, max(count.range.greatest - 1, 1))
        index = self._variables.running(
            self._names[level],
            type,
            FALSE,
            lambda now: self._stepped(level, now, within(now + 1, type), FALSE),
        )
        if (ends := self.ends[level]) is not FALSE:
            is_single = count.equals(1)
            self._variables.add(
                ends, is_single, self._stepped(level, ends, index.equals(count - 2), is_single)
            )
        return index

    def _begins(self, level: int) -> Value:
        name = f"{self._names[level]}_begins"
        return self._variables.running(name, BOOL, TRUE, lambda now: self._stepped(level, now, FALSE, TRUE))

    def _multiple(self, level: int, step: Value) -> Value:
        """The level's index times a steady step, modulo the size of memory, without a multiplier."""
        if step.constant is not None and abs(step.constant).bit_count() <= 1:
            index = self.indices[level]
            return step * (index if index.range.width <= ADDRESS.width else wrap(index, ADDRESS))
        return self._variables.running(
            f"{self._names[level]}_offset",
            ADDRESS,
            FALSE,
            lambda now: self._stepped(level, now, wrap(now + modular(step), ADDRESS), FALSE),
        )


def _is_integer(value: Value) -> bool:
    return isinstance(value.type, Integer)
