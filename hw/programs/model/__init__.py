"""The bit-exact model of a program: its routine, compiled by LLVM for this processor."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tailrace.hw.programs.image import Datum, Image
from tailrace.hw.programs.ir.rewrite import with_blocks
from tailrace.hw.programs.ir.statements import Block, Check, Load, Routine, Statement, Store
from tailrace.hw.programs.ir.text import text
from tailrace.hw.programs.ir.verify import MalformedError, verify
from tailrace.hw.programs.link import link
from tailrace.hw.programs.model.native import Model

__all__ = ["Model", "run", "runner"]

JUNK = 0x5B


def run(routine: Routine, inputs: Sequence[Datum], *, max_cycles: int | None = None) -> list[Datum]:
    """The outputs of a routine in any form, so that a fault is found at the pass that made it.

    Unlike a program's model, it verifies the routine and every index, and starts with junk in the heap.
    """
    return runner(routine, max_cycles=max_cycles)(inputs)


def runner(routine: Routine, *, max_cycles: int | None = None) -> Callable[[Sequence[Datum]], list[Datum]]:
    """`run`, compiled once for any inputs."""
    model = Model(link(replace(verify(routine), body=tuple(_guarded(routine.body)))))

    def device(image: Image) -> NDArray[np.uint8]:
        bank = image.bank()
        bank[image.registers[model.linked.registers[-2]] :] = JUNK
        return model.run(image, bank, max_cycles=max_cycles)

    return lambda inputs: Image(model.linked, inputs).run(device)


def _guarded(block: Block) -> Iterator[Statement]:
    for statement in block:
        if isinstance(statement, Load | Store):
            for index, length in zip(statement.indices, statement.array.shape, strict=True):
                is_inside = ~statement.when | (index >= 0) & (index < length)
                message = f"an index that no check guards is outside its shape, in {text(statement)}"
                yield Check(is_inside, MalformedError, message, origin=statement.origin)
        yield with_blocks(statement, _guarded)
