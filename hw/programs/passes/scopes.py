"""Run a pass over every block of a routine, with what is known there."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, TypeAlias, TypeVar

from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import blocks_of, substituted, with_blocks
from tailrace.hw.programs.ir.statements import Block, Check, If, Merge, Routine, Statement
from tailrace.hw.programs.ir.values import TRUE, Value, substitute
from tailrace.hw.programs.passes.aliases import Aliases
from tailrace.hw.programs.passes.effects import Repeated, axes_of, effects
from tailrace.hw.programs.passes.facts import Facts
from tailrace.hw.programs.passes.pipelines import Limits

S = TypeVar("S", bound=Statement)


class Scope(NamedTuple):
    """A place in a routine. `loops` has the loops around it, from the outside in."""

    facts: Facts
    aliases: Aliases
    limits: Limits
    loops: tuple[Repeated, ...] = ()

    def given(self, *conditions: Value) -> Scope:
        """The same place, where the conditions hold."""
        return self._replace(facts=self.facts.given(*conditions))

    def after(self, statement: Statement) -> Scope:
        """The place that follows a statement here."""
        return self.given(statement.condition) if isinstance(statement, Check) else self

    def along(self, block: Block) -> list[Scope]:
        """The place before each statement of a block that starts here, and its end."""
        scopes = [self]
        for statement in block:
            scopes.append(scopes[-1].after(statement))
        return scopes

    def inside(self, statement: Statement) -> list[Scope]:
        """The start of each block of a statement here."""
        if isinstance(statement, Repeated):
            return [self._replace(facts=self.facts.over(axes_of(statement)), loops=(*self.loops, statement))]
        if isinstance(statement, If):
            return [self.given(statement.condition), self.given(~statement.condition)]
        return []


Pass: TypeAlias = Callable[[Block, Scope], Iterable[Statement]]
"""Gives statements that do what the block does, and define the symbols that it does. See `let`."""


def each(change: Callable[[Statement, Scope], Iterable[Statement] | None]) -> Pass:
    """The pass that changes one statement at a time, or leaves it where `change` gives None."""

    def run(block: Block, scope: Scope) -> Iterable[Statement]:
        for statement in block:
            new = change(statement, scope)
            yield from (statement,) if new is None else new
            scope = scope.after(statement)

    return run


def let(symbol: Value, value: Value) -> Statement:
    """Defines the symbol as the value, until `resolved` puts the value wherever the symbol is used."""
    return If(TRUE, (), (), (Merge(symbol, value, value),))


def run(change: Pass, routine: Routine, facts: Facts, limits: Limits) -> Routine:
    """The routine after a pass. It is the same object if the pass changed nothing."""
    known: dict[Value, Value] = {}
    body = resolved(rewritten(routine.body, Scope(facts, Aliases(routine), limits), change), known)
    if body == routine.body:
        return routine
    return replace(routine, body=body, outputs=substituted(routine.outputs, known))


def rewritten(block: Block, scope: Scope, change: Pass) -> Block:
    """The block after a pass, which sees inner blocks first."""
    new = []
    for statement, here in zip(block, scope.along(block), strict=False):
        if (blocks := blocks_of(statement)) and not isinstance(statement, Offload):
            inner = zip(blocks, here.inside(statement), strict=True)
            statement = holding(statement, *(rewritten(body, inside, change) for body, inside in inner))
        new.append(statement)
    return tuple(change(tuple(new), scope))


def holding(statement: S, *blocks: Iterable[Statement]) -> S:
    """The statement with these blocks, resolved, in place of its own."""
    known: dict[Value, Value] = {}
    new = [resolved(block, known) for block in blocks]
    if new == blocks_of(statement):
        return statement
    shell = substituted(with_blocks(statement, lambda _: ()), known) if known else statement
    return with_blocks(shell, lambda _: new.pop(0))


def resolved(block: Iterable[Statement], known: dict[Value, Value]) -> Block:
    """The block with each `let`, and any other If on a constant, taken apart. Their values go to `known`."""
    new: list[Statement] = []
    for statement in block:
        if isinstance(statement, If) and statement.condition.constant is not None:
            is_true = statement.condition is TRUE
            new += resolved(statement.then if is_true else statement.otherwise, known)
            for merge in statement.merges:
                known[merge.result] = substitute(merge.if_true if is_true else merge.if_false, known)
        else:
            new.append(updated(statement, known))
    return tuple(new)


def updated(statement: Statement, known: dict[Value, Value]) -> Statement:
    """The statement with the symbols that it uses replaced. It is the same object if there are none."""
    if not known or all(known.get(symbol, symbol) is symbol for symbol in effects(statement).uses):
        return statement
    return substituted(statement, known)
