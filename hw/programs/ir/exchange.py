"""The statement that sends arrays through hand-made hardware."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from amaranth.lib import wiring
from numpy.typing import NDArray

from tailrace.cores.graph.storage import Area
from tailrace.hw.programs.ir.statements import Array, Statement


class Attachment(Protocol):
    """Hardware with streams that a program holds once, however often it is called."""

    @property
    def name(self) -> str:
        """For its module."""

    @property
    def area(self) -> Area:
        """What it is said to take."""

    def core(self) -> wiring.Component:
        """A new core, as `fabric.core` defines it, with a field for each source and for each target."""


class Answer(Protocol):
    """What an attachment gives, in the model."""

    def __call__(self, sources: Sequence[NDArray[Any]], targets: Sequence[NDArray[Any]], /) -> None:
        """Fills the targets from the sources. All are unsigned bit patterns."""


@dataclass(frozen=True, eq=False)
class Exchange(Statement):
    """Resets the attachment, streams the sources into it as one batch, and fills the targets from its output.

    Each array is contiguous, with one axis. The sources are equally long, and so are the targets, which are
    new arrays. There is at least one source element.
    """

    attachment: Attachment
    answer: Answer
    sources: tuple[Array, ...]
    targets: tuple[Array, ...]
