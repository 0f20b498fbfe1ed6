"""Which arrays are still needed where: a points-to analysis, and the liveness of pointers.

A *site* is an `Allocate` statement. A *pointer* is a symbol that may hold an address that a site gave.
"""

from collections import defaultdict
from collections.abc import Iterator

from tailrace.hw.programs.ir.rewrite import blocks_of, results_of, values_in, walk
from tailrace.hw.programs.ir.statements import Allocate, Block, If, Loop, Routine, Statement
from tailrace.hw.programs.ir.values import Value


class Lifetimes:
    """`homes` has the outermost `If` or `Loop` that hands on a site's array, if any does."""

    def __init__(self, routine: Routine) -> None:
        self._sites = _points_to(routine.body)
        self._live: dict[Statement, set[Value]] = {}
        self._block(routine.body, set(), self._pointers(routine.outputs))
        self.homes: dict[Allocate, Statement] = {}
        for statement in walk(routine.body):
            handed_on = {site for result in results_of(statement) for site in self._sites.get(result, ())}
            for inner in walk(sum(blocks_of(statement), ())) if handed_on else ():
                if isinstance(inner, Allocate) and inner in handed_on:
                    self.homes.setdefault(inner, statement)

    def holders(self, site: Allocate) -> list[Value]:
        """The pointers that may still need an earlier array of the site when it runs again."""
        holders = (pointer for pointer in self._live[site] if site in self._sites[pointer])
        return sorted(holders, key=lambda pointer: pointer.rank)

    def needed(self, statement: Statement) -> set[Allocate]:
        """The sites whose earlier arrays this statement, or one after it, may use."""
        return {site for pointer in self._live[statement] for site in self._sites[pointer]}

    def _pointers(self, *items: object) -> set[Value]:
        return {symbol for value in values_in(items) for symbol in value.symbols if symbol in self._sites}

    def _block(self, block: Block, known: set[Value], used_after: set[Value]) -> None:
        used_from = [used_after]
        for statement in reversed(block):
            used_from.append(used_from[-1] | self._pointers(statement))
        for statement in block:
            self._live[statement] = known & used_from.pop()
            later = used_from[-1]
            if isinstance(statement, If):
                self._block(
                    statement.then, known, later | self._pointers([m.if_true for m in statement.merges])
                )
                self._block(
                    statement.otherwise, known, later | self._pointers([m.if_false for m in statement.merges])
                )
            elif isinstance(statement, Loop):
                at_end = self._pointers([carried.next for carried in statement.carried], statement.stop)
                in_next_turn = known & self._pointers(statement.body)
                currents = self._pointers([carried.current for carried in statement.carried])
                self._block(statement.body, known | currents, later | at_end | in_next_turn)
            known = known | self._pointers(results_of(statement))


def _points_to(body: Block) -> dict[Value, set[Allocate]]:
    receivers: defaultdict[Value, list[Value]] = defaultdict(list)
    for source, receiver in _assignments(body):
        for symbol in source.symbols:
            receivers[symbol].append(receiver)
    sites: dict[Value, set[Allocate]] = {}
    for site in walk(body):
        if isinstance(site, Allocate):
            pending = [site.array.memory]
            while pending:
                pointer = pending.pop()
                if site not in sites.setdefault(pointer, set()):
                    sites[pointer].add(site)
                    pending += receivers[pointer]
    return sites


def _assignments(body: Block) -> Iterator[tuple[Value, Value]]:
    """Each value that control flow hands to a symbol, and that symbol."""
    for statement in walk(body):
        if isinstance(statement, If):
            for merge in statement.merges:
                yield from ((merge.if_true, merge.result), (merge.if_false, merge.result))
        elif isinstance(statement, Loop):
            for c in statement.carried:
                yield from ((c.initial, c.current), (c.next, c.current), (c.current, c.final))
