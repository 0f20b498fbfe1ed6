"""Within a block, give each load what is known of its element, and drop stores that are overwritten.

Stores wait until something else may need them, so that loads come before stores wherever that is possible.
"""

from dataclasses import replace
from typing import NamedTuple

from tailrace.hw.programs.ir.statements import Block, Load, Statement, Store
from tailrace.hw.programs.ir.values import Value, select, symbol
from tailrace.hw.programs.passes.dependences import Place, may_coincide, place, plain_indices
from tailrace.hw.programs.passes.effects import accesses, effects
from tailrace.hw.programs.passes.scopes import Scope, let, updated


def forward(block: Block, scope: Scope) -> list[Statement]:
    """The pass."""
    forwarder = _Forwarder(scope)
    for statement in block:
        forwarder.add(updated(statement, forwarder.known))
    return forwarder.done + forwarder.waiting


class _Content(NamedTuple):
    """The element that the access touches holds this value, if the access took place."""

    access: Load | Store
    value: Value


class _Forwarder:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.done: list[Statement] = []
        self.waiting: list[Store] = []  # no two of which touch one element
        self.contents: list[_Content] = []
        self.known: dict[Value, Value] = {}

    def add(self, statement: Statement) -> None:
        if isinstance(statement, Load):
            self._load(statement)
        elif isinstance(statement, Store):
            self._store(statement)
        else:
            own, aliases = effects(statement), self.scope.aliases
            self._issue(
                [s for s in self.waiting if aliases.any_alias([s.array.memory], own.reads | own.writes)]
            )
            self.contents = [
                c for c in self.contents if not aliases.any_alias([c.access.array.memory], own.writes)
            ]
            self.done.append(statement)
            self.scope = self.scope.after(statement)

    def _load(self, load: Load) -> None:
        value = self._content(load)
        if value is None:
            store = self._waiting_for(load)
            if store is None:
                self.done.append(load)
                self.contents.append(_Content(load, load.result))
                return
            before = replace(load, result=symbol(load.result.detail, load.result.type))
            self.waiting.remove(store)
            self._load(before)
            self.waiting.append(store)
            value = select(store.when, store.value, self.known.get(before.result, before.result))
            self.contents = [c for c in self.contents if c.access is not before] + [_Content(load, value)]
        self.known[load.result] = value
        self.done.append(let(load.result, value))

    def _store(self, store: Store) -> None:
        if self._content(store) is store.value:
            return
        content = _Content(store, store.value)
        for old in self._contents_at(store)[:1]:
            both = self._overlaid(store, old)
            content = _Content(both, both.value)
        self.contents = [*(c for c in self.contents if not self._may_coincide(c.access, store)), content]
        if earlier := self._waiting_for(store):
            self.waiting.remove(earlier)
            store = self._overlaid(store, _Content(earlier, earlier.value))
        self.waiting.append(store)

    def _overlaid(self, store: Store, old: _Content) -> Store:
        """A store of what the element holds after both."""
        if self._implies(old.access.when, store.when):
            return store
        value, when = select(store.when, store.value, old.value), store.when | old.access.when
        return replace(store, indices=plain_indices(store), value=value, when=when)

    def _content(self, access: Load | Store) -> Value | None:
        known = (c.value for c in self._contents_at(access) if self._implies(access.when, c.access.when))
        return next(known, None)

    def _contents_at(self, access: Load | Store) -> list[_Content]:
        """Newest first. Two loads are compared only by their form, since there are many."""
        wanted = place(access)
        return [
            content
            for content in reversed(self.contents)
            if place(content.access) == wanted
            or (isinstance(content.access, Store) and self._is_same(place(content.access), wanted))
        ]

    def _waiting_for(self, access: Load | Store) -> Store | None:
        """The waiting store to that very element. Those that merely may be to it are issued."""
        same = next((store for store in self.waiting if self._is_same(place(store), place(access))), None)
        self._issue([s for s in self.waiting if s is not same and self._may_coincide(s, access)])
        return same

    def _issue(self, stores: list[Store]) -> None:
        self.done += stores
        self.waiting = [store for store in self.waiting if store not in stores]

    def _is_same(self, a: Place, b: Place) -> bool:
        return a.equals(b, self.scope.facts)

    def _implies(self, a: Value, b: Value) -> bool:
        return a is b or self.scope.facts.given(a).prove(b)

    def _may_coincide(self, a: Load | Store, b: Load | Store) -> bool:
        return may_coincide(accesses(a)[0], accesses(b)[0], self.scope)
