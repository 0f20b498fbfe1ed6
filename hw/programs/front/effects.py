"""Which arrays a routine may write to, and when."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from tailrace.hw.programs.ir.exchange import Exchange
from tailrace.hw.programs.ir.rewrite import blocks_of, walk
from tailrace.hw.programs.ir.statements import Allocate, Block, If, Load, Loop, Statement, Store
from tailrace.hw.programs.ir.values import Line, Value
from tailrace.hw.programs.passes.effects import accesses


class Effects:
    """Of the body of a routine."""

    def __init__(self, body: Block) -> None:
        self._loops = dict(_with_loops(body, frozenset()))
        self._places = {statement: at for at, statement in enumerate(self._loops)}
        self._stores = [x for x in self._loops if isinstance(x, Store)]
        self._allocations = {x.array.memory: x for x in self._loops if isinstance(x, Allocate)}
        self._sources: dict[Value, tuple[Value, ...]] = {}
        for statement in walk(body):
            if isinstance(statement, If):
                self._sources.update({x.result: (x.if_true, x.if_false) for x in statement.merges})
            for x in statement.carried if isinstance(statement, Loop) else ():
                self._sources[x.current] = self._sources[x.final] = (x.initial, x.next)

    def written(self) -> dict[Value, Line | None]:
        """Each address that a store may reach, with the line of one."""
        return {memory: store.origin for store in self._stores for memory in self.roots(store.array.memory)}

    def later_write(self, readers: Mapping[Statement, Value]) -> Store | None:
        """A store that may change the array at an address after its statement has read it."""
        for reader in readers.keys() & self._places.keys():
            roots = self.roots(readers[reader])
            for store in self._stores:
                if not roots.isdisjoint(self.roots(store.array.memory)) and self._may_follow(store, reader):
                    return store
        return None

    def tells_apart(self, copying: Statement, source: Value, copy: Value, outputs: set[Value]) -> bool:
        """Whether a later write may show that the statement's copy of an array is no view of it."""
        if copying not in self._places or self.later_write({copying: copy}):
            return copying in self._places
        roots = self.roots(source)
        stores = [
            x for x in self._stores if roots & self.roots(x.array.memory) and self._may_follow(x, copying)
        ]
        loads = [x for x in self._loops if isinstance(x, Load) and copy in self.roots(x.array.memory)]
        escapes = any(copy in self.roots(x) for x in outputs) or any(
            x.array.memory is not copy for x in loads
        )
        return any(escapes or any(self._is_between(copying, x, load) for load in loads) for x in stores)

    def _is_between(self, first: Statement, middle: Statement, last: Statement) -> bool:
        shared = self._loops[middle] & self._loops[last]
        return (
            self._places[first] < self._places[middle] < self._places[last]
            or not shared <= self._loops[first]
        )

    def _may_follow(self, store: Store, reader: Statement) -> bool:
        """Room that is allocated after the reader, or anew in each turn, is another array."""
        allocation = self._allocations.get(store.array.memory)
        born, renewed = (
            (-1, frozenset()) if allocation is None else (self._places[allocation], self._loops[allocation])
        )
        shared = self._loops[store] & self._loops[reader]
        return born < self._places[reader] < self._places[store] or not shared <= renewed

    def roots(self, memory: Value) -> set[Value]:
        """The inputs and allocations that control flow may choose for an address."""
        found, pending = set(), [memory]
        while pending:
            if (own := pending.pop()) not in found:
                found.add(own)
                pending += self._sources.get(own, ())
        return found - self._sources.keys()


def _with_loops(
    block: Block, loops: frozenset[Statement]
) -> Iterator[tuple[Statement, frozenset[Statement]]]:
    """Every statement in order, with the loops around it. Loads and stores stand for those of a block."""
    for statement in block:
        yield statement, loops
        for access in accesses(statement) if isinstance(statement, Exchange) else ():
            yield replace(access.statement, origin=statement.origin), loops
        for inner in blocks_of(statement):
            yield from _with_loops(inner, loops | {statement} if isinstance(statement, Loop) else loops)
