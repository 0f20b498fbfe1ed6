"""The statement that a coprocessor runs."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from tailrace.hw.programs.ir.statements import Block, Statement


@dataclass(frozen=True, eq=False)
class Offload(Statement):
    """Does what `body` does, on the coprocessor that all statements of an equal `kind` share.

    The body allocates nothing, checks nothing, and defines no symbol for later statements. `work` describes
    it to the coprocessor. The values and arrays in `work`, at any depth of tuples, are rewritten with the
    rest of the routine, and so may use only symbols that are known before the statement.
    """

    kind: Hashable
    work: Any
    body: Block
