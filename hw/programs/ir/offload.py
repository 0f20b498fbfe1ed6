"""The statement that a coprocessor runs."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from tailrace.hw.programs.ir.statements import Block, Statement
from tailrace.hw.programs.ir.values import Value


@dataclass(frozen=True, eq=False)
class Offload(Statement):
    """Does what `body` does, on the coprocessor that all statements of an equal `kind` share.

    The body allocates nothing and checks nothing. Of the symbols that it defines, later statements know the
    `results`. `work` describes it to the coprocessor. The values and arrays in `work`, at any depth of
    tuples, are rewritten with the rest of the routine, and so may use only symbols that are known before the
    statement. If it `is_on_chip`, the coprocessor has its own copy of all that the body reads and writes.
    """

    kind: Hashable
    work: Any
    body: Block
    results: tuple[Value, ...] = ()
    is_on_chip: bool = False


@dataclass(frozen=True, eq=False)
class Query(Offload):
    """Its results depend only on which coprocessor is chosen, so the sequencer computes them itself."""
