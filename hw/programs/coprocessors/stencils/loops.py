"""Take a time loop apart: the arrays that it updates or hands on, and the statements that touch none."""

import itertools
import math
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from functools import cached_property

from tailrace.hw.programs.coprocessors.stencils.form import NoStencilError
from tailrace.hw.programs.coprocessors.stencils.offsets import bare
from tailrace.hw.programs.ir.rewrite import blocks_of, copied, results_of, values_in, walk
from tailrace.hw.programs.ir.statements import (
    Allocate,
    Array,
    Axis,
    Block,
    Carried,
    Check,
    If,
    Load,
    Loop,
    Nest,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import (
    FALSE,
    INT64,
    TRUE,
    Integer,
    Value,
    as_value,
    substitute,
    symbol,
    within,
)
from tailrace.hw.programs.passes.effects import Access, accesses, effects, symbols_in
from tailrace.hw.programs.passes.facts import conjunction, conjuncts, slope
from tailrace.hw.programs.passes.scopes import Scope

MOST_AXES = 3
_STEPS = Integer(0, INT64.greatest)


class TimeLoop:
    """A loop whose turns may be time steps. Raises `NoStencilError` if its arrays rule that out.

    A *role* is a variable of the loop that holds an array. `arrays` has the layout of each role, and of each
    array that the loop writes, by the symbol of its address. `outside` has the addresses whose contents
    matter beyond the loop: the arguments', and those that later statements name.
    """

    def __init__(self, loop: Loop, scope: Scope, outside: Set[Value]) -> None:
        if any(carried.distance != 1 for carried in loop.carried):
            raise NoStencilError("a scalar of the loop depends on the grid")
        kinds = (Allocate, Check, If, Load, Loop, Nest, Store)
        if not all(isinstance(statement, kinds) for statement in walk(loop.body)):
            raise NoStencilError("a step reduces, or uses other hardware")
        self.scope, self._original = scope, loop
        is_counted = loop.count is not None and loop.stop is FALSE
        self.count = loop.count if loop.count is not None and is_counted else symbol("steps", _STEPS)
        self.loop = loop if is_counted else replace(loop, count=self.count, stop=FALSE)
        self.varying = effects(loop).defines
        self.allocated = {s.array.memory: s for s in loop.body if isinstance(s, Allocate)}
        self.roles = {c.current: c for c in loop.carried if scope.aliases.roots(c.current)}
        self.written = effects(loop).writes
        self.arrays = self._arrays()
        self._check_aliases(outside - self.varying)
        self.scalars = tuple(s for s in loop.body if self._is_scalar(s))
        self.variables = tuple(c for c in loop.carried if c.current not in self.roles)
        self.step_symbols = frozenset(
            [
                loop.index,
                *(c.current for c in self.variables),
                *(x for s in self.scalars for x in results_of(s)),
            ]
        )
        if not all(map(self.is_scalar, [loop.stop, *(carried.next for carried in self.variables)])):
            raise NoStencilError("a scalar of the loop, or its end, depends on the grid")

    def is_steady(self, *items: object) -> bool:
        """Whether these values, or the values in these tuples, keep still while the loop runs."""
        return symbols_in(values_in(items)).isdisjoint(self.varying)

    def is_scalar(self, value: Value) -> bool:
        """Whether it is known for each step without the grid."""
        return value.symbols & self.varying <= self.step_symbols

    @cached_property
    def rank(self) -> int:
        """The axes of its deepest sweep."""
        rank = max((len(access.axes) for access in accesses(self.loop.body) if access.is_store), default=0)
        if not 1 <= rank <= MOST_AXES:
            raise NoStencilError(f"a grid has 1 to {MOST_AXES} axes")
        return rank

    @cached_property
    def swapped(self) -> set[Value]:
        """The roles that only trade their arrays among themselves, so that none is ever dropped."""
        nexts = [carried.next for carried in self.roles.values()]
        closed = (family for family in self.families if all(nexts.count(x) == 1 for x in family))
        return {role for family in closed if self.roles.keys() >= {*family} for role in family}

    @cached_property
    def families(self) -> list[list[Value]]:
        """The roles and the new arrays that they take, grouped by whose arrays pass to whom."""
        families: list[list[Value]] = []
        for current, carried in self.roles.items():
            if carried.next not in self.roles and carried.next not in self.allocated:
                raise NoStencilError("a variable takes an array from outside the loop")
            met = [family for family in families if current in family or carried.next in family]
            joined = dict.fromkeys([*itertools.chain(*met), current, carried.next])
            families = [*(family for family in families if family not in met), list(joined)]
        return families

    @property
    def period(self) -> int:
        """After its first few turns, the roles are arranged alike every so many turns."""
        return math.lcm(*(self._cycle(role) for role in self.roles))

    def checks(self) -> Block:
        """The scalar statements, and in their order the checks inside sweeps, made at the sweeps' corners."""
        return tuple(
            new
            for statement in self.loop.body
            for new in ([statement] if statement in self.scalars else self._checks(statement, (), TRUE))
        )

    def counting(self) -> Block:
        """Defines `count` for a loop that ends on a test of its scalars, by running only those."""
        loop = self._original
        if loop is self.loop:
            return ()
        (scalars,) = copied((replace(loop, body=self.checks(), carried=self.variables, overlaps=False),), {})
        assert isinstance(scalars, Loop)
        turns = Carried(symbol("steps", _STEPS), FALSE, within(scalars.index + 1, _STEPS), self.count)
        return (replace(scalars, carried=(*scalars.carried, turns)),)

    def _cycle(self, role: Value) -> int:
        path = [role]
        while path[-1] in self.roles and self.roles[path[-1]].next not in path:
            path.append(self.roles[path[-1]].next)
        return len(path) - path.index(self.roles[path[-1]].next) if path[-1] in self.roles else 1

    def _arrays(self) -> dict[Value, Array]:
        found = [access.statement.array for access in accesses(self.loop.body)]
        found += [allocate.array for allocate in self.allocated.values()]
        alone = [
            x for x in dict.fromkeys(array.memory for array in found) if x in self.written | {*self.allocated}
        ]
        arrays: dict[Value, Array] = {}
        for family in [*([memory] for memory in alone), *self.families]:
            layouts = {array._replace(memory=FALSE) for array in found if array.memory in family}
            for layout in layouts:
                is_plain = layout == Array.contiguous(FALSE, layout.element, layout.shape)
                if len(layouts) > 1 or not is_plain or not self.is_steady(layout):
                    raise NoStencilError("an array that changes is reshaped, or its shape changes")
                arrays |= {memory: layout._replace(memory=memory) for memory in family}
        if not all(x in self.roles or x in self.allocated or self.is_steady(x) for x in arrays):
            raise NoStencilError("a branch or an inner loop chooses an array")
        return arrays

    def _check_aliases(self, outside: Set[Value]) -> None:
        aliases, used = self.scope.aliases, {access.memory for access in accesses(self.loop.body)}
        for memory in self.written:
            if aliases.any_alias([memory], used.union(self.roles) - {memory}):
                raise NoStencilError("an array that is written may have two names")
        for family in self.families:
            roles = [self.roles[x] for x in family if x in self.roles and x not in self.swapped]
            is_changed = any(role.current in self.written for role in roles)
            if is_changed and aliases.any_alias([role.initial for role in roles], outside):
                raise NoStencilError("an array is changed in place and dropped, but still has a name")
        for role in self.roles.keys() & self.arrays:
            origins, array = aliases.origins(self.roles[role].initial), self.arrays[role]
            if not origins or not all(self._is_like(origin, array) for origin in origins):
                raise NoStencilError("a variable starts with an array of another shape")

    def _is_like(self, a: Array, b: Array) -> bool:
        is_same_kind = a.element == b.element and len(a.shape) == len(b.shape)
        return is_same_kind and all(map(self.scope.facts.equate, a.shape, b.shape))

    def _is_scalar(self, statement: Statement) -> bool:
        own = effects(statement)
        if own.writes or not own.reads.isdisjoint(self.arrays) or isinstance(statement, Allocate):
            return False
        if not own.uses.isdisjoint(self._cells) or any(isinstance(s, Allocate) for s in walk([statement])):
            raise NoStencilError("a check or an index depends on the grid")
        return True

    @cached_property
    def _cells(self) -> set[Value]:
        """The symbols that are loaded from arrays that change."""
        loads: Iterable[Access] = (a for a in accesses(self.loop.body) if a.memory in self.arrays)
        return {a.statement.result for a in loads if isinstance(a.statement, Load)}

    def _checks(self, statement: Statement, axes: tuple[Axis, ...], when: Value) -> Iterator[Check]:
        """A condition that is convex in the indices holds everywhere if it does at each corner."""
        if isinstance(statement, Nest):
            axes, when = axes + statement.axes, when & conjunction(a.count > 0 for a in statement.axes)
        guards = (statement.condition, ~statement.condition) if isinstance(statement, If) else (TRUE,)
        for block, guard in zip(blocks_of(statement), guards, strict=False):
            for inner in block:
                yield from self._checks(inner, axes, when & guard)
        if isinstance(statement, Check):
            condition, indices = bare(statement.condition), [axis.index for axis in axes]
            corners = itertools.product(*((as_value(0), axis.count - 1) for axis in axes))
            holds = conjunction(substitute(condition, dict(zip(indices, c, strict=True))) for c in corners)
            is_convex = all(_is_half_space(part, indices) for part in conjuncts(condition))
            if not is_convex or not self.is_scalar(holds | ~when):
                raise NoStencilError("a sweep has a check that depends on the cell")
            yield Check(holds | ~when, statement.exception, statement.message, origin=statement.origin)


def _is_half_space(condition: Value, indices: list[Value]) -> bool:
    if condition.op == "xor" and condition.operands[0] is TRUE:
        condition = condition.operands[1]
    if condition.op != "less":
        return condition.symbols.isdisjoint(indices)
    gap = condition.operands[0] - condition.operands[1]
    return all(slope(gap, index) is not None for index in indices)
