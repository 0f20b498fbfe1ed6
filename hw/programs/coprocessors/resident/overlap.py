"""Starts reads early, so that the coprocessor has work while the sequencer waits for an answer."""

from collections.abc import Iterable
from typing import NamedTuple

from tailrace.hw.programs.coprocessors.resident.instructions import Instruction, Operation, Place, Receive
from tailrace.hw.programs.ir.offload import Offload
from tailrace.hw.programs.ir.statements import Allocate, Check, Statement, Store
from tailrace.hw.programs.passes.dependences import may_coincide
from tailrace.hw.programs.passes.effects import accesses, effects
from tailrace.hw.programs.passes.scopes import Scope


class Item(NamedTuple):
    """A statement of the new block, with the one that it comes from, and the scope of that."""

    statement: Statement
    source: Statement
    scope: Scope


def overlapped(items: Iterable[Item]) -> list[Statement]:
    """Each instruction that writes no array goes ahead of the scalar work before it, as far as it may."""
    done: list[Item] = []
    for item in items:
        at = len(done)
        while at and _only_reads(item.statement) and _may_pass(item, done[at - 1]):
            at -= 1
        done.insert(at, item)
    return [item.statement for item in done]


def _only_reads(statement: Statement) -> bool:
    if not isinstance(statement, Offload) or not isinstance(order := statement.work.order, Instruction):
        return False
    return not isinstance(order.target, Place) or order.unit.operation is Operation.SUM


def _may_pass(reader: Item, earlier: Item) -> bool:
    """A read on chip is harmless even where a check would fail."""
    if not effects(reader.statement).uses.isdisjoint(effects(earlier.statement).defines):
        return False
    if isinstance(earlier.source, Store):
        (store,) = accesses(earlier.source)
        loads = (x for x in accesses(reader.source) if not x.is_store)
        return not any(may_coincide(store, load, reader.scope) for load in loads)
    is_answer = isinstance(earlier.statement, Offload) and earlier.statement.work.order == Receive()
    return is_answer or isinstance(earlier.statement, Allocate | Check)
