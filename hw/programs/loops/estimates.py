"""What integers probably are, going by the example call. This steers speed, and never results."""

from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from numpy.typing import NDArray

from tailrace.hw.programs.ir.rewrite import walk
from tailrace.hw.programs.ir.statements import Array, Axis, Block, Fold, If, Loop, Nest
from tailrace.hw.programs.ir.values import Integer, Value, as_value, substitute
from tailrace.hw.programs.split.partition import Partition

# Stands for a count that the example does not decide. An example's short axis is often a toy's, so one that
# is longer than a small vector counts as at least this long.
TYPICAL_COUNT = 64
SMALL_VECTOR = 4
GROWTH = 3
"""If there is room, memories on chip are for arrays so many times as long each way as the example's."""


class CableSpeed(NamedTuple):
    """The latency of a cable between two devices, and its rate each way."""

    microseconds: float = 0.5
    gbps: float = 100


class Estimates:
    """An index is taken halfway through its loop, and a variable as it starts."""

    cable = CableSpeed()

    def __init__(self, body: Block, example: Mapping[Value, int], partition: Partition | None = None) -> None:
        self._bounds = partition.bounds if partition else frozenset()  # which say nothing of toys
        self._known = {symbol: as_value(number) for symbol, number in example.items()}
        self.slope = cache(self._slope)
        for statement in walk(body):
            if isinstance(statement, Nest | Fold):
                for axis in statement.axes:
                    self._assume(axis.index, axis.count // 2)
            elif isinstance(statement, Loop):
                if statement.count is not None:
                    self._assume(statement.index, statement.count // 2)
                for carried in statement.carried:
                    self._assume(carried.current, carried.initial)
                    self._assume(carried.final, carried.initial)
            elif isinstance(statement, If):
                for merge in statement.merges:
                    self._assume(merge.result, merge.if_true)

    def number(self, value: Value) -> int | None:
        """The integer, if the example decides it."""
        return substitute(value, self._known).constant

    def count(self, value: Value | None) -> int:
        """How many turns to tune a loop for; at least one."""
        number = None if value is None else self.number(value)
        if value is None or not number or number >= 2**63:
            return TYPICAL_COUNT
        is_small = any((self.number(x) or 0) < TYPICAL_COUNT for x in value.symbols - self._bounds)
        is_toy = is_small and number > SMALL_VECTOR
        return max(number, TYPICAL_COUNT if is_toy else 1)

    def elements(self, array: Array) -> NDArray[Any] | None:
        """The bit patterns that a contiguous array has at the start, if it is an argument of a known call."""
        return None

    def _slope(self, value: Value, index: Value, axes: tuple[Axis, ...]) -> int | None:
        """How far the integer moves with that index, near the middle of these axes."""
        middle = {axis.index: as_value((self.number(axis.count) or 0) // 2) for axis in axes}
        near = (middle[index] + step for step in (-1, 0, 1))
        steps = (substitute(value, middle | {index: x}) for x in near if index.range.holds(x.range))
        numbers = [number for number in map(self.number, steps) if number is not None]
        return min((b - a for a, b in pairwise(numbers)), key=abs, default=None)

    def _assume(self, symbol: Value, value: Value) -> None:
        if isinstance(symbol.type, Integer) and (number := self.number(value)) is not None:
            self._known[symbol] = as_value(number)


class Sizes(Estimates):
    """The integers of one call, at one place in it. A count is what it is, however small.

    `arrays` has its arguments, by their addresses.
    """

    def __init__(
        self,
        known: Mapping[Value, int],
        cable: CableSpeed = Estimates.cable,
        arrays: Mapping[int, NDArray[Any]] | None = None,
    ) -> None:
        super().__init__((), known)
        self._given, self.cable, self._arrays = known, cable, arrays or {}

    def elements(self, array: Array) -> NDArray[Any] | None:
        address = self.number(array.memory)
        given = None if address is None else self._arrays.get(address)
        return None if given is None else given.ravel()[: self.number(array.shape[0])]

    def given(self, more: Mapping[Value, int | None]) -> "Sizes":
        """With those symbols too, where they are known."""
        known = {x: number for x, number in more.items() if number is not None}
        return Sizes({**self._given, **known}, self.cable, self._arrays)

    def count(self, value: Value | None) -> int:
        """Its turns, or a typical count if data decides them."""
        number = None if value is None else self.number(value)
        return TYPICAL_COUNT if number is None or number >= 2**63 else max(number, 1)
