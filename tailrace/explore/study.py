"""What a sweep finds, for a kernel or a design: a trial of each format, with its error and its area."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from tailrace.cores.graph.storage import Area
from tailrace.cores.parts import Part
from tailrace.export.synthesis import Counts
from tailrace.hw.hardware import Hardware
from tailrace.hw.programs.program import Program

Advance: TypeAlias = Callable[[float, str], None]
"""Is told the share of the work that is done, and a note."""


class Cost(NamedTuple):
    """`area` is in LUTs, with a DSP or a block RAM counted as those that take the same share of the chip."""

    area: int
    luts: int
    dsps: int
    brams: int
    estimated: bool

    @classmethod
    def of(cls, used: Counts | Area, part: Part) -> "Cost":
        """The cost of Yosys's counts, or of an estimate."""
        luts, dsps, brams = map(math.ceil, (used.luts, used.dsps, used.brams))
        area = luts + part.family.dsp_area * dsps + part.family.bram_area * brams
        return cls(area, luts, dsps, brams, estimated=isinstance(used, Area))


@dataclass(frozen=True, kw_only=True)
class Trial:
    """A format in which the hardware was built and run. `bits` is None where it has no one width."""

    format: str
    bits: int | None
    error: float
    figures: Mapping[str, Any] = field(default_factory=dict)
    hardware: Hardware | Program
    cost: Cost


@dataclass(frozen=True, kw_only=True)
class Failure:
    """A format in which it was not."""

    format: str
    bits: int | None
    reason: str
    error = math.nan


class Pace(NamedTuple):
    """What hardware costs at an interval."""

    interval: int
    latency: int
    cost: Cost


@dataclass(frozen=True, kw_only=True)
class Study:
    """A row for each format, and the words that say what was measured."""

    name: str
    part: Part
    mhz: float
    rows: Sequence[Trial | Failure]
    measure: str  # what a trial's error is
    headings: Mapping[str, str]  # of the figures that a table shows
    subject: str  # the inputs, in a few words
    notes: Sequence[str]
    facts: Mapping[str, Any]  # what the notes say, for programs
    floor: tuple[str, Sequence[float]] | None = None  # a cause of errors that no format removes, and those
    paces: Sequence[Pace] = ()
    paced: str | None = None  # their format

    @property
    def trials(self) -> list[Trial]:
        return [row for row in self.rows if isinstance(row, Trial)]

    def cheapest(self, bound: float | None) -> Trial | None:
        """Among those within the bound, if there is one. Of two with the same area, the more accurate.

        Where trials have cycles, they have all had one budget, and the fewest cycles come first.
        """
        meeting = [trial for trial in self.trials if bound is not None and trial.error <= bound]
        return min(meeting, key=lambda x: (x.figures.get("cycles", 0), x.cost.area, x.error), default=None)
