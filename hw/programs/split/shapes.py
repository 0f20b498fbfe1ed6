"""The shapes of arrays in terms of a routine's inputs, so that the host can cut them before the run."""

from collections.abc import Iterable
from typing import TypeAlias

from tailrace.hw.programs.coprocessors.stencils.offsets import bare
from tailrace.hw.programs.ir.rewrite import results_of, walk
from tailrace.hw.programs.ir.statements import Array, If, Loop, Routine
from tailrace.hw.programs.ir.values import FALSE, SIZE, TRUE, Integer, Value, evaluate, substitute, within
from tailrace.hw.programs.ir.verify import input_symbols
from tailrace.hw.programs.passes.aliases import Aliases

Family: TypeAlias = Value
"""The arrays that one variable may hold are cut alike. The address of the oldest stands for them all."""


class Shapes:
    """What it says is true in each call whose inputs meet the `conditions`. The example's do."""

    def __init__(self, routine: Routine) -> None:
        self.aliases, self._example = Aliases(routine), routine.example
        self.conditions: dict[Value, None] = {}
        self.inputs = {x for x in input_symbols(routine) if isinstance(x.type, Integer)}
        self._options: dict[Value, tuple[Value, Value]] = {}
        self._members: dict[Value, frozenset[Value]] = {}
        self._layouts: dict[Family, Array | None] = {}
        for statement in walk(routine.body):
            if isinstance(statement, Loop):
                self._options |= {
                    x: (c.initial, c.next) for c in statement.carried for x in (c.current, c.final)
                }
            elif isinstance(statement, If):
                self._options |= {m.result: (m.if_true, m.if_false) for m in statement.merges}
            for roots in map(self.aliases.roots, results_of(statement)):
                joined = roots.union(*(self._members.get(root, ()) for root in roots))
                self._members |= dict.fromkeys(joined, joined)

    def family(self, memory: Value) -> Family:
        """Of the array at that address."""
        root = min(self.aliases.roots(memory), key=lambda x: x.rank, default=memory)
        return min(self._members.get(root, [root]), key=lambda x: x.rank)

    def layout(self, memory: Value) -> Array | None:
        """The whole array at that address, if all of its family have one shape that the inputs decide."""
        if (family := self.family(memory)) not in self._layouts:
            self._layouts[family] = self._layout(family)
        layout = self._layouts[family]
        return layout and layout._replace(memory=memory)

    def is_plain(self, array: Array) -> bool:
        """Whether its indices are those of its `layout`, as they are unless it has been reshaped."""
        layout = self.layout(array.memory)
        return layout is not None and self._matches(array, layout)

    def steady(self, value: Value) -> Value | None:
        """The integer in terms of the integer inputs, if no loop or branch changes it."""
        reached = list(value.symbols - self.inputs)
        for unknown in reached:  # which grows
            if unknown not in self._options:
                return None
            first, second = self._options[unknown]
            reached += (first.symbols | second.symbols).difference(self.inputs, reached)
        reached.sort(key=lambda x: x.rank)
        kept = (self._first(x).equals(self._first(self._options[x][1])) for x in reached)
        return self._first(value) if self.assume(kept) else None

    def number(self, value: Value) -> int | None:
        """In the example's call."""
        return evaluate(value, self._example)

    def assume(self, conditions: Iterable[Value]) -> bool:
        """Adds conditions on the inputs, if the example meets them all."""
        conditions = [condition for condition in conditions if condition is not TRUE]
        if not all(map(self.number, conditions)):
            return False
        self.conditions |= dict.fromkeys(conditions)
        return True

    def _first(self, value: Value) -> Value:
        """With each variable as it starts."""
        firsts = {x: self._first(self._options[x][0]) for x in value.symbols - self.inputs}
        return substitute(bare(value), firsts)

    def _layout(self, family: Family) -> Array | None:
        members = sorted(self._members.get(family, [family]), key=lambda x: x.rank)
        arrays = [array for member in members for array in self.aliases.origins(member)]
        lengths = [self.steady(length) for array in arrays[:1] for length in array.shape]
        shape = tuple(within(length, SIZE) for length in lengths if length is not None)
        if not shape or len(shape) < len(lengths):
            return None
        layout = Array.contiguous(FALSE, arrays[0].element, shape)
        return layout if all(self._matches(array, layout) for array in arrays) else None

    def _matches(self, array: Array, layout: Array) -> bool:
        if array.element != layout.element or len(array.shape) != len(layout.shape):
            return False
        ours = [self.steady(x) for x in (array.offset, *array.shape, *array.strides)]
        pairs = zip(ours, (layout.offset, *layout.shape, *layout.strides), strict=True)
        return self.assume(FALSE if x is None else x.equals(bare(y)) for x, y in pairs)
