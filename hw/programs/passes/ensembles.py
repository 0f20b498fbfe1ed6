"""Move a time loop inside the nest that it repeats, where each point needs only its own past.

The points are then the members of an ensemble. Their state stays in variables from the first step to the
last, and never reaches memory in between.
"""

import itertools
import math
from dataclasses import replace

from tailrace.hw.programs.ir.rewrite import copied, substituted, values_in
from tailrace.hw.programs.ir.statements import (
    Allocate,
    Array,
    Carried,
    If,
    Load,
    Loop,
    Merge,
    Nest,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import FALSE, TRUE, Value, symbol, zero
from tailrace.hw.programs.passes.dependences import Place, are_independent, may_coincide, place
from tailrace.hw.programs.passes.effects import Access, accesses, effects, symbols_in
from tailrace.hw.programs.passes.hoist import runs
from tailrace.hw.programs.passes.scopes import Scope, each, holding, let


def _interchanged(loop: Statement, scope: Scope) -> list[Statement] | None:
    if not isinstance(loop, Loop) or loop.count is None or loop.stop is not FALSE or effects(loop).failures:
        return None
    match [statement for statement in loop.body if not isinstance(statement, Allocate | Load)]:
        case [Nest() as nest] if all(isinstance(statement, Load | Store) for statement in nest.body):
            ensemble = _Ensemble(loop, nest, scope)
            return ensemble.rewritten() if ensemble.is_valid() else None
    return None


interchange = each(_interchanged)


class _Ensemble:
    """State is an element that each step overwrites, or one of an array that each step makes anew."""

    def __init__(self, loop: Loop, nest: Nest, scope: Scope) -> None:
        self._loop, self._nest, self._scope = loop, nest, scope
        self._made = {s.array.memory: s.array for s in loop.body if isinstance(s, Allocate)}
        self._pointers = {c.current: c for c in loop.carried if c.next in self._made}
        self._scalars = tuple(c for c in loop.carried if c.current not in self._pointers)
        self._changing = effects(loop).defines - {axis.index for axis in nest.axes}
        stores = (statement for statement in nest.body if isinstance(statement, Store))
        self._state = {place(s): s for s in stores if s.when is TRUE and self._is_steady(place(s))}

    def is_valid(self) -> bool:
        loop, own = self._loop, accesses(self._loop.body)
        outside = [c.next for c in self._scalars] + [axis.count for axis in self._nest.axes]
        return (
            bool(self._state)
            and len(self._pointers) == len(self._made) == len({c.next for c in self._pointers.values()})
            and symbols_in(outside).isdisjoint({*self._made, *self._pointers})
            and symbols_in(axis.count for axis in self._nest.axes).isdisjoint(self._changing)
            and all(self._is_filled(array) for array in self._made.values())
            and all(map(self._is_allowed, own))
            and not any(
                self._may_meet(a, b, *self._scope.inside(loop)) for a, b in itertools.combinations(own, 2)
            )
        )

    def rewritten(self) -> list[Statement] | None:
        loop, nest = self._loop, self._nest
        variables = {at: _variable(store) for at, store in self._state.items()}
        read = {self._home(s): s for s in nest.body if isinstance(s, Load) and self._home(s) in variables}
        firsts = {pointer.current: pointer.initial for pointer in self._pointers.values()}
        before = [
            Load(variables[at].initial, substituted(load.array, firsts), load.indices, origin=load.origin)
            for at, load in read.items()
        ]
        carried = [
            c if at in read else c._replace(initial=zero(c.current.type)) for at, c in variables.items()
        ]
        after = [replace(store, value=variables[at].final) for at, store in self._state.items()]
        loads = tuple(statement for statement in loop.body if isinstance(statement, Load))
        body = [
            (let(s.result, variables[self._home(s)].current) if self._home(s) in variables else s)
            if isinstance(s, Load)
            else s
            for s in nest.body
            if s not in self._state.values()
        ]
        steps = holding(replace(loop, carried=(*self._scalars, *carried), overlaps=True), [*loads, *body])
        members = replace(nest, body=(*before, steps, *after))
        history = [access for access in accesses(steps.body) if access.is_store]
        inside = [access._replace(path=(steps,)) for access in history]
        if not are_independent(zip(inside, inside, strict=True), members, self._scope):
            return None
        # The loop's other variables run on their own too, for whatever needs their last values.
        rest = replace(loop, body=loads, carried=self._scalars)
        renamed: dict[Value, Value] = {}
        made = copied(
            (*(Allocate(array, origin=loop.origin) for array in self._made.values()), members), renamed
        )
        merges = tuple(Merge(c.final, renamed[c.next], c.initial) for c in self._pointers.values())
        return [rest, If(runs(loop), made, (), merges, origin=loop.origin)]

    def _is_steady(self, element: Place) -> bool:
        layout = element.array._replace(memory=FALSE) if element.array.memory in self._made else element.array
        return symbols_in(values_in((layout, element.indices))).isdisjoint(self._changing)

    def _home(self, access: Load | Store) -> Place:
        """Its element or, in an array that the last step made, the one that this step makes of it."""
        array, indices = place(access)
        pointer = self._pointers.get(array.memory)
        return Place(array._replace(memory=pointer.next) if pointer else array, indices)

    def _is_filled(self, array: Array) -> bool:
        """Whether the state has all of its elements: each axis is the nest's, or has constant indices."""
        places = [at for at in self._state if at.array.memory is array.memory]
        counts, whole = dict(self._nest.axes), place(Load(FALSE, array, array.shape)).array
        if not places or any(at.array != whole for at in places):
            return False
        lengths = []
        for length, indices in zip(
            whole.shape, zip(*(at.indices for at in places), strict=True), strict=True
        ):
            if length.constant is not None and all(index.constant is not None for index in indices):
                lengths.append(length.constant)
            elif len(set(indices)) > 1 or not self._scope.facts.equate(counts.pop(indices[0], FALSE), length):
                return False
        return len(places) == math.prod(lengths) and not counts

    def _is_allowed(self, access: Access) -> bool:
        """State is loaded before its one store, and no other array changes with the step."""
        statement = access.statement
        store = self._state.get(self._home(statement))
        if store is None:
            return access.memory not in self._changing
        if not access.path or isinstance(statement, Store):
            return statement is store
        is_first = self._nest.body.index(statement) < self._nest.body.index(store)
        is_old = access.memory in self._pointers or (is_first and access.memory not in self._made)
        return is_old and statement.when is TRUE

    def _may_meet(self, a: Access, b: Access, inside: Scope) -> bool:
        """Whether one may store what the other touches, other than as one piece of state."""
        if not (a.is_store or b.is_store) or not inside.aliases.may_alias(a.memory, b.memory):
            return False
        homes = self._home(a.statement), self._home(b.statement)
        if not all(home in self._state for home in homes) or a.memory is not b.memory:
            return True
        return homes[0] != homes[1] and may_coincide(a, b, inside)


def _variable(store: Store) -> Carried:
    current, initial, final = (symbol(str(store.array.memory.detail), store.array.element) for _ in range(3))
    return Carried(current, initial, store.value, final)
