"""Which symbols may hold the same address."""

from collections.abc import Iterable
from typing import NamedTuple

from tailrace.hw.programs.ir.exchange import Exchange
from tailrace.hw.programs.ir.rewrite import blocks_of, walk
from tailrace.hw.programs.ir.statements import Allocate, Array, Block, If, Loop, Routine, Statement
from tailrace.hw.programs.ir.values import FALSE, Value


class _Choice(NamedTuple):
    """The symbols of one `group` all take their first option, or all their second."""

    group: object
    options: tuple[Value, Value]


class Aliases:
    """Points-to analysis through `Carried` and `Merge`. It tells apart two arrays that a loop swaps."""

    def __init__(self, routine: Routine) -> None:
        self._arrays = {x.memory: x for x in routine.inputs if isinstance(x, Array)}
        self._choices: dict[Value, _Choice] = {}
        self._births = {memory: at for at, memory in enumerate(self._arrays)}
        self._deaths: dict[Value, int] = {}
        self._roots: dict[Value, frozenset[Value]] = {}
        self._answers: dict[tuple[Value, Value], bool] = {}
        self._visit(routine.body, [])
        self._escaped = {x for choice in self._choices.values() for x in choice.options}
        exchanges = (statement for statement in walk(routine.body) if isinstance(statement, Exchange))
        self._escaped |= {x.memory for exchange in exchanges for x in exchange.arrays}
        self._escaped |= {x.memory for x in routine.outputs if isinstance(x, Array)}

    def escapes(self, memory: Value) -> bool:
        """Whether another symbol, an output or an `Exchange` may take this symbol's address."""
        return memory in self._escaped

    def roots(self, memory: Value) -> frozenset[Value]:
        """The inputs and allocations whose address the symbol may hold. Other symbols have none."""
        if memory not in self._roots:
            reached = [memory]
            for x in reached:  # which grows
                reached += {*self._choices[x].options}.difference(reached) if x in self._choices else ()
            self._roots[memory] = frozenset(x for x in reached if x in self._arrays)
        return self._roots[memory]

    def origins(self, memory: Value) -> list[Array]:
        """The arrays of those roots, as they were made."""
        return [self._arrays[root] for root in self.roots(memory)]

    def may_alias(self, a: Value, b: Value) -> bool:
        """Whether they may be equal, within one turn of each loop that holds both."""
        if a is b or self.roots(a).isdisjoint(self.roots(b)):
            return a is b
        if (a, b) not in self._answers:
            older, younger = sorted((a, b), key=self._births.__getitem__)
            coexist = older not in self._deaths or self._births[younger] < self._deaths[older]
            self._answers[a, b] = not coexist or self._have_one_source(a, b)
        return self._answers[a, b]

    def any_alias(self, some: Iterable[Value], others: Iterable[Value]) -> bool:
        """Whether any of these may alias any of those."""
        return any(self.may_alias(a, b) for a in some for b in others)

    def is_whole(self, array: Array) -> bool:
        """Whether it is laid out as it was made, so that no check need pass for its elements to exist."""
        if array.memory in self._arrays:
            return array == self._arrays[array.memory]
        ranks = {len(origin.shape) for origin in self.origins(array.memory)}
        is_contiguous = array == Array.contiguous(array.memory, array.element, array.shape)
        return is_contiguous and array.offset is FALSE and ranks == {len(array.shape)}

    def _have_one_source(self, a: Value, b: Value) -> bool:
        """Follows the younger symbol back. An allocation differs from every symbol that is older."""
        pairs = [(a, b)]
        for pair in pairs:  # which grows
            if pair[0] is pair[1]:
                return True
            older, younger = sorted(pair, key=lambda x: self._births.get(x, -1))
            if younger in self._choices:
                group, options = self._choices[younger]
                in_step = older in self._choices and self._choices[older].group == group
                partners = self._choices[older].options if in_step else (older, older)
                pairs += [new for new in zip(partners, options, strict=True) if new not in pairs]
        return False

    def _visit(self, block: Block, known: list[Value]) -> None:
        for statement in block:
            if isinstance(statement, Allocate):
                self._arrays[statement.array.memory] = statement.array
                self._births[statement.array.memory] = len(self._births)
                known.append(statement.array.memory)
            carried = statement.carried if isinstance(statement, Loop) else ()
            for inner in blocks_of(statement):
                options = {c.current: (c.initial, c.next) for c in carried}
                self._visit(inner, self._choose(statement, "current", options))
            known += self._choose(statement, "final", {c.final: (c.initial, c.next) for c in carried})
            merges = statement.merges if isinstance(statement, If) else ()
            known += self._choose(statement, "merge", {m.result: (m.if_true, m.if_false) for m in merges})
        self._deaths |= dict.fromkeys(known, len(self._births))

    def _choose(
        self, statement: Statement, role: str, options: dict[Value, tuple[Value, Value]]
    ) -> list[Value]:
        for symbol, pair in options.items():
            self._choices[symbol] = _Choice((statement, role), pair)
            self._births[symbol] = len(self._births)
        return list(options)
