"""A sum over modes in two passes: gather each mode's amplitude from the sources, then scatter it back.

The modes are the lanes' targets. Their amplitudes never leave the device, so a device with a share of
the modes gives a share of every source's sum.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed
from tailrace.cores.graph.timing import Timing
from tailrace.cores.limbs import Patterns
from tailrace.hw.hardware import Host, Program
from tailrace.hw.patterns.pairs.commands import Command, Run
from tailrace.hw.patterns.pairs.driver import Driver
from tailrace.hw.patterns.pairs.engine import Feedback, Sizes
from tailrace.hw.patterns.pairs.jobs import (
    Block,
    PlannedJob,
    Records,
    RecordTile,
    batches,
    count_pairs,
    drain_runs,
    overlap,
    pieces,
    sweep_runs,
)
from tailrace.hw.patterns.pairs.kernel import PairKernel
from tailrace.hw.patterns.pairs.pattern import PairPattern
from tailrace.hw.patterns.summed import Summed, package
from tailrace.hw.patterns.sums import Unrounded, sum_of

SCATTERS = "scatters"
"""The kernel's parameter that is 0 in the first pass and 1 in the second."""


class Pass(NamedTuple):
    """The jobs of one gather or one scatter."""

    scatters: bool
    jobs: Sequence[PlannedJob]


class Projection(PairPattern):
    """A two-pass pair engine. Its kernel returns a term for the mode and one for the source, both fixed."""

    def __init__(
        self,
        pair: PairKernel,
        timing: Timing,
        sizes: Sizes,
        *,
        feedback: Feedback,
        varying: str | None = None,
    ) -> None:
        own, reaction = (Summed(r.name, r, sum_of(r.format)) for r in pair.kernel.results)
        if not all(isinstance(summed.result.format, Fixed) for summed in (own, reaction)):
            raise InputError(f"{pair.kernel.name} must return two results in Fixed formats")
        super().__init__(
            pair,
            timing,
            sizes,
            pairing="all",
            own=[own],
            reaction=reaction,
            feedback=feedback,
            varying=varying,
        )

    def passes(
        self, modes: Records, share: range, points: Records, sources: range, sinks: range
    ) -> list[Pass]:
        """The passes for a `share` of the modes: gather from the points `sources`, scatter to `sinks`."""
        tiles = [
            RecordTile(Command.SOURCE, points, rows)
            for rows in pieces(range(points.count), self.sizes.capacity)
        ]
        gathered, scattered = (
            [(t, overlap(t.rows, rows)) for t in tiles if overlap(t.rows, rows)] for rows in (sources, sinks)
        )
        passes = []
        for held in (RecordTile(Command.TARGET, modes, rows) for rows in pieces(share, self.sizes.targets)):
            blocks = (Block(rows, [sources]) for rows in pieces(range(len(held.rows)), self.lanes))
            for batch in batches(self, blocks, share=2):
                gathers = [self._gather(held, batch, *part, part is gathered[-1]) for part in gathered]
                scatters = [self._scatter(held, batch, *part) for part in scattered]
                if len(gathers) == len(scatters) == 1:  # both schedules stay on the device
                    both = gathers[0].schedule + scatters[0].schedule
                    scatters = [scatters[0].within(both, len(gathers[0].schedule))]
                    gathers = [gathers[0].within(both, 0)]
                passes += [Pass(False, gathers), Pass(True, scatters)]
        return passes

    def project(
        self,
        driver: Driver,
        passes: Sequence[Pass],
        sums: Mapping[str, Unrounded],
        *,
        values: Patterns | None = None,
        parameters: Mapping[str, Patterns],
    ) -> Program[None]:
        """Runs the passes and adds their results to `sums`, as `Driver.run` does."""
        for scatters, jobs in passes:
            settings = {**parameters, SCATTERS: np.array(scatters, np.uint64)}
            yield from driver.run(jobs, sums, values=values, parameters=settings)

    def compute(self, host: Host, /, *, raw: bool = False, **kwargs: Any) -> Any:
        """Takes the fields of the modes and the sources by name, and gives each source's sum."""
        variables = self.target_fields | self.source_fields
        given, parameters, _ = self.bind(list(variables), (), {SCATTERS: 0, **kwargs}, raw)
        fields = {name: v.encode(v.as_array(given[name]), raw) for name, v in variables.items()}
        modes, points = (
            Records(len(fields[next(iter(own))]), fields) for own in (self.target_fields, self.source_fields)
        )
        everyone, driver = range(points.count), Driver(self)
        passes, sums = (
            self.passes(modes, range(modes.count), points, everyone, everyone),
            driver.zeros(points.count),
        )
        values = fields.get(self.commands.varying or "")
        host.run_one(self.project(driver, passes, sums, values=values, parameters=parameters))
        patterns = {name: sum.finish(sums[name]) for name, _, sum in self.given}
        return package(self.kernel, self.given, patterns, (points.count,), raw)

    def _gather(
        self, held: RecordTile, batch: list[Block], tile: RecordTile, rows: range, is_last: bool
    ) -> PlannedJob:
        blocks = [Block(block.targets, [tile.addresses(rows)]) for block in batch]
        runs = sweep_runs(blocks, collects=True, emits=is_last, reacts=False)
        schedule = [*runs, Run(self.feedback_latency), *drain_runs(range(0))]
        return PlannedJob((held, tile), schedule, [], count_pairs(blocks))

    def _scatter(self, held: RecordTile, batch: list[Block], tile: RecordTile, rows: range) -> PlannedJob:
        blocks = [Block(block.targets, [tile.addresses(rows)]) for block in batch]
        schedule = [
            *sweep_runs(blocks, collects=False, emits=False, reacts=True),
            *drain_runs(tile.addresses(rows)),
        ]
        return PlannedJob((held, tile), schedule, [rows], count_pairs(blocks))
