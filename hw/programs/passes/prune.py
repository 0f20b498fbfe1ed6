"""Remove what no output and no check depends on."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Set
from dataclasses import replace

from tailrace.hw.programs.ir.exchange import Exchange
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.rewrite import blocks_of, results_of, values_in, with_blocks
from tailrace.hw.programs.ir.statements import (
    Array,
    Block,
    Check,
    Fold,
    If,
    Load,
    Loop,
    Routine,
    Statement,
    Store,
)
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.passes.aliases import Aliases
from tailrace.hw.programs.passes.effects import effects, own_values, symbols_in


def prune(routine: Routine) -> Routine:
    """Without unused loads, reductions, merges and carried values, and without arrays that nothing reads."""
    needs = _Needs(Aliases(routine))
    needs.visit(routine.body, None)
    needs.of[None] += symbols_in(values_in(routine.outputs))
    needs.of[None] += [
        x for array in routine.outputs if isinstance(array, Array) for x in needs.contents(array)
    ]
    live: set[Hashable] = set()
    pending: list[Hashable] = [None]
    while pending:
        new = set(needs.of[pending.pop()]) - live
        live |= new
        pending += new
    body = _kept(routine.body, live)
    return routine if body == routine.body else replace(routine, body=body)


def sliced(block: Block, values: Iterable[Value]) -> Block:
    """The statements of a block that store, may fail, or lead to those values."""
    needed, kept = set(symbols_in(values)), []
    for statement in reversed(block):
        own = effects(statement)
        if own.writes or own.failures or not needed.isdisjoint(own.defines):
            needed |= own.uses
            kept.append(statement)
    return tuple(reversed(kept))


def without_stores(statement: Statement, memories: Set[Value]) -> Block:
    """A store or a loop without its stores to those memories, and without what served only them."""
    if effects(statement).writes.isdisjoint(memories):
        return (statement,)
    if isinstance(statement, Store):
        return ()

    def lighter(block: Block) -> Block:
        return sliced(
            tuple(kept for s in block for kept in without_stores(s, memories)), own_values(statement)
        )

    new = with_blocks(statement, lighter)
    return (new,) if results_of(new) else sliced((new,), ())


class _Needs:
    """What each statement, each symbol and the contents of each array need. None stands for the routine."""

    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self.of: defaultdict[Hashable, list[Hashable]] = defaultdict(list)

    def contents(self, array: Array) -> list[Hashable]:
        return [("contents", root) for root in self.aliases.roots(array.memory)]

    def visit(self, block: Block, parent: Statement | None) -> None:
        for statement in block:
            self.of[statement] += [parent, *symbols_in(own_values(_without(statement, set())))]
            for result in results_of(statement):
                self.of[result].append(statement)
            match statement:
                case Load():
                    self.of[statement] += self.contents(statement.array)
                case Store():
                    for contents in self.contents(statement.array):
                        self.of[contents].append(statement)
                case Exchange():
                    self.of[statement] += [x for array in statement.arrays for x in self.contents(array)]
                    self.of[None].append(statement)
                case Offload() if statement.is_on_chip or not statement.body:
                    self.of[None].append(statement)  # it changes what the coprocessor holds
                case If():
                    for merge in statement.merges:
                        self.of[merge.result] += symbols_in(values_in(merge))
                case Loop():
                    for carried in statement.carried:
                        self.of[carried.current].append(carried.final)
                        self.of[carried.final] += symbols_in((carried.initial, carried.next))
                case Fold():
                    for reduction in statement.reductions:
                        for symbol in (reduction.result, reduction.left, reduction.right):
                            self.of[symbol] += symbols_in(values_in(reduction))
            if isinstance(statement, Check) or (isinstance(statement, Loop) and statement.count is None):
                self.of[None].append(statement)
            for inner in blocks_of(statement):
                self.visit(inner, statement)


def _without(statement: Statement, live: set[Hashable]) -> Statement:
    """The statement without those of its results that are not live."""
    if live.issuperset(results_of(statement)):
        return statement
    match statement:
        case If():
            return replace(statement, merges=tuple(m for m in statement.merges if m.result in live))
        case Loop():
            return replace(statement, carried=tuple(c for c in statement.carried if c.final in live))
        case Fold():
            return replace(statement, reductions=tuple(r for r in statement.reductions if r.result in live))
    return statement


def _kept(block: Block, live: set[Hashable]) -> Block:
    return tuple(with_blocks(_without(s, live), lambda inner: _kept(inner, live)) for s in block if s in live)
