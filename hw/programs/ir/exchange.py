"""The statement that calls hand-made hardware."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from tailrace.hw.programs.ir.statements import Array, Statement
from tailrace.hw.programs.ir.values import Value

if TYPE_CHECKING:
    from tailrace.hw.programs.blocks import Block


class Answer(Protocol):
    """What a call does, in the model."""

    def __call__(self, arrays: Sequence[NDArray[Any]], scalars: Sequence[int], /) -> Sequence[int]:
        """Changes the arrays, which hold unsigned patterns, and gives the results. A float is its pattern."""


@dataclass(frozen=True, eq=False)
class Exchange(Statement):
    """Runs a block on its arrays and scalars, and defines the `results`, which are integers.

    Each array is contiguous, with one axis, and starts where its memory does. Any may be read. Those that
    the block may write overlap no other. Scalars beyond the block's own serve only the model.
    """

    block: Block
    answer: Answer
    arrays: tuple[Array, ...]
    scalars: tuple[Value, ...]
    results: tuple[Value, ...]

    @property
    def targets(self) -> tuple[Array, ...]:
        """The arrays that it may write."""
        members = self.block.interface.arrays
        return tuple(array for array, member in zip(self.arrays, members, strict=True) if member.stores)
